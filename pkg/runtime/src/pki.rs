//! Reading and checking certificates, and the process's one source of cryptography. `issue` makes new ones.

mod issue;

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
pub use issue::{Authority, issue_client, issue_server, new_authority};
use jiff::{SignedDuration, Timestamp};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

/// How long before its end a certificate is replaced.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_hours(24);
const KEY_MISMATCH: &str = "the key does not fit the certificate";

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds statically for every platform")]
pub fn provider() -> CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();

    // P-384 comes first by default, and costs several times as much in each handshake, so at each probe.
    provider.kx_groups.sort_by_key(|group| group.name() == rustls::NamedGroup::secp384r1);
    provider
}

/// Makes [`provider`] the default of every TLS client. Call it before the first is made.
pub fn install_provider() {
    // An error only says that it is installed already.
    let _ = provider().install_default();
}

/// The certificates in PEM text, of which there must be at least one.
pub fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let certificates = parsed.context("malformed PEM")?;

    ensure!(!certificates.is_empty(), "no PEM certificate found");
    Ok(certificates)
}

/// A chain with its key, checked to belong together.
pub fn certified_key(chain: &str, key: &str) -> Result<CertifiedKey> {
    CertifiedKey::from_der(certificates(chain)?, private_key(key)?, &provider()).context(KEY_MISMATCH)
}

/// As [`certified_key`], and it also takes X.509 version 1, which rustls cannot read and an API server accepts.
pub(crate) fn client_key(chain: &str, key: &str) -> Result<CertifiedKey> {
    let key = provider().key_provider.load_private_key(private_key(key)?).context("the key is not supported")?;
    let certified = CertifiedKey::new(certificates(chain)?, key);

    let leaf = certified.cert.first().and_then(parse).context("the certificate is malformed")?;
    let fits = certified.key.public_key().is_none_or(|public_key| *public_key == *leaf.public_key().raw);
    ensure!(fits, KEY_MISMATCH);

    Ok(certified)
}

fn private_key(pem: &str) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok().context("no PEM private key found")
}

/// Whom a certificate is for.
pub(crate) struct Subject {
    pub common_name: String,
    pub organizations: Vec<String>,
}

pub(crate) fn subject(certificate: &CertificateDer) -> Option<Subject> {
    let certificate = parse(certificate)?;
    let subject = certificate.subject();
    let organizations = subject.iter_organization().filter_map(|organization| organization.as_str().ok());

    Some(Subject {
        common_name: subject.iter_common_name().next()?.as_str().ok()?.into(),
        organizations: organizations.map(String::from).collect(),
    })
}

/// A certificate with its key and the CAs that vouch for it, as PEM text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Issued {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub issued_at: Timestamp,
    /// A day before the certificate or its CA expires.
    pub renew_at: Timestamp,
}

impl Issued {
    /// `None` if the three parts do not belong together, or cannot serve `name`.
    pub fn validity(&self, name: &str) -> Option<Validity> {
        let chain = certified_key(&self.certificate, &self.key).ok()?.cert;
        let leaf = parse(chain.first()?)?;
        if !serves(&leaf, name) {
            return None;
        }

        let authorities = certificates(&self.ca).ok()?;
        let has_signed = |authority: &X509Certificate| leaf.verify_signature(Some(authority.public_key())).is_ok();
        let signer = authorities.iter().filter_map(parse).find(has_signed)?;

        let expiry = leaf.validity().not_after.min(signer.validity().not_after);
        Some(Validity {
            issued_at: Timestamp::from_second(leaf.validity().not_before.timestamp()).ok()?,
            renew_at: Timestamp::from_second(expiry.timestamp()).ok()?.checked_sub(RENEWAL_MARGIN).ok()?,
        })
    }
}

fn parse<'a>(certificate: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    let (_rest, parsed) = X509Certificate::from_der(certificate).ok()?;
    Some(parsed)
}

/// Whether a certificate lists a DNS name or an IP address, exactly.
fn serves(certificate: &X509Certificate, name: &str) -> bool {
    let Ok(Some(extension)) = certificate.subject_alternative_name() else {
        return false;
    };
    let listed = &extension.value.general_names;

    match name.parse() {
        Ok(IpAddr::V4(address)) => listed.contains(&GeneralName::IPAddress(&address.octets())),
        Ok(IpAddr::V6(address)) => listed.contains(&GeneralName::IPAddress(&address.octets())),
        Err(_) => listed.contains(&GeneralName::DNSName(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "web.shop";

    fn for_three_days() -> Issued {
        issue_server("test", &[NAME.into(), "10.0.0.1".into()], 3).unwrap()
    }

    #[test]
    fn a_handshake_uses_the_cheap_curves() {
        let issued = for_three_days();
        let key = certified_key(&issued.certificate, &issued.key).unwrap().key;

        assert!(key.choose_scheme(&[rustls::SignatureScheme::ECDSA_NISTP256_SHA256]).is_some());
        assert_eq!(provider().kx_groups[0].name(), rustls::NamedGroup::X25519);
    }

    #[test]
    fn a_client_certificate_needs_its_own_key() {
        let issued = for_three_days();

        assert!(client_key(&issued.certificate, &issued.key).is_ok());
        assert_eq!(client_key(&issued.certificate, &for_three_days().key).unwrap_err().to_string(), KEY_MISMATCH);
    }

    #[test]
    fn a_certificate_is_due_a_day_before_it_expires() {
        let validity = for_three_days().validity(NAME).unwrap();

        assert_eq!(validity.renew_at.duration_since(Timestamp::now()).as_hours(), 47);
    }

    #[test]
    fn a_certificate_is_only_valid_for_its_names_and_with_its_own_key_and_ca() {
        let issued = for_three_days();
        let other = for_three_days();

        assert!(issued.validity("10.0.0.1").is_some());
        assert_eq!(issued.validity("other.shop"), None);
        assert_eq!(Issued { ca: other.ca, ..issued.clone() }.validity(NAME), None);
        assert_eq!(Issued { key: other.key, ..issued }.validity(NAME), None);
    }
}
