//! The cached objects that the OLM controllers read.
//!
//! There is one watch for each kind and selector, which all controllers share. A controller asks [`Stores`] for each
//! store that it reads, by name, and the watch starts when its first user asks.
//!
//! Most stores are plain. Those that answer questions of their own have a small type: [`Csvs`], [`Subscriptions`],
//! [`Groups`], [`Extensions`] and [`Rbac`]. [`index`] lists the keys by which objects can be found.

mod config;
mod copy;
mod csvs;
mod extensions;
mod groups;
pub mod index;
pub mod namespaces;
pub mod plans;
mod rbac;
mod stores;
mod subscriptions;

use olm_api::{Key, Meta, Resource, kind, labels};

pub use config::Config;
pub use copy::{Copy, Digests};
pub use csvs::Csvs;
pub use extensions::Extensions;
pub use groups::{Groups, NoUsableGroup, is_admitted};
pub use rbac::{Rbac, bound_namespaces};
pub use stores::{MANAGED, Stores};
pub use subscriptions::{Subscriptions, yields};

/// The CSVs that own an object, by reference or by label.
pub fn owning_csvs(object: &Meta) -> Vec<Key> {
    let mut owners = object.owners(&kind::CSV);
    owners.extend(labels::owner(object, &kind::CSV));
    owners
}

/// Maps an object to the key of its namespace, for a controller that reconciles whole namespaces.
pub fn namespace_of<T: Resource>(object: &T) -> Vec<Key> {
    vec![Key::new(&object.meta().namespace, "")]
}
