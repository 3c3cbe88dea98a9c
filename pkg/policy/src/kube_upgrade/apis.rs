//! Finds the uses of APIs that Kubernetes removes: in manifests, in `nativeAPIs`, and in the rules of roles and webhooks.

use olm_api::{Json, json, kind, rbac::Rule};
use olm_render::removed_apis::{self, Removal};
use serde_json::Value;

use super::{Evidence, Findings, Upgrade};

pub(super) fn examine(evidence: Evidence, upgrade: &Upgrade, findings: &mut Findings) {
    for object in evidence.manifests() {
        note_use("it ships", object.text("/apiVersion"), object.text("/kind"), upgrade, findings);
    }
    for api in evidence.csv.iter().flat_map(|csv| &csv.spec.native_apis) {
        note_use("it requires", &kind::api_version(&api.group, &api.version), &api.kind, upgrade, findings);
    }

    let rights = role_rules(evidence);
    let intercepted = webhook_rules(evidence);

    for removal in removed_apis::all().filter(|removal| is_news(removal, upgrade)) {
        let Removal { api_version, minor, .. } = removal;
        let resource = removal.resource();

        if has_rights_only_to(&removal, &rights) {
            let group = removal.group();
            findings.faults.insert(format!("it asks for rights to {resource} in {group}, which 1.{minor} removes"));
        }
        if intercepts_only(&removal, &intercepted, upgrade) {
            let fault = format!("a webhook is for {resource} only in {api_version}, which 1.{minor} removes");
            findings.faults.insert(fault);
        }
    }
}

fn note_use(how: &str, api_version: &str, kind: &str, upgrade: &Upgrade, findings: &mut Findings) {
    match removed_apis::find(api_version, kind) {
        Some(Removal { minor, .. }) if minor <= upgrade.to.minor => {
            findings.faults.insert(format!("{how} {kind} in {api_version}, which 1.{minor} removes"));
        }
        None if removed_apis::is_built_in_prerelease(api_version) && upgrade.to.minor != upgrade.from.minor => {
            findings
                .doubts
                .insert(format!("{how} {kind} in {api_version}, a prerelease whose last release is unknown"));
        }
        _ => {}
    }
}

/// Whether it is this upgrade that removes an API. Many operators keep rules for APIs that went long ago, and one that
/// runs without such an API has shown that it can.
fn is_news(removal: &Removal, upgrade: &Upgrade) -> bool {
    removal.minor == upgrade.to.minor || (upgrade.from.minor < removal.minor && removal.minor < upgrade.to.minor)
}

fn role_rules(evidence: Evidence) -> Vec<Rule> {
    let mut rules = Vec::new();

    if let Some(csv) = evidence.csv {
        let strategy = &csv.spec.install.spec;
        let permissions = strategy.permissions.iter().chain(&strategy.cluster_permissions);
        rules.extend(permissions.flat_map(|permission| permission.rules.clone()));
    }
    for role in evidence.manifests().filter(|object| matches!(object.text("/kind"), "Role" | "ClusterRole")) {
        rules.extend(role.list("/rules").iter().filter_map(|rule| json::decode(rule).ok()));
    }
    rules
}

/// A rule names no version, so it tells only if the whole resource leaves its group. An operator that has the same
/// resource in another group too is taken to use whichever the cluster serves.
fn has_rights_only_to(removal: &Removal, rules: &[Rule]) -> bool {
    let resource = removal.resource();
    let is_gone = |group: &str| {
        removed_apis::all().any(|other| {
            other.is_last_version()
                && other.group() == group
                && other.kind == removal.kind
                && other.minor <= removal.minor
        })
    };

    let naming = rules.iter().filter(|rule| rule.resources.contains(&resource));
    let groups: Vec<&str> = naming.flat_map(|rule| &rule.api_groups).map(String::as_str).collect();

    removal.is_last_version() && groups.contains(&removal.group()) && groups.into_iter().all(is_gone)
}

fn webhook_rules<'a>(evidence: Evidence<'a>) -> Vec<&'a Value> {
    let defined = evidence.csv.into_iter().flat_map(|csv| &csv.spec.webhookdefinitions);
    let configurations = evidence.manifests().filter(|object| object.text("/kind").ends_with("WebhookConfiguration"));
    let shipped = configurations.flat_map(|configuration| configuration.list("/webhooks"));

    defined.flat_map(|webhook| &webhook.rules).chain(shipped.flat_map(|webhook| webhook.list("/rules"))).collect()
}

/// Whether the webhooks would no longer be called for a resource, since they name only versions of it that are gone.
fn intercepts_only(removal: &Removal, rules: &[&Value], upgrade: &Upgrade) -> bool {
    let resource = removal.resource();
    let mut api_versions = Vec::new();

    for rule in rules.iter().filter(|rule| rule.list("/resources").iter().any(|named| *named == *resource)) {
        for group in rule.list("/apiGroups") {
            let versions = rule.list("/apiVersions").iter();
            api_versions.extend(versions.map(|version| kind::api_version(group.text(""), version.text(""))));
        }
    }

    let is_gone = |api_version: &String| {
        removed_apis::find(api_version, removal.kind).is_some_and(|other| other.minor <= upgrade.to.minor)
    };
    api_versions.iter().any(|named| named == removal.api_version) && api_versions.iter().all(is_gone)
}
