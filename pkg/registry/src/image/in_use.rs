//! The catalogs that are in memory, so that all sources of one image share one.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use olm_catalog::Catalog;
use parking_lot::Mutex;

/// A catalog is forgotten once no source holds it.
#[derive(Default)]
pub(super) struct CatalogsInUse(Mutex<HashMap<String, Weak<Catalog>>>);

impl CatalogsInUse {
    pub(super) fn get(&self, key: &str) -> Option<Arc<Catalog>> {
        self.0.lock().get(key)?.upgrade()
    }

    /// Returns the catalog to use, which is another if that was read at the same time and finished first.
    ///
    /// Readers do not wait for each other, since a tenant's place in the queue would then delay a global catalog.
    pub(super) fn share(&self, key: String, catalog: Catalog) -> Arc<Catalog> {
        let mut in_use = self.0.lock();
        in_use.retain(|_, catalog| catalog.strong_count() > 0);

        if let Some(earlier) = in_use.get(&key).and_then(Weak::upgrade) {
            return earlier;
        }

        let catalog = Arc::new(catalog);
        in_use.insert(key, Arc::downgrade(&catalog));
        catalog
    }
}
