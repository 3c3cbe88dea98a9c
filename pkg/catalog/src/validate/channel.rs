//! Finds a channel's head, and orders its entries from there.
//!
//! The head is the one entry that no other replaces or skips. The chain is what `replaces` leads to from the head.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Channel, Entry, Format};

/// Why a channel's entries cannot be ordered.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GraphFault {
    #[error("entry {0} is listed twice")]
    DuplicateEntry(String),
    #[error("it has no head: it is empty, or every entry is replaced or skipped")]
    NoHead,
    #[error("it has several heads: {}", .0.join(", "))]
    SeveralHeads(Vec<String>),
    #[error("its replaces chain has a cycle at {0}")]
    Cycle(String),
    #[error("entry {0} cannot reach the head")]
    Stranded(String),
}

/// Puts the chain first, and the other entries after it in the order in which they were written.
pub(super) fn order(channel: &mut Channel, format: Format) -> Result<(), GraphFault> {
    let entries = std::mem::take(&mut channel.entries);
    let graph = Graph::new(&entries)?;

    let chain = graph.chain(format)?;
    let in_chain: BTreeSet<_> = chain.iter().map(|entry| &entry.name).collect();
    let others = entries.iter().filter(|entry| !in_chain.contains(&entry.name));

    if format == Format::FileBased
        && let Some(stranded) = others.clone().find(|entry| !graph.is_skipped(entry))
    {
        return Err(GraphFault::Stranded(stranded.name.clone()));
    }

    channel.chain_length = chain.len();
    channel.entries = Vec::with_capacity(entries.len());
    channel.entries.extend(chain.into_iter().cloned());
    channel.entries.extend(others.cloned());
    Ok(())
}

struct Graph<'a> {
    entries: BTreeMap<&'a str, &'a Entry>,
    replaced: BTreeSet<&'a str>,
    skipped: BTreeSet<&'a str>,
}

impl<'a> Graph<'a> {
    fn new(entries: &'a [Entry]) -> Result<Self, GraphFault> {
        let mut graph = Self { entries: BTreeMap::new(), replaced: BTreeSet::new(), skipped: BTreeSet::new() };

        for entry in entries {
            if graph.entries.insert(&entry.name, entry).is_some() {
                return Err(GraphFault::DuplicateEntry(entry.name.clone()));
            }
            graph.replaced.insert(&entry.replaces);
            graph.skipped.extend(entry.skips.iter().map(String::as_str));
        }
        Ok(graph)
    }

    fn is_skipped(&self, entry: &Entry) -> bool {
        self.skipped.contains(entry.name.as_str())
    }

    fn head(&self) -> Result<&'a Entry, GraphFault> {
        let is_head = |entry: &&Entry| !self.is_skipped(entry) && !self.replaced.contains(entry.name.as_str());
        let heads: Vec<&Entry> = self.entries.values().copied().filter(is_head).collect();

        match heads[..] {
            [head] => Ok(head),
            [] => Err(GraphFault::NoHead),
            _ => Err(GraphFault::SeveralHeads(heads.iter().map(|head| head.name.clone()).collect())),
        }
    }

    /// In a file-based catalog, the chain ends at the first skipped entry. In the older formats, it passes over that.
    fn chain(&self, format: Format) -> Result<Vec<&'a Entry>, GraphFault> {
        let mut chain = Vec::new();
        let mut visited = BTreeSet::new();

        let mut next = Some(self.head()?);
        while let Some(entry) = next {
            if !visited.insert(&entry.name) {
                return Err(GraphFault::Cycle(entry.name.clone()));
            }

            if !self.is_skipped(entry) {
                chain.push(entry);
            } else if format == Format::FileBased {
                break;
            }
            next = self.entries.get(entry.replaces.as_str()).copied();
        }
        Ok(chain)
    }
}
