//! Removes the labels, annotations and owner references that tie an object to a CSV or to a ClusterExtension.

use olm_api::{Json, Kind, extension, kind, labels};
use serde_json::Value;

/// The beginnings of the keys of v0's labels and annotations.
const V0_PREFIXES: [&str; 5] =
    [labels::OWNER, labels::COMPONENT_PREFIX, labels::ALONGSIDE_PREFIX, labels::DEPLOYMENT_HASH, labels::FINGERPRINT];

/// Removes what ties an object to a CSV.
pub fn forget_v0(object: &mut Value) {
    forget(object, &kind::CSV, |key| V0_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
}

/// Removes what ties an object to an extension.
pub fn forget_v1(object: &mut Value) {
    forget(object, &kind::CLUSTER_EXTENSION, |key| key == extension::OWNER_KIND || key == extension::OWNER_NAME);
}

fn forget(object: &mut Value, owner_kind: &Kind, is_owners_key: impl Fn(&str) -> bool) {
    let metadata = object.slot(&["metadata"]);

    for field in ["labels", "annotations"] {
        if let Some(Value::Object(map)) = metadata.get_mut(field) {
            map.retain(|key, _| !is_owners_key(key));
        }
    }

    let owners = metadata.slot(&["ownerReferences"]).items();
    owners.retain(|owner| owner.text("/kind") != owner_kind.kind);
}
