//! What all controllers and servers of one process share.
//!
//! Each part starts when its first user asks for it, so a controller that is turned off costs no watch. A controller
//! takes whatever holds a store through [`Wiring`](crate::wiring::Wiring), which also makes it wait for that store.

use std::{
    path::Path,
    sync::{Arc, Once, OnceLock},
};

use anyhow::Result;
use olm_api::{ClusterCatalog, kind};
use olm_registry::mirrors::Mirrors;
use olm_runtime::{Cache, Client, Recorder, Store, Watch, gates::Gates, manager::Manager};
use tokio::sync::watch;

use crate::{
    cluster::Stores,
    content::{Access, Bundles, Catalogs, ChartRepositories, helm::Helm},
    handover::upstream,
    install::revived,
    metrics,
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

/// Who tells the API server of the daemon's own webhooks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Registrar {
    /// Whoever supplied the certificate does. Or nobody does, since no address is known to lead to this process.
    Other,
    /// The daemon serves the webhooks, and registers them.
    Daemon,
    /// The daemon would register the webhooks, but does not serve them.
    Withdrawn,
}

pub struct Shared {
    pub(crate) options: Options,
    pub(crate) cache: Arc<Cache>,
    pub(crate) gates: Gates,
    /// Has the daemon's own identity, with which it reads.
    pub(crate) client: Client,
    pub(crate) access: Arc<Access>,
    /// The webhook server sets this. Servers start before any controller.
    pub(crate) webhooks: OnceLock<Registrar>,
    /// The server of ClusterCatalogs' content sets this, if it could bind its port.
    pub(crate) catalog_port: OnceLock<u16>,
    recorder: Recorder,
    helm: Arc<Helm>,
    catalogs: OnceLock<Arc<Catalogs>>,
    bundles: OnceLock<Arc<Bundles>>,
    charts: OnceLock<Arc<ChartRepositories>>,
    cluster_catalogs: OnceLock<Arc<Store<ClusterCatalog>>>,
    upstream_v0_absent: OnceLock<watch::Receiver<bool>>,
    upstream_v1_absent: OnceLock<watch::Receiver<bool>>,
    operator_metrics: Once,
    revived_roles: Once,
}

impl Shared {
    /// Checks every shared option. Nothing is sent to the cluster.
    pub fn new(manager: &Manager) -> Result<Self> {
        let options: Options = manager.settings.get()?;
        let access = Access::new(manager, &options)?;
        let helm = Helm::new(crate::helm_binary(manager)?, access.images.store.scratch().into());

        Ok(Self {
            options,
            cache: manager.cache.clone(),
            gates: manager.gates.clone(),
            client: manager.client.clone(),
            access: Arc::new(access),
            webhooks: OnceLock::new(),
            catalog_port: OnceLock::new(),
            recorder: manager.recorder.clone(),
            helm: Arc::new(helm),
            catalogs: OnceLock::new(),
            bundles: OnceLock::new(),
            charts: OnceLock::new(),
            cluster_catalogs: OnceLock::new(),
            upstream_v0_absent: OnceLock::new(),
            upstream_v1_absent: OnceLock::new(),
            operator_metrics: Once::new(),
            revived_roles: Once::new(),
        })
    }

    /// The content of catalogs. The first call starts loading every CatalogSource.
    pub(crate) fn catalogs(&self) -> Arc<Catalogs> {
        let start = || {
            let catalogs = Catalogs::start(self.access.clone());
            metrics::report_catalogs(catalogs.clone());
            catalogs
        };
        self.catalogs.get_or_init(start).clone()
    }

    /// The store of ClusterCatalogs. The first call has [`Self::catalogs`] load those too.
    pub(crate) fn cluster_catalogs(&self) -> Arc<Store<ClusterCatalog>> {
        let start = || {
            let catalogs = self.catalogs();
            let store = self.cache.store(Watch::all(kind::CLUSTER_CATALOG));
            catalogs.load_cluster_catalogs(store.clone(), self.upstream_v1_absent());
            store
        };
        self.cluster_catalogs.get_or_init(start).clone()
    }

    pub(crate) fn bundles(&self) -> Arc<Bundles> {
        self.bundles.get_or_init(|| Arc::new(Bundles::new(self.access.clone()))).clone()
    }

    pub(crate) fn charts(&self) -> Arc<ChartRepositories> {
        self.charts.get_or_init(|| Arc::new(ChartRepositories::new(self.access.clone()))).clone()
    }

    /// A flag that is true while upstream's OLM v0 is known not to be running.
    pub(crate) fn upstream_v0_absent(&self) -> watch::Receiver<bool> {
        let start = || upstream::v0_absent(&self.cache, &self.recorder, &self.options.catalog_namespace);
        self.upstream_v0_absent.get_or_init(start).clone()
    }

    /// A flag that is true while upstream's OLM v1 is known not to be running.
    pub(crate) fn upstream_v1_absent(&self) -> watch::Receiver<bool> {
        let start = || upstream::v1_absent(&self.cache, &self.recorder);
        self.upstream_v1_absent.get_or_init(start).clone()
    }

    /// Starts reporting the metrics of CSVs, Subscriptions and InstallPlans, unless that has been started.
    pub(crate) fn report_operator_metrics(&self) {
        self.operator_metrics.call_once(|| metrics::report_operators(&Stores::new(self.cache.clone())));
    }

    /// Starts deleting the ClusterRoles that Kubernetes brings back, unless that has been started. The caller must hold
    /// the store of ClusterRoles, or the watch ends at once.
    pub(crate) fn delete_revived_roles(&self) {
        self.revived_roles.call_once(|| {
            let rbac = Stores::new(self.cache.clone()).rbac();
            revived::delete_when_seen(&rbac.cluster_roles, self.client.clone());
        });
    }

    /// Whether the cluster can call this process. Outside a pod, it can only if an address is advertised.
    pub(crate) fn is_reachable(&self) -> bool {
        !self.options.advertise_address.is_empty() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    }

    /// A folder for temporary files.
    pub(crate) fn scratch(&self) -> &Path {
        self.access.images.store.scratch()
    }

    /// What renders charts, unless its feature gate is off.
    pub(crate) fn helm(&self) -> Option<Arc<Helm>> {
        self.gates.enabled(crate::HELM).then(|| self.helm.clone())
    }

    pub(crate) fn mirrors(&self) -> &Mirrors {
        &self.access.images.mirrors
    }
}
