//! OperatorGroup: the namespaces that the operators of one namespace serve.

use std::collections::BTreeSet;

use crate::{Condition, Object, ObjectRef, labels, selector::Selector};

pub type OperatorGroup = Object<Spec, Status>;

model! {
    /// With neither target namespaces nor a selector, the group serves all namespaces.
    struct Spec {
        target_namespaces: Vec<String>,
        /// Selects target namespaces, unless they are listed.
        selector: Option<Selector>,
        /// Operators are installed with this account's rights.
        service_account_name: String,
        /// Keeps the annotation `olm.providedAPIs` as it is written.
        #[serde(rename = "staticProvidedAPIs")]
        static_provided_apis: bool,
        /// `Default`, or `TechPreviewUnsafeFailForward` to let an upgrade replace a failed version.
        upgrade_strategy: String,
    }

    struct Status {
        /// The target namespaces; one empty string means all.
        namespaces: Vec<String>,
        service_account_ref: Option<ObjectRef>,
        last_updated: String,
        conditions: Vec<Condition>,
    }
}

impl OperatorGroup {
    pub fn is_global(&self) -> bool {
        self.status.namespaces == [""]
    }

    pub fn targets(&self, namespace: &str) -> bool {
        self.is_global() || self.status.namespaces.iter().any(|target| target == namespace)
    }

    pub fn fails_forward(&self) -> bool {
        self.spec.upgrade_strategy == "TechPreviewUnsafeFailForward"
    }

    pub fn provided_apis(&self) -> BTreeSet<String> {
        let listed = self.metadata.annotation(labels::PROVIDED_APIS).split(',').map(str::trim);
        listed.filter(|api| !api.is_empty()).map(String::from).collect()
    }

    /// Whether the two groups' targets, each with the group's own namespace, overlap.
    pub fn intersects(&self, other: &Self) -> bool {
        let mut own = self.status.namespaces.iter().chain([&self.metadata.namespace]);
        self.is_global() || own.any(|namespace| other.targets(namespace) || *namespace == other.metadata.namespace)
    }
}
