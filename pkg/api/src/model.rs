//! Declares structs that read and write as Go's do: camel case, absent means zero, and zero is left out.

use olm_objects::{HasStatus, Meta, Resource};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Fields after `@always` are written even when they are zero.
macro_rules! model {
    ($(
        $(#[$attr:meta])*
        struct $name:ident {
            $($(#[$field_attr:meta])* $field:ident: $type:ty,)*
            $(@always $($(#[$always_attr:meta])* $always:ident: $always_type:ty,)*)?
        }
    )*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$attr])*
        pub struct $name {
            $($(#[$field_attr])* #[serde(skip_serializing_if = "crate::model::is_zero")] pub $field: $type,)*
            $($($(#[$always_attr])* pub $always: $always_type,)*)?
        }
    )*};
}

pub fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An object with the usual three parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default + PartialEq, Status: Default + PartialEq> {
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(skip_serializing_if = "is_zero")]
    pub status: Status,
}

impl<Spec, Status> Resource for Object<Spec, Status>
where
    Spec: Default + PartialEq + DeserializeOwned + Serialize + Send + Sync + 'static,
    Status: Default + PartialEq + DeserializeOwned + Serialize + Send + Sync + 'static,
{
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl<Spec, Status> HasStatus for Object<Spec, Status>
where
    Spec: Default + PartialEq + DeserializeOwned + Serialize + Send + Sync + 'static,
    Status: Default + PartialEq + DeserializeOwned + Serialize + Send + Sync + 'static,
{
    type Status = Status;

    fn status(&self) -> &Status {
        &self.status
    }
}
