//! Helm charts as the bundles of a ClusterExtension.

use olm_api::{Json, kind::*};
use olm_catalog::fbc;
use olm_test::{ControlPlane, sample::Sample};
use serde_json::json;

use super::inline_config;
use crate::support::bundles::deployment_spec;
use crate::support::clusters::spare_cluster;
use crate::support::extensions::{self, OWNER_LABEL, push_chart, wait_installed, wait_progressing};
use crate::support::objects::image_of;
use crate::support::subscriptions::install;

/// The Deployment by which the daemon notices upstream's OLM v1.
const UPSTREAM_V1: &str = "olmv1-system/operator-controller-controller-manager";

fn serve_two_versions(cluster: &ControlPlane) {
    let channel = json!({
        "schema": "olm.channel",
        "package": "vchart",
        "name": "stable",
        "entries": [{"name": "1.0.0"}, {"name": "2.0.0", "replaces": "1.0.0"}],
    });
    let documents =
        [fbc::package("vchart", "stable"), channel, push_chart(cluster, "1.0.0"), push_chart(cluster, "2.0.0")];

    extensions::serve(cluster, "vchart", &documents);
}

#[test]
fn a_chart_is_rendered_once_for_each_revision_and_waits_for_upstream_v1_to_stop() {
    let cluster = spare_cluster();
    cluster.apply(&NAMESPACE, "olmv1-system", json!({}));
    cluster.apply(&NAMESPACE, "vchart", json!({}));
    cluster.apply(&DEPLOYMENT, UPSTREAM_V1, json!({"spec": deployment_spec(&Sample::new("upstream", "1.0.0"))}));
    let mut daemon = cluster.daemon(&["--feature-gates=HelmChartSupport=false"]);

    // While upstream's v1 runs, Subscriptions are served and extensions are not.
    extensions::apply(&cluster, "vchart", json!({"version": "1.0.0"}), json!({}));
    cluster.wait_event("olmv1-system", "UpstreamOLMRunning", "upstream OLM v1 is running");
    install(&cluster, &[&Sample::new("vbeside", "1.0.0")]);
    assert_eq!(cluster.get(&CLUSTER_EXTENSION, "vchart")["status"], json!({"observedGeneration": 0}));

    cluster.delete(&DEPLOYMENT, UPSTREAM_V1);
    serve_two_versions(&cluster);
    wait_progressing(&cluster, "vchart", "Retrying", "needs the feature gate HelmChartSupport");

    daemon.terminate();
    daemon = cluster.daemon(&[]);
    wait_installed(&cluster, "vchart", "1.0.0");

    let first_values = cluster.get(&CONFIG_MAP, "vchart/values")["data"].take();
    assert_eq!(first_values["greeting"], "hello");

    // One value is random, so it comes back the same only if the chart is not rendered again.
    daemon.terminate();
    cluster.delete(&CONFIG_MAP, "vchart/values");
    let _daemon = cluster.daemon(&[]);
    cluster.wait(&CONFIG_MAP, "vchart/values", "/data", first_values);

    let greeting = |text: &str| json!({"config": inline_config(json!({"greeting": text}))});
    extensions::apply(&cluster, "vchart", json!({"version": "1.0.0"}), greeting(""));
    wait_progressing(&cluster, "vchart", "InvalidConfiguration", "a greeting is needed");

    extensions::apply(&cluster, "vchart", json!({}), greeting("hi"));
    wait_installed(&cluster, "vchart", "2.0.0");

    assert_eq!(cluster.get(&CONFIG_MAP, "vchart/values").text("/data/greeting"), "hi");
    assert_eq!(image_of(&cluster, "vchart/vchart"), "example.com/vchart:2.0.0");
    assert!(cluster.get(&CONFIG_MAP, "vchart/only-1.0.0").is_null());

    extensions::uninstall(&cluster, "vchart");

    assert!(cluster.list(&CONFIG_MAP, "vchart", OWNER_LABEL).is_empty());
    assert!(cluster.list(&DEPLOYMENT, "vchart", "").is_empty());
}
