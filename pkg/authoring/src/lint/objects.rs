//! The checks on each object of a bundle. A CSV has more of its own.

use std::collections::BTreeSet;

use olm_api::{Json, json, meta::is_dns_label};
use olm_catalog::bundle::{is_crd, is_csv};
use olm_render::steps;
use serde_json::Value;

use super::Findings;

/// The SecurityContextConstraints that OpenShift ships, which a whole cluster depends on.
const DEFAULT_CONSTRAINTS: [&str; 8] =
    ["privileged", "restricted", "anyuid", "hostaccess", "hostmount-anyuid", "hostnetwork", "node-exporter", "nonroot"];
const HARMLESS_VERBS: [&str; 4] = ["get", "list", "watch", "use"];

/// `earlier` are the bundle's objects before this one, and `csv` is its CSV if it has one.
pub(super) fn check(findings: &mut Findings, earlier: &[&Value], csv: Option<&Value>) {
    check_identity(findings, earlier);

    match findings.object().text("/kind") {
        "CustomResourceDefinition" => check_crd(findings, csv),
        "ServiceAccount" => check_service_account(findings, csv),
        "PodDisruptionBudget" => check_disruption_budget(findings),
        "PriorityClass" => check_priority_class(findings),
        _ => {}
    }

    for rule in findings.object().list("/rules") {
        check_rule(findings, rule);
    }
}

fn check_identity(findings: &mut Findings, earlier: &[&Value]) {
    let object = findings.object();
    let kind = object.text("/kind");
    let name = object.text("/metadata/name");

    for field in ["apiVersion", "kind", "metadata.name"] {
        let pointer = format!("/{}", field.replace('.', "/"));
        if object.text(&pointer).is_empty() {
            findings.error(&pointer, format!("{field} is empty"), "set it");
        }
    }

    let may_be_shipped = steps::allowed(kind).is_some() && kind != "Subscription";
    if !kind.is_empty() && !may_be_shipped {
        let fix = "remove it, and have the operator create it";
        findings.error("/kind", format!("a bundle may not hold a {kind}"), fix);
    }

    // A second CSV is one too many, whatever its name.
    let clashes = |other: &&Value| other["kind"] == kind && (is_csv(other) || other.text("/metadata/name") == name);
    let Some(first) = earlier.iter().copied().find(clashes) else {
        return;
    };

    // Only one is installed, which does no harm if they are alike. Upstream's validator still refuses these two kinds.
    let cause = format!("the bundle has this {kind} twice");
    if first == object && !is_csv(object) && !is_crd(object) {
        findings.warn("/metadata/name", cause, "remove one");
    } else {
        findings.error("/metadata/name", cause, "remove one");
    }
}

fn check_crd(findings: &mut Findings, csv: Option<&Value>) {
    let crd = findings.object();
    let name = crd.text("/metadata/name");

    let proper_name = format!("{}.{}", crd.text("/spec/names/plural"), crd.text("/spec/group"));
    if name != proper_name {
        let cause = format!("CRD {name} is not named after its plural and group");
        findings.error("/metadata/name", cause, &format!("name it {proper_name}"));
    }

    if crd.text("/apiVersion").ends_with("v1beta1") {
        let cause = "Kubernetes no longer serves v1beta1 CRDs, and upstream OLM does not convert them";
        findings.warn("/apiVersion", cause, "move to apiextensions.k8s.io/v1");
    } else {
        check_v1_crd(findings);
    }

    check_version_names(findings);
    check_conversion(findings);

    if let Some(csv) = csv
        && !csv.list("/spec/customresourcedefinitions/owned").iter().any(|owned| owned["name"] == name)
    {
        let fix = "list it under spec.customresourcedefinitions.owned, or remove it";
        findings.error("/metadata/name", format!("the CSV does not own CRD {name}"), fix);
    }
}

fn check_version_names(findings: &mut Findings) {
    let mut seen = BTreeSet::new();
    for version in findings.object().list("/spec/versions") {
        let name = version.text("/name");
        if !is_dns_label(name) {
            findings.error("/spec/versions", format!("{name:?} is no name for a version"), "write it like v1beta1");
        } else if !seen.insert(name) {
            findings.error("/spec/versions", format!("version {name} is listed twice"), "remove one");
        }
    }
}

