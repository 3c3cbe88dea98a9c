//! Labels the components of each installed package, and lists them on its Operator.
//!
//! An Operator is named `<package>.<namespace>`. Its components are the objects that have the label
//! `operators.coreos.com/<that name>`.

mod components;

use std::{sync::Arc, time::Duration};

use olm_api::{
    Csv, InstallPlan, Key, Kind, Meta, Operator, Subscription,
    builtin::Crd,
    kind, labels,
    meta::is_dns_label,
    operator::{Component, Components, Status},
    selector::{self, Requirement, Selector},
};
use olm_policy::subscriptions::progress::is_installing;
use olm_runtime::{Client, Controller, Failure, Requeue, Store, Watch, client::found, manager::Setup};
use serde_json::{Value, json};

use self::components::{ComponentKind, operator_with_label};
use crate::{
    Shared,
    apply::{self, Precondition},
    cluster::{Csvs, Groups, Subscriptions, index::owned_by},
    postponement::Postponements,
    wiring::Wiring,
};

olm_runtime::options! {
    struct Options("operatorController", "Operator controller") {
        /// How many Operators are reconciled at once.
        "concurrent-operator-syncs" concurrent_syncs: usize = 2,
    }
}

/// An install changes its components until the operator runs. The Operator waits for that, but no longer than this.
const INSTALL_WAIT: Duration = Duration::from_secs(10);

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    operators: Arc<Store<Operator>>,
    subscriptions: Subscriptions,
    plans: Arc<Store<InstallPlan>>,
    csvs: Csvs,
    groups: Groups,
    crds: Arc<Store<Crd>>,
    component_kinds: Vec<ComponentKind>,
    postponements: Postponements,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        operators: stores.watch(Watch::all(kind::OPERATOR)),
        subscriptions: stores.subscriptions(),
        plans: stores.plans(),
        csvs: stores.csvs(),
        groups: stores.groups(),
        crds: stores.crds(),
        component_kinds: components::watch_all_kinds(stores, wiring.queue()),
        postponements: Postponements::new(INSTALL_WAIT),
    });

    let controller = wiring
        .controller(options.concurrent_syncs, context.clone(), reconcile)
        .reconciles(&context.operators)
        .watches_when(&context.subscriptions, may_need_label, operator_if_unlabelled);
    Ok(controller)
}

fn may_need_label(old: &Subscription, new: &Subscription) -> bool {
    old.spec.name != new.spec.name || old.metadata.labels != new.metadata.labels
}

/// An Operator begins with a Subscription, which has no label yet that would lead to it.
fn operator_if_unlabelled(subscription: &Subscription) -> Vec<Key> {
    let label = labels::component(&subscription.spec.name, &subscription.metadata.namespace);

    if subscription.metadata.labels.contains_key(&label) { Vec::new() } else { vec![operator_with_label(&label)] }
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let label = labels::component_of(&key.name);

    // The components that have their label are listed, even if another could not be labelled.
    let labelled = label_components(&context, &label).await;

    let is_changing = context.subscriptions.of_operator(&label).iter().any(|subscription| is_installing(subscription));
    if is_changing
        && labelled.is_ok()
        && let Some(time_left) = context.postponements.postpone(&key)
    {
        return Ok(Requeue::After(time_left));
    }

    context.postponements.forget(&key);
    write_operator(&context, &key, label).await?;

    labelled?;
    Ok(Requeue::OnChange)
}

async fn write_operator(context: &Context, key: &Key, label: String) -> Result<(), Failure> {
    let refs = list_components(context, &label);

    // A label may hold what a name may not.
    let is_wanted = !refs.is_empty() && key.name.split('.').all(is_dns_label);
    if is_wanted && context.operators.get(key).is_none() {
        context.client.create(&kind::OPERATOR, &json!({"metadata": {"name": key.name}, "spec": {}})).await?;
    }

    // The answer to a write enters the cache at once, so this finds an Operator that was created just now.
    let Some(operator) = context.operators.get(key) else {
        return Ok(());
    };

    let has_label = Requirement { key: label, operator: selector::Operator::Exists, values: Vec::new() };
    let label_selector = Selector { match_expressions: vec![has_label], ..Selector::default() };
    let status = Status { components: Some(Components { label_selector, refs }) };

    context.client.set_status(&kind::OPERATOR, &operator, &status).await?;
    Ok(())
}

