//! The bundles that have been chosen so far, and the channels that each must be in.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
    sync::Arc,
};

use olm_catalog::Bundle;

use super::{
    Failure, Reason, Request, Upgrade,
    cut::{Cut, Need, Needs},
    dependencies::Resolver,
    graph::{Graph, Node, Origin},
    offering::Offering,
};

/// One package of one source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PackageId {
    pub source: usize,
    pub name: String,
}

pub(super) struct PackagePlan {
    pub offering: Rc<Offering>,
    /// The bundles that are kept, by name.
    pub reasons: BTreeMap<String, Reason>,
    /// By the name of the channel.
    pub needs: BTreeMap<String, Needs>,
    /// The default channel that the user named.
    pub default_channel: Option<String>,
}

impl PackagePlan {
    /// The channels of which something is needed, the preferred one first.
    pub(super) fn cuts(&self) -> impl Iterator<Item = (&Graph, Cut)> {
        self.offering.graphs.iter().filter_map(|graph| {
            let needs = self.needs.get(&graph.channel).filter(|needs| !needs.entries.is_empty())?;
            Some((graph, Cut::of(graph, needs)))
        })
    }

    pub(super) fn cut(&self, graph: &Graph) -> Cut {
        self.needs.get(&graph.channel).map(|needs| Cut::of(graph, needs)).unwrap_or_default()
    }

    pub(super) fn uses(&self, graph: &Graph) -> bool {
        self.needs.get(&graph.channel).is_some_and(|needs| !needs.entries.is_empty())
    }

    /// How a bundle is needed in a channel, if it is.
    pub(super) fn need(&self, graph: &Graph, bundle: &str) -> Option<Need> {
        self.needs.get(&graph.channel)?.entries.get(&graph.position(bundle)?).copied()
    }

    pub(super) fn kept(&self) -> impl Iterator<Item = &Arc<Bundle>> {
        self.reasons.keys().map(|name| &self.offering.bundles[name].bundle)
    }
}

/// A version on the far side that should be able to upgrade to the head of a channel.
#[derive(Clone)]
pub(super) struct Journey {
    pub package: PackageId,
    pub channel: String,
    pub origin: Origin,
    /// False if it is only known to have been mirrored.
    pub is_installed: bool,
}

pub(super) struct Plan<'a> {
    pub request: &'a Request,
    pub packages: BTreeMap<PackageId, PackagePlan>,
    pub journeys: Vec<Journey>,
    pub resolver: Resolver,
    /// The kept bundles whose dependencies have not been looked at, each with the index of its source.
    pub unresolved: VecDeque<(usize, Arc<Bundle>)>,

    pub upgrades: BTreeSet<Upgrade>,
    pub failures: BTreeSet<Failure>,
    pub notes: BTreeSet<String>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(request: &'a Request) -> Self {
        Self {
            request,
            packages: BTreeMap::new(),
            journeys: Vec::new(),
            resolver: Resolver::new(&request.sources),
            unresolved: VecDeque::new(),
            upgrades: BTreeSet::new(),
            failures: BTreeSet::new(),
            notes: BTreeSet::new(),
        }
    }

    /// `None` if the source does not have the package. Otherwise the package is in [`Self::packages`] from now on.
    pub(super) fn offering(&mut self, id: &PackageId) -> Option<Rc<Offering>> {
        if let Some(package) = self.packages.get(id) {
            return Some(package.offering.clone());
        }

        let offering = Rc::new(Offering::of(&self.request.sources[id.source], &id.name)?);
        let package = PackagePlan {
            offering: offering.clone(),
            reasons: BTreeMap::new(),
            needs: BTreeMap::new(),
            default_channel: None,
        };
        self.packages.insert(id.clone(), package);
        Some(offering)
    }

    /// Keeps a bundle in a channel that has it.
    pub(super) fn keep(&mut self, id: &PackageId, graph: &Graph, node: &Node, need: Need, reason: Reason) {
        let Some(package) = self.packages.get_mut(id) else { return };
        let Some(position) = graph.position(&node.entry.name) else { return };

        let needs = package.needs.entry(graph.channel.clone()).or_default();
        let strongest = needs.entries.entry(position).or_insert(need);
        *strongest = need.max(*strongest);

        if !package.reasons.contains_key(&node.entry.name) {
            package.reasons.insert(node.entry.name.clone(), reason);
            self.resolver.note_kept(&node.entry.name);
            self.unresolved.push_back((id.source, node.bundle.clone()));
        }
    }

    pub(super) fn add_journey(&mut self, journey: Journey) {
        if let Some(package) = self.packages.get_mut(&journey.package) {
            package.needs.entry(journey.channel.clone()).or_default().origins.push(journey.origin.clone());
            self.journeys.push(journey);
        }
    }

    pub(super) fn fail(&mut self, package: &str, message: String) {
        self.failures.insert(Failure { package: package.into(), message });
    }

    /// Keeps the versions that join the kept bundles of each channel. Returns whether that added any.
    pub(super) fn keep_paths(&mut self) -> bool {
        let mut has_added = false;

        for id in Vec::from_iter(self.packages.keys().cloned()) {
            let offering = self.packages[&id].offering.clone();

            for graph in &offering.graphs {
                for hop in self.packages[&id].cut(graph).hops {
                    let reason = Reason::OnPathFrom { bundle: hop.from };
                    self.keep(&id, graph, &graph.nodes[hop.position], Need::Listed, reason);
                    has_added = true;
                }
            }
        }
        has_added
    }
}
