//! Copies packages, with all that they need, across an air gap.

pub mod folder;
pub mod select;
pub mod transfer;
