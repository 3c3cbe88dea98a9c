//! The objects of a cluster's operators at one moment, to be compared with those at another.

use std::collections::BTreeMap;

use olm_api::{Json, Key, Kind, kind::*};
use olm_test::ControlPlane;
use serde_json::Value;

const KINDS: [Kind; 17] = [
    POD,
    DEPLOYMENT,
    SERVICE,
    SERVICE_ACCOUNT,
    SECRET,
    CONFIG_MAP,
    ROLE,
    ROLE_BINDING,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    VALIDATING_WEBHOOK,
    MUTATING_WEBHOOK,
    CRD,
    CSV,
    INSTALL_PLAN,
    OPERATOR_CONDITION,
    OPERATOR,
];

#[derive(PartialEq)]
struct Entry {
    kind: Kind,
    uid: String,
    /// A Deployment's generation, which counts even a change that was undone.
    generation: Option<i64>,
    /// The data of a Secret or a ConfigMap.
    data: Value,
}

/// The entries by kind, namespace and name.
#[derive(PartialEq)]
pub struct Inventory(BTreeMap<String, Entry>);

impl Inventory {
    /// Lists the objects of these namespaces, and the cluster-scoped ones.
    pub fn take(cluster: &ControlPlane, namespaces: &[&str]) -> Self {
        let mut entries = BTreeMap::new();
        for kind in KINDS {
            for object in cluster.list(&kind, "", "") {
                let key = Key::of(&object);
                if kind.namespaced && !namespaces.contains(&key.namespace.as_str()) {
                    continue;
                }

                let entry = Entry {
                    kind: kind.clone(),
                    uid: object.text("/metadata/uid").into(),
                    generation: if kind == DEPLOYMENT { object["metadata"]["generation"].as_i64() } else { None },
                    data: object["data"].clone(),
                };
                entries.insert(format!("{} {key}", kind.kind), entry);
            }
        }

        assert!(entries.values().any(|entry| entry.kind == POD), "no operator has a pod");
        Self(entries)
    }

    /// What has been deleted, replaced, changed or started since.
    pub fn disturbances(&self, later: &Self) -> Vec<String> {
        let mut found = Vec::new();
        for (name, before) in &self.0 {
            let what = match later.0.get(name) {
                None => "was deleted",
                Some(after) if after.uid != before.uid => "was replaced",
                Some(after) if after.generation != before.generation => "has a new generation",
                Some(after) if after.data != before.data => "has other data",
                Some(_) => continue,
            };
            found.push(format!("{name} {what}"));
        }

        for (name, after) in &later.0 {
            if [POD, INSTALL_PLAN].contains(&after.kind) && !self.0.contains_key(name) {
                found.push(format!("{name} is new"));
            }
        }
        found
    }
}
