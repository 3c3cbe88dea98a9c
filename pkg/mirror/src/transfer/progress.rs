//! Counts what a transfer has done, for whoever shows it.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use olm_registry::manifest::{Descriptor, Digest};
use parking_lot::Mutex;

/// Clones share their counts, and so do several plans.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Snapshot>>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// How much of a folder has been compared with its digests.
    pub checked_bytes: u64,
    pub moved_bytes: u64,
    /// How much there is to move. What could not be moved is taken off when a run ends.
    pub total_bytes: u64,
    /// The images whose manifests have been read, or could not be.
    pub read_images: usize,
    /// The images that have been copied, or have failed.
    pub done_images: usize,
    pub total_images: usize,
}

impl Progress {
    pub fn snapshot(&self) -> Snapshot {
        *self.0.lock()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Snapshot)) {
        change(&mut self.0.lock());
    }
}

/// Counts each byte of the new blobs once, however often it has to be sent.
pub(super) struct Meter<'a> {
    progress: &'a Progress,
    /// How many bytes of each are still to be counted.
    remaining: RefCell<HashMap<Digest, u64>>,
}

impl<'a> Meter<'a> {
    pub(super) fn start(progress: &'a Progress, sizes: HashMap<Digest, u64>) -> Self {
        let total = sum(sizes.values().copied());
        progress.update(|counts| counts.total_bytes = counts.total_bytes.saturating_add(total));

        Self { progress, remaining: RefCell::new(sizes) }
    }

    /// Notes that a blob has been read up to `position`.
    pub(super) fn reach(&self, blob: &Descriptor, position: u64) {
        let mut all = self.remaining.borrow_mut();
        let Some(remaining) = all.get_mut(&blob.digest) else {
            return;
        };

        let gained = remaining.saturating_sub(blob.size.saturating_sub(position));
        *remaining -= gained;
        self.progress.update(|counts| counts.moved_bytes = counts.moved_bytes.saturating_add(gained));
    }

    pub(super) fn finish(self) {
        let unmoved = sum(self.remaining.into_inner().into_values());
        self.progress.update(|counts| counts.total_bytes = counts.total_bytes.saturating_sub(unmoved));
    }
}

/// A manifest may state any size.
pub(super) fn sum(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
