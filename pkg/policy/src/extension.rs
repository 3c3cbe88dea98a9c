//! The decisions of the ClusterExtension controller.
//!
//! | Module | Decides |
//! |---|---|
//! | [`state`] | How the record of what is installed changes. |
//! | [`choice`] | Which bundle an extension should have. |
//! | [`namespace`] | Where an extension that names no namespace is installed. |
//! | [`downgrade`] | Which CRDs stay when an extension goes back to an older bundle. |
//! | [`status`] | What the extension's status says after a reconcile. |

pub mod choice;
pub mod downgrade;
pub mod namespace;
pub mod state;
pub mod status;

#[cfg(test)]
mod samples;
