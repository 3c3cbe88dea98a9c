//! Labels the components of each installed package, and lists them on its Operator.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use olm_api::{
    Condition, Csv, Key, Kind, Meta, Operator, Resource, Subscription, field, kind, labels,
    operator::{Component, Components, Status},
    selector::{Requirement, Selector},
};
use olm_runtime::{Controller, Requeue, Store, Watch, client::found, manager::Setup};
use serde_json::{Value, json};

use crate::wiring::Wiring;
use crate::{
    Shared,
    cluster::{self, Cluster, index::owned_by, owning_csvs},
};

olm_runtime::options! {
    struct Options("operatorController", "Operator controller") {
        /// How many Operators are reconciled at once.
        "concurrent-operator-syncs" concurrent_syncs: usize = 2,
    }
}

/// An install changes a score of components within this time, which then cost one write.
const SETTLE: Duration = Duration::from_secs(1);

type Lookup = Box<dyn Fn(&str) -> Vec<(Meta, Vec<Condition>)> + Send + Sync>;

struct Own {
    operators: Arc<Store<Operator>>,
    /// Each kind of component, and how to find those under an index term.
    kinds: std::sync::OnceLock<Vec<(Kind, Lookup)>>,
}

type Context = cluster::Context<Arc<Own>>;

fn operators_of(meta: &Meta) -> impl Iterator<Item = Key> + use<> {
    labels::components(meta).into_keys().map(|label| Key::cluster(&label[labels::COMPONENT_PREFIX.len()..]))
}

fn label_of(subscription: &Subscription) -> String {
    labels::component(&subscription.spec.name, &subscription.metadata.namespace)
}

struct Builder {
    controller: Controller,
    cluster: Arc<Cluster>,
    kinds: Vec<(Kind, Lookup)>,
}

impl Builder {
    fn with<T: Resource>(mut self, store: &Arc<Store<T>>, conditions: fn(&T) -> Vec<Condition>) -> Self {
        let (queue, cluster, source) = (self.controller.queue.clone(), self.cluster.clone(), store.clone());
        store.on_change(move |change| {
            for meta in change.old.into_iter().chain(change.new).map(Resource::meta) {
                let csvs = [owning_csvs(meta), cluster.csvs.indexed_keys(&meta.name)].concat();
                let inherited =
                    csvs.iter().filter_map(|key| cluster.csvs.get(key)).flat_map(|csv| operators_of(&csv.metadata));
                operators_of(meta).chain(inherited).for_each(|key| queue.add_after(key, SETTLE));
            }
        });
        let lookup =
            move |term: &str| source.indexed(term).iter().map(|it| (it.meta().clone(), conditions(it))).collect();
        self.kinds.push((store.kind.clone(), Box::new(lookup)));
        Self { controller: self.controller.reads(store), ..self }
    }

    fn plain<T: Resource>(self, store: &Arc<Store<T>>) -> Self {
        self.with(store, |_| Vec::new())
    }
}

fn phase(Csv { status, .. }: &Csv) -> Vec<Condition> {
    let (last_transition_time, last_update_time) =
        (status.last_transition_time.map(Into::into), status.last_update_time.map(Into::into));
    let condition = Condition {
        last_transition_time,
        last_update_time,
        ..Condition::new(field::text(&status.phase), true, field::text(&status.reason), &status.message)
    };
    Vec::from_iter(status.phase.is_some().then_some(condition))
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let (workers, it) = (setup.settings.get::<Options>()?.concurrent_syncs, shared.cluster());
    let own = Arc::new(Own { operators: wiring.stores().watch(Watch::all(kind::OPERATOR)), kinds: Default::default() });
    let config_maps = wiring.stores().config_maps();
    let unlabelled = |it: &Subscription| {
        let label = label_of(it);
        Vec::from_iter(
            (!it.metadata.labels.contains_key(&label)).then(|| Key::cluster(&label[labels::COMPONENT_PREFIX.len()..])),
        )
    };
    let controller = Context::controller(wiring, workers, own.clone(), reconcile).reconciles(&own.operators);
    let controller = controller.watches_when(
        &it.subscriptions,
        |old, new| old.spec.name != new.spec.name || old.metadata.labels != new.metadata.labels,
        unlabelled,
    );
    let builder = Builder { controller, cluster: it.clone(), kinds: Vec::new() }
        .with(&it.csvs, phase)
        .with(&it.subscriptions, |it| it.status.conditions.clone())
        .with(&it.plans, |it| it.status.conditions.clone())
        .with(&it.conditions, |it| it.status.conditions.clone())
        .with(&it.deployments, |it| it.status.conditions.clone())
        .with(&it.api_services, |it| it.status.conditions.clone())
        .with(&it.crds, |it| it.status.conditions.clone().unwrap_or_default());
    let builder =
        builder.plain(&it.services).plain(&it.secrets).plain(&config_maps).plain(&it.accounts).plain(&it.namespaces);
    let builder = builder.plain(&it.roles).plain(&it.bindings).plain(&it.cluster_roles).plain(&it.cluster_bindings);
    own.kinds.get_or_init(|| builder.kinds);
    Ok(builder.controller)
}

