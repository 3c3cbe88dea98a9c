//! The commands that only look: `packages` at what catalogs offer, `info` at one package, and `operators` at what is
//! installed.

mod info;
mod operators;
mod packages;

pub use info::{Info, info};
pub use operators::{Listing, history, list, status, why};
pub use packages::{choose, provides, search};
