//! Public keys, and the names by which a status refers to them.

use std::{fmt, ops::RangeInclusive};

use ring::signature::{self as algorithms, UnparsedPublicKey, VerificationAlgorithm};
use serde::{Deserialize, Serialize};
use x509_parser::{
    oid_registry::{OID_EC_P256, OID_KEY_TYPE_EC_PUBLIC_KEY, OID_NIST_EC_P384, OID_SIG_ED25519},
    prelude::FromDer,
    public_key::PublicKey as ParsedKey,
    x509::SubjectPublicKeyInfo,
};

use super::{KeyError, pem_blocks, to_pem};

const LABEL: &str = "PUBLIC KEY";
const RSA_BITS: RangeInclusive<usize> = 2048..=8192;
/// `sha256:` and 16 digits.
const SHORT_FINGERPRINT: usize = 23;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyName {
    /// The digest of the key's DER, as `openssl pkey -pubin -outform DER | sha256sum` gives it.
    pub fingerprint: String,
    /// The name of its file, without the folder.
    pub file: Option<String>,
}

impl fmt::Display for KeyName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(formatter, "{file} ({:.SHORT_FINGERPRINT$})", self.fingerprint),
            None => write!(formatter, "{:.SHORT_FINGERPRINT$}", self.fingerprint),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Algorithm {
    P256,
    P384,
    Rsa,
    Ed25519,
}

impl Algorithm {
    fn of(key: &SubjectPublicKeyInfo<'_>) -> Option<Self> {
        let kind = &key.algorithm.algorithm;
        if *kind == OID_SIG_ED25519 {
            return Some(Self::Ed25519);
        }

        if *kind == OID_KEY_TYPE_EC_PUBLIC_KEY {
            let curve = key.algorithm.parameters.as_ref()?.as_oid().ok()?;
            if curve == OID_EC_P256 {
                return Some(Self::P256);
            }
            return (curve == OID_NIST_EC_P384).then_some(Self::P384);
        }

        match key.parsed() {
            Ok(ParsedKey::RSA(rsa)) if RSA_BITS.contains(&rsa.key_size()) => Some(Self::Rsa),
            _ => None,
        }
    }

    fn schemes(self) -> Vec<&'static dyn VerificationAlgorithm> {
        match self {
            Self::P256 => vec![&algorithms::ECDSA_P256_SHA256_ASN1],
            // cosign 2 and skopeo hash with SHA-256 whatever the curve, and cosign 3 matches the hash to the curve.
            Self::P384 => vec![&algorithms::ECDSA_P384_SHA256_ASN1, &algorithms::ECDSA_P384_SHA384_ASN1],
            Self::Rsa => vec![&algorithms::RSA_PKCS1_2048_8192_SHA256],
            Self::Ed25519 => vec![&algorithms::ED25519],
        }
    }
}

#[derive(Clone, Debug)]
pub struct PublicKey {
    name: KeyName,
    algorithm: Algorithm,
    /// The whole SubjectPublicKeyInfo.
    der: Vec<u8>,
    /// The key alone, without its algorithm.
    bits: Vec<u8>,
}

impl PublicKey {
    /// Every key of a PEM file, of which there is at least one.
    pub(crate) fn all_in(pem: &[u8], file: Option<&str>) -> Result<Vec<Self>, KeyError> {
        let mut keys = Vec::new();
        for block in pem_blocks(pem)? {
            if block.tag() != LABEL {
                return Err(KeyError::NotPublic(block.tag().into()));
            }

            let mut key = Self::from_der(block.contents())?;
            key.name.file = file.map(Into::into);
            keys.push(key);
        }
        Ok(keys)
    }

    pub(super) fn from_der(der: &[u8]) -> Result<Self, KeyError> {
        let Ok(([], key)) = SubjectPublicKeyInfo::from_der(der) else {
            return Err(KeyError::Damaged);
        };

        Ok(Self {
            name: KeyName { fingerprint: olm_oci::digest(der), file: None },
            algorithm: Algorithm::of(&key).ok_or(KeyError::CannotVerify)?,
            der: der.into(),
            bits: key.subject_public_key.data.to_vec(),
        })
    }

