//! An admin's values in shipped Secrets and ConfigMaps survive.

use base64::prelude::*;
use olm_api::{Json, kind::*};
use olm_test::sample::Sample;
use serde_json::{Value, json};

use super::{Api, Operator, through_both_apis};
use crate::support::bundles::with_config_map;
use crate::support::extensions::trust_catalog;

/// A bundle whose Secret `login` and ConfigMap `settings` both have these values.
fn with_values(bundle: Sample, values: Value) -> Sample {
    with_config_map(bundle, "settings", values.clone()).shipping("v1", "Secret", "login", json!({"stringData": values}))
}

fn edit_values(operator: &Operator) {
    let edits = json!({"password": "mine", "added": "mine"});

    operator.cluster.patch(&SECRET, &operator.own("login"), json!({"stringData": edits}));
    operator.cluster.patch(&CONFIG_MAP, &operator.own("settings"), json!({"data": edits}));
}

fn secret_values(operator: &Operator) -> Value {
    let mut values = operator.cluster.get(&SECRET, &operator.own("login"))["data"].take();

    for value in values.fields().values_mut() {
        *value = String::from_utf8(BASE64_STANDARD.decode(value.text("")).unwrap()).unwrap().into();
    }
    values
}

#[track_caller]
fn assert_values(operator: &Operator, expected: Value) {
    assert_eq!(secret_values(operator), expected);
    assert_eq!(operator.cluster.get(&CONFIG_MAP, &operator.own("settings"))["data"], expected);
}

through_both_apis!(values_are_merged_by_key_through_an_upgrade_and_a_rollback);
fn values_are_merged_by_key_through_an_upgrade_and_a_rollback(api: Api) {
    let operator = Operator::new(api, "merged");
    let first = with_values(operator.bundle(1), json!({"password": "changeme", "port": "1", "old": "1"}));
    let second = with_values(operator.bundle(2), json!({"password": "changeme2", "port": "2", "new": "2"}));

    operator.install(&first, "Ignore");
    edit_values(&operator);

    operator.offer(&[&first, &second]);
    operator.wait_running(&second);
    assert_values(&operator, json!({"password": "mine", "added": "mine", "port": "2", "new": "2"}));

    operator.olm("rollback", "-y");
    operator.wait_running(&first);
    assert_values(&operator, json!({"password": "mine", "added": "mine", "port": "1", "old": "1"}));
}

through_both_apis!(an_edited_secret_outlives_a_version_that_does_not_ship_it);
fn an_edited_secret_outlives_a_version_that_does_not_ship_it(api: Api) {
    let operator = Operator::new(api, "obsolete");
    let cluster = operator.cluster;
    let first = with_values(operator.bundle(1), json!({"password": "changeme"}));
    let second = operator.bundle(2);

    operator.install(&first, "Ignore");
    cluster.patch(&SECRET, &operator.own("login"), json!({"stringData": {"password": "mine"}}));

    operator.offer(&[&first, &second]);
    operator.wait_running(&second);
    cluster.wait_gone(&CONFIG_MAP, &operator.own("settings"));

    operator.olm("rollback", "-y");
    operator.wait_running(&first);
    assert_eq!(secret_values(&operator), json!({"password": "mine"}));

    operator.uninstall();
    cluster.wait_gone(&SECRET, &operator.own("login"));
}

through_both_apis!(repair_resets_a_config_map_and_never_a_secret);
fn repair_resets_a_config_map_and_never_a_secret(api: Api) {
    let operator = Operator::new(api, "repaired-values");
    let encoded = json!({"data": {"password": BASE64_STANDARD.encode("changeme")}});
    let bundle = with_config_map(operator.bundle(1), "settings", json!({"password": "changeme"}))
        .shipping("v1", "Secret", "login", encoded);

    operator.install(&bundle, "Repair");

    // The second round's repair begins after the first one has been through every object.
    for _ in 0..2 {
        edit_values(&operator);
        operator.cluster.wait(&CONFIG_MAP, &operator.own("settings"), "/data/password", "changeme");
        assert_eq!(secret_values(&operator), json!({"password": "mine", "added": "mine"}));
    }
}

#[test]
fn values_and_the_choice_to_ignore_drift_survive_a_migration_and_its_revert() {
    let operator = Operator::new(Api::V0, "migrated-values");
    let cluster = operator.cluster;
    let name = &operator.name;
    let bundle = with_values(operator.bundle(1), json!({"password": "changeme"}));

    operator.install(&bundle, "Ignore");
    trust_catalog(cluster, name);
    cluster.wait_packages();
    edit_values(&operator);

    operator.olm("migrate", "-y");
    assert_eq!(cluster.get(&CLUSTER_EXTENSION, name)["spec"]["drift"], "Ignore");
    assert_values(&operator, json!({"password": "mine", "added": "mine"}));

    operator.olm("migrate", "--revert -y");
    assert_values(&operator, json!({"password": "mine", "added": "mine"}));
}

#[test]
fn an_edited_secret_that_is_no_longer_shipped_survives_a_migration() {
    let operator = Operator::new(Api::V0, "migrated-obsolete");
    let cluster = operator.cluster;
    let first = with_values(operator.bundle(1), json!({"password": "changeme"}));
    let second = operator.bundle(2);

    operator.install(&first, "Ignore");
    cluster.patch(&SECRET, &operator.own("login"), json!({"stringData": {"password": "mine"}}));
    operator.offer(&[&first, &second]);
    operator.wait_running(&second);
    cluster.wait_gone(&CSV, &operator.own(first.name()));

    trust_catalog(cluster, &operator.name);
    cluster.wait_packages();
    operator.olm("migrate", "-y");
    cluster.wait_gone(&CSV, &operator.own(second.name()));

    let owners = cluster.get(&SECRET, &operator.own("login"))["metadata"]["ownerReferences"].take();
    assert!(owners.list("").iter().all(|owner| owner["name"] != second.name()), "{owners}");
    assert_eq!(secret_values(&operator), json!({"password": "mine"}));
}
