//! OperatorCondition: what an operator says about itself, such as that it must not be upgraded now.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, Conditions, Meta, crd::Derived, field::is_default, impl_resource, open_enum};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorCondition {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(OperatorCondition, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().with_optional_spec().with_older_version("v1").finish()
}

/// What an operator says about itself, such as that it must not be upgraded now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v2", kind = "OperatorCondition", namespaced)]
#[kube(root = "KubeResource", status = "Status", shortname = "condition", category = "olm")]
#[kube(doc = "Lets an operator report its own state to OLM.")]
pub struct Spec {
    #[serde(skip_serializing_if = "is_default")]
    pub service_accounts: Vec<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub deployments: Vec<String>,

    /// Set by an admin. These win over what the operator says.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Vec<Condition>,

    /// Set by the operator.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Those of the spec, and those that an operator of the v1 API writes here.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,

    /// The types of the conditions that were copied from the spec. They go when the spec drops them.
    #[serde(skip_serializing_if = "is_default")]
    pub copied: Vec<String>,
}

open_enum! {
    /// An operator may report any type. These are the ones that OLM acts on.
    pub enum ConditionType {
        Upgradeable,
    }
}

impl OperatorCondition {
    /// Why the operator must not be replaced now.
    pub fn upgrade_blocker(&self) -> Option<String> {
        let not_upgradeable = |condition: &Condition| format!("the operator is not upgradeable: {}", condition.message);

        // An admin's override must be `True` to allow an upgrade. What the operator says must be `False` to stop one.
        if let Some(overridden) = self.spec.overrides.find(ConditionType::Upgradeable) {
            return if overridden.is_true() { None } else { Some(not_upgradeable(overridden)) };
        }

        let reported = match self.spec.conditions.find(ConditionType::Upgradeable) {
            Some(in_spec) => in_spec,
            None => {
                // An operator that writes the status itself need not say which generation it saw.
                let in_status = self.status.conditions.find(ConditionType::Upgradeable)?;
                if in_status.observed_generation != 0 && in_status.observed_generation != self.metadata.generation {
                    return Some("the operatorcondition status \"Upgradeable\" is outdated".into());
                }
                in_status
            }
        };
        if reported.is_false() { Some(not_upgradeable(reported)) } else { None }
    }
}
