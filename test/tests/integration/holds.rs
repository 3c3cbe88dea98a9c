//! What holds an upgrade: suspension, windows, a minimum age, new rights and the cluster's freeze, in both APIs.

mod freeze;
mod neighbours;
mod operator;
pub mod restarts;

use olm_api::{Json, kind, labels};
use olm_test::block_on;
use serde_json::{Value, json};

use self::operator::{Api, Operator, in_both_apis, window};
use crate::support::{
    bundles::{versions, with_webhook},
    clusters::shared_cluster,
    objects::image_of,
    subscriptions::{request_rotation, wait_rotated},
};

#[test]
fn admission_refuses_what_it_can_tell_is_malformed() {
    let cluster = shared_cluster();
    let is_admitted = |window: &Value| {
        let config = json!({
            "apiVersion": kind::OLM_CONFIG.api_version,
            "kind": "OLMConfig",
            "metadata": {"name": "hadmission"},
            "spec": {"upgrades": {"windows": [window]}},
        });
        let body = olm_runtime::client::Body { content_type: "application/json", value: &config };

        block_on(cluster.0.send("POST", "/apis/operators.coreos.com/v1/olmconfigs?dryRun=All", Some(body))).is_ok()
    };

    for schedule in ["0 2 * * SAT", "*/15 22-23,0-5 ? jan-Mar mon-fri", "0 0 L * *", "0 2 * * 6#1", "@weekly"] {
        assert!(is_admitted(&window("Allow", schedule, "1h30m")), "{schedule}");
    }
    for schedule in
        ["61 2 * * *", "0 24 * * *", "0 0 32 * *", "0 0 * 13 *", "0 0 * * 8", "*/0 * * * *", "* * * *", "@x"]
    {
        assert!(!is_admitted(&window("Allow", schedule, "1h")), "{schedule}");
    }
    assert!(!is_admitted(&window("Allow", "@daily", "7d")));
    assert!(!is_admitted(&json!({"kind": "Deny", "schedule": "@daily", "duration": "1h", "timeZone": "+02:00"})));
}

#[test]
fn frequent_releases_do_not_starve_an_upgrade_and_its_steps_age_together() {
    in_both_apis(|api| {
        let operator = Operator::new(shared_cluster(), api, "hfrequent");
        let [first, second, third, mut fourth] = versions(&operator.name);
        fourth.csv["metadata"]["annotations"] = json!({labels::SKIP_RANGE: "<4.0.0"});

        operator.install(&first, json!({"upgrades": {"minimumAge": "1h"}}));
        operator.offer(&[&first, &second, &third]);
        operator.wait_sightings(2);

        // The newest version is one step away, but the two before it have been on offer for longer.
        operator.offer(&[&first, &second, &third, &fourth]);
        operator.wait_sightings(3);
        operator.backdate(&[&second, &third]);

        operator.wait_held("4.0.0", "MinimumAge");
        operator.wait_running("3.0.0");
    });
}

#[test]
fn a_bundle_that_is_rebuilt_under_its_name_starts_to_age_again() {
    in_both_apis(|api| {
        let operator = Operator::new(shared_cluster(), api, "hrebuilt");
        let [first, second] = versions(&operator.name);

        operator.install(&first, json!({"suspend": true, "upgrades": {"minimumAge": "1h"}}));
        operator.offer(&[&first, &second]);
        operator.wait_sightings(1);
        operator.backdate(&[&second]);

        operator.offer(&[&first, &second.clone().with(json!({"description": "rebuilt"}))]);
        operator.wait_until(|object| !object["metadata"]["annotations"].to_string().contains("2001-"));
        operator.set(json!({"suspend": false}));

        operator.wait_held("2.0.0", "MinimumAge");
        operator.wait_running("1.0.0");
    });
}

#[test]
fn a_held_operator_whose_csv_is_deleted_comes_back_at_its_version() {
    let cluster = shared_cluster();
    let operator = Operator::new(cluster, Api::Subscription, "hdeleted");
    let [first, second] = versions(&operator.name);
    let csv = format!("{}/{}", operator.name, first.name());

    operator.install(&first, json!({"suspend": true}));
    operator.offer(&[&first, &second]);
    operator.wait_held("2.0.0", "Suspended");

    // It is installed again only once its plan has gone too.
    let deleted = cluster.get(&kind::CSV, &csv);
    cluster.delete(&kind::CSV, &csv);
    cluster.wait_gone(&kind::CSV, &csv);
    let plan = format!("{}/{}", operator.name, operator.get().text("/status/installPlanRef/name"));
    cluster.delete(&kind::INSTALL_PLAN, &plan);

    let is_another = |csv: &Value| csv.is_object() && csv["metadata"]["uid"] != deleted["metadata"]["uid"];
    cluster.wait_until(&kind::CSV, &csv, is_another);
    operator.wait_running("1.0.0");
    operator.wait_held("2.0.0", "Suspended");
}

#[test]
fn a_suspended_operator_is_hurried_once_and_can_be_rolled_back() {
    in_both_apis(|api| {
        let operator = Operator::new(shared_cluster(), api, "hhurried");
        let [first, second, third, fourth] = versions(&operator.name);

        operator.install(&first, json!({"suspend": true}));
        operator.offer(&[&first, &second, &third, &fourth]);
        operator.wait_held("2.0.0", "Suspended");

        operator.annotate(labels::UPGRADE_NOW, "3.0.0");
        operator.wait_held("4.0.0", "Suspended");
        operator.wait_running("3.0.0");
        assert!(operator.get()["metadata"]["annotations"][labels::UPGRADE_NOW].is_null());

        operator.set(json!({"rejectedCSVs": [third.name()]}));
        operator.wait_running("2.0.0");
    });
}

#[test]
fn a_hold_stops_neither_a_rotation_nor_a_change_of_settings() {
    let cluster = shared_cluster();
    let operator = Operator::new(cluster, Api::Subscription, "hsettings");
    let [first, second] = versions(&operator.name).map(with_webhook);
    let name = &operator.name;

    operator.install(&first, json!({"suspend": true}));
    operator.offer(&[&first, &second]);
    operator.wait_held("2.0.0", "Suspended");

    let csv = format!("{name}/{}", first.name());
    request_rotation(cluster, &csv);
    wait_rotated(cluster, &csv);

    let deployment = format!("{name}/{name}");
    operator.set(json!({"config": {"replicas": 2}}));
    cluster.wait(&kind::DEPLOYMENT, &deployment, "/spec/replicas", 2);
    assert_eq!(image_of(cluster, &deployment), format!("example.com/{name}:1.0.0"));
    assert_eq!(operator.get().text("/status/held/by"), "Operator");
}
