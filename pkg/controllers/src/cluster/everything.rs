//! Every store at once, for the controllers that do not yet name the stores that they read.
//!
//! Nothing new should use this file. It goes when its last user has a `Context` of its own, built with [`Wiring`].

use std::{collections::BTreeSet, ops::Deref, sync::Arc};

use olm_api::{
    ClusterExtension, Csv, InstallPlan, Key, Meta, OperatorCondition, OperatorGroup, Subscription,
    builtin::{ApiService, Crd, Deployment, Partial, Whole},
    rbac::{Binding, Role},
};
use olm_runtime::{Client, Controller, Recorder, Requeue, Store, queue::Queue};

use super::{Copy, Csvs, Extensions, Groups, NoUsableGroup, Rbac, Rights, Stores, Subscriptions};
use crate::{
    Shared,
    install::Installers,
    wiring::{Wiring, with_context},
};

pub struct Cluster {
    pub csvs: Csvs,
    pub copies: Arc<Store<Copy>>,
    pub subscriptions: Subscriptions,
    pub plans: Arc<Store<InstallPlan>>,
    pub groups: Groups,
    pub conditions: Arc<Store<OperatorCondition>>,
    pub extensions: Extensions,
    pub namespaces: Arc<Store<Partial>>,
    pub crds: Arc<Store<Crd>>,
    pub api_services: Arc<Store<ApiService>>,
    pub accounts: Arc<Store<Partial>>,
    pub rbac: Rbac,
    pub roles: Arc<Store<Role>>,
    pub cluster_roles: Arc<Store<Role>>,
    pub bindings: Arc<Store<Binding>>,
    pub cluster_bindings: Arc<Store<Binding>>,
    pub deployments: Arc<Store<Deployment>>,
    pub services: Arc<Store<Whole>>,
    pub secrets: Arc<Store<Whole>>,
    pub webhooks: [Arc<Store<Whole>>; 2],
}

impl Shared {
    pub(crate) fn cluster(&self) -> Arc<Cluster> {
        Cluster::new(&Stores::new(self.cache.clone())).into()
    }
}

impl Cluster {
    fn new(stores: &Stores) -> Self {
        let Rbac { roles, cluster_roles, bindings, cluster_bindings } = stores.rbac();

        Self {
            csvs: stores.csvs(),
            copies: stores.copies(),
            subscriptions: stores.subscriptions(),
            plans: stores.plans(),
            groups: stores.groups(),
            conditions: stores.conditions(),
            extensions: stores.extensions(),
            namespaces: stores.namespaces(),
            crds: stores.crds(),
            api_services: stores.api_services(),
            accounts: stores.accounts(),
            rbac: stores.rbac(),
            roles,
            cluster_roles,
            bindings,
            cluster_bindings,
            deployments: stores.deployments(),
            services: stores.services(),
            secrets: stores.secrets(),
            webhooks: [stores.validating_webhooks(), stores.mutating_webhooks()],
        }
    }

    pub fn group(&self, namespace: &str) -> Result<Arc<OperatorGroup>, (olm_api::csv::Reason, String)> {
        self.groups.of_namespace(namespace).map_err(|error: NoUsableGroup| (error.reason(), error.to_string()))
    }

    pub fn groups_targeting(&self, namespace: &str) -> Vec<Arc<OperatorGroup>> {
        self.groups.targeting(namespace)
    }

    pub fn groups_providing(&self, apis: &BTreeSet<String>) -> Vec<Arc<OperatorGroup>> {
        self.groups.providing(apis)
    }

    pub fn groups_with_selectors(&self) -> Vec<Arc<OperatorGroup>> {
        self.groups.with_selectors()
    }

    pub async fn await_extensions(&self) {
        self.extensions.wait_if_served().await;
    }

    pub fn extension_of(&self, object: &Meta) -> Option<Arc<ClusterExtension>> {
        self.extensions.owner_of(object)
    }

    pub fn operators(&self, namespace: &str) -> Vec<Arc<Csv>> {
        self.csvs.operators(namespace)
    }

    pub fn predecessor(&self, csv: &Csv) -> Option<Arc<Csv>> {
        self.csvs.predecessor(csv)
    }

    pub fn successors(&self, csv: &Csv) -> Vec<Arc<Csv>> {
        self.csvs.successors(csv)
    }

    pub fn in_one_chain(&self, first: &Csv, second: &Csv) -> bool {
        self.csvs.in_one_chain(first, second)
    }

    pub fn subscription_of(&self, csv: &Csv) -> Option<Arc<Subscription>> {
        self.subscriptions.of_csv(csv)
    }

    pub fn rights(&self, namespace: &str, account: &str, within: &str) -> Rights {
        self.rbac.rights(namespace, account, within)
    }

    pub fn aggregates(&self, role: &str) -> bool {
        self.rbac.aggregates(role)
    }

    pub fn bound_namespaces(&self, binding: &Binding) -> Vec<String> {
        super::bound_namespaces(binding, &self.groups)
    }

    pub fn namespaces_using(&self, role: &Role) -> Vec<String> {
        self.rbac.namespaces_using(role, &self.groups)
    }
}

pub struct Context<Own = ()> {
    cluster: Cluster,
    pub client: Client,
    pub recorder: Recorder,
    pub installers: Installers,
    pub own: Own,
    queue: Arc<Queue>,
}

impl<Own> Deref for Context<Own> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl<Own: Send + Sync + 'static> Context<Own> {
    pub fn controller<F, E>(wiring: Wiring, workers: usize, own: Own, reconcile: fn(Arc<Self>, Key) -> F) -> Controller
    where
        F: Future<Output = Result<Requeue, E>> + Send + 'static,
        E: Into<olm_runtime::Failure> + 'static,
    {
        let context = Self {
            cluster: Cluster::new(wiring.stores()),
            client: wiring.client(),
            recorder: wiring.recorder(),
            installers: wiring.installers(),
            own,
            queue: wiring.queue(),
        };
        wiring.controller(workers, context.into(), reconcile)
    }

    pub fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }
}

pub fn keys<T>(shared: &Shared, map: fn(&Cluster, &T) -> Vec<Key>) -> impl Fn(&T) -> Vec<Key> + use<T> {
    with_context(&shared.cluster(), map)
}
