//! Makes CAs, and certificates for servers and clients. New keys are ECDSA P-256, which is the cheapest in a handshake.

use anyhow::{Result, bail};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SignatureAlgorithm,
};
use rustls::SignatureScheme;
use time::OffsetDateTime;

use super::{Issued, certified_key};
use crate::random;

/// Certificates are backdated by this, for a peer whose clock is behind ours.
const CLOCK_SKEW: time::Duration = time::Duration::minutes(5);

/// A CA, as PEM text.
pub struct Authority {
    pub certificate: String,
    pub key: String,
}

pub fn new_authority(name: &str, days: i64) -> Result<Authority> {
    let key = new_key()?;
    let certificate = authority_params(name, days)?.self_signed(&key)?;

    Ok(Authority { certificate: certificate.pem(), key: key.serialize_pem() })
}

/// A server certificate from a new CA, whose key is then forgotten. The CA's name is `ca_prefix` and a random number.
pub fn issue_server(ca_prefix: &str, names: &[String], days: i64) -> Result<Issued> {
    let ca_key = new_key()?;
    let ca = authority_params(&format!("{ca_prefix}-{:016x}", u64::from_le_bytes(random::bytes())), days)?;

    // X.509 allows 64 characters in a common name.
    let common_name = format!("{:.64}", names.first().map_or("", String::as_str));
    let mut leaf = params(&common_name, names, days)?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;

    let key = new_key()?;
    Ok(Issued {
        certificate: leaf.signed_by(&key, &Issuer::from_params(&ca, &ca_key))?.pem(),
        ca: ca.self_signed(&ca_key)?.pem(),
        key: key.serialize_pem(),
    })
}

/// A client certificate for a user, from an existing CA.
pub fn issue_client(ca: &str, ca_key: &str, user: &str, group: Option<&str>, days: i64) -> Result<Issued> {
    let issuer = Issuer::from_ca_cert_pem(ca, CaSigner::new(ca, ca_key)?)?;

    let mut leaf = params(user, &[], days)?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    if let Some(group) = group {
        leaf.distinguished_name.push(DnType::OrganizationName, group);
    }

    let key = new_key()?;
    Ok(Issued { ca: ca.into(), certificate: leaf.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn params(common_name: &str, alternative_names: &[String], days: i64) -> Result<CertificateParams> {
    let now = OffsetDateTime::now_utc();
    let mut params = CertificateParams::new(alternative_names)?;

    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = now - CLOCK_SKEW;
    params.not_after = now + time::Duration::days(days);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];

    Ok(params)
}

fn authority_params(name: &str, days: i64) -> Result<CertificateParams> {
    let mut params = params(name, &[], days)?;

    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);

    Ok(params)
}

/// Signs with a CA key in any of the encodings that kubeadm and openssl write. rcgen alone takes only PKCS #8.
struct CaSigner {
    signer: Box<dyn rustls::sign::Signer>,
    algorithm: &'static SignatureAlgorithm,
}

impl CaSigner {
    fn new(ca: &str, ca_key: &str) -> Result<Self> {
        let key = certified_key(ca, ca_key)?.key;
        let schemes = [
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
        ];

        for (scheme, algorithm) in schemes {
            if let Some(signer) = key.choose_scheme(&[scheme]) {
                return Ok(Self { signer, algorithm });
            }
        }

        bail!("the CA's key is neither RSA nor ECDSA")
    }
}

impl rcgen::PublicKeyData for CaSigner {
    /// Signing a client's certificate does not need the CA's public key.
    fn der_bytes(&self) -> &[u8] {
        &[]
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl rcgen::SigningKey for CaSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
