//! What installing a bundle changes, in words, new rights first.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_api::{Csv, Json, builtin::Crd, installplan::Change, json, rbac::Rule};
use olm_catalog::{Content, bundle::crd_versions};
use serde_json::Value;

pub const CLUSTER_RIGHTS: &str = "Cluster-wide rights";
pub const RIGHTS: &str = "Rights";
const TOPICS: [&str; 5] = [CLUSTER_RIGHTS, RIGHTS, "CRDs", "Webhooks", "Images"];
/// The most lines of a summary, which is stored in a plan.
const MAX_LINES: usize = 200;

pub fn describe_rule(rule: &Rule) -> String {
    let verbs = if rule.verbs.iter().any(|it| it == "*") { "everything".into() } else { rule.verbs.join(", ") };
    let any = |list: &[String], all: &str| if list.iter().any(|it| it == "*") { all.into() } else { list.join(", ") };
    let mut text =
        format!("{verbs} on {}", any(&[&rule.resources[..], &rule.non_resource_urls].concat(), "all resources"));
    let groups: Vec<_> =
        rule.api_groups.iter().map(|it| if it.is_empty() { "core".into() } else { it.clone() }).collect();
    text.extend((!groups.is_empty()).then(|| format!(" ({})", any(&groups, "all groups"))));
    text.extend((!rule.resource_names.is_empty()).then(|| format!(" named {}", rule.resource_names.join(", "))));
    text
}

/// A CSV's rules, each with whether it holds across the cluster. An operator for all namespaces gets them all there.
pub fn rules(csv: &Csv, is_global: bool) -> Vec<(bool, &Rule)> {
    let strategy = &csv.spec.install.spec;
    let all = strategy
        .cluster_permissions
        .iter()
        .map(|it| (true, it))
        .chain(strategy.permissions.iter().map(|it| (is_global, it)));
    all.flat_map(|(wide, permission)| permission.rules.iter().map(move |rule| (wide, rule))).collect()
}

/// By Deployment and container.
fn images(csv: &Csv) -> BTreeMap<String, &str> {
    let deployments = csv.spec.install.spec.deployments.iter();
    let containers = deployments.flat_map(|it| {
        ["/template/spec/initContainers", "/template/spec/containers"]
            .into_iter()
            .flat_map(|list| it.spec.list(list))
            .map(|container| (&it.name, container))
    });
    containers.map(|(deployment, it)| (format!("{deployment}/{}", it.text("/name")), it.text("/image"))).collect()
}

fn of_crd(new: &Value, live: Option<&Crd>) -> String {
    let name = new.text("/metadata/name");
    let is_served =
        |version: &&str| new.list("/spec/versions").iter().all(|it| it["name"] != *version || it["served"] != false);
    let served: Vec<_> = crd_versions(new).into_iter().filter(is_served).collect();
    let Some(live) = live else { return format!("adds {name} ({})", served.join(", ")) };
    let added = served.iter().filter(|it| !live.serves(it)).map(|it| format!(", serving {it}"));
    let dropped = live.spec.versions.iter().filter(|it| it.served && !served.contains(&it.name.as_str()));
    format!(
        "updates {name}{}",
        added.chain(dropped.map(|it| format!(", no longer serving {}", it.name))).collect::<String>()
    )
}

/// `old` is the CSV that the bundle replaces, and `live_crd` finds a CRD of the cluster by name.
pub fn of_bundle(
    new: &Content,
    old: Option<&Csv>,
    is_global: bool,
    live_crd: impl Fn(&str) -> Option<Arc<Crd>>,
) -> Vec<Change> {
    let (mut all, held) = (Vec::new(), old.map(|it| rules(it, is_global)).unwrap_or_default());
    let mut add = |topic: &str, text: String| all.push(Change { topic: topic.into(), text });
    let topic = |wide: bool| if wide { CLUSTER_RIGHTS } else { RIGHTS };
    for (wide, rule) in rules(&new.csv, is_global) {
        let enough: Vec<_> = held.iter().filter(|(has_wide, _)| *has_wide || !wide).map(|(_, rule)| *rule).collect();
        if !rule.is_granted_by(&enough) {
            add(topic(wide), describe_rule(rule));
        }
    }
    for object in &new.objects {
        match object.text("/kind") {
            "CustomResourceDefinition" => {
                add("CRDs", of_crd(object, live_crd(object.text("/metadata/name")).as_deref()))
            }
            kind @ ("ClusterRoleBinding" | "RoleBinding") => {
                let role = &object["roleRef"];
                let shipped =
                    new.objects.iter().find(|it| it["kind"] == role["kind"] && it["metadata"]["name"] == role["name"]);
                let rules: Vec<Rule> = shipped.and_then(|it| json::decode(&it["rules"]).ok()).unwrap_or_default();
                let subjects: Vec<_> = object.list("/subjects").iter().map(|it| it.text("/name")).collect();
                let grants: String = rules.iter().map(|it| format!("; {}", describe_rule(it))).collect();
                add(
                    topic(kind != "RoleBinding"),
                    format!("binds {} {} to {}{grants}", role.text("/kind"), role.text("/name"), subjects.join(", ")),
                );
            }
            _ => {}
        }
    }
    let is_new = |hook: &&olm_api::csv::Webhook| {
        old.is_none_or(|old| old.spec.webhookdefinitions.iter().all(|it| it.generate_name != hook.generate_name))
    };
    new.csv
        .spec
        .webhookdefinitions
        .iter()
        .filter(is_new)
        .for_each(|hook| add("Webhooks", format!("adds {} {}", hook.type_, hook.generate_name)));
    let before = old.map(images).unwrap_or_default();
    for (place, image) in images(&new.csv) {
        match before.get(&place) {
            Some(old) if *old == image => {}
            Some(old) => add("Images", format!("{old} -> {image}")),
            None => add("Images", image.into()),
        }
    }
    all
}

/// The changes of several bundles by topic, without repeats.
pub fn arrange(mut all: Vec<Change>) -> Vec<Change> {
    let mut seen = BTreeSet::new();
    all.retain(|it| seen.insert((it.topic.clone(), it.text.clone())));
    all.sort_by_key(|it| TOPICS.iter().position(|topic| *topic == it.topic));
    all
}

/// As [`arrange`], cut to what a plan can hold.
pub fn summary(all: Vec<Change>) -> Vec<Change> {
    let mut all = arrange(all);
    let more = all.drain(MAX_LINES.min(all.len())..).count();
    all.iter_mut().filter(|it| it.text.len() > 1000).for_each(|it| it.text = format!("{:.1000}…", it.text));
    all.extend(
        (more > 0).then(|| Change { topic: "More".into(), text: format!("{more} further changes are not listed") }),
    );
    all
}
