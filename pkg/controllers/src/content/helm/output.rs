//! Reads what helm prints.

use olm_api::Json;
use serde::Deserialize;
use serde_json::Value;

use super::Error;

/// The event of a hook that only `helm test` runs.
const TEST: &str = "test";

pub(super) struct Release {
    pub objects: Vec<Value>,
    pub hooks: Vec<Value>,
}

/// A release as helm prints it, in which the objects are YAML.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PrintedRelease {
    manifest: String,
    hooks: Vec<PrintedHook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PrintedHook {
    /// The name of its template.
    path: String,
    manifest: String,
    events: Vec<String>,
}

pub(super) fn release(json: &[u8]) -> Result<Release, Error> {
    // The parser's own message could quote the output.
    let printed: PrintedRelease =
        serde_json::from_slice(json).map_err(|_| anyhow::anyhow!("helm did not print a release"))?;

    let mut hooks = Vec::new();
    for hook in printed.hooks.iter().filter(|hook| hook.events.iter().any(|event| event != TEST)) {
        hooks.extend(objects(&hook.path, hook.manifest.as_bytes())?);
    }

    let objects = objects("the rendered chart", printed.manifest.as_bytes())?;
    Ok(Release { objects, hooks })
}

/// The objects in some YAML, with lists taken apart, and without the fields that are the API server's to set. Errors
/// call the YAML by `name`.
pub fn objects(name: &str, yaml: &[u8]) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();

    for mut document in olm_catalog::document::all(name, yaml).map_err(|error| Error::Chart(error.to_string()))? {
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

fn check_identity(source: &str, object: &Value) -> Result<(), Error> {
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
    Err(Error::Chart(format!("{source} has {fault}")))
}
