//! Package manifests, the format before bundles: a package names each channel's head, and CSVs carry the edges.
//!
//! They come in a folder or in a ConfigMap. The two differ only in how a CSV and its objects are found, and share the
//! conversion to the documents of a file-based catalog.

mod config_map;
mod convert;
mod directory;

pub use config_map::load_config_map;
pub use directory::{load_directory, problems};
