//! ClusterServiceVersion (CSV): one version of an operator, and how to run it.

mod spec;
mod status;

use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use spec::*;
pub use status::*;

use crate::{Meta, crd::Derived, extension, field::is_default, impl_resource, labels};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Csv {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(Csv, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().finish()
}

impl Csv {
    /// Whether a ClusterExtension is taking over its operator.
    pub fn is_adopted(&self) -> bool {
        self.metadata.labels.contains_key(extension::ADOPTED)
    }

    /// Whether it is giving way to the CSV that it replaced.
    pub fn is_rolled_back(&self) -> bool {
        self.metadata.labels.contains_key(labels::ROLLED_BACK)
    }

    /// Whether this takes over from `other`. A rollback turns the edge between two CSVs around.
    pub fn replaces(&self, other: &Self) -> bool {
        if self.is_rolled_back() || self.metadata.name == other.metadata.name {
            return false;
        }
        self.spec.replaces_name(&other.metadata.name)
            || (other.is_rolled_back() && other.spec.replaces_name(&self.metadata.name))
    }

    /// Whether this only shows an operator of another namespace.
    pub fn is_copy(&self) -> bool {
        let operator_namespace = self.metadata.annotation(labels::GROUP_NAMESPACE);
        let runs_elsewhere = !operator_namespace.is_empty() && operator_namespace != self.metadata.namespace;

        runs_elsewhere
            || self.metadata.labels.contains_key(labels::COPIED_FROM)
            || self.status.reason == Some(Reason::Copied)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json;

    fn csv(name: &str, replaces: &str) -> Csv {
        json::decode(&json!({"metadata": {"name": name}, "spec": {"replaces": replaces}})).unwrap()
    }

    #[test]
    fn a_rollback_turns_the_edge_around() {
        let old = csv("etcd.v1", "");
        let mut new = csv("etcd.v2", "etcd.v1");
        assert!(new.replaces(&old));
        assert!(!old.replaces(&new));

        new.metadata.labels.insert(labels::ROLLED_BACK.into(), "true".into());
        assert!(!new.replaces(&old));
        assert!(old.replaces(&new));
    }

    #[test]
    fn a_csv_does_not_replace_itself() {
        let circular = csv("etcd.v1", "etcd.v1");
        assert!(!circular.replaces(&circular));
    }

    #[test]
    fn a_csv_keeps_the_fields_that_we_do_not_read() {
        let spec = json!({
            "icon": [{"mediatype": "image/png"}],
            "installModes": [{"type": "OwnNamespace", "supported": false}],
        });
        assert_eq!(json::of(&json::decode::<Spec>(&spec).unwrap()), spec);
    }
}
