//! The command line of `pack-image`.

use std::{fmt, path::PathBuf, str::FromStr};

use olm_oci::Platform;

/// Packs the daemon into a reproducible OCI archive, and prints the image's digest
#[derive(clap::Parser)]
pub struct Arguments {
    /// The image's name and tag
    #[arg(long)]
    pub name: ImageName,
    /// The archive to write
    #[arg(long)]
    pub output: PathBuf,
    /// The time of the image and of its files, in seconds since 1970
    #[arg(long)]
    pub epoch: u64,
    /// The version label
    #[arg(long)]
    pub version: String,
    /// The commit label
    #[arg(long)]
    pub revision: String,
    /// A folder whose files go to the root of the image
    #[arg(long, default_value = "build/rootfs")]
    pub rootfs: PathBuf,
    /// Add the libraries that a dynamically linked binary loads on this machine
    #[arg(long)]
    pub with_host_libraries: bool,
    /// A static helm, for each platform
    #[arg(long, value_name = "OS/ARCH=BINARY")]
    pub helm: Vec<Binary>,
    #[arg(required = true, value_name = "OS/ARCH=BINARY")]
    pub binaries: Vec<Binary>,
}

/// A program, as built for one platform.
#[derive(Clone)]
pub struct Binary {
    pub platform: Platform,
    pub path: PathBuf,
}

impl FromStr for Binary {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "it is not of the form OS/ARCH=BINARY";

        let (platform, path) = text.split_once('=').ok_or(MALFORMED)?;
        let (os, architecture) = platform.split_once('/').ok_or(MALFORMED)?;
        if !is_word(os, "_") || !is_word(architecture, "_") || path.is_empty() {
            return Err(MALFORMED);
        }
        Ok(Self { platform: Platform { os: os.into(), architecture: architecture.into() }, path: path.into() })
    }
}

/// A name as it was typed. It has no digest, since the image is yet to be built.
#[derive(Clone)]
pub struct ImageName {
    repository: String,
    pub tag: String,
}

impl FromStr for ImageName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (repository, tag) = match text.rsplit_once(':') {
            // A colon that a slash follows is that of a port.
            Some((repository, tag)) if !tag.contains('/') => (repository, tag),
            _ => (text, "latest"),
        };
        let path = match repository.split_once('/') {
            Some((host, path)) if is_word(host, ".-:") => path,
            _ => repository,
        };

        let is_path_valid = path.split('/').all(|part| is_word(part, "._-")) && path == path.to_lowercase();
        let is_tag_valid = is_word(tag.trim_start_matches('_'), "._-") && tag.len() <= 128;
        if !is_path_valid || !is_tag_valid {
            return Err("it is not of the form [HOST[:PORT]/]repository[:TAG]");
        }
        Ok(Self { repository: repository.into(), tag: tag.into() })
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.repository, self.tag)
    }
}

/// Whether the text starts with a letter or digit, and has only those and the given punctuation.
fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gets_a_tag_and_a_malformed_one_is_refused() {
        let cases = [
            ("olm", Some("olm:latest")),
            ("localhost:5000/olm", Some("localhost:5000/olm:latest")),
            ("registry.example/team/olm:v1.0", Some("registry.example/team/olm:v1.0")),
            ("registry.example/Olm", None),
            ("olm:", None),
            ("olm@sha256:12", None),
            ("https://registry.example/olm", None),
        ];
        for (text, expected) in cases {
            let parsed = text.parse::<ImageName>().ok().map(|name| name.to_string());
            assert_eq!(parsed.as_deref(), expected, "{text}");
        }
    }
}
