//! Mirrors, in version 2 of the `registries.conf` format.

use serde::{Deserialize, de::IgnoredAny};

use crate::{Fault, Reference, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Mirrors {
    #[serde(rename = "registry")]
    registries: Vec<Registry>,
    #[serde(rename = "registries")]
    version_1_table: Option<IgnoredAny>,
}

/// The rule for the images whose names start with a prefix.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Registry {
    prefix: String,
    location: String,
    insecure: bool,
    blocked: bool,
    mirror_by_digest_only: bool,
    #[serde(rename = "mirror")]
    mirrors: Vec<Mirror>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Mirror {
    location: String,
    insecure: bool,
    pull_from_mirror: PullFromMirror,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PullFromMirror {
    DigestOnly,
    TagOnly,
    #[default]
    #[serde(other)]
    All,
}

/// One place to look for an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub image: Reference,
    pub insecure: bool,
}

/// One place to look for an image or a file, as `HOST/PATH`.
pub(crate) struct Place {
    pub name: String,
    pub insecure: bool,
}

/// The rule that applies to an image.
struct Match<'a> {
    registry: &'a Registry,
    /// What follows the rule's prefix in the image's name.
    remainder: &'a str,
}

impl Mirrors {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mirrors: Self = toml::from_str(text).map_err(|error| error.to_string())?;

        if mirrors.version_1_table.is_some() {
            return Err("it is in version 1 of the format; write [[registry]] tables".into());
        }
        if !mirrors.registries.iter().all(Registry::is_complete) {
            return Err("each [[registry]] needs a prefix or a location, and each mirror a location".into());
        }
        Ok(mirrors)
    }

    /// The hosts that the file names. The admin chose them, so they may be local.
    pub(crate) fn hosts(&self) -> Vec<String> {
        let mut hosts = Vec::new();
        for registry in &self.registries {
            for mirror in &registry.mirrors {
                hosts.push(host_of(&mirror.location).into());
            }
            hosts.push(host_of(&registry.location).into());
        }
        hosts
    }

    /// The first place that the rules give for an image, if that is not the image itself.
    pub fn rewrite(&self, image: &str) -> Option<String> {
        let image: Reference = image.parse().ok()?;
        let endpoints = self.endpoints(&image).ok()?;
        let first = &endpoints.first()?.image;

        if *first == image { None } else { Some(first.to_string()) }
    }

    /// The places to try in order: the mirrors, and then the registry unless it is blocked.
    pub(crate) fn endpoints(&self, image: &Reference) -> Result<Vec<Endpoint>> {
        let name = image.to_string();
        let mut endpoints = Vec::new();

        for place in self.places(&name, image.is_pinned())? {
            let image = if place.name == name { image.clone() } else { place.name.parse()? };
            endpoints.push(Endpoint { image, insecure: place.insecure });
        }
        Ok(endpoints)
    }

    /// As [`Self::endpoints`], for the file of a chart repository at `HOST/PATH`.
    pub(crate) fn places_of_file(&self, name: &str) -> Result<Vec<Place>> {
        self.places(name, false)
    }

    fn places(&self, name: &str, is_pinned: bool) -> Result<Vec<Place>> {
        let Some(Match { registry, remainder }) = self.longest_match(name) else {
            return Ok(vec![Place { name: name.into(), insecure: false }]);
        };
        let name_at = |location: &str| if location.is_empty() { name.into() } else { format!("{location}{remainder}") };

        let mut places = Vec::new();
        for mirror in &registry.mirrors {
            if registry.may_use(mirror, is_pinned) {
                places.push(Place { name: name_at(&mirror.location), insecure: mirror.insecure });
            }
        }
        if !registry.blocked {
            places.push(Place { name: name_at(&registry.location), insecure: registry.insecure });
        }

        if places.is_empty() {
            return Err(Fault::Refused.because(format!("{} is blocked by --registries-conf", registry.prefix())));
        }
        Ok(places)
    }

    fn longest_match<'a>(&'a self, image: &'a str) -> Option<Match<'a>> {
        self.registries
            .iter()
            .filter_map(|registry| Some(Match { registry, remainder: registry.strip_prefix_from(image)? }))
            .max_by_key(|found| found.registry.prefix().len())
    }
}

impl Registry {
    fn prefix(&self) -> &str {
        if self.prefix.is_empty() { &self.location } else { &self.prefix }
    }

    fn is_complete(&self) -> bool {
        !self.prefix().is_empty() && self.mirrors.iter().all(|mirror| !mirror.location.is_empty())
    }

    fn strip_prefix_from<'a>(&self, image: &'a str) -> Option<&'a str> {
        if let Some(domain) = self.prefix().strip_prefix('*') {
            let host = host_of(image);
            return if host.ends_with(domain) { image.strip_prefix(host) } else { None };
        }

        // The prefix must end where a part of the name ends. A colon may start a tag, but not a port.
        let remainder = image.strip_prefix(self.prefix())?;
        let is_tag = remainder.starts_with(':') && !remainder.contains('/');
        if remainder.is_empty() || remainder.starts_with(['/', '@']) || is_tag { Some(remainder) } else { None }
    }

    fn may_use(&self, mirror: &Mirror, is_pinned: bool) -> bool {
        match mirror.pull_from_mirror {
            PullFromMirror::DigestOnly => is_pinned,
            PullFromMirror::TagOnly => !is_pinned,
            PullFromMirror::All => is_pinned || !self.mirror_by_digest_only,
        }
    }
}

fn host_of(location: &str) -> &str {
    location.split_once('/').map_or(location, |(host, _path)| host)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "
        [[registry]]
        location = 'a.test'
        [[registry.mirror]]
        location = 'm.test/a'
        pull-from-mirror = ''
        [[registry.mirror]]
        location = 'd.test'
        pull-from-mirror = 'digest-only'

        [[registry]]
        prefix = 'a.test/no'
        blocked = true

        [[registry]]
        prefix = '*.b.test'
        location = 'c.test/b'
    ";

    fn places(image: &str) -> Result<Vec<String>> {
        let endpoints = Mirrors::parse(FILE).unwrap().endpoints(&image.parse().unwrap())?;
        Ok(endpoints.iter().map(|endpoint| endpoint.image.name()).collect())
    }

    #[test]
    fn mirrors_come_first_and_some_serve_only_digests() {
        let pinned = format!("a.test/x@{}", crate::digest(""));

        assert_eq!(places("a.test/x:1").unwrap(), ["m.test/a/x", "a.test/x"]);
        assert_eq!(places(&pinned).unwrap(), ["m.test/a/x", "d.test/x", "a.test/x"]);
    }

    #[test]
    fn the_longest_prefix_of_whole_parts_decides() {
        assert_eq!(places("a.test/no:1").unwrap_err().fault, Fault::Refused);
        assert_eq!(places("a.test/not:1").unwrap(), ["m.test/a/not", "a.test/not"]);
        assert_eq!(places("a.test:5000/x").unwrap(), ["a.test:5000/x"]);
        assert_eq!(places("z.b.test/x").unwrap(), ["c.test/b/x"]);
    }

    #[test]
    fn version_1_of_the_format_is_refused() {
        let error = Mirrors::parse("[registries.search]\nregistries=[]").unwrap_err();
        assert_eq!(error, "it is in version 1 of the format; write [[registry]] tables");
    }
}
