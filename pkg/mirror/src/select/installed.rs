//! Keeps what the far side has, so that the new catalog strands nothing when it takes the place of the old one.
//!
//! An installed bundle stays in the catalog even when nothing upgrades through it. A pinned Subscription or
//! ClusterExtension needs it to resolve, and so does a reinstall.

use std::collections::BTreeSet;

use super::{
    Installed, Reason, Upgrade,
    cut::Need,
    graph::{Graph, Origin},
    offering::Offering,
    plan::{Journey, PackageId, PackagePlan, Plan},
};

impl Plan<'_> {
    /// The package that an operator gets its upgrades from, if any source has it.
    pub(super) fn home_of(&mut self, installed: &Installed) -> Option<PackageId> {
        let ids = (0..self.request.sources.len()).map(|source| PackageId { source, name: installed.package.clone() });
        let ids: Vec<PackageId> = ids.filter(|id| self.offering(id).is_some()).collect();

        let is_mirrored = |id: &&PackageId| !self.packages[*id].reasons.is_empty();
        let has_version = |id: &&PackageId| {
            let offering = &self.packages[*id].offering;
            offering.bundles.contains_key(&origin_of(installed, offering).name)
        };
        ids.iter().find(is_mirrored).or_else(|| ids.iter().find(has_version)).or(ids.first()).cloned()
    }

    /// Keeps the newest version that an operator would upgrade to.
    pub(super) fn keep_followed_heads(&mut self, id: &PackageId, installed: &Installed) {
        let offering = self.packages[id].offering.clone();
        let origin = origin_of(installed, &offering);

        for mut graph in followed(&self.packages[id], &offering, installed, &origin) {
            while let Some(head) = graph.newest() {
                self.keep(id, graph, head, Need::InChain, Reason::Asked);

                // An operator that names no channel goes on in any that has an upgrade for it.
                let origin = Origin::of(&head.bundle);
                let leads_on = |other: &&Graph| {
                    other.knows(&origin) && other.newest().is_some_and(|node| node.bundle.version > origin.version)
                };
                let is_free = installed.channels.is_empty() && graph.channel != offering.default_channel;
                let Some(next) = offering.graphs.iter().find(leads_on).filter(|_| is_free) else { break };

                self.add_journey(Journey {
                    package: id.clone(),
                    channel: next.channel.clone(),
                    origin,
                    is_installed: false,
                });
                graph = next;
            }
        }
    }

    pub(super) fn keep_installed(&mut self) {
        let request = self.request;

        for installed in &request.installed {
            match self.home_of(installed) {
                Some(id) => self.keep_operator(&id, installed),
                None => {
                    let Installed { package, version, .. } = installed;
                    self.notes.insert(format!("{package} {version} is installed, but no catalog of this run has it"));
                }
            }
        }
    }

    fn keep_operator(&mut self, id: &PackageId, installed: &Installed) {
        let offering = self.packages[id].offering.clone();
        let origin = origin_of(installed, &offering);
        let graphs = followed(&self.packages[id], &offering, installed, &origin);

        if graphs.is_empty() {
            let channels = installed.channels.join(", ");
            let version = &origin.version;
            self.fail(
                &id.name,
                format!("{version} is installed from channel {channels}, which the catalog does not have"),
            );
        }

        for &graph in &graphs {
            self.keep_goal(id, graph, &origin);

            if let Some(node) = graph.node(&origin.name) {
                self.keep(id, graph, node, Need::Listed, Reason::Installed);
            }
            self.add_journey(Journey {
                package: id.clone(),
                channel: graph.channel.clone(),
                origin: origin.clone(),
                is_installed: true,
            });
        }

        if self.packages[id].reasons.contains_key(&origin.name) {
            return;
        }
        match offering.graphs.iter().find_map(|graph| Some((graph, graph.node(&origin.name)?))) {
            Some((graph, node)) => self.keep(id, graph, node, Need::Listed, Reason::Installed),
            None => {
                let version = &origin.version;
                self.notes.insert(format!("{} {version} is installed, but the catalog no longer has it", id.name));
            }
        }
    }

    /// Sees to it that what is mirrored for its own sake or as a dependency can be had in a channel that is followed.
    fn keep_goal(&mut self, id: &PackageId, graph: &Graph, origin: &Origin) {
        let package = &self.packages[id];
        let goals = package.kept().filter(|bundle| package.reasons[&bundle.name] != Reason::Installed);
        let goals: Vec<_> = goals.filter(|bundle| bundle.version >= origin.version).collect();

        let newest_goal = goals.iter().max_by_key(|bundle| bundle.precedence());
        let newest_here = goals.iter().filter_map(|bundle| graph.position(&bundle.name)).min();
        let reason = newest_goal.map(|bundle| package.reasons[&bundle.name].clone());

        let node = match (newest_here, newest_goal) {
            (Some(position), _) => Some(&graph.nodes[position]),
            (None, Some(goal)) if reason == Some(Reason::Asked) && goal.version > origin.version => {
                let message = format!(
                    "{} is installed and cannot upgrade to {}, which is not in its channel {}",
                    origin.version, goal.version, graph.channel
                );
                self.fail(&id.name, message);
                None
            }
            (None, Some(goal)) if goal.version > origin.version => graph.newest(),
            (None, _) => None,
        };

        // A Subscription whose channel is gone cannot be resolved, and holds up its whole namespace.
        let would_be_gone = graph.node(&origin.name).is_none() && !self.packages[id].uses(graph);
        if let Some(node) = node.or_else(|| graph.newest().filter(|_| would_be_gone)) {
            let reason = reason.filter(|reason| *reason != Reason::Asked);
            let reason = reason.unwrap_or_else(|| Reason::OnPathFrom { bundle: origin.name.clone() });
            self.keep(id, graph, node, Need::Listed, reason);
        }
    }

    pub(super) fn keep_earlier(&mut self) {
        let request = self.request;

        for (index, source) in request.sources.iter().enumerate() {
            for package in source.earlier.iter().flat_map(|catalog| catalog.packages.values()) {
                let id = PackageId { source: index, name: package.name.clone() };
                let Some(offering) = self.offering(&id) else { continue };

                for channel in &package.channels {
                    let Some(graph) = offering.graph(&channel.name) else { continue };

                    for node in channel.entries.iter().filter_map(|entry| graph.node(&entry.name)) {
                        self.keep(&id, graph, node, Need::Listed, Reason::Earlier);
                    }
                    if let Some(head) = package.bundle(channel.head()) {
                        self.add_journey(Journey {
                            package: id.clone(),
                            channel: channel.name.clone(),
                            origin: Origin::of(head),
                            is_installed: false,
                        });
                    }
                }
            }
        }
    }

    /// Says how each version on the far side gets to the head of its channel, or that it does not.
    pub(super) fn report_upgrades(&mut self) {
        for Journey { package: id, channel, origin, is_installed } in std::mem::take(&mut self.journeys) {
            let offering = self.packages[&id].offering.clone();
            let Some(graph) = offering.graph(&channel) else { continue };
            let cut = self.packages[&id].cut(graph);
            let version_at = |position: &usize| graph.nodes[*position].bundle.version.clone();

            if let Some(route) = cut.route(graph, &origin) {
                if !route.is_empty() {
                    let steps = route.iter().map(version_at).collect();
                    self.upgrades.insert(Upgrade { package: id.name, channel, from: origin.version, steps });
                }
                continue;
            }

            let Some(head) = cut.chain.first().map(version_at).filter(|head| *head > origin.version) else { continue };
            let no_path = format!("channel {channel} has no upgrade path from {} to {head}", origin.version);
            if is_installed {
                self.fail(&id.name, no_path);
            } else {
                self.notes.insert(format!("{}: {no_path}", id.name));
            }
        }
    }
}

