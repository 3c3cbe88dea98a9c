//! A package of a catalog, as clients see it.

use std::{collections::BTreeSet, sync::Arc};

use olm_api::{CatalogSource, Json, field, json};
use olm_catalog::{Catalog, Channel, Content, Entry, Package, budget::Budget};
use serde_json::{Value, json};

use super::GROUP;

#[derive(Clone)]
pub(super) struct Listing {
    pub source: Arc<CatalogSource>,
    pub catalog: Arc<Catalog>,
    /// Changes when the source or its content does, and is the same on every replica.
    pub version: u64,
}

fn pick(from: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| (*key, from[key].clone())).collect()
}

fn notice(message: &Option<String>) -> Value {
    json!(message.as_ref().map(|message| json!({"message": message})))
}

fn edges(entry: &Entry) -> Value {
    json!({"name": entry.name, "replaces": entry.replaces, "skips": entry.skips, "skipRange": entry.skip_range})
}

fn describe(csv: &Value) -> Value {
    let spec = &csv["spec"];
    let shown = [
        "displayName",
        "version",
        "provider",
        "keywords",
        "links",
        "maintainers",
        "maturity",
        "description",
        "installModes",
        "minKubeVersion",
    ];
    let mut out = pick(spec, &shown);
    for family in ["customresourcedefinitions", "apiservicedefinitions"] {
        let brief = |api| pick(api, &["name", "group", "version", "kind", "displayName", "description"]);
        let side = |side: &str| {
            Some(spec[family][side].list("").iter().map(brief).collect::<Vec<_>>()).filter(|all| !all.is_empty())
        };
        out[family] = json!({"owned": side("owned"), "required": side("required")});
    }
    let containers =
        spec.list("/install/spec/deployments").iter().flat_map(|it| it.list("/spec/template/spec/containers"));
    let images: BTreeSet<_> = spec
        .list("/relatedImages")
        .iter()
        .chain(containers)
        .map(|it| it.text("/image"))
        .filter(|it| !it.is_empty())
        .collect();
    let annotations = csv["metadata"]["annotations"]
        .as_object()
        .map(|all| all.iter().map(|(k, v)| (k, json::scalar_text(v))).collect::<Value>());
    let rest = json!({"annotations": annotations, "nativeApis": spec["nativeAPIs"], "relatedImages": (!images.is_empty()).then_some(images)});
    json::merge(&mut out, &rest);
    out
}

impl Listing {
    /// The CSV at a channel's head.
    pub fn head(&self, package: &Package, channel: &Channel, budget: &Budget) -> Option<Value> {
        self.catalog.csv(package.bundle(channel.head())?, budget).ok()
    }

    /// `namespace` is the one asked about, or empty for the catalog's own.
    pub fn manifest(&self, package: &Package, namespace: &str) -> Option<Value> {
        let budget = Budget::package();
        let heads: Vec<_> = package
            .channels
            .iter()
            .filter_map(|channel| Some((channel, self.head(package, channel, &budget)?)))
            .collect();
        let (default, csv) =
            heads.iter().find(|(channel, _)| channel.name == package.default_channel).or(heads.first())?;
        let channel = |(channel, csv): &(&Channel, Value)| {
            let mut bundles: Vec<_> = channel
                .entries
                .iter()
                .filter_map(|it| package.bundle(&it.name))
                .filter(|it| !it.is_withdrawn())
                .collect();
            bundles.sort_by(|a, b| b.version.cmp(&a.version));
            let entries: Vec<_> = bundles
                .iter()
                .map(|it| json!({"name": it.name, "version": it.version, "deprecation": notice(&it.deprecation)}))
                .collect();
            json!({"name": channel.name, "currentCSV": channel.head(), "currentCSVDesc": describe(csv), "entries": entries, "deprecation": notice(&channel.deprecation)})
        };
        let (source, provider) = (&self.source.metadata, &csv["spec"]["provider"]);
        let mut labels = source.labels.clone();
        let own = [
            ("catalog", source.name.as_str()),
            ("catalog-namespace", &source.namespace),
            ("provider", provider.text("/name")),
            ("provider-url", provider.text("/url")),
        ];
        labels.extend(own.map(|(key, value)| (key.into(), value.into())));
        labels.extend(
            csv["metadata"]["labels"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.clone(), json::scalar_text(value))),
        );
        for (family, usual) in [("operatorframework.io/os.", "linux"), ("operatorframework.io/arch.", "amd64")] {
            if !labels.keys().any(|key| key.starts_with(family)) {
                labels.insert(format!("{family}{usual}"), "supported".into());
            }
        }
        let mut manifest = json!({
            "kind": "PackageManifest", "apiVersion": format!("{GROUP}/v1"), "spec": {},
            "metadata": {"name": package.name, "namespace": if namespace.is_empty() { &source.namespace } else { namespace },
                "creationTimestamp": field::text(&source.creation_timestamp), "labels": labels},
            "status": {"catalogSource": source.name, "catalogSourceNamespace": source.namespace,
                "catalogSourceDisplayName": field::text(&self.source.spec.display_name), "catalogSourcePublisher": field::text(&self.source.spec.publisher),
                "packageName": package.name, "provider": pick(provider, &["name", "url"]), "defaultChannel": default.name,
                "deprecation": notice(&package.deprecation), "channels": heads.iter().map(channel).collect::<Vec<_>>()},
        });
        json::drop_nulls(&mut manifest);
        Some(manifest)
    }

    /// The upgrade graph and every bundle's properties, with the manifests of one bundle: `pulled`, or the catalog's.
    pub fn graph(&self, package: &Package, detailed: &str, pulled: Option<&Content>) -> Value {
        let bundle = |it: &Arc<olm_catalog::Bundle>| {
            let manifests = (it.name == detailed)
                .then(|| self.catalog.detail(it).ok())
                .flatten()
                .map(|detail| pulled.map_or(detail.objects, Content::manifests));
            let properties: Vec<_> = it.properties.iter().map(olm_catalog::Property::to_json).collect();
            json!({"name": it.name, "version": it.version, "image": it.image, "properties": properties, "manifests": manifests})
        };
        json!({
            "kind": "PackageGraph", "apiVersion": format!("{GROUP}/v1"), "metadata": {"name": package.name},
            "catalogSource": self.source.metadata.name, "catalogSourceNamespace": self.source.metadata.namespace, "defaultChannel": package.default_channel, "fileBased": self.catalog.is_file_based(), "priority": self.source.spec.priority,
            "channels": package.channels.iter().map(|it| json!({"name": it.name, "head": it.head(), "entries": it.entries.iter().map(edges).collect::<Vec<_>>()})).collect::<Vec<_>>(),
            "bundles": package.bundles.iter().map(bundle).collect::<Vec<_>>(),
        })
    }
}
