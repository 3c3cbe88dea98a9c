//! The hooks of Helm charts: when they run, what a failure leaves, and what an uninstall takes.

use olm_api::{Json, extension::SKIP_HOOKS, kind::*, labels::RETRY};
use olm_test::{ControlPlane, chart::TestChart};
use serde_json::{Value, json};

use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::extensions::{self, OWNER_LABEL, wait_installed, wait_progressing};
use crate::support::hooks::{ENDLESS, assert_lives_through_changes, hooked, install, job_kind, running_jobs};

fn values(values: Value) -> Value {
    json!({"config": {"configType": "Inline", "inline": values}})
}

fn annotate(cluster: &ControlPlane, name: &str, annotation: &str, value: &str) {
    cluster.patch(&CLUSTER_EXTENSION, name, json!({"metadata": {"annotations": {annotation: value}}}));
}

/// A template of a Job that succeeds.
fn job(name: &str, annotations: &Value) -> Value {
    let container = json!({"name": "main", "image": "any", "command": ["sh", "-c", "exit 0"]});

    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    })
}

#[test]
fn each_hook_runs_once_from_the_install_to_the_uninstall() {
    let cluster = shared_cluster();
    assert_lives_through_changes(cluster, "hklife");
    assert!(cluster.get(&SERVICE_ACCOUNT, "hklife/runner").is_null());

    let jobs = running_jobs(cluster, "hklife", || {
        cluster.delete(&DEPLOYMENT, "hklife/hklife");
        cluster.wait(&DEPLOYMENT, "hklife/hklife", "/status/readyReplicas", 1);

        let (_, preview, notes) = cluster.olm("uninstall hklife --dry-run");
        assert!(format!("{preview}{notes}").contains("ConfigMap hklife/kept"), "{preview}{notes}");
        cluster.olm_ok("uninstall hklife -y");
    });

    assert_eq!(jobs, ["pre-delete", "post-delete"]);
    assert_eq!(cluster.list(&job_kind(cluster), "hklife", ""), [Value::Null; 0]);
    assert!(cluster.get(&SECRET, "hklife/hklife").is_null());
    assert!(cluster.get(&CRD, "widgets.hklife.example.com").is_null());
    assert!(cluster.get(&CONFIG_MAP, "hklife/kept").is_object());
}

#[test]
fn a_failed_hook_leaves_the_running_version_and_is_tried_again_only_when_asked() {
    let cluster = shared_cluster();
    let version = "/spec/template/spec/containers/0/env/0/value";
    running_jobs(cluster, "hkfail", || {
        install(cluster, &hooked("hkfail", "1.0.0"), json!({}));
        wait_installed(cluster, "hkfail", "1.0.0");
    });

    let jobs = running_jobs(cluster, "hkfail", || {
        install(cluster, &hooked("hkfail", "2.0.0"), values(json!({"failAt": "pre-upgrade"})));
        let failed =
            wait_progressing(cluster, "hkfail", "HookFailed", "pre-upgrade hook Job hkfail/pre-upgrade failed");
        assert!(failed.text("/status/cause/message").contains("exited with code 7"), "{failed}");
        assert_eq!(cluster.get(&DEPLOYMENT, "hkfail/hkfail").text(version), "1.0.0");

        cluster.delete(&DEPLOYMENT, "hkfail/hkfail");
        cluster.wait(&DEPLOYMENT, "hkfail/hkfail", version, "1.0.0");
    });
    assert_eq!(jobs, ["pre-upgrade"]);

    let jobs = running_jobs(cluster, "hkfail", || {
        annotate(cluster, "hkfail", RETRY, "1");
        cluster.wait(&CLUSTER_EXTENSION, "hkfail", "/status/observedRetry", "1");
        wait_progressing(cluster, "hkfail", "HookFailed", "");

        install(cluster, &hooked("hkfail", "2.0.0"), values(json!({"failAt": "pre-delete"})));
        wait_installed(cluster, "hkfail", "2.0.0");
    });
    assert_eq!(jobs, ["pre-upgrade", "pre-upgrade", "post-upgrade"]);

    let jobs = running_jobs(cluster, "hkfail", || {
        let (code, _, errors) = cluster.olm("uninstall hkfail -y");
        assert_ne!(code, 0);
        assert!(errors.contains("exited with code 7") && errors.contains("--no-hooks"), "{errors}");
        assert!(cluster.get(&DEPLOYMENT, "hkfail/hkfail").is_object());

        cluster.olm_ok("uninstall hkfail -y --no-hooks");
    });
    assert_eq!(jobs, ["pre-delete"]);
    assert!(cluster.list(&job_kind(cluster), "hkfail", OWNER_LABEL).is_empty());
}

