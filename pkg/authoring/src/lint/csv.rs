//! The checks on a ClusterServiceVersion.

use olm_api::{Csv, Json, StringMap, field, json, kind, meta::is_dns_label};
use olm_catalog::{
    Content, Release, Version,
    bundle::{crd_versions, is_crd},
};
use olm_registry::Reference;
use olm_render::serving;
use serde_json::{Value, json};

use super::{Findings, annotations, deployments};

/// A CSV's name is used as the value of labels.
const MAX_NAME: usize = 63;
const FIX_TYPE: &str = "give that field the type that is expected";

/// `objects` are all the manifests of the bundle.
pub(super) fn check(findings: &mut Findings, objects: &[&Value], package: &str) {
    let Some(csv) = decode(findings) else {
        return;
    };

    check_name(findings, "/metadata/name", &csv.metadata.name);
    check_name(findings, "/spec/replaces", field::text(&csv.spec.replaces));
    check_version(findings, &csv, package);
    check_min_kube_version(findings, field::text(&csv.spec.min_kube_version));

    if csv.spec.display_name.is_none() {
        findings.error("/spec", "displayName is empty", "set it");
    }

    check_install(findings, &csv);
    deployments::check(findings, &csv);
    check_owned_crds(findings, &csv, objects);
    check_webhooks(findings, &csv);
    check_related_images(findings);
    annotations::check(findings, &csv);
}

/// A field of the wrong type is reported and then left out, so that it hides no other problem.
fn decode(findings: &mut Findings) -> Option<Csv> {
    let manifest = findings.object();
    let mut readable = manifest.clone();

    for section in ["metadata", "spec"] {
        let Some(fields) = manifest[section].as_object() else {
            continue;
        };
        for (key, value) in fields {
            let only_this_field = json!({"kind": kind::CSV.kind, section: {key: value}});
            if let Err(cause) = Content::new(vec![only_this_field]) {
                let cause = format!("{section}.{key}: {}", without_subject(&cause));
                findings.error(&format!("/{section}/{key}"), cause, FIX_TYPE);
                readable.slot(&[section]).unset(key);
            } else if section == "spec"
                && let Some(cause) = description_fault(key, value)
            {
                findings.error(&format!("/spec/{key}"), format!("spec.{key}: {cause}"), FIX_TYPE);
            }
        }
    }

    match Content::new(vec![readable]) {
        Ok(content) => Some(content.csv),
        Err(cause) => {
            findings.error("", cause, FIX_TYPE);
            None
        }
    }
}

/// Installing passes over the fields that only describe an operator, but the API server still checks their types.
fn description_fault(key: &str, value: &Value) -> Option<serde_json::Error> {
    match key {
        _ if value.is_null() => None,
        "description" | "maturity" => json::decode::<String>(value).err(),
        "keywords" => json::decode::<Vec<String>>(value).err(),
        "provider" => json::decode::<StringMap>(value).err(),
        "icon" | "links" | "maintainers" | "nativeAPIs" | "relatedImages" => {
            json::decode::<Vec<StringMap>>(value).err()
        }
        _ => None,
    }
}

/// A decoding error starts by naming the CSV, where the field's name is of more use.
fn without_subject(message: &str) -> &str {
    message.split_once(": ").map_or(message, |(_subject, cause)| cause)
}

fn check_name(findings: &mut Findings, pointer: &str, name: &str) {
    let is_valid = name.len() <= MAX_NAME && name.split('.').all(is_dns_label);
    if !name.is_empty() && !is_valid {
        let fix = "use at most 63 lower-case letters, digits, dots and dashes";
        findings.error(pointer, format!("{name:?} is no valid name"), fix);
    }
}

fn check_version(findings: &mut Findings, csv: &Csv, package: &str) {
    let version = field::text(&csv.spec.version);
    let Ok(version) = version.parse::<Version>() else {
        return findings.error("/spec/version", format!("{version:?} is no semantic version"), "write it like 1.2.3");
    };

    let release = json::scalar_text(&findings.object()["spec"]["release"]);
    if release.is_empty() {
        return;
    }

    match release.parse::<Release>().map(|release| release.bundle_name(package, &version)) {
        Ok(fixed_name) if fixed_name == csv.metadata.name => {}
        Ok(fixed_name) => {
            let fix = format!("name it {fixed_name}");
            findings.error("/spec/release", "a bundle with a release has a fixed name", &fix);
        }
        Err(error) => findings.error("/spec/release", error.to_string(), "write it like 1 or 2.beta"),
    }
}

fn check_min_kube_version(findings: &mut Findings, version: &str) {
    if version.is_empty() {
        findings.warn("/spec", "minKubeVersion is not set", "state the oldest Kubernetes that the operator runs on");
    } else if version.parse::<Version>().is_err() {
        findings.error("/spec/minKubeVersion", format!("{version:?} is no semantic version"), "write it like 1.30.0");
    }
}

fn check_install(findings: &mut Findings, csv: &Csv) {
    if !csv.spec.install_modes.iter().any(|mode| mode.supported) {
        let fix = "set supported: true on one, such as AllNamespaces";
        findings.error("/spec/installModes", "no install mode is supported", fix);
    }

    if let Some(fault) = csv.spec.strategy_error() {
        findings.error("/spec/install", fault, "use strategy deployment, with complete rules");
    }
}

fn check_owned_crds(findings: &mut Findings, csv: &Csv, objects: &[&Value]) {
    const POINTER: &str = "/spec/customresourcedefinitions/owned";

    for owned in &csv.spec.customresourcedefinitions.owned {
        let mut shipped = objects.to_vec();
        shipped.retain(|object| is_crd(object) && object.text("/metadata/name") == owned.name);

        if let Some(crd) = shipped.first() {
            let kind = crd.text("/spec/names/kind");
            if kind != owned.kind {
                let cause = format!("CRD {} has kind {kind}, not {:?}", owned.name, owned.kind);
                findings.error(POINTER, cause, &format!("write kind: {kind}"));
            }
        }

        if !shipped.iter().any(|crd| crd_versions(crd).contains(&owned.version.as_str())) {
            let cause = format!("version {:?} of CRD {} is not in the bundle", owned.version, owned.name);
            findings.error(POINTER, cause, "add its manifest, or stop owning it");
        }
    }
}

fn check_webhooks(findings: &mut Findings, csv: &Csv) {
    let spec = &csv.spec;
    let mut report = |fault: String| {
        findings.error("/spec/webhookdefinitions", fault, "change the definition, or the install modes");
    };

    for webhook in &spec.webhookdefinitions {
        if !webhook.conversion_crds.is_empty()
            && let Some(fault) = serving::conversion_fault(spec, webhook)
        {
            report(fault);
        }
    }

    if let Some(fault) = serving::webhook_fault(spec) {
        report(fault.into());
    }

    for webhook in &spec.webhookdefinitions {
        if !spec.install.spec.deployments.iter().any(|deployment| deployment.name == webhook.deployment_name) {
            report(format!("the CSV has no Deployment {:?}", webhook.deployment_name));
        }
    }
}

fn check_related_images(findings: &mut Findings) {
    for related in findings.object().list("/spec/relatedImages") {
        if let Err(error) = related.text("/image").parse::<Reference>() {
            findings.error("/spec/relatedImages", error.message, "write it like registry.example.com/name:tag");
        }
    }
}
