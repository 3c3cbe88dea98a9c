//! Events, written in the background so that a reconcile never waits for one. Repeats fold into a count.

use std::{collections::HashMap, time::Duration};

use olm_objects::{Key, Kind, Meta, ObjectRef, kind, time};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};

use crate::Client;

/// A repeat sooner than this is counted, and written with the next.
const QUIET: Duration = Duration::from_secs(30);
const REMEMBERED: usize = 1024;
const MAX_MESSAGE: usize = 4096;

pub struct Event {
    object: ObjectRef,
    warning: bool,
    reason: String,
    message: String,
}

impl Event {
    pub fn normal(object: ObjectRef, reason: &str, message: &str) -> Self {
        Self { object, warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(object: ObjectRef, reason: &str, message: &str) -> Self {
        Self { object, warning: true, reason: reason.into(), message: message.into() }
    }
}

#[derive(Clone)]
pub struct Recorder(mpsc::Sender<Event>);

impl Recorder {
    pub fn new(client: Client, source: &'static str) -> Self {
        let (sender, receiver) = mpsc::channel(REMEMBERED);
        tokio::spawn(deliver(client, source, receiver));
        Self(sender)
    }

    /// Events are best effort: under a flood, the newest are dropped.
    pub fn record(&self, event: Event) {
        let _ = self.0.try_send(event);
    }

    pub fn normal(&self, kind: &Kind, object: &Meta, reason: &str, message: &str) {
        self.record(Event {
            object: object.reference(kind),
            warning: false,
            reason: reason.into(),
            message: message.into(),
        });
    }

    pub fn warning(&self, kind: &Kind, object: &Meta, reason: &str, message: &str) {
        self.record(Event {
            object: object.reference(kind),
            warning: true,
            reason: reason.into(),
            message: message.into(),
        });
    }
}

async fn deliver(client: Client, source: &'static str, mut events: mpsc::Receiver<Event>) {
    let mut seen = HashMap::<String, (Key, u32, Instant)>::new();
    while let Some(mut event) = events.recv().await {
        event.message.truncate(event.message.floor_char_boundary(MAX_MESSAGE));
        let id = format!("{}/{}/{}/{}", event.object.uid, event.object.field_path, event.reason, event.message);
        if let Some((key, count, written)) = seen.get_mut(&id) {
            *count += 1;
            if written.elapsed() < QUIET {
                continue;
            }
            *written = Instant::now();
            if client
                .patch(&kind::EVENT, key, &json!({"count": count, "lastTimestamp": time::text(time::now())}))
                .await
                .is_ok()
            {
                continue;
            }
        }
        if seen.len() >= REMEMBERED {
            seen.clear();
        }
        match write(&client, source, &event).await {
            Ok(key) => drop(seen.insert(id, (key, 1, Instant::now()))),
            Err(error) => tracing::debug!(reason = event.reason, err = %error, "Cannot write an Event"),
        }
    }
}

/// Writes one Event now.
pub async fn write(client: &Client, source: &str, event: &Event) -> crate::client::Result<Key> {
    let Event { object, warning, reason, message } = event;
    let name = format!("{:.200}.{:x}", object.name, jiff::Timestamp::now().as_nanosecond());
    let key = Key::new(if object.namespace.is_empty() { "default" } else { &object.namespace }, &name);
    let body = json!({
        "metadata": {"name": key.name, "namespace": key.namespace}, "involvedObject": object, "reason": reason,
        "message": message, "type": if *warning { "Warning" } else { "Normal" }, "source": {"component": source},
        "reportingComponent": source, "count": 1, "firstTimestamp": time::text(time::now()), "lastTimestamp": time::text(time::now()),
    });
    client.create(&kind::EVENT, &body).await.map(|_| key)
}
