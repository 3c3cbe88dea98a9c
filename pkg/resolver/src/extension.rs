//! Which bundle a ClusterExtension should have, by OLM v1's rules: the highest version that its edges allow.

use std::{collections::BTreeSet, sync::Arc};

use olm_catalog::{Bundle, Channel, Entry, Package, Precedence, Range, Version};

use crate::Source;

/// What a ClusterExtension asks of the catalogs.
#[derive(Default)]
pub struct Query<'a> {
    pub package: &'a str,
    /// A range of versions. A blank one allows any.
    pub version: &'a str,
    /// With none, every channel counts.
    pub channels: &'a [String],
    /// What the answer must be, or upgrade from. `None` allows any bundle.
    pub installed: Option<Release<'a>>,
}

/// A bundle's name and version, which is all that an upgrade edge looks at.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub name: &'a str,
    pub version: &'a Version,
}

impl Release<'_> {
    pub fn precedence(&self) -> Precedence {
        Precedence::of(self.name, self.version)
    }
}

/// A bundle that answers a query, and the catalog that has it.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub source: &'a Source,
    pub bundle: &'a Arc<Bundle>,
}

/// How offers from different catalogs compare. The first field counts most, and the greatest rank wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_supported: bool,
    priority: i64,
}

impl Offer<'_> {
    fn rank(&self) -> Rank {
        Rank { is_supported: self.bundle.deprecation.is_none(), priority: self.source.priority }
    }
}

impl Query<'_> {
    /// The best bundle of all catalogs. `admits` leaves out the bundles that something else rules out.
    pub fn choose<'s>(&self, sources: &'s [Source], admits: &dyn Fn(&Bundle) -> bool) -> Result<Offer<'s>, String> {
        let range = Range::pin(self.version)?;

        let mut offers = Vec::new();
        for source in sources {
            if let Some(package) = source.catalog.packages.get(self.package)
                && let Some(bundle) = self.best_of(package, range.as_ref(), admits)
            {
                offers.push(Offer { source, bundle });
            }
        }

        let top_rank = offers.iter().map(Offer::rank).max();
        offers.retain(|offer| Some(offer.rank()) == top_rank);

        match offers[..] {
            [] => Err(self.describe("no bundles found")),
            [only] => Ok(only),
            _ => Err(self.describe_tie(&offers)),
        }
    }

    /// The highest version that the query allows. A deprecated bundle is taken only if there is no other.
    fn best_of<'p>(
        &self,
        package: &'p Package,
        range: Option<&Range>,
        admits: &dyn Fn(&Bundle) -> bool,
    ) -> Option<&'p Arc<Bundle>> {
        let channels = package.channels.iter().filter(|channel| self.allows_channel(channel));

        let mut allowed = Vec::new();
        for entry in channels.flat_map(|channel| &channel.entries) {
            let Some(bundle) = package.bundle(&entry.name) else { continue };
            let is_in_range = range.is_none_or(|range| range.contains(&bundle.version));

            if is_in_range && self.can_move_to(entry, bundle) && admits(bundle) {
                allowed.push(bundle);
            }
        }
        allowed.into_iter().max_by_key(|bundle| (bundle.deprecation.is_none(), bundle.precedence(), &bundle.name))
    }

    fn allows_channel(&self, channel: &Channel) -> bool {
        self.channels.is_empty() || self.channels.contains(&channel.name)
    }

    /// Whether a bundle is the installed version, or one upgrade away from it.
    fn can_move_to(&self, entry: &Entry, bundle: &Bundle) -> bool {
        let Some(installed) = self.installed else { return true };

        bundle.precedence() == installed.precedence() || entry.upgrades(installed.name, Some(installed.version))
    }

    /// Puts the query into words around an outcome, as upstream does.
    fn describe(&self, outcome: &str) -> String {
        let mut message = String::new();

        if let Some(installed) = self.installed {
            message += &format!("error upgrading from currently installed version \"{}\": ", installed.version);
        }
        message += &format!("{outcome} for package {:?}", self.package);
        if !self.version.is_empty() {
            message += &format!(" matching version {:?}", self.version);
        }
        if !self.channels.is_empty() {
            message += &format!(" in channels [{}]", self.channels.join(" "));
        }
        message
    }

    fn describe_tie(&self, offers: &[Offer]) -> String {
        let catalogs: BTreeSet<_> = offers.iter().map(|offer| offer.source.key.name.as_str()).collect();
        let catalogs = Vec::from_iter(catalogs).join(" ");

        format!("{} in multiple catalogs with the same priority [{catalogs}]", self.describe("found bundles"))
    }
}

#[cfg(test)]
mod tests {
    use olm_api::Key;
    use olm_catalog::{Builder, Format, Property, fbc};
    use serde_json::json;

    use super::*;

    fn entry(name: &str, replaces: &str) -> Entry {
        Entry { name: name.into(), replaces: replaces.into(), ..Entry::default() }
    }

