//! The private key files of `cosign generate-key-pair` and `skopeo generate-sigstore-key`.
//!
//! A file is PEM around JSON. scrypt turns the password into the key of a NaCl secretbox, which holds PKCS #8.

use std::{ops::RangeInclusive, path::Path};

use crypto_secretbox::{KeyInit, XSalsa20Poly1305, aead::Aead};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

use super::{KeyError, SigningKey, pem_blocks, signing::generate_pkcs8, to_pem};
use crate::{encoding::Base64, file};

const LABEL: &str = "ENCRYPTED SIGSTORE PRIVATE KEY";
/// What cosign 1 and skopeo write.
const OLDER_LABEL: &str = "ENCRYPTED COSIGN PRIVATE KEY";
const KDF: &str = "scrypt";
const CIPHER: &str = "nacl/secretbox";
const NONCE_BYTES: usize = 24;

/// The strengths that cosign knows. A file could otherwise ask for any amount of memory and time.
const COSTS: RangeInclusive<u32> = 1 << 15..=1 << 17;
const USUAL_COST: u32 = 1 << 16;
const BLOCK_SIZE: u32 = 8;
const PARALLELISM: u32 = 1;

/// A private key that still needs its password.
#[derive(Debug)]
pub struct EncryptedKey(Envelope);

#[derive(Debug, Serialize, Deserialize)]
struct Envelope {
    kdf: Kdf,
    cipher: Cipher,
    ciphertext: Base64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Kdf {
    name: String,
    params: Strength,
    salt: Base64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Strength {
    #[serde(rename = "N")]
    cost: u32,
    #[serde(rename = "r")]
    block_size: u32,
    #[serde(rename = "p")]
    parallelism: u32,
}

#[derive(Debug, Serialize, Deserialize)]
struct Cipher {
    name: String,
    nonce: Base64,
}

impl EncryptedKey {
    pub fn load(path: &Path) -> Result<Self, KeyError> {
        Self::parse(&file::read(path).map_err(KeyError::Unreadable)?)
    }

    pub fn parse(pem: &[u8]) -> Result<Self, KeyError> {
        let blocks = pem_blocks(pem)?;
        let block = blocks.first().ok_or(KeyError::NotPem)?;
        if ![LABEL, OLDER_LABEL].contains(&block.tag()) {
            return Err(KeyError::NotCosigns(block.tag().into()));
        }

        let envelope: Envelope = serde_json::from_slice(block.contents()).map_err(|_| KeyError::Damaged)?;
        if envelope.kdf.name != KDF || envelope.cipher.name != CIPHER || !envelope.kdf.params.is_known() {
            return Err(KeyError::UnknownEncryption);
        }
        Ok(Self(envelope))
    }

    /// Takes a fraction of a second, and up to 128 MiB.
    pub fn decrypt(&self, password: &[u8]) -> Result<SigningKey, KeyError> {
        let Envelope { kdf, cipher, ciphertext } = &self.0;
        let nonce: [u8; NONCE_BYTES] = cipher.nonce.0.as_slice().try_into().map_err(|_| KeyError::Damaged)?;

        let opened = kdf.secretbox(password)?.decrypt(&nonce.into(), ciphertext.0.as_slice());
        SigningKey::from_pkcs8(&opened.map_err(|_| KeyError::WrongPassword)?)
    }
}

impl Strength {
    fn is_known(&self) -> bool {
        let is_known_cost = self.cost.is_power_of_two() && COSTS.contains(&self.cost);
        is_known_cost && self.block_size == BLOCK_SIZE && self.parallelism == PARALLELISM
    }
}

impl Kdf {
    fn secretbox(&self, password: &[u8]) -> Result<XSalsa20Poly1305, KeyError> {
        let Strength { cost, block_size, parallelism } = self.params;
        let mut key = [0; 32];

        let parameters = scrypt::Params::new(cost.trailing_zeros() as u8, block_size, parallelism, key.len())
            .map_err(|_| KeyError::UnknownEncryption)?;
        scrypt::scrypt(password, &self.salt.0, &parameters, &mut key).map_err(|_| KeyError::UnknownEncryption)?;

        Ok(XSalsa20Poly1305::new(&key.into()))
    }
}

/// The contents of `cosign.key` and `cosign.pub`.
pub struct KeyPair {
    pub private_pem: String,
    pub public_pem: String,
}

/// Does what `cosign generate-key-pair` does.
pub fn generate_key_pair(password: &[u8]) -> Result<KeyPair, KeyError> {
    let pkcs8 = generate_pkcs8()?;
    let salt: [u8; 32] = random()?;
    let nonce: [u8; NONCE_BYTES] = random()?;

    let params = Strength { cost: USUAL_COST, block_size: BLOCK_SIZE, parallelism: PARALLELISM };
    let kdf = Kdf { name: KDF.into(), params, salt: Base64(salt.into()) };
    let ciphertext =
        kdf.secretbox(password)?.encrypt(&nonce.into(), pkcs8.as_slice()).map_err(|_| KeyError::Damaged)?;

    let cipher = Cipher { name: CIPHER.into(), nonce: Base64(nonce.into()) };
    let envelope = Envelope { kdf, cipher, ciphertext: Base64(ciphertext) };
    let json = serde_json::to_vec(&envelope).map_err(|_| KeyError::Damaged)?;

    Ok(KeyPair { private_pem: to_pem(LABEL, &json), public_pem: SigningKey::from_pkcs8(&pkcs8)?.public_key().to_pem() })
}

fn random<const BYTES: usize>() -> Result<[u8; BYTES], KeyError> {
    let mut bytes = [0; BYTES];
    SystemRandom::new().fill(&mut bytes).map_err(|_| KeyError::NoRandomness)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_the_right_password_opens_a_key() {
        let pair = generate_key_pair("pässword".as_bytes()).unwrap();
        let key = EncryptedKey::parse(pair.private_pem.as_bytes()).unwrap();

        assert_eq!(key.decrypt("pässword".as_bytes()).unwrap().public_key().to_pem(), pair.public_pem);
        assert!(matches!(key.decrypt(b""), Err(KeyError::WrongPassword)));
    }

    fn file_with(params: Value) -> String {
        let envelope = json!({
            "kdf": {"name": KDF, "params": params, "salt": "AAAA"},
            "cipher": {"name": CIPHER, "nonce": "AAAA"},
            "ciphertext": "AAAA",
        });
        to_pem(OLDER_LABEL, envelope.to_string().as_bytes())
    }

    #[test]
    fn a_file_that_is_no_key_of_cosigns_is_refused_before_any_work() {
        let cases = [
            ("text".into(), "no key in PEM"),
            (to_pem("PUBLIC KEY", b"x"), "is \"PUBLIC KEY\", not a private key"),
            (to_pem("EC PRIVATE KEY", b"x"), "cosign import-key-pair"),
            (to_pem(LABEL, b"{"), "damaged"),
            (file_with(json!({"N": 32768, "r": 8, "p": 1})), "damaged"),
            (file_with(json!({"N": 1 << 30, "r": 8, "p": 1})), "strengths"),
            (file_with(json!({"N": 40000, "r": 8, "p": 1})), "strengths"),
            (file_with(json!({"N": 0, "r": 8, "p": 1})), "strengths"),
            (file_with(json!({"N": 32768, "r": 8000, "p": 1})), "strengths"),
            (file_with(json!({"N": 32768, "r": 8, "p": 1000})), "strengths"),
        ];
        for (text, expected) in cases {
            let error = EncryptedKey::parse(text.as_bytes()).and_then(|key| key.decrypt(b"")).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
