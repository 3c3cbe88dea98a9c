//! Cuts a channel down to the entries that are needed, and to those that join them into a valid channel.
//!
//! A valid channel has one head, a chain of `replaces` from there, and besides that only entries that are skipped.
//! Leaving out the versions that a `skipRange` jumps over would break that chain. So an edge may be spelt differently
//! in the cut: what was a `skipRange` becomes a `replaces` or a `skips` as well. No edge is ever made up, so the far
//! side can take no upgrade that the publisher did not allow.

use std::collections::{BTreeMap, BTreeSet};

use olm_catalog::Entry;

use super::graph::{Graph, Origin, Position};

/// How an entry must be in its channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// It may be skipped. It can still be installed by its version, and upgraded from.
    Listed,
    /// OLM v0 must be able to choose it.
    InChain,
}

/// What is asked of one channel.
#[derive(Default)]
pub(super) struct Needs {
    pub entries: BTreeMap<Position, Need>,
    /// The versions that the far side runs in this channel.
    pub origins: Vec<Origin>,
}

/// An entry that is in a cut only to join another version to the head.
pub(super) struct Hop {
    pub position: Position,
    pub from: String,
}

#[derive(Default)]
pub(super) struct Cut {
    /// From the head down.
    pub chain: Vec<Position>,
    /// All entries, with the edges that they have in the cut. A needed entry that nothing leads on from is missing.
    pub entries: BTreeMap<Position, Entry>,
    pub hops: Vec<Hop>,
}

impl Cut {
    pub(super) fn of(graph: &Graph, needs: &Needs) -> Self {
        if let Some(whole) = Self::whole(graph, needs) {
            return whole;
        }
        let Some(mut cutter) = Cutter::new(graph, needs) else {
            return Self::default();
        };

        let mut chain = cutter.link();
        while cutter.require_missing_hops(&chain) {
            chain = cutter.link();
        }
        cutter.finish(chain)
    }

    /// The channel as it was published, if all of it is needed and it serves as it is.
    fn whole(graph: &Graph, needs: &Needs) -> Option<Self> {
        if !graph.is_valid_whole || needs.entries.len() < graph.nodes.len() {
            return None;
        }

        let whole = Self {
            chain: (0..graph.nodes.len()).filter(|&position| graph.nodes[position].is_in_chain).collect(),
            entries: graph.nodes.iter().map(|node| node.entry.clone()).enumerate().collect(),
            hops: Vec::new(),
        };
        needs.origins.iter().all(|origin| whole.route(graph, origin).is_some()).then_some(whole)
    }

    /// The entries that a version goes through to the head, if it gets there. As in OLM v0, each step is the longest.
    pub(super) fn route(&self, graph: &Graph, origin: &Origin) -> Option<Vec<Position>> {
        let mut installable = self.chain.iter().filter(|&&position| graph.nodes[position].is_installable());
        let head = *installable.next().or(self.chain.first())?;

        let mut route = Vec::new();
        let mut current = origin.clone();
        while graph.position(&current.name).is_none_or(|position| position > head) {
            let is_step = |position: &Position| {
                self.chain.contains(position)
                    && graph.nodes[*position].is_installable()
                    && self.entries[position].upgrades(&current.name, Some(&current.version))
            };
            let next = graph.successors_of(&current).into_iter().find(is_step)?;

            route.push(next);
            current = Origin::of(&graph.nodes[next].bundle);
        }
        Some(route)
    }
}

struct Cutter<'a> {
    graph: &'a Graph,
    needs: &'a Needs,
    head: Position,
    /// The entries below the head that should be in the chain.
    required: BTreeSet<Position>,
    /// For each entry that was taken as a hop, the version that first needed it.
    needed_by: BTreeMap<Position, String>,
}

impl<'a> Cutter<'a> {
    /// `None` if no entry is needed.
    fn new(graph: &'a Graph, needs: &'a Needs) -> Option<Self> {
        let highest = *needs.entries.keys().next()?;
        let mut cutter = Self { graph, needs, head: highest, required: BTreeSet::new(), needed_by: BTreeMap::new() };

        cutter.head = cutter.lowest_common_head(highest);
        let in_chain = needs.entries.iter().filter(|(_, need)| **need == Need::InChain);
        cutter.required = in_chain.map(|(position, _)| *position).filter(|&position| position != cutter.head).collect();
        Some(cutter)
    }

    /// The highest needed entry, unless others cannot upgrade to that. Then it is the lowest that most can reach.
    fn lowest_common_head(&self, highest: Position) -> Position {
        let mut best = highest;
        let mut fewest_left_behind = self.left_behind(highest).len();

        for candidate in (0..highest).rev().filter(|&position| self.graph.nodes[position].is_in_chain) {
            if fewest_left_behind == 0 {
                break;
            }

            let left_behind = self.left_behind(candidate).len();
            if left_behind < fewest_left_behind {
                best = candidate;
                fewest_left_behind = left_behind;
            }
        }
        best
    }

    /// The needed entries that cannot upgrade to a head.
    fn left_behind(&self, head: Position) -> Vec<Position> {
        let ways = self.graph.ways_to(&[head], |_| true);
        let others = self.needs.entries.keys().copied().filter(|&position| position != head);

        others.filter(|&position| ways.hops(self.graph.successors(position)).is_none()).collect()
    }

