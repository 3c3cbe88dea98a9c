//! Copies packages, with all that they need, across an air gap.
//!
//! [`run`] joins the parts. [`select`] decides what to mirror, and [`transfer`] copies it to a registry or a [`folder`].
//! `offer` joins the smaller catalog with the one that is there, and [`cluster_files`] tells a cluster of the mirror.

pub mod charts;
pub mod cluster_files;
mod documents;
pub mod folder;
pub mod inventory;
mod offer;
pub mod report;
pub mod run;
pub mod select;
pub mod target;
pub mod transfer;
