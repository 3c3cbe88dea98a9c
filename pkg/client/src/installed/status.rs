//! The words for how an operator is doing. The command line and the console use these, for both APIs, and no others.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::json;

/// Whether to wait for an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ready,
    /// A change is under way, and nothing is known to be wrong.
    #[default]
    Progressing,
    /// Something is wrong, but it may pass.
    Troubled,
    /// Waiting will not help.
    Stalled,
}

/// What people are told of an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// No version has been chosen yet.
    #[default]
    Resolving,
    /// What was asked for cannot run until it is approved.
    AwaitingApproval,
    Installing,
    /// Another version is taking over, or is on trial.
    Upgrading,
    RollingBack,
    /// What was asked for runs. An upgrade may still be waiting.
    Ready,
    /// The earlier version runs, and the spec asks for one that is rejected.
    RolledBack,
    /// Something is wrong, and the daemon keeps trying.
    Failing,
    /// Something is wrong, and a person must act.
    Blocked,
    Removing,
}

/// How a [`Status`] is coloured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    Busy,
    Attention,
    Bad,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resolving => "Resolving",
            Self::AwaitingApproval => "Awaiting approval",
            Self::Installing => "Installing",
            Self::Upgrading => "Upgrading",
            Self::RollingBack => "Rolling back",
            Self::Ready => "Ready",
            Self::RolledBack => "Rolled back",
            Self::Failing => "Failing",
            Self::Blocked => "Blocked",
            Self::Removing => "Removing",
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Ready => Tone::Good,
            Self::Resolving | Self::Installing | Self::Upgrading | Self::RollingBack | Self::Removing => Tone::Busy,
            Self::AwaitingApproval | Self::RolledBack => Tone::Attention,
            Self::Failing | Self::Blocked => Tone::Bad,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

pub(super) fn state_fields<S: Serializer>(state: &State, serializer: S) -> Result<S::Ok, S::Error> {
    json!({"state": state, "ready": *state == State::Ready}).serialize(serializer)
}

pub(super) fn status_fields<S: Serializer>(status: &Status, serializer: S) -> Result<S::Ok, S::Error> {
    json!({"status": status.as_str(), "tone": status.tone()}).serialize(serializer)
}
