//! What installing a bundle changes, in words, with new rights first.

mod rights;
mod risks;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_api::{Csv, Json, builtin::Crd, installplan::Change};
use olm_catalog::{
    Content,
    bundle::{crd_versions, is_crd},
};
use serde_json::Value;

pub use self::{
    rights::{Grant, describe_rule, grants, rules},
    risks::Risk,
};

pub const CLUSTER_RIGHTS: &str = "Cluster-wide rights";
pub const RIGHTS: &str = "Rights";
pub const CRDS: &str = "CRDs";
pub const WEBHOOKS: &str = "Webhooks";
pub const OBJECTS: &str = "Objects";
pub const IMAGES: &str = "Images";
pub const RELATED_IMAGES: &str = "Related images";
/// The topics, in the order in which they are shown.
pub const TOPICS: [&str; 7] = [CLUSTER_RIGHTS, RIGHTS, CRDS, WEBHOOKS, OBJECTS, IMAGES, RELATED_IMAGES];

/// A summary is stored in a plan, so the number and the length of its lines are limited.
const MAX_LINES: usize = 200;
const MAX_LINE_LENGTH: usize = 1000;

fn change(topic: &str, text: String) -> Change {
    Change { topic: topic.into(), text }
}

/// The changes that one bundle brings.
///
/// `old` is the CSV that it replaces, `is_global` says whether it will watch all namespaces, and `live_crd` finds a CRD
/// of the cluster by name.
pub fn of_bundle(
    new: &Content,
    old: Option<&Csv>,
    is_global: bool,
    live_crd: impl Fn(&str) -> Option<Arc<Crd>>,
) -> Vec<Change> {
    let mut changes = Vec::new();

    for grant in grants(new, old, is_global) {
        changes.push(change(grant.topic(), grant.text));
    }
    for crd in new.objects.iter().filter(|object| is_crd(object)) {
        let live = live_crd(crd.text("/metadata/name"));
        changes.push(change(CRDS, describe_crd(crd, live.as_deref())));
    }

    changes.extend(added_webhooks(&new.csv, old));
    changes.extend(changed_images(&new.csv, old));
    changes
}

fn describe_crd(new: &Value, live: Option<&Crd>) -> String {
    let name = new.text("/metadata/name");
    let served = served_versions(new);
    let Some(live) = live else {
        return format!("adds {name} ({})", served.join(", "));
    };

    let mut clauses = vec![format!("updates {name}")];
    for version in &served {
        if !live.serves(version) {
            clauses.push(format!("serving {version}"));
        }
    }
    for version in &live.spec.versions {
        if version.served && !served.contains(&version.name.as_str()) {
            clauses.push(format!("no longer serving {}", version.name));
        }
    }
    clauses.join(", ")
}

/// A version is served unless its entry says otherwise. A v1beta1 CRD may have a version without an entry.
pub fn served_versions(crd: &Value) -> Vec<&str> {
    let entries = crd.list("/spec/versions");
    let is_turned_off =
        |version: &str| entries.iter().any(|entry| entry["name"] == version && entry["served"] == false);

    crd_versions(crd).into_iter().filter(|version| !is_turned_off(version)).collect()
}

pub fn added_webhooks(new: &Csv, old: Option<&Csv>) -> Vec<Change> {
    let old_webhooks = old.map(|old| old.spec.webhookdefinitions.as_slice()).unwrap_or_default();
    let mut changes = Vec::new();

    for webhook in &new.spec.webhookdefinitions {
        if !old_webhooks.iter().any(|old| old.generate_name == webhook.generate_name) {
            changes.push(change(WEBHOOKS, format!("adds {} {}", webhook.type_, webhook.generate_name)));
        }
    }
    changes
}

pub fn changed_images(new: &Csv, old: Option<&Csv>) -> Vec<Change> {
    let old_images = old.map(images).unwrap_or_default();
    let mut changes = Vec::new();

    for (container, image) in images(new) {
        match old_images.get(&container) {
            Some(old_image) if *old_image == image => {}
            Some(old_image) => changes.push(change(IMAGES, format!("{old_image} -> {image}"))),
            None => changes.push(change(IMAGES, image.into())),
        }
    }
    changes
}

/// A CSV's images, keyed by `deployment/container`.
pub fn images(csv: &Csv) -> BTreeMap<String, &str> {
    let mut images = BTreeMap::new();

    for deployment in &csv.spec.install.spec.deployments {
        for pointer in ["/template/spec/initContainers", "/template/spec/containers"] {
            for container in deployment.spec.list(pointer) {
                images.insert(format!("{}/{}", deployment.name, container.text("/name")), container.text("/image"));
            }
        }
    }
    images
}

/// The changes of several bundles by topic, without repeats.
pub fn arrange(mut changes: Vec<Change>) -> Vec<Change> {
    let mut seen = BTreeSet::new();
    changes.retain(|change| seen.insert((change.topic.clone(), change.text.clone())));

    changes.sort_by_key(|change| TOPICS.iter().position(|topic| *topic == change.topic));
    changes
}

/// As [`arrange`], cut to what a plan can hold.
pub fn summary(changes: Vec<Change>) -> Vec<Change> {
    let mut lines = arrange(changes);
    let left_out = lines.len().saturating_sub(MAX_LINES);
    lines.truncate(MAX_LINES);

    for line in &mut lines {
        if line.text.len() > MAX_LINE_LENGTH {
            line.text = format!("{:.MAX_LINE_LENGTH$}…", line.text);
        }
    }

    if left_out > 0 {
        lines.push(change("More", format!("further changes that are not listed: {left_out}")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crd_is_described_by_the_versions_that_come_and_go() {
        let versions = json!([{"name": "v1", "served": false}, {"name": "v2", "served": true}]);
        let new = json!({"metadata": {"name": "easels"}, "spec": {"versions": versions}});
        let live: Crd = json::decode(&json!({"spec": {"versions": [{"name": "v1", "served": true}]}})).unwrap();

        assert_eq!(describe_crd(&new, None), "adds easels (v2)");
        assert_eq!(describe_crd(&new, Some(&live)), "updates easels, serving v2, no longer serving v1");
    }

    #[test]
    fn a_summary_puts_rights_first_and_counts_what_it_leaves_out() {
        let mut changes: Vec<_> = (0..MAX_LINES).map(|number| change(IMAGES, number.to_string())).collect();
        changes.push(change(RIGHTS, "x".repeat(1001)));

        let lines = summary(changes);

        assert_eq!(lines[0].text, "x".repeat(1000) + "…");
        assert_eq!(lines[MAX_LINES].text, "further changes that are not listed: 1");
    }
}
