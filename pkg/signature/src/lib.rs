//! Signature policies, and cosign's keys and signatures. Nothing here uses the network.
//!
//! A [`Policy`] is containers' `policy.json`. It gives the [`Rule`] for an image's name, and the rule judges the
//! [`Signature`]s that the caller found in the places that [`attachment`] describes. A [`SigningKey`] makes new ones.
//!
//! A policy that asks for something that is not checked here is an error, so nothing in it is ever passed over.

pub mod attachment;
mod encoding;
mod file;
mod format;
mod key;
mod policy;
mod verdict;

pub use format::{Malformed, Signature};
pub use key::{EncryptedKey, KeyError, KeyName, KeyPair, PublicKey, SigningKey, generate_key_pair};
pub use olm_oci::ImageName;
pub use policy::{Policy, PolicyError, Rule, Scope};
pub use verdict::{Cause, Refusal, Verdict};
