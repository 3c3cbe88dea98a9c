//! A set of bundles in which to find those that a channel entry upgrades, without going through them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use olm_catalog::{Entry, Range, Version};

#[derive(Default)]
pub(super) struct Releases<'a> {
    /// The version of each bundle, by its name.
    versions: HashMap<&'a str, Option<Version>>,
    /// The names of the bundles, by version. Versions that differ only in their build metadata share a key, as no
    /// range tells them apart.
    names: BTreeMap<Version, BTreeSet<&'a str>>,
}

fn without_build(version: &Version) -> Version {
    Version { build: semver::BuildMetadata::EMPTY, ..version.clone() }
}

impl<'a> Releases<'a> {
    pub(super) fn insert(&mut self, name: &'a str, version: Option<&Version>) {
        let version = version.map(without_build);
        if let Some(version) = &version {
            self.names.entry(version.clone()).or_default().insert(name);
        }
        self.versions.insert(name, version);
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.versions.contains_key(name)
    }

    fn remove(&mut self, name: &str) {
        let Some(version) = self.versions.remove(name).flatten() else { return };
        let Some(names) = self.names.get_mut(&version) else { return };

        names.remove(name);
        if names.is_empty() {
            self.names.remove(&version);
        }
    }

    /// Some bundle that `entry` upgrades by its `skipRange`. Only the versions within the range's bounds are tested.
    fn find_skipped(&self, entry: &Entry, skip_range: &Range) -> Option<&'a str> {
        for bounds in skip_range.bounds() {
            let from_lowest = match bounds.lowest {
                Some(lowest) => self.names.range(without_build(lowest)..),
                None => self.names.range::<Version, _>(..),
            };

            for (version, names) in from_lowest {
                if bounds.highest.is_some_and(|highest| version > highest) {
                    break;
                }
                if skip_range.contains(version)
                    && let Some(name) = names.iter().find(|name| **name != entry.name)
                {
                    return Some(name);
                }
            }
        }
        None
    }

    /// The bundles that `entry` replaces or skips by name.
    fn named_by(&self, entry: &Entry) -> Vec<&'a str> {
        let mut named = Vec::new();

        for older in entry.skips.iter().chain([&entry.replaces]) {
            if *older != entry.name
                && let Some((name, _version)) = self.versions.get_key_value(older.as_str())
            {
                named.push(*name);
            }
        }
        named
    }

    /// An entry's `skipRange`, which is parsed only if there are versions to test against it.
    fn skip_range(&self, entry: &Entry) -> Option<Range> {
        if entry.skip_range.is_empty() || self.names.is_empty() {
            return None;
        }
        Range::blang(&entry.skip_range).ok()
    }

    /// Whether `entry` upgrades any of them.
    pub(super) fn lead_to(&self, entry: &Entry) -> bool {
        if !self.named_by(entry).is_empty() {
            return true;
        }
        self.skip_range(entry).is_some_and(|range| self.find_skipped(entry, &range).is_some())
    }

    /// Removes those that `entry` upgrades, and returns their names.
    pub(super) fn take_upgraded_by(&mut self, entry: &Entry) -> Vec<&'a str> {
        let mut taken = self.named_by(entry);
        for name in &taken {
            self.remove(name);
        }

        if let Some(range) = self.skip_range(entry) {
            while let Some(name) = self.find_skipped(entry, &range) {
                self.remove(name);
                taken.push(name);
            }
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn finds_what_testing_each_bundle_finds(
            versions in vec(r"[1-3]\.[01]\.0(-rc)?(\+[12])?", 0..8),
            skip_range in r"(([<>]=?|!=|=)[1-3]\.(x|[01]\.0(-rc)?(\+1)?) (\|\| )?){0,3}",
            replaces in r"[1-3]\.0\.0",
        ) {
            let entry = Entry { name: "2.0.0".into(), replaces, skip_range, ..Entry::default() };
            let mut releases = Releases::default();
            let mut expected = BTreeSet::new();
            for name in &versions {
                let version: Version = name.parse().unwrap();
                releases.insert(name, Some(&version));
                if entry.upgrades(name, Some(&version)) {
                    expected.insert(name.as_str());
                }
            }

            prop_assert_eq!(releases.lead_to(&entry), !expected.is_empty());
            prop_assert_eq!(BTreeSet::from_iter(releases.take_upgraded_by(&entry)), expected);
        }
    }
}
