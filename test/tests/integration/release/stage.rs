//! A cluster that begins with the last release's manifests, and the daemons that take turns on it.

use std::{collections::BTreeSet, path::PathBuf, process::Command};

use olm_api::{Json, Key, kind::*};
use olm_test::{ControlPlane, Daemon, QUICKSTART, eventually, proxy::Proxy};
use serde_json::json;

use super::inventory::Inventory;
use crate::support::clusters::SYSTEM_LEASE;
use crate::support::objects::role_ref;

/// This many renewals, two seconds apart, outlast a Lease. A standby that saw it expire would have taken over by then.
const RENEWALS_TO_WATCH: usize = 10;

fn folder(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; use `make test-upgrade`")).into()
}

/// One of the release's quickstart files.
pub fn released_manifests(name: &str) -> String {
    std::fs::read_to_string(folder("OLM_RELEASED_SOURCE").join("deploy/quickstart").join(name)).unwrap()
}

/// The values of a metric, one for each work queue.
fn values(metrics: &str, metric: &str) -> Vec<f64> {
    let prefix = format!("{metric}{{");
    let lines = metrics.lines().filter(|line| line.starts_with(&prefix));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

pub struct Stage {
    pub cluster: ControlPlane,
    /// The daemons go through this, so that their writes can be seen to stop.
    proxy: Proxy,
    metrics_token: String,
}

impl Stage {
    pub fn start() -> Self {
        let cluster = ControlPlane::start_with(&[&released_manifests("crds.yaml"), &released_manifests("olm.yaml")]);
        let proxy = Proxy::start(&cluster);

        let reader = json!({
            "roleRef": role_ref("ClusterRole", "olm-controller-manager:metrics-reader"),
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "default"}],
        });
        cluster.apply(&CLUSTER_ROLE_BINDING, "metrics-reader", reader);
        let metrics_token = cluster.token(&Key::new("default", "default"));

        Self { cluster, proxy, metrics_token }
    }

    fn daemon(&self, program: Command) -> Daemon {
        // The daemon looks for helm on its PATH.
        let path = format!("PATH={}", std::env::var("PATH").unwrap());
        let flags =
            ["--advertise-address=127.0.0.1", "--feature-gates=HelmChartSupport=true", &self.proxy.flag(), &path];
        let daemon = self.cluster.daemon_from(program, &flags);
        self.cluster.wait_packages();
        daemon
    }

    pub fn released_daemon(&self) -> Daemon {
        let mut program = Command::new(folder("OLM_RELEASED_BIN").join("olm-controller-manager"));
        program.env_clear();
        self.daemon(program)
    }

    pub fn current_daemon(&self) -> Daemon {
        self.daemon(olm_test::program())
    }

    #[track_caller]
    pub fn run_released_client(&self, words: &str) {
        let program = folder("OLM_RELEASED_BIN").join("kubectl-olm");
        let output = self.cluster.client_from(&program, words).output().unwrap();
        assert!(output.status.success(), "kubectl olm {words}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn apply_current_manifests(&self) {
        for text in QUICKSTART {
            self.cluster.apply_file(text);
        }
    }

    /// Replaces the leader as a rolling update does, and fails if the successor leads before the leader has ended.
    pub fn hand_over(&self, mut leader: Daemon, successor: &Daemon) {
        let mut renewals = BTreeSet::new();
        eventually(|| {
            assert!(self.leads(&leader), "the leader has lost the Lease");
            assert!(!self.leads(successor), "there are two leaders");

            renewals.insert(self.cluster.get(&LEASE, SYSTEM_LEASE).text("/spec/renewTime").to_owned());
            if renewals.len() > RENEWALS_TO_WATCH { Ok(()) } else { Err(format!("the renewals were {renewals:?}")) }
        });
        assert!(!successor.log().contains("Started controller"));
        assert_eq!(successor.get("/readyz", None).0, 200, "a rollout would never end the leader");

        assert_eq!(leader.terminate(), Some(0));
        successor.wait_log("Started controller");
    }

    fn leads(&self, daemon: &Daemon) -> bool {
        let (_, metrics) = daemon.get("/metrics", Some(&self.metrics_token));

        match values(&metrics, "leader_election_master_status")[..] {
            [status] => status > 0.0,
            _ => panic!("the daemon does not say whether it leads: {metrics}"),
        }
    }

    /// Applies this checkout's manifests and ends the released daemon. Its store goes too, as a pod's does.
    pub fn retire(&self, released: &mut Daemon) {
        self.apply_current_manifests();
        released.terminate();
        std::fs::remove_dir_all(self.cluster.kubeconfig.with_file_name("store")).unwrap();
    }

    /// Waits until the daemon has reconciled all that it knows of, and writes no more.
    pub fn wait_idle(&self, daemon: &Daemon) {
        eventually(|| {
            let (_, metrics) = daemon.get("/metrics", Some(&self.metrics_token));
            let sum = |metric: &str| values(&metrics, metric).iter().sum::<f64>();
            let has_begun = sum("workqueue_work_duration_seconds_count") > 0.0;
            let has_work = sum("workqueue_depth") > 0.0 || sum("workqueue_unfinished_work_seconds") > 0.0;
            if has_begun && !has_work { Ok(()) } else { Err(format!("the daemon is not idle: {metrics}")) }
        });
        self.proxy.wait_quiet();
    }

    /// The inventory, once neither the daemon nor Kubernetes' own controllers change it any more.
    pub fn settled_inventory(&self, daemon: &Daemon, namespaces: &[&str]) -> Inventory {
        eventually(|| {
            self.wait_idle(daemon);
            let earlier = Inventory::take(&self.cluster, namespaces);
            self.wait_idle(daemon);
            let later = Inventory::take(&self.cluster, namespaces);
            if earlier == later { Ok(later) } else { Err(format!("{:?}", earlier.disturbances(&later))) }
        })
    }
}
