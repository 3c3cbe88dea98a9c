//! Ways through a package's upgrade graph that keep to a pin and pass over failed versions.

mod releases;

use std::collections::{HashMap, HashSet};

use olm_catalog::{Channel, Entry, Package, Range, Version};

use crate::Installed;
use releases::Releases;

/// How often the failed versions are gone through, oldest first. Once is enough unless edges run against that order.
const MAX_PASSES: usize = 16;

pub struct Graph<'a> {
    pub package: &'a Package,
    pub channels: &'a [&'a Channel],
    pub pin: Option<&'a Range>,
    pub failed: &'a [String],
}

/// How a pin stands to what is installed.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing newer is in the channel.
    Free,
    /// The newest version, which the pin holds back.
    Holds(Version),
    Below,
    NoPath,
}

/// An entry that could be installed next, and the channel that lists it.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub channel: &'a Channel,
    pub entry: &'a Entry,
}

impl<'a> Graph<'a> {
    fn version(&self, name: &str) -> Option<&'a Version> {
        self.package.bundle(name).map(|it| &it.version)
    }

    /// Tells whether an entry may be the end of a way.
    fn targets(&self) -> impl Fn(&Entry) -> bool {
        let failed: HashSet<&String> = self.failed.iter().collect();

        move |entry| {
            !failed.contains(&entry.name)
                && self.pin.is_none_or(|pin| self.version(&entry.name).is_some_and(|version| pin.contains(version)))
        }
    }

    /// A skipped entry counts only if a pin asks for it.
    fn steps(&self) -> Vec<Step<'a>> {
        let is_target = self.targets();

        let mut steps = Vec::new();
        for &channel in self.channels {
            let skipped = &channel.entries[channel.chain().len()..];
            let asked_for = skipped.iter().filter(|entry| self.pin.is_some() && is_target(entry));
            steps.extend(channel.chain().iter().chain(asked_for).map(|entry| Step { channel, entry }));
        }
        steps
    }

    /// What to install first, best first.
    pub fn starts(&self) -> Vec<Step<'a>> {
        let is_target = self.targets();
        let mut starts = self.steps();
        starts.retain(|Step { entry, .. }| is_target(entry));

        if self.pin.is_some() {
            starts.sort_by_key(|Step { entry, .. }| std::cmp::Reverse(self.version(&entry.name)));
        }
        starts
    }

    /// The installed version, and the failed ones that it leads to. What upgrades from any of them may come next.
    fn origins<'s>(&'s self, current: &'s Installed, steps: &[Step<'a>]) -> Releases<'s> {
        let mut origins = Releases::default();
        origins.insert(&current.name, current.version.as_ref());

        let failed: HashSet<&String> = self.failed.iter().filter(|name| **name != current.name).collect();
        let oldest_first = steps.iter().rev().map(|Step { entry, .. }| *entry);
        let mut unreached: Vec<&Entry> = oldest_first.filter(|entry| failed.contains(&entry.name)).collect();
        for _ in 0..MAX_PASSES {
            let before = unreached.len();
            for entry in std::mem::take(&mut unreached) {
                if origins.lead_to(entry) {
                    origins.insert(&entry.name, self.version(&entry.name));
                } else {
                    unreached.push(entry);
                }
            }
            if unreached.len() == before {
                break;
            }
        }
        origins
    }

    /// The names of the entries that are no target and lead to none.
    fn dead_ends(&self, steps: &[Step<'a>]) -> Releases<'a> {
        let is_target = self.targets();
        let mut useful = Vec::new();
        let mut dead_ends = Releases::default();
        let mut entries_of = HashMap::<&str, Vec<&Entry>>::new();
        for &Step { entry, .. } in steps {
            if is_target(entry) {
                useful.push(entry);
            } else {
                dead_ends.insert(&entry.name, self.version(&entry.name));
                entries_of.entry(&entry.name).or_default().push(entry);
            }
        }

        while let Some(later) = useful.pop() {
            for name in dead_ends.take_upgraded_by(later) {
                useful.extend(entries_of.remove(name).unwrap_or_default());
            }
        }
        dead_ends
    }

    /// What can follow an installed version, best first. Under a pin, each is in range or leads there.
    pub fn next(&self, current: &Installed) -> Vec<Step<'a>> {
        let mut steps = self.steps();
        let origins = self.origins(current, &steps);
        let dead_ends = self.dead_ends(&steps);
        let failed: HashSet<&String> = self.failed.iter().collect();

        steps.retain(|Step { entry, .. }| {
            entry.name != current.name
                && !failed.contains(&entry.name)
                && !dead_ends.contains(&entry.name)
                && origins.lead_to(entry)
        });
        steps
    }

    pub fn verdict(&self, current: &Installed) -> Verdict {
        let (Some(pin), Some(installed)) = (self.pin, &current.version) else { return Verdict::Free };
        let versions = || self.channels.iter().flat_map(|it| &it.entries).filter_map(|it| self.version(&it.name));
        if !pin.contains(installed) && self.next(current).is_empty() {
            let is_below = versions()
                .filter(|it| pin.contains(it))
                .max()
                .map_or(!pin.reaches_above(installed), |best| best < installed);
            return if is_below { Verdict::Below } else { Verdict::NoPath };
        }
        versions()
            .max()
            .filter(|it| *it > installed && !pin.contains(it))
            .map_or(Verdict::Free, |it| Verdict::Holds(it.clone()))
    }
}
