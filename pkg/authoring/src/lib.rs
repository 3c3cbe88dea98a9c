//! What an operator's author needs, with no container engine and no cluster: CSVs, bundles, catalogs and their images.

pub mod bundle;
pub mod catalog;
pub mod csv;
pub mod dockerfile;
pub mod files;
pub mod graph;
pub mod image;
pub mod lint;
mod loose;
pub mod template;

pub use loose::Mode;
