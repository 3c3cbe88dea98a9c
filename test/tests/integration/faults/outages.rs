//! Failures of what is around the daemon.

use std::path::Path;
use std::process::Command;

use olm_api::{Json, Kind, kind::*};
use olm_test::{ControlPlane, eventually, proxy::Proxy};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::scenarios::{install_with_data, samples};
use crate::support::bundles::versions;
use crate::support::clusters::{SHORT_LEASE, shared_cluster, spare_cluster};
use crate::support::objects::{forget_cluster_ips, identities, image_of, name_of};
use crate::support::subscriptions::{install, manual_approval, offer};
use crate::support::waits::wait_until;

#[test]
fn a_leader_that_is_thawed_after_its_lease_writes_nothing_more() {
    let cluster = spare_cluster();
    let [sample] = versions("thawed");
    let proxy = Proxy::start(&cluster);
    let start_daemon = |flag: &str| cluster.daemon(&[SHORT_LEASE.as_slice(), &[flag]].concat());
    let mut leader = start_daemon(&proxy.flag());
    leader.wait_log("Started controller");
    proxy.wait_quiet();

    // The standby leaves the new catalog alone, so the frozen leader will wake with work to do.
    kill_process(leader.pid(), Signal::STOP).unwrap();
    let standby = start_daemon("--controllers=demo");
    offer(&cluster, "thawed", &[&sample]);
    standby.wait_log("Successfully acquired lease");
    let writes_before = proxy.writes();

    kill_process(leader.pid(), Signal::CONT).unwrap();

    assert_eq!(leader.exit_code(), Some(1));
    assert_eq!(proxy.writes(), writes_before);
}

