//! The upgrade graph of one channel, and the cheapest ways through it.
//!
//! The entries are put in one order, from the head down, and are known by their positions in it. Only the edges that
//! lead up that order count, so no way can run in a circle.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_catalog::{Bundle, Entry, Range, Version};

pub(super) type Position = usize;

pub(super) struct Node {
    pub entry: Entry,
    pub bundle: Arc<Bundle>,
    /// Whether `replaces` leads to it from the head. OLM v0 upgrades to no other entry, and takes no other as a
    /// dependency.
    pub is_in_chain: bool,
}

impl Node {
    /// Whether an install or an upgrade may end here or pass through.
    pub(super) fn is_installable(&self) -> bool {
        !self.bundle.is_withdrawn()
    }
}

/// A version that upgrades start from. The catalog need not have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub name: String,
    pub version: Version,
}

impl Origin {
    pub(super) fn of(bundle: &Bundle) -> Self {
        Self { name: bundle.name.clone(), version: bundle.version.clone() }
    }
}

pub(super) struct Graph {
    pub channel: String,
    pub nodes: Vec<Node>,
    /// Whether these are exactly the entries of a file-based channel, which are thus valid as they stand.
    pub is_valid_whole: bool,
    positions: BTreeMap<String, Position>,
    /// For each entry, those above it that it can upgrade straight to, the highest first.
    successors: Vec<Vec<Position>>,
}

/// What the entries that a way passes through cost. The first field counts most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    /// A publisher skips a version that nobody should run.
    skipped: usize,
    /// OLM v1 does not move from a supported version to a deprecated one.
    deprecated: usize,
    /// The bundles that would not be mirrored otherwise.
    added: usize,
    steps: usize,
}

/// The cheapest way from one entry to a goal.
#[derive(Clone, Copy)]
struct Way {
    /// It counts the entry itself, unless that is a goal.
    cost: Cost,
    /// `None` at a goal.
    next: Option<Position>,
}

/// The cheapest way from each entry to some goals.
pub(super) struct Ways(Vec<Option<Way>>);

impl Ways {
    /// The entries to pass through between a version that has these successors and a goal, in the order of travel.
    pub(super) fn hops(&self, successors: &[Position]) -> Option<Vec<Position>> {
        let mut position = self.cheapest(successors)?;

        let mut hops = Vec::new();
        while let Some(next) = self.0[position].and_then(|way| way.next) {
            hops.push(position);
            position = next;
        }
        Some(hops)
    }

    fn cheapest(&self, candidates: &[Position]) -> Option<Position> {
        let with_costs = candidates.iter().filter_map(|&position| Some((self.0[position]?.cost, position)));
        with_costs.min().map(|(_, position)| position)
    }
}

impl Graph {
    /// The nodes of the chain must be in its order, from the head.
    pub(super) fn new(channel: &str, nodes: Vec<Node>, is_valid_whole: bool) -> Self {
        let nodes = in_order(nodes);
        let positions: BTreeMap<String, Position> =
            nodes.iter().enumerate().map(|(position, node)| (node.entry.name.clone(), position)).collect();

        let mut successors = vec![Vec::new(); nodes.len()];
        for (upper, Node { entry, .. }) in nodes.iter().enumerate() {
            let named = entry.skips.iter().chain([&entry.replaces]);
            let mut upgraded: BTreeSet<Position> = named.filter_map(|name| positions.get(name).copied()).collect();

            if let Ok(range) = Range::blang(&entry.skip_range) {
                upgraded.extend((upper..nodes.len()).filter(|&lower| range.contains(&nodes[lower].bundle.version)));
            }
            for &lower in upgraded.range(upper + 1..) {
                successors[lower].push(upper);
            }
        }

        Self { channel: channel.into(), nodes, is_valid_whole, positions, successors }
    }

    pub(super) fn position(&self, bundle: &str) -> Option<Position> {
        self.positions.get(bundle).copied()
    }

    pub(super) fn node(&self, bundle: &str) -> Option<&Node> {
        Some(&self.nodes[self.position(bundle)?])
    }

    /// What a new Subscription to the channel would install.
    pub(super) fn newest(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.is_in_chain && node.is_installable())
    }

    pub(super) fn successors(&self, position: Position) -> &[Position] {
        &self.successors[position]
    }

    /// The entries that a version can upgrade straight to, whether or not it is an entry itself.
    pub(super) fn successors_of(&self, origin: &Origin) -> Vec<Position> {
        if let Some(position) = self.position(&origin.name) {
            return self.successors[position].clone();
        }

        let upgrades = |position: &Position| self.nodes[*position].entry.upgrades(&origin.name, Some(&origin.version));
        (0..self.nodes.len()).filter(upgrades).collect()
    }

    /// Whether a version is an entry, or can upgrade to one.
    pub(super) fn knows(&self, origin: &Origin) -> bool {
        self.position(&origin.name).is_some() || !self.successors_of(origin).is_empty()
    }

    /// `is_kept` tells which entries are mirrored in any case.
    pub(super) fn ways_to(&self, goals: &[Position], is_kept: impl Fn(Position) -> bool) -> Ways {
        let mut ways = Ways(Vec::with_capacity(self.nodes.len()));

        // Successors come earlier in the order, so their ways are known by the time that they are needed.
        for (position, node) in self.nodes.iter().enumerate() {
            let way = if !node.is_installable() {
                None
            } else if goals.contains(&position) {
                Some(Way { cost: Cost::default(), next: None })
            } else {
                ways.cheapest(&self.successors[position]).and_then(|next| {
                    let mut cost = ways.0[next]?.cost;
                    cost.skipped += usize::from(!node.is_in_chain);
                    cost.deprecated += usize::from(node.bundle.deprecation.is_some());
                    cost.added += usize::from(!is_kept(position));
                    cost.steps += 1;
                    Some(Way { cost, next: Some(next) })
                })
            };
            ways.0.push(way);
        }
        ways
    }
}

/// Keeps the order of the chain. Each other node goes below one that names it, and from there on by its version.
fn in_order(nodes: Vec<Node>) -> Vec<Node> {
    let (mut ordered, mut others): (Vec<Node>, Vec<Node>) = nodes.into_iter().partition(|node| node.is_in_chain);
    others.sort_by_cached_key(|node| Reverse(node.bundle.precedence()));

    while !others.is_empty() {
        let named_by = |node: &Node| ordered.iter().position(|upper| upper.entry.replaces_or_skips(&node.entry.name));
        let named = others.iter().enumerate().find_map(|(index, node)| Some((index, named_by(node)? + 1)));
        let (index, highest_place) = named.unwrap_or((0, 0));

        let node = others.remove(index);
        let precedence = node.bundle.precedence();
        let newer = ordered[highest_place..].iter().take_while(|other| other.bundle.precedence() > precedence);
        ordered.insert(highest_place + newer.count(), node);
    }
    ordered
}
