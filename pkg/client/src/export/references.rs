//! The objects that an exported manifest names, and that the other cluster must get in some other way.

use std::fmt;

use olm_api::{Json, Key};
use serde_json::Value;

use crate::GLOBAL_NAMESPACE;

const SECRET: &str = "Secret";
const CONFIG_MAP: &str = "ConfigMap";
const ACCOUNT: &str = "ServiceAccount";
const PRIORITY_CLASS: &str = "PriorityClass";

/// Where the specs of OLM's kinds name an object, and its kind. A `*` stands for each item of a list.
const IN_SPEC: &[(&str, &str)] = &[
    ("configMap", CONFIG_MAP),
    ("grpcPodConfig/priorityClassName", PRIORITY_CLASS),
    ("secrets/*", SECRET),
    ("serviceAccount/name", ACCOUNT),
    ("serviceAccountName", ACCOUNT),
    ("source/chart/secretName", SECRET),
    ("source/image/pullSecrets/*", SECRET),
];

/// Where a Subscription, an extension of a bundle and one of a chart have their overrides of Deployments.
const OVERRIDES: [&str; 3] = ["/spec/config", "/spec/config/inline/deploymentConfig", "/spec/config/deploymentConfig"];

const IN_OVERRIDES: &[(&str, &str)] = &[
    ("env/*/valueFrom/configMapKeyRef/name", CONFIG_MAP),
    ("env/*/valueFrom/secretKeyRef/name", SECRET),
    ("envFrom/*/configMapRef/name", CONFIG_MAP),
    ("envFrom/*/secretRef/name", SECRET),
    ("imagePullSecrets/*/name", SECRET),
    ("priorityClassName", PRIORITY_CLASS),
    ("volumes/*/configMap/name", CONFIG_MAP),
    ("volumes/*/persistentVolumeClaim/claimName", "PersistentVolumeClaim"),
    ("volumes/*/projected/sources/*/configMap/name", CONFIG_MAP),
    ("volumes/*/projected/sources/*/secret/name", SECRET),
    ("volumes/*/secret/secretName", SECRET),
];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    kind: String,
    key: Key,
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.key)?;

        if self.kind == ACCOUNT {
            formatter.write_str(", with the roles that `kubectl olm install PACKAGE -o rbac` prints")?;
        }
        Ok(())
    }
}

pub(super) fn of(manifest: &Value) -> Vec<Reference> {
    // A ClusterCatalog has neither of these, and keeps its Secrets in the daemon's namespace.
    let stated = [manifest.text("/metadata/namespace"), manifest.text("/spec/namespace")];
    let home = stated.into_iter().find(|namespace| !namespace.is_empty()).unwrap_or(GLOBAL_NAMESPACE);

    let mut references = Vec::new();
    let mut add = |kind: &str, name: &str| {
        let namespace = if kind == PRIORITY_CLASS { "" } else { home };
        references.push(Reference { kind: kind.into(), key: Key::new(namespace, name) });
    };

    let mut places = vec![(&manifest["spec"], IN_SPEC)];
    places.extend(OVERRIDES.iter().filter_map(|pointer| Some((manifest.pointer(pointer)?, IN_OVERRIDES))));

    for (value, paths) in places {
        for (path, kind) in paths {
            for name in texts_at(value, path) {
                add(kind, name);
            }
        }
    }
    for values in manifest.list("/spec/config/valuesFrom") {
        add(values.text("/kind"), values.text("/name"));
    }
    references
}

fn texts_at<'a>(root: &'a Value, path: &str) -> Vec<&'a str> {
    let mut values = vec![root];

    for step in path.split('/') {
        values = match step {
            "*" => values.into_iter().flat_map(|value| value.list("")).collect(),
            key => values.into_iter().map(|value| &value[key]).collect(),
        };
    }
    values.into_iter().filter_map(Value::as_str).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_reference_is_in_the_namespace_where_the_daemon_looks_for_it() {
        let overrides = json!({"priorityClassName": "high", "volumes": [{"secret": {"secretName": "tls"}}]});
        let config = json!({"deploymentConfig": overrides, "valuesFrom": [{"kind": "ConfigMap", "name": "values"}]});

        let cases: [(Value, &[&str]); 3] = [
            (json!({"spec": {"source": {"image": {"pullSecrets": ["login"]}}}}), &["Secret olm/login"]),
            (json!({"metadata": {"namespace": "a"}, "spec": {"configMap": "catalog"}}), &["ConfigMap a/catalog"]),
            (
                json!({"spec": {"namespace": "b", "config": config}}),
                &["PriorityClass high", "Secret b/tls", "ConfigMap b/values"],
            ),
        ];

        for (manifest, expected) in cases {
            assert_eq!(Vec::from_iter(of(&manifest).iter().map(ToString::to_string)), expected);
        }
    }
}
