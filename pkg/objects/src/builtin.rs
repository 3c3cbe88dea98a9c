//! Views of built-in kinds. Each has only the fields that controllers read, which keeps the cache small.

pub mod apiservice;
pub mod crd;
pub mod deployment;
pub mod pod;

pub use apiservice::ApiService;
pub use crd::Crd;
pub use deployment::Deployment;
pub use pod::Pod;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Meta, Resource, field::is_default, impl_resource};

/// An object of any kind, of which only the metadata is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Partial {
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Meta,
}

impl Resource for Partial {
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// An object of any kind, with all of its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Whole {
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Meta,

    #[serde(flatten)]
    pub rest: Value,
}

impl_resource!(Whole);
