//! The content that operators are installed from: catalogs, bundles, and the records of bundles that were installed.
//!
//! A reconcile never waits for a registry. Content is fetched by tasks of its own. A reconcile asks what is there, and
//! is queued again when that changes.
//!
//! | Type | Holds |
//! |---|---|
//! | [`Catalogs`] | Every CatalogSource and ClusterCatalog, kept loaded. |
//! | [`Bundles`] | Bundle images, fetched on demand and cached on disk. |
//! | [`ChartRepositories`] | The versions and archives of charts that are in no catalog. |
//! | [`Revisions`] | Bundles that are recorded in Secrets, so that they outlive their catalog. |
//! | [`helm::Helm`] | Nothing. It renders charts, and is the one thing here that a reconcile waits for. |
//! | [`Manifests`] | Nothing of its own. It finds a plan's bundle in a catalog, an image or a record. |

mod access;
mod bundles;
mod catalogs;
mod charts;
pub mod helm;
mod logins;
mod manifests;
pub mod network_policy;
mod providers;
mod retry;
mod revisions;
mod unpacker;

pub use access::{Access, Options};
pub use bundles::{Bundles, Fetched, Fetching};
pub use catalogs::{CATALOG_LABEL, Catalogs, Origin, State, left_out, poll_interval};
pub use charts::{ChartRepositories, ChartRequest, Polling};
pub use manifests::{Found, Manifests, Pointer, Unavailable, content_id, image_lookup};
pub use revisions::{Completeness, Revisions, extension_owner, owning_subscription, subscription_owner};
pub use unpacker::unpacks;
