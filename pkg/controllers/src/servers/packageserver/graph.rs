//! The subresource `graph`: a package's upgrade edges and bundles, from which a client previews an install.

use olm_catalog::{Bundle, Channel, Entry, Package, Property};
use serde_json::{Value, json};

use super::{API_VERSION, listing::Listing};
use crate::content::{Fetched, Fetching};

/// Only the bundle named `detailed` comes with its related images and manifests. The manifests are `pulled`, or else
/// the catalog's own. Under a signature policy it also has a `verification`, or a `refusal` and no manifests.
pub fn of_package(
    listing: &Listing,
    package: &Package,
    detailed: &str,
    pulled: Option<&Result<Fetched, Fetching>>,
) -> Value {
    let channels: Vec<Value> = package.channels.iter().map(describe_channel).collect();

    let mut bundles = Vec::new();
    for bundle in &package.bundles {
        let mut description = describe_bundle(bundle);

        if bundle.name == detailed
            && let Ok(detail) = listing.catalog.detail(bundle)
        {
            description["relatedImages"] = detail.csv["spec"]["relatedImages"].clone();

            let (manifests, verification) = match pulled {
                None => (detail.objects, listing.verification.as_ref()),
                Some(Ok(fetched)) => (fetched.content.manifests(), fetched.verification.as_ref()),
                Some(Err(Fetching::Refused(cause))) => {
                    description["refusal"] = format!("{cause:.2000}").into();
                    (Vec::new(), None)
                }
                Some(Err(_)) => (detail.objects, None),
            };

            description["manifests"] = manifests.into();
            if let Some(verification) = verification {
                description["verification"] = json!(verification);
            }
        }
        bundles.push(description);
    }

    let mut graph = json!({
        "kind": "PackageGraph",
        "apiVersion": API_VERSION,
        "metadata": {"name": package.name},
        "catalogSource": listing.source.metadata.name,
        "catalogSourceNamespace": listing.source.metadata.namespace,
        "defaultChannel": package.default_channel,
        "fileBased": listing.catalog.is_file_based(),
        "priority": listing.source.spec.priority,
        "channels": channels,
        "bundles": bundles,
    });
    if let Some(verification) = &listing.verification {
        graph["verification"] = json!(verification);
    }
    graph
}

fn describe_channel(channel: &Channel) -> Value {
    let entries: Vec<Value> = channel.entries.iter().map(describe_entry).collect();
    json!({"name": channel.name, "head": channel.head(), "entries": entries})
}

fn describe_entry(entry: &Entry) -> Value {
    json!({"name": entry.name, "replaces": entry.replaces, "skips": entry.skips, "skipRange": entry.skip_range})
}

fn describe_bundle(bundle: &Bundle) -> Value {
    let properties: Vec<Value> = bundle.properties.iter().map(Property::to_json).collect();

    json!({
        "name": bundle.name,
        "version": bundle.version,
        "image": bundle.image,
        "properties": properties,
        "manifests": null,
    })
}
