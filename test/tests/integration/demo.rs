//! The Demo controller.

use olm_api::{Json, Kind, kind::*};
use olm_test::{ControlPlane, block_on};
use serde_json::{Value, json};

use crate::support::clusters::{shared_cluster, shared_daemon};
use crate::support::waits::wait_until;

#[test]
fn follows_each_management_state() {
    let cluster = shared_cluster();
    let operand = "default/states-operand";
    let set_spec = |spec: Value| cluster.apply(&DEMO, "default/states", json!({"spec": spec}));

    set_spec(json!({
        "managementState": "Managed",
        "logLevel": "Trace",
        "observedConfig": {"a": 1, "b": 1},
        "unsupportedConfigOverrides": {"b": 2},
    }));
    cluster.wait_condition(&DEMO, "default/states", "Available", "");

    let config_map = cluster.get(&CONFIG_MAP, operand);
    assert_eq!(config_map["data"]["config.json"], r#"{"a":1,"b":2,"greeting":"Hello from a Demo"}"#);
    let deployment = cluster.get(&DEPLOYMENT, operand);
    assert_eq!(deployment.text("/spec/template/spec/containers/0/command/3"), "-v=6");
    let status = cluster.get(&DEMO, "default/states")["status"].take();
    assert_eq!(status["observedGeneration"], json!(1));
    assert_eq!(status.text("/generations/0/name"), "states-operand");
    assert_eq!(status["readyReplicas"], json!(1));

    set_spec(json!({"managementState": "Unmanaged", "operatorLogLevel": "Debug"}));
    shared_daemon().wait_log(r#"demo="default/states" state="Unmanaged""#);
    assert!(cluster.get(&CONFIG_MAP, operand).text("/data/config.json").contains("\"b\":2"));

    set_spec(json!({"managementState": "Removed"}));
    for kind in [DEPLOYMENT, SERVICE, CONFIG_MAP] {
        cluster.wait_gone(&kind, operand);
    }
    cluster.wait(&DEMO, "default/states", "/status/readyReplicas", 0);
}

#[test]
fn takes_a_name_that_is_not_its_own_only_by_force() {
    let cluster = shared_cluster();
    cluster.apply(&CONFIG_MAP, "default/taken-operand", json!({"data": {"mine": "yes"}}));

    cluster.apply(&DEMO, "default/taken", json!({"spec": {"managementState": "Managed"}}));
    cluster.wait_condition(&DEMO, "default/taken", "Degraded", "ConfigMap default/taken-operand is not this Demo's");
    assert_eq!(cluster.get(&CONFIG_MAP, "default/taken-operand")["data"], json!({"mine": "yes"}));

    cluster.apply(&DEMO, "default/taken", json!({"spec": {"managementState": "Force"}}));
    cluster.wait_condition(&DEMO, "default/taken", "Available", "");
}

#[test]
fn the_daemon_registers_its_webhooks_with_its_own_ca() {
    let cluster = shared_cluster();
    let v2alpha1 = Kind { api_version: "operator.cloud.com/v2alpha1".into(), ..DEMO };
    let demo = json!({
        "metadata": {"namespace": "default", "name": "grouped"},
        "spec": {"state": "Unmanaged", "logging": {"operand": ""}},
    });
    cluster.wait_until(&VALIDATING_WEBHOOK, "olm-demo", Value::is_object);
    wait_until("the defaulting webhook answers", || {
        let dry_run = block_on(cluster.0.dry_run().create(&v2alpha1, &demo));
        dry_run.is_ok_and(|defaulted| defaulted["spec"]["logging"]["operand"] == "Normal")
    });

    block_on(cluster.0.create(&v2alpha1, &demo)).unwrap();

    let converted = cluster.get(&DEMO, "default/grouped");
    let expected = json!({"managementState": "Unmanaged", "logLevel": "Normal", "operatorLogLevel": "Normal"});
    assert_eq!(converted["spec"], expected);
}

#[test]
fn turning_the_demo_or_its_webhooks_off_withdraws_them() {
    let cluster = ControlPlane::start();

    for turn_off in ["--controllers=*,-demo", "ENABLE_WEBHOOKS=false"] {
        let mut daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);
        cluster.wait_until(&VALIDATING_WEBHOOK, "olm-demo", Value::is_object);
        daemon.terminate();

        let mut daemon = cluster.daemon(&["--advertise-address=127.0.0.1", turn_off]);
        cluster.wait_gone(&MUTATING_WEBHOOK, "olm-demo");
        cluster.wait_gone(&VALIDATING_WEBHOOK, "olm-demo");
        daemon.terminate();
    }
}
