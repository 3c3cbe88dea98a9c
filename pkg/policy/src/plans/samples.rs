//! Namespaces for the tables of cases, written as JSON so that a case need state only what it changes.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use olm_api::{json, labels};
use olm_catalog::property::{PACKAGE_REQUIRED, Property};
use olm_resolver::Installed;
use semver::Version;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Namespace;

/// A time so many seconds into a case.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds)
}

/// The namespace that these layers describe, each a merge patch on those before it.
///
/// `subscriptions`, `csvs` and `plans` are maps by name, and an object's UID is its name. A plan's `steps` are a map by
/// the name of the CSV that each creates.
pub fn namespace(layers: &[&Value]) -> Namespace {
    let mut whole = json!({"subscriptions": {}, "csvs": {}, "plans": {}, "group": {}});
    for layer in layers {
        json::merge(&mut whole, layer);
    }

    for plan in whole["plans"].as_object_mut().unwrap().values_mut() {
        let steps: Vec<Value> = plan["steps"].as_object().into_iter().flatten().map(csv_step).collect();
        json::merge(plan, &json!({"status": {"plan": steps}}));
    }

    Namespace {
        name: "team".into(),
        subscriptions: objects(&whole["subscriptions"]),
        csvs: objects(&whole["csvs"]).into_iter().map(Arc::new).collect(),
        plans: objects(&whole["plans"]).into_iter().map(Arc::new).collect(),
        group: whole.get("group").map(|group| Arc::new(json::decode(group).unwrap())),
    }
}

fn objects<T: DeserializeOwned>(by_name: &Value) -> Vec<T> {
    let mut objects = Vec::new();

    for (name, fields) in by_name.as_object().unwrap() {
        let mut object = json!({"metadata": {"name": name, "uid": name}});
        json::merge(&mut object, fields);
        objects.push(json::decode(&object).unwrap());
    }
    objects
}

fn csv_step((csv_name, fields): (&String, &Value)) -> Value {
    let resource = json!({"kind": "ClusterServiceVersion", "sourceName": "catalog", "sourceNamespace": "olm"});

    let mut step = json!({"resolving": csv_name, "status": "Unknown", "resource": resource});
    json::merge(&mut step, fields);
    step
}

/// A CSV that replaces another.
pub fn replacing(predecessor: &str) -> Value {
    json!({"spec": {"replaces": predecessor}})
}

pub fn in_phase(phase: &str) -> Value {
    json!({"status": {"phase": phase}})
}

/// A plan that an obstacle holds.
pub fn held() -> Value {
    let condition = json!({"type": "Installed", "status": "False", "reason": "Held", "message": "it is in the way"});
    json!({"status": {"phase": "Installing", "conditions": [condition]}})
}

/// A layer that changes the plan named `plan`.
pub fn with_plan(change: Value) -> Value {
    json!({"plans": {"plan": change}})
}

/// A layer that changes the Subscription named `db`.
pub fn with_db(change: Value) -> Value {
    json!({"subscriptions": {"db": change}})
}

/// `app.1` and `db.1` run. One plan, which was made for `db`, awaits approval for `app.2` and `db.2`.
pub fn two_pending_upgrades() -> Value {
    let subscription = |package: &str| {
        json!({
            "spec": {"name": package, "source": "catalog", "sourceNamespace": "olm"},
            "status": {
                "state": "UpgradePending",
                "installedCSV": format!("{package}.1"),
                "currentCSV": format!("{package}.2"),
                "installPlanRef": {"name": "plan"},
                "installPlanGeneration": 2,
            },
        })
    };
    let step = |replaces: &str| json!({"resource": {"manifest": json!({"replaces": replaces}).to_string()}});

    json!({
        "subscriptions": {"app": subscription("app"), "db": subscription("db")},
        "csvs": {"app.1": in_phase("Succeeded"), "db.1": in_phase("Succeeded")},
        "plans": {"plan": {
            "metadata": {"annotations": {labels::SUBSCRIPTIONS: r#"{"db": "db.2"}"#}},
            "spec": {"generation": 2, "clusterServiceVersionNames": ["app.2", "db.2"]},
            "status": {"phase": "RequiresApproval"},
            "steps": {"app.2": step("app.1"), "db.2": step("db.1")},
        }},
    })
}

/// The one Subscription, `db`, has been upgraded to `db.2`, which runs.
pub fn finished_upgrade() -> Value {
    json!({
        "subscriptions": {"db": {
            "spec": {"name": "db", "source": "catalog", "sourceNamespace": "olm"},
            "status": {
                "state": "AtLatestKnown",
                "previousCSV": "db.1",
                "installedCSV": "db.2",
                "currentCSV": "db.2",
                "installPlanRef": {"name": "plan"},
                "installPlanGeneration": 2,
            },
        }},
        "csvs": {"db.2": {"spec": {"version": "2.0.0", "replaces": "db.1"}, "status": {"phase": "Succeeded"}}},
        "plans": {"plan": {
            "metadata": {"annotations": {labels::SUBSCRIPTIONS: r#"{"db": "db.2"}"#}},
            "spec": {"generation": 2, "clusterServiceVersionNames": ["db.2"]},
            "status": {"phase": "Complete"},
        }},
    })
}

/// The bundle `<package>.2`, which requires the packages in `needs`.
pub fn chosen(package: &str, needs: &[&str]) -> Installed {
    let mut properties = vec![Property::package(package, "2.0.0")];
    for needed in needs {
        let requirement = json!({"packageName": needed, "versionRange": ">=1.0.0"});
        properties.push(Property::new(PACKAGE_REQUIRED, &requirement));
    }

    Installed {
        name: format!("{package}.2"),
        package: package.into(),
        version: Some(Version::new(2, 0, 0)),
        properties,
    }
}
