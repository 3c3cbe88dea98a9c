//! What a migration and a revert would create, and when they refuse.

use olm_api::{CatalogSource, ClusterExtension, OperatorGroup, Subscription, extension::ADOPTS, json, labels};
use serde_json::{Value, json};

use super::{
    selection::{Candidate, select},
    translation::{self, Origin},
};
use crate::{
    OlmApi,
    installed::{Installed, State},
    object,
    packages::Listed,
};

fn subscription(settings: &Value) -> Subscription {
    let mut spec = json!({"name": "db", "source": "main", "sourceNamespace": "olm"});
    json::merge(&mut spec, settings);
    object(json!({"spec": spec}))
}

fn install(subscription: &Subscription) -> Installed {
    Installed {
        namespace: "ns".into(),
        name: "my-db".into(),
        package: "db".into(),
        csv: Some("db.v1".into()),
        version: Some("1.0.0".into()),
        state: State::Ready,
        subscription: Some(subscription.clone()),
        ..Installed::default()
    }
}

fn group(targets: &[&str]) -> OperatorGroup {
    object(json!({"status": {"namespaces": targets}}))
}

#[test]
fn settings_are_translated_and_come_back_as_they_were() {
    let cases = [
        (json!({}), "/drift", json!("Ignore")),
        (json!({"drift": "Repair"}), "/drift", json!("Repair")),
        (json!({"channel": "beta"}), "/source/catalog/channels", json!(["beta"])),
        (json!({"version": "~1.0"}), "/source/catalog/version", json!("~1.0")),
        (json!({"installPlanApproval": "Manual"}), "/approval", json!("Manual")),
        (json!({"onFailure": "Rollback"}), "/onFailure", json!("Rollback")),
        (json!({"rollback": {"deadline": "9m"}}), "/rollback", json!({"deadline": "9m"})),
        (json!({"suspend": true}), "/suspend", json!(true)),
        (json!({"upgrades": {"minimumAge": "72h"}}), "/upgrades", json!({"minimumAge": "72h"})),
        (json!({"rejectedCSVs": ["db.v2"]}), "/rejectedCSVs", json!(["db.v2"])),
        (json!({"config": {"replicas": 2}}), "/config/inline", json!({"deploymentConfig": {"replicas": 2}})),
    ];

    for (settings, pointer, expected) in cases {
        let mut original = subscription(&settings);
        let install = install(&original);

        let migrated = translation::extension(&install, &original, &group(&[""]), "main");
        assert_eq!(migrated["spec"].pointer(pointer), Some(&expected), "{settings}");

        let extension: ClusterExtension = object(migrated);
        let reverted = translation::subscription(&install, &extension, Origin::of(&extension).unwrap()).unwrap();
        original.spec.starting_csv = install.csv;
        assert_eq!(reverted["metadata"], json!({"namespace": "ns", "name": "my-db"}));
        assert_eq!(reverted["spec"], json::of(&original.spec), "{settings}");
    }
}

#[test]
fn holds_that_were_changed_on_the_extension_go_back_with_it() {
    let mut original = subscription(&json!({"suspend": true, "upgrades": {"minimumAge": "72h"}}));
    original.metadata.annotations.insert(labels::FIRST_SEEN.into(), "a record".into());
    let install = install(&original);

    let mut extension: ClusterExtension = object(translation::extension(&install, &original, &group(&[""]), "main"));
    extension.spec.suspend = false;
    extension.spec.upgrades = Some(object(json!({"holdNewRights": true})));
    let reverted = translation::subscription(&install, &extension, Origin::of(&extension).unwrap()).unwrap();

    assert_eq!(reverted["spec"]["suspend"], Value::Null);
    assert_eq!(reverted["spec"]["upgrades"], json!({"holdNewRights": true}));
    assert_eq!(reverted["metadata"]["annotations"], json!({labels::FIRST_SEEN: "a record"}));
}

#[test]
fn a_version_that_failed_its_trial_stays_rejected() {
    let mut original = subscription(&json!({}));
    original.status.rejected_csvs = vec!["db.v2".into()];

    let migrated = translation::extension(&install(&original), &original, &group(&[""]), "main");

    assert_eq!(migrated["spec"]["rejectedCSVs"], json!(["db.v2"]));
}

