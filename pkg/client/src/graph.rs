//! Upgrade graphs from the package server, rebuilt into catalogs for the resolver.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use olm_api::{Json, Verification, csv, field, json};
use olm_catalog::{Builder, Content, Entry, Format, Property, fbc, lenient_version, property};
use olm_resolver::Source;
use olm_runtime::client::escape;
use serde_json::{Value, json};

use crate::{
    Failure, Server, Session,
    packages::{Head, Listed},
    session::{is_forbidden, is_not_found},
};

const CONCURRENT_REQUESTS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precision {
    /// The package server is this daemon's, and has served the catalog's own edges and properties.
    Exact,
    /// The package server is upstream's, which shows only what is at the head of each channel.
    Approximate,
    /// The package server is this daemon's, but the user may not read graphs. What is known is as from upstream's.
    Forbidden,
}

/// The channels and bundles of one package, as the `graph` subresource of its manifest has them.
pub(crate) struct Graph {
    document: Value,
    pub precision: Precision,
}

/// Catalogs for the resolver.
pub(crate) struct Catalogs {
    pub sources: Vec<Source>,
    pub precision: Precision,
}

struct Package<'a> {
    listed: &'a Listed,
    graph: Graph,
}

impl Graph {
    /// A graph in which each version replaces the next lower, and only heads have APIs.
    fn guessed(listed: &Listed, precision: Precision) -> Self {
        let mut channels = Vec::new();
        let mut bundles = BTreeMap::new();

        for channel in &listed.channels {
            let head_name = &channel.head_name;
            let head = bundle_document(listed, head_name, &channel.head.version, api_properties(&channel.head));
            bundles.insert(head_name, head);

            let mut names = vec![head_name];
            for older in channel.entries.iter().filter(|entry| entry.name != *head_name) {
                names.push(&older.name);

                // It may be the head of another channel, and then it keeps its APIs.
                bundles
                    .entry(&older.name)
                    .or_insert_with(|| bundle_document(listed, &older.name, &older.version, Vec::new()));
            }

            let mut entries = Vec::new();
            for (index, name) in names.iter().enumerate() {
                entries.push(json!({"name": name, "replaces": names.get(index + 1)}));
            }
            channels.push(json!({"name": channel.name, "entries": entries}));
        }

        let bundles: Vec<Value> = bundles.into_values().collect();
        Self { document: json!({"channels": channels, "bundles": bundles}), precision }
    }

    fn channels(&self) -> &[Value] {
        self.document.list("/channels")
    }

    fn bundles(&self) -> &[Value] {
        self.document.list("/bundles")
    }

    fn bundle(&self, name: &str) -> &Value {
        self.bundles().iter().find(|bundle| bundle["name"] == name).unwrap_or(&Value::Null)
    }

    pub fn entries(&self, channel_name: &str) -> Vec<Entry> {
        match self.channels().iter().find(|channel| channel["name"] == channel_name) {
            Some(channel) => json::decode(&channel["entries"]).unwrap_or_default(),
            None => Vec::new(),
        }
    }

    pub fn properties(&self, bundle: &str) -> Vec<Property> {
        self.bundle(bundle).list("/properties").iter().map(Property::from_json).collect()
    }

    /// The manifests of the bundle that was asked about.
    pub fn content(&self, bundle: &str) -> Option<Content> {
        Content::new(self.bundle(bundle).list("/manifests").to_vec()).ok()
    }

    /// The images that the catalog lists for the bundle that was asked about, without the bundle's own.
    pub fn related_images(&self, bundle: &str) -> Vec<String> {
        let bundle = self.bundle(bundle);
        let images = bundle.list("/relatedImages").iter().map(|related| related.text("/image"));

        images.filter(|image| !image.is_empty() && *image != bundle.text("/image")).map(String::from).collect()
    }

    /// How the catalog met the daemon's signature policy, if there is one.
    pub fn catalog_verification(&self) -> Option<Verification> {
        json::decode(self.document.get("verification")?).ok()
    }

    /// How the bundle that was asked about met it.
    pub fn verification(&self, bundle: &str) -> Option<Verification> {
        json::decode(self.bundle(bundle).get("verification")?).ok()
    }

    /// Why the signature policy does not accept the bundle that was asked about.
    pub fn refusal(&self, bundle: &str) -> Option<String> {
        field::optional(self.bundle(bundle).text("/refusal"))
    }

    /// Why there is no [`Self::content`].
    pub fn why_partial(&self, bundle: &str) -> String {
        if let Some(refusal) = self.refusal(bundle) {
            return format!("{bundle} cannot be installed or shown: {refusal}");
        }

        match self.precision {
            Precision::Exact => {
                format!("the rights, CRDs and images of {bundle} are not shown: its bundle could not be pulled")
            }
            Precision::Approximate => {
                "this cluster's package server shows neither rights, nor upgrade edges, nor dependencies on packages"
                    .into()
            }
            Precision::Forbidden => "rights, upgrade edges and dependencies on packages are not shown, since you may \
                                     not get the subresource graph of packages"
                .into(),
        }
    }

    /// The properties by which any of its bundles asks for another operator.
    fn dependencies(&self) -> impl Iterator<Item = &Value> {
        let properties = self.bundles().iter().flat_map(|bundle| bundle.list("/properties"));

        properties.filter(|property| {
            let type_ = property.text("/type");
            type_.ends_with(".required") || type_ == property::CONSTRAINT
        })
    }
}

