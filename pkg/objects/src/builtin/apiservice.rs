//! A view of an APIService, which registers an aggregated API.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, Conditions, Meta, field::is_default, impl_resource};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiService {
    pub metadata: Meta,

    pub spec: Value,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(ApiService);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

impl ApiService {
    /// Whether the API server can reach the server behind it.
    pub fn is_available(&self) -> bool {
        self.status.conditions.is_true("Available")
    }
}