/// Damages every file of a store's content. The one that names the operator's image has only its `x`s changed, so
/// that it still parses, and only a check of its digest can tell.
fn corrupt(store: &Path) {
    for entry in std::fs::read_dir(store.join("content")).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = std::fs::read(&path).unwrap();
        let names_the_image = bytes.windows(8).any(|window| window == b"/wiped:1");

        for byte in &mut bytes {
            if !names_the_image || *byte == b'x' {
                *byte ^= 1;
            }
        }
        std::fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_store_that_is_corrupted_or_wiped_is_filled_again() {
    let cluster = spare_cluster();
    let [first, second, third] = versions("wiped");
    let store = cluster.kubeconfig.with_file_name("store");
    let mut daemon = cluster.daemon(&[]);
    offer(&cluster, "wiped", &[&first]);
    cluster.subscribe("wiped", "wiped", manual_approval());
    cluster.wait_condition(&SUBSCRIPTION, "wiped/wiped", "Stalled", "awaits approval");

    daemon.terminate();
    corrupt(&store);
    let _daemon = cluster.daemon(&[]);
    cluster.olm_ok("approve wiped -y");

    assert_eq!(image_of(&cluster, "wiped/wiped"), "example.com/wiped:1.0.0");
    cluster.wait_condition(&CATALOG_SOURCE, "wiped/catalog", "Serving", "1 package");

    // The removal fails if the daemon adds a file meanwhile.
    cluster.subscribe("wiped", "wiped", json!({}));
    eventually(|| std::fs::remove_dir_all(&store).map_err(|error| error.to_string()));
    cluster.registry.publish("wiped", &[&first, &second, &third]);

    cluster.wait_succeeded("wiped/wiped.v3.0.0");
}

#[test]
fn a_namespace_that_is_deleted_during_an_install_leaves_only_the_crd() {
    let cluster = shared_cluster();
    let [sample, _] = samples("doomed");
    offer(cluster, "doomed", &[&sample]);
    cluster.subscribe("doomed", "doomed", json!({}));
    cluster.wait_until(&CSV, "doomed/doomed.v1.0.0", Value::is_object);

    cluster.delete(&NAMESPACE, "doomed");
    cluster.wait_gone(&NAMESPACE, "doomed");

    eventually(|| {
        let mut left = Vec::new();
        for kind in [CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE_BINDING, VALIDATING_WEBHOOK] {
            left.extend(cluster.list(&kind, "", "olm.owner.namespace=doomed").iter().map(name_of));
        }
        if left.is_empty() { Ok(()) } else { Err(format!("{left:?} are left")) }
    });
}

#[test]
#[ignore = "long: make test-faults"]
fn an_install_outlasts_a_restart_of_the_api_server_and_etcd() {
    let cluster = ControlPlane::start();
    let [first, second, third] = versions("outage");
    let _daemon = cluster.daemon(&["--leader-elect=false"]);
    offer(&cluster, "outage", &[&first, &second, &third]);
    cluster.subscribe("outage", "outage", json!({"startingCSV": first.name()}));
    cluster.wait_until(&CSV, "outage/outage.v1.0.0", Value::is_object);

    cluster.restart();

    cluster.wait_condition(&SUBSCRIPTION, "outage/outage", "Ready", "outage.v3.0.0 is running");
    assert_eq!(cluster.list(&INSTALL_PLAN, "outage", "").len(), 3);
}

/// The kinds that a backup holds, in the order in which they are restored.
const BACKED_UP: [Kind; 18] = [
    NAMESPACE,
    CRD,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    SERVICE_ACCOUNT,
    SECRET,
    CONFIG_MAP,
    ROLE,
    ROLE_BINDING,
    SERVICE,
    DEPLOYMENT,
    VALIDATING_WEBHOOK,
    CATALOG_SOURCE,
    OPERATOR_GROUP,
    SUBSCRIPTION,
    INSTALL_PLAN,
    CSV,
    OPERATOR_CONDITION,
];

/// Copies an operator's objects of one kind as a backup tool does: without their UIDs, owners and statuses.
fn restore(from: &ControlPlane, to: &ControlPlane, kind: &Kind, package: &str) {
    let kept_metadata = ["name", "namespace", "labels", "annotations", "finalizers"];

    for mut object in from.list(kind, "", "") {
        if !object["metadata"].to_string().contains(package) {
            continue;
        }

        object["metadata"].fields().retain(|field, _| kept_metadata.contains(&field.as_str()));
        object.unset("status");
        forget_cluster_ips(&mut object);
        to.apply(kind, &name_of(&object), object);
    }
}

#[test]
#[ignore = "long: make test-faults"]
fn a_backup_with_no_statuses_and_new_uids_is_taken_up() {
    let old_cluster = ControlPlane::start();
    let new_cluster = ControlPlane::start();
    let old_daemon = old_cluster.daemon(&[]);
    let widgets = install_with_data(&old_cluster, "restored", json!({}));
    drop(old_daemon);

    for kind in &BACKED_UP {
        restore(&old_cluster, &new_cluster, kind, "restored");
    }
    restore(&old_cluster, &new_cluster, &widgets, "restored");
    new_cluster.wait(&DEPLOYMENT, "restored/restored", "/status/availableReplicas", 1);
    let undisturbed = [POD, SECRET, SERVICE_ACCOUNT, widgets];
    let before = identities(&new_cluster, "restored", &undisturbed);

    let _daemon = new_cluster.daemon(&[&format!("--insecure-registries={}", old_cluster.registry.host)]);

    new_cluster.wait_condition(&SUBSCRIPTION, "restored/restored", "Ready", "v1.0.0 is running");
    assert_eq!(identities(&new_cluster, "restored", &undisturbed), before);
    assert_eq!(new_cluster.list(&VALIDATING_WEBHOOK, "", "olm.owner").len(), 1);

    old_cluster.registry.publish("restored", &samples("restored").each_ref());
    new_cluster.wait_condition(&SUBSCRIPTION, "restored/restored", "Ready", "v2.0.0 is running");
    assert_eq!(new_cluster.list(&INSTALL_PLAN, "restored", "").len(), 1);
}

/// A file system of one megabyte, which is unmounted when this is dropped.
struct SmallDisk {
    mount_point: TempDir,
}

impl SmallDisk {
    fn mount() -> Self {
        let disk = Self { mount_point: tempfile::tempdir().unwrap() };

        let mounted = Command::new("mount").args(["-t", "tmpfs", "-o", "size=1m", "none"]).arg(disk.path()).status();
        assert!(mounted.unwrap().success());
        disk
    }

    fn path(&self) -> &Path {
        self.mount_point.path()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}

#[test]
#[ignore = "mounts a file system, so it needs root: make test-faults"]
fn a_full_disk_is_named_and_outlasted() {
    let cluster = spare_cluster();
    let [first, second] = versions("full");
    let disk = SmallDisk::mount();
    let _daemon = cluster.daemon(&[&format!("--store-dir={}", disk.path().display())]);
    install(&cluster, &[&first]);

    let filler = disk.path().join("filler");
    std::fs::write(&filler, vec![1; 2 << 20]).unwrap_err();
    cluster.registry.publish("full", &[&first, &second]);

    cluster.wait_condition(&CATALOG_SOURCE, "full/catalog", "Serving", "No space left");
    cluster.wait_succeeded("full/full.v1.0.0");

    std::fs::remove_file(filler).unwrap();
    cluster.wait_succeeded("full/full.v2.0.0");
}

#[test]
#[ignore = "waits out a timeout: make test-faults"]
fn a_registry_that_stalls_is_given_up_on_and_holds_up_nothing_else() {
    let cluster = shared_cluster();
    let [stalled] = versions("stalled");
    let [unstalled] = versions("unstalled");

    // Under `stalling/`, the registry never ends its first answer.
    cluster.namespace("stalled", &["stalled"]);
    cluster.catalog("stalled", &cluster.registry.publish("stalling/s", &[&stalled]));
    cluster.subscribe("stalled", "stalled", json!({"sourceNamespace": "stalled"}));
    wait_until("the daemon asks the registry", || !cluster.registry.requests("/stalling/").is_empty());

    install(cluster, &[&unstalled]);
    cluster.wait_succeeded("stalled/stalled.v1.0.0");
}
