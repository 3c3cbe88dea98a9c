//! The cached ClusterExtensions, in a cluster that may not have their CRD.

use std::{ops::Deref, sync::Arc};

use olm_api::{ClusterExtension, Meta, builtin::Crd, extension::OWNER_NAME, kind};
use olm_runtime::Store;

/// The store of ClusterExtensions. It never syncs in a cluster that lacks their CRD.
#[derive(Clone)]
pub struct Extensions {
    store: Arc<Store<ClusterExtension>>,
    crds: Arc<Store<Crd>>,
}

impl Deref for Extensions {
    type Target = Arc<Store<ClusterExtension>>;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

/// An extension is found by the value of the owner label that it gives its objects.
pub(super) fn index_keys(extension: &ClusterExtension) -> Vec<String> {
    Vec::from_iter(extension.owner_labels().remove(OWNER_NAME))
}

impl Extensions {
    pub(super) fn new(store: Arc<Store<ClusterExtension>>, crds: Arc<Store<Crd>>) -> Self {
        Self { store, crds }
    }

    /// Waits for the first list of ClusterExtensions, unless the cluster does not serve them.
    pub async fn wait_if_served(&self) {
        let crd = self.crds.find("", &kind::CLUSTER_EXTENSION.crd_name());

        if crd.is_some_and(|crd| crd.is_established()) {
            self.store.wait_synced().await;
        }
    }

    /// The extension that an object's labels name.
    pub fn owner_of(&self, object: &Meta) -> Option<Arc<ClusterExtension>> {
        let owner = object.labels.get(OWNER_NAME)?;
        self.store.indexed(owner).pop()
    }
}