/// The components in a fixed order, so that the same ones give the same status.
fn list_components(context: &Context, label: &str) -> Vec<Component> {
    fn sort_key(component: &Component) -> [&str; 4] {
        [&component.kind, &component.api_version, &component.namespace, &component.name]
    }

    let mut components: Vec<_> = context.component_kinds.iter().flat_map(|kind| kind.components(label)).collect();
    components.sort_by(|first, second| sort_key(first).cmp(&sort_key(second)));
    components
}

/// Most components are labelled by whoever makes them. This labels the rest.
async fn label_components(context: &Context, label: &str) -> Result<(), Failure> {
    for subscription in context.subscriptions.of_operator(label) {
        label_subscription(context, &subscription, label).await?;
    }

    for csv in context.csvs.indexed(label) {
        if !csv.metadata.is_deleting() && !csv.is_adopted() {
            label_owned_objects(context, &csv, label).await?;
        }
    }
    Ok(())
}

/// Labels a Subscription, its installed CSV, and its latest plan alone.
async fn label_subscription(context: &Context, subscription: &Subscription, label: &str) -> Result<(), Failure> {
    let namespace = &subscription.metadata.namespace;
    let status = &subscription.status;

    add_label(context, &kind::SUBSCRIPTION, &subscription.metadata, label).await?;

    if let Some(name) = &status.installed_csv
        && let Some(csv) = context.csvs.find(namespace, name)
    {
        add_label(context, &kind::CSV, &csv.metadata, label).await?;
    }

    for plan in context.plans.within(namespace) {
        // The Subscription's status has yet to name a plan that was made just now.
        if plan.spec.generation > status.install_plan_generation {
            continue;
        }

        if status.install_plan_ref.as_ref().is_some_and(|latest| latest.name == plan.metadata.name) {
            add_label(context, &kind::INSTALL_PLAN, &plan.metadata, label).await?;
        } else {
            remove_label(context, &kind::INSTALL_PLAN, &plan.metadata, label).await?;
        }
    }
    Ok(())
}

/// Labels a CSV's CRDs, and whatever it owns by reference or by label.
async fn label_owned_objects(context: &Context, csv: &Csv, label: &str) -> Result<(), Failure> {
    for definition in &csv.spec.customresourcedefinitions.owned {
        if let Some(crd) = context.crds.find("", &definition.name)
            && context.groups.may_claim_crd(csv, &crd)
        {
            add_label(context, &kind::CRD, &crd.metadata, label).await?;
        }
    }

    let owner_labels = owned_by(&kind::CSV, &csv.metadata.key());
    for component_kind in &context.component_kinds {
        let mut owned = component_kind.find(&csv.metadata.uid);
        owned.extend(component_kind.find(&owner_labels));

        for object in owned {
            add_label(context, &component_kind.kind, &object.metadata, label).await?;
        }
    }
    Ok(())
}

async fn add_label(context: &Context, kind: &Kind, object: &Meta, label: &str) -> Result<(), Failure> {
    if object.labels.contains_key(label) {
        return Ok(());
    }
    patch_labels(context, kind, object, json!({label: ""})).await
}

async fn remove_label(context: &Context, kind: &Kind, object: &Meta, label: &str) -> Result<(), Failure> {
    if !object.labels.contains_key(label) {
        return Ok(());
    }
    patch_labels(context, kind, object, json!({label: null})).await
}

async fn patch_labels(context: &Context, kind: &Kind, object: &Meta, labels: Value) -> Result<(), Failure> {
    if !object.is_deleting() {
        let patch = json!({"metadata": {"labels": labels}});
        found(apply::amend(&context.client, kind, object, patch, Precondition::None).await)?;
    }
    Ok(())
}
