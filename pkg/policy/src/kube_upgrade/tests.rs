use olm_api::{Csv, json, rbac::Rule};
use olm_catalog::Version;
use serde_json::{Value, json};

use super::{Evidence, Findings, Upgrade, examine};

#[derive(Debug, PartialEq)]
enum Verdict {
    Fit,
    Unfit,
    InDoubt,
}
use Verdict::*;

fn verdict(evidence: Evidence, from: u64, to: u64) -> Verdict {
    let upgrade = Upgrade { from: Version::new(1, from, 3), to: Version::new(1, to, 0) };
    let Findings { faults, doubts } = examine(evidence, &upgrade);

    match (faults.is_empty(), doubts.is_empty()) {
        (false, _) => Unfit,
        (true, false) => InDoubt,
        (true, true) => Fit,
    }
}

fn of_object(object: Value, from: u64, to: u64) -> Verdict {
    verdict(Evidence { objects: &[object], ..Evidence::default() }, from, to)
}

fn of_csv(csv: &Value, to: u64) -> Verdict {
    let csv: Csv = json::decode(csv).unwrap();
    verdict(Evidence { csv: Some(&csv), ..Evidence::default() }, 20, to)
}

#[test]
fn a_manifest_is_unfit_from_the_release_that_removes_its_api() {
    let cases = [
        ("policy/v1beta1", "PodDisruptionBudget", 24, Fit),
        ("policy/v1beta1", "PodDisruptionBudget", 25, Unfit),
        ("policy/v1beta1", "PodDisruptionBudget", 35, Unfit),
        ("policy/v1", "PodDisruptionBudget", 99, Fit),
        ("example.com/v1beta1", "Widget", 99, Fit),
        ("resource.k8s.io/v1alpha3", "DeviceClass", 24, InDoubt),
    ];

    for (api_version, kind, to, expected) in cases {
        assert_eq!(of_object(json!({"apiVersion": api_version, "kind": kind}), 23, to), expected, "{api_version} {to}");
    }

    let requiring = json!({"spec": {"nativeAPIs": [{"group": "batch", "version": "v1beta1", "kind": "CronJob"}]}});
    assert_eq!([of_csv(&requiring, 24), of_csv(&requiring, 25)], [Fit, Unfit]);
}

#[test]
fn a_roles_rule_counts_if_this_upgrade_takes_away_all_that_it_names() {
    let cases: [(&[&str], &str, u64, u64, Verdict); 7] = [
        (&["policy"], "podsecuritypolicies", 24, 25, Unfit),
        (&["policy", "extensions"], "podsecuritypolicies", 23, 26, Unfit),
        (&["policy"], "podsecuritypolicies", 25, 26, Fit),
        (&["policy"], "poddisruptionbudgets", 24, 25, Fit),
        (&["policy"], "*", 24, 25, Fit),
        (&["extensions"], "ingresses", 21, 22, Unfit),
        (&["extensions", "networking.k8s.io"], "ingresses", 21, 22, Fit),
    ];

    for (groups, resource, from, to, expected) in cases {
        let rules: Vec<Rule> = groups.iter().map(|group| Rule::new(group, resource, &["get"])).collect();
        assert_eq!(of_object(json!({"kind": "Role", "rules": rules}), from, to), expected, "{groups:?} {resource}");
    }
}

#[test]
fn a_webhooks_rule_counts_if_it_names_no_version_that_stays() {
    for (versions, expected) in [(json!(["v1beta1"]), Unfit), (json!(["v1beta1", "v1"]), Fit), (json!(["*"]), Fit)] {
        let rule = json!({"apiGroups": ["batch"], "apiVersions": versions, "resources": ["cronjobs"]});
        assert_eq!(of_csv(&json!({"spec": {"webhookdefinitions": [{"rules": [rule]}]}}), 25), expected, "{versions}");
    }
}

#[test]
fn a_declared_maximum_is_the_last_minor_version_that_fits() {
    let openshift = |value: Value| json!({"olm.properties": json!([{"type": "olm.maxOpenShiftVersion", "value": value}]).to_string()});
    let cases = [
        (json!({"operatorhub.io/ui-metadata-max-k8s-version": "1.21"}), 21),
        (openshift(json!("4.8")), 21),
        (openshift(json!(4.17)), 30),
        (openshift(json!(4.20)), 33),
    ];

    for (annotations, last) in cases {
        let csv = json!({"metadata": {"annotations": annotations}});
        assert_eq!([of_csv(&csv, last), of_csv(&csv, last + 1)], [Fit, Unfit], "{annotations}");
    }
    assert_eq!(of_csv(&json!({"metadata": {"annotations": openshift(json!("soon"))}}), 30), InDoubt);
}

#[test]
fn a_charts_kube_version_is_a_range() {
    let cases =
        [(">= 1.22.0-0", Fit), (">=1.22.0-0 <1.35.0-0", Unfit), ("1.30 - 1.35", Fit), ("", Fit), ("new", InDoubt)];

    for (range, expected) in cases {
        assert_eq!(verdict(Evidence { kube_version: Some(range), ..Evidence::default() }, 34, 35), expected, "{range}");
    }
}
