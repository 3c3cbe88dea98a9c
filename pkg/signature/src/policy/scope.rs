//! Scopes: the keys under which a policy lists its requirements.

use std::fmt;

use olm_oci::{DOCKER_HUB, ImageName};

use super::Problem;

const HTTPS_PORT: u16 = 443;
const DOCKER_HUB_ALIASES: [&str; 2] = ["index.docker.io", "registry-1.docker.io"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The policy's `default`.
    Default,
    /// A key of the transport `docker`. The empty one has every image.
    Docker(String),
}

impl Scope {
    /// A scope that no image could match is an error, since its images would silently get a laxer rule.
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        if text.is_empty() {
            return Ok(Self::Docker(String::new()));
        }

        if let Some(domain) = text.strip_prefix("*.") {
            let is_label = |label: &str| {
                !label.is_empty() && label.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
            };
            if !domain.split('.').all(is_label) {
                return Err(Problem::MalformedScope);
            }
            return Ok(Self::Docker(text.to_lowercase()));
        }

        let names_one_image = text.split_once('/').is_some_and(|(_, path)| path.contains([':', '@']));
        if !names_one_image {
            let prefix = full_prefix(text)?;
            let (host, path) = prefix.split_at(prefix.find('/').unwrap_or(prefix.len()));

            return Ok(Self::Docker(format!("{}{path}", canonical_host(host))));
        }

        let name: ImageName = text.parse().map_err(|_| Problem::MalformedScope)?;
        if name.tag.is_some() && name.digest.is_some() {
            return Err(Problem::MalformedScope);
        }
        as_written(text, name.to_string())?;
        Ok(Self::Docker(canonical_name(&name).to_string()))
    }

    /// The text of the narrowest scope that has the image and no other host, among those that a policy may hold.
    pub fn narrowest_for(name: &ImageName) -> Option<String> {
        for scope in Self::all_around(name) {
            let Self::Docker(text) = &scope else { continue };
            if text.is_empty() || text.starts_with('*') {
                break;
            }

            // A word with no dot is taken for a host only if it has a port.
            let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
            for spelling in [text.clone(), format!("{host}:{HTTPS_PORT}{path}")] {
                if Self::parse(&spelling).is_ok_and(|parsed| parsed == scope) {
                    return Some(spelling);
                }
            }
        }
        None
    }

    /// Whether it is the scope of this very digest, and of nothing else.
    pub fn is_of_digest(&self, pinned: &ImageName) -> bool {
        pinned.digest.is_some() && Self::all_around(pinned).first() == Some(self)
    }

    /// Every scope that has the image, the narrowest first.
    pub(super) fn all_around(name: &ImageName) -> Vec<Self> {
        let name = canonical_name(name);
        let repository = name.full_repository();
        let mut scopes = Vec::new();

        match (&name.digest, &name.tag) {
            (Some(digest), _) => scopes.push(format!("{repository}@{digest}")),
            (None, Some(tag)) => scopes.push(format!("{repository}:{tag}")),
            (None, None) => {}
        }

        scopes.push(repository.clone());
        scopes.extend(repository.rmatch_indices('/').map(|(slash, _)| repository[..slash].to_owned()));

        let host = name.host.split_once(':').map_or(name.host.as_str(), |(host, _port)| host);
        scopes.extend(host.match_indices('.').map(|(dot, _)| format!("*{}", &host[dot..])));

        scopes.push(String::new());
        scopes.into_iter().map(Self::Docker).collect()
    }
}

/// One spelling for all the ways to write a host, so that none of them escapes its scope for a wider one.
fn canonical_host(host: &str) -> String {
    let host = host.to_lowercase();

    // The colons within the brackets of an IPv6 address are no port's.
    let (domain, port) = match host.rsplit_once(':') {
        Some((domain, "")) => (domain, HTTPS_PORT),
        Some((domain, port)) => port.parse().map_or((host.as_str(), HTTPS_PORT), |port| (domain, port)),
        None => (host.as_str(), HTTPS_PORT),
    };
    let domain = domain.trim_end_matches('.');

    if port != HTTPS_PORT {
        return format!("{domain}:{port}");
    }
    if DOCKER_HUB_ALIASES.contains(&domain) { DOCKER_HUB.into() } else { domain.into() }
}

fn canonical_name(name: &ImageName) -> ImageName {
    let mut name = ImageName { host: canonical_host(&name.host), ..name.clone() };

    if name.host == DOCKER_HUB && !name.repository.contains('/') {
        name.repository.insert_str(0, "library/");
    }
    name
}

/// Checks a host, a host with part of a path, or a repository. Returns it as it is compared.
pub(super) fn full_prefix(text: &str) -> Result<String, Problem> {
    // Two more parts make an image's name of any prefix, and keep Docker Hub's `library/` out of it.
    const FILLER: &str = "/x/x";

    let name: ImageName = format!("{text}{FILLER}").parse().map_err(|_| Problem::MalformedScope)?;
    let port = name.host.rsplit_once(':').map(|(_, port)| port);
    if port.is_some_and(|port| !port.ends_with(']') && port.parse::<u16>().is_err()) {
        return Err(Problem::MalformedScope);
    }

    let repository = name.full_repository();
    let full = repository.strip_suffix(FILLER).unwrap_or(&repository);

    // A lone word is meant as an official image, and not as an account on Docker Hub.
    if !text.contains('/') && full.contains('/') {
        return Err(Problem::ShortScope(full.replacen('/', "/library/", 1)));
    }
    as_written(text, full.into())
}

/// Hosts know no case, but any other difference means that the text was not a full name.
fn as_written(text: &str, full: String) -> Result<String, Problem> {
    if full.eq_ignore_ascii_case(text) { Ok(full) } else { Err(Problem::ShortScope(full)) }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => write!(formatter, "the default"),
            Self::Docker(scope) => write!(formatter, "scope {scope:?}"),
        }
    }
}
