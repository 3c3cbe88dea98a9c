//! The rules that protect a cluster's data, as pure functions.
//!
//! Nothing here does I/O or reads a clock. The daemon observes the cluster, asks this crate what to do, and carries out
//! the answer. The client's previews ask the same questions, so the two cannot disagree.

pub mod access;
pub mod attribution;
pub mod catalogsource;
pub mod census;
pub mod clustercatalog;
pub mod conditions;
pub mod crd;
pub mod csv;
pub mod drift;
pub mod extension;
pub mod fitness;
pub mod footprint;
pub mod helm;
pub mod holds;
pub mod images;
pub mod kube_upgrade;
mod obstacle;
pub mod operatorgroup;
pub mod ownership;
pub mod plans;
pub mod promotion;
pub mod providers;
pub mod removal;
pub mod resolution;
pub mod rollback;
#[cfg(test)]
mod samples;
pub mod subscriptions;
pub mod trial;
pub mod update;
pub mod user_roles;

pub use obstacle::{Obstacle, Unfitness};