    /// `stable` has 1.0.0, 1.1.0 and 2.0.0. In `fast`, a `skipRange` leads from 1.0.0 to 3.0.0+10.
    fn source(name: &str, priority: i64, deprecated: &[&str]) -> Source {
        let stable = [entry("1.0.0", ""), entry("1.1.0", "1.0.0"), entry("2.0.0", "1.1.0")];
        let fast = [entry("3.0.0+2", ""), Entry { skip_range: "<1.1.0".into(), ..entry("3.0.0+10", "3.0.0+2") }];

        let mut documents =
            vec![fbc::package("p", "stable"), fbc::channel("p", "stable", &stable), fbc::channel("p", "fast", &fast)];
        for Entry { name: version, .. } in stable.iter().chain(&fast) {
            documents.push(fbc::bundle("p", version, "image", &[Property::package("p", version)], &[]));
        }

        let notice = |bundle| json!({"reference": {"schema": "olm.bundle", "name": bundle}, "message": "old"});
        let notices: Vec<_> = deprecated.iter().map(notice).collect();
        documents.push(json!({"schema": "olm.deprecations", "package": "p", "entries": notices}));

        let mut builder = Builder::new(&std::env::temp_dir(), Format::FileBased).unwrap();
        builder.add_package("p", Ok(documents));
        Source { key: Key::cluster(name), priority, catalog: builder.finish().unwrap().into() }
    }

    #[derive(Debug, Default)]
    struct Asked {
        version: &'static str,
        channel: Option<&'static str>,
        installed: Option<&'static str>,
    }

    /// The chosen catalog and bundle, or the error.
    fn outcome(sources: &[Source], asked: &Asked) -> String {
        let channels = Vec::from_iter(asked.channel.map(String::from));
        let installed_version: Option<Version> = asked.installed.map(|version| version.parse().unwrap());
        let installed =
            asked.installed.zip(installed_version.as_ref()).map(|(name, version)| Release { name, version });
        let query = Query { package: "p", version: asked.version, channels: &channels, installed };

        match query.choose(sources, &|_| true) {
            Ok(offer) => format!("{} {}", offer.source.key, offer.bundle.name),
            Err(message) => message,
        }
    }

    #[test]
    fn takes_the_highest_version_that_an_edge_allows() {
        let sources = [source("a", 0, &[])];
        let cases = [
            (Asked::default(), "a 3.0.0+10"),
            (Asked { version: "1.x", ..Asked::default() }, "a 1.1.0"),
            (Asked { channel: Some("stable"), installed: Some("1.0.0"), ..Asked::default() }, "a 1.1.0"),
            (Asked { installed: Some("1.0.0"), ..Asked::default() }, "a 3.0.0+10"),
            (Asked { installed: Some("2.0.0"), ..Asked::default() }, "a 2.0.0"),
        ];

        for (asked, expected) in cases {
            assert_eq!(outcome(&sources, &asked), expected, "{asked:?}");
        }
    }

    #[test]
    fn the_releases_of_one_version_are_ordered_and_follow_edges() {
        let entries = [entry("p.v1.0.0", ""), entry("p-v1.0.0-2", "p.v1.0.0"), entry("p-v1.0.0-10", "p-v1.0.0-2")];
        let mut documents = vec![fbc::package("p", "stable"), fbc::channel("p", "stable", &entries)];
        for (entry, release) in entries.iter().zip([None, Some("2"), Some("10")]) {
            let identity = Property::package_release("p", "1.0.0", release);
            documents.push(fbc::bundle("p", &entry.name, "image", &[identity], &[]));
        }

        let mut builder = Builder::new(&std::env::temp_dir(), Format::FileBased).unwrap();
        builder.add_package("p", Ok(documents));
        let sources = [Source { key: Key::cluster("a"), priority: 0, catalog: builder.finish().unwrap().into() }];

        let version = Version::new(1, 0, 0);
        let cases = [(None, "p-v1.0.0-10"), (Some("p.v1.0.0"), "p-v1.0.0-2"), (Some("p-v1.0.0-10"), "p-v1.0.0-10")];
        for (installed, expected) in cases {
            let installed = installed.map(|name| Release { name, version: &version });
            let query = Query { package: "p", installed, ..Query::default() };
            assert_eq!(query.choose(&sources, &|_| true).unwrap().bundle.name, expected);
        }
    }

    #[test]
    fn a_downgrade_is_refused_in_upstreams_words() {
        let asked = Asked { version: "1.0.0", channel: Some("stable"), installed: Some("2.0.0") };

        assert_eq!(
            outcome(&[source("a", 0, &[])], &asked),
            r#"error upgrading from currently installed version "2.0.0": no bundles found for package "p" matching version "1.0.0" in channels [stable]"#
        );
    }

    #[test]
    fn deprecation_outranks_version_and_priority() {
        let stable = Asked { channel: Some("stable"), ..Asked::default() };
        assert_eq!(outcome(&[source("a", 0, &["2.0.0"])], &stable), "a 1.1.0");

        let pinned = Asked { version: "2.0.0", ..Asked::default() };
        assert_eq!(outcome(&[source("a", 0, &[]), source("b", 1, &[])], &pinned), "b 2.0.0");
        assert_eq!(outcome(&[source("a", 0, &[]), source("b", 1, &["2.0.0"])], &pinned), "a 2.0.0");
    }

    #[test]
    fn a_tie_between_catalogs_is_an_error() {
        assert_eq!(
            outcome(&[source("b", 0, &[]), source("a", 0, &[])], &Asked::default()),
            r#"found bundles for package "p" in multiple catalogs with the same priority [a b]"#
        );
    }
}
