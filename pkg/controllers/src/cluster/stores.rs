//! Every shared store by name, with its selector and its index.
//!
//! The cache keeps the index of whoever asks for a watch first, so a store that has one must be asked for here.
//!
//! Most stores are packed, which means that each read decodes the objects that it returns. Those whose objects are
//! large or are often read all together stay decoded: CSVs, CRDs, Subscriptions, OperatorGroups and ClusterExtensions.

use std::{cell::RefCell, sync::Arc};

use olm_api::{
    InstallPlan, Kind, OperatorCondition, Resource,
    builtin::{ApiService, Crd, Deployment, Partial, Whole},
    kind, labels,
};
use olm_runtime::{
    Cache, Store, Watch,
    cache::{Indexer, Packing},
};
use tokio::sync::watch;

use super::{
    Config, Copy, Csvs, Extensions, Groups, Rbac, Subscriptions, copy, csvs, extensions, groups, index::common_keys,
    namespaces, plans, rbac, subscriptions,
};

/// Selects the objects that OLM manages.
pub const MANAGED: &str = "olm.managed=true";

/// Hands out the stores of one controller, and remembers each, so that the controller can wait for all of them.
///
/// A store is empty until its first list is in. A reconcile that read it then would take every object for deleted, and
/// remove what those objects own.
pub struct Stores {
    cache: Arc<Cache>,
    handed_out: RefCell<Vec<HandedOut>>,
}

struct HandedOut {
    kind: Kind,
    synced: watch::Receiver<bool>,
}

impl Stores {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { cache, handed_out: RefCell::default() }
    }

    /// The ClusterServiceVersions, without their copies.
    pub fn csvs(&self) -> Csvs {
        Csvs::new(self.decoded(Watch::labelled(kind::CSV, "!olm.copiedFrom"), csvs::index_keys))
    }

    /// The copied ClusterServiceVersions. Each is indexed by the key of its source, as text.
    pub fn copies(&self) -> Arc<Store<Copy>> {
        let store = self.cache.packed(Watch::labelled(kind::CSV, labels::COPIED_FROM), copy::index_keys, copy::PACKING);
        self.include(&store);
        store
    }

    pub fn subscriptions(&self) -> Subscriptions {
        Subscriptions::new(self.decoded(Watch::all(kind::SUBSCRIPTION), subscriptions::index_keys))
    }

    /// The InstallPlans. [`plans::waiting_for`] finds those that wait for a CRD.
    pub fn plans(&self) -> Arc<Store<InstallPlan>> {
        self.packed(Watch::all(kind::INSTALL_PLAN), plans::index_keys)
    }

    pub fn groups(&self) -> Groups {
        Groups::new(self.decoded(Watch::all(kind::OPERATOR_GROUP), groups::index_keys))
    }

    pub fn conditions(&self) -> Arc<Store<OperatorCondition>> {
        self.all(kind::OPERATOR_CONDITION)
    }

    /// The ClusterExtensions. This is the one store that the controller does not wait for, since a cluster may lack the
    /// CRD. A reconcile calls [`Extensions::wait_if_served`] instead.
    pub fn extensions(&self) -> Extensions {
        let store = self.cache.indexed(Watch::all(kind::CLUSTER_EXTENSION), extensions::index_keys);
        Extensions::new(store, self.crds())
    }

    pub fn config(&self) -> Config {
        Config(self.decoded(Watch::one(kind::OLM_CONFIG, Config::key()), no_keys))
    }

    pub fn namespaces(&self) -> Arc<Store<Partial>> {
        self.packed(Watch::all(kind::NAMESPACE), namespaces::index_keys)
    }

    pub fn crds(&self) -> Arc<Store<Crd>> {
        self.decoded(Watch::all(kind::CRD), common_keys)
    }

    pub fn api_services(&self) -> Arc<Store<ApiService>> {
        self.all(kind::API_SERVICE)
    }

    /// The ServiceAccounts.
    pub fn accounts(&self) -> Arc<Store<Partial>> {
        self.all(kind::SERVICE_ACCOUNT)
    }

    /// The Roles, the ClusterRoles and their bindings.
    pub fn rbac(&self) -> Rbac {
        Rbac {
            roles: self.all(kind::ROLE),
            cluster_roles: self.packed(Watch::all(kind::CLUSTER_ROLE), rbac::cluster_role_index_keys),
            bindings: self.packed(Watch::all(kind::ROLE_BINDING), rbac::binding_index_keys),
            cluster_bindings: self.packed(Watch::all(kind::CLUSTER_ROLE_BINDING), rbac::binding_index_keys),
        }
    }

    /// The Deployments that OLM manages.
    pub fn deployments(&self) -> Arc<Store<Deployment>> {
        self.managed(kind::DEPLOYMENT)
    }

    /// The Services that OLM manages.
    pub fn services(&self) -> Arc<Store<Whole>> {
        self.managed(kind::SERVICE)
    }

    /// The Secrets that OLM manages.
    pub fn secrets(&self) -> Arc<Store<Whole>> {
        self.managed(kind::SECRET)
    }

    /// The ConfigMaps that OLM manages.
    pub fn config_maps(&self) -> Arc<Store<Partial>> {
        self.managed(kind::CONFIG_MAP)
    }

    /// The ValidatingWebhookConfigurations that OLM manages.
    pub fn validating_webhooks(&self) -> Arc<Store<Whole>> {
        self.managed(kind::VALIDATING_WEBHOOK)
    }

    /// The MutatingWebhookConfigurations that OLM manages.
    pub fn mutating_webhooks(&self) -> Arc<Store<Whole>> {
        self.managed(kind::MUTATING_WEBHOOK)
    }

    /// A store that has no name here. It has no index.
    pub fn watch<T: Resource + Clone + PartialEq>(&self, watch: Watch) -> Arc<Store<T>> {
        self.packed(watch, no_keys)
    }

    /// Has the controller also wait for a store that was started elsewhere.
    pub fn include<T: Resource>(&self, store: &Store<T>) {
        self.handed_out.borrow_mut().push(HandedOut { kind: store.kind.clone(), synced: store.synced() });
    }

    /// Whether a store of this kind has been handed out.
    pub fn has_handed_out(&self, kind: &Kind) -> bool {
        self.handed_out.borrow().iter().any(|store| store.kind == *kind)
    }

    /// A flag for each store that was handed out, which becomes true once its first list is in.
    pub fn into_sync_flags(self) -> Vec<watch::Receiver<bool>> {
        self.handed_out.into_inner().into_iter().map(|store| store.synced).collect()
    }

    fn all<T: Resource + Clone + PartialEq>(&self, kind: Kind) -> Arc<Store<T>> {
        self.packed(Watch::all(kind), common_keys)
    }

    fn managed<T: Resource + Clone + PartialEq>(&self, kind: Kind) -> Arc<Store<T>> {
        self.packed(Watch::labelled(kind, MANAGED), common_keys)
    }

    fn packed<T: Resource + Clone + PartialEq>(&self, watch: Watch, index_keys: Indexer<T>) -> Arc<Store<T>> {
        let store = self.cache.packed(watch, index_keys, Packing::json());
        self.include(&store);
        store
    }

    fn decoded<T: Resource + Clone>(&self, watch: Watch, index_keys: Indexer<T>) -> Arc<Store<T>> {
        let store = self.cache.indexed(watch, index_keys);
        self.include(&store);
        store
    }
}

fn no_keys<T>(_: &T) -> Vec<String> {
    Vec::new()
}
