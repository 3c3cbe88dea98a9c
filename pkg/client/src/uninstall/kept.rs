//! Finds the objects of a chart that outlive its extension. Those may be of any kind.

use futures::future::join_all;
use olm_api::{ClusterExtension, Json, Kind, Meta, extension::OWNER_NAME, kind};
use olm_policy::{extension::hooks, removal};
use serde_json::Value;

use crate::Session;

/// Why an object of an extension stays after the uninstall. `None` if the daemon deletes it.
pub(super) fn reason_to_stay(kind: &Kind, object: &Meta) -> Option<&'static str> {
    if removal::asks_to_be_kept(object) {
        Some("which has the annotation helm.sh/resource-policy: keep")
    } else if hooks::is_hook(object) && !hooks::is_disposable(&kind.kind) {
        Some("which a hook made, and which may hold data")
    } else {
        None
    }
}

impl Session {
    /// Describes each of them but the CRDs. Those that the user may not list are left out.
    pub(super) async fn kept_objects(&self, extension: &ClusterExtension) -> Vec<String> {
        let selector = format!("{OWNER_NAME}={}", extension.owner_labels().remove(OWNER_NAME).unwrap_or_default());

        let mut kinds = self.listable_kinds().await;
        kinds.retain(|listed| *listed != kind::CRD);
        let lists = join_all(kinds.iter().map(|kind| self.client.list(kind, "", &selector))).await;

        let mut kept = Vec::new();
        for (kind, objects) in kinds.iter().zip(lists) {
            for object in objects.unwrap_or_default().iter().map(Meta::of) {
                if let Some(reason) = reason_to_stay(kind, &object) {
                    kept.push(format!("{} {}, {reason}", kind.kind, object.key()));
                }
            }
        }
        kept.sort();
        kept
    }

    /// The kinds that can be both listed and deleted, each in its preferred version.
    async fn listable_kinds(&self) -> Vec<Kind> {
        let groups: Value = self.client.get_path("/apis").await.unwrap_or_default();
        let mut api_versions = vec!["v1"];
        api_versions.extend(groups.list("/groups").iter().map(|group| group.text("/preferredVersion/groupVersion")));

        join_all(api_versions.into_iter().map(|api_version| self.listable_kinds_of(api_version))).await.concat()
    }

    async fn listable_kinds_of(&self, api_version: &str) -> Vec<Kind> {
        let document: Value = self.client.get_path(&kind::discovery_path(api_version)).await.unwrap_or_default();
        let mut kinds = Vec::new();

        for resource in document.list("/resources") {
            let allows = |verb: &&str| resource.list("/verbs").iter().any(|allowed| allowed == verb);

            // Events are many, and no chart has any.
            if ["list", "delete"].iter().all(allows) && resource["kind"] != "Event" {
                kinds.push(Kind {
                    api_version: api_version.to_owned().into(),
                    kind: resource.text("/kind").to_owned().into(),
                    plural: resource.text("/name").to_owned().into(),
                    namespaced: resource["namespaced"] == true,
                });
            }
        }
        kinds
    }
}
