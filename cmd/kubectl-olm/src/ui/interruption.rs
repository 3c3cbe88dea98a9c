//! What a command would leave behind if it stopped now. It is told to a user who interrupts it.

use std::sync::{Mutex, PoisonError};

use anyhow::anyhow;
use olm_client::Failure;

/// It is global, since the task that waits for a signal reads it.
static STATE: Mutex<Option<String>> = Mutex::new(None);

/// Sets what an interruption from now on leaves behind.
pub fn leaves(state: impl Into<String>) {
    *STATE.lock().unwrap_or_else(PoisonError::into_inner) = Some(state.into());
}

pub fn state() -> String {
    let state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    state.as_deref().unwrap_or("Nothing was changed.").into()
}

/// An error, followed by what it leaves behind. One that says "not ready" keeps its exit code.
pub fn with_state(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}\n{}", state());

    match error.downcast_ref() {
        Some(Failure::NotReady(_)) => Failure::NotReady(text).into(),
        _ => anyhow!(text),
    }
}
