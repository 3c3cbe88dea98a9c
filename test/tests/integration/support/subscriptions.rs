//! Installing through OLM v0. Unless a test says otherwise, a package, its namespace and its Subscription share a name.

use olm_api::{Json, kind};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use super::objects::LONG_AGO;

/// Makes a namespace that targets itself, with a catalog of these bundles.
pub fn offer(cluster: &ControlPlane, namespace: &str, samples: &[&Sample]) {
    cluster.namespace(namespace, &[namespace]);

    let image = cluster.registry.publish(namespace, samples);
    cluster.catalog(namespace, &image);
}

/// Installs the first of these bundles, and then offers the rest as upgrades.
pub fn install(cluster: &ControlPlane, samples: &[&Sample]) {
    let first = samples[0];
    let package = &first.package;

    offer(cluster, package, &[first]);
    cluster.subscribe(package, package, json!({}));
    cluster.wait_succeeded(&format!("{package}/{}", first.name()));

    cluster.registry.publish(package, samples);
}

/// Installs a bundle with more fields in its Subscription's spec, and waits until the Subscription is Ready.
/// Returns the Subscription's `namespace/name`.
pub fn install_with_spec(cluster: &ControlPlane, sample: &Sample, spec: Value) -> String {
    let package = &sample.package;
    let subscription = format!("{package}/{package}");

    offer(cluster, package, &[sample]);
    cluster.subscribe(package, package, spec);
    cluster.wait_condition(&kind::SUBSCRIPTION, &subscription, "Ready", "is running");
    subscription
}

/// The part of a Subscription's spec that makes its plans wait for approval.
pub fn manual_approval() -> Value {
    json!({"installPlanApproval": "Manual"})
}

/// The part of a Subscription's spec that rolls a failed upgrade back within seconds.
pub fn quick_rollback() -> Value {
    json!({"onFailure": "Rollback", "rollback": {"stabilityPeriod": "1s", "deadline": "8s"}})
}

pub fn approve(cluster: &ControlPlane, plan: &str) {
    cluster.patch(&kind::INSTALL_PLAN, plan, json!({"spec": {"approved": true}}));
}

/// Asks for new certificates, by making a CSV's rotation overdue.
pub fn request_rotation(cluster: &ControlPlane, csv: &str) {
    cluster.patch_status(&kind::CSV, csv, json!({"certsRotateAt": LONG_AGO}));
}

/// Waits until a CSV has recovered from [`request_rotation`].
#[track_caller]
pub fn wait_rotated(cluster: &ControlPlane, csv: &str) {
    cluster.wait_until(&kind::CSV, csv, |csv| {
        csv.text("/status/certsRotateAt") > "2020" && csv["status"]["phase"] == "Succeeded"
    });
}
