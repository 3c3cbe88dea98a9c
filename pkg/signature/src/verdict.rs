//! What a rule decided about an image, and the words for a refusal.

use std::fmt;

use olm_oci::ImageName;
use serde::{Deserialize, Serialize};

use crate::{KeyName, Malformed, Scope};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// The policy accepts the image without looking at signatures.
    NotRequired,
    /// The key that met each `sigstoreSigned` requirement.
    Verified(Vec<KeyName>),
}

/// The message speaks of the image as "it".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the signature policy refuses it under {scope}: {cause}")]
pub struct Refusal {
    pub scope: Scope,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The rule is `reject`.
    Rejected,
    Unsigned,
    Unreadable(Malformed),
    OtherKey {
        trusted: Vec<KeyName>,
        /// If so, the signature may yet be by one of them, in a variant that ring cannot verify.
        has_ed25519: bool,
    },
    /// A trusted key made the signature, but for other content.
    OtherImage {
        signed: Option<String>,
    },
    /// The policy names a transparency log, and this key's signature is not shown to be in it.
    NotLogged(KeyName),
    /// The signature is a Sigstore bundle, and `signedIdentity` asks for a name.
    Nameless,
    OtherName {
        signed: Box<ImageName>,
        /// What `signedIdentity` compared it with.
        wanted: Box<ImageName>,
    },
}

impl Cause {
    /// How near a signature came to being accepted. Of several, the nearest is the one worth explaining.
    pub(crate) fn nearness(&self) -> u8 {
        match self {
            Self::Rejected | Self::Unsigned => 0,
            Self::Unreadable(_) => 1,
            Self::OtherKey { .. } => 2,
            Self::OtherImage { .. } => 3,
            Self::NotLogged(_) => 4,
            Self::Nameless => 5,
            Self::OtherName { signed, wanted } if signed.full_repository() != wanted.full_repository() => 6,
            Self::OtherName { .. } => 7,
        }
    }
}

impl From<Malformed> for Cause {
    fn from(malformed: Malformed) -> Self {
        Self::Unreadable(malformed)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected => write!(formatter, "every image there is rejected"),
            Self::Unsigned => write!(formatter, "it has no signature"),
            Self::Unreadable(malformed) => write!(formatter, "its signature cannot be read, as {malformed}"),
            Self::OtherKey { trusted, has_ed25519 } => {
                let names: Vec<String> = trusted.iter().map(KeyName::to_string).collect();
                write!(formatter, "it is signed, but not by the key {}", names.join(" or "))?;
                if *has_ed25519 {
                    write!(formatter, ", or else with Ed25519ph, as cosign signs, which is not supported")?;
                }
                Ok(())
            }
            Self::OtherImage { signed: Some(digest) } => {
                write!(formatter, "its signature was made for another image, {digest}")
            }
            Self::OtherImage { signed: None } => write!(formatter, "its signature was made for another image"),
            Self::NotLogged(key) => {
                write!(formatter, "it is signed by the key {key}, but has no receipt from the Rekor log that is named")
            }
            Self::Nameless => write!(
                formatter,
                "its signature is a Sigstore bundle, as cosign 3 writes, which has no name for signedIdentity to \
                 check; to accept it, write {MATCH_REPOSITORY}"
            ),
            Self::OtherName { signed, wanted } => explain_name(signed, wanted, formatter),
        }
    }
}

const MATCH_REPOSITORY: &str = r#""signedIdentity": {"type": "matchRepository"}"#;

fn explain_name(signed: &ImageName, wanted: &ImageName, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
    let repository = signed.full_repository();
    let exact_repository =
        format!(r#""signedIdentity": {{"type": "exactRepository", "dockerRepository": "{repository}"}}"#);

    if repository != wanted.full_repository() {
        return write!(
            formatter,
            "it was signed as {signed}, not as {wanted}; if it is a copy of that image, write {exact_repository}"
        );
    }
    if !signed.is_bare() {
        return write!(formatter, "it was signed as {signed}, not as {wanted}");
    }
    write!(
        formatter,
        "it was signed as {signed} with no tag, as cosign signs; to accept that, write {MATCH_REPOSITORY}, or for a \
         copy under another name {exact_repository}"
    )
}
