//! Makes a valid channel of entries that have come from several transfers.
//!
//! An edge may be spelt differently for that: what was a `skipRange` becomes a `replaces` or a `skips` as well.

use std::collections::{BTreeMap, BTreeSet};

use olm_catalog::{Entry, Precedence};

/// The bundles that there are, by their names.
pub(super) type Versions = BTreeMap<String, Precedence>;

type Entries = BTreeMap<String, Entry>;

#[derive(Default)]
pub(super) struct Repaired {
    pub entries: Vec<Entry>,
    /// What does not fit in the channel. Each is a valid channel too, and begins with its head.
    pub detached: Vec<Vec<Entry>>,
}

/// A valid channel.
struct Line {
    /// What `replaces` leads along from the head.
    chain: Vec<Entry>,
    skipped: Vec<Entry>,
}

/// The highest head stays the channel's. Entries that have no bundle are dropped.
pub(super) fn repair(entries: Vec<Entry>, versions: &Versions) -> Repaired {
    let with_bundles = entries.into_iter().filter(|entry| versions.contains_key(&entry.name));
    let mut rest: Entries = with_bundles.map(|entry| (entry.name.clone(), entry)).collect();

    let Some(mut main) = take_line(&mut rest, versions) else {
        return Repaired::default();
    };

    let mut detached = Vec::new();
    while let Some(line) = take_line(&mut rest, versions) {
        if main.leads_on_from(&line, versions) {
            main.extend_chain(line);
        } else {
            let entries = line.into_entries();
            main.skip_what_it_upgrades(&entries, versions);
            detached.push(entries);
        }
    }
    Repaired { entries: main.into_entries(), detached }
}

impl Line {
    fn into_entries(self) -> Vec<Entry> {
        [self.chain, self.skipped].concat()
    }

    fn leads_on_from(&self, lower: &Line, versions: &Versions) -> bool {
        self.chain.last().zip(lower.chain.first()).is_some_and(|(tail, head)| upgrades(tail, head, versions))
    }

    fn extend_chain(&mut self, lower: Line) {
        if let Some((tail, head)) = self.chain.last_mut().zip(lower.chain.first()) {
            // The version that it replaced is not here, but a cluster may still run that.
            let replaced = std::mem::replace(&mut tail.replaces, head.name.clone());
            if !replaced.is_empty() && replaced != head.name && !tail.skips.contains(&replaced) {
                tail.skips.push(replaced);
            }
        }

        self.chain.extend(lower.chain);
        self.skipped.extend(lower.skipped);
    }

    fn skip_what_it_upgrades(&mut self, entries: &[Entry], versions: &Versions) {
        for entry in entries {
            if let Some(successor) = self.chain.iter_mut().find(|successor| upgrades(successor, entry, versions)) {
                successor.skips.push(entry.name.clone());
                self.skipped.push(entry.clone());
            }
        }
    }
}

fn upgrades(successor: &Entry, entry: &Entry, versions: &Versions) -> bool {
    successor.upgrades(&entry.name, versions.get(&entry.name).map(|precedence| &precedence.version))
}

fn highest_head(entries: &Entries, versions: &Versions) -> Option<String> {
    let superseded: BTreeSet<&String> =
        entries.values().flat_map(|entry| entry.skips.iter().chain([&entry.replaces])).collect();

    entries.keys().max_by_key(|name| (!superseded.contains(name), versions.get(*name))).cloned()
}

/// Takes out the chain from the highest head, and all that it skips. The chain ends at a skipped entry.
fn take_line(entries: &mut Entries, versions: &Versions) -> Option<Line> {
    let mut line = Line { chain: Vec::new(), skipped: Vec::new() };
    let mut skips = Vec::new();

    let mut next = entries.remove(&highest_head(entries, versions)?);
    while let Some(entry) = next {
        skips.extend(entry.skips.iter().cloned());
        next = if skips.contains(&entry.replaces) { None } else { entries.remove(&entry.replaces) };
        line.chain.push(entry);
    }

    while let Some(name) = skips.pop() {
        if let Some(entry) = entries.remove(&name) {
            skips.extend(entry.skips.iter().cloned());
            line.skipped.push(entry);
        }
    }
    Some(line)
}
