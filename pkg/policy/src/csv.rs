//! The life of a ClusterServiceVersion: which phase it enters next, and why.
//!
//! ```text
//! (new) ─► Pending ─► InstallReady ─► Installing ─► Succeeded ─► Replacing ─► Deleting
//!             ▲            │               │            │
//!             └──────── Failed ◄───────────┴────────────┘
//! ```
//!
//! That is the usual way. The tests of each file list every transition.
//!
//! The controller asks [`next_step`] what to do. The answer is a phase to enter, or something to observe first, which
//! another function here then judges. [`Progress`] records each phase in the status. Clients and upstream's tests read
//! these phases, reasons and messages, so they are part of the API.

pub mod deployment;
mod health;
mod phase;
mod prerequisites;
mod progress;
mod retirement;
mod trouble;

pub use health::{Health, Problem, after_health_check, time_until_timeout};
pub use phase::{InstallOutcome, Observed, Step, after_install, next_step};
pub use prerequisites::{Prerequisites, after_prerequisites, has_precedence};
pub use progress::{NextPhase, Progress};
pub use retirement::{Retirement, after_retirement_check, is_retiring};
pub use trouble::{Trouble, Wait};

#[cfg(test)]
mod samples {
    use std::sync::Arc;

    use olm_api::{
        Csv,
        csv::{Phase, Reason, Status},
    };

    pub fn status(phase: Phase, reason: Reason) -> Status {
        Status { phase: Some(phase), reason: Some(reason), ..Status::default() }
    }

    pub fn csv(name: &str, phase: Phase) -> Arc<Csv> {
        let mut csv = Csv::default();
        csv.metadata.name = name.into();
        csv.status.phase = Some(phase);
        Arc::new(csv)
    }
}
