//! Gives up on a request when it stops moving, however long it has been under way.
//!
//! The HTTP library's own timeout runs from the start of a request, so it would end every long upload.

use std::{
    convert::Infallible,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::body::{Body, Bytes, Frame};
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::Instant};

/// A body is handed to the connection in pieces of this size.
pub(super) const PIECE: usize = 64 << 10;

/// The rest of a body that is sent as it comes.
pub(crate) type Pieces = mpsc::Receiver<Bytes>;

/// When a request last moved.
#[derive(Clone)]
pub(super) struct Progress(Arc<Mutex<Instant>>);

impl Progress {
    pub(super) fn start() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    /// A body that counts each piece that the connection takes as progress.
    pub(super) fn body(&self, bytes: &[u8]) -> Upload {
        Upload { rest: Bytes::copy_from_slice(bytes), later: None, progress: self.clone() }
    }

    /// As [`Self::body`], for bytes that are still to come.
    pub(super) fn stream(&self, pieces: Pieces) -> Upload {
        Upload { rest: Bytes::new(), later: Some(pieces), progress: self.clone() }
    }

    /// Awaits a request. `None` if it makes no progress for the time of `patience`.
    pub(super) async fn watch<T>(&self, request: impl Future<Output = T>, patience: Duration) -> Option<T> {
        let mut request = pin!(request);

        loop {
            let moved_at = self.moved_at();
            match tokio::time::timeout_at(moved_at + patience, &mut request).await {
                Ok(outcome) => return Some(outcome),
                Err(_) if self.moved_at() == moved_at => return None,
                Err(_) => {}
            }
        }
    }

    fn moved_at(&self) -> Instant {
        *self.0.lock()
    }
}

pub(super) struct Upload {
    rest: Bytes,
    later: Option<Pieces>,
    progress: Progress,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        while self.rest.is_empty() {
            let next = match &mut self.later {
                Some(pieces) => ready!(pieces.poll_recv(context)),
                None => None,
            };
            let Some(piece) = next else {
                return Poll::Ready(None);
            };
            self.rest = piece;
        }
        *self.progress.0.lock() = Instant::now();

        let length = self.rest.len().min(PIECE);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    /// Whether an upload of many pieces ends, over a connection that pauses after each.
    async fn ends(pause: Duration) -> bool {
        let progress = Progress::start();
        let mut body = progress.body(&vec![0; 10 * PIECE]);

        let sending = async {
            while poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await.is_some() {
                tokio::time::sleep(pause).await;
            }
        };
        progress.watch(sending, PATIENCE).await.is_some()
    }

    #[tokio::test(start_paused = true)]
    async fn an_upload_may_take_any_time_but_may_not_stand_still() {
        assert!(ends(Duration::from_secs(29)).await);
        assert!(!ends(Duration::from_secs(31)).await);
    }
}
