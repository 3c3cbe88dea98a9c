//! Versions, ranges, bundles, the catalog model and its file formats.
//!
//! Every format is read into the documents of a file-based catalog, which one [`Builder`] checks and indexes:
//!
//! ```text
//! fbc, legacy, sqlite ──► documents ──► Builder ──► validate ──► Catalog ──► Package ──► Channel, Bundle
//! ```
//!
//! Nobody vouches for a catalog's content, so all reading is charged to a [`budget`].

pub mod budget;
mod builder;
pub mod bundle;
mod catalog;
pub mod chart;
pub mod check;
pub mod document;
mod error;
pub mod fbc;
mod files;
mod icon;
pub mod interrupt;
pub mod legacy;
mod package;
pub mod property;
pub mod range;
mod release;
mod schema;
mod spill;
pub mod sqlite;
mod validate;
mod version;

pub use builder::Builder;
pub use bundle::Content;
pub use catalog::{Catalog, Detail, Filter, Format};
pub use check::Problem;
pub use error::{Error, Result};
pub use icon::Icon;
pub use package::{Bundle, Channel, Entry, Package};
pub use property::Property;
pub use range::Range;
pub use release::{Precedence, Release};
pub use semver::Version;
pub use version::lenient_version;
