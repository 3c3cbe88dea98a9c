//! The installer's rules: nothing of a user's is lost, and nothing of a tenant's leaks, through either API.

mod crds;
mod drift;
mod ownership;
mod removal;
mod tenants;
mod values;

use olm_api::{
    Json, Kind,
    kind::{CLUSTER_EXTENSION, CRD, DEPLOYMENT, SUBSCRIPTION},
};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::widget_schema;
use crate::support::clusters::shared_cluster;
use crate::support::extensions;
use crate::support::objects::{image_of, widget_kind};

#[derive(Clone, Copy, PartialEq)]
enum Api {
    V0,
    V1,
}

/// Declares two tests, `NAME::v0` and `NAME::v1`, of a function that takes the API.
macro_rules! through_both_apis {
    ($name:ident) => {
        mod $name {
            #[test]
            fn v0() {
                super::$name($crate::safety::Api::V0);
            }

            #[test]
            fn v1() {
                super::$name($crate::safety::Api::V1);
            }
        }
    };
}
use through_both_apis;

/// One operator, with a package, a namespace and a catalog of its own that all have its name.
struct Operator<'a> {
    cluster: &'a ControlPlane,
    api: Api,
    name: String,
}

impl Operator<'_> {
    fn new(api: Api, stem: &str) -> Self {
        let name = format!("{stem}-{}", if api == Api::V0 { "v0" } else { "v1" });
        shared_cluster().namespace(&name, &[&name]);

        Self { cluster: shared_cluster(), api, name }
    }

    /// The bundle of version `<major>.0.0`.
    fn bundle(&self, major: u32) -> Sample {
        Sample::new(&self.name, &format!("{major}.0.0"))
    }

    /// The name of an object in the operator's namespace.
    fn own(&self, object: &str) -> String {
        format!("{}/{object}", self.name)
    }

    fn crd(&self) -> String {
        format!("widgets.{}.example.com", self.name)
    }

    fn widgets(&self) -> Kind {
        widget_kind(self.cluster, &self.name)
    }

    /// The kind and the name of its Subscription or ClusterExtension.
    fn request(&self) -> (Kind, String) {
        match self.api {
            Api::V0 => (SUBSCRIPTION, self.own(&self.name)),
            Api::V1 => (CLUSTER_EXTENSION, self.name.clone()),
        }
    }

    fn offer(&self, bundles: &[&Sample]) {
        match self.api {
            Api::V0 => self.cluster.catalog(&self.name, &self.cluster.registry.publish(&self.name, bundles)),
            Api::V1 => extensions::publish(self.cluster, &self.name, bundles),
        }
    }

    /// Asks for the operator. An extension goes without OLM v1's comparison of schemas, which would refuse many a
    /// change before the rules under test are reached.
    fn ask(&self, drift: &str) {
        match self.api {
            Api::V0 => self.cluster.subscribe(&self.name, &self.name, json!({"drift": drift})),
            Api::V1 => {
                let spec = json!({
                    "drift": (drift != "Repair").then_some(drift),
                    "install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}},
                    "config": {"configType": "Inline", "inline": {"watchNamespace": self.name}},
                });
                extensions::apply(self.cluster, &self.name, json!({}), spec);
            }
        }
    }

    #[track_caller]
    fn install(&self, bundle: &Sample, drift: &str) {
        self.offer(&[bundle]);
        self.ask(drift);
        self.wait_running(bundle);
    }

    #[track_caller]
    fn wait_running(&self, bundle: &Sample) {
        let (kind, name) = self.request();

        match self.api {
            Api::V0 => {
                self.cluster.wait_condition(&kind, &name, "Ready", &format!("{} is running", bundle.name()));
            }
            Api::V1 => extensions::wait_installed(self.cluster, &name, bundle.csv.text("/spec/version")),
        }
    }

    /// Waits until the operator's status gives a reason with these words for not going on, and returns it.
    #[track_caller]
    fn wait_held(&self, words: &str) -> String {
        let (kind, name) = self.request();
        let condition = if self.api == Api::V0 { "InstallPlanPending" } else { "Progressing" };

        self.cluster.wait_condition(&kind, &name, condition, words)
    }

    fn annotate(&self, key: &str, value: &str) {
        let (kind, name) = self.request();
        self.cluster.patch(&kind, &name, json!({"metadata": {"annotations": {key: value}}}));
    }

    /// The image that its Deployment runs.
    fn image(&self) -> String {
        image_of(self.cluster, &self.own(&self.name))
    }

    fn crd_generation(&self) -> Value {
        self.cluster.get(&CRD, &self.crd())["metadata"]["generation"].take()
    }

    /// Runs a client command on the operator, and returns what it printed.
    #[track_caller]
    fn olm(&self, command: &str, flags: &str) -> String {
        self.cluster.olm_ok(format!("{command} {0} -n {0} {flags}", self.name).trim_end())
    }

    /// Uninstalls, and waits until garbage collection has taken the operator's objects.
    #[track_caller]
    fn uninstall(&self) {
        self.olm("uninstall", "-y");
        self.cluster.wait_gone(&DEPLOYMENT, &self.own(&self.name));
    }
}

/// Gives the widgets' `spec` exactly these fields.
fn with_fields(mut bundle: Sample, fields: Value) -> Sample {
    widget_schema(&mut bundle)["properties"] = fields;
    bundle
}
