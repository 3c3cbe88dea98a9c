//! Upgrade graphs from the package server, rebuilt into catalogs for the resolver.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use olm_api::{Json, json};
use olm_catalog::{Builder, Content, Entry, Property, fbc, lenient_version, property};
use olm_resolver::Source;
use serde_json::{Value, json};

use crate::{Session, packages::Listed};

pub(crate) struct Graph {
    value: Value,
    /// False where the server is upstream's, which shows only what is at the head of each channel.
    pub is_exact: bool,
}

/// A graph in which each version replaces the next lower, and only heads have properties.
fn approximate(listed: &Listed) -> Value {
    let (mut channels, mut bundles) = (Vec::new(), BTreeMap::new());
    for channel in &listed.channels {
        let older = channel.entries.iter().filter(|it| it.name != channel.head_name).map(|it| (&it.name, &it.version));
        let versions: Vec<_> = [(&channel.head_name, &channel.head.version)].into_iter().chain(older).collect();
        let entry =
            |index: usize| json!({"name": versions[index].0, "replaces": versions.get(index + 1).map(|it| it.0)});
        channels.push(json!({"name": channel.name, "entries": (0..versions.len()).map(entry).collect::<Vec<_>>()}));
        let (customresourcedefinitions, apiservicedefinitions) =
            (channel.head.customresourcedefinitions.clone(), channel.head.apiservicedefinitions.clone());
        let apis = property::of_spec(&olm_api::csv::Spec {
            customresourcedefinitions,
            apiservicedefinitions,
            ..Default::default()
        });
        for (name, version) in versions {
            let own = Property::package(
                &listed.package_name,
                &lenient_version(version).map_or("0.0.0".into(), |it| it.to_string()),
            );
            let properties: Vec<_> =
                apis.iter().filter(|_| *name == channel.head_name).chain([&own]).map(Property::to_json).collect();
            if *name == channel.head_name || !bundles.contains_key(name) {
                bundles.insert(name, json!({"name": name, "properties": properties}));
            }
        }
    }
    json!({"channels": channels, "bundles": bundles.into_values().collect::<Vec<_>>()})
}

impl Graph {
    fn bundle(&self, name: &str) -> &Value {
        self.value.list("/bundles").iter().find(|it| it["name"] == name).unwrap_or(&Value::Null)
    }

    pub fn entries(&self, channel: &str) -> Vec<Entry> {
        let found = self.value.list("/channels").iter().find(|it| it["name"] == channel);
        found.and_then(|it| json::decode(&it["entries"]).ok()).unwrap_or_default()
    }

    pub fn properties(&self, bundle: &str) -> Vec<Property> {
        self.bundle(bundle).list("/properties").iter().map(Property::from_json).collect()
    }

    /// The manifests of the bundle that was asked about.
    pub fn content(&self, bundle: &str) -> Option<Content> {
        Content::new(self.bundle(bundle).list("/manifests").to_vec()).ok()
    }

    pub fn why_partial(&self, bundle: &str) -> String {
        match self.is_exact {
            true => format!("the rights, CRDs and images of {bundle} are not shown: its bundle could not be pulled"),
            false => {
                "this cluster's package server shows neither rights, nor upgrade edges, nor dependencies on packages"
                    .into()
            }
        }
    }

    fn dependencies(&self) -> impl Iterator<Item = &Value> {
        let all = self.value.list("/bundles").iter().flat_map(|it| it.list("/properties"));
        all.filter(|it| it.text("/type").ends_with(".required") || it["type"] == property::CONSTRAINT)
    }

    fn documents(&self, listed: &Listed) -> Vec<Value> {
        let package = &listed.package_name;
        let channels = self
            .value
            .list("/channels")
            .iter()
            .map(|it| fbc::channel(package, it.text("/name"), &self.entries(it.text("/name"))));
        let bundles = self.value.list("/bundles").iter().map(|it| json!({"schema": "olm.bundle", "package": package, "name": it["name"], "image": "unused", "properties": it["properties"]}));
        channels.chain(bundles).chain([fbc::package(package, &listed.default_channel)]).collect()
    }
}

impl Session {
    /// `bundle` names the one whose manifests are wanted, if any.
    pub(crate) async fn graph(&self, listed: &Listed, bundle: &str) -> Result<Graph> {
        let path = format!("{}&bundle={}", listed.path("/graph"), olm_runtime::client::escape(bundle));
        match self.client.get_path::<Value>(&path).await {
            Ok(value) => Ok(Graph { value, is_exact: true }),
            Err(error) if error.is_not_found() || error.is_forbidden() => {
                Ok(Graph { value: approximate(listed), is_exact: false })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Catalogs of the packages named and of whatever could meet their dependencies, and whether they are exact.
    pub(crate) async fn sources(&self, all: &[Listed], mut wanted: BTreeSet<String>) -> Result<(Vec<Source>, bool)> {
        let (mut graphs, mut rest, mut everything) = (Vec::new(), Vec::from_iter(all), false);
        loop {
            let next: Vec<_> = rest.extract_if(.., |it| everything || wanted.contains(&it.package_name)).collect();
            if next.is_empty() {
                break;
            }
            let requests: Vec<_> = next.iter().map(|it| self.graph(it, "")).collect();
            let fetched: Vec<Graph> = stream::iter(requests).buffered(16).try_collect().await?;
            for dependency in fetched.iter().flat_map(Graph::dependencies) {
                everything |= dependency["type"] != property::PACKAGE_REQUIRED;
                wanted.insert(dependency.text("/value/packageName").into());
            }
            graphs.extend(next.into_iter().zip(fetched));
        }
        graphs.sort_by_key(|(listed, _)| listed.catalog());
        let mut sources = Vec::new();
        for own in graphs.chunk_by(|a, b| a.0.catalog() == b.0.catalog()) {
            let (first, graph) = &own[0];
            let format = if graph.value["fileBased"] == true {
                olm_catalog::Format::FileBased
            } else {
                olm_catalog::Format::Converted
            };
            let mut builder = Builder::new(&std::env::temp_dir(), format)?;
            own.iter()
                .for_each(|(listed, graph)| builder.add_package(&listed.package_name, Ok(graph.documents(listed))));
            sources.push(Source {
                key: first.catalog(),
                priority: graph.value["priority"].as_i64().unwrap_or(0),
                catalog: builder.finish()?.into(),
            });
        }
        Ok((sources, graphs.iter().all(|(_, graph)| graph.is_exact)))
    }
}
