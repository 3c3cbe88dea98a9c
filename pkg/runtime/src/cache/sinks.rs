//! Brings the answers to a client's writes to the stores that hold the written objects.

use std::sync::{Arc, Weak};

use olm_objects::{Key, Kind, Meta, builtin::Partial, selector::Selector};
use parking_lot::RwLock;

use super::Watch;

/// How a watch came to show an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// The order of a list says nothing about time.
    List,
    /// Events come in the order of their versions.
    Event,
}

/// The input of a store, whatever type it holds.
pub(super) trait Sink: Send + Sync {
    /// The watch shows an object. It fails if that cannot be decoded.
    fn observed(&self, key: &Key, version: u64, text: &str, origin: Origin) -> serde_json::Result<()>;
    fn observed_deletion(&self, key: &Key, version: u64);
    fn list_started(&self);
    fn list_finished(&self);
    /// Shows every object to the handlers again.
    fn resync(&self);

    /// We wrote an object, and the store's selector matches it.
    fn written(&self, meta: &Meta, text: &str);
    /// We wrote an object, and the store's selector does not match it.
    fn written_unselected(&self, meta: &Meta);
    /// A write failed in a way that leaves open whether it was stored.
    fn maybe_written(&self, key: &Key);
    /// We deleted an object.
    fn deleted(&self, meta: &Meta);
}

struct Subscriber {
    watch: Watch,
    selector: Selector,
    sink: Weak<dyn Sink>,
}

impl Subscriber {
    fn watches(&self, kind: &Kind, key: &Key) -> bool {
        self.watch.kind == *kind && self.watch.only.as_ref().is_none_or(|only| only == key)
    }
}

/// The stores that a client's writes go to.
#[derive(Default)]
pub(crate) struct Sinks(RwLock<Vec<Arc<Subscriber>>>);

impl Sinks {
    pub(super) fn subscribe(&self, watch: Watch, sink: Weak<dyn Sink>) {
        let selector = Selector::parse(watch.labels).unwrap_or_default();
        let mut subscribers = self.0.write();

        subscribers.retain(|subscriber| subscriber.sink.strong_count() > 0);
        subscribers.push(Arc::new(Subscriber { watch, selector, sink }));
    }

    /// Calls `visit` for each store that could hold an object.
    fn visit_stores(&self, kind: &Kind, key: &Key, visit: impl Fn(&dyn Sink, &Selector)) {
        // The lock is released first, because a store's handlers may start another store.
        let subscribers: Vec<_> =
            self.0.read().iter().filter(|subscriber| subscriber.watches(kind, key)).cloned().collect();

        for subscriber in subscribers {
            if let Some(sink) = subscriber.sink.upgrade() {
                visit(sink.as_ref(), &subscriber.selector);
            }
        }
    }

    /// Takes the text of an object as the API server has just returned it.
    pub(crate) fn written(&self, kind: &Kind, text: &str) {
        let Ok(Partial { metadata }) = serde_json::from_str(text) else {
            return;
        };

        // Removing the last finalizer answers with the object that is now gone. Kinds of the oldest groups, such as
        // Pod and Namespace, can outlive their finalizers.
        let is_gone = metadata.is_deleting() && metadata.finalizers.is_empty() && kind.group().contains('.');

        self.visit_stores(kind, &metadata.key(), |sink, selector| {
            if is_gone {
                sink.deleted(&metadata);
            } else if selector.matches(&metadata.labels) {
                sink.written(&metadata, text);
            } else {
                sink.written_unselected(&metadata);
            }
        });
    }

    pub(crate) fn maybe_written(&self, kind: &Kind, key: &Key) {
        self.visit_stores(kind, key, |sink, _| sink.maybe_written(key));
    }

    pub(crate) fn deleted(&self, kind: &Kind, meta: &Meta) {
        self.visit_stores(kind, &meta.key(), |sink, _| sink.deleted(meta));
    }
}
