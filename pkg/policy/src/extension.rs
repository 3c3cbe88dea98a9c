//! The decisions of the ClusterExtension controller.
//!
//! | Module | Decides |
//! |---|---|
//! | [`state`] | How the record of what is installed changes. |
//! | [`choice`] | Which bundle an extension should have. |
//! | [`unread`] | Whether that choice must wait for a catalog that cannot be read. |
//! | [`gate`] | Whether the chosen bundle may be installed now. |
//! | [`outlook`] | Which newer bundles there are, and what keeps the extension from them. |
//! | [`namespace`] | Where an extension that names no namespace is installed. |
//! | [`downgrade`] | Which CRDs stay when an extension goes back to an older bundle. |
//! | [`hooks`] | Which of a chart's hooks run, and what each needs next. |
//! | [`status`] | What the extension's status says after a reconcile. |
//! | [`events`] | Which changes of that status are worth an Event. |

pub mod attempt;
pub mod chart_source;
pub mod choice;
pub mod downgrade;
pub mod events;
pub mod gate;
pub mod hooks;
pub mod namespace;
pub mod outlook;
mod readiness;
pub mod state;
pub mod status;
pub mod unread;

#[cfg(test)]
mod samples;
