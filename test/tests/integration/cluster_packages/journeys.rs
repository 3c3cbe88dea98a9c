//! An admin's whole journey on a terminal, from `search` to `uninstall`, three ways.
//!
//! The commands are the same each time, and none names an API.

use olm_api::{Kind, kind::*};
use olm_test::{ControlPlane, eventually, sample::Sample};
use serde_json::json;

use super::one_namespace::{flag_for, kubeconfig_with_role};
use crate::support::bundles::versions;
use crate::support::objects::{image_of, widget_kind};

/// One user's terminal, and the package that the user manages.
struct Journey<'a> {
    cluster: &'a ControlPlane,
    /// Ends each command. It says who the user is.
    identity: String,
    /// Its catalog has the same name, and so has the namespace that it ends up in.
    package: &'a str,
    /// The kind of the object that the install makes.
    kind: Kind,
}

/// Three versions of a package, each of which needs a second package, and then that second package.
fn bundles(package: &str) -> ([Sample; 3], Sample) {
    let [dependency] = versions(&format!("{package}-store"));
    let need = json!({"packageName": dependency.package, "version": ">=1.0.0"});

    (versions(package).map(|sample| sample.needing("olm.package", need.clone())), dependency)
}

/// Pushes a catalog of a package, and adds it as a cluster admin does.
fn add_catalog(cluster: &ControlPlane, package: &str, api: &str) {
    let ([first, second, third], dependency) = bundles(package);
    let image = cluster.registry.publish(package, &[&first, &second, &third, &dependency]);

    let screen = cluster.on_terminal(&format!("catalog add {package} {image} --api {api}"), "");
    assert!(screen.contains("is ready"), "{screen}");
}

impl Journey<'_> {
    /// Runs a command, in which `PACKAGE` stands for the package. The screen must then show each of `expected`.
    #[track_caller]
    fn run(&self, command: &str, answer: &str, code: i32, expected: &[&str]) {
        let command = format!("{command}{}", self.identity).replace("PACKAGE", self.package);
        let screen = self.cluster.on_terminal(&command, answer);
        println!("{screen}");

        // The first line repeats the command, and prose is wrapped wherever the terminal ends.
        let (_, shown) = screen.split_once('\n').unwrap();
        let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");

        assert!(shown.ends_with(&format!("[exit {code}]")), "{screen}");
        for words in expected {
            assert!(shown.contains(&words.replace("PACKAGE", self.package)), "no {words:?} in:\n{screen}");
        }
        for alarm in ["upstream", "forbidden", "(s)"] {
            assert!(!shown.contains(alarm), "{alarm:?} in:\n{screen}");
        }
    }

    /// Waits until a command that only looks shows some words.
    #[track_caller]
    fn wait_for(&self, command: &str, words: &str) {
        let command = format!("{command}{}", self.identity).replace("PACKAGE", self.package);

        eventually(|| {
            let (_, output, errors) = self.cluster.olm(&command);
            if output.contains(words) { Ok(()) } else { Err(format!("{command} lacks {words:?}:\n{output}{errors}")) }
        });
    }

    fn is_installed(&self) -> bool {
        let objects = self.cluster.list(&self.kind, "", "");
        objects.iter().any(|object| object["metadata"]["name"] == self.package)
    }

    #[track_caller]
    fn assert_runs(&self, version: &str) {
        let package = self.package;
        assert_eq!(image_of(self.cluster, &format!("{package}/{package}")), format!("example.com/{package}:{version}"));
    }

    fn travel(&self) {
        self.find();
        self.install();
        self.upgrade();
        self.roll_back();
        self.uninstall();
    }

    fn find(&self) {
        self.run("catalog list", "", 0, &["PACKAGE Ready"]);
        self.run("search PACKAGE", "", 0, &["PACKAGE 3.0.0", "PACKAGE-store 1.0.0"]);
        self.run("provides widgets.PACKAGE.example.com", "", 0, &["PACKAGE Widget"]);
        self.run("info PACKAGE", "", 0, &["3.0.0, 2.0.0, 1.0.0", "PACKAGE-store", "list on widgets"]);
    }

    fn install(&self) {
        let install = "install PACKAGE --version 1.0.0 --approval Manual";

        self.run(install, "n", 4, &["PACKAGE 1.0.0", "PACKAGE-store 1.0.0", "Install?"]);
        assert!(!self.is_installed());

        self.run(install, "y", 0, &["Done"]);
        assert!(self.is_installed());
        self.assert_runs("1.0.0");

        self.run("list", "", 0, &["PACKAGE 1.0.0 stable Ready", "PACKAGE-store 1.0.0"]);
        self.run("status", "", 0, &["PACKAGE"]);
    }

    fn upgrade(&self) {
        self.wait_for("list --upgradable", "3.0.0");
        self.run("why PACKAGE", "", 0, &["spec."]);

        self.run("upgrade PACKAGE --version 2.0.0", "y", 0, &["2.0.0", "Done"]);
        self.assert_runs("2.0.0");
        self.run("history PACKAGE", "", 0, &["1.0.0", "2.0.0"]);
    }

    fn roll_back(&self) {
        self.run("rollback PACKAGE", "y", 0, &["1.0.0", "Done"]);
        self.assert_runs("1.0.0");
        self.wait_for("why PACKAGE", "--retry");

        self.run("upgrade PACKAGE --retry", "y", 0, &["2.0.0", "Done"]);
        self.assert_runs("2.0.0");

        self.run("set PACKAGE --replicas 2", "y", 0, &["Done"]);
        self.cluster.wait(&DEPLOYMENT, &format!("{0}/{0}", self.package), "/spec/replicas", 2);
    }

    fn uninstall(&self) {
        let widgets = widget_kind(self.cluster, self.package);
        let widget = format!("{}/one", self.package);
        self.cluster.apply(&widgets, &widget, json!({}));

        self.run("uninstall PACKAGE", "y", 0, &["Done"]);
        assert!(!self.is_installed());
        assert!(self.cluster.get(&widgets, &widget).is_object());

        self.cluster.wait_gone(&DEPLOYMENT, &format!("{0}/{0}", self.package));
        assert_eq!(self.cluster.olm_ok("list -o name"), "");
    }
}

#[test]
fn the_journey_is_the_same_through_either_api_and_for_the_admin_of_one_namespace() {
    let cluster = &ControlPlane::start();
    let _daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);
    cluster.wait_packages();

    add_catalog(cluster, "easel", "v1");
    assert!(cluster.list(&CATALOG_SOURCE, "", "").is_empty());
    Journey { cluster, identity: String::new(), package: "easel", kind: CLUSTER_EXTENSION }.travel();

    add_catalog(cluster, "loom", "v0");
    Journey { cluster, identity: String::new(), package: "loom", kind: SUBSCRIPTION }.travel();

    // The OperatorGroup is the cluster admin's to make, since it decides what the tenant's operators may reach.
    add_catalog(cluster, "kiln", "v0");
    cluster.namespace("kiln", &["kiln"]);
    let identity = format!(" {}", flag_for(&kubeconfig_with_role(cluster, "kiln", "admin")));
    Journey { cluster, identity, package: "kiln", kind: SUBSCRIPTION }.travel();
}
