//! The client's commands and flags that hold upgrades, through each API and with the rights of one namespace.

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::cluster_packages::one_namespace::{flag_for, kubeconfig_with_role};
use crate::support::bundles::versions;
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::extensions;
use crate::support::objects::image_of;
use crate::support::subscriptions::{install_with_spec, offer};

/// An operator that has its package's name for a namespace.
struct Operator<'a> {
    cluster: &'a ControlPlane,
    package: &'a str,
}

impl Operator<'_> {
    /// Runs a command that must end with this code, and returns all that it wrote.
    #[track_caller]
    fn run(&self, code: i32, verb: &str, flags: &[&str]) -> String {
        let package = self.package;
        let output = self.cluster.client(&format!("{verb} {package} -n {package} -y")).args(flags).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();

        assert_eq!(output.status.code(), Some(code), "{verb} {flags:?}: {text}");
        text
    }

    fn describe(&self) -> Value {
        let package = self.package;
        serde_json::from_str(&self.cluster.olm_ok(&format!("why {package} -n {package} -o json"))).unwrap()
    }

    #[track_caller]
    fn wait_for(&self, pointer: &str, wanted: &str) {
        eventually(|| match self.describe() {
            description if description.text(pointer) == wanted && description["ready"] == true => Ok(()),
            description => Err(description.to_string()),
        });
    }

    #[track_caller]
    fn assert_runs(&self, version: &str) {
        let package = self.package;
        assert_eq!(image_of(self.cluster, &format!("{package}/{package}")), format!("example.com/{package}:{version}"));
    }

    /// Its catalog must have versions 1 to 3.
    fn install_and_hold(&self) {
        let package = self.package;
        self.run(0, "install", &["--version=1.0.0", "--minimum-age=72h"]);

        let outcome = self.run(5, "upgrade", &["--version=2.0.0"]);
        assert!(outcome.contains("v2.0.0 is held") && outcome.contains("--now"), "{outcome}");
        assert!(self.run(0, "upgrade", &[]).contains("v2.0.0 is held"));
        self.assert_runs("1.0.0");

        let listing = self.cluster.olm_ok(&format!("list -n {package}"));
        assert!(listing.contains("held by its minimum age until 20"), "{listing}");
        let hold = self.describe()["hold"].take();
        assert_eq!([&hold["bundle"]["version"], &hold["reason"], &hold["by"]], ["2.0.0", "MinimumAge", "Operator"]);
        assert!(hold["until"].is_string(), "{hold}");

        self.run(0, "upgrade", &["--now"]);
        self.assert_runs("2.0.0");

        let refusal = self.run(2, "set", &["--deny-window", "0 2 * * * for 1h in Mars/Olympus"]);
        assert!(refusal.contains("Mars/Olympus"), "{refusal}");
        self.run(0, "set", &["--minimum-age=", "--allow-window", "* * * * * for 1h in Asia/Tokyo"]);
        let window = json!({"kind": "Allow", "schedule": "* * * * *", "duration": "1h", "timeZone": "Asia/Tokyo"});
        assert_eq!(self.describe()["upgrades"], json!({"windows": [window]}));

        self.run(0, "suspend", &[]);
        self.run(0, "set", &["--approval=Manual"]);
        self.cluster.olm_ok(&format!("upgrade {package} -n {package} --version= -y --timeout=0"));
        self.wait_for("/pending/csvs/0", &format!("{package}.v3.0.0"));
        assert!(self.run(0, "approve", &[]).contains(&format!("kubectl olm resume {package}")));
        self.assert_runs("2.0.0");

        assert!(self.run(0, "resume", &[]).contains(&format!("{package}.v3.0.0")));
        self.wait_for("/version", "3.0.0");
    }
}

#[test]
fn a_subscriptions_upgrades_are_held_shown_and_let_through() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("detained");
    offer(cluster, "detained", &[&first, &second, &third]);
    cluster.wait_packages();
    eventually(|| offers(cluster, "detained"));

    Operator { cluster, package: "detained" }.install_and_hold();
}

