//! The cached cluster that the OLM controllers read, and the terms that index it.

mod copy;
mod groups;
mod rights;

use olm_api::ClusterExtension;
use olm_api::extension::{FINALIZER, OWNER_NAME};
use std::cmp::Reverse;
use std::{ops::Deref, sync::Arc};

use anyhow::Result;
use olm_api::{
    Csv, InstallPlan, Key, Kind, Meta, OperatorCondition, OperatorGroup, Resource, Subscription,
    builtin::{ApiService, Crd, Deployment, Partial, Whole},
    kind, labels,
    rbac::{self, Binding, Role},
};
use olm_runtime::{Client, Controller, Recorder, Requeue, Store, Watch, manager::Setup, queue::Queue};

use crate::Shared;

pub use copy::{Copy, Digests};
pub use rights::refers_to;

pub const MANAGED: &str = "olm.managed=true";

pub struct Cluster {
    /// Without copies.
    pub csvs: Arc<Store<Csv>>,
    pub copies: Arc<Store<Copy>>,
    pub subscriptions: Arc<Store<Subscription>>,
    pub plans: Arc<Store<InstallPlan>>,
    pub groups: Arc<Store<OperatorGroup>>,
    pub conditions: Arc<Store<OperatorCondition>>,
    /// Nothing waits for this one to be read, since a cluster may lack its CRD. See [`Self::await_extensions`].
    pub extensions: Arc<Store<ClusterExtension>>,
    pub namespaces: Arc<Store<Partial>>,
    pub crds: Arc<Store<Crd>>,
    pub api_services: Arc<Store<ApiService>>,
    pub accounts: Arc<Store<Partial>>,
    pub roles: Arc<Store<Role>>,
    pub cluster_roles: Arc<Store<Role>>,
    pub bindings: Arc<Store<Binding>>,
    pub cluster_bindings: Arc<Store<Binding>>,
    /// This and the rest hold managed objects only.
    pub deployments: Arc<Store<Deployment>>,
    pub services: Arc<Store<Whole>>,
    pub secrets: Arc<Store<Whole>>,
    pub webhooks: [Arc<Store<Whole>>; 2],
    pub verified: crate::install::Verified,
}

/// The term for objects whose labels name an owner.
pub fn owned_by(kind: &Kind, owner: &Key) -> String {
    format!("{}:{owner}", kind.kind)
}

/// The term for objects whose labels name any owner of a kind in a namespace.
pub fn owned_within(kind: &Kind, namespace: &str) -> String {
    format!("{}:{namespace}", kind.kind)
}

/// The term for what is repeated in target namespaces for the operators of a namespace.
pub fn copied_from(namespace: &str) -> String {
    format!("copied-from:{namespace}")
}

/// The term for the Subscriptions of the Operator with a label, whether or not they have that label yet.
pub fn installs(label: &str) -> String {
    format!("installs:{label}")
}

/// Every object is found by its Operator labels, and by its owner.
pub fn terms<T: Resource>(object: &T) -> Vec<String> {
    let meta = object.meta();
    let mut terms: Vec<_> = labels::components(meta).into_keys().collect();
    terms.extend(meta.labels.get(labels::COPIED_FROM).map(|namespace| copied_from(namespace)));
    for kind in [kind::CSV, kind::OPERATOR_GROUP] {
        terms.extend(
            labels::owner(meta, &kind)
                .into_iter()
                .flat_map(|owner| [owned_by(&kind, &owner), owned_within(&kind, &owner.namespace)]),
        );
    }
    terms.extend(
        meta.owner_references.iter().filter(|owner| owner.kind == kind::CSV.kind).map(|owner| owner.uid.clone()),
    );
    terms
}

/// The CSVs that own an object, by label or by reference.
pub fn owning_csvs(meta: &Meta) -> Vec<Key> {
    meta.owners(&kind::CSV).into_iter().chain(labels::owner(meta, &kind::CSV)).collect()
}

/// A CSV is also found by its reason, and by the name of each CRD and APIService that it owns or needs.
fn csv_terms(csv: &Csv) -> Vec<String> {
    let (crds, services) = (&csv.spec.customresourcedefinitions, &csv.spec.apiservicedefinitions);
    let crds = crds.owned.iter().chain(&crds.required).map(|it| it.name.clone());
    let services = services.owned.iter().chain(&services.required).map(|it| it.api_service_name());
    terms(csv).into_iter().chain(crds).chain(services).chain([csv.status.reason.clone()]).collect()
}

