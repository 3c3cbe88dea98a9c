//! Deletes the aggregating ClusterRoles that Kubernetes creates again after the daemon has deleted them.
//!
//! Kubernetes applies an aggregating role's rules whenever one of its parts changes, and an apply creates what is
//! missing. The daemon deletes such a role before its own parts, but another owner's part may go just before it. The
//! role then comes back with no labels, and nothing else would ever remove it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use olm_api::{Meta, kind, labels, rbac::Role};
use olm_runtime::{Client, Store};
use parking_lot::Mutex;

/// How long after a deletion a role of the same name can be its revival.
const REVIVAL_WINDOW: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Watches for revived roles from now on.
pub fn delete_when_seen(cluster_roles: &Store<Role>, client: Client) {
    let deletions = Mutex::new(RecentDeletions::default());

    cluster_roles.on_change(move |change| {
        if let Some(role) = deletions.lock().revived(change.old, change.new, Instant::now()) {
            tokio::spawn(delete(client.clone(), role.metadata.clone()));
        }
    });
}

async fn delete(client: Client, role: Meta) {
    while client.delete(&kind::CLUSTER_ROLE, &role).await.is_err_and(|error| error.is_transient()) {
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

/// When each of the daemon's aggregating roles was deleted, by name.
#[derive(Default)]
struct RecentDeletions(HashMap<String, Instant>);

impl RecentDeletions {
    /// Takes note of a change to a ClusterRole. Returns the new role, if it is a revival.
    fn revived<'a>(&mut self, old: Option<&Role>, new: Option<&'a Role>, now: Instant) -> Option<&'a Role> {
        self.0.retain(|_, deleted_at| now.duration_since(*deleted_at) < REVIVAL_WINDOW);

        if let Some(old) = old {
            let is_gone = new.is_none_or(|new| new.metadata.uid != old.metadata.uid);
            let is_managed = old.metadata.label(labels::MANAGED) == "true";

            if is_gone && is_managed && old.aggregation_rule.is_object() {
                self.0.insert(old.metadata.name.clone(), now);
            }
        }

        let new = new?;
        let was_deleted = self.0.remove(&new.metadata.name).is_some();
        let has_only_rules =
            new.metadata.labels.is_empty() && new.metadata.annotations.is_empty() && new.aggregation_rule.is_null();

        if was_deleted && has_only_rules { Some(new) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn aggregating(uid: &str) -> Role {
        let metadata = json!({"name": "view", "uid": uid, "labels": labels::managed()});
        serde_json::from_value(json!({"metadata": metadata, "aggregationRule": {}})).unwrap()
    }

    fn bare(uid: &str) -> Role {
        serde_json::from_value(json!({"metadata": {"name": "view", "uid": uid}})).unwrap()
    }

    #[test]
    fn only_a_bare_role_that_soon_follows_a_managed_one_is_a_revival() {
        let cases = [
            ("it comes back bare", aggregating("1"), bare("2"), 1, true),
            ("the daemon creates it again", aggregating("1"), aggregating("2"), 1, false),
            ("an admin creates it later", aggregating("1"), bare("2"), 60, false),
            ("it was never the daemon's", bare("1"), bare("2"), 1, false),
        ];

        for (case, deleted, created, seconds_later, is_revival) in cases {
            let mut deletions = RecentDeletions::default();
            let start = Instant::now();
            assert!(deletions.revived(Some(&deleted), None, start).is_none(), "{case}");

            let later = start + Duration::from_secs(seconds_later);
            assert_eq!(deletions.revived(None, Some(&created), later).is_some(), is_revival, "{case}");
        }
    }
}
