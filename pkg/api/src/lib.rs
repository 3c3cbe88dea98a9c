//! Types of every API that the daemon serves, and views of the built-in kinds it reads. No I/O.
//!
//! Embedded Kubernetes structures (a Deployment's spec, a volume) stay as JSON, so that a field newer than this
//! build survives a round trip.

#[macro_use]
mod model;

pub mod catalogsource;
pub mod clustercatalog;
pub mod crd;
pub mod csv;
pub mod demo;
pub mod extension;
pub mod installplan;
pub mod kind;
pub mod labels;
pub mod operator;
pub mod operatorgroup;
pub mod subscription;
pub mod takeover;

pub use catalogsource::CatalogSource;
pub use clustercatalog::ClusterCatalog;
pub use csv::Csv;
pub use demo::Demo;
pub use extension::ClusterExtension;
pub use installplan::InstallPlan;
use model::Object;
pub use olm_objects::*;
pub use operator::{OlmConfig, Operator, OperatorCondition};
pub use operatorgroup::OperatorGroup;
pub use subscription::Subscription;

/// The name under which the API server records the writes of the daemon and of its client.
pub const FIELD_MANAGER: &str = "olm-controller-manager";
