//! Events, written in the background so that a reconcile never waits for one. Repeats fold into a count.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1 as core,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use olm_objects::{Key, Kind, Meta, ObjectRef, kind};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};

use crate::{Client, client};

/// A repeat sooner than this is counted, and written with the next.
const MIN_REPEAT_INTERVAL: Duration = Duration::from_secs(30);
const MAX_QUEUED: usize = 1024;
const MAX_REMEMBERED: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Copy)]
enum EventType {
    Normal,
    Warning,
}

impl EventType {
    fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "Normal",
            Self::Warning => "Warning",
        }
    }
}

pub struct Event {
    object: ObjectRef,
    event_type: EventType,
    reason: String,
    message: String,
}

impl Event {
    pub fn normal(object: ObjectRef, reason: &str, message: &str) -> Self {
        Self::new(object, EventType::Normal, reason, message)
    }

    pub fn warning(object: ObjectRef, reason: &str, message: &str) -> Self {
        Self::new(object, EventType::Warning, reason, message)
    }

    fn new(object: ObjectRef, event_type: EventType, reason: &str, message: &str) -> Self {
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        Self { object, event_type, reason: reason.into(), message: message.into() }
    }

    /// What a repeat has in common with the first.
    fn identity(&self) -> String {
        format!("{}/{}/{}/{}", self.object.uid, self.object.field_path, self.reason, self.message)
    }

    /// Writes this as a new Event, now. `source` is the component that reports it.
    pub(crate) async fn write(&self, client: &Client, source: &str) -> client::Result<Key> {
        let now = Timestamp::now();
        let key = self.key(now);

        client.create(&kind::EVENT, &self.render(&key, source, now)).await?;
        Ok(key)
    }

    /// The Events of a cluster-scoped object go to the namespace `default`, where kubectl looks for them.
    fn key(&self, now: Timestamp) -> Key {
        let namespace = if self.object.namespace.is_empty() { "default" } else { &self.object.namespace };
        Key::new(namespace, &format!("{:.200}.{:x}", self.object.name, now.as_nanosecond()))
    }

    fn render(&self, key: &Key, source: &str, now: Timestamp) -> core::Event {
        core::Event {
            metadata: ObjectMeta {
                name: Some(key.name.clone()),
                namespace: Some(key.namespace.clone()),
                ..ObjectMeta::default()
            },
            involved_object: object_reference(&self.object),
            type_: Some(self.event_type.as_str().into()),
            reason: Some(self.reason.clone()),
            message: Some(self.message.clone()),
            source: Some(core::EventSource { component: Some(source.into()), host: None }),
            reporting_component: Some(source.into()),
            count: Some(1),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            ..core::Event::default()
        }
    }
}

fn object_reference(object: &ObjectRef) -> core::ObjectReference {
    let unless_empty = |text: &str| if text.is_empty() { None } else { Some(text.to_owned()) };

    core::ObjectReference {
        api_version: unless_empty(&object.api_version),
        kind: unless_empty(&object.kind),
        namespace: unless_empty(&object.namespace),
        name: unless_empty(&object.name),
        uid: unless_empty(&object.uid),
        resource_version: unless_empty(&object.resource_version),
        field_path: unless_empty(&object.field_path),
    }
}

#[derive(Clone)]
pub struct Recorder(mpsc::Sender<Event>);

impl Recorder {
    /// `source` is the component that the Events name as their reporter.
    pub fn new(client: Client, source: &'static str) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        let writer = Writer { client: client.unlogged(), source, written: HashMap::new() };

        tokio::spawn(writer.run(receiver));
        Self(sender)
    }

    /// Events are best effort: under a flood, the newest are dropped.
    pub fn record(&self, event: Event) {
        let _ = self.0.try_send(event);
    }

    pub fn normal(&self, kind: &Kind, object: &Meta, reason: &str, message: &str) {
        self.record(Event::normal(object.reference(kind), reason, message));
    }

    pub fn warning(&self, kind: &Kind, object: &Meta, reason: &str, message: &str) {
        self.record(Event::warning(object.reference(kind), reason, message));
    }
}

/// An Event in the cluster, whose count a repeat raises.
struct Written {
    key: Key,
    count: u32,
    updated_at: Instant,
}

/// The task behind a [`Recorder`].
struct Writer {
    client: Client,
    source: &'static str,
    /// By [`Event::identity`].
    written: HashMap<String, Written>,
}

impl Writer {
    async fn run(mut self, mut events: mpsc::Receiver<Event>) {
        while let Some(event) = events.recv().await {
            if !self.count_as_repeat(&event).await {
                self.write_new(&event).await;
            }
        }
    }

    /// Returns false for an Event that is new, or whose earlier one cannot be updated, as when it has expired.
    async fn count_as_repeat(&mut self, event: &Event) -> bool {
        let Some(earlier) = self.written.get_mut(&event.identity()) else {
            return false;
        };

        earlier.count += 1;
        if earlier.updated_at.elapsed() < MIN_REPEAT_INTERVAL {
            return true;
        }

        earlier.updated_at = Instant::now();
        let patch = json!({"count": earlier.count, "lastTimestamp": Time(Timestamp::now())});
        self.client.patch(&kind::EVENT, &earlier.key, &patch).await.is_ok()
    }

    async fn write_new(&mut self, event: &Event) {
        if self.written.len() >= MAX_REMEMBERED {
            self.written.clear();
        }

        match event.write(&self.client, self.source).await {
            Ok(key) => {
                self.written.insert(event.identity(), Written { key, count: 1, updated_at: Instant::now() });
            }
            Err(error) => tracing::debug!(reason = event.reason, err = %error, "Cannot write an Event"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_about_a_cluster_scoped_object_goes_to_the_default_namespace() {
        let namespace = Meta { name: "shop".into(), uid: "1".into(), ..Meta::default() };
        let event = Event::warning(namespace.reference(&kind::NAMESPACE), "Full", "no room");
        let now = Timestamp::from_millisecond(1500).unwrap();

        let rendered = event.render(&event.key(now), "keeper", now);

        let expected = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": "default", "name": "shop.59682f00"},
            "involvedObject": {"apiVersion": "v1", "kind": "Namespace", "name": "shop", "uid": "1"},
            "type": "Warning",
            "reason": "Full",
            "message": "no room",
            "source": {"component": "keeper"},
            "reportingComponent": "keeper",
            "count": 1,
            "firstTimestamp": "1970-01-01T00:00:01Z",
            "lastTimestamp": "1970-01-01T00:00:01Z",
        });
        assert_eq!(json!(rendered), expected);
    }
}
