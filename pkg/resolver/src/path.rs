//! Ways through a package's upgrade graph that keep to a pin and pass over failed versions.
//!
//! A *target* is an entry at which a Subscription may come to rest: it has not failed, and the pin allows it. An
//! upgrade goes one edge at a time, so it may pass through entries outside the pin, but only on the way to a target.

mod releases;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use olm_catalog::{Channel, Entry, Package, Range, Version};

use crate::Installed;
use releases::Releases;

/// How often the failed versions are gone through, oldest first. Once is enough unless edges run against that order.
const MAX_PASSES: usize = 16;

/// The part of a package that one Subscription follows.
pub struct Graph<'a> {
    pub package: &'a Package,
    /// The preferred channel first.
    pub channels: &'a [&'a Channel],
    pub pin: Option<&'a Range>,
    /// The names of the bundles to pass over.
    pub failed: &'a [String],
}

/// An entry that could be installed next, and the channel that lists it.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub channel: &'a Channel,
    pub entry: &'a Entry,
}

/// How a pin stands to what is installed.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The pin holds nothing back.
    Free,
    /// The newest version, which the pin holds back.
    Holds(Version),
    /// The pin asks for an older version than the installed one.
    Below,
    /// No upgrade leads from the installed version into the pin.
    NoPath,
}

impl<'a> Graph<'a> {
    /// What to install first, best first.
    pub fn starts(&self) -> Vec<Step<'a>> {
        let targets = Targets::of(self);
        let mut starts = self.all_steps(&targets);
        starts.retain(|step| targets.contains(step.entry));

        if self.pin.is_some() {
            starts.sort_by_key(|step| Reverse(self.version(step.entry)));
        }
        starts
    }

    /// What can follow an installed version, best first. Under a pin, each is in range or leads there.
    pub fn next(&self, current: &Installed) -> Vec<Step<'a>> {
        let targets = Targets::of(self);
        let mut steps = self.all_steps(&targets);
        let origins = self.origins(current, &steps, &targets);
        let dead_ends = self.dead_ends(&steps, &targets);

        steps.retain(|Step { entry, .. }| {
            entry.name != current.name
                && !targets.has_failed(entry)
                && !dead_ends.contains(&entry.name)
                && origins.lead_to(entry)
        });
        steps
    }

    pub fn verdict(&self, current: &Installed) -> Verdict {
        let Some(pin) = self.pin else { return Verdict::Free };
        let Some(installed) = &current.version else { return Verdict::Free };

        if !pin.contains(installed) && self.next(current).is_empty() {
            return if self.is_below(pin, installed) { Verdict::Below } else { Verdict::NoPath };
        }

        match self.versions().max() {
            Some(newest) if newest > installed && !pin.contains(newest) => Verdict::Holds(newest.clone()),
            _ => Verdict::Free,
        }
    }

    /// Judges by the versions that a pin allows, or by its own bounds if the channels have none of those.
    fn is_below(&self, pin: &Range, installed: &Version) -> bool {
        match self.versions().filter(|version| pin.contains(version)).max() {
            Some(newest_allowed) => newest_allowed < installed,
            None => !pin.reaches_above(installed),
        }
    }

    fn version(&self, entry: &Entry) -> Option<&'a Version> {
        self.package.bundle(&entry.name).map(|bundle| &bundle.version)
    }

    fn versions(&self) -> impl Iterator<Item = &'a Version> {
        let entries = self.channels.iter().flat_map(|channel| &channel.entries);
        entries.filter_map(|entry| self.version(entry))
    }

    /// The entries of each channel, from its head. A skipped entry counts only if a pin asks for it.
    fn all_steps(&self, targets: &Targets) -> Vec<Step<'a>> {
        let mut steps = Vec::new();

        for &channel in self.channels {
            steps.extend(channel.chain().iter().map(|entry| Step { channel, entry }));

            if self.pin.is_some() {
                let asked_for = channel.skipped().iter().filter(|entry| targets.contains(entry));
                steps.extend(asked_for.map(|entry| Step { channel, entry }));
            }
        }
        steps
    }

    /// The installed version, and the failed ones that it leads to. What upgrades from any of them may come next.
    fn origins<'s>(&'s self, current: &'s Installed, steps: &[Step<'a>], targets: &Targets) -> Releases<'s> {
        let mut origins = Releases::default();
        origins.insert(&current.name, current.version.as_ref());

        let oldest_first = steps.iter().rev().map(|step| step.entry);
        let mut unreached: Vec<&Entry> =
            oldest_first.filter(|entry| targets.has_failed(entry) && entry.name != current.name).collect();

        for _ in 0..MAX_PASSES {
            let count_before = unreached.len();
            for entry in std::mem::take(&mut unreached) {
                if origins.lead_to(entry) {
                    origins.insert(&entry.name, self.version(entry));
                } else {
                    unreached.push(entry);
                }
            }

            if unreached.len() == count_before {
                break;
            }
        }
        origins
    }

    /// The bundles that are no target and lead to none.
    fn dead_ends(&self, steps: &[Step<'a>], targets: &Targets) -> Releases<'a> {
        // At first, all but the targets count as dead ends. A bundle has an entry in each channel that lists it.
        let mut dead_ends = Releases::default();
        let mut entries_by_bundle = HashMap::<&str, Vec<&Entry>>::new();
        let mut on_the_way = Vec::new();
        for &Step { entry, .. } in steps {
            if targets.contains(entry) {
                on_the_way.push(entry);
            } else {
                dead_ends.insert(&entry.name, self.version(entry));
                entries_by_bundle.entry(&entry.name).or_default().push(entry);
            }
        }

        // Whatever upgrades to an entry on the way to a target is on the way too.
        while let Some(entry) = on_the_way.pop() {
            for bundle in dead_ends.take_upgraded_by(entry) {
                on_the_way.extend(entries_by_bundle.remove(bundle).unwrap_or_default());
            }
        }
        dead_ends
    }
}

/// Tells which entries are targets.
struct Targets<'a> {
    graph: &'a Graph<'a>,
    failed: HashSet<&'a String>,
}

impl<'a> Targets<'a> {
    fn of(graph: &'a Graph<'a>) -> Self {
        Self { graph, failed: graph.failed.iter().collect() }
    }

    fn has_failed(&self, entry: &Entry) -> bool {
        self.failed.contains(&entry.name)
    }

    fn contains(&self, entry: &Entry) -> bool {
        if self.has_failed(entry) {
            return false;
        }

        let Some(pin) = self.graph.pin else { return true };
        self.graph.version(entry).is_some_and(|version| pin.contains(version))
    }
}
