//! Builds a controller that waits for exactly the stores that it holds.
//!
//! A controller's `build` function makes a [`Wiring`], fills its own `Context` from it, and then turns it into the
//! controller. `v0::operatorcondition` is a short example. Since that last step uses up the wiring, a store cannot be
//! asked for too late to be waited for.

use std::sync::Arc;

use olm_api::{ClusterCatalog, Key, kind};
use olm_runtime::{Client, Controller, Failure, Queue, Recorder, Requeue, Store, manager::Setup};

use crate::{
    Shared,
    cluster::Stores,
    content::{Catalogs, Manifests, Revisions},
    handover::adoption::Adoption,
    install::{BundleObjects, Installers},
    notary::Notary,
};

/// Hands out the parts of one controller's context, and remembers the stores among them.
pub struct Wiring<'a> {
    shared: &'a Shared,
    client: Client,
    recorder: Recorder,
    queue: Arc<Queue>,
    stores: Stores,
}

impl<'a> Wiring<'a> {
    pub fn new(shared: &'a Shared, setup: &Setup) -> Self {
        Self {
            shared,
            client: setup.client.clone(),
            recorder: setup.recorder.clone(),
            queue: setup.queue.clone(),
            stores: Stores::new(shared.cache.clone()),
        }
    }

    /// The client that has this controller's own identity.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn recorder(&self) -> Recorder {
        self.recorder.clone()
    }

    /// The queue that the controller will work from.
    pub fn queue(&self) -> Arc<Queue> {
        self.queue.clone()
    }

    pub fn stores(&self) -> &Stores {
        &self.stores
    }

    /// What writes and removes operators' objects.
    pub fn installers(&self) -> Installers {
        let installers = Installers::new(&self.stores, self.client(), self.recorder());
        self.shared.delete_revived_roles();
        installers
    }

    /// The CatalogSources and their content.
    pub fn catalogs(&self) -> Arc<Catalogs> {
        let catalogs = self.shared.catalogs();
        self.stores.include(&catalogs.sources);
        catalogs
    }

    /// The ClusterCatalogs. Their content is in [`Self::catalogs`].
    pub fn cluster_catalogs(&self) -> Arc<Store<ClusterCatalog>> {
        let cluster_catalogs = self.shared.cluster_catalogs();
        self.stores.include(&cluster_catalogs);
        cluster_catalogs
    }

    /// The bundles that are recorded in the cluster.
    pub fn revisions(&self) -> Revisions {
        Revisions::new(self.shared.access.clone(), &self.stores)
    }

    /// What finds the bundle that a step of an InstallPlan points to.
    pub fn manifests(&self) -> Manifests {
        Manifests {
            client: self.client(),
            catalogs: self.catalogs(),
            bundles: self.shared.bundles(),
            revisions: self.revisions(),
            queue: self.queue(),
        }
    }

    /// What turns the manifests of a bundle into the objects to write.
    pub fn bundle_objects(&self) -> BundleObjects {
        BundleObjects {
            client: self.client(),
            csvs: self.stores.csvs(),
            crds: self.stores.crds(),
            catalog_namespace: self.shared.options.catalog_namespace.clone(),
            converts_legacy_manifests: self.shared.gates.enabled(crate::LEGACY_CONVERSION),
        }
    }

    /// What tells who approved or rejected a bundle.
    pub fn notary(&self) -> Notary {
        let notary = Notary::new(self.shared);
        self.stores.include(&notary.secrets);
        notary
    }

    /// What lets a ClusterExtension take over an operator from OLM v0.
    pub fn adoption(&self) -> Adoption {
        Adoption::new(&self.stores, self.client())
    }

    /// The controller. It reconciles only once every store that was handed out has synced, and only while upstream's
    /// OLM v0 is known not to be running.
    pub fn controller<Context, Attempt, Error>(
        self,
        workers: usize,
        context: Arc<Context>,
        reconcile: fn(Arc<Context>, Key) -> Attempt,
    ) -> Controller
    where
        Context: Send + Sync + 'static,
        Attempt: Future<Output = Result<Requeue, Error>> + Send + 'static,
        Error: Into<Failure> + 'static,
    {
        // A process that runs only controllers which know nothing of CSVs should not watch them for the metrics' sake.
        if self.stores.has_handed_out(&kind::CSV) {
            self.shared.report_operator_metrics();
        }

        let mut controller = Controller::new(self.queue, workers, context, reconcile);
        controller = controller.only_while(self.shared.upstream_v0_absent());

        for synced in self.stores.into_sync_flags() {
            controller = controller.only_while(synced);
        }
        controller
    }
}

/// Makes a mapping for `Controller::watches` out of a function that also reads the controller's context.
pub fn with_context<Context, Object>(
    context: &Arc<Context>,
    keys_for: fn(&Context, &Object) -> Vec<Key>,
) -> impl Fn(&Object) -> Vec<Key> + use<Context, Object> {
    let context = context.clone();
    move |object| keys_for(&context, object)
}
