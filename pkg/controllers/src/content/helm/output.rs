//! Reads what helm prints.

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

/// The objects in some YAML, which errors call by `name`.
pub(super) fn objects(name: &str, yaml: &[u8]) -> Result<Vec<Value>, Error> {
    olm_render::chart::objects(name, yaml).map_err(Error::Chart)
}