#[test]
fn a_hook_has_only_the_accounts_rights_and_spares_a_users_object() {
    let cluster = shared_cluster();
    let annotations = json!({"helm.sh/hook": "pre-install"});
    let hook = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "seed", "annotations": annotations}});
    let chart = TestChart::new("hkspare", "1.0.0").with("templates/hook.yaml", hook.to_string());

    cluster.apply(&NAMESPACE, "hkspare", json!({}));
    cluster.apply(&SERVICE_ACCOUNT, "hkspare/installer", json!({}));
    let users = cluster.apply(&SECRET, "hkspare/seed", json!({"stringData": {"mine": "yes"}}));
    install(cluster, &chart, json!({"serviceAccount": {"name": "installer"}}));

    wait_progressing(cluster, "hkspare", "Retrying", "already exists and belongs to something else");
    assert_eq!(cluster.get(&SECRET, "hkspare/seed"), users);

    cluster.delete(&SECRET, "hkspare/seed");
    wait_progressing(cluster, "hkspare", "Retrying", r#"cannot create resource "secrets""#);

    cluster.patch(&CLUSTER_EXTENSION, "hkspare", json!({"spec": {"serviceAccount": null}}));
    wait_installed(cluster, "hkspare", "1.0.0");

    extensions::uninstall(cluster, "hkspare");
    assert!(cluster.get(&SECRET, "hkspare/seed").is_object(), "a hook's Secret may hold data");
}

#[test]
fn crds_come_before_the_first_hook_and_a_job_gets_its_time_to_live_after_its_end() {
    let cluster = shared_cluster();
    let annotations = json!({"helm.sh/hook": "pre-install"});
    let widget = json!({
        "apiVersion": "hkcrd.example.com/v1",
        "kind": "Widget",
        "metadata": {"generateName": "seed-", "annotations": annotations},
    });
    let mut brief = job("brief", &annotations);
    brief["spec"]["ttlSecondsAfterFinished"] = 0.into();
    let chart = hooked("hkcrd", "1.0.0").with("templates/hooks.yaml", format!("{widget}\n---\n{brief}"));

    install(cluster, &chart, json!({}));
    wait_progressing(cluster, "hkcrd", "RollingOut", "pre-install hook Job hkcrd/brief has not finished");

    assert_eq!(cluster.list(&cluster.kind("hkcrd.example.com/v1", "Widget"), "hkcrd", "").len(), 1);
    assert!(cluster.get(&DEPLOYMENT, "hkcrd/hkcrd").is_null());
    assert!(cluster.get(&job_kind(cluster), "hkcrd/brief")["spec"]["ttlSecondsAfterFinished"].is_null());

    running_jobs(cluster, "hkcrd", || wait_installed(cluster, "hkcrd", "1.0.0"));
    assert_eq!(cluster.get(&job_kind(cluster), "hkcrd/brief")["spec"]["ttlSecondsAfterFinished"], 0);
}

#[test]
fn a_last_hook_runs_beside_an_unready_workload_and_one_that_never_ends_is_named() {
    let cluster = spare_cluster();
    let _daemon = cluster.daemon(&["--hook-timeout=2s", "--controllers=clusterextension"]);

    let annotations =
        json!({"helm.sh/hook": "post-install", "helm.sh/hook-delete-policy": "hook-failed", ENDLESS: "yes"});
    let chart = hooked("hkslow", "1.0.0").with("templates/hooks.yaml", job("endless", &annotations).to_string());

    install(&cluster, &chart, values(json!({"image": "unpullable"})));
    wait_progressing(&cluster, "hkslow", "HookFailed", "post-install hook Job hkslow/endless did not finish within 2s");
    assert!(cluster.get(&job_kind(&cluster), "hkslow/endless").is_null());

    annotate(&cluster, "hkslow", SKIP_HOOKS, "true");
    install(&cluster, &chart, json!({}));
    wait_installed(&cluster, "hkslow", "1.0.0");
    extensions::uninstall(&cluster, "hkslow");
}

#[test]
fn a_job_that_is_no_hook_is_not_run_again_once_it_has_expired() {
    let cluster = shared_cluster();
    let mut seed = job("seed", &json!({}));
    seed["spec"]["ttlSecondsAfterFinished"] = 0.into();
    let chart = hooked("hkttl", "1.0.0").with("templates/hooks.yaml", seed.to_string());

    install(cluster, &chart, json!({}));
    wait_installed(cluster, "hkttl", "1.0.0");
    assert!(cluster.get(&job_kind(cluster), "hkttl/seed").is_object());

    // The repair of the Deployment shows that the daemon has looked, twice, since the Job went.
    cluster.delete(&job_kind(cluster), "hkttl/seed");
    cluster.wait_gone(&job_kind(cluster), "hkttl/seed");
    for _ in 0..2 {
        cluster.delete(&DEPLOYMENT, "hkttl/hkttl");
        cluster.wait_until(&DEPLOYMENT, "hkttl/hkttl", Value::is_object);
    }

    assert!(cluster.get(&job_kind(cluster), "hkttl/seed").is_null());
    extensions::uninstall(cluster, "hkttl");
}