#[test]
fn an_extensions_upgrades_are_held_shown_and_let_through() {
    let cluster = shared_cluster();
    let [first, second, third] = versions("xdetained");
    extensions::publish(cluster, "xdetained", &[&first, &second, &third]);
    cluster.wait_packages();
    eventually(|| offers(cluster, "xdetained"));

    Operator { cluster, package: "xdetained" }.install_and_hold();
}

fn offers(cluster: &ControlPlane, package: &str) -> Result<(), String> {
    match cluster.olm(&format!("info {package} -n {package}")) {
        (0, ..) => Ok(()),
        (_, _, errors) => Err(errors),
    }
}

#[test]
fn a_tenants_all_is_its_namespace_and_leaves_what_was_suspended_by_name() {
    let cluster = shared_cluster();
    cluster.apply(&NAMESPACE, "lulled", json!({}));
    for name in ["one", "other"] {
        let spec = json!({"name": format!("lulled-{name}"), "source": "none", "sourceNamespace": "lulled"});
        cluster.apply(&SUBSCRIPTION, &format!("lulled/{name}"), json!({"spec": spec}));
    }

    let tenant = flag_for(&kubeconfig_with_role(cluster, "lulled", "admin"));
    let suspended_after = |command: &str| {
        cluster.olm_ok(&format!("{command} -y {tenant}"));
        ["one", "other"].map(|name| cluster.get(&SUBSCRIPTION, &format!("lulled/{name}"))["spec"]["suspend"] == true)
    };

    assert_eq!(suspended_after("suspend --all --dry-run"), [false, false]);
    assert_eq!(suspended_after("suspend one"), [true, false]);
    assert_eq!(suspended_after("suspend --all"), [true, true]);
    assert_eq!(suspended_after("resume --all"), [true, false]);

    let (code, _, errors) = cluster.olm(&format!("set --cluster --minimum-age=1h --dry-run {tenant}"));
    assert!(code == 1 && errors.contains("only a cluster admin"), "{errors}");
}

#[test]
fn nothing_passes_the_clusters_freeze() {
    let cluster = spare_cluster();
    let mut daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);
    let operator = Operator { cluster: &cluster, package: "iced" };
    let [first, second] = versions("iced");
    install_with_spec(&cluster, &first, json!({"suspend": true}));
    cluster.wait_packages();

    cluster.olm_ok("suspend --all -y");
    cluster.olm_ok("set --cluster --minimum-age=1h -y");
    let spec = cluster.get(&OLM_CONFIG, "cluster")["spec"].take();
    assert_eq!([&spec["suspend"], &spec["upgrades"]], [&json!(true), &json!({"minimumAge": "1h"})]);

    cluster.registry.publish("iced", &[&first, &second]);
    operator.wait_for("/hold/by", "ClusterFreeze");

    // The tenant may not read the OLMConfig, and learns of the freeze from the operator's status.
    let tenant = flag_for(&kubeconfig_with_role(&cluster, "iced", "admin"));
    assert!(operator.run(5, "upgrade", &["--now"]).contains("nothing passes a freeze"));
    assert!(operator.run(5, "upgrade", &["--now", &tenant]).contains("nothing passes a freeze"));

    cluster.olm_ok("resume --all -y");
    operator.wait_for("/hold/by", "Operator");
    operator.run(0, "upgrade", &["--now", &tenant]);
    operator.assert_runs("2.0.0");
    assert_eq!(operator.describe()["suspended"], true);

    cluster.olm_ok("set --cluster --minimum-age= -y");
    assert_eq!(cluster.get(&OLM_CONFIG, "cluster")["spec"]["upgrades"], Value::Null);
    operator.run(0, "uninstall", &[]);
    daemon.terminate();
}
