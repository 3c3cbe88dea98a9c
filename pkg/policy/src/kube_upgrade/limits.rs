//! Compares a version of Kubernetes with those that a bundle or a chart says it supports.

use olm_api::{Json, field, json, labels};
use olm_catalog::{Range, Version, lenient_version};
use serde_json::Value;

use super::{Evidence, Findings};

/// The annotation by which operatorhub.io learns a CSV's maximum.
const MAX_KUBERNETES: &str = "operatorhub.io/ui-metadata-max-k8s-version";
/// The property by which OpenShift learns it. It is the only maximum that most bundles have.
const MAX_OPENSHIFT: &str = "olm.maxOpenShiftVersion";
/// The annotation in which a CSV's author lists properties.
const STATED_PROPERTIES: &str = "olm.properties";

/// OpenShift 4.N is built on Kubernetes 1.(N + 13), from 4.3 on.
const OPENSHIFT_LAG: u64 = 13;

pub(super) fn examine(evidence: Evidence, target: &Version, findings: &mut Findings) {
    if let Some(range) = evidence.kube_version.filter(|range| !range.trim().is_empty()) {
        match Range::masterminds(range) {
            Ok(parsed) if parsed.contains(target) => {}
            Ok(_) => {
                findings.faults.insert(format!("its kubeVersion is {range}"));
            }
            Err(_) => note_unreadable("kubeVersion", range, findings),
        }
    }

    for value in openshift_maximums(evidence) {
        let stated = json::scalar_text(&value);

        match kubernetes_minor_of(&value) {
            Some(minor) if minor >= target.minor => {}
            Some(minor) => {
                findings.faults.insert(format!("its {MAX_OPENSHIFT} means Kubernetes 1.{minor} at most"));
            }
            None => note_unreadable(MAX_OPENSHIFT, &stated, findings),
        }
    }

    let Some(csv) = evidence.csv else { return };

    let maximum = csv.metadata.annotation(MAX_KUBERNETES);
    match lenient_version(maximum) {
        Some(parsed) if (parsed.major, parsed.minor) < (target.major, target.minor) => {
            findings.faults.insert(format!("it declares Kubernetes {maximum} as its maximum"));
        }
        None if !maximum.is_empty() => note_unreadable(MAX_KUBERNETES, maximum, findings),
        _ => {}
    }

    let minimum = field::text(&csv.spec.min_kube_version);
    if lenient_version(minimum).is_some_and(|parsed| parsed > *target) {
        findings.faults.insert(format!("it needs Kubernetes {minimum} or later"));
    }
}

fn note_unreadable(field: &str, text: &str, findings: &mut Findings) {
    findings.doubts.insert(format!("its {field}, {text:?}, cannot be read"));
}

fn openshift_maximums(evidence: Evidence) -> Vec<Value> {
    let mut texts = vec![evidence.properties];
    if let Some(csv) = evidence.csv {
        texts.extend([labels::PROPERTIES, STATED_PROPERTIES].map(|key| csv.metadata.annotation(key)));
    }

    let mut maximums = Vec::new();
    for document in texts.into_iter().filter_map(|text| serde_json::from_str::<Value>(text).ok()) {
        // An author writes a bare list, and OLM one under a key.
        let properties = document.list("").iter().chain(document.list("/properties"));
        maximums.extend(properties.filter(|entry| entry["type"] == MAX_OPENSHIFT).map(|entry| entry["value"].clone()));
    }
    maximums
}

fn kubernetes_minor_of(openshift: &Value) -> Option<u64> {
    let version = lenient_version(&json::scalar_text(openshift)).filter(|version| version.major == 4)?;

    // Catalogs have it as a number too, and then 4.10 and 4.20 have lost their zero. The property is newer than 4.2.
    let minor = if openshift.is_number() && version.minor <= 2 { version.minor * 10 } else { version.minor };
    minor.checked_add(OPENSHIFT_LAG)
}
