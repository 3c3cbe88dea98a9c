//! Public keys, and cosign's private keys.

mod encrypted;
mod public;
mod signing;

pub use encrypted::{EncryptedKey, KeyPair, generate_key_pair};
pub use public::{KeyName, PublicKey};
pub use signing::SigningKey;

/// Why a key cannot be used. Each message speaks of the file as "it".
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("{0}")]
    Unreadable(std::io::Error),
    #[error("it holds no key in PEM, such as `cosign generate-key-pair` writes")]
    NotPem,
    #[error("its PEM is damaged, or it is in a form that only resembles PEM, as a GPG key is")]
    BrokenPem,
    #[error("its PEM block is {0:.60?}, not \"PUBLIC KEY\"; give the file that cosign names cosign.pub")]
    NotPublic(String),
    #[error(
        "its PEM block is {0:.60?}, not a private key of cosign's; give the file that cosign names cosign.key, or \
         convert another private key with `cosign import-key-pair`"
    )]
    NotCosigns(String),
    #[error("the key in it is damaged")]
    Damaged,
    #[error(
        "only ECDSA P-256 and P-384, Ed25519, and RSA of 2048 to 8192 bits can be verified, and it is none of them"
    )]
    CannotVerify,
    #[error("only ECDSA P-256 and RSA of 2048 to 4096 bits can sign, and it is neither")]
    CannotSign,
    #[error("it is not encrypted with scrypt and nacl/secretbox at one of the strengths that cosign uses")]
    UnknownEncryption,
    #[error("the password is wrong")]
    WrongPassword,
    #[error("the system gave no random numbers")]
    NoRandomness,
}

/// The PEM blocks of a file, of which there is at least one. Text around them is skipped.
fn pem_blocks(text: &[u8]) -> Result<Vec<pem::Pem>, KeyError> {
    match pem::parse_many(text) {
        Ok(blocks) if blocks.is_empty() => Err(KeyError::NotPem),
        Ok(blocks) => Ok(blocks),
        Err(_) => Err(KeyError::BrokenPem),
    }
}

fn to_pem(label: &str, contents: &[u8]) -> String {
    let unix_lines = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, contents), unix_lines)
}
