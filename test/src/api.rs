//! An admin's requests to the API server, and waits for what the controllers make of them.
//!
//! An object is named `namespace/name`, or `name` if it has no namespace.

use olm_api::{Json, Key, Kind, Meta, json, kind};
use olm_runtime::{Client, client, client::Body};
use serde_json::{Value, json};

use crate::{block_on, eventually};

/// The field manager of an admin's writes, which the daemon can tell from its own.
const ADMIN: &str = "admin";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
const MERGE_PATCH: &str = "application/merge-patch+json";

pub struct Api(pub Client);

/// Reading and writing.
impl Api {
    /// Applies an object, given its fields other than its kind and its name.
    #[track_caller]
    pub fn apply(&self, kind: &Kind, name: &str, mut fields: Value) -> Value {
        let key = parse_key(name);
        let namespace = kind.namespaced.then_some(&key.namespace);
        let identity = json!({
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {"name": key.name, "namespace": namespace},
        });
        json::merge(&mut fields, &identity);

        let path = format!("{}?fieldManager={ADMIN}&force=true", client::path(kind, &key));
        let reply = eventually(|| {
            match block_on(self.0.send("PATCH", &path, Some(Body { content_type: APPLY_PATCH, value: &fields }))) {
                // A kind whose CRD is new is not found for a moment.
                Err(error) if error.is_not_found() => Err(error.to_string()),
                reply => Ok(reply),
            }
        });

        serde_json::from_str(&reply.expect("apply")).expect("an object")
    }

    /// Applies manifests, but for the public catalog and the daemon's Deployment, which have no use on loopback.
    pub fn apply_file(&self, text: &str) {
        for object in olm_catalog::document::all("manifests", text.as_bytes()).expect("YAML") {
            let key = Key::of(&object);
            let is_public_catalog = key.name == "operatorhubio-catalog";
            let is_daemon = object["kind"] == "Deployment" && key.namespace == "olm";
            if is_public_catalog || is_daemon {
                continue;
            }

            let kind = self.kind(object.text("/apiVersion"), object.text("/kind"));
            self.apply(&kind, &key.to_string(), object);
        }
    }

    /// Waits until discovery lists a kind.
    pub fn kind(&self, api_version: &str, name: &str) -> Kind {
        eventually(|| match block_on(self.0.discover(api_version, name)) {
            Ok(Some(kind)) => Ok(kind),
            _ => Err(format!("{name} is not served")),
        })
    }

    /// Returns null if there is no such object.
    #[track_caller]
    pub fn get(&self, kind: &Kind, name: &str) -> Value {
        block_on(self.0.get(kind, &parse_key(name))).expect("get").unwrap_or_default()
    }

    #[track_caller]
    pub fn list(&self, kind: &Kind, namespace: &str, labels: &str) -> Vec<Value> {
        block_on(self.0.list(kind, namespace, labels)).expect("list")
    }

    #[track_caller]
    pub fn patch(&self, kind: &Kind, name: &str, patch: Value) {
        self.merge_patch(&client::path(kind, &parse_key(name)), &patch);
    }

    #[track_caller]
    pub fn patch_status(&self, kind: &Kind, name: &str, status: Value) {
        let path = format!("{}/status", client::path(kind, &parse_key(name)));
        self.merge_patch(&path, &json!({"status": status}));
    }

    #[track_caller]
    fn merge_patch(&self, path: &str, patch: &Value) {
        let path = format!("{path}?fieldManager={ADMIN}");
        block_on(self.0.send("PATCH", &path, Some(Body { content_type: MERGE_PATCH, value: patch }))).expect("patch");
    }

    #[track_caller]
    pub fn delete(&self, kind: &Kind, name: &str) {
        let Key { namespace, name } = parse_key(name);
        let metadata = Meta { namespace, name, ..Default::default() };
        block_on(self.0.delete(kind, &metadata)).expect("delete");
    }
}

/// Waiting.
impl Api {
    /// Waits for an object to pass a test, and returns it. The test sees null while there is no such object.
    #[track_caller]
    pub fn wait_until(&self, kind: &Kind, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let object = self.get(kind, name);
            if test(&object) {
                return Ok(object);
            }

            let labels = &object["metadata"]["labels"];
            Err(format!("{} {name} has labels {labels} and status {}", kind.kind, object["status"]))
        })
    }

    /// Waits for the field at a JSON pointer to have a value.
    #[track_caller]
    pub fn wait(&self, kind: &Kind, name: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        let wanted = wanted.into();
        self.wait_until(kind, name, |object| object.pointer(pointer) == Some(&wanted))
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: &Kind, name: &str) {
        self.wait_until(kind, name, Value::is_null);
    }

    /// Waits for a condition to be true with these words in its message, and returns the message.
    #[track_caller]
    pub fn wait_condition(&self, kind: &Kind, name: &str, condition: &str, words: &str) -> String {
        let object = self.wait_until(kind, name, |object| {
            message_if_true(object, condition).is_some_and(|message| message.contains(words))
        });

        message_if_true(&object, condition).unwrap_or_default().to_owned()
    }

    /// Waits for an Event with this reason, and with these words in its message.
    #[track_caller]
    pub fn wait_event(&self, namespace: &str, reason: &str, words: &str) {
        eventually(|| {
            for event in self.list(&kind::EVENT, namespace, "") {
                if event["reason"] == reason && event.text("/message").contains(words) {
                    return Ok(());
                }
            }

            Err(format!("no Event {reason} says {words:?}"))
        });
    }

    #[track_caller]
    pub fn wait_succeeded(&self, csv: &str) -> Value {
        self.wait(&kind::CSV, csv, "/status/phase", "Succeeded")
    }

    /// Waits until PackageManifests are served.
    pub fn wait_packages(&self) {
        let path = "/apis/packages.operators.coreos.com/v1/packagemanifests?fieldSelector=metadata.name=none";
        eventually(|| self.probe(path));
    }

    /// Succeeds if the API server answers a GET of this path.
    pub(crate) fn probe(&self, path: &str) -> Result<(), String> {
        match block_on(self.0.send("GET", path, None)) {
            Ok(_) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// The objects that most tests start with.
impl Api {
    /// Makes a namespace with an OperatorGroup named `group`, which targets all namespaces if `targets` is empty.
    pub fn namespace(&self, name: &str, targets: &[&str]) {
        self.apply(&kind::NAMESPACE, name, json!({}));
        self.apply(&kind::OPERATOR_GROUP, &format!("{name}/group"), json!({"spec": {"targetNamespaces": targets}}));
    }

    /// Makes a Subscription, named as its package, to the namespace's catalog. `settings` is merged into its spec.
    pub fn subscribe(&self, namespace: &str, package: &str, settings: Value) {
        let mut spec = json!({"name": package, "source": "catalog", "sourceNamespace": namespace});
        json::merge(&mut spec, &settings);

        self.apply(&kind::SUBSCRIPTION, &format!("{namespace}/{package}"), json!({"spec": spec}));
    }
}

fn parse_key(name: &str) -> Key {
    match name.split_once('/') {
        Some((namespace, name)) => Key::new(namespace, name),
        None => Key::cluster(name),
    }
}

/// The message of one of an object's conditions, if that condition is true.
fn message_if_true<'a>(object: &'a Value, condition_type: &str) -> Option<&'a str> {
    let conditions = object.list("/status/conditions");
    let condition = conditions.iter().find(|condition| condition["type"] == condition_type)?;

    (condition["status"] == "True").then(|| condition.text("/message"))
}