async fn set_label(context: &Context, kind: &Kind, object: &Meta, label: &str, wanted: bool) -> Result<()> {
    if object.labels.contains_key(label) != wanted && !object.is_deleting() {
        let patch = json!({"metadata": {"labels": {label: if wanted { "".into() } else { Value::Null }}}});
        found(context.client.patch(kind, &object.key(), &patch).await)?;
    }
    Ok(())
}

/// Most components are labelled by whoever makes them. This labels the rest.
async fn adopt(context: &Context, label: &str) -> Result<()> {
    for subscription in context.subscriptions.of_operator(label) {
        let (namespace, status) = (&subscription.metadata.namespace, &subscription.status);
        set_label(context, &kind::SUBSCRIPTION, &subscription.metadata, label, true).await?;
        if let Some(csv) = context.csvs.find(namespace, field::text(&status.installed_csv)) {
            set_label(context, &kind::CSV, &csv.metadata, label, true).await?;
        }
        for plan in
            context.plans.within(namespace).iter().filter(|it| it.spec.generation <= status.install_plan_generation)
        {
            let latest = status.install_plan_ref.as_ref().is_some_and(|it| it.name == plan.metadata.name);
            set_label(context, &kind::INSTALL_PLAN, &plan.metadata, label, latest).await?;
        }
    }
    for csv in context.csvs.indexed(label).iter().filter(|csv| !csv.metadata.is_deleting() && !csv.is_adopted()) {
        for crd in csv.spec.customresourcedefinitions.owned.iter().filter_map(|it| context.crds.find("", &it.name)) {
            if context.groups.may_claim_crd(csv, &crd) {
                set_label(context, &kind::CRD, &crd.metadata, label, true).await?;
            }
        }
        for (kind, lookup) in context.own.kinds.wait() {
            for (object, _) in [lookup(&csv.metadata.uid), lookup(&owned_by(&kind::CSV, &csv.metadata.key()))].concat()
            {
                set_label(context, kind, &object, label, true).await?;
            }
        }
    }
    Ok(())
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let label = labels::component_of(&key.name);
    let adopted = adopt(&context, &label).await;
    let describe = |kind: &Kind, (Meta { namespace, name, .. }, conditions)| Component {
        kind: kind.kind.to_string(),
        api_version: kind.api_version.to_string(),
        namespace,
        name,
        conditions,
        ..Component::default()
    };
    let mut refs: Vec<_> = context
        .own
        .kinds
        .wait()
        .iter()
        .flat_map(|(kind, lookup)| lookup(&label).into_iter().map(|it| describe(kind, it)))
        .collect();
    refs.sort_by(|a, b| {
        (&a.kind, &a.api_version, &a.namespace, &a.name).cmp(&(&b.kind, &b.api_version, &b.namespace, &b.name))
    });
    if let Some(operator) = context.own.operators.get(&key) {
        let exists = Requirement { key: label, operator: "Exists".into(), values: Vec::new() };
        let components = Some(Components {
            label_selector: Selector { match_expressions: vec![exists], ..Selector::default() },
            refs,
        });
        context.client.set_status(&kind::OPERATOR, &operator, &Status { components }).await?;
    } else if !refs.is_empty() && key.name.split('.').all(olm_api::meta::is_dns_label) {
        context.client.create(&kind::OPERATOR, &json!({"metadata": {"name": key.name}, "spec": {}})).await?;
    }
    adopted.map(|()| Requeue::OnChange)
}
