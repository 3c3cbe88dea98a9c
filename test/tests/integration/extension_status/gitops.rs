//! What Flux and Argo CD see of an object before the daemon has.

use std::collections::BTreeSet;

use olm_api::{Json, kind::*};
use serde_json::{Value, json};

use crate::support::clusters::shared_cluster;
use crate::support::extensions::{self, uninstall};

#[test]
fn a_new_extension_is_not_current_from_its_first_moment() {
    let cluster = shared_cluster();
    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": "xnew"}});

    let created = cluster.apply(&CLUSTER_EXTENSION, "xnew", json!({"spec": {"source": source}}));
    assert_eq!(created["metadata"]["generation"], 1);
    assert_eq!(created["status"], json!({"observedGeneration": 0}));

    // It selects a catalog that is yet to be applied, which Flux must wait for and not give up on.
    extensions::apply(cluster, "xnew", json!({}), json!({"namespace": null}));
    let extension = super::wait_state(cluster, "xnew", "Reconciling", "CatalogUnavailable");
    assert_eq!(extension["status"]["observedGeneration"], extension["metadata"]["generation"]);

    uninstall(cluster, "xnew");
}

#[test]
fn argo_cd_has_a_check_for_exactly_the_kinds_that_report_their_readiness() {
    let patch = include_bytes!("../../../../deploy/argocd/health.yaml");
    let mut patch = olm_catalog::document::all("health.yaml", &patch[..]).unwrap().remove(0);
    let checked: BTreeSet<String> = patch["data"].fields().keys().cloned().collect();

    let has_default_status = |version: &Value| {
        version["schema"]["openAPIV3Schema"]["properties"]["status"]["default"]["observedGeneration"] == 0
    };
    let key = |crd: &Value| {
        format!("resource.customizations.health.{}_{}", crd.text("/spec/group"), crd.text("/spec/names/kind"))
    };
    let crds = olm_api::crd::all();
    let reporting = crds.iter().filter(|crd| crd.list("/spec/versions").iter().all(has_default_status));

    assert_eq!(checked, reporting.map(key).collect());
}
