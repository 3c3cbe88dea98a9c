//! The types of every API that the daemon serves, a module to a kind. Nothing here does I/O.
//!
//! The CRDs are derived from these types; see [`crd`]. Everything in `olm_objects` is exported from here too.
//!
//! Upstream OLM and users write these objects as well, so a type must not lose what it does not understand. An enum
//! keeps an unknown value, and an embedded Kubernetes structure, such as a Deployment's spec or a volume, stays JSON.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

pub mod catalogsource;
pub mod chartpreview;
pub mod clustercatalog;
pub mod crd;
pub mod csv;
pub mod demo;
pub mod extension;
pub mod history;
pub mod installplan;
pub mod kind;
pub mod labels;
pub mod olmconfig;
pub mod operator;
pub mod operatorcondition;
pub mod operatorgroup;
#[cfg(test)]
mod round_trip_tests;
pub mod subscription;
pub mod takeover;
pub mod upgrades;
pub mod verification;

pub use catalogsource::CatalogSource;
pub use clustercatalog::ClusterCatalog;
pub use csv::Csv;
pub use demo::Demo;
pub use extension::ClusterExtension;
pub use installplan::InstallPlan;
pub use olm_objects::*;
pub use olmconfig::OlmConfig;
pub use operator::Operator;
pub use operatorcondition::OperatorCondition;
pub use operatorgroup::OperatorGroup;
pub use subscription::Subscription;
pub use verification::Verification;

/// The name under which the API server records the daemon's writes.
pub const FIELD_MANAGER: &str = "olm-controller-manager";

/// The same for the writes of `kubectl olm` and of its console.
pub const CLIENT_FIELD_MANAGER: &str = "kubectl-olm";

/// How the name of each CA that OLM makes begins, as upstream's does.
pub const CA_NAME_PREFIX: &str = "olm-selfsigned";
