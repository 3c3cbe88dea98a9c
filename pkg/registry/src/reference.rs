//! Image references, with Docker's rules for short names.

use std::{fmt, str::FromStr};

use crate::{Error, Fault};

pub(crate) const DOCKER_HUB: &str = "docker.io";
const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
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
        let parts = Parts::split(text.trim());
        if let Some(part) = parts.first_malformed() {
            return Err(
                Fault::Invalid.because(format!("{text:.300} is not an image reference: its {part} is malformed"))
            );
        }

        let host = if parts.host == "index.docker.io" { DOCKER_HUB.into() } else { parts.host.to_lowercase() };
        let is_official_image = host == DOCKER_HUB && !parts.repository.contains('/');
        let repository =
            if is_official_image { format!("library/{}", parts.repository) } else { parts.repository.into() };

        Ok(Self { host, repository, target: parts.digest.unwrap_or(parts.tag).into() })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.is_pinned() { '@' } else { ':' };
        write!(formatter, "{}{separator}{}", self.name(), self.target)
    }
}

/// The parts of `[HOST/]REPOSITORY[:TAG][@DIGEST]`, not yet checked.
struct Parts<'a> {
    /// The host and repository, as they were written.
    name: &'a str,
    host: &'a str,
    repository: &'a str,
    tag: &'a str,
    digest: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn split(text: &'a str) -> Self {
        let (tagged_name, digest) = match text.split_once('@') {
            Some((tagged_name, digest)) => (tagged_name, Some(digest)),
            None => (text, None),
        };
        let (name, tag) = match tagged_name.rsplit_once(':') {
            // A colon that a slash follows is that of a port.
            Some((name, tag)) if !tag.contains('/') => (name, tag),
            _ => (tagged_name, "latest"),
        };
        let (host, repository) = match name.split_once('/') {
            Some((host, repository)) if host.contains(['.', ':']) || host == "localhost" => (host, repository),
            _ => (DOCKER_HUB, name),
        };

        Self { name, host, repository, tag, digest }
    }

    fn first_malformed(&self) -> Option<&'static str> {
        if !is_made_of(self.host, ".-:[]") {
            return Some("host");
        }

        let is_lower_case = self.repository == self.repository.to_lowercase();
        if self.name.len() > MAX_NAME || !self.repository.split('/').all(is_word) || !is_lower_case {
            return Some("repository");
        }
        if !is_word(self.tag) || self.tag.len() > MAX_TAG {
            return Some("tag");
        }
        if self.digest.is_some_and(|digest| !is_digest(digest)) {
            return Some("digest");
        }
        None
    }
}

/// Whether the text is not empty, and has only letters, digits and the given punctuation.
fn is_made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

/// A word cannot start with a dot, so it cannot lead out of its place in a URL.
fn is_word(text: &str) -> bool {
    is_made_of(text, "._-") && !text.starts_with(['.', '-'])
}

pub(crate) fn is_digest(text: &str) -> bool {
    let Some(hash) = text.strip_prefix("sha256:") else {
        return false;
    };
    hash.len() == 64 && hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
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
