//! Catalogs that are polled for as long as their test runs.
//!
//! Tests share a cluster. If each left its catalog polling, the last tests would compete with a hundred polls a second.

use std::sync::{Arc, Weak};

use olm_api::{Key, kind};
use olm_runtime::client::found;
use serde_json::json;

use super::ControlPlane;
use crate::block_on;

thread_local! {
    /// Each test has a thread of its own, so this is dropped when the test ends.
    static RUNNING_TEST: Arc<()> = Arc::default();
}

pub(super) struct PolledCatalog {
    key: Key,
    test: Weak<()>,
}

impl ControlPlane {
    /// Makes a CatalogSource named `catalog`, which is polled every second while the calling test runs.
    pub fn catalog(&self, namespace: &str, image: &str) {
        let key = Key::new(namespace, "catalog");
        let spec = json!({
            "sourceType": "grpc",
            "image": image,
            "displayName": "Samples",
            "updateStrategy": {"registryPoll": {"interval": "1s"}},
        });

        let mut polled = self.polled.lock();
        for left_behind in polled.extract_if(.., |catalog| catalog.test.strong_count() == 0) {
            self.stop_polling(&left_behind.key);
        }

        self.apply(&kind::CATALOG_SOURCE, &key.to_string(), json!({"spec": spec}));
        polled.push(PolledCatalog { key, test: RUNNING_TEST.with(Arc::downgrade) });
    }

    fn stop_polling(&self, catalog: &Key) {
        let patch = json!({"spec": {"updateStrategy": null}});

        found(block_on(self.api.0.patch(&kind::CATALOG_SOURCE, catalog, &patch))).expect("a patch");
    }
}
