//! Keeps the bundles that the user asked for.

use std::collections::BTreeSet;

use olm_catalog::Version;
use olm_client::packages::suggestion;

use super::{
    Channels, Error, Packages, Reason, Versions, Wanted,
    cut::Need,
    graph::{Graph, Node},
    offering::Offering,
    plan::{PackageId, Plan},
};

/// The most versions that a message names.
const MAX_VERSIONS: usize = 10;

impl Plan<'_> {
    pub(super) fn keep_wanted(&mut self) -> Result<(), Error> {
        let request = self.request;
        let every_source = Vec::from_iter(0..request.sources.len());

        for wanted in &request.wanted {
            self.keep_from(&every_source, wanted)?;
        }
        for (index, source) in request.sources.iter().enumerate() {
            for wanted in &source.wanted {
                self.keep_from(&[index], wanted)?;
            }
        }

        if request.wanted.is_empty() && request.sources.iter().all(|source| source.wanted.is_empty()) {
            for installed in &request.installed {
                if let Some(id) = self.home_of(installed) {
                    self.keep_followed_heads(&id, installed);
                }
            }
        }
        Ok(())
    }

    fn keep_from(&mut self, sources: &[usize], wanted: &Wanted) -> Result<(), Error> {
        let request = self.request;

        if let Packages::Named(name) = &wanted.package {
            let id = self.find(sources, name)?;
            return self.keep_package(&id, wanted);
        }

        for &index in sources {
            let source = &request.sources[index];
            for problem in &source.catalog.problems {
                self.notes.insert(format!("catalog {} has a fault, so this is left out: {problem}", source.name));
            }

            for name in source.catalog.packages.keys() {
                // The user did not name this package, so it must not keep the others from being mirrored.
                if let Err(error) = self.keep_package(&PackageId { source: index, name: name.clone() }, wanted) {
                    self.notes.insert(error.to_string());
                }
            }
        }
        Ok(())
    }

    /// The package in the first of some sources that has it.
    fn find(&self, indexes: &[usize], name: &str) -> Result<PackageId, Error> {
        let sources = indexes.iter().map(|&index| &self.request.sources[index]);

        for (&index, source) in indexes.iter().zip(sources.clone()) {
            if source.catalog.packages.contains_key(name) {
                return Ok(PackageId { source: index, name: name.into() });
            }
            if let Some(fault) = source.catalog.why_left_out(name) {
                return Err(Error::FaultyPackage { catalog: source.name.clone(), fault: fault.clone() });
            }
        }

        let known = sources.clone().flat_map(|source| source.catalog.packages.keys()).map(String::as_str);
        Err(Error::UnknownPackage {
            package: name.into(),
            catalogs: Vec::from_iter(sources.map(|source| source.name.as_str())).join(" or "),
            suggestion: suggestion(name, known),
        })
    }

    fn keep_package(&mut self, id: &PackageId, wanted: &Wanted) -> Result<(), Error> {
        let Some(offering) = self.offering(id) else { return Ok(()) };

        if let Some(channel) = &wanted.default_channel
            && let Some(package) = self.packages.get_mut(id)
        {
            package.default_channel = Some(named_graph(&offering, channel)?.channel.clone());
        }

        match &wanted.channels {
            Channels::All => self.keep_versions(id, &Vec::from_iter(&offering.graphs), &wanted.versions),
            Channels::Default => self.keep_default(id, &offering, &wanted.versions),
            Channels::Named(channels) => {
                let mut of_package_range = Vec::new();
                for channel in channels {
                    let graph = named_graph(&offering, &channel.name)?;
                    match &channel.versions {
                        Some(versions) => self.keep_versions(id, &[graph], versions)?,
                        None => of_package_range.push(graph),
                    }
                }

                if of_package_range.is_empty() {
                    return Ok(());
                }
                self.keep_versions(id, &of_package_range, &wanted.versions)
            }
        }
    }

    fn keep_default(&mut self, id: &PackageId, offering: &Offering, versions: &Versions) -> Result<(), Error> {
        let request = self.request;
        let earlier = request.sources[id.source].earlier.as_ref();
        let earlier = earlier.and_then(|catalog| catalog.packages.get(&id.name));

        let head_of = |graph: &Graph| graph.newest().map(|node| node.entry.name.clone());
        let default_head = offering.graph(&offering.default_channel).and_then(head_of);

        // A channel with the same head costs nothing, and the far side may follow any that was mirrored before.
        let is_wanted = |graph: &&Graph| {
            head_of(graph) == default_head || earlier.is_some_and(|package| package.channel(&graph.channel).is_some())
        };
        self.keep_versions(id, &Vec::from_iter(offering.graphs.iter().filter(is_wanted)), versions)?;

        for installed in request.installed.iter().filter(|installed| installed.package == id.name) {
            self.keep_followed_heads(id, installed);
        }

        let left_out = offering.graphs.iter().filter(|graph| !self.packages[id].uses(graph));
        let left_out: Vec<&str> = left_out.map(|graph| graph.channel.as_str()).collect();
        if !left_out.is_empty() {
            self.notes.insert(format!(
                "{} also has channels that were not asked for: {}",
                id.name,
                left_out.join(", ")
            ));
        }
        Ok(())
    }

    /// Fails if none of the channels has such a version.
    fn keep_versions(&mut self, id: &PackageId, graphs: &[&Graph], versions: &Versions) -> Result<(), Error> {
        let mut has_found = false;

        for graph in graphs {
            for node in matching(graph, versions) {
                let need = if node.is_in_chain { Need::InChain } else { Need::Listed };
                self.keep(id, graph, node, need, Reason::Asked);
                has_found = true;
            }
        }

        if has_found { Ok(()) } else { Err(no_version(&id.name, graphs, versions)) }
    }
}

/// The newest first, so that its dependencies are chosen first, and serve the older ones too where they can.
fn matching<'a>(graph: &'a Graph, versions: &Versions) -> Vec<&'a Node> {
    match versions {
        Versions::Newest => Vec::from_iter(graph.newest()),
        Versions::All => Vec::from_iter(&graph.nodes),
        Versions::Range(range) => {
            graph.nodes.iter().filter(|node| node.is_installable() && range.contains(&node.bundle.version)).collect()
        }
    }
}

fn named_graph<'a>(offering: &'a Offering, channel: &str) -> Result<&'a Graph, Error> {
    offering.graph(channel).ok_or_else(|| Error::UnknownChannel {
        package: offering.package.clone(),
        channel: channel.into(),
        known: Vec::from_iter(offering.graphs.iter().map(|graph| graph.channel.as_str())).join(", "),
    })
}

fn no_version(package: &str, graphs: &[&Graph], versions: &Versions) -> Error {
    let mut wanted = match versions {
        Versions::Range(range) => format!("that matches \"{range}\""),
        Versions::Newest | Versions::All => "that can be installed".into(),
    };
    if let [graph] = graphs {
        wanted += &format!(" in channel {}", graph.channel);
    }

    let nodes = graphs.iter().flat_map(|graph| &graph.nodes).filter(|node| node.is_installable());
    let versions: BTreeSet<&Version> = nodes.map(|node| &node.bundle.version).collect();
    let mut known: Vec<String> = versions.iter().rev().take(MAX_VERSIONS).map(ToString::to_string).collect();
    if versions.len() > MAX_VERSIONS {
        known.push(format!("and {} older ones", versions.len() - MAX_VERSIONS));
    }

    let known = if known.is_empty() { "only withdrawn ones".into() } else { known.join(", ") };
    Error::NoVersion { package: package.into(), wanted, known }
}
