//! What all Kubernetes objects share, and slim views of built-in kinds. Nothing here does I/O.
//!
//! The types read and write JSON as Kubernetes' Go types do; [`field`] says how. A view holds only the fields that
//! controllers read, which keeps the cache small.

pub mod builtin;
pub mod cause;
pub mod condition;
pub mod field;
pub mod json;
pub mod kind;
pub mod meta;
mod open_enum;
pub mod rbac;
mod resource;
pub mod selector;
pub mod time;

pub use cause::{Cause, CauseReason};
pub use condition::{Condition, ConditionStatus, Conditions, Readiness};
pub use json::Json;
pub use kind::{Gvk, Kind};
pub use meta::{Key, Meta, ObjectRef, StringMap};
pub use resource::{HasStatus, Resource};
