//! Private keys that are ready to sign.
//!
//! Only the algorithms that cosign 2, cosign 3 and skopeo all verify in the same way are offered.

use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair},
};

use super::{KeyError, PublicKey};

/// The contents of each algorithm's identifier, in DER.
const P256: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";

const DER_SEQUENCE: u8 = 0x30;
const DER_BIT_STRING: u8 = 0x03;
const DER_LONG_LENGTH: u8 = 0x80;

#[derive(Debug)]
enum Secret {
    P256(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

#[derive(Debug)]
pub struct SigningKey {
    secret: Secret,
    public: PublicKey,
}

impl SigningKey {
    /// A new ECDSA P-256 key.
    pub fn generate() -> Result<Self, KeyError> {
        Self::from_pkcs8(&generate_pkcs8()?)
    }

    pub(super) fn from_pkcs8(pkcs8: &[u8]) -> Result<Self, KeyError> {
        let secret = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, pkcs8, &SystemRandom::new())
            .map(Secret::P256)
            .or_else(|_| RsaKeyPair::from_pkcs8(pkcs8).map(Secret::Rsa))
            .map_err(|_| KeyError::CannotSign)?;

        let der = match &secret {
            Secret::P256(pair) => public_key_info(P256, pair.public_key().as_ref()),
            Secret::Rsa(pair) => public_key_info(RSA, pair.public_key().as_ref()),
        };
        Ok(Self { secret, public: PublicKey::from_der(&der)? })
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        let random = SystemRandom::new();

        let signature = match &self.secret {
            Secret::P256(pair) => pair.sign(&random, message).map(|signature| signature.as_ref().to_vec()),
            Secret::Rsa(pair) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).map(|()| signature)
            }
        };
        signature.map_err(|_| KeyError::NoRandomness)
    }
}

pub(super) fn generate_pkcs8() -> Result<Vec<u8>, KeyError> {
    let document = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new());
    Ok(document.map_err(|_| KeyError::NoRandomness)?.as_ref().to_vec())
}

/// Wraps a bare public key, which is all that ring gives, in the SubjectPublicKeyInfo that PEM files hold.
pub(super) fn public_key_info(algorithm: &[u8], key: &[u8]) -> Vec<u8> {
    let no_unused_bits = [0].as_slice();
    let bits = der(DER_BIT_STRING, &[no_unused_bits, key].concat());

    der(DER_SEQUENCE, &[der(DER_SEQUENCE, algorithm), bits].concat())
}

fn der(tag: u8, contents: &[u8]) -> Vec<u8> {
    let mut encoded = vec![tag];

    let length: Vec<u8> = contents.len().to_be_bytes().into_iter().skip_while(|byte| *byte == 0).collect();
    if contents.len() >= DER_LONG_LENGTH.into() {
        encoded.push(DER_LONG_LENGTH | length.len() as u8);
    }

    encoded.extend(length);
    encoded.extend(contents);
    encoded
}