fn api_properties(head: &Head) -> Vec<Property> {
    property::of_spec(&csv::Spec {
        customresourcedefinitions: head.customresourcedefinitions.clone(),
        apiservicedefinitions: head.apiservicedefinitions.clone(),
        ..csv::Spec::default()
    })
}

fn bundle_document(listed: &Listed, name: &str, version: &str, mut properties: Vec<Property>) -> Value {
    let version = lenient_version(version).map_or("0.0.0".into(), |version| version.to_string());
    properties.push(Property::package(&listed.package_name, &version));

    let properties: Vec<Value> = properties.iter().map(Property::to_json).collect();
    json!({"name": name, "properties": properties})
}

impl Package<'_> {
    /// The package as the documents of a file-based catalog.
    fn documents(&self) -> Vec<Value> {
        let package = &self.listed.package_name;
        let mut documents = Vec::new();

        for channel in self.graph.channels() {
            let name = channel.text("/name");
            documents.push(fbc::channel(package, name, &self.graph.entries(name)));
        }
        for bundle in self.graph.bundles() {
            documents.push(json!({
                "schema": "olm.bundle",
                "package": package,
                "name": bundle["name"],
                "image": "unused",
                "properties": bundle["properties"],
            }));
        }
        documents.extend(self.deprecations());

        documents.push(fbc::package(package, &self.listed.default_channel));
        documents
    }

    /// The document of its deprecated bundles, which an extension takes only if it has no other choice.
    fn deprecations(&self) -> Option<Value> {
        let mut entries = Vec::new();
        for (name, message) in self.listed.deprecated_bundles() {
            if !self.graph.bundle(name).is_null() {
                entries.push(json!({"reference": {"schema": "olm.bundle", "name": name}, "message": message}));
            }
        }

        if entries.is_empty() {
            return None;
        }
        Some(json!({"schema": "olm.deprecations", "package": self.listed.package_name, "entries": entries}))
    }
}

/// Builds one catalog from its packages. Each of their graphs states the catalog's format and priority.
fn source_of(first: &Package, packages: &[Package]) -> Result<Source> {
    let catalog = &first.graph.document;
    let format = if catalog["fileBased"] == true { Format::FileBased } else { Format::Converted };

    let mut builder = Builder::new(&std::env::temp_dir(), format)?;
    for package in packages {
        builder.add_package(&package.listed.package_name, Ok(package.documents()));
    }

    Ok(Source {
        key: first.listed.catalog(),
        priority: catalog["priority"].as_i64().unwrap_or(0),
        catalog: builder.finish()?.into(),
    })
}

impl Session {
    /// A package's graph, with the manifests of one bundle if that is named.
    pub(crate) async fn graph(&self, listed: &Listed, bundle: Option<&str>) -> Result<Graph> {
        let path = format!("{}&bundle={}", listed.path("/graph"), escape(bundle.unwrap_or_default()));

        let refusal = match self.ask_package_server(&path).await {
            Ok(document) => return Ok(Graph { document, precision: Precision::Exact }),
            Err(error) if is_not_found(&error) || is_forbidden(&error) => error,
            Err(error) => return Err(error),
        };

        // Upstream's package server has no graphs, and its roles grant none, so it may give either refusal.
        match self.server().await? {
            Server::Upstream => Ok(Graph::guessed(listed, Precision::Approximate)),
            _ if is_forbidden(&refusal) => Ok(Graph::guessed(listed, Precision::Forbidden)),
            _ => bail!(Failure::NotFound(format!(
                "catalog {} no longer has package {}",
                listed.catalog(),
                listed.package_name
            ))),
        }
    }

    /// Catalogs that hold these packages and whatever could meet their dependencies.
    pub(crate) async fn catalogs_for(&self, visible: &[Listed], names: &[&str]) -> Result<Catalogs> {
        let mut packages = self.with_dependencies(visible, names).await?;
        packages.sort_by_key(|package| package.listed.catalog());

        let mut sources = Vec::new();
        for of_one_catalog in packages.chunk_by(|left, right| left.listed.catalog() == right.listed.catalog()) {
            sources.push(source_of(&of_one_catalog[0], of_one_catalog)?);
        }

        let mut precisions = packages.iter().map(|package| package.graph.precision);
        let precision = precisions.find(|precision| *precision != Precision::Exact).unwrap_or(Precision::Exact);
        Ok(Catalogs { sources, precision })
    }

    /// Fetches the graphs of some packages, then those of their dependencies, and so on.
    async fn with_dependencies<'a>(&self, visible: &'a [Listed], names: &[&str]) -> Result<Vec<Package<'a>>> {
        let mut wanted: BTreeSet<String> = names.iter().map(ToString::to_string).collect();
        let mut wants_all = false;
        let mut remaining: Vec<&Listed> = visible.iter().collect();
        let mut packages = Vec::new();

        loop {
            let batch: Vec<&Listed> =
                remaining.extract_if(.., |listed| wants_all || wanted.contains(&listed.package_name)).collect();
            if batch.is_empty() {
                return Ok(packages);
            }

            let requests: Vec<_> = batch.iter().map(|listed| self.graph(listed, None)).collect();
            let graphs: Vec<Graph> = stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_collect().await?;

            for dependency in graphs.iter().flat_map(Graph::dependencies) {
                if dependency["type"] == property::PACKAGE_REQUIRED {
                    wanted.insert(dependency.text("/value/packageName").into());
                } else {
                    // Any package could provide an API, or meet a constraint.
                    wants_all = true;
                }
            }

            for (listed, graph) in batch.into_iter().zip(graphs) {
                packages.push(Package { listed, graph });
            }
        }
    }
}
