//! Where in a registry an image lands.

use std::{fmt, str::FromStr};

use olm_registry::{Error, Fault, Reference};

/// A registry, and the path in it below which all images go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix {
    /// With its port, if it has one.
    pub host: String,
    /// It may be empty.
    pub path: String,
}

impl Prefix {
    /// The name of an image at the destination. Its host becomes part of its path, so that hosts do not collide.
    pub fn place(&self, image: &Reference) -> Reference {
        let repository = format!("{}/{}", self.path_for(&image.host), image.repository);
        Reference { host: self.host.clone(), repository, target: image.target.clone() }
    }

    /// What the names of all images from one host start with at the destination.
    pub fn place_host(&self, host: &str) -> String {
        format!("{}/{}", self.host, self.path_for(host))
    }

    fn path_for(&self, host: &str) -> String {
        if self.path.is_empty() { path_part(host) } else { format!("{}/{}", self.path, path_part(host)) }
    }
}

impl FromStr for Prefix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().trim_end_matches('/');
        let malformed =
            || Fault::Invalid.because(format!("{text:?} is not a registry, of the form HOST[:PORT][/PATH]"));

        let (host, path) = text.split_once('/').unwrap_or((text, ""));
        if !host.contains(['.', ':']) && host != "localhost" {
            return Err(malformed());
        }

        // The path is judged as part of an image's name. A tag or a digest in it then makes that name malformed.
        let image: Reference = format!("{text}/host/image:tag").parse().map_err(|_| malformed())?;
        Ok(Self { host: image.host, path: path.into() })
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.path.is_empty() { "" } else { "/" };
        write!(formatter, "{}{separator}{}", self.host, self.path)
    }
}

/// The tag that an image gets at the destination.
///
/// One that is known by its digest alone needs a tag too, or a registry would collect it as garbage. That tag cannot be
/// `sha256-HEX`, which is where its signatures are listed.
pub fn tag_for(image: &Reference) -> String {
    match image.target.split_once(':') {
        Some((_algorithm, hex)) => format!("digest-{hex}"),
        None => image.target.clone(),
    }
}

/// A host as one part of a repository's path: letters and digits, with `.`, `_` or dashes between them.
pub(super) fn path_part(host: &str) -> String {
    let mut part = String::new();
    let mut separator = String::new();

    for character in host.to_lowercase().replace('[', "ipv6:").chars() {
        if !character.is_ascii_alphanumeric() {
            separator.push(character);
            continue;
        }

        if !part.is_empty() {
            let is_allowed = separator == "." || separator.chars().all(|character| character == '-');
            part.push_str(if is_allowed { &separator } else { "_" });
        }
        separator.clear();
        part.push(character);
    }

    if part.is_empty() { "unnamed".into() } else { part }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_keeps_its_host_as_a_part_of_its_path() {
        let cases = [
            ("inner.test/olm/", "quay.io/team/app:1", "inner.test/olm/quay.io/team/app:1"),
            ("localhost:5000", "busybox", "localhost:5000/docker.io/library/busybox:latest"),
            ("inner.test", "my-host.test:5000/app:1", "inner.test/my-host.test_5000/app:1"),
            ("inner.test", "[::1]:5000/app:1", "inner.test/ipv6_1_5000/app:1"),
        ];

        for (prefix, image, expected) in cases {
            assert_eq!(prefix.parse::<Prefix>().unwrap().place(&image.parse().unwrap()).to_string(), expected);
        }
    }

    #[test]
    fn no_host_leads_out_of_the_prefix() {
        assert_eq!("inner.test/olm".parse::<Prefix>().unwrap().place_host(".."), "inner.test/olm/unnamed");
    }

    #[test]
    fn a_prefix_is_a_host_and_a_path_and_no_more() {
        for text in ["", "inner", "inner.test/olm:1", "inner.test/Olm", "https://inner.test", "inner.test/../a"] {
            assert!(text.parse::<Prefix>().is_err(), "{text}");
        }
    }
}
