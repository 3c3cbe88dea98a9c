//! Splits the entries of a channel into lines that are each a valid channel.

use std::collections::{BTreeMap, BTreeSet};

use olm_catalog::{Entry, Precedence};

/// The bundles that there are, by their names.
pub(super) type Versions = BTreeMap<String, Precedence>;

type Entries = BTreeMap<String, Entry>;

/// Each line begins with its head, and the line with the highest head is first. Entries that have no bundle are dropped.
pub(super) fn split(entries: Vec<Entry>, versions: &Versions) -> Vec<Vec<Entry>> {
    let with_bundles = entries.into_iter().filter(|entry| versions.contains_key(&entry.name));
    let mut rest: Entries = with_bundles.map(|entry| (entry.name.clone(), entry)).collect();

    let mut lines = Vec::new();
    while let Some(head) = highest_head(&rest, versions) {
        lines.push(take_line(&mut rest, &head));
    }
    lines
}

fn highest_head(entries: &Entries, versions: &Versions) -> Option<String> {
    let superseded: BTreeSet<&String> =
        entries.values().flat_map(|entry| entry.skips.iter().chain([&entry.replaces])).collect();

    entries.keys().max_by_key(|name| (!superseded.contains(name), versions.get(*name))).cloned()
}

/// Takes out the chain that `replaces` leads along from a head, and all that it skips. The chain ends at a skipped entry.
fn take_line(entries: &mut Entries, head: &str) -> Vec<Entry> {
    let mut line = Vec::new();
    let mut skipped = Vec::new();

    let mut next = entries.remove(head);
    while let Some(entry) = next {
        skipped.extend(entry.skips.iter().cloned());
        next = if skipped.contains(&entry.replaces) { None } else { entries.remove(&entry.replaces) };
        line.push(entry);
    }

    while let Some(name) = skipped.pop() {
        if let Some(entry) = entries.remove(&name) {
            skipped.extend(entry.skips.iter().cloned());
            line.push(entry);
        }
    }
    line
}
