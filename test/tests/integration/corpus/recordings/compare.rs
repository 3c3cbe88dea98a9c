//! Compares the objects in a cluster with those that upstream made.
//!
//! An object is reduced to facts of the form `path=value`. A difference is a fact that only upstream's object has,
//! marked `-`, or that only ours has, marked `+`.

use std::collections::BTreeSet;
use std::time::Duration;

use olm_api::{Json, Key};
use olm_test::{ControlPlane, within};
use serde_json::{Value, json};

type Facts = BTreeSet<String>;

/// Parts of paths whose values vary between runs.
const VARYING: [&str; 13] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "caBundle",
    "olmcahash",
    "clusterIP",
    "-spec-hash",
    "-description-hash",
    "/data/tls.",
    "olmCAKey",
    "deployment.kubernetes.io/revision",
    "olm.generated-by",
];

/// The differences of docs/compatibility.md, as the start of `Kind ±path`, where `*` is any kind.
const DELIBERATE: [&str; 9] = [
    "RoleBinding -/metadata/labels/operators.coreos.com/cable",
    "* +/metadata/annotations/olm.operatorframework.io/",
    "ClusterRole +/metadata/annotations/operatorframework.io/installed-alongside-",
    "ClusterRole +/metadata/labels/olm.owner.",
    "ClusterRole +/metadata/labels/operators.coreos.com/anvil",
    "PodDisruptionBudget +/metadata/labels/operators.coreos.com/",
    "RoleBinding +/metadata/labels/olm.owner",
    "RoleBinding +/metadata/labels/operators.coreos.com/easel",
    "RoleBinding +/metadata/labels/operators.coreos.com/flask",
];

/// Waits for the cluster to match a recorded stage. If it does not within a minute, the error lists the differences.
pub fn wait_matching(cluster: &ControlPlane, stage: &[Value]) -> Result<(), String> {
    assert!(stage.len() > 5);

    within(Duration::from_secs(60), || {
        let mut lines = Vec::new();
        for recorded in stage {
            if !is_upstream_machinery(recorded) {
                lines.extend(differences_from_closest(cluster, recorded));
            }
        }
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
    })
}

/// Whether an object is a catalog pod or an unpack Job, or serves one. The daemon needs none of them.
fn is_upstream_machinery(object: &Value) -> bool {
    let name = object.text("/metadata/name");
    let owners = object.list("/metadata/ownerReferences");

    let belongs_to_catalog = owners.iter().any(|owner| owner["kind"] == "CatalogSource");
    let is_named_after_unpack_job = name.len() == 63 && name.chars().all(|character| character.is_ascii_hexdigit());
    belongs_to_catalog || is_named_after_unpack_job || matches!(object.text("/kind"), "Job" | "NetworkPolicy")
}

/// How our counterpart of a recorded object differs from it. A generated name may fit several, and the closest counts.
fn differences_from_closest(cluster: &ControlPlane, recorded: &Value) -> Vec<String> {
    let Key { namespace, name } = Key::of(recorded);
    let kind_name = recorded.text("/kind");
    let kind = cluster.kind(recorded.text("/apiVersion"), kind_name);

    let mut candidates = cluster.list(&kind, &namespace, "");
    candidates.retain(|ours| is_counterpart(ours, recorded));

    let closest = candidates.iter().map(|ours| differences(ours, recorded)).min_by_key(Vec::len);
    closest.unwrap_or_else(|| vec![format!("{kind_name} {namespace}/{name} is missing")])
}

fn is_counterpart(ours: &Value, recorded: &Value) -> bool {
    let our_name = ours.text("/metadata/name");

    match recorded.text("/metadata/generateName") {
        "" => our_name == recorded.text("/metadata/name"),
        prefix => our_name.starts_with(prefix),
    }
}

fn differences(ours: &Value, recorded: &Value) -> Vec<String> {
    let kind = recorded.text("/kind");
    let name = recorded.text("/metadata/name");
    let our_facts = facts(ours);
    let their_facts = facts(recorded);

    let lacking = their_facts.difference(&our_facts).map(|fact| format!("-{fact}"));
    let added = our_facts.difference(&their_facts).map(|fact| format!("+{fact}"));

    let mut lines = Vec::new();
    for difference in lacking.chain(added) {
        if !is_deliberate(kind, &difference) {
            lines.push(format!("{kind} {difference:.200} ({name})"));
        }
    }
    lines
}

fn is_deliberate(kind: &str, difference: &str) -> bool {
    let for_this_kind = format!("{kind} {difference}");
    let for_any_kind = format!("* {difference}");

    DELIBERATE.iter().any(|known| for_this_kind.starts_with(known) || for_any_kind.starts_with(known))
}

/// What a client relies on in an object.
fn facts(object: &Value) -> Facts {
    let mut object = object.clone();
    object["status"] = comparable_status(&object["status"]);
    object.unset("apiVersion");
    object.unset("kind");
    object["metadata"].unset("managedFields");
    object["metadata"].unset("name");

    // The order of these lists means nothing.
    object.each_mut("/metadata/ownerReferences").sort_by_key(Value::to_string);
    object.each_mut("/spec/clusterServiceVersionNames").sort_by_key(Value::to_string);

    let mut facts = Facts::new();
    collect_facts(&object, "", &mut facts);
    facts
}

/// The state that a status reports, and for a plan, the bundle that each step is for.
fn comparable_status(status: &Value) -> Value {
    let mut comparable = json!({});

    for field in ["phase", "reason", "state", "currentCSV", "installedCSV"] {
        comparable[field] = status[field].clone();
    }
    for step in status.list("/plan") {
        let resource = format!("{} {}", step.text("/resource/kind"), step.text("/resource/name"));
        comparable[resource] = step["resolving"].clone();
    }
    comparable
}

fn collect_facts(value: &Value, path: &str, facts: &mut Facts) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                collect_facts(field, &format!("{path}/{name}"), facts);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_facts(item, &format!("{path}/{index}"), facts);
            }
        }
        Value::Null => {}
        // Upstream repeats each requirement in this list, so it is compared as a set.
        Value::String(text) if path.ends_with("operatorframework.io/properties") => {
            let annotation: Value = serde_json::from_str(text).unwrap();
            for property in annotation.list("/properties") {
                facts.insert(format!("{path}={property}"));
            }
        }
        _ if VARYING.iter().any(|part| path.contains(part)) => {}
        scalar => {
            facts.insert(format!("{path}={scalar}"));
        }
    }
}
