//! InstallPlan: the objects that one resolution of a namespace asks for.

use std::sync::Arc;

use crate::{Condition, Conditions, Object, ObjectRef, StringMap, labels};

pub type InstallPlan = Object<Spec, Status>;

pub const REQUIRES_APPROVAL: &str = "RequiresApproval";
pub const INSTALLING: &str = "Installing";
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
/// The reason of the `Installed` condition while an obstacle keeps a plan from starting. It is also the status of the
/// CSV's step of each bundle that has an obstacle.
pub const HELD: &str = "Held";
/// The catalog of a bundle that a client installs by itself. No object can have this name.
pub const NO_CATALOG: &str = "(none)";

model! {
    /// The versions to install, and whether that is allowed yet.
    struct Spec {
        source: String,
        source_namespace: String,
        /// Counts the plans of a namespace.
        generation: i64,
        @always
        cluster_service_version_names: Vec<String>,
        /// `Automatic` or `Manual`.
        approval: String,
        /// Set to true to start a Manual plan.
        approved: bool,
    }

    struct Status {
        phase: String,
        catalog_sources: Option<Vec<String>>,
        plan: Vec<Step>,
        bundle_lookups: Vec<BundleLookup>,
        conditions: Vec<Condition>,
        message: String,
        start_time: String,
        attenuated_service_account_ref: Option<ObjectRef>,
        /// What a Manual plan changes, new rights first.
        summary: Vec<Change>,
    }

    struct Change {
        @always
        topic: String,
        text: String,
    }

    struct Step {
        optional: bool,
        @always
        /// The ClusterServiceVersion that the step belongs to.
        resolving: String,
        resource: StepResource,
        status: String,
    }

    struct StepResource {
        /// The object as JSON, or a reference to it by digest.
        manifest: String,
        @always
        group: String,
        version: String,
        kind: String,
        name: String,
        source_name: String,
        source_namespace: String,
    }

    struct BundleLookup {
        properties: String,
        conditions: Vec<Condition>,
        @always
        path: String,
        identifier: String,
        replaces: String,
        catalog_source_ref: ObjectRef,
    }
}

impl InstallPlan {
    /// Whether the plan is approved, and waits for an obstacle to go.
    pub fn is_held(&self) -> bool {
        let installed = self.status.conditions.find("Installed");
        self.status.phase == INSTALLING
            && installed.is_some_and(|condition| !condition.is_true() && condition.reason == HELD)
    }

    /// The new CSV of each Subscription that the plan moves, by the Subscription's UID.
    pub fn made_for(&self) -> StringMap {
        serde_json::from_str(self.metadata.annotation(labels::MADE_FOR)).unwrap_or_default()
    }

    /// The failed or held CSVs that the plan takes a newer version in place of.
    pub fn passes_over(&self) -> Vec<String> {
        serde_json::from_str(self.metadata.annotation(labels::PASSES_OVER)).unwrap_or_default()
    }

    /// The CSV that the plan takes back, or nothing.
    pub fn rolls_back(&self) -> &str {
        self.metadata.annotation(labels::ROLLS_BACK)
    }

    /// Whether a later plan has taken over one of its Subscriptions.
    pub fn is_superseded(&self, all: &[Arc<Self>]) -> bool {
        let own = self.made_for();
        all.iter().any(|it| {
            it.spec.generation > self.spec.generation && it.made_for().keys().any(|uid| own.contains_key(uid))
        })
    }
}