#[test]
fn a_pin_that_stood_in_for_manual_approval_goes_back_as_that() {
    let original = subscription(&json!({"installPlanApproval": "Manual"}));
    let install = install(&original);
    let mut extension: ClusterExtension = object(translation::extension(&install, &original, &group(&[""]), "main"));
    extension.spec.approval = None;
    extension.spec.source.catalog.version = install.version.clone();

    let reverted = translation::subscription(&install, &extension, Origin::of(&extension).unwrap()).unwrap();

    assert_eq!(reverted["spec"]["installPlanApproval"], "Manual");
    assert_eq!(reverted["spec"]["version"], Value::Null);
}

#[test]
fn a_catalog_keeps_its_pull_secrets() {
    let source = object(json!({"spec": {"image": "c:1", "secrets": ["login"]}}));

    let catalog = translation::cluster_catalog(&source, "main");

    assert_eq!(catalog["spec"]["source"]["image"]["pullSecrets"], json!(["login"]));
}

#[test]
fn the_extension_watches_what_the_group_targets() {
    let original = subscription(&json!({}));
    let cases = [
        (group(&[""]), json!(null)),
        (group(&["east"]), json!({"watchNamespace": "east"})),
        (group(&["east", "west"]), json!({"watchNamespaces": ["east", "west"]})),
    ];

    for (group, expected) in cases {
        let migrated = translation::extension(&install(&original), &original, &group, "main");
        assert_eq!(migrated["spec"]["config"]["inline"], expected);
    }
}

#[test]
fn a_poll_interval_is_rounded_up_to_minutes() {
    let cases = [("c:1", "90s", json!(2)), ("c:1", "soon", json!(null)), ("c@sha256:1", "10m", json!(null))];

    for (image, interval, expected) in cases {
        let spec = json!({"image": image, "updateStrategy": {"registryPoll": {"interval": interval}}});
        let catalog = translation::cluster_catalog(&object(json!({"spec": spec})), "main");
        assert_eq!(catalog["spec"]["source"]["image"]["pollIntervalMinutes"], expected, "{spec}");
    }
}

#[test]
fn what_olm_v1_cannot_express_is_an_obstacle() {
    let offered: Vec<Listed> = object(json!([{
        "packageName": "db",
        "catalogSource": "main",
        "catalogSourceNamespace": "olm",
        "channels": [{"entries": [{"name": "db.v1"}]}],
    }]));
    let image = json!({"spec": {"image": "c:1"}});
    let address = json!({"spec": {"address": "c:50051"}});
    let cases = [
        (json!({}), "", &image, ""),
        (json!({"onFailure": "Retry"}), "", &image, ""),
        (json!({"source": "other"}), "", &image, "its catalog no longer has the installed version"),
        (json!({}), "selected", &image, "its OperatorGroup selects namespaces by label, and OLM v1 needs a list"),
        (json!({}), "", &address, "its catalog is no image, and a ClusterCatalog must be"),
        (json!({}), "", &Value::Null, "its CatalogSource is gone"),
    ];

    for (settings, target, source, expected) in cases {
        let subscription = subscription(&settings);
        let all = [install(&subscription)];
        let source: Option<CatalogSource> = object(source.clone());
        let candidate = Candidate {
            install: &all[0],
            group: &group(&[target]),
            source: source.as_ref(),
            all: &all,
            offered: &offered,
        };

        assert_eq!(candidate.obstacles().join("; "), expected);
    }
}

#[test]
fn a_package_that_is_midway_is_selected_by_its_extension() {
    let subscribed = install(&subscription(&json!({})));
    let adopting = Installed {
        api: OlmApi::V1,
        state: State::Progressing,
        subscription: None,
        extension: Some(object(json!({"metadata": {"annotations": {ADOPTS: "db.v1"}}}))),
        ..subscribed.clone()
    };
    let adopted = Installed { state: State::Ready, ..adopting.clone() };
    let cases = [
        (vec![subscribed.clone()], OlmApi::V1, vec![OlmApi::V0]),
        (vec![subscribed.clone()], OlmApi::V0, vec![]),
        (vec![subscribed, adopting], OlmApi::V1, vec![OlmApi::V1]),
        (vec![adopted.clone()], OlmApi::V1, vec![]),
        (vec![adopted], OlmApi::V0, vec![OlmApi::V1]),
    ];

    for (row, (all, destination, expected)) in cases.into_iter().enumerate() {
        let selected: Vec<OlmApi> = select(&all, destination, "", None).iter().map(|install| install.api).collect();
        assert_eq!(selected, expected, "row {row}");
    }
}
