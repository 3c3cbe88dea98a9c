//! Takes over from the objects that upstream OLM left in the recordings, goes back, and takes over again.

mod upstream;

use olm_api::{Json, Kind, kind::*};
use olm_test::proxy::{Fault, Proxy};
use olm_test::{ControlPlane, free_port};
use serde_json::json;

use super::recordings::files::{inputs, mirror_flag, numbered, publish_images, read_stage};
use crate::support::clusters::client_errors;
use crate::support::objects::{identities, name_of};
use crate::support::waits::{retry_client, wait_until};

struct Recording {
    case: &'static str,
    stage: &'static str,
}

/// Six operators: with webhooks, with two dependencies, with `spec.config`, and with an upgrade that awaits approval.
const RECORDINGS: [Recording; 4] = [
    Recording { case: "04-webhooks", stage: "1-installed" },
    Recording { case: "06-dependencies", stage: "1-installed" },
    Recording { case: "07-subscription-config", stage: "3-same-name-first" },
    Recording { case: "08-manual-approval", stage: "3-upgrade-awaiting-approval" },
];

/// The namespace of each recording.
const NAMESPACES: [&str; 4] = ["hooks", "deps", "configured", "manual"];

/// The namespaces whose pods must outlast the approval of the upgrade in `manual`.
const NOT_UPGRADED: [&str; 3] = ["hooks", "deps", "configured"];

/// A cluster in which upstream's operators run.
struct UpstreamCluster {
    cluster: ControlPlane,
    /// The kinds whose objects a takeover must not replace.
    undisturbed_kinds: [Kind; 3],
}

impl UpstreamCluster {
    fn start() -> Self {
        let cluster = ControlPlane::start();
        for Recording { case, stage } in RECORDINGS {
            publish_images(&cluster, case);
            upstream::create_recorded(&cluster, read_stage(case, stage));
        }
        upstream::create_stand_ins(&cluster);

        let operators: Vec<_> =
            NAMESPACES.iter().flat_map(|namespace| cluster.list(&DEPLOYMENT, namespace, "")).collect();
        assert_eq!(operators.len(), 6);
        for operator in &operators {
            cluster.wait(&DEPLOYMENT, &name_of(operator), "/status/availableReplicas", 1);
        }

        let widgets = cluster.kind("gate.example.com/v1", "Widget");
        cluster.apply(&widgets, "deps/data", json!({}));
        Self { cluster, undisturbed_kinds: [POD, SECRET, widgets] }
    }

    fn identities(&self, namespaces: &[&str]) -> Vec<String> {
        namespaces.iter().flat_map(|namespace| identities(&self.cluster, namespace, &self.undisturbed_kinds)).collect()
    }

    /// The number of ConfigMaps into which upstream has unpacked a bundle.
    fn unpacked_bundles(&self, namespace: &str) -> usize {
        self.cluster.list(&CONFIG_MAP, namespace, "olm.managed").len()
    }

    fn take_over(&self) {
        retry_client(&self.cluster, "takeover --no-deploy -y --timeout 90s");
    }

    /// Upstream's leftovers go, but for the bundle that a waiting plan still needs.
    fn assert_first_takeover_only_tidies(&self) {
        let before = self.identities(&NAMESPACES);

        self.take_over();

        wait_until("only the waiting plan's bundle is left", || {
            self.unpacked_bundles("manual") == 1 && self.unpacked_bundles("deps") == 0
        });
        assert_eq!(self.identities(&NAMESPACES), before);
        assert!(self.cluster.get(&CSV, "olm/packageserver").is_null());
    }

    /// Makes a CSV install itself again, as it does after any passing error.
    fn reinstall_an_operator(&self) {
        let failed = json!({"phase": "Failed", "reason": "InstallComponentFailed"});
        self.cluster.patch_status(&CSV, "hooks/easel.v1.0.0", failed);
        self.cluster.wait_succeeded("hooks/easel.v1.0.0");
    }

    fn approve_upstreams_plan(&self) {
        self.cluster.olm_ok("approve kiln -y");

        self.cluster.wait_succeeded("manual/kiln.v1.1.0");
        wait_until("the approved plan's bundle is gone", || self.unpacked_bundles("manual") == 0);
    }

    /// Going back is refused while a Subscription uses something that upstream would ignore.
    fn assert_a_pin_prevents_reverting(&self) {
        self.cluster.patch(&SUBSCRIPTION, "deps/gate", json!({"spec": {"version": "1.x"}}));

        let errors = client_errors(&self.cluster, "takeover --revert -y");
        assert!(errors.contains("Subscription deps/gate uses a pin"), "{errors}");

        self.cluster.patch(&SUBSCRIPTION, "deps/gate", json!({"spec": {"version": null}}));
    }

    fn revert(&self) {
        self.cluster.olm_ok("takeover --revert -y");

        assert_eq!(self.cluster.get(&DEPLOYMENT, "olm/catalog-operator")["spec"]["replicas"], json!(1));
        assert_eq!(self.cluster.get(&CSV, "olm/packageserver").text("/spec/version"), "1.0.0");
    }

    fn upgrade_the_operator_with_webhooks(&self) {
        let inputs = inputs("04-webhooks");
        self.cluster.apply_file(str::from_utf8(numbered(&inputs, "05-")).unwrap());

        self.cluster.wait_succeeded("hooks/easel.v1.1.0");
    }
}

/// Takes over, goes back and takes over again under a fault. No operator may restart unless it is upgraded.
pub fn take_over_twice(fault: Fault) {
    let upstream = UpstreamCluster::start();
    let cluster = &upstream.cluster;
    let proxy = Proxy::start(cluster);
    let daemon_flags = [
        "--advertise-address=127.0.0.1",
        "--controllers=*,takeover,-demo,-clustercatalog",
        &mirror_flag(cluster),
        &format!("--package-server-port={}", free_port()),
    ];

    proxy.inject(fault, 1);
    proxy.supervise(cluster, &daemon_flags, || {
        upstream.assert_first_takeover_only_tidies();
        let before = upstream.identities(&NOT_UPGRADED);

        upstream.reinstall_an_operator();
        assert_eq!(upstream.identities(&NOT_UPGRADED), before);

        upstream.approve_upstreams_plan();
        upstream.assert_a_pin_prevents_reverting();
        upstream.revert();
        upstream.take_over();
        assert_eq!(upstream.identities(&NOT_UPGRADED), before);

        upstream.upgrade_the_operator_with_webhooks();
        proxy.wait_quiet();
        assert_eq!(cluster.list(&INSTALL_PLAN, "", "").len(), 6);
        assert_eq!(cluster.list(&MUTATING_WEBHOOK, "", "olm.owner").len(), 1);
    });

    let injected = proxy.inject(Fault::None, 0);
    println!("takeover: {fault:?}: {injected} faults");
}

#[test]
#[ignore = "needs the recordings: make test-corpus"]
fn restarts_no_operator() {
    take_over_twice(Fault::None);
}
