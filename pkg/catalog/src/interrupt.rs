//! Stops long work on a thread when nobody waits for its result any more.
//!
//! A thread cannot be ended from outside, so the parsers and the resolver ask here whenever they charge their budgets.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

thread_local! {
    static WATCHED: RefCell<Option<Signal>> = const { RefCell::new(None) };
}

/// Says whether some work is to stop. Clones share the answer.
#[derive(Clone, Default)]
pub struct Signal(Arc<AtomicBool>);

impl Signal {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Runs `work` on this thread, so that it fails soon after the signal is raised.
    pub fn watch<T>(self, work: impl FnOnce() -> T) -> T {
        let previous = WATCHED.replace(Some(self));
        let _restore = Restore(previous);

        work()
    }
}

/// Threads are reused, so a signal must not outlive its work, even if that panics.
struct Restore(Option<Signal>);

impl Drop for Restore {
    fn drop(&mut self) {
        WATCHED.set(self.0.take());
    }
}

/// Whether the work on this thread is to stop.
pub fn is_raised() -> bool {
    WATCHED.with_borrow(|watched| watched.as_ref().is_some_and(Signal::is_raised))
}