    pub fn name(&self) -> &KeyName {
        &self.name
    }

    pub fn to_pem(&self) -> String {
        to_pem(LABEL, &self.der)
    }

    pub(crate) fn is_ed25519(&self) -> bool {
        matches!(self.algorithm, Algorithm::Ed25519)
    }

    pub(crate) fn der(&self) -> &[u8] {
        &self.der
    }

    /// Whether a PEM file holds this key and no other.
    pub(crate) fn is_written_in(&self, pem: &[u8]) -> bool {
        matches!(pem_blocks(pem).as_deref(), Ok([block]) if block.contents() == self.der)
    }

    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let mut schemes = self.algorithm.schemes().into_iter();
        schemes.any(|scheme| UnparsedPublicKey::new(scheme, &self.bits).verify(message, signature).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use ring::{
        rand::SystemRandom,
        signature::{EcdsaKeyPair, Ed25519KeyPair, KeyPair},
    };

    use super::*;
    use crate::{SigningKey, key::signing::public_key_info};

    const P384: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x05\x2b\x81\x04\x00\x22";
    const P521: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x05\x2b\x81\x04\x00\x23";
    const ED25519: &[u8] = b"\x06\x03\x2b\x65\x70";

    fn new_pem() -> String {
        SigningKey::generate().unwrap().public_key().to_pem()
    }

    #[test]
    fn p384_and_ed25519_verify_their_own_message_only() {
        let random = SystemRandom::new();
        let scheme = &algorithms::ECDSA_P384_SHA384_ASN1_SIGNING;
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(scheme, &random).unwrap();
        let p384 = EcdsaKeyPair::from_pkcs8(scheme, pkcs8.as_ref(), &random).unwrap();
        let ed25519 = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();

        let cases = [
            (public_key_info(P384, p384.public_key().as_ref()), p384.sign(&random, b"message").unwrap()),
            (public_key_info(ED25519, ed25519.public_key().as_ref()), ed25519.sign(b"message")),
        ];
        for (der, signature) in cases {
            let key = PublicKey::from_der(&der).unwrap();
            assert!(key.verifies(b"message", signature.as_ref()));
            assert!(!key.verifies(b"another", signature.as_ref()));
        }
    }

    #[test]
    fn a_key_keeps_its_fingerprint_however_its_file_is_saved() {
        let pem = new_pem();
        let fingerprint = |text: &str| PublicKey::all_in(text.as_bytes(), None).unwrap()[0].name.fingerprint.clone();

        let saved = [
            pem.replace('\n', "\r\n"),
            format!("\u{feff}{pem}"),
            format!("The release key.\n\n{pem}\nMore text."),
            pem.replace('\n', "\n    "),
            pem.trim_end().into(),
        ];
        for text in saved {
            assert_eq!(fingerprint(&text), fingerprint(&pem), "{text}");
        }
    }

    #[test]
    fn a_file_may_hold_several_keys() {
        let keys = PublicKey::all_in((new_pem() + &new_pem()).as_bytes(), Some("team.pub")).unwrap();

        assert_eq!(keys.len(), 2);
        assert_eq!(keys[1].name.to_string(), format!("team.pub ({})", &keys[1].name.fingerprint[..23]));
    }

    #[test]
    fn what_is_no_usable_public_key_is_named() {
        let cases = [
            (String::new(), "no key in PEM"),
            ("ssh-ed25519 AAAA".into(), "no key in PEM"),
            (to_pem("ENCRYPTED SIGSTORE PRIVATE KEY", b"{}"), "is \"ENCRYPTED SIGSTORE PRIVATE KEY\", not"),
            (to_pem("CERTIFICATE", b"x"), "is \"CERTIFICATE\", not"),
            (to_pem(LABEL, b"x"), "the key in it is damaged"),
            (to_pem(LABEL, b"x").replace("==", "?"), "its PEM is damaged"),
            (to_pem(LABEL, &public_key_info(P521, &[4; 133])), "none of them"),
        ];
        for (text, expected) in cases {
            let error = PublicKey::all_in(text.as_bytes(), None).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
