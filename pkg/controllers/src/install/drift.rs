//! Finds drift that only the API server can tell from a default, such as `privileged` added to a container.

use std::collections::HashMap;

use anyhow::Result;
use olm_api::{Kind, Meta};
use olm_policy::drift;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Installer, Wanted};

/// Forgetting an object costs one more dry run, so the map is simply emptied when it has this many.
const MAX_REMEMBERED: usize = 10_000;

/// By UID, the revision at which each object was last known to be as shipped.
#[derive(Default)]
pub struct Verified(Mutex<HashMap<String, String>>);

/// A generation, where the kind has one, does not move with the status.
fn revision(object: &Meta) -> String {
    match object.generation {
        0 => object.resource_version.clone(),
        generation => format!("generation {generation}"),
    }
}

impl Verified {
    fn contains(&self, object: &Meta) -> bool {
        self.0.lock().get(&object.uid) == Some(&revision(object))
    }

    fn insert(&self, object: &Meta) {
        let mut revisions = self.0.lock();

        if revisions.len() >= MAX_REMEMBERED {
            revisions.clear();
        }
        revisions.insert(object.uid.clone(), revision(object));
    }
}

impl Installer {
    pub(super) fn note_verified(&self, kind: &Kind, stored: &Value) {
        if drift::has_server_defaults(kind) && !self.is_dry_run {
            self.cached.verified.insert(&Meta::of(stored));
        }
    }

    /// Whether writing `next` would change the content of `live`. `None` if the API server cannot help to tell.
    pub(super) async fn ask_about_drift(&self, wanted: &Wanted, live: &Value, next: &Value) -> Result<Option<bool>> {
        if !drift::has_server_defaults(&wanted.kind) {
            return Ok(None);
        }
        if self.cached.verified.contains(&Meta::of(live)) {
            return Ok(Some(false));
        }

        let would_be_stored = match self.writer(wanted).dry_run().replace(&wanted.kind, next).await {
            Ok(object) => object,
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(_) => return Ok(None),
        };

        let has_drifted = drift::has_drifted(live, &would_be_stored);
        if !has_drifted {
            self.note_verified(&wanted.kind, live);
        }
        Ok(Some(has_drifted))
    }
}
