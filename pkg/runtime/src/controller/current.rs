//! Lets a library act for the reconcile that called it, whichever controller that belongs to.
//!
//! A reconcile normally says in its result when to run again. This is for code that every controller calls, and that
//! puts off one write while the rest of the reconcile goes on. Outside a reconcile, these functions do nothing.

use std::{sync::Arc, time::Duration};

use olm_objects::Key;

use crate::{Queue, Recorder, events::Event};

tokio::task_local! {
    static CURRENT: Current;
}

/// The reconcile that is running in this task.
pub(super) struct Current {
    pub key: Key,
    pub queue: Arc<Queue>,
    pub recorder: Option<Recorder>,
}

impl Current {
    pub(super) async fn run<T>(self, reconcile: impl Future<Output = T>) -> T {
        CURRENT.scope(self, reconcile).await
    }
}

/// Has the key reconciled again within `delay`, whatever this reconcile returns.
pub fn requeue_after(delay: Duration) {
    let _ = CURRENT.try_with(|current| current.queue.add_after(current.key.clone(), delay));
}

/// Records an Event with the controller's own recorder.
pub fn record(event: Event) {
    if let Ok(Some(recorder)) = CURRENT.try_with(|current| current.recorder.clone()) {
        recorder.record(event);
    }
}
