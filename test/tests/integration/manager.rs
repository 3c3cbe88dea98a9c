//! The process: its Lease, its endpoints, and its neighbours.

use olm_api::{Json, Key, kind::*};
use olm_test::{block_on, eventually};
use serde_json::json;

use crate::support::bundles::versions;
use crate::support::clusters::{LEADER_LEASE, SHORT_LEASE, SYSTEM_LEASE, shared_cluster, shared_daemon, spare_cluster};
use crate::support::subscriptions::{install, offer};
use crate::support::waits::{wait_for_any, wait_until};

#[test]
fn a_standby_finishes_the_install_of_a_killed_leader_and_releases_the_lease() {
    let cluster = spare_cluster();
    let [first, second, third] = versions("relay");
    let leader = cluster.daemon(&SHORT_LEASE);
    leader.wait_log("Successfully acquired lease");
    let mut standby = cluster.daemon(&SHORT_LEASE);
    wait_until("the standby is Ready", || standby.get("/readyz", None) == (200, "ok".into()));

    offer(&cluster, "relay", &[&first, &second, &third]);
    cluster.subscribe("relay", "relay", json!({"startingCSV": first.name()}));
    wait_for_any(&cluster, &INSTALL_PLAN, "relay", "");
    assert!(!standby.log().contains("Started controller"));

    // Dropping a daemon kills it.
    drop(leader);

    cluster.wait_succeeded("relay/relay.v3.0.0");
    standby.wait_log(r#"csv="relay/relay.v3.0.0" phase="Succeeded""#);
    assert_eq!(cluster.list(&INSTALL_PLAN, "relay", "").len(), 3);

    assert_eq!(standby.terminate(), Some(0));
    for name in [LEADER_LEASE, SYSTEM_LEASE] {
        let lease = cluster.get(&LEASE, name);
        assert_eq!(lease.text("/spec/holderIdentity"), "");
        assert_eq!(lease["spec"]["leaseTransitions"], json!(1));
    }
}

#[test]
fn a_daemon_that_knows_only_one_lease_never_leads_beside_another() {
    let cluster = spare_cluster();
    let start = |flags: &[&str]| cluster.daemon(&[&SHORT_LEASE[..], &["--controllers=demo"], flags].concat());
    let mut leader = start(&[]);
    leader.wait_log("Successfully acquired lease");

    for flags in
        [&["--leader-elect-resource-namespace=kube-system"][..], &[], &["--leader-elect-resource-namespace=olm"], &[]]
    {
        // A daemon is Ready only after a round of the election.
        let standby = start(flags);
        wait_until("the standby is Ready", || standby.get("/readyz", None).0 == 200);
        assert!(!standby.log().contains("Successfully acquired lease"), "{flags:?}");

        assert_eq!(leader.terminate(), Some(0));
        standby.wait_log("Successfully acquired lease");
        leader = standby;
    }
}

#[test]
fn a_leader_that_loses_the_lease_exits() {
    let cluster = spare_cluster();
    let mut daemon = cluster.daemon(&SHORT_LEASE);
    daemon.wait_log("Successfully acquired lease");

    cluster.patch(&LEASE, LEADER_LEASE, json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}}));

    assert_eq!(daemon.exit_code(), Some(1));
    daemon.wait_log("leaderelection lost");
}

#[test]
fn only_the_demo_runs_while_upstream_does() {
    let cluster = spare_cluster();
    let [sample] = versions("patient");
    let labels = json!({"app": "catalog-operator"});
    let upstream = json!({
        "metadata": {"labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "upstream"}]}},
        },
    });
    cluster.apply(&DEPLOYMENT, "olm/catalog-operator", upstream);
    let _daemon = cluster.daemon(&[]);

    offer(&cluster, "patient", &[&sample]);
    cluster.subscribe("patient", "patient", json!({}));
    cluster.apply(&DEMO, "patient/demo", json!({"spec": {}}));

    cluster.wait_event("olm", "UpstreamOLMRunning", "scale the Deployments");
    cluster.wait_condition(&DEMO, "patient/demo", "Available", "");
    assert_eq!(cluster.get(&CATALOG_SOURCE, "patient/catalog")["status"], json!({"observedGeneration": 0}));
    assert_eq!(cluster.get(&SUBSCRIPTION, "patient/patient")["status"], json!({"observedGeneration": 0}));

    cluster.patch(&DEPLOYMENT, "olm/catalog-operator", json!({"spec": {"replicas": 0}}));
    cluster.wait_succeeded("patient/patient.v1.0.0");
}

#[test]
fn metrics_and_configuration_need_authorization() {
    let cluster = shared_cluster();
    let daemon = shared_daemon();
    let [sample] = versions("counted");
    install(cluster, &[&sample]);
    let unauthorized = cluster.token(&Key::new("default", "default"));
    let authorized = cluster.token(&Key::new("olm", "olm-controller-manager"));

    for (token, refusal) in [(None, 403), (Some("nonsense"), 401), (Some(unauthorized.as_str()), 403)] {
        let (status, _) = daemon.get("/metrics", token);
        assert_eq!(status, refusal);
    }

    let (status, metrics) = daemon.get("/metrics", Some(&authorized));
    assert_eq!(status, 200);
    let expected_series = [
        r#"csv_succeeded{namespace="counted",name="counted.v1.0.0",version="1.0.0"} 1"#,
        r#"catalogsource_ready{namespace="counted",name="catalog"} 1"#,
        r#"leader_election_master_status{name="olm-controller-manager"} 1"#,
        r#"controller_runtime_reconcile_total{controller="csv-controller",result="success"} "#,
        r#"workqueue_depth{name="subscription-controller"} "#,
        r#"olm_resolution_duration_seconds{outcome="succeeded",quantile="0.9"} "#,
        "\nrest_client_requests_total{",
        "\ncsv_upgrade_count",
    ];
    for series in expected_series {
        assert!(metrics.contains(series), "no {series} in {metrics}");
    }

    let (_, configuration) = daemon.get("/configz", Some(&authorized));
    assert!(configuration.contains(r#""retryTimeout":"10s""#), "{configuration}");
    let (_, health) = daemon.get("/healthz?verbose", None);
    assert!(health.contains("[+]csv-controller ok"), "{health}");
}

#[test]
fn an_object_that_cannot_be_decoded_stops_no_watch() {
    let cluster = spare_cluster();
    let [sample] = versions("after");

    // The CRD of another release could let through what our types cannot hold.
    let crd = SUBSCRIPTION.crd_name();
    let mut crd_versions = cluster.get(&CRD, &crd)["spec"]["versions"].take();
    let spec_schema = &mut crd_versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec_schema["properties"]["channel"] = json!({"x-kubernetes-preserve-unknown-fields": true});
    cluster.patch(&CRD, &crd, json!({"spec": {"versions": crd_versions}}));

    let undecodable = json!({
        "metadata": {"namespace": "default", "name": "odd"},
        "spec": {"name": "a", "source": "a", "sourceNamespace": "a", "channel": [1]},
    });
    eventually(|| block_on(cluster.0.create(&SUBSCRIPTION, &undecodable)).map_err(|error| error.to_string()));

    let _daemon = cluster.daemon(&[]);

    cluster.wait_event("default", "Undecodable", "expected a string");
    install(&cluster, &[&sample]);
}
