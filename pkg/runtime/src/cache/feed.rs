//! The task that feeds a store from its watch, resyncs it, and backs off while the watch fails.

use std::{sync::Weak, time::Duration};

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use olm_objects::Kind;
use tokio::time::Instant;

use super::{
    raw::{Events, Undecoded},
    sinks::{Origin, Sink},
    state::version_of,
};
use crate::{Recorder, random};

const BASE_BACKOFF: Duration = Duration::from_millis(100);
const MAX_DOUBLINGS: u32 = 5;

pub(super) struct Feed {
    pub kind: Kind,
    /// Weak, so that the feed does not keep alive a store that nobody uses.
    pub sink: Weak<dyn Sink>,
    pub recorder: Recorder,
    pub resync_period: Duration,
}

impl Feed {
    pub(super) async fn run(self, mut events: Events) {
        let mut resync = tokio::time::interval_at(Instant::now() + self.resync_period, self.resync_period);
        let mut outage = Outage::default();

        loop {
            let event = tokio::select! {
                event = events.next() => event,
                _ = resync.tick() => None,
            };
            let Some(sink) = self.sink.upgrade() else {
                return;
            };

            match event {
                None => sink.resync(),
                Some(Ok(event)) => {
                    // Each attempt to list begins with `Init`, so that does not show that the server has answered.
                    if !matches!(event, Event::Init) {
                        outage = Outage::default();
                    }
                    self.deliver(sink.as_ref(), event);
                }
                Some(Err(error)) => {
                    drop(sink);
                    outage.record(&self.kind, &error);
                    tokio::time::sleep(outage.backoff()).await;
                }
            }
        }
    }

    fn deliver(&self, sink: &dyn Sink, event: Event<Undecoded>) {
        match event {
            Event::Init => sink.list_started(),
            Event::InitApply(object) => self.deliver_object(sink, &object, Origin::List),
            Event::InitDone => sink.list_finished(),
            Event::Apply(object) => self.deliver_object(sink, &object, Origin::Event),
            Event::Delete(object) => sink.observed_deletion(&object.meta.key(), version_of(&object.meta)),
        }
    }

    fn deliver_object(&self, sink: &dyn Sink, object: &Undecoded, origin: Origin) {
        let key = object.meta.key();

        if let Err(error) = sink.observed(&key, version_of(&object.meta), object.text.get(), origin) {
            tracing::error!(kind = %self.kind.kind, object = %key, err = %error, "Cannot decode an object");

            let message = format!("the object cannot be read: {error}");
            self.recorder.warning(&self.kind, &object.meta, "Undecodable", &message);
        }
    }
}

/// The failures of a watch since it last worked.
#[derive(Default)]
struct Outage {
    failures: u32,
    last_logged: Option<String>,
}

impl Outage {
    /// Counts a failure. One that repeats is logged once, however long it lasts.
    fn record(&mut self, kind: &Kind, error: &watcher::Error) {
        self.failures = self.failures.saturating_add(1);

        let text = error.to_string();
        if self.last_logged.as_ref() == Some(&text) {
            return;
        }

        let resource = kind.crd_name();
        match error {
            watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
                tracing::info!(resource, "Waiting for the CRD to be installed");
            }
            // The server no longer has the version that the watch was at, which is routine.
            watcher::Error::WatchError(status) if status.code == 410 => tracing::debug!(resource, "Listing again"),
            _ => tracing::warn!(resource, err = text, "Watch failed, retrying"),
        }
        self.last_logged = Some(text);
    }

    fn backoff(&self) -> Duration {
        random::jitter(BASE_BACKOFF * 2_u32.pow(self.failures.min(MAX_DOUBLINGS)), 0.5)
    }
}
