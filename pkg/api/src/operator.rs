//! Operator: the list of everything that belongs to one installed package.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, Meta, crd::Derived, field::is_default, impl_resource, selector::Selector};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Operator {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(Operator, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().with_optional_spec().finish()
}

/// An Operator only lists what is installed, so it has nothing to set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(default, rename_all = "camelCase")]
#[kube(group = "operators.coreos.com", version = "v1", kind = "Operator")]
#[kube(root = "KubeResource", status = "Status", category = "olm")]
#[kube(doc = "Lists the objects that belong to one installed package.")]
pub struct Spec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "is_default")]
    pub components: Option<Components>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Components {
    /// Selects the components.
    #[serde(skip_serializing_if = "is_default")]
    pub label_selector: Selector,

    #[serde(skip_serializing_if = "is_default")]
    pub refs: Vec<Component>,
}

/// A reference to an object, with its conditions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,

    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,

    #[serde(skip_serializing_if = "is_default")]
    pub name: String,

    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,

    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,

    #[serde(skip_serializing_if = "is_default")]
    pub field_path: String,

    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}
