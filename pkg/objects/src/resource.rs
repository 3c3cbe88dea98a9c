//! The traits through which the cache and the client handle objects of any kind.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use crate::Meta;

/// Anything that can be decoded from an API object and cached.
pub trait Resource: DeserializeOwned + Serialize + Send + Sync + 'static {
    /// Whether a watch need only ask the server for metadata.
    const METADATA_ONLY: bool = false;

    fn meta(&self) -> &Meta;
}

/// A resource whose status a controller writes.
pub trait HasStatus: Resource {
    type Status: Default + PartialEq + Serialize;

    fn status(&self) -> &Self::Status;
}

/// Implements [`Resource`] for a struct with a `metadata` field. Given its `status` type, also [`HasStatus`].
#[macro_export]
macro_rules! impl_resource {
    ($resource:ty) => {
        impl $crate::Resource for $resource {
            fn meta(&self) -> &$crate::Meta {
                &self.metadata
            }
        }
    };
    ($resource:ty, $status:ty) => {
        $crate::impl_resource!($resource);

        impl $crate::HasStatus for $resource {
            type Status = $status;

            fn status(&self) -> &$status {
                &self.status
            }
        }
    };
}

// The cache hands out objects in an `Arc`.
impl<T: Resource> Resource for Arc<T> {
    const METADATA_ONLY: bool = T::METADATA_ONLY;

    fn meta(&self) -> &Meta {
        T::meta(self)
    }
}

impl<T: HasStatus> HasStatus for Arc<T> {
    type Status = T::Status;

    fn status(&self) -> &T::Status {
        T::status(self)
    }
}
