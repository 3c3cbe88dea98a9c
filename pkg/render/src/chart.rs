//! What Helm does around a chart's templates: it names the release, merges the values, and marks the objects.

use olm_api::{ClusterExtension, Json, json};
use serde_json::{Value, json};

/// The annotations by which an object names its release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// What the chart of an extension sees as `.Release.Name`.
pub fn release_name(extension: &ClusterExtension) -> &str {
    extension.spec.release_name.as_deref().unwrap_or(&extension.metadata.name)
}

/// Gives an object of a chart's templates the label and the annotations that `helm install` adds. Charts read them
/// with `lookup`, to learn which release has an object.
pub fn mark(object: &mut Value, release: &str, namespace: &str) {
    let marks = json!({
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {RELEASE_NAME: release, RELEASE_NAMESPACE: namespace},
    });

    json::merge(object.slot(&["metadata"]), &marks);
}

/// Lays values over others, as Helm does with each `--values` file. Maps are merged, and anything else is replaced. A
/// `null` is kept, since it tells Helm to remove one of the chart's defaults.
pub fn merge_values(values: &mut Value, later: Value) {
    match (values, later) {
        (Value::Object(fields), Value::Object(later_fields)) => {
            for (key, value) in later_fields {
                merge_values(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        (value, later) => *value = later,
    }
}

/// The objects in some YAML, with lists taken apart, and without the fields that are the API server's to set. Errors
/// call the YAML by `name`.
pub fn objects(name: &str, yaml: &[u8]) -> Result<Vec<Value>, String> {
    let mut objects = Vec::new();

    for mut document in olm_catalog::document::all(name, yaml).map_err(|error| error.to_string())? {
        if document.text("/kind").ends_with("List") && document.get("items").is_some() {
            objects.append(document["items"].items());
        } else {
            objects.push(document);
        }
    }
    objects.retain(|object| object.as_object().is_some_and(|fields| !fields.is_empty()));

    for object in &mut objects {
        check_identity(name, object)?;
        object.unset("status");
        object.slot(&["metadata"]).unset("creationTimestamp");
    }
    Ok(objects)
}

fn check_identity(source: &str, object: &Value) -> Result<(), String> {
    let kind = object.text("/kind");
    let name = object.text("/metadata/name");

    let fault = if kind.is_empty() {
        format!("an object {name:?} with no kind")
    } else if object.text("/apiVersion").is_empty() {
        format!("a {kind} {name:?} with no apiVersion")
    } else if name.is_empty() && object.text("/metadata/generateName").is_empty() {
        format!("a {kind} with no name")
    } else {
        return Ok(());
    };
    Err(format!("{source} has {fault}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_are_merged_and_anything_else_is_replaced() {
        let mut values = json!({"image": {"name": "a", "tag": "1"}, "ports": [1, 2], "probe": {"port": 1}, "size": 1});

        merge_values(&mut values, json!({"image": {"tag": "2"}, "ports": [3], "probe": null, "size": {"min": 1}}));

        let merged = json!({"image": {"name": "a", "tag": "2"}, "ports": [3], "probe": null, "size": {"min": 1}});
        assert_eq!(values, merged);
    }
}
