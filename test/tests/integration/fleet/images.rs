//! `images` lists what operators run or may run.

use olm_api::{Json, kind::*};
use olm_test::{chart::TestChart, sample::Sample};
use serde_json::json;

use super::olm_json;
use crate::support::bundles::deployment_spec;
use crate::support::clusters::shared_cluster;
use crate::support::{extensions, subscriptions};

fn with_more_images(package: &str) -> Sample {
    let mut sample = Sample::new(package, "1.0.0")
        .with(json!({"relatedImages": [{"name": "db", "image": "example.com/related:1"}]}))
        .running(json!({"template": {"spec": {"initContainers": [{"name": "init", "image": "example.com/init:1"}]}}}));

    let pod = &mut sample.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"];
    pod["containers"][0]["env"] = json!([{"name": "RELATED_IMAGE_AGENT", "value": "example.com/agent:shipped"}]);
    sample
}

#[test]
fn a_bundles_images_are_listed_as_they_are_after_overrides() {
    let cluster = shared_cluster();
    let overrides = json!({"env": [{"name": "RELATED_IMAGE_AGENT", "value": "example.com/agent:set"}]});

    extensions::publish(cluster, "scanned-ext", &[&with_more_images("scanned-ext")]);
    let config = json!({"configType": "Inline", "inline": {"deploymentConfig": overrides}});
    extensions::apply(cluster, "scanned-ext", json!({}), json!({"config": config}));
    subscriptions::install_with_spec(cluster, &with_more_images("scanned"), json!({"config": overrides}));
    extensions::wait_installed(cluster, "scanned-ext", "1.0.0");

    let expected = ["agent:set", "init:1", "related:1", "scanned-ext:1.0.0", "scanned:1.0.0"];
    let lines = expected.map(|image| format!("example.com/{image}\n")).concat();
    assert_eq!(cluster.olm_ok("images scanned scanned-ext"), lines);

    let (_, uses) = olm_json(cluster, "images -n scanned-ext");
    let agent = json!({
        "image": "example.com/agent:set", "role": "variable", "object": "Deployment/scanned-ext",
        "api": "v1", "namespace": "scanned-ext", "name": "scanned-ext", "package": "scanned-ext", "version": "1.0.0",
    });
    assert_eq!(uses[0], agent);
}

#[test]
fn a_charts_workloads_and_hooks_are_listed() {
    let cluster = shared_cluster();
    let mut spec = deployment_spec(&Sample::new("node-agent", "1.0.0"));
    let workload = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec});

    spec["template"]["spec"]["containers"][0]["image"] = "example.com/cleanup:1".into();
    let metadata = json!({"name": "cleanup", "annotations": {"helm.sh/hook": "pre-delete"}});
    let hook =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": spec["template"]}});

    let chart = TestChart::new("scanned-chart", "1.0.0")
        .with("templates/agent.yaml", workload.to_string())
        .with("templates/hook.yaml", hook.to_string());
    let source = json!({"repository": cluster.registry.push_chart("scanned", &chart), "name": "scanned-chart"});
    cluster.apply(&NAMESPACE, "scanned-chart", json!({}));
    extensions::apply_chart(cluster, "scanned-chart", source, json!({}));
    extensions::wait_installed(cluster, "scanned-chart", "1.0.0");

    let (code, uses) = olm_json(cluster, "images scanned-chart");
    let found: Vec<_> = uses.list("").iter().map(|used| (used.text("/image"), used.text("/role"))).collect();
    assert_eq!(found, [("example.com/cleanup:1", "hook"), ("example.com/node-agent:1.0.0", "container")]);
    assert_eq!(code, 0);
}