    fn is_kept(&self, position: Position) -> bool {
        self.needs.entries.contains_key(&position) || self.required.contains(&position)
    }

    fn hops_between(&self, lower: Position, upper: Position) -> Option<Vec<Position>> {
        let successors = self.graph.successors(lower);
        if successors.contains(&upper) {
            return Some(Vec::new());
        }
        self.graph.ways_to(&[upper], |position| self.is_kept(position)).hops(successors)
    }

    /// A chain from the head through as many of the required entries as can be joined to it.
    fn link(&mut self) -> Vec<Position> {
        let mut chain = vec![self.head];

        for lower in self.required.clone() {
            let node = &self.graph.nodes[lower];

            // An entry that the publisher skipped gives way to one of the publisher's chain that cannot reach it.
            let is_skipped = |position: &&Position| !self.graph.nodes[**position].is_in_chain;
            let yielding = if node.is_in_chain { chain[1..].iter().rev().take_while(is_skipped).count() } else { 0 };
            let mut lengths = (chain.len() - yielding..=chain.len()).rev();
            let joint = lengths.find_map(|length| Some((length, self.hops_between(lower, chain[length - 1])?)));
            let Some((length, hops)) = joint else { continue };

            self.note_hops(&hops, &node.entry.name);
            chain.truncate(length);
            chain.extend(hops.into_iter().rev());
            chain.push(lower);
        }
        chain
    }

    /// Requires the hops of the first version that needs some to get to the chain. Returns whether there was one.
    fn require_missing_hops(&mut self, chain: &[Position]) -> bool {
        let ways = self.graph.ways_to(chain, |position| self.is_kept(position));
        let entries = self.needs.entries.keys().map(|&position| Origin::of(&self.graph.nodes[position].bundle));
        let is_in_chain = |origin: &Origin| self.graph.position(&origin.name).is_some_and(|own| chain.contains(&own));

        for origin in entries.chain(self.needs.origins.iter().cloned()).filter(|origin| !is_in_chain(origin)) {
            let hops = ways.hops(&self.graph.successors_of(&origin)).unwrap_or_default();

            if hops.iter().any(|hop| !self.required.contains(hop)) {
                self.note_hops(&hops, &origin.name);
                self.required.extend(hops);
                return true;
            }
        }
        false
    }

    fn note_hops(&mut self, hops: &[Position], from: &str) {
        for &hop in hops {
            self.needed_by.entry(hop).or_insert_with(|| from.into());
        }
    }

    fn finish(mut self, chain: Vec<Position>) -> Cut {
        // Each needed entry that is not in the chain, with the entry of the chain that it upgrades to.
        let mut skipped = BTreeMap::new();
        for &position in self.needs.entries.keys().filter(|position| !chain.contains(position)) {
            if let Some(&upper) = self.graph.successors(position).iter().find(|upper| chain.contains(upper)) {
                skipped.insert(position, upper);
            }
        }

        // A head that was not needed itself is there for an entry that cannot reach the highest needed one.
        if let Some(&highest) = self.needs.entries.keys().next()
            && let Some(&behind) = self.left_behind(highest).first()
        {
            self.note_hops(&[self.head], &self.graph.nodes[behind].entry.name);
        }

        let mut hops = Vec::new();
        for (position, from) in std::mem::take(&mut self.needed_by) {
            if chain.contains(&position) && !self.needs.entries.contains_key(&position) {
                hops.push(Hop { position, from });
            }
        }
        Cut { entries: respell(self.graph, &chain, &skipped), chain, hops }
    }
}

/// The entries of a cut, with edges that say which are in the chain and which are skipped.
fn respell(graph: &Graph, chain: &[Position], skipped: &BTreeMap<Position, Position>) -> BTreeMap<Position, Entry> {
    let name_at = |position: Position| graph.nodes[position].entry.name.clone();
    let is_kept = |position: &Position| chain.contains(position) || skipped.contains_key(position);
    let mut entries: BTreeMap<Position, Entry> =
        chain.iter().chain(skipped.keys()).map(|&position| (position, graph.nodes[position].entry.clone())).collect();

    for &[upper, lower] in chain.array_windows() {
        if let Some(entry) = entries.get_mut(&upper) {
            let replaced_before = std::mem::replace(&mut entry.replaces, name_at(lower));
            add_skip(entry, replaced_before);
        }
    }

    for (&position, entry) in &mut entries {
        let leads_down = |name: &str| graph.position(name).is_some_and(|other| other <= position && is_kept(&other));
        let is_in_chain = |name: &str| graph.position(name).is_some_and(|other| chain.contains(&other));

        entry.skips.retain(|name| !name.is_empty() && !is_in_chain(name) && !leads_down(name));
        if leads_down(&entry.replaces) {
            entry.replaces.clear();
        }

        // Only the older formats let such a range pass, and it has never matched a version.
        if olm_catalog::Range::blang(&entry.skip_range).is_err() {
            entry.skip_range.clear();
        }
    }

    // What the end of the chain replaces needs no other edge.
    let replaced_by_last = chain.last().and_then(|last| graph.position(&entries[last].replaces));
    for (&position, upper) in skipped {
        if Some(position) != replaced_by_last
            && let Some(entry) = entries.get_mut(upper)
        {
            add_skip(entry, name_at(position));
        }
    }
    entries
}

fn add_skip(entry: &mut Entry, name: String) {
    if !entry.skips.contains(&name) {
        entry.skips.push(name);
    }
}
