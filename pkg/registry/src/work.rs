//! Runs parsing and unpacking off the async threads. Only a few run at once, which bounds the memory that they take.
//!
//! Work for the admin's catalogs has slots of its own, which no tenant can take. Tenants share the others, and a
//! namespace holds or waits for one slot of a kind at a time, so that namespaces take turns.

use std::sync::LazyLock;

use olm_catalog::interrupt::Signal;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    task::JoinError,
};

use crate::{
    Fault, Result,
    turns::{Turn, Turns},
};

static ADMIN_SLOTS: Semaphore = Semaphore::const_new(4);
static SMALL_LANE: LazyLock<Lane> = LazyLock::new(|| Lane::new(2));
static LARGE_LANE: LazyLock<Lane> = LazyLock::new(|| Lane::new(2));

tokio::task_local! {
    static OWNER: Owner;
}

/// Who chose the content.
#[derive(Clone)]
pub enum Owner {
    Admin,
    Tenant { namespace: String },
}

/// Small work does not wait behind large work, which may take minutes.
#[derive(Clone, Copy)]
pub enum Size {
    /// A bundle, a ConfigMap or one message.
    Small,
    /// A whole catalog from an image or a server.
    Large,
}

impl Size {
    pub(crate) fn of_download(bytes: u64) -> Self {
        if bytes > 64 << 20 { Self::Large } else { Self::Small }
    }
}

/// Slots that namespaces get in turn.
pub struct Lane {
    slots: Semaphore,
    /// A lock for each namespace that holds or waits for a slot.
    turns: Turns,
}

/// A place in a [`Lane`], until it is dropped.
pub struct Slot<'a> {
    _permit: Option<SemaphorePermit<'a>>,
    _turn: Option<Turn>,
}

impl Lane {
    pub fn new(slots: usize) -> Self {
        Self { slots: Semaphore::new(slots), turns: Turns::default() }
    }

    pub async fn enter(&self, namespace: &str) -> Slot<'_> {
        let turn = self.turns.wait_for(namespace).await;
        let permit = self.slots.acquire().await.ok();

        Slot { _permit: permit, _turn: Some(turn) }
    }
}

struct RaiseOnDrop(Signal);

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.raise();
    }
}

/// Runs `work` on another thread, and interrupts it if this future is dropped. The error is a panic.
pub async fn interruptible<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    let signal = Signal::default();
    let _interrupt = RaiseOnDrop(signal.clone());

    tokio::task::spawn_blocking(move || signal.watch(work)).await
}

/// Counts the heavy work within `task` as that of `owner`. Any other work is the admin's.
pub async fn on_behalf_of<T>(owner: Owner, task: impl Future<Output = T>) -> T {
    OWNER.scope(owner, task).await
}

/// Waits for a slot, and then runs `work` as [`interruptible`] does.
pub async fn run<T: Send + 'static>(size: Size, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let owner = OWNER.try_with(Owner::clone).unwrap_or(Owner::Admin);
    let slot = match (owner, size) {
        (Owner::Admin, _) => Slot { _permit: ADMIN_SLOTS.acquire().await.ok(), _turn: None },
        (Owner::Tenant { namespace }, Size::Small) => SMALL_LANE.enter(&namespace).await,
        (Owner::Tenant { namespace }, Size::Large) => LARGE_LANE.enter(&namespace).await,
    };

    // The thread holds the slot, so that interrupted work keeps it until its memory is free.
    let in_slot = move || {
        let _slot = slot;
        work()
    };
    interruptible(in_slot).await.map_err(|panic| Fault::Invalid.because(panic))?
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};
    use olm_catalog::interrupt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_holds_one_slot_and_then_waits_behind_the_others() {
        let lane = Lane::new(2);
        let first = lane.enter("greedy").await;
        let mut second = lane.enter("greedy").boxed();
        assert!(poll!(&mut second).is_pending());

        let _other = lane.enter("other").await;
        let mut late = lane.enter("late").boxed();
        assert!(poll!(&mut late).is_pending());

        drop(first);
        assert!(poll!(&mut second).is_pending());
        assert!(poll!(&mut late).is_ready());
    }

    #[tokio::test]
    async fn work_is_interrupted_when_nobody_waits_for_it() {
        let (stopped, has_stopped) = tokio::sync::oneshot::channel();
        let endless = move || {
            while !interrupt::is_raised() {
                std::thread::yield_now();
            }
            stopped.send(())
        };

        assert!(interruptible(endless).now_or_never().is_none());
        assert_eq!(has_stopped.await, Ok(()));
    }
}
