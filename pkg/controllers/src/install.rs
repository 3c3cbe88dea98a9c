//! The only writer and remover of operators' objects, for both APIs.
//!
//! An [`Installer`] acts for one install during one reconcile. It observes what exists, asks `olm_policy` what may be
//! done, and carries that out. What stands in its way comes back as an [`Obstacle`](olm_policy::Obstacle) in the error.
//!
//! A controller holds [`Installers`], which has the stores that an installer reads, and makes one when it needs it.

mod auth_reader;
mod bundle_objects;
pub mod certificate;
mod crd;
mod custody;
mod installers;
mod observe;
mod removal;
pub mod revived;
mod write;

use std::{collections::HashMap, sync::Arc};

use olm_api::{Json, Key, Kind, ObjectRef, labels};
use olm_policy::{census::Claimant, crd::resources::Loss};
use olm_runtime::{Client, Recorder, client::Warnings, events::Event};
use parking_lot::Mutex;
use serde_json::Value;

use installers::Cached;
pub use installers::scoped_client;

pub use bundle_objects::{BundleObjects, Prepared, Shipped};
pub use installers::Installers;
pub use observe::server_for;
pub use olm_policy::update::{Origin, Purpose};
pub use removal::CrdProgress;

/// An object that an install needs, with the labels and owner references that mark it as that install's.
#[derive(Clone)]
pub struct Wanted {
    pub kind: Kind,
    pub object: Value,
    pub origin: Origin,
    /// For a CRD: the `spec.conversion` that the CSV controller will give it once the certificate is issued.
    pub conversion: Option<Value>,
}

impl Wanted {
    pub fn new(kind: Kind, object: Value, origin: Origin) -> Self {
        Self { kind, object, origin, conversion: None }
    }

    pub fn key(&self) -> Key {
        Key::of(&self.object)
    }

    /// The hash of what the object was rendered from. It is empty if the object has none.
    pub fn fingerprint(&self) -> &str {
        self.object["metadata"]["annotations"][labels::FINGERPRINT].text("")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Updated,
    Unchanged,
}

/// The result of a write.
pub struct Written {
    pub outcome: Outcome,
    /// The object as it is now. It is null if there is none, as when the cluster refuses one that is dispensable.
    pub live: Value,
    /// Somebody keeps changing the object, so it will be written later. The reconcile has been queued for then.
    pub is_postponed: bool,
}

impl Written {
    pub fn unchanged(live: Value) -> Self {
        Self { outcome: Outcome::Unchanged, live, is_postponed: false }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct ObjectId {
    kind: Kind,
    key: Key,
}

impl ObjectId {
    fn of(wanted: &Wanted) -> Self {
        Self { kind: wanted.kind.clone(), key: wanted.key() }
    }
}

/// What has been read and not yet written. `None` says that there is no such object.
type Readings = HashMap<ObjectId, Option<Value>>;

#[derive(Clone)]
pub struct Installer {
    cached: Arc<Cached>,
    claimant: Claimant,
    /// Has the daemon's rights.
    daemon: Client,
    /// Has only the rights of `account`, if there is one.
    scoped: Client,
    /// The name of the ServiceAccount, in the install's namespace, whose rights bound the install.
    account: Option<String>,
    loss: Loss,
    /// The object that gets Events about what was let through with a warning.
    subject: Option<ObjectRef>,
    recorder: Recorder,
    is_dry_run: bool,
    readings: Arc<Mutex<Readings>>,
}

impl Installer {
    /// Lets CRDs drop values if one of these annotations names the install's bundle.
    pub fn accepting_loss<'a>(mut self, annotations: impl IntoIterator<Item = &'a str>) -> Self {
        if annotations.into_iter().any(|annotation| Loss::stated_by(annotation, &self.claimant) == Loss::Accepted) {
            self.loss = Loss::Accepted;
        }
        self
    }

    pub fn reporting_on(self, subject: ObjectRef) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// The same installer, whose writes the API server checks and then forgets.
    pub fn dry_run(&self) -> Self {
        Self { daemon: self.daemon.dry_run(), scoped: self.scoped.dry_run(), is_dry_run: true, ..self.clone() }
    }

    /// The same installer, which adds the API server's warnings to a list.
    pub fn with_warnings(&self, warnings: Warnings) -> Self {
        let daemon = self.daemon.with_warnings(warnings);
        let scoped = scoped_client(&daemon, &self.claimant.namespace, self.account.as_deref());

        Self { daemon, scoped, ..self.clone() }
    }

    /// The client with the install's rights, for OLM's own kinds.
    pub fn client(&self) -> &Client {
        &self.scoped
    }

    pub fn claimant(&self) -> &Claimant {
        &self.claimant
    }

    fn warn(&self, reason: &str, message: &str) {
        if let Some(object) = self.subject.clone() {
            self.recorder.record(Event::warning(object, reason, message));
        }
    }
}
