//! Tells whether a copy is intact, although only digests of its metadata are cached.

use std::collections::HashMap;

use olm_api::{Csv, Key, Meta};
use olm_render::copy;
use olm_runtime::cache::Change;
use parking_lot::Mutex;

use crate::cluster::{Copy, Digests};

/// What a copy's cached metadata cannot say about it.
#[derive(Default)]
pub(super) struct Ledger {
    /// What the copies of each source should be. Rendering a copy is costly, and a source can have thousands.
    rendered: Mutex<HashMap<Key, Rendered>>,
    /// The copies whose spec somebody changed, and to which generation. Removing a field leaves no other trace.
    edited: Mutex<HashMap<Key, i64>>,
    /// The copies whose metadata an admission webhook has changed, and into what.
    mutated: Mutex<HashMap<Key, Digests>>,
}

struct Rendered {
    /// The resource version of the source.
    source_version: String,
    digests: Digests,
}

impl Ledger {
    /// Notes an edit of a copy's spec, and forgets a copy that is gone.
    pub(super) fn observe(&self, change: &Change<Copy>) {
        let Some(old) = change.old else {
            return;
        };

        let Some(new) = change.new.filter(|new| new.metadata.uid == old.metadata.uid) else {
            self.edited.lock().remove(&old.metadata.key());
            self.mutated.lock().remove(&old.metadata.key());
            return;
        };

        // A new spec from a new source comes with a new fingerprint.
        if old.metadata.generation != new.metadata.generation && old.digests == new.digests {
            self.edited.lock().insert(new.metadata.key(), new.metadata.generation);
        }
    }

    pub(super) fn forget_source(&self, source: &Key) {
        self.rendered.lock().remove(source);
    }

    /// Whether the daemon made the copy from this very source, and nobody has written to it since.
    pub(super) fn is_current(&self, copy: &Copy, source: &Csv) -> bool {
        copy.untouched
            && copy.digests.fingerprint == self.wanted_digests(source).fingerprint
            && !self.edited.lock().contains_key(&copy.metadata.key())
    }

    /// Whether it is current, and its labels and annotations are as rendered, or as admission made them.
    pub(super) fn is_intact(&self, copy: &Copy, source: &Csv) -> bool {
        if !self.is_current(copy, source) {
            return false;
        }
        copy.digests == self.wanted_digests(source)
            || self.mutated.lock().get(&copy.metadata.key()) == Some(&copy.digests)
    }

    /// Notes that a copy was just written, which has undone the edits up to its present generation.
    pub(super) fn note_written(&self, stored: &Meta, source: &Csv) {
        let key = stored.key();
        self.edited.lock().retain(|edited, generation| *edited != key || *generation > stored.generation);

        self.accept_metadata(stored, source);
    }

    /// Takes a copy's stored labels and annotations as what admission makes of the rendered ones.
    pub(super) fn accept_metadata(&self, stored: &Meta, source: &Csv) {
        let digests = Digests::of(stored);

        if digests != self.wanted_digests(source) {
            self.mutated.lock().insert(stored.key(), digests);
        }
    }

    fn wanted_digests(&self, source: &Csv) -> Digests {
        let key = source.metadata.key();
        let source_version = &source.metadata.resource_version;

        if let Some(rendered) = self.rendered.lock().get(&key)
            && rendered.source_version == *source_version
        {
            return rendered.digests;
        }

        let digests = Digests::of(&copy::render(source).metadata);
        self.rendered.lock().insert(key, Rendered { source_version: source_version.clone(), digests });
        digests
    }
}

#[cfg(test)]
mod tests {
    use olm_api::{FIELD_MANAGER, json};
    use serde_json::json;

    use super::*;

    fn source(version: &str) -> Csv {
        let metadata = json!({"namespace": "operators", "name": "etcd", "resourceVersion": version});
        json::decode(&json!({"metadata": metadata, "spec": {"version": version}})).unwrap()
    }

    fn rendered(source: &Csv) -> Meta {
        Meta { namespace: "app".into(), generation: 1, ..copy::render(source).metadata }
    }

    /// A copy that only the daemon has written, as the cache holds it.
    fn cached(stored: &Meta) -> Copy {
        let mut metadata = json::of(stored);
        metadata["managedFields"] = json!([{"manager": FIELD_MANAGER, "subresource": "status"}]);
        json::decode(&json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_copy_is_intact_until_its_source_changes() {
        let ledger = Ledger::default();
        let copy = cached(&rendered(&source("1")));

        assert!(ledger.is_intact(&copy, &source("1")));
        assert!(!ledger.is_intact(&copy, &source("2")));
    }

    #[test]
    fn a_label_that_admission_added_is_accepted() {
        let ledger = Ledger::default();
        let source = source("1");
        let mut stored = rendered(&source);
        stored.labels.insert("team".into(), "red".into());
        assert!(!ledger.is_intact(&cached(&stored), &source));

        ledger.note_written(&stored, &source);

        assert!(ledger.is_intact(&cached(&stored), &source));
    }
}
