//! All that can be mirrored of one package: what its catalog has, and what only the earlier smaller catalog still has.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_catalog::{Bundle, Catalog, Package};

use super::{
    Source,
    graph::{Graph, Node},
};

pub(super) struct Offering {
    pub package: String,
    pub default_channel: String,
    /// The default channel, then the others by name.
    pub graphs: Vec<Graph>,
    pub bundles: BTreeMap<String, Offered>,
    /// The catalogs that have the package, the source first.
    pub catalogs: Vec<Arc<Catalog>>,
}

pub(super) struct Offered {
    pub bundle: Arc<Bundle>,
    pub catalog: Arc<Catalog>,
}

impl Offering {
    /// `None` if neither catalog has the package.
    pub(super) fn of(source: &Source, name: &str) -> Option<Self> {
        let catalogs = [&source.catalog].into_iter().chain(&source.earlier);
        let catalogs: Vec<Arc<Catalog>> =
            catalogs.filter(|catalog| catalog.packages.contains_key(name)).cloned().collect();

        let mut offering = Self {
            package: name.into(),
            default_channel: catalogs.first()?.packages[name].default_channel.clone(),
            graphs: Vec::new(),
            bundles: BTreeMap::new(),
            catalogs: catalogs.clone(),
        };
        for catalog in &catalogs {
            offering.add_bundles(catalog);
        }

        let channels = catalogs.iter().flat_map(|catalog| catalog.packages[name].preferred_channels());
        for channel in channels {
            if offering.graph(&channel.name).is_none() {
                offering.graphs.push(offering.graph_of(&channel.name));
            }
        }
        Some(offering)
    }

    pub(super) fn graph(&self, channel: &str) -> Option<&Graph> {
        self.graphs.iter().find(|graph| graph.channel == channel)
    }

    /// A file-based catalog cannot hold two bundles of one version, so only the first of them is offered.
    fn add_bundles(&mut self, catalog: &Arc<Catalog>) {
        let package: &Package = &catalog.packages[&self.package];
        let are_unique = catalog.is_file_based() && self.bundles.is_empty();
        let mut versions: BTreeSet<_> = self.bundles.values().map(|offered| offered.bundle.precedence()).collect();

        let entries = package.preferred_channels().flat_map(|channel| &channel.entries);
        for bundle in entries.filter_map(|entry| package.bundle(&entry.name)) {
            if !self.bundles.contains_key(&bundle.name) && (versions.insert(bundle.precedence()) || are_unique) {
                self.bundles.insert(bundle.name.clone(), Offered { bundle: bundle.clone(), catalog: catalog.clone() });
            }
        }
    }

    /// The first catalog that has the channel gives its chain. The other adds the entries that have left it.
    fn graph_of(&self, name: &str) -> Graph {
        let mut nodes: Vec<Node> = Vec::new();
        let mut is_valid_whole = true;
        let mut listed = BTreeSet::new();

        for catalog in &self.catalogs {
            let Some(channel) = catalog.packages[&self.package].channel(name) else { continue };
            let is_first = listed.is_empty();

            for (index, entry) in channel.entries.iter().enumerate() {
                if !listed.insert(&entry.name) {
                    continue;
                }
                let offered = self.bundles.get(&entry.name);
                is_valid_whole &= is_first && catalog.is_file_based() && offered.is_some();

                if let Some(Offered { bundle, .. }) = offered {
                    let is_in_chain = is_first && index < channel.chain().len();
                    nodes.push(Node { entry: entry.clone(), bundle: bundle.clone(), is_in_chain });
                }
            }
        }
        Graph::new(name, nodes, is_valid_whole)
    }
}
