//! Makes, mends or deletes the copy at one place.

use std::collections::HashMap;

use olm_api::{Csv, FIELD_MANAGER, Json, Key, Meta, StringMap, builtin::Partial, json, kind};
use olm_render::copy;
use olm_runtime::{
    cache::Change,
    client::{self, Result},
};
use parking_lot::Mutex;
use serde_json::json;

use super::{Context, Source};
use crate::cluster::{Copy, Digests};

/// What a copy's cached metadata cannot say about whether it is intact.
#[derive(Default)]
pub(super) struct Ledger {
    /// What each source's copies are to be, as of which resource version.
    wanted: Mutex<HashMap<Key, (String, Digests)>>,
    /// Copies whose spec somebody changed, and to which generation. Removing a field leaves no other trace.
    edited: Mutex<HashMap<Key, i64>>,
    /// Copies whose metadata admission has changed, and into what.
    mutated: Mutex<HashMap<Key, Digests>>,
}

impl Ledger {
    pub(super) fn observe(&self, change: &Change<Copy>) {
        let Some(old) = change.old else { return };
        match change.new.filter(|new| new.metadata.uid == old.metadata.uid) {
            None => {
                self.edited.lock().remove(&old.metadata.key());
                self.mutated.lock().remove(&old.metadata.key());
            }
            Some(new) if old.digests == new.digests && old.metadata.generation != new.metadata.generation => {
                self.edited.lock().insert(new.metadata.key(), new.metadata.generation);
            }
            Some(_) => {}
        }
    }

    pub(super) fn forget(&self, source: &Key) {
        self.wanted.lock().remove(source);
    }

    fn wanted(&self, source: &Csv) -> Digests {
        let (key, version) = (source.metadata.key(), &source.metadata.resource_version);
        let known = self.wanted.lock().get(&key).filter(|(known, _)| known == version).map(|(_, digests)| *digests);
        known.unwrap_or_else(|| {
            let digests = Digests::of(&copy::render(source).metadata);
            self.wanted.lock().insert(key, (version.clone(), digests));
            digests
        })
    }

    /// Whether the daemon made it of this very source, and nobody has written to it since.
    fn is_current(&self, copy: &Copy, source: &Csv) -> bool {
        copy.untouched
            && copy.digests.fingerprint == self.wanted(source).fingerprint
            && !self.edited.lock().contains_key(&copy.metadata.key())
    }

    pub(super) fn is_intact(&self, copy: &Copy, source: &Csv) -> bool {
        self.is_current(copy, source)
            && (copy.digests == self.wanted(source)
                || self.mutated.lock().get(&copy.metadata.key()) == Some(&copy.digests))
    }

    fn accept(&self, stored: &Meta, source: &Csv) {
        let digests = Digests::of(stored);
        if digests != self.wanted(source) {
            self.mutated.lock().insert(stored.key(), digests);
        }
    }
}

/// Whether a copy differs only by labels and annotations that admission has added. A new leader has to look.
async fn is_only_added_to(context: &Context, live: &Copy, source: &Csv, wanted: &Meta) -> Result<bool> {
    if !context.own.ledger.is_current(live, source) {
        return Ok(false);
    }
    let stored = context.client.get::<Partial>(&kind::CSV, &live.metadata.key()).await?.unwrap_or_default().metadata;
    let has = |all: &StringMap, some: &StringMap| some.iter().all(|(key, value)| all.get(key) == Some(value));
    let holds = has(&stored.labels, &wanted.labels) && has(&stored.annotations, &wanted.annotations);
    if holds {
        context.own.ledger.accept(&stored, source);
    }
    Ok(holds)
}

async fn write(context: &Context, source: &Csv, key: &Key, live: Option<&Copy>) -> Result<()> {
    let (client, ledger, mut copy) = (&context.client, &context.own.ledger, copy::render(source));
    copy.metadata.namespace.clone_from(&key.namespace);
    let mut object = json::of(&copy);
    let status = object.unset("status");
    let written = match live {
        None => client.create(&kind::CSV, &object).await,
        Some(live) if is_only_added_to(context, live, source, &copy.metadata).await? => return Ok(()),
        Some(live) => {
            // Forgetting the other writers, and our own status entry, is what `Copy::untouched` relies on.
            let writer = json!({"manager": FIELD_MANAGER, "operation": "Update", "apiVersion": kind::CSV.api_version,
                "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {}}});
            json::merge(
                object.slot(&["metadata"]),
                &json!({"resourceVersion": live.metadata.resource_version, "managedFields": [writer]}),
            );
            client.replace(&kind::CSV, &object).await
        }
    };
    let written = match written {
        // The namespace is going.
        Err(error) if error.is_not_found() || error.is_namespace_terminating() => return Ok(()),
        other => other?,
    };
    let stored = Meta::of(&written);
    ledger.edited.lock().retain(|edited, generation| edited != key || *generation > stored.generation);
    ledger.accept(&stored, source);
    let mut status = status.unwrap_or_default();
    // A write that changes nothing would not be recorded as ours.
    if status == written["status"] && status.unset("cleanup").is_none() {
        *status.slot(&["cleanup"]) = json!({});
    }
    client::found(client.replace_status(&kind::CSV, &stored, status).await).map(drop)
}

pub(super) async fn settle(context: &Context, key: &Key) -> Result<()> {
    let serving = |source: &Key| Source::at(context, source).filter(|it| it.serves(context, &key.namespace));
    let is_open = context.namespaces.find("", &key.namespace).is_some_and(|it| !it.metadata.is_deleting());
    match context.copies.get(key) {
        Some(live) => match serving(&live.source()) {
            None if !live.metadata.is_deleting() => context.client.delete(&kind::CSV, &live.metadata).await,
            Some(source) if is_open && source.is_admitted && !context.own.ledger.is_intact(&live, &source.csv) => {
                write(context, &source.csv, key, Some(&live)).await
            }
            _ => Ok(()),
        },
        None if is_open && context.csvs.get(key).is_none() => {
            let groups = context.groups_targeting(&key.namespace);
            let mut sources = groups.iter().filter_map(|it| serving(&Key::new(&it.metadata.namespace, &key.name)));
            match sources.find(|it| it.is_admitted) {
                Some(source) => write(context, &source.csv, key, None).await,
                None => Ok(()),
            }
        }
        None => Ok(()),
    }
}
