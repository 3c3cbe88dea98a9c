//! When each upgrade was first seen on offer.
//!
//! This is kept in an annotation of the Subscription or ClusterExtension, so it outlives the daemon, its disk, and a
//! restore without statuses. Whatever is lost or unreadable is seen anew, which can only make a bundle wait longer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use olm_api::json;
use olm_catalog::Version;
use serde::{Deserialize, Serialize};

/// How many bundles are remembered for one operator, which keeps the annotation well within the API server's limit.
pub const MAX_SIGHTINGS: usize = 200;

/// An upgrade that is on offer now.
pub struct Offered {
    pub name: String,
    pub version: Version,
    /// The digest of its image, or else of its manifests. `None` if that is not known at the moment.
    pub digest: Option<String>,
}

/// By the bundle's name. This is a stored format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sightings(BTreeMap<String, Sighting>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sighting {
    at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

impl Sightings {
    pub fn read(annotation: &str) -> Self {
        serde_json::from_str(annotation).unwrap_or_default()
    }

    pub fn annotation(&self) -> Option<String> {
        if self.0.is_empty() { None } else { Some(json::of(self).to_string()) }
    }

    pub fn first_seen(&self, bundle: &str) -> Option<Timestamp> {
        Some(self.0.get(bundle)?.at)
    }

    pub fn digest(&self, bundle: &str) -> Option<&str> {
        self.0.get(bundle)?.digest.as_deref()
    }

    /// The sightings once these bundles have been seen. A bundle with another digest starts again, and one that is no
    /// longer on offer is forgotten.
    pub fn after(&self, offered: &[Offered], now: Timestamp) -> Self {
        let mut sightings = BTreeMap::new();

        for Offered { name, digest, .. } in offered {
            let sighting = match self.0.get(name) {
                Some(earlier) if digest.is_none() || earlier.digest == *digest => earlier.clone(),
                _ => Sighting { at: now, digest: digest.clone() },
            };
            sightings.insert(name.clone(), sighting);
        }
        Self(sightings)
    }
}
