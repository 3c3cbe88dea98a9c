//! Tests against a real API server. They are one binary, so that they share control planes and link once.

#![allow(clippy::unwrap_used, reason = "the helpers of tests fail as the tests do")]

mod budgets;
mod catalogs;
mod client;
mod corpus;
mod cross;
mod demo;
mod extensions;
mod faults;
mod flags;
mod groups;
mod manager;
mod migration;
mod packages;
mod plans;
mod private_catalogs;
mod release;
mod rollbacks;
mod safety;
mod subscriptions;
mod tenants;
mod upgrades;
mod waiting_plans;
mod webhooks;
mod whole;

use std::sync::LazyLock;

use olm_test::{ControlPlane, Daemon, sample::Sample};
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

static RUNNING: LazyLock<(ControlPlane, Daemon)> = LazyLock::new(|| {
    let cluster = ControlPlane::start();
    let daemon = cluster.daemon(&["--advertise-address=127.0.0.1", "--install-plan-retry-timeout=10s"]);
    (cluster, daemon)
});

/// A cluster with a daemon. Each test keeps to namespaces and packages of its own.
fn cluster() -> &'static ControlPlane {
    &RUNNING.0
}

/// A cluster with no daemon, for one test at a time.
fn spare() -> MutexGuard<'static, ControlPlane> {
    static SPARE: LazyLock<Mutex<ControlPlane>> = LazyLock::new(|| ControlPlane::start().into());
    let cluster = SPARE.lock();
    cluster.delete(&olm_api::kind::LEASE, "kube-system/olm-controller-manager");
    // An earlier test's catalog may poll for ever, and a test that waits for quiet would wait as long.
    let kind = olm_api::kind::CATALOG_SOURCE;
    let catalogs = cluster.list(&kind, "", "").into_iter().map(|it| olm_api::Key::of(&it));
    catalogs.filter(|it| it.namespace != "olm").for_each(|it| cluster.delete(&kind, &it.to_string()));
    cluster
}

/// A namespace that targets itself, with a catalog of these bundles.
fn offer(cluster: &ControlPlane, namespace: &str, samples: &[&Sample]) {
    cluster.namespace(namespace, &[namespace]);
    cluster.catalog(namespace, &cluster.registry.publish(namespace, samples));
}

/// Installs the first of these bundles in the namespace named as its package, then offers the rest.
fn install(cluster: &ControlPlane, samples: &[&Sample]) {
    let name = &samples[0].package;
    offer(cluster, name, &samples[..1]);
    cluster.subscribe(name, name, json!({}));
    cluster.wait_succeeded(&format!("{name}/{}", samples[0].name()));
    cluster.registry.publish(name, samples);
}

fn versions<const N: usize>(package: &str) -> [Sample; N] {
    std::array::from_fn(|index| Sample::new(package, &format!("{}.0.0", index + 1)))
}
