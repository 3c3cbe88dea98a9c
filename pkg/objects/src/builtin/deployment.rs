//! A view of a Deployment, and whether it has rolled out.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, Conditions, Meta, StringMap, field::is_default, impl_resource, json, open_enum};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deployment {
    pub metadata: Meta,

    pub spec: Value,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(Deployment);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,

    #[serde(skip_serializing_if = "is_default")]
    pub replicas: i32,

    #[serde(skip_serializing_if = "is_default")]
    pub updated_replicas: i32,

    #[serde(skip_serializing_if = "is_default")]
    pub ready_replicas: i32,

    #[serde(skip_serializing_if = "is_default")]
    pub available_replicas: i32,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

open_enum! {
    pub enum ConditionType {
        Available,
        Progressing,
        /// A pod could not be created, as when a quota or an admission plugin refuses it.
        ReplicaFailure,
    }
}

impl Deployment {
    /// What the Deployment is still waiting for, if it is not rolled out and available.
    pub fn waiting_for(&self) -> Option<String> {
        let name = &self.metadata.name;
        let status = &self.status;

        if status.observed_generation < self.metadata.generation {
            return Some(format!("waiting for spec update of deployment {name:?} to be observed..."));
        }
        if self.is_past_deadline() {
            return Some(format!("deployment {name:?} exceeded its progress deadline"));
        }
        if status.replicas > status.updated_replicas {
            let outdated = status.replicas - status.updated_replicas;
            return Some(format!("deployment {name:?} waiting for {outdated} outdated replica(s) to be terminated"));
        }

        match status.conditions.find(ConditionType::Available) {
            Some(available) if available.is_true() => None,
            Some(available) => Some(format!("deployment {name:?} not available: {}", available.message)),
            None => Some(format!("deployment {name:?} not available: missing condition \"Available\"")),
        }
    }

    /// Whether the rollout of the current spec has exceeded its progress deadline.
    pub fn is_past_deadline(&self) -> bool {
        if self.status.observed_generation < self.metadata.generation {
            return false;
        }
        let progressing = self.status.conditions.find(ConditionType::Progressing);
        progressing.is_some_and(|condition| condition.reason == "ProgressDeadlineExceeded")
    }

    /// The labels by which it selects its pods.
    pub fn match_labels(&self) -> StringMap {
        json::decode(&self.spec["selector"]["matchLabels"]).unwrap_or_default()
    }
}
