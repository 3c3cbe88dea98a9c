//! Image references: names that point at one manifest, by a tag or by a digest.

use std::{fmt, str::FromStr};

use olm_oci::ImageName;
pub(crate) use olm_oci::{DOCKER_HUB, is_digest};
use serde::{Deserialize, Serialize};

use crate::{Error, Fault};

const DEFAULT_TAG: &str = "latest";

/// In a document it is its text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference {
    /// With its port, if it has one.
    pub host: String,
    pub repository: String,
    /// A tag, or a digest.
    pub target: String,
}

impl Reference {
    /// Whether it names a digest, and so always the same content.
    pub fn is_pinned(&self) -> bool {
        is_digest(&self.target)
    }

    pub fn pinned(&self, digest: &str) -> Self {
        Self { target: digest.into(), ..self.clone() }
    }

    /// The host and repository.
    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.repository)
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name: ImageName = text.parse().map_err(|error| Fault::Invalid.because(error))?;
        let target = name.digest.or(name.tag).unwrap_or_else(|| DEFAULT_TAG.into());

        Ok(Self { host: name.host, repository: name.repository, target })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.is_pinned() { '@' } else { ':' };
        write!(formatter, "{}{separator}{}", self.name(), self.target)
    }
}

impl TryFrom<String> for Reference {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(image: Reference) -> Self {
        image.to_string()
    }
}

impl From<&Reference> for ImageName {
    fn from(image: &Reference) -> Self {
        let target = Some(image.target.clone());
        let (tag, digest) = if image.is_pinned() { (None, target) } else { (target, None) };

        Self { host: image.host.clone(), repository: image.repository.clone(), tag, digest }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn completed(text: &str) -> String {
        text.parse::<Reference>().unwrap().to_string()
    }

    #[test]
    fn short_names_are_completed() {
        assert_eq!(completed("busybox"), "docker.io/library/busybox:latest");
        assert_eq!(completed("team/app:1"), "docker.io/team/app:1");
        assert_eq!(completed("localhost:5000/a"), "localhost:5000/a:latest");
    }

    #[test]
    fn a_digest_outranks_a_tag() {
        let digest = crate::digest("");
        assert_eq!(completed(&format!("[::1]:5/a:1@{digest}")), format!("[::1]:5/a@{digest}"));
    }

    #[test]
    fn a_refusal_names_the_malformed_part() {
        let cases = [
            ("a.b#/c", "host"),
            ("", "repository"),
            ("a/../b", "repository"),
            ("a.b/c?d", "repository"),
            ("a.b/C", "repository"),
            ("https://a.b/c", "repository"),
            ("a:", "tag"),
            ("a@sha256:12", "digest"),
        ];
        for (text, part) in cases {
            let error = text.parse::<Reference>().unwrap_err();
            assert_eq!(error.message, format!("{text} is not an image reference: its {part} is malformed"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]
        #[test]
        fn what_parses_prints_and_parses_to_the_same(text in "[ab1.:/@é-]{0,12}") {
            if let Ok(parsed) = text.parse::<Reference>() {
                prop_assert_eq!(parsed.to_string().parse::<Reference>(), Ok(parsed));
            }
        }
    }
}
