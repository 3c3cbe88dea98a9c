//! What every object has: metadata, a key, references and conditions.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Json, Kind, model::is_zero};

pub type StringMap = BTreeMap<String, String>;

/// Names an object of a known kind. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster(name: &str) -> Self {
        Self::new("", name)
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object.text("/metadata/namespace"), object.text("/metadata/name"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

model! {
    /// Object metadata, without managed fields.
    struct Meta {
        name: String,
        generate_name: String,
        namespace: String,
        uid: String,
        resource_version: String,
        generation: i64,
        creation_timestamp: String,
        deletion_timestamp: String,
        labels: StringMap,
        annotations: StringMap,
        finalizers: Vec<String>,
        owner_references: Vec<OwnerRef>,
    }

    struct OwnerRef {
        api_version: String,
        kind: String,
        name: String,
        uid: String,
        controller: Option<bool>,
        block_owner_deletion: Option<bool>,
    }

    /// A reference to another object.
    struct ObjectRef {
        api_version: String,
        kind: String,
        namespace: String,
        name: String,
        uid: String,
        resource_version: String,
        field_path: String,
    }

    /// One aspect of an object's state.
    struct Condition {
        #[serde(rename = "type")]
        kind: String,
        /// `True`, `False` or `Unknown`.
        status: String,
        reason: String,
        message: String,
        observed_generation: i64,
        last_transition_time: String,
        last_update_time: String,
        last_heartbeat_time: String,
    }
}

impl Meta {
    /// The metadata of an untyped object.
    pub fn of(object: &Value) -> Self {
        crate::json::decode(&object["metadata"]).unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    pub fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        !self.deletion_timestamp.is_empty()
    }

    pub fn is_owned_by(&self, owner: &Meta) -> bool {
        self.owner_references.iter().any(|reference| reference.uid == owner.uid)
    }

    /// The keys of this object's owners of a kind.
    pub fn owners(&self, kind: &Kind) -> Vec<Key> {
        let owners = self.owner_references.iter().filter(|owner| owner.kind == kind.kind);
        owners.map(|owner| Key::new(&self.namespace, &owner.name)).collect()
    }

    /// An owner reference to this object, which neither controls nor blocks deletion.
    pub fn as_owner(&self, kind: &Kind) -> OwnerRef {
        OwnerRef {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(false),
            block_owner_deletion: Some(false),
        }
    }

    pub fn as_controller(&self, kind: &Kind) -> OwnerRef {
        OwnerRef { controller: Some(true), ..self.as_owner(kind) }
    }

    pub fn reference(&self, kind: &Kind) -> ObjectRef {
        ObjectRef {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            ..ObjectRef::default()
        }
    }
}

/// Anything that can be decoded from an API object and cached.
pub trait Resource: DeserializeOwned + Serialize + Send + Sync + 'static {
    /// Whether a watch need only ask the server for metadata.
    const METADATA_ONLY: bool = false;

    fn meta(&self) -> &Meta;
}

/// A resource whose status a controller writes.
pub trait HasStatus: Resource {
    type Status: Default + PartialEq + Serialize;

    fn status(&self) -> &Self::Status;
}

impl<T: Resource> Resource for Arc<T> {
    const METADATA_ONLY: bool = T::METADATA_ONLY;

    fn meta(&self) -> &Meta {
        T::meta(self)
    }
}

impl<T: HasStatus> HasStatus for Arc<T> {
    type Status = T::Status;

    fn status(&self) -> &T::Status {
        T::status(self)
    }
}

/// An object with the usual three parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default + PartialEq, Status: Default + PartialEq> {
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(skip_serializing_if = "is_zero")]
    pub status: Status,
}

impl<Spec, Status> Resource for Object<Spec, Status>
where
    Spec: Default + PartialEq + DeserializeOwned + Serialize + Send + Sync + 'static,
    Status: Default + PartialEq + DeserializeOwned + Serialize + Send + Sync + 'static,
{
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// A time as Kubernetes writes it.
pub fn time_text(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn now() -> String {
    time_text(Timestamp::now())
}

impl Condition {
    pub fn new(kind: &str, status: bool, reason: &str, message: impl Into<String>) -> Self {
        let status = if status { "True" } else { "False" }.into();
        Self { kind: kind.into(), status, reason: reason.into(), message: message.into(), ..Self::default() }
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// A list of conditions, at most one of each type.
pub trait Conditions {
    fn find(&self, kind: &str) -> Option<&Condition>;
    /// Adds or replaces a condition. Its transition time moves only with its status.
    fn set(&mut self, condition: Condition);
    /// Sets a condition, or removes the one of this type.
    fn put(&mut self, kind: &str, condition: Option<Condition>);

    fn holds(&self, kind: &str) -> bool {
        self.find(kind).is_some_and(Condition::is_true)
    }
}

impl Conditions for Vec<Condition> {
    fn find(&self, kind: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.kind == kind)
    }

    fn set(&mut self, mut condition: Condition) {
        let kept = self.find(&condition.kind).filter(|old| old.status == condition.status);
        condition.last_transition_time = kept.map_or_else(now, |old| old.last_transition_time.clone());
        match self.iter_mut().find(|old| old.kind == condition.kind) {
            Some(old) => *old = condition,
            None => self.push(condition),
        }
    }

    fn put(&mut self, kind: &str, condition: Option<Condition>) {
        match condition {
            Some(condition) => self.set(condition),
            None => self.retain(|old| old.kind != kind),
        }
    }
}
/// Whether a name is a DNS label, as those of namespaces and packages are.
pub fn is_dns_label(name: &str) -> bool {
    let plain = name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-');
    plain && (1..=63).contains(&name.len()) && !name.starts_with('-') && !name.ends_with('-')
}
/// How far an object is from what its spec asks, in the terms of kstatus. Each has a reason and a message.
pub enum Readiness {
    Ready(&'static str, String),
    /// It will get there by itself, or is still trying.
    Reconciling(String, String),
    /// It needs someone's help.
    Stalled(String, String),
}

impl Readiness {
    /// Sets `Ready`, and `Reconciling` or `Stalled` while one of them holds.
    pub fn show(&self, conditions: &mut Vec<Condition>, observed_generation: i64) {
        let (state, reason, message) = match self {
            Self::Ready(reason, message) => ("Ready", *reason, message),
            Self::Reconciling(reason, message) => ("Reconciling", reason.as_str(), message),
            Self::Stalled(reason, message) => ("Stalled", reason.as_str(), message),
        };
        for kind in ["Ready", "Reconciling", "Stalled"] {
            let condition = Condition { observed_generation, ..Condition::new(kind, kind == state, reason, message) };
            conditions.put(kind, (kind == state || kind == "Ready").then_some(condition));
        }
    }
}
