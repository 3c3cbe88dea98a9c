//! A view of a Pod, and why it does not start.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Condition, Conditions, Json, Meta,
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
    pub fn startup_problem(&self) -> Option<String> {
        let name = &self.metadata.name;
        if let Some(scheduled) = self.status.conditions.find(ConditionType::PodScheduled)
            && scheduled.is_false()
        {
            return Some(format!("pod {name} cannot be scheduled: {}", scheduled.message));
        }

        let mut containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        containers.find_map(|container| container.startup_problem(name))
    }
}

impl ContainerStatus {
    fn startup_problem(&self, pod: &str) -> Option<String> {
        let container = &self.name;
        if let Some(code) = self.state["terminated"]["exitCode"].as_i64()
            && code != 0
        {
            return Some(format!("container {container} of pod {pod} exited with code {code}"));
        }

        let reason = self.state.text("/waiting/reason");
        if matches!(reason, "" | "ContainerCreating" | "PodInitializing") {
            return None;
        }
        let message = self.state.text("/waiting/message");
        Some(format!("container {container} of pod {pod}: {reason}: {message}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_is_stuck_has_a_startup_problem() {
        let container = |state| json!({"containerStatuses": [{"name": "main", "state": state}]});
        let cases = [
            (json!({}), None),
            (container(json!({"waiting": {"reason": "ContainerCreating"}})), None),
            (container(json!({"terminated": {"exitCode": 0}})), None),
            (container(json!({"terminated": {"exitCode": 2}})), Some("container main of pod web exited with code 2")),
            (
                container(json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}})),
                Some("container main of pod web: ErrImagePull: not found"),
            ),
            (
                json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no nodes"}]}),
                Some("pod web cannot be scheduled: no nodes"),
            ),
        ];

        for (status, expected) in cases {
            let pod: Pod = serde_json::from_value(json!({"metadata": {"name": "web"}, "status": status})).unwrap();
            assert_eq!(pod.startup_problem().as_deref(), expected, "{status}");
        }
    }
}
