//! InstallPlan: the objects that one resolution of a namespace asks for.

use crate::{Condition, Object, ObjectRef};

pub type InstallPlan = Object<Spec, Status>;

pub const REQUIRES_APPROVAL: &str = "RequiresApproval";
pub const INSTALLING: &str = "Installing";
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";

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