/// The bundle that an operator runs. An export gives only its version, and the other builds of that as rejected.
fn origin_of(installed: &Installed, offering: &Offering) -> Origin {
    let version = installed.version.clone();
    let is_allowed = |name: &String| match &installed.bundle {
        Some(bundle) => bundle == name,
        None => !installed.rejected.contains(name),
    };

    let bundles = offering.bundles.values().map(|offered| &offered.bundle).filter(|bundle| is_allowed(&bundle.name));
    let builds = bundles.filter(|bundle| installed.bundle.is_some() || bundle.version.cmp_precedence(&version).is_eq());
    if let Some(bundle) = builds.max_by_key(|bundle| bundle.precedence()) {
        return Origin::of(bundle);
    }
    if let Some(name) = &installed.bundle {
        return Origin { name: name.clone(), version };
    }

    // The bundle has left the catalog, but an edge may still name it.
    let entries = offering.graphs.iter().flat_map(|graph| &graph.nodes).map(|node| &node.entry);
    let named: BTreeSet<&String> = entries.flat_map(|entry| entry.skips.iter().chain([&entry.replaces])).collect();
    let has_version = |name: &&String| super::export::version_in_name(name).as_ref() == Some(&version);
    let name = named.into_iter().filter(|name| is_allowed(name)).find(has_version).cloned();

    Origin { name: name.unwrap_or_else(|| format!("{}.v{version}", installed.package)), version }
}

/// The channels in which an operator needs a way forward. It is empty if the catalog has none that it follows.
fn followed<'a>(
    package: &PackagePlan,
    offering: &'a Offering,
    installed: &Installed,
    origin: &Origin,
) -> Vec<&'a Graph> {
    let is_followed = |graph: &&Graph| installed.channels.is_empty() || installed.channels.contains(&graph.channel);
    let candidates: Vec<&Graph> = offering.graphs.iter().filter(is_followed).collect();
    let knowing: Vec<&Graph> = candidates.iter().copied().filter(|graph| graph.knows(origin)).collect();

    if knowing.is_empty() {
        return Vec::from_iter(candidates.first().copied());
    }
    if !installed.channels.is_empty() {
        return knowing;
    }

    // With no channel named, any one will do.
    Vec::from_iter(knowing.iter().find(|graph| package.uses(graph)).or(knowing.first()).copied())
}
