//! What all Kubernetes objects share, and slim views of built-in kinds. Nothing here does I/O.

#[macro_use]
mod model;

pub mod builtin;
pub mod json;
pub mod kind;
pub mod meta;
pub mod rbac;
pub mod selector;

pub use json::Json;
pub use kind::{Gvk, Kind};
use meta::Object;
pub use meta::{Condition, Conditions, HasStatus, Key, Meta, ObjectRef, Resource, StringMap};
