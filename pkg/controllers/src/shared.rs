//! What every controller is built from. Each part starts when its first user asks, so a controller that is off costs
//! no watch.

use olm_api::ClusterCatalog;
use olm_api::kind;
use olm_runtime::Store;
use olm_runtime::Watch;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use olm_runtime::{Cache, Client, Recorder, gates::Gates, manager::Manager};
use tokio::sync::watch;

use crate::{
    cluster::Cluster,
    content::{Access, Bundles, Catalogs},
    handover::upstream,
};

olm_runtime::options! {
    struct Options("operators", "Operator management") {
        /// The namespace whose catalogs every namespace can use.
        "catalog-namespace" catalog_namespace: String = "olm".into(),
        /// The image of this program, for Demo operands and for pods that read what only a node can pull.
        "self-image" self_image: String = "localhost/olm-controller-manager:latest".into(),
        /// The address at which the cluster reaches this process. Outside a Deployment, PackageManifests need it.
        "advertise-address" advertise_address: String = String::new(),
    }
}

pub struct Shared {
    pub(crate) options: Options,
    pub(crate) cache: Arc<Cache>,
    pub(crate) gates: Gates,
    /// The daemon's own identity, with which it reads.
    pub(crate) client: Client,
    recorder: Recorder,
    access: Arc<Access>,
    catalogs: OnceLock<Arc<Catalogs>>,
    bundles: OnceLock<Arc<Bundles>>,
    cluster: OnceLock<Arc<Cluster>>,
    alone: OnceLock<watch::Receiver<bool>>,
    alone_in_v1: OnceLock<watch::Receiver<bool>>,
    cluster_catalogs: OnceLock<Arc<Store<ClusterCatalog>>>,
    /// These two are set by the servers, which start before any controller.
    pub(crate) webhooks: OnceLock<crate::demo::Registrar>,
    pub(crate) catalog_port: OnceLock<u16>,
}

impl Shared {
    /// Checks every shared option. Nothing is sent to the cluster.
    pub fn new(manager: &Manager) -> Result<Self> {
        let options: Options = manager.settings.get()?;
        let access = Access::new(manager, &options)?.into();
        let (cache, gates, client, recorder) =
            (manager.cache.clone(), manager.gates.clone(), manager.client.clone(), manager.recorder.clone());
        let (catalogs, bundles, cluster, alone, alone_in_v1, cluster_catalogs, webhooks, catalog_port) =
            Default::default();
        Ok(Self {
            options,
            cache,
            gates,
            client,
            recorder,
            access,
            catalogs,
            bundles,
            cluster,
            alone,
            alone_in_v1,
            cluster_catalogs,
            webhooks,
            catalog_port,
        })
    }

    pub(crate) fn catalogs(&self) -> Arc<Catalogs> {
        self.catalogs.get_or_init(|| Catalogs::start(self.access.clone())).clone()
    }

    pub(crate) fn bundles(&self) -> Arc<Bundles> {
        self.bundles.get_or_init(|| Bundles::new(self.access.clone()).into()).clone()
    }

    /// The same for upstream's OLM v1.
    pub(crate) fn alone_in_v1(&self) -> watch::Receiver<bool> {
        self.alone_in_v1.get_or_init(|| upstream::v1_absent(&self.cache, &self.recorder)).clone()
    }

    /// Also starts loading them.
    pub(crate) fn cluster_catalogs(&self) -> Arc<Store<ClusterCatalog>> {
        let start = || self.catalogs().include(self.cache.store(Watch::all(kind::CLUSTER_CATALOG)), self.alone_in_v1());
        self.cluster_catalogs.get_or_init(start).clone()
    }

    /// Outside a pod, nothing is known to lead here unless an address is advertised.
    pub(crate) fn is_reachable(&self) -> bool {
        !self.options.advertise_address.is_empty() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    }

    pub(crate) fn scratch(&self) -> &std::path::Path {
        self.access.images.store.scratch()
    }

    pub(crate) fn mirrors(&self) -> &olm_registry::mirrors::Mirrors {
        &self.access.images.mirrors
    }

    pub(crate) fn revisions(&self) -> crate::content::Revisions {
        crate::content::Revisions::new(self.access.clone())
    }

    pub(crate) fn cluster(&self) -> Arc<Cluster> {
        self.cluster.get_or_init(|| Cluster::start(self)).clone()
    }

    /// True while upstream OLM is known not to be running.
    pub(crate) fn alone(&self) -> watch::Receiver<bool> {
        self.alone
            .get_or_init(|| upstream::v0_absent(&self.cache, &self.recorder, &self.options.catalog_namespace))
            .clone()
    }
}
