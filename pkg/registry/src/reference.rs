//! Image references, with Docker's rules for short names.

use std::{fmt, str::FromStr};

use crate::{Error, Fault};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// With its port, if it has one.
    pub host: String,
    pub repository: String,
    /// A tag, or a digest.
    pub target: String,
}

pub(crate) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f')))
}

impl Reference {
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
        let invalid = |part: &str| {
            Fault::Invalid.because(format!("{text:.300} is not an image reference: its {part} is malformed"))
        };
        let (named, digest) =
            text.trim().split_once('@').map_or((text.trim(), None), |(named, digest)| (named, Some(digest)));
        let (name, tag) = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, "latest"));
        let hosted = name.split_once('/').filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost");
        let (host, repository) = hosted.unwrap_or(("docker.io", name));
        let made_of = |text: &str, more: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let word = |text: &str| made_of(text, "._-") && !text.starts_with(['.', '-']);
        let checks = [
            ("host", made_of(host, ".-:[]")),
            (
                "repository",
                name.len() <= 255 && repository.split('/').all(word) && repository == repository.to_lowercase(),
            ),
            ("tag", word(tag) && tag.len() <= 128),
            ("digest", digest.is_none_or(is_digest)),
        ];
        if let Some((part, _)) = checks.iter().find(|(_, passes)| !passes) {
            return Err(invalid(part));
        }
        let host = if host == "index.docker.io" { "docker.io".into() } else { host.to_lowercase() };
        let library = if host == "docker.io" && !repository.contains('/') { "library/" } else { "" };
        Ok(Self { host, repository: format!("{library}{repository}"), target: digest.unwrap_or(tag).into() })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name(), if self.is_pinned() { '@' } else { ':' }, self.target)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn short_names_are_completed_and_bad_ones_refused() {
        let full = |text: &str| text.parse::<Reference>().map(|it| it.to_string()).ok();
        let digest = crate::digest("");
        assert_eq!(full("busybox").unwrap(), "docker.io/library/busybox:latest");
        assert_eq!(full("team/app:1").unwrap(), "docker.io/team/app:1");
        assert_eq!(full("localhost:5000/a").unwrap(), "localhost:5000/a:latest");
        assert_eq!(full(&format!("[::1]:5/a:1@{digest}")).unwrap(), format!("[::1]:5/a@{digest}"));
        for bad in ["", "a/../b", "a.b/c?d", "a.b/C", "https://a.b/c", "a@sha256:12", "a.b#/c", "a:"] {
            assert_eq!(full(bad), None, "{bad}");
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