/// Whether a Subscription must leave its package to an extension. The one that has begun keeps it, or else the older.
pub fn yields(subscription: &Subscription, to: &ClusterExtension) -> bool {
    let theirs = (to.metadata.finalizers.iter().any(|it| it == FINALIZER), Reverse(&to.metadata.creation_timestamp));
    to.package() == subscription.spec.name
        && !to.hands_over()
        && theirs > (!subscription.status.current_csv.is_empty(), Reverse(&subscription.metadata.creation_timestamp))
}

fn binding_terms(binding: &Binding) -> Vec<String> {
    terms(binding).into_iter().chain(binding.identities()).chain([rights::refers_to(&binding.role_ref.name)]).collect()
}

impl Cluster {
    pub fn start(shared: &Shared) -> Arc<Self> {
        let (cache, managed) = (&shared.cache, |kind| Watch::labelled(kind, MANAGED));
        let cluster = Arc::new(Self {
            csvs: cache.indexed(Watch::labelled(kind::CSV, "!olm.copiedFrom"), csv_terms),
            copies: cache.indexed(Watch::labelled(kind::CSV, labels::COPIED_FROM), |copy: &Copy| {
                vec![copy.source().to_string()]
            }),
            subscriptions: cache.indexed(Watch::all(kind::SUBSCRIPTION), |it: &Subscription| {
                [terms(it), vec![installs(&labels::component(&it.spec.name, &it.metadata.namespace))]].concat()
            }),
            plans: cache.indexed(Watch::all(kind::INSTALL_PLAN), crate::v0::installplan::terms),
            groups: cache.indexed(Watch::all(kind::OPERATOR_GROUP), groups::terms),
            conditions: cache.indexed(Watch::all(kind::OPERATOR_CONDITION), terms),
            extensions: cache.indexed(Watch::all(kind::CLUSTER_EXTENSION), |it: &ClusterExtension| {
                it.labels().remove(OWNER_NAME).into_iter().collect()
            }),
            namespaces: cache.indexed(Watch::all(kind::NAMESPACE), terms),
            crds: cache.indexed(Watch::all(kind::CRD), terms),
            api_services: cache.indexed(Watch::all(kind::API_SERVICE), terms),
            accounts: cache.indexed(Watch::all(kind::SERVICE_ACCOUNT), terms),
            roles: cache.indexed(Watch::all(kind::ROLE), terms),
            cluster_roles: cache.indexed(Watch::all(kind::CLUSTER_ROLE), terms),
            bindings: cache.indexed(Watch::all(kind::ROLE_BINDING), binding_terms),
            cluster_bindings: cache.indexed(Watch::all(kind::CLUSTER_ROLE_BINDING), binding_terms),
            deployments: cache.indexed(managed(kind::DEPLOYMENT), terms),
            services: cache.indexed(managed(kind::SERVICE), terms),
            secrets: cache.indexed(managed(kind::SECRET), terms),
            webhooks: [kind::VALIDATING_WEBHOOK, kind::MUTATING_WEBHOOK]
                .map(|kind| cache.indexed(managed(kind), terms)),
            verified: Default::default(),
        });
        cluster.delete_revived(shared.client.clone());
        crate::metrics::report_operators(cluster.clone());
        cluster
    }

    /// A namespace's one group, or the reason and message for having none to use.
    pub fn group(&self, namespace: &str) -> Result<Arc<OperatorGroup>, (&'static str, String)> {
        match self.groups.within(namespace).as_slice() {
            [only] => Ok(only.clone()),
            [] => Err(("NoOperatorGroup", "no operator group found that is managing this namespace".into())),
            many => Err((
                "TooManyOperatorGroups",
                format!("more than one operator group(s) are managing this namespace count={}", many.len()),
            )),
        }
    }

    pub async fn await_extensions(&self) {
        if self.crds.find("", &kind::CLUSTER_EXTENSION.crd_name()).is_some_and(|it| it.is_established()) {
            self.extensions.wait_synced().await;
        }
    }

    /// The extension that an object's labels name.
    pub fn extension_of(&self, object: &Meta) -> Option<Arc<ClusterExtension>> {
        self.extensions.indexed(object.labels.get(OWNER_NAME)?).pop()
    }

    /// The CSVs that run in a namespace.
    pub fn operators(&self, namespace: &str) -> Vec<Arc<Csv>> {
        self.csvs.within(namespace).into_iter().filter(|csv| !csv.is_copy()).collect()
    }

