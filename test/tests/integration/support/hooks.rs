//! The chart in `test/charts/hooked`, and a stand-in for the Job controller, which the local control plane lacks.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use olm_api::{Json, Key, Kind, kind::*};
use olm_test::{ControlPlane, catalog::read_tree, chart::TestChart};
use serde_json::{Value, json};

use super::extensions::apply_chart;
use super::objects::current_conditions;

/// A Job with this annotation never ends.
pub const ENDLESS: &str = "example.com/endless";

const PAUSE: Duration = Duration::from_millis(50);

pub fn job_kind(cluster: &ControlPlane) -> Kind {
    cluster.kind("batch/v1", "Job")
}

/// A version of the chart, under the name of a test's extension.
pub fn hooked(name: &str, version: &str) -> TestChart {
    let mut chart = TestChart::new(name, version);

    for (path, content) in read_tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join("charts/hooked")) {
        chart.files.entry(path).or_insert(content);
    }
    chart
}

/// Pushes a chart, and pins the extension of its name to it. `more_spec` is merged into the spec.
pub fn install(cluster: &ControlPlane, chart: &TestChart, more_spec: Value) {
    let TestChart { name, version, .. } = chart;
    let repository = cluster.registry.push_chart("hooks", chart);

    cluster.apply(&NAMESPACE, name, json!({}));
    apply_chart(cluster, name, json!({"repository": repository, "name": name, "version": version}), more_spec);
}

/// Ends each Job of a namespace as its command says, while `work` runs. Returns the Jobs' names, in the order in which
/// they ran.
pub fn running_jobs(cluster: &ControlPlane, namespace: &str, work: impl FnOnce()) -> Vec<String> {
    let (working, work_ended) = std::sync::mpsc::channel::<()>();

    std::thread::scope(|scope| {
        let controller = scope.spawn(move || {
            let kind = job_kind(cluster);
            let mut seen = BTreeSet::new();
            let mut names = Vec::new();

            while work_ended.recv_timeout(PAUSE) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                for job in cluster.list(&kind, namespace, "") {
                    if job["status"]["startTime"].is_null() && seen.insert(job.text("/metadata/uid").to_owned()) {
                        names.push(job.text("/metadata/name").to_owned());
                        run(cluster, &kind, &job);
                    }
                }
            }
            names
        });

        // A panic drops the sender too, and so ends the thread.
        let working = working;
        work();
        drop(working);
        controller.join().unwrap()
    })
}

fn run(cluster: &ControlPlane, kind: &Kind, job: &Value) {
    let now = olm_api::time::now().to_string();
    let conditions = |types: [&str; 2]| types.map(|type_| json!({"type": type_, "status": "True"}));

    let status = if !job["metadata"]["annotations"][ENDLESS].is_null() {
        json!({"startTime": now})
    } else if job.text("/spec/template/spec/containers/0/command/2") == "exit 0" {
        json!({"startTime": now, "completionTime": now, "conditions": conditions(["SuccessCriteriaMet", "Complete"])})
    } else {
        crash_pod(cluster, job);
        json!({"startTime": now, "failed": 1, "conditions": conditions(["FailureTarget", "Failed"])})
    };
    cluster.patch_status(kind, &Key::of(job).to_string(), status);
}

fn crash_pod(cluster: &ControlPlane, job: &Value) {
    let uid = job.text("/metadata/uid");
    let name = format!("{}-{}", Key::of(job), uid.rsplit('-').next().unwrap());
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job["metadata"]["name"], "uid": uid});

    let metadata = json!({"labels": job["spec"]["selector"]["matchLabels"], "ownerReferences": [owner]});
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "any"}]});
    cluster.apply(&POD, &name, json!({"metadata": metadata, "spec": spec}));

    let mut container = cluster.wait(&POD, &name, "/status/phase", "Running")["status"]["containerStatuses"][0].take();
    container["state"] = json!({"terminated": {"exitCode": 7}});
    cluster.patch_status(&POD, &name, json!({"phase": "Failed", "containerStatuses": [container]}));
}

/// Installs the chart, changes its values, upgrades it, and upgrades it to a version that fails and is rolled back. The
/// password must stay the same throughout, and each hook must run once.
pub fn assert_lives_through_changes(cluster: &ControlPlane, name: &str) {
    let secret = format!("{name}/{name}");
    let mut passwords = BTreeSet::new();

    let mut change = |version: &str, greeting: &str, condition: &str, words: &str| {
        let spec = json!({
            "config": {"configType": "Inline", "inline": {"greeting": greeting}},
            "onFailure": "Rollback",
            "rollback": {"stabilityPeriod": "1s", "deadline": "30m"},
        });
        let jobs = running_jobs(cluster, name, || {
            install(cluster, &hooked(name, version), spec);
            cluster.wait_until(&CLUSTER_EXTENSION, name, |extension| {
                current_conditions(extension).any(|each| {
                    each["type"] == condition && each["status"] == "True" && each.text("/message").contains(words)
                })
            });
        });

        passwords.insert(cluster.get(&SECRET, &secret).text("/data/password").to_owned());
        jobs.join(" ")
    };

    assert_eq!(change("1.0.0", "hello", "Ready", "v1.0.0 is running"), "pre-install post-install");
    assert_eq!(change("1.0.0", "hi", "Ready", "v1.0.0 is running"), "pre-upgrade post-upgrade");
    assert_eq!(change("2.0.0", "hi", "Ready", "v2.0.0 is running"), "pre-upgrade post-upgrade");
    assert_eq!(
        change("3.0.0", "hi", "Stalled", "exited with code 7; it is rejected"),
        "pre-upgrade post-upgrade pre-rollback post-rollback"
    );

    assert_eq!(passwords.len(), 1);
    assert!(!passwords.contains(""));
    assert_eq!(cluster.get(&DEPLOYMENT, &secret).text("/spec/template/spec/containers/0/env/0/value"), "2.0.0");
}
