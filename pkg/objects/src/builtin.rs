//! Views of built-in kinds: only the fields that controllers read, which keeps the cache small.

use serde_json::Value;

use crate::{Condition, Conditions, Kind, Meta, Object, Resource, StringMap};

pub type Deployment = Object<Value, DeploymentStatus>;
pub type Crd = Object<CrdSpec, CrdStatus>;
pub type Pod = Object<PodSpec, PodStatus>;
pub type ApiService = Object<Value, ConditionStatus>;

model! {
    /// Any object, of which only the metadata is kept.
    struct Partial {
        metadata: Meta,
    }

    /// An object with all of its fields.
    struct Whole {
        metadata: Meta,
        @always
        #[serde(flatten)]
        rest: Value,
    }

    struct ConditionStatus {
        conditions: Vec<Condition>,
    }

    struct DeploymentStatus {
        observed_generation: i64,
        replicas: i32,
        updated_replicas: i32,
        ready_replicas: i32,
        available_replicas: i32,
        conditions: Vec<Condition>,
    }

    struct CrdSpec {
        group: String,
        scope: String,
        names: CrdNames,
        versions: Vec<CrdVersion>,
        conversion: Value,
        preserve_unknown_fields: bool,
    }

    struct CrdNames {
        kind: String,
        plural: String,
    }

    struct CrdVersion {
        name: String,
        served: bool,
        storage: bool,
    }

    struct CrdStatus {
        conditions: Option<Vec<Condition>>,
        stored_versions: Vec<String>,
    }

    struct PodSpec {
        node_name: String,
    }

    struct PodIp {
        ip: String,
    }

    struct PodStatus {
        phase: String,
        #[serde(rename = "podIP")]
        pod_ip: String,
        #[serde(rename = "podIPs")]
        pod_ips: Vec<PodIp>,
        conditions: Vec<Condition>,
        init_container_statuses: Vec<ContainerStatus>,
        container_statuses: Vec<ContainerStatus>,
    }

    struct ContainerStatus {
        name: String,
        #[serde(rename = "imageID")]
        image_id: String,
        state: Value,
    }
}

impl Resource for Partial {
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Resource for Whole {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Crd {
    pub fn is_established(&self) -> bool {
        self.status.conditions.as_ref().is_some_and(|all| all.holds("Established") && all.holds("NamesAccepted"))
    }

    /// The kind of its resources, in a version that needs no conversion if that is served.
    pub fn stored_kind(&self) -> Kind {
        let version =
            self.spec.versions.iter().filter(|it| it.served).min_by_key(|it| !it.storage).map_or("", |it| &it.name);
        let (kind, plural) = (self.spec.names.kind.clone().into(), self.spec.names.plural.clone().into());
        Kind {
            api_version: crate::kind::api_version(&self.spec.group, version).into(),
            kind,
            plural,
            namespaced: self.spec.scope != "Cluster",
        }
    }

    pub fn serves(&self, version: &str) -> bool {
        self.spec.versions.iter().any(|candidate| candidate.name == version && candidate.served)
    }
}

impl Deployment {
    /// What the Deployment is still waiting for, if it is not rolled out and available.
    pub fn waiting_for(&self) -> Option<String> {
        let (name, status) = (&self.metadata.name, &self.status);
        if status.observed_generation < self.metadata.generation {
            return Some(format!("waiting for spec update of deployment {name:?} to be observed..."));
        }
        if self.is_past_deadline() {
            return Some(format!("deployment {name:?} exceeded its progress deadline"));
        }
        if status.replicas > status.updated_replicas {
            let old = status.replicas - status.updated_replicas;
            return Some(format!("deployment {name:?} waiting for {old} outdated replica(s) to be terminated"));
        }
        match status.conditions.find("Available") {
            Some(available) if available.is_true() => None,
            Some(available) => Some(format!("deployment {name:?} not available: {}", available.message)),
            None => Some(format!("deployment {name:?} not available: missing condition \"Available\"")),
        }
    }

    pub fn is_past_deadline(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
            && self.status.conditions.find("Progressing").is_some_and(|c| c.reason == "ProgressDeadlineExceeded")
    }

    pub fn match_labels(&self) -> StringMap {
        crate::json::decode(&self.spec["selector"]["matchLabels"]).unwrap_or_default()
    }
}

impl Pod {
    /// Why the pod cannot be scheduled, pulled or started. `None` while it is running or merely on its way.
    pub fn trouble(&self) -> Option<String> {
        use crate::Json;
        let name = &self.metadata.name;
        if let Some(unscheduled) = self.status.conditions.find("PodScheduled").filter(|c| c.status == "False") {
            return Some(format!("pod {name} cannot be scheduled: {}", unscheduled.message));
        }
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses).find_map(|container| {
            let (reason, message) = (container.state.text("/waiting/reason"), container.state.text("/waiting/message"));
            let prefix = format!("container {} of pod {name}", container.name);
            match container.state["terminated"]["exitCode"].as_i64() {
                Some(code) if code != 0 => Some(format!("{prefix} exited with code {code}")),
                _ if matches!(reason, "" | "ContainerCreating" | "PodInitializing") => None,
                _ => Some(format!("{prefix}: {reason}: {message}")),
            }
        })
    }
}
