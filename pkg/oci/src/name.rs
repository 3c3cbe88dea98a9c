//! Image names, with Docker's rules for short ones.

use std::{fmt, str::FromStr};

pub const DOCKER_HUB: &str = "docker.io";
const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;

/// A repository, with the tag and the digest that were written after it, if any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageName {
    /// With its port, if it has one.
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:.300} is not an image reference: its {part} is malformed")]
pub struct MalformedName {
    text: String,
    part: &'static str,
}

impl ImageName {
    /// The host and repository.
    pub fn full_repository(&self) -> String {
        format!("{}/{}", self.host, self.repository)
    }

    /// Whether it has neither a tag nor a digest.
    pub fn is_bare(&self) -> bool {
        self.tag.is_none() && self.digest.is_none()
    }
}

impl FromStr for ImageName {
    type Err = MalformedName;

    fn from_str(text: &str) -> Result<Self, MalformedName> {
        let parts = Parts::split(text.trim());
        if let Some(part) = parts.first_malformed() {
            return Err(MalformedName { text: text.into(), part });
        }

        let host = if parts.host == "index.docker.io" { DOCKER_HUB.into() } else { parts.host.to_lowercase() };
        let is_official_image = host == DOCKER_HUB && !parts.repository.contains('/');
        let repository =
            if is_official_image { format!("library/{}", parts.repository) } else { parts.repository.into() };

        Ok(Self { host, repository, tag: parts.tag.map(Into::into), digest: parts.digest.map(Into::into) })
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.full_repository())?;
        if let Some(tag) = &self.tag {
            write!(formatter, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(formatter, "@{digest}")?;
        }
        Ok(())
    }
}

/// The parts of `[HOST/]REPOSITORY[:TAG][@DIGEST]`, not yet checked.
struct Parts<'a> {
    /// The host and repository, as they were written.
    name: &'a str,
    host: &'a str,
    repository: &'a str,
    tag: Option<&'a str>,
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
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (tagged_name, None),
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
        if self.tag.is_some_and(|tag| !is_word(tag) || tag.len() > MAX_TAG) {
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

/// Whether the text has the form of a [`crate::digest`].
pub fn is_digest(text: &str) -> bool {
    let Some(hash) = text.strip_prefix("sha256:") else {
        return false;
    };
    hash.len() == 64 && hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}
