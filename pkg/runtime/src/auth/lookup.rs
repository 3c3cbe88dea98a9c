//! The ConfigMap in which the API server publishes the CAs and front-proxy settings that extension servers should use.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use olm_objects::{Key, builtin::Whole, kind};
use serde_json::Value;

use crate::{Cache, Client, Recorder, Store, Watch};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// Nothing handles the store's changes, so a resync does nothing.
const RESYNC_PERIOD: Duration = Duration::from_secs(24 * 3600);

fn key() -> Key {
    Key::new("kube-system", "extension-apiserver-authentication")
}

/// Fails only if the server refuses to show the ConfigMap. One that is not up yet is waited for, by the watch.
pub(super) async fn probe(client: &Client) -> Result<()> {
    let key = key();

    match tokio::time::timeout(PROBE_TIMEOUT, client.get::<Value>(&kind::CONFIG_MAP, &key)).await {
        Ok(Err(error)) if error.is_unauthorized() || error.is_forbidden() => {
            bail!("cannot read ConfigMap {key}: {error}; grant that, or pass --authentication-skip-lookup")
        }
        _ => Ok(()),
    }
}

pub(super) struct Lookup(Arc<Store<Whole>>);

impl Lookup {
    pub fn watch(client: &Client) -> Self {
        let recorder = Recorder::new(client.clone(), "authentication");
        let cache = Cache::new(client.clone(), recorder, RESYNC_PERIOD);

        Self(cache.store(Watch::one(kind::CONFIG_MAP, key())))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(&key())?.rest["data"][name].as_str().map(String::from)
    }

    /// An entry that holds a JSON list. One that is missing or malformed counts as empty.
    pub fn list(&self, name: &str) -> Vec<String> {
        self.text(name).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }
}
