//! Reads from an object's `managedFields` who last set a field.

use olm_api::Json;
use serde_json::Value;

/// The field manager of upstream's catalog-operator, which carries out InstallPlans.
pub const UPSTREAM_PLANS: &str = "catalog";
/// The field managers of this daemon, and of upstream's two.
const OLM: [&str; 3] = ["olm-controller-manager", UPSTREAM_PLANS, "olm"];

pub fn is_olm(manager: &str) -> bool {
    OLM.contains(&manager)
}

/// The entries of `managedFields` that have a field.
fn entries_with<'a>(live: &'a Value, path: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let has_field = |entry: &&Value| {
        let field = path.iter().fold(&entry["fieldsV1"], |parent, key| &parent[format!("f:{key}")]);
        !field.is_null()
    };

    live.list("/metadata/managedFields").iter().filter(has_field)
}

fn managers_of<'a>(live: &'a Value, path: &'a [&str]) -> impl Iterator<Item = &'a str> {
    entries_with(live, path).map(|entry| entry.text("/manager"))
}

/// Whether an autoscaler set the number of pods. Those write through the `scale` subresource. So does `kubectl scale`,
/// but that is a person's edit.
pub fn is_autoscaled(live: &Value) -> bool {
    entries_with(live, &["spec", "replicas"])
        .any(|entry| entry["subresource"] == "scale" && !entry.text("/manager").starts_with("kubectl"))
}

/// Whether OLM set the field, and nobody else has since.
pub fn is_set_by_olm(live: &Value, path: &[&str]) -> bool {
    let managers: Vec<_> = managers_of(live, path).collect();

    !managers.is_empty() && managers.iter().all(|manager| is_olm(manager))
}

/// The same for a Secret's value that was applied server-side as `stringData`. The server tracks it under that name, and
/// tracks a later edit under `data`, so both must be looked at.
pub fn is_applied_as_plain_text(live: &Value, key: &str) -> bool {
    is_set_by_olm(live, &["stringData", key]) && managers_of(live, &["data", key]).next().is_none()
}