    pub fn predecessor(&self, csv: &Csv) -> Option<Arc<Csv>> {
        self.operators(&csv.metadata.namespace).into_iter().find(|old| csv.replaces(old))
    }

    /// The CSVs that replace this one, directly or through others, the nearest first.
    pub fn successors(&self, csv: &Csv) -> Vec<Arc<Csv>> {
        let (mut rest, mut found) = (self.operators(&csv.metadata.namespace), Vec::<Arc<Csv>>::new());
        rest.retain(|other| other.metadata.name != csv.metadata.name && !other.metadata.is_deleting());
        found.extend(rest.extract_if(.., |other| other.replaces(csv)));
        let mut visited = 0;
        while let Some(replaced) = found.get(visited).cloned() {
            found.extend(rest.extract_if(.., |other| other.replaces(&replaced)));
            visited += 1;
        }
        found
    }

    /// The Subscription that installs a CSV. A CSV has its Operator's label from the start.
    pub fn subscription_of(&self, csv: &Csv) -> Option<Arc<Subscription>> {
        let Key { namespace, name } = csv.metadata.key();
        let installs = |it: &Arc<Subscription>| {
            it.status.installed_csv == name
                || csv.metadata.labels.contains_key(&labels::component(&it.spec.name, &namespace))
        };
        self.subscriptions.within(&namespace).into_iter().find(installs)
    }

    /// Whether one of the two replaces the other, however many lie between.
    pub fn in_one_chain(&self, a: &Csv, b: &Csv) -> bool {
        let precedes = |a, b: &Csv| self.successors(a).iter().any(|it| it.metadata.uid == b.metadata.uid);
        a.metadata.uid == b.metadata.uid || precedes(a, b) || precedes(b, a)
    }
}

/// What a reconcile of an OLM controller works with.
pub struct Context<Own = ()> {
    cluster: Arc<Cluster>,
    pub client: Client,
    pub recorder: Recorder,
    pub own: Own,
    queue: Arc<Queue>,
}

impl<Own> Deref for Context<Own> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl<Own> Context<Own> {
    pub fn cluster(&self) -> Arc<Cluster> {
        self.cluster.clone()
    }
}

impl<Own: Send + Sync + 'static> Context<Own> {
    /// A controller that waits until the whole cache is in and upstream OLM is known to be absent.
    pub fn controller<F, E>(
        shared: &Shared,
        setup: Setup,
        workers: usize,
        own: Own,
        reconcile: fn(Arc<Self>, Key) -> F,
    ) -> Controller
    where
        F: Future<Output = Result<Requeue, E>> + Send + 'static,
        E: Into<olm_runtime::Failure> + 'static,
    {
        let it = shared.cluster();
        let context = Self {
            cluster: it.clone(),
            client: setup.client,
            recorder: setup.recorder,
            own,
            queue: setup.queue.clone(),
        };
        let controller = Controller::new(setup.queue, workers, context.into(), reconcile).only_while(shared.alone());
        let controller =
            controller.reads(&it.csvs).reads(&it.copies).reads(&it.subscriptions).reads(&it.plans).reads(&it.groups);
        let controller = controller.reads(&it.conditions).reads(&it.namespaces).reads(&it.crds).reads(&it.api_services);
        let controller = controller.reads(&it.accounts).reads(&it.roles).reads(&it.cluster_roles).reads(&it.bindings);
        let controller =
            controller.reads(&it.cluster_bindings).reads(&it.deployments).reads(&it.services).reads(&it.secrets);
        controller.reads(&it.webhooks[0]).reads(&it.webhooks[1])
    }

    /// The controller's own queue.
    pub fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// The client that installs for a group: one with only its ServiceAccount's rights, if it names one.
    pub fn installer(&self, group: &OperatorGroup) -> Client {
        match group.spec.service_account_name.as_str() {
            "" => self.client.clone(),
            account => self.client.impersonating(rbac::account_user(&group.metadata.namespace, account)),
        }
    }
}

/// A mapping for `watches` that can read the cluster.
pub fn keys<T>(shared: &Shared, map: fn(&Cluster, &T) -> Vec<Key>) -> impl Fn(&T) -> Vec<Key> + use<T> {
    let cluster = shared.cluster();
    move |object| map(&cluster, object)
}

/// The key of a controller that works on whole namespaces.
pub fn namespace_of<T: Resource>(object: &T) -> Vec<Key> {
    vec![Key::new(&object.meta().namespace, "")]
}
