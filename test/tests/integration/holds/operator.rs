//! One operator that is installed through either API, so that a test of a hold is written once.

use olm_api::{Json, Kind, json, kind, labels, time};
use olm_test::{ControlPlane, sample::Sample};
use serde_json::{Value, json};

use crate::support::{extensions, subscriptions::approve};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Subscription,
    Extension,
}

pub const APIS: [Api; 2] = [Api::Subscription, Api::Extension];

/// Runs `work` for each item, all at once.
pub fn for_each<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| {
        for item in items {
            scope.spawn(|| work(item));
        }
    });
}

pub fn in_both_apis(test: impl Fn(Api) + Sync) {
    for_each(&APIS, |api| test(*api));
}

pub fn window(kind: &str, schedule: &str, duration: &str) -> Value {
    json!({"kind": kind, "schedule": schedule, "duration": duration})
}

/// A window that opens every day at this minute, which is given in seconds since 1970.
pub fn daily_window(kind: &str, opens: i64, seconds: i64) -> Value {
    let minutes = opens / 60;

    window(kind, &format!("{} {} * * *", minutes % 60, minutes / 60 % 24), &format!("{seconds}s"))
}

pub fn seconds_now() -> i64 {
    time::now().as_second()
}

pub fn seconds_of(time: &Value) -> i64 {
    time::TimeText::from(time.text("").to_owned()).timestamp().expect("a time").as_second()
}

/// Its package, namespace, catalog and Subscription or ClusterExtension share a name.
pub struct Operator<'a> {
    pub cluster: &'a ControlPlane,
    pub api: Api,
    pub name: String,
}

impl<'a> Operator<'a> {
    pub fn new(cluster: &'a ControlPlane, api: Api, topic: &str) -> Self {
        let suffix = if api == Api::Subscription { "v0" } else { "v1" };

        Self { cluster, api, name: format!("{topic}{suffix}") }
    }

    pub fn kind(&self) -> &'static Kind {
        match self.api {
            Api::Subscription => &kind::SUBSCRIPTION,
            Api::Extension => &kind::CLUSTER_EXTENSION,
        }
    }

    pub fn key(&self) -> String {
        match self.api {
            Api::Subscription => format!("{0}/{0}", self.name),
            Api::Extension => self.name.clone(),
        }
    }

    pub fn install(&self, sample: &Sample, spec: Value) {
        self.cluster.namespace(&self.name, &[&self.name]);
        self.offer(&[sample]);

        match self.api {
            Api::Subscription => self.cluster.subscribe(&self.name, &self.name, spec),
            Api::Extension => extensions::apply(self.cluster, &self.name, json!({}), spec),
        }
        self.wait_running(sample.csv.text("/spec/version"));
    }

    /// Points its catalog at these bundles. The catalog is not polled, so the daemon has no cause for a request.
    pub fn offer(&self, samples: &[&Sample]) {
        let csvs: Vec<_> = samples.iter().map(|sample| &sample.csv).collect();
        let digest = olm_registry::digest(json!(csvs).to_string());
        let repository = format!("{}/{:.8}", self.name, digest.trim_start_matches("sha256:"));
        let image = self.cluster.registry.publish(&repository, samples);

        if self.api == Api::Extension {
            return extensions::apply_catalog(self.cluster, &self.name, &image);
        }
        let spec = json!({"sourceType": "grpc", "image": image});
        self.cluster.apply(&kind::CATALOG_SOURCE, &format!("{}/catalog", self.name), json!({"spec": spec}));
    }

    pub fn get(&self) -> Value {
        self.cluster.get(self.kind(), &self.key())
    }

    pub fn set(&self, spec: Value) {
        self.cluster.patch(self.kind(), &self.key(), json!({"spec": spec}));
    }

    pub fn make_manual(&self) {
        let field = if self.api == Api::Subscription { "installPlanApproval" } else { "approval" };
        self.set(json!({field: "Manual"}));
    }

    pub fn annotate(&self, key: &str, value: &str) {
        self.cluster.patch(self.kind(), &self.key(), json!({"metadata": {"annotations": {key: value}}}));
    }

    /// Waits until an upgrade awaits approval, and returns its summary as text.
    #[track_caller]
    pub fn wait_summary(&self) -> String {
        let object = self.wait_until(|object| condition(object, "Ready")["reason"] == "UpgradeAwaitsApproval");

        match self.api {
            Api::Subscription => self.cluster.get(&kind::INSTALL_PLAN, &self.plan())["status"]["summary"].to_string(),
            Api::Extension => object["status"]["waiting"]["summary"].to_string(),
        }
    }

    /// The `namespace/name` of a Subscription's plan.
    pub fn plan(&self) -> String {
        format!("{}/{}", self.name, self.get().text("/status/installPlanRef/name"))
    }

    pub fn approve(&self, version: &str) {
        self.wait_summary();

        match self.api {
            Api::Subscription => approve(self.cluster, &self.plan()),
            Api::Extension => self.set(json!({"approvedCSVs": [format!("{}.v{version}", self.name)]})),
        }
    }

    /// Waits until the status is of the present spec, and passes a test.
    #[track_caller]
    pub fn wait_until(&self, test: impl Fn(&Value) -> bool) -> Value {
        self.cluster.wait_until(self.kind(), &self.key(), |object| {
            object["status"]["observedGeneration"] == object["metadata"]["generation"] && test(object)
        })
    }

    #[track_caller]
    pub fn wait_running(&self, version: &str) {
        let pointer =
            if self.api == Api::Subscription { "/status/installedCSV" } else { "/status/install/bundle/name" };

        self.wait_until(|object| {
            object.text(pointer).ends_with(version) && condition(object, "Ready")["status"] == "True"
        });
    }

    /// Waits until the operator is Ready while a version is held, and returns `status.held`.
    #[track_caller]
    pub fn wait_held(&self, version: &str, reason: &str) -> Value {
        let object = self.wait_until(|object| {
            let held = &object["status"]["held"];
            held["bundle"]["version"] == version
                && held["reason"] == reason
                && condition(object, "Ready")["status"] == "True"
        });

        let held = &object["status"]["held"];
        let shown = condition(&object, "UpgradeHeld");
        assert_eq!(
            [&shown["status"], &shown["reason"], &shown["message"]],
            [&json!("True"), &held["reason"], &held["message"]]
        );
        held.clone()
    }

    /// Waits until so many upgrades have been seen with their digests.
    #[track_caller]
    pub fn wait_sightings(&self, count: usize) {
        self.wait_until(|object| sightings(object).to_string().matches("sha256:").count() == count);
    }

    /// Makes it as if these bundles had been on offer for years.
    pub fn backdate(&self, samples: &[&Sample]) {
        let mut sightings = sightings(&self.get());
        for sample in samples {
            json::merge(&mut sightings, &json!({sample.name(): {"at": "2001-01-01T00:00:00Z"}}));
        }

        self.annotate(labels::FIRST_SEEN, &sightings.to_string());
    }

    /// Leaves nothing that would keep a later test's daemon busy.
    pub fn remove(&self) {
        if self.api == Api::Extension {
            extensions::uninstall(self.cluster, &self.name);
            return self.cluster.delete(&kind::CLUSTER_CATALOG, &self.name);
        }
        self.cluster.delete(self.kind(), &self.key());
    }
}

pub fn sightings(object: &Value) -> Value {
    serde_json::from_str(object["metadata"]["annotations"][labels::FIRST_SEEN].text("")).unwrap_or_default()
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let conditions = object.list("/status/conditions");

    conditions.iter().find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}
