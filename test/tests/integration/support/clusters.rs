//! The two control planes that tests share, because each takes seconds to start.

use std::sync::{LazyLock, Mutex, MutexGuard};

use olm_api::{Key, Meta, kind, labels};
use olm_test::{ControlPlane, Daemon};

/// The Lease that daemons compete for.
pub const LEADER_LEASE: &str = "olm/olm-controller-manager";
/// The one that a leader holds too, where it may.
pub const SYSTEM_LEASE: &str = "kube-system/olm-controller-manager";

/// Flags under which a standby takes over within seconds.
pub const SHORT_LEASE: [&str; 3] =
    ["--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s", "--leader-elect-retry-period=500ms"];

struct Shared {
    cluster: ControlPlane,
    daemon: Daemon,
}

static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    let cluster = ControlPlane::start();
    let daemon = cluster.daemon(&["--advertise-address=127.0.0.1", "--install-plan-retry-timeout=10s"]);

    Shared { cluster, daemon }
});

static SPARE: LazyLock<Mutex<ControlPlane>> = LazyLock::new(|| Mutex::new(ControlPlane::start()));

/// A cluster with a daemon, which many tests use at once. Each keeps to namespaces and packages of its own.
pub fn shared_cluster() -> &'static ControlPlane {
    &SHARED.cluster
}

/// The daemon of [`shared_cluster`].
pub fn shared_daemon() -> &'static Daemon {
    &SHARED.daemon
}

/// A cluster with no daemon, for one test at a time.
pub fn spare_cluster() -> MutexGuard<'static, ControlPlane> {
    // A test that failed has not tidied up, and what it left must not fail the tests after it.
    let cluster = SPARE.lock().unwrap_or_else(|poisoned| {
        let mut cluster = poisoned.into_inner();
        *cluster = ControlPlane::start();
        SPARE.clear_poison();
        cluster
    });

    cluster.delete(&kind::LEASE, LEADER_LEASE);
    cluster.delete(&kind::LEASE, SYSTEM_LEASE);
    delete_registrations(&cluster);

    // An earlier test's catalog may poll for ever, and a test that waits for quiet would wait as long.
    for catalog in cluster.list(&kind::CATALOG_SOURCE, "", "") {
        let key = Key::of(&catalog);
        if key.namespace != "olm" {
            cluster.delete(&kind::CATALOG_SOURCE, &key.to_string());
        }
    }
    cluster
}

/// A daemon that was killed is still registered with the API server, which would go on calling its dead ports.
fn delete_registrations(cluster: &ControlPlane) {
    for kind in [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK, kind::API_SERVICE] {
        for registration in cluster.list(&kind, "", &format!("{}=true", labels::MANAGED)) {
            let metadata = Meta::of(&registration);

            // An operator's registrations have no such owner.
            if !metadata.owners(&kind::CLUSTER_ROLE).is_empty() {
                cluster.delete(&kind, &metadata.name);
            }
        }
    }
}

/// Runs a `kubectl olm` command that is expected to refuse, and returns what it wrote to stderr.
pub fn client_errors(cluster: &ControlPlane, arguments: &str) -> String {
    let (_, _, errors) = cluster.olm(arguments);
    errors
}
