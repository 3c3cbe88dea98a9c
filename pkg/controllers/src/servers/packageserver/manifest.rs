//! Builds the PackageManifest or the ClusterPackageManifest of one package.
//!
//! Much of it is copied from CSVs, whose shape no one has checked, so it is built as untyped JSON.

use std::collections::BTreeSet;

use olm_api::{Json, Meta, StringMap, field, json};
use olm_catalog::{Channel, Package, budget::Budget};
use serde_json::{Value, json};

use super::{API_VERSION, icon, listing::Listing};

/// The fields of a CSV's spec that a channel's `currentCSVDesc` repeats.
const CSV_FIELDS: &[&str] = &[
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
/// The fields that it repeats of each API that the CSV owns or requires.
const API_FIELDS: &[&str] = &["name", "group", "version", "kind", "displayName", "description"];

/// A channel with the CSV at its head.
struct Head<'a> {
    channel: &'a Channel,
    csv: Value,
}

/// `namespace` is the one that was asked about, or empty for the catalog's own.
///
/// A channel whose head cannot be read is left out, and a package with no other channel has no manifest.
pub fn of_package(listing: &Listing, package: &Package, namespace: &str) -> Option<Value> {
    let heads = readable_heads(listing, package);
    let default = heads.iter().find(|head| head.channel.name == package.default_channel).or(heads.first())?;
    let channels: Vec<Value> = heads.iter().map(|head| describe_channel(package, head)).collect();

    let source = &listing.source;
    let namespace = if namespace.is_empty() { &source.metadata.namespace } else { namespace };

    let mut manifest = json!({
        "kind": listing.manifest_kind(),
        "apiVersion": API_VERSION,
        "metadata": {
            "name": package.name,
            "namespace": field::optional::<String>(namespace),
            "creationTimestamp": field::text(&source.metadata.creation_timestamp),
            "labels": labels(&source.metadata, &default.csv),
            // Argo CD takes an object with an application's label for part of that application, unless it has an
            // owner. Any of the labels above could be such a label.
            "ownerReferences": [listing.as_owner()],
        },
        "spec": {},
        "status": {
            "catalogSource": source.metadata.name,
            "catalogSourceNamespace": source.metadata.namespace,
            "catalogSourceDisplayName": field::text(&source.spec.display_name),
            "catalogSourcePublisher": field::text(&source.spec.publisher),
            "packageName": package.name,
            "provider": pick(&default.csv["spec"]["provider"], &["name", "url"]),
            "defaultChannel": default.channel.name,
            "deprecation": deprecation(package.deprecation.as_deref()),
            "hasIcon": icon::stated(listing, package, &default.csv).is_some(),
            "channels": channels,
        },
    });
    json::drop_nulls(&mut manifest);
    Some(manifest)
}

fn readable_heads<'a>(listing: &Listing, package: &'a Package) -> Vec<Head<'a>> {
    // All channels share one budget, which bounds the memory that one package can take.
    let budget = Budget::package();
    let mut heads = Vec::new();

    for channel in &package.channels {
        if let Some(csv) = listing.head_csv(package, channel, &budget) {
            heads.push(Head { channel, csv });
        }
    }
    heads
}

/// The CatalogSource's labels, then those that name the catalog and the provider, then the CSV's. The later ones win.
fn labels(source: &Meta, csv: &Value) -> StringMap {
    let mut labels = source.labels.clone();
    labels.insert("catalog".into(), source.name.clone());
    labels.insert("catalog-namespace".into(), source.namespace.clone());
    labels.insert("provider".into(), csv.text("/spec/provider/name").into());
    labels.insert("provider-url".into(), csv.text("/spec/provider/url").into());
    labels.extend(string_map(&csv["metadata"]["labels"]).unwrap_or_default());

    // An operator that names no platform is taken to run on the usual one.
    for (prefix, usual) in [("operatorframework.io/os.", "linux"), ("operatorframework.io/arch.", "amd64")] {
        if !labels.keys().any(|key| key.starts_with(prefix)) {
            labels.insert(format!("{prefix}{usual}"), "supported".into());
        }
    }
    labels
}

