//! A set of bundles in which to find those that a channel entry upgrades, without going through them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use olm_catalog::{Entry, Range, Version};

#[derive(Default)]
pub(super) struct Releases<'a> {
    versions: HashMap<&'a str, Option<Version>>,
    /// Versions that differ only in their build metadata share a key, as no range tells them apart.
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
        if let Some(version) = self.versions.remove(name).flatten()
            && let Some(names) = self.names.get_mut(&version)
        {
            names.remove(name);
            if names.is_empty() {
                self.names.remove(&version);
            }
        }
    }

    fn in_range(&self, range: &Range) -> impl Iterator<Item = &'a str> {
        let within_bounds = range.bounds().flat_map(|bounds| {
            let from_lowest = match bounds.lowest {
                Some(lowest) => self.names.range(without_build(lowest)..),
                None => self.names.range::<Version, _>(..),
            };
            from_lowest.take_while(move |(version, _)| bounds.highest.is_none_or(|highest| *version <= highest))
        });

        within_bounds.filter(|(version, _)| range.contains(version)).flat_map(|(_, names)| names.iter().copied())
    }

    /// Some bundle that `entry` upgrades by its `skipRange`.
    fn find_skipped(&self, entry: &Entry, range: &Range) -> Option<&'a str> {
        self.in_range(range).find(|name| *name != entry.name)
    }

    /// The bundles that `entry` replaces or skips by name.
    fn named_by(&self, entry: &Entry) -> Vec<&'a str> {
        let named = entry.skips.iter().chain([&entry.replaces]).filter(|name| **name != entry.name);
        named.filter_map(|name| self.versions.get_key_value(name.as_str())).map(|(name, _)| *name).collect()
    }

    fn skip_range(&self, entry: &Entry) -> Option<Range> {
        if entry.skip_range.is_empty() || self.names.is_empty() {
            return None;
        }
        Range::blang(&entry.skip_range).ok()
    }

    /// Whether `entry` upgrades any of them.
    pub(super) fn lead_to(&self, entry: &Entry) -> bool {
        !self.named_by(entry).is_empty()
            || self.skip_range(entry).is_some_and(|range| self.find_skipped(entry, &range).is_some())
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
