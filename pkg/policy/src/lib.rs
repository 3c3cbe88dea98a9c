//! The rules that protect a cluster's data, as pure functions.
//!
//! Nothing here does I/O or reads a clock. The daemon observes the cluster, asks this crate what to do, and carries out
//! the answer. The client's previews ask the same questions, so the two cannot disagree.

pub mod conditions;
pub mod promotion;
pub mod rollback;
pub mod user_roles;
