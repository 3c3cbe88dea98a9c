//! The life of a ClusterServiceVersion.

mod trouble;

pub use trouble::{Trouble, with_cause};
