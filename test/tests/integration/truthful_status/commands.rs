//! The commands that look at or change an installed operator, through each API and with the rights of one namespace.

use olm_api::{Json, Kind, kind::*};
use olm_test::ControlPlane;
use serde_json::{Value, json};

use super::{namespace_admin, why};
use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::extensions;
use crate::support::objects::{image_of, widget_kind};
use crate::support::subscriptions::{manual_approval, offer};

/// An operator that has its package's name for a namespace, and a user of the client.
struct Journey<'a> {
    cluster: &'a ControlPlane,
    package: &'a str,
    /// The Subscription or the ClusterExtension.
    kind: Kind,
    name: String,
    /// What follows each command.
    flags: String,
}

impl Journey<'_> {
    fn run(&self, verb: &str, flags: &str) -> (i32, String, String) {
        self.cluster.olm(format!("{verb} {} {} {flags}", self.package, self.flags).trim_end())
    }

    #[track_caller]
    fn succeed(&self, verb: &str, flags: &str) -> String {
        let (code, output, errors) = self.run(verb, flags);

        assert_eq!(code, 0, "{verb} {flags}: {errors}");
        output
    }

    #[track_caller]
    fn assert_runs(&self, version: &str) {
        let package = self.package;
        assert_eq!(image_of(self.cluster, &format!("{package}/{package}")), format!("example.com/{package}:{version}"));
    }

    /// Runs a change in each way that must write nothing, and returns what `-o json` printed.
    #[track_caller]
    fn rehearse(&self, verb: &str, flags: &str) -> Value {
        let spec = || self.cluster.get(&self.kind, &self.name)["spec"].take();
        let with = |more: &str| format!("{flags} {more}").trim().to_owned();
        let before = spec();

        let (code, _, errors) = self.run(verb, flags);
        assert_eq!(code, 4, "{verb} with nobody to ask: {errors}");
        assert_ne!(self.succeed(verb, &with("--dry-run -y")), "");
        let printed = self.succeed(verb, &with("-o json -y"));

        assert_eq!(spec(), before, "{verb}");
        serde_json::from_str(&printed).unwrap()
    }

    /// Starts with version 1 awaiting approval. `offer_upgrade` adds version 2 to the catalog.
    fn take(&self, offer_upgrade: impl FnOnce()) {
        let package = self.package;
        self.cluster.wait_condition(&self.kind, &self.name, "Stalled", "approval");
        assert_eq!(why(self.cluster, package)["status"], "Awaiting approval");
        self.succeed("approve", "-y");
        self.assert_runs("1.0.0");

        offer_upgrade();
        self.cluster.wait_condition(&self.kind, &self.name, "Ready", "awaits approval");
        let upgradable = self.cluster.olm_ok(&format!("list --upgradable {}", self.flags));
        assert!(upgradable.contains("Ready, upgrade awaits approval") && upgradable.contains("2.0.0"), "{upgradable}");
        assert_eq!(self.rehearse("approve", "").text("/packages/0/csv"), format!("{package}.v2.0.0"));
        self.assert_runs("1.0.0");

        assert_eq!(self.rehearse("set", "--drift Repair").text("/items/0/spec/drift"), "Repair");
        let summary = self.succeed("set", "--approval Automatic --dry-run");
        assert!(summary.contains(&format!("Starts what awaits approval:\n  {package}.v2.0.0")), "{summary}");

        self.succeed("set", "--approval Automatic -y");
        self.cluster.wait_condition(&self.kind, &self.name, "Ready", "v2.0.0 is running");

        let rejection = self.rehearse("rollback", "");
        assert_eq!(rejection["items"][0]["spec"]["rejectedCSVs"], json!([format!("{package}.v2.0.0")]));
        self.succeed("rollback", "-y");
        self.assert_runs("1.0.0");

        let explanation = self.succeed("why", "");
        assert!(explanation.contains("is ready") && explanation.contains("v2.0.0 is rejected"), "{explanation}");
        let history = self.succeed("history", "");
        assert!(history.ends_with(&format!("{package}.v1.0.0 (back from {package}.v2.0.0)\n")), "{history}");

        let widgets = widget_kind(self.cluster, package);
        let widget = format!("{package}/one");
        self.cluster.apply(&widgets, &widget, json!({}));
        assert_eq!(self.rehearse("uninstall", "--purge")["purgedInstances"], 1);

        self.succeed("uninstall", "--purge -y");
        assert!(self.cluster.get(&self.kind, &self.name).is_null());
        assert!(self.cluster.get(&widgets, &widget).is_null());
    }
}

#[test]
fn the_admin_of_one_namespace_manages_a_subscription() {
    let cluster = shared_cluster();
    let [first, second] = versions("tenanted");
    offer(cluster, "tenanted", &[&first]);
    cluster.subscribe("tenanted", "tenanted", manual_approval());
    cluster.wait_packages();

    let kubeconfig = namespace_admin(cluster, "tenanted");
    let flags = format!("-n tenanted --kubeconfig {}", kubeconfig.display());
    let journey = Journey { cluster, package: "tenanted", kind: SUBSCRIPTION, name: "tenanted/tenanted".into(), flags };

    journey.take(|| drop(cluster.registry.publish("tenanted", &[&first, &second])));

    assert!(cluster.get(&CRD, "widgets.tenanted.example.com").is_object());
    let (code, _, errors) = journey.run("why", "");
    assert_eq!(code, 3);
    assert!(errors.contains("Your rights do not show ClusterExtensions"), "{errors}");
}

#[test]
fn the_same_commands_manage_an_extension() {
    let cluster = shared_cluster();
    let [first, second] = versions("xmanaged");
    extensions::publish(cluster, "xmanaged", &[&first]);
    extensions::apply(cluster, "xmanaged", json!({}), json!({"approval": "Manual"}));

    let flags = "-n xmanaged".into();
    let journey = Journey { cluster, package: "xmanaged", kind: CLUSTER_EXTENSION, name: "xmanaged".into(), flags };

    journey.take(|| extensions::publish(cluster, "xmanaged", &[&first, &second]));
}