fn describe_channel(package: &Package, head: &Head) -> Value {
    let channel = head.channel;

    let mut bundles: Vec<_> = channel.entries.iter().filter_map(|entry| package.bundle(&entry.name)).collect();
    bundles.retain(|bundle| !bundle.is_withdrawn());
    bundles.sort_by_cached_key(|bundle| std::cmp::Reverse(bundle.precedence()));

    let mut entries = Vec::new();
    for bundle in bundles {
        let deprecation = deprecation(bundle.deprecation.as_deref());
        entries.push(json!({"name": bundle.name, "version": bundle.version, "deprecation": deprecation}));
    }

    json!({
        "name": channel.name,
        "currentCSV": channel.head(),
        "currentCSVDesc": describe_csv(&head.csv),
        "entries": entries,
        "deprecation": deprecation(channel.deprecation.as_deref()),
    })
}

/// What the CSV lacks is `null` here, and is dropped from the finished manifest.
fn describe_csv(csv: &Value) -> Value {
    let spec = &csv["spec"];
    let mut description = pick(spec, CSV_FIELDS);

    for family in ["customresourcedefinitions", "apiservicedefinitions"] {
        let owned = describe_apis(spec[family].list("/owned"));
        let required = describe_apis(spec[family].list("/required"));
        description[family] = json!({"owned": owned, "required": required});
    }

    description["annotations"] = json!(string_map(&csv["metadata"]["annotations"]));
    description["nativeApis"] = spec["nativeAPIs"].clone();

    let images = images(spec);
    if !images.is_empty() {
        description["relatedImages"] = json!(images);
    }
    description
}

fn describe_apis(apis: &[Value]) -> Value {
    if apis.is_empty() {
        return Value::Null;
    }
    apis.iter().map(|api| pick(api, API_FIELDS)).collect()
}

/// The related images of a CSV's spec, and those of its containers.
fn images(spec: &Value) -> BTreeSet<&str> {
    let deployments = spec.list("/install/spec/deployments");
    let containers = deployments.iter().flat_map(|deployment| deployment.list("/spec/template/spec/containers"));
    let holders = spec.list("/relatedImages").iter().chain(containers);

    holders.map(|holder| holder.text("/image")).filter(|image| !image.is_empty()).collect()
}

fn deprecation(message: Option<&str>) -> Option<Value> {
    message.map(|message| json!({"message": message}))
}

/// Labels or annotations, with each number or boolean that YAML made of a value turned back into text.
fn string_map(map: &Value) -> Option<StringMap> {
    let fields = map.as_object()?;
    Some(fields.iter().map(|(key, value)| (key.clone(), json::scalar_text(value))).collect())
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| (*key, object[key].clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_name_the_catalog_the_provider_and_the_platform() {
        let source = Meta { namespace: "olm".into(), name: "hub".into(), ..Meta::default() };
        let csv = json!({
            "metadata": {"labels": {"operatorframework.io/arch.arm64": "supported", "tier": 1}},
            "spec": {"provider": {"name": "Easel"}},
        });

        let expected = json!({
            "catalog": "hub",
            "catalog-namespace": "olm",
            "provider": "Easel",
            "provider-url": "",
            "tier": "1",
            "operatorframework.io/arch.arm64": "supported",
            "operatorframework.io/os.linux": "supported",
        });
        assert_eq!(json!(labels(&source, &csv)), expected);
    }

    #[test]
    fn a_description_has_only_what_the_csv_states() {
        let deployment = json!({"spec": {"template": {"spec": {"containers": [{"image": "operator"}, {}]}}}});
        let csv = json!({"spec": {
            "version": "1.0.0",
            "customresourcedefinitions": {"owned": [{"kind": "Easel", "specDescriptors": []}], "required": []},
            "relatedImages": [{"image": "operand"}, {"image": "operator"}],
            "install": {"spec": {"deployments": [deployment]}},
        }});

        let mut description = describe_csv(&csv);
        json::drop_nulls(&mut description);

        let expected = json!({
            "version": "1.0.0",
            "customresourcedefinitions": {"owned": [{"kind": "Easel"}]},
            "apiservicedefinitions": {},
            "relatedImages": ["operand", "operator"],
        });
        assert_eq!(description, expected);
    }
}
