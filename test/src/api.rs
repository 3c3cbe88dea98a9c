//! An admin's requests. An object is named `namespace/name`, or `name` if it has no namespace.

use olm_api::{Conditions, Json, Key, Kind, builtin::ConditionStatus, json, kind};
use olm_runtime::{Client, client};
use serde_json::{Value, json};

use crate::{block_on, eventually};

pub struct Api(pub Client);

/// The field manager of an admin's writes, which the daemon can tell from its own.
const ADMIN: &str = "admin";
const MERGE_PATCH: &str = "application/merge-patch+json";

fn key(name: &str) -> Key {
    name.split_once('/').map_or(Key::cluster(name), |(namespace, name)| Key::new(namespace, name))
}

impl Api {
    /// Applies an object, given its fields other than its name.
    #[track_caller]
    pub fn apply(&self, kind: &Kind, name: &str, mut fields: Value) -> Value {
        let key = key(name);
        let metadata = json!({"name": key.name, "namespace": kind.namespaced.then_some(&key.namespace)});
        json::merge(&mut fields, &json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}));

        let path = format!("{}?fieldManager={ADMIN}&force=true", client::path(kind, &key));
        let send = || block_on(self.0.send("PATCH", &path, Some(("application/apply-patch+yaml", &fields))));
        // A kind whose CRD is new is not found for a moment.
        let applied = eventually(|| match send() {
            Err(error) if error.is_not_found() => Err(error.message),
            other => Ok(other),
        });
        serde_json::from_str(&applied.expect("apply")).expect("an object")
    }

    /// Applies manifests, leaving out the public catalog and the daemon's Deployment.
    pub fn apply_file(&self, text: &str) {
        for object in olm_catalog::document::all("manifests", text.as_bytes()).expect("YAML") {
            let name = Key::of(&object);
            if name.name != "operatorhubio-catalog" && (object["kind"] != "Deployment" || name.namespace != "olm") {
                self.apply(&self.kind(object.text("/apiVersion"), object.text("/kind")), &name.to_string(), object);
            }
        }
    }

    pub fn kind(&self, api_version: &str, name: &str) -> Kind {
        eventually(|| {
            block_on(self.0.discover(api_version, name)).ok().flatten().ok_or(format!("{name} is not served"))
        })
    }

    /// Null if there is none.
    #[track_caller]
    pub fn get(&self, kind: &Kind, name: &str) -> Value {
        block_on(self.0.get(kind, &key(name))).expect("get").unwrap_or_default()
    }

    #[track_caller]
    pub fn list(&self, kind: &Kind, namespace: &str, labels: &str) -> Vec<Value> {
        block_on(self.0.list(kind, namespace, labels)).expect("list")
    }

    #[track_caller]
    pub fn patch(&self, kind: &Kind, name: &str, patch: Value) {
        let path = format!("{}?fieldManager={ADMIN}", client::path(kind, &key(name)));
        block_on(self.0.send("PATCH", &path, Some((MERGE_PATCH, &patch)))).expect("patch");
    }

    pub fn patch_status(&self, kind: &Kind, name: &str, status: Value) {
        let path = format!("{}/status?fieldManager={ADMIN}", client::path(kind, &key(name)));
        block_on(self.0.send("PATCH", &path, Some((MERGE_PATCH, &json!({"status": status}))))).expect("patch");
    }

    #[track_caller]
    pub fn delete(&self, kind: &Kind, name: &str) {
        let Key { namespace, name } = key(name);
        block_on(self.0.delete(kind, &olm_api::Meta { namespace, name, ..Default::default() })).expect("delete");
    }

    #[track_caller]
    pub fn wait_until(&self, kind: &Kind, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(|| match self.get(kind, name) {
            object if test(&object) => Ok(object),
            object => Err(format!(
                "{} {name} has metadata {} and status {}",
                kind.kind, object["metadata"]["labels"], object["status"]
            )),
        })
    }

    #[track_caller]
    pub fn wait(&self, kind: &Kind, name: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        let wanted = wanted.into();
        self.wait_until(kind, name, |object| object.pointer(pointer) == Some(&wanted))
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: &Kind, name: &str) {
        self.wait_until(kind, name, Value::is_null);
    }

    /// Waits for a condition to be true and to hold some words, and returns its message.
    #[track_caller]
    pub fn wait_condition(&self, kind: &Kind, name: &str, condition: &str, words: &str) -> String {
        let message = |object: &Value| {
            let found = json::decode::<ConditionStatus>(&object["status"]).ok()?.conditions.find(condition).cloned();
            found.filter(|it| it.is_true() && it.message.contains(words)).map(|it| it.message)
        };
        message(&self.wait_until(kind, name, |object| message(object).is_some())).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_event(&self, namespace: &str, reason: &str, words: &str) {
        let is_it = |event: &Value| event["reason"] == reason && event.text("/message").contains(words);
        eventually(|| {
            self.list(&kind::EVENT, namespace, "")
                .iter()
                .any(is_it)
                .then_some(())
                .ok_or(format!("no Event {reason} says {words:?}"))
        });
    }

    #[track_caller]
    pub fn wait_succeeded(&self, csv: &str) -> Value {
        self.wait(&kind::CSV, csv, "/status/phase", "Succeeded")
    }

    /// Waits until PackageManifests are served.
    pub fn wait_packages(&self) {
        eventually(|| {
            block_on(self.0.send(
                "GET",
                "/apis/packages.operators.coreos.com/v1/packagemanifests?fieldSelector=metadata.name=none",
                None,
            ))
            .map_err(|error| error.message)
        });
    }

    /// A namespace with an OperatorGroup named `group`, which targets all namespaces if `targets` is empty.
    pub fn namespace(&self, name: &str, targets: &[&str]) {
        self.apply(&kind::NAMESPACE, name, json!({}));
        self.apply(&kind::OPERATOR_GROUP, &format!("{name}/group"), json!({"spec": {"targetNamespaces": targets}}));
    }

    /// A CatalogSource named `catalog`, polled every second.
    pub fn catalog(&self, namespace: &str, image: &str) {
        let spec = json!({"sourceType": "grpc", "image": image, "displayName": "Samples", "updateStrategy": {"registryPoll": {"interval": "1s"}}});
        self.apply(&kind::CATALOG_SOURCE, &format!("{namespace}/catalog"), json!({"spec": spec}));
    }

    /// A Subscription, named as its package, to the namespace's catalog.
    pub fn subscribe(&self, namespace: &str, package: &str, more: Value) {
        let mut spec = json!({"name": package, "source": "catalog", "sourceNamespace": namespace});
        json::merge(&mut spec, &more);
        self.apply(&kind::SUBSCRIPTION, &format!("{namespace}/{package}"), json!({"spec": spec}));
    }
}