fn check_conversion(findings: &mut Findings) {
    const POINTER: &str = "/spec/conversion";

    let crd = findings.object();
    let conversion = &crd["spec"]["conversion"];
    match conversion.text("/strategy") {
        "Webhook" => {}
        "" | "None" => return,
        other => return findings.error(POINTER, format!("{other:?} is no strategy"), "use None or Webhook"),
    }

    // In v1beta1 these fields lie elsewhere, and the review versions have a default.
    if crd.text("/apiVersion").ends_with("v1beta1") {
        return;
    }

    let webhook = &conversion["webhook"];
    if !webhook.list("/conversionReviewVersions").iter().any(|version| is_one_of(version, &["v1", "v1beta1"])) {
        let cause = "the conversion webhook lists no review version that Kubernetes knows";
        findings.error(POINTER, cause, "set webhook.conversionReviewVersions to [v1]");
    }
    if webhook["clientConfig"]["service"].is_null() == webhook["clientConfig"]["url"].is_null() {
        let cause = "the conversion webhook needs either a Service or a URL";
        findings.error(POINTER, cause, "set webhook.clientConfig.service");
    }
}

fn check_v1_crd(findings: &mut Findings) {
    let crd = findings.object();
    if !matches!(crd.text("/spec/scope"), "Namespaced" | "Cluster") {
        findings.error("/spec/scope", "the scope is unknown", "set it to Namespaced or Cluster");
    }

    let versions = crd.list("/spec/versions");
    if versions.iter().filter(|version| version["storage"] == true).count() != 1 {
        findings.error("/spec/versions", "a CRD has exactly one storage version", "set storage: true on one");
    } else if versions.iter().any(|version| !version["schema"]["openAPIV3Schema"].is_object()) {
        findings.error("/spec/versions", "a version has no schema", "give each an openAPIV3Schema");
    }
}

fn check_service_account(findings: &mut Findings, csv: Option<&Value>) {
    let Some(csv) = csv else {
        return;
    };
    let name = findings.object().text("/metadata/name");

    let deployments = csv.list("/spec/install/spec/deployments");
    if deployments.iter().any(|deployment| deployment.text("/spec/template/spec/serviceAccountName") == name) {
        let cause = format!("OLM makes ServiceAccount {name} itself, for the CSV's Deployment");
        findings.error("/metadata/name", cause, "remove this manifest");
    }
}

fn check_disruption_budget(findings: &mut Findings) {
    let spec = &findings.object()["spec"];
    let max_unavailable = json::scalar_text(&spec["maxUnavailable"]);

    if max_unavailable == "0" || max_unavailable == "0%" || spec["minAvailable"] == "100%" {
        let cause = "this budget would keep a node from ever being drained";
        findings.error("/spec", cause, "allow at least one pod to be unavailable");
    }
}

fn check_priority_class(findings: &mut Findings) {
    if findings.object()["globalDefault"] == true {
        findings.error("/globalDefault", "this would change the priority of every pod", "set it to false");
    }
}

fn check_rule(findings: &mut Findings, rule: &Value) {
    let names_a_default = rule.list("/resourceNames").iter().any(|name| is_one_of(name, &DEFAULT_CONSTRAINTS));
    if names_a_default && lets_write(rule, "securitycontextconstraints") {
        findings.error("/rules", "this role can alter a default SecurityContextConstraints", "grant only the verb use");
    }

    if lets_write(rule, "poddisruptionbudgets") {
        let cause = "this role can write PodDisruptionBudgets, which can block upgrades of the cluster";
        findings.warn("/rules", cause, "drop the right if it is not needed");
    }
}

fn lets_write(rule: &Value, resource: &str) -> bool {
    let names_resource = rule.list("/resources").iter().any(|named| named == resource);
    names_resource && rule.list("/verbs").iter().any(|verb| !is_one_of(verb, &HARMLESS_VERBS))
}

fn is_one_of(value: &Value, texts: &[&str]) -> bool {
    value.as_str().is_some_and(|text| texts.contains(&text))
}
