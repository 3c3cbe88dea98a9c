//! A view of a Pod, and why it does not start.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Cause, CauseReason, Condition, Conditions, Json, Meta,
    field::{is_default, non_empty},
    impl_resource, open_enum,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pod {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(Pod);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub node_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,

    #[serde(rename = "podIP", deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub pod_ip: Option<String>,

    #[serde(rename = "podIPs", skip_serializing_if = "is_default")]
    pub pod_ips: Vec<PodIp>,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    #[serde(skip_serializing_if = "is_default")]
    pub init_container_statuses: Vec<ContainerStatus>,

    #[serde(skip_serializing_if = "is_default")]
    pub container_statuses: Vec<ContainerStatus>,
}

open_enum! {
    pub enum Phase {
        Pending,
        Running,
        Succeeded,
        Failed,
    }
}

open_enum! {
    pub enum ConditionType {
        PodScheduled,
        Ready,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodIp {
    #[serde(skip_serializing_if = "is_default")]
    pub ip: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(rename = "imageID", skip_serializing_if = "is_default")]
    pub image_id: String,

    #[serde(skip_serializing_if = "is_default")]
    pub state: Value,
}

impl Pod {
    /// Whether all of its containers have ended, and none will be started again.
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    /// Why the pod cannot be scheduled, pulled or started. `None` while it is running or merely on its way.
    pub fn cause(&self) -> Option<Cause> {
        let name = &self.metadata.name;
        if let Some(scheduled) = self.status.conditions.find(ConditionType::PodScheduled)
            && scheduled.is_false()
        {
            let message = format!("pod {name} cannot be scheduled: {}", scheduled.message);
            return Some(Cause::new(CauseReason::Unschedulable, message));
        }

        let mut containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        containers.find_map(|container| container.cause(name))
    }

    /// The words of [`Self::cause`].
    pub fn startup_problem(&self) -> Option<String> {
        self.cause().map(|cause| cause.message)
    }
}

impl ContainerStatus {
    fn cause(&self, pod: &str) -> Option<Cause> {
        let container = &self.name;
        if let Some(code) = self.state["terminated"]["exitCode"].as_i64()
            && code != 0
        {
            let message = format!("container {container} of pod {pod} exited with code {code}");
            return Some(Cause::new(CauseReason::Crashing, message));
        }

        let kubelet_reason = self.state.text("/waiting/reason");
        let reason = match kubelet_reason {
            "" | "ContainerCreating" | "PodInitializing" => return None,
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" | "RegistryUnavailable" => {
                CauseReason::ImageNotPulled
            }
            "CrashLoopBackOff" => CauseReason::Crashing,
            _ => CauseReason::ContainerNotStarted,
        };

        let message = self.state.text("/waiting/message");
        Some(Cause::new(reason, format!("container {container} of pod {pod}: {kubelet_reason}: {message}")))
    }
}

#[cfg(test)]
mod tests {
    use CauseReason::{ContainerNotStarted, Crashing, ImageNotPulled, Unschedulable};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_is_stuck_has_a_cause() {
        let container = |state| json!({"containerStatuses": [{"name": "main", "state": state}]});
        let waiting = |reason| container(json!({"waiting": {"reason": reason, "message": "why"}}));
        let cases = [
            (json!({}), None),
            (waiting("ContainerCreating"), None),
            (container(json!({"terminated": {"exitCode": 0}})), None),
            (
                container(json!({"terminated": {"exitCode": 2}})),
                Some((Crashing, "container main of pod web exited with code 2")),
            ),
            (waiting("ErrImagePull"), Some((ImageNotPulled, "container main of pod web: ErrImagePull: why"))),
            (waiting("CrashLoopBackOff"), Some((Crashing, "container main of pod web: CrashLoopBackOff: why"))),
            (waiting("Novel"), Some((ContainerNotStarted, "container main of pod web: Novel: why"))),
            (
                json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no nodes"}]}),
                Some((Unschedulable, "pod web cannot be scheduled: no nodes")),
            ),
        ];

        for (status, expected) in cases {
            let pod: Pod = serde_json::from_value(json!({"metadata": {"name": "web"}, "status": status})).unwrap();
            assert_eq!(pod.cause(), expected.map(|(reason, message)| Cause::new(reason, message)), "{status}");
        }
    }
}
