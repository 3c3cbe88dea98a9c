//! Keeps a record of the bundles of each Subscription that may need them again, and repairs drift from that record.

mod repair;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use olm_api::{Json, Key, Meta, Resource, Subscription, builtin::Partial, field, json, kind, labels};
use olm_catalog::{Content, document, property};
use olm_render::steps;
use olm_runtime::{Controller, GoDuration, Requeue, manager::Setup};
use serde_json::{Value, json};

use self::repair::Settled;
use crate::wiring::Wiring;
use crate::{
    Shared,
    cluster::{self, Cluster, keys},
    content::{
        Catalogs, Completeness, Fetching, Manifests, Pointer, Revisions, Unavailable, content_id, owning_subscription,
        subscription_owner,
    },
    install::StepObjects,
};

olm_runtime::options! {
    struct Options("revisionController", "Revision controller") {
        /// How many Subscriptions have their bundles recorded or repaired at once.
        "concurrent-revision-syncs" concurrent_syncs: usize = 2,
        /// How often drift is looked for in objects of kinds that the daemon does not watch.
        "drift-check-period" drift_check_period: GoDuration = GoDuration::secs(300),
    }
}

struct Own {
    catalogs: Arc<Catalogs>,
    revisions: Revisions,
    manifests: Manifests,
    objects: StepObjects,
    drift_period: Duration,
}

type Context = cluster::Context<Own>;

fn is_recorded(it: &Subscription) -> bool {
    it.spec.rolls_back() || it.spec.repairs_drift() || it.rejected_csvs().next().is_some()
}

fn concerned<T: Resource>(cluster: &Cluster, object: &T) -> Vec<Key> {
    let meta = object.meta();
    let namespace = Some(meta.label(labels::OWNER_NAMESPACE)).filter(|it| !it.is_empty()).unwrap_or(&meta.namespace);
    let own = |it: &&Arc<Subscription>| {
        is_recorded(it) && meta.labels.contains_key(&labels::component(&it.spec.name, namespace))
    };
    cluster.subscriptions.within(namespace).iter().filter(own).map(|it| it.metadata.key()).collect()
}

/// An account that an admin made has no label that leads to the operators which use it.
fn neighbours(cluster: &Cluster, account: &Partial) -> Vec<Key> {
    cluster.subscriptions.keys_within(&account.metadata.namespace)
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let options: Options = setup.settings.get()?;
    let it = shared.cluster();
    let own = Own {
        catalogs: wiring.catalogs(),
        revisions: wiring.revisions(),
        manifests: wiring.manifests(),
        objects: wiring.step_objects(),
        drift_period: options.drift_check_period.0.max(Duration::from_secs(1)),
    };
    let config_maps = wiring.stores().config_maps();
    let heads = own.revisions.heads.clone();
    Ok(Context::controller(wiring, options.concurrent_syncs, own, reconcile)
        .reconciles(&it.subscriptions)
        .watches(&heads, |chunk| Vec::from_iter(owning_subscription(chunk)))
        .watches(&it.csvs, keys(shared, concerned))
        .watches(&it.plans, keys(shared, concerned))
        .watches(&it.accounts, keys(shared, concerned))
        .watches_when(&it.accounts, |_, _| false, keys(shared, neighbours))
        .watches(&it.roles, keys(shared, concerned))
        .watches(&it.bindings, keys(shared, concerned))
        .watches(&it.cluster_roles, keys(shared, concerned))
        .watches(&it.cluster_bindings, keys(shared, concerned))
        .watches(&it.services, keys(shared, concerned))
        .watches(&it.secrets, keys(shared, concerned))
        .watches(&config_maps, keys(shared, concerned)))
}

/// A bundle's manifests, from the plan that installed it or else from the catalog.
async fn find(context: &Context, it: &Subscription, name: &str) -> Result<Vec<Value>, Unavailable> {
    let key = it.metadata.key();
    let mut plans = context.plans.within(&key.namespace);
    plans.retain(|plan| plan.rolled_back_csv().is_none() && plan.status.plan.iter().any(|step| step.resolving == name));
    let steps = plans.iter().max_by_key(|plan| plan.spec.generation).into_iter().flat_map(|plan| &plan.status.plan);
    let steps = steps
        .filter(|step| step.resolving == name && !["Subscription", "Secret"].contains(&step.resource.kind.as_str()));
    let budget = olm_catalog::budget::Budget::plan();
    let inline: Vec<_> = steps
        .filter_map(|step| {
            document::all_within(&budget, name, step.resource.manifest.as_bytes()).ok()?.into_iter().next()
        })
        .collect();
    budget.check().map_err(anyhow::Error::from)?;
    // What upstream unpacked is deleted once its plan is complete.
    let pointer = match inline.first().filter(|first| first["kind"] != *kind::CONFIG_MAP.kind) {
        Some(first) if first.text("/catalogSourceName").is_empty() => return Ok(inline),
        Some(first) => json::decode(first).map_err(anyhow::Error::from)?,
        None => {
            let state = context.own.catalogs.state(&it.spec.catalog());
            let waiting = || {
                Unavailable::Later(
                    if state.is_loading() && context.own.catalogs.sources.get(&it.spec.catalog()).is_some() {
                        Fetching::Since(Instant::now())
                    } else {
                        Fetching::Failed("no catalog".into())
                    },
                )
            };
            let catalog = &state.loaded.as_ref().ok_or_else(waiting)?.catalog;
            let bundle = catalog
                .packages
                .get(&it.spec.name)
                .and_then(|package| package.bundle(name))
                .context("it has left the catalog")?;
            let digest = tokio::task::block_in_place(|| catalog.content(bundle))
                .ok()
                .filter(|_| bundle.image.is_empty())
                .map(|it| content_id(&it))
                .unwrap_or_default();
            let (image, package, properties) =
                (bundle.image.clone(), bundle.package.clone(), property::annotation(&bundle.properties));
            Pointer { image, package, digest, properties, ..Pointer::new(&it.spec.catalog()) }
        }
    };
    let mut manifests = context.own.manifests.bundle(&key, &pointer, name).await?.content.manifests();
    steps::stamp(&mut manifests[0], &pointer.replaces, &pointer.properties);
    Ok(manifests)
}

/// Where the bundle is nowhere to be had, the CSV that runs still gives its Deployments, webhooks and rights.
async fn record(context: &Context, it: &Subscription, name: &str) -> Result<Requeue> {
    let (owner, revisions) = (subscription_owner(&it.metadata.key()), &context.own.revisions);
    let (manifests, completeness) =
        match (find(context, it, name).await, context.csvs.find(&it.metadata.namespace, name)) {
            (Ok(manifests), _) => (manifests, Completeness::Whole),
            (Err(Unavailable::Later(Fetching::Since(_))), _) => return Ok(Requeue::WithBackoff),
            (Err(_), Some(csv)) if !revisions.has(&owner, name) => {
                let metadata =
                    Meta { name: name.into(), annotations: csv.metadata.annotations.clone(), ..Meta::default() };
                (vec![olm_render::object(&kind::CSV, metadata, json!({"spec": csv.spec}))], Completeness::Partial)
            }
            (Err(_), _) => return Ok(Requeue::WithBackoff),
        };
    revisions.save(&context.client, &owner, name, &json!({"manifests": manifests}), completeness).await?;
    Ok(Requeue::OnChange)
}

async fn repair_drift(context: &Context, subscription: &Subscription) -> Result<()> {
    let Some(operator) = Settled::of(context, subscription) else {
        return Ok(());
    };
    let records = subscription_owner(&subscription.metadata.key());

    match context.own.revisions.content(&records, &operator.csv.metadata.name).await? {
        Some(content) => operator.repair(context, &content, |_| true).await,
        None => Ok(()),
    }
}

/// An operator cannot run without its ServiceAccounts, so those are made again even where drift is ignored.
async fn restore_accounts(context: &Context, subscription: &Subscription) -> Result<Requeue> {
    let Some(operator) = Settled::of(context, subscription) else {
        return Ok(Requeue::OnChange);
    };
    let missing = operator.missing_accounts(context);
    if missing.is_empty() {
        return Ok(Requeue::OnChange);
    }

    let bundle = match find(context, subscription, &operator.csv.metadata.name).await {
        Ok(manifests) => Content::new(manifests).ok(),
        Err(Unavailable::Later(Fetching::Since(_))) => return Ok(Requeue::WithBackoff),
        Err(_) => None,
    };
    // Without the bundle, the CSV still names the accounts that its permissions are for.
    let content = bundle.unwrap_or_else(|| Content { csv: (*operator.csv).clone(), objects: Vec::new() });

    let is_missing_account = |manifest: &Value| {
        manifest["kind"] == *kind::SERVICE_ACCOUNT.kind && missing.contains(&manifest.text("/metadata/name"))
    };
    operator.repair(context, &content, is_missing_account).await?;
    Ok(Requeue::OnChange)
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let (owner, revisions) = (subscription_owner(&key), &context.own.revisions);
    let Some(it) = context.subscriptions.get(&key) else { return revisions.abandon(&context.client, &owner).await };
    if !is_recorded(&it) {
        revisions.prune(&context.client, &owner, &[]).await?;
        return restore_accounts(&context, &it).await;
    }
    // As after a restore, when the status has yet to be found again.
    let Some(installed) = context.csvs.find(&key.namespace, field::text(&it.status.installed_csv)) else {
        return Ok(Requeue::OnChange);
    };
    let goes_back = it.rejected_csvs().any(|name| *name == installed.metadata.name) && it.status.previous_csv.is_some();
    let mut next = Requeue::OnChange;
    for name in
        [installed.metadata.name.as_str()].into_iter().chain(goes_back.then_some(field::text(&installed.spec.replaces)))
    {
        if !revisions.is_whole(&owner, name) && record(&context, &it, name).await? == Requeue::WithBackoff {
            next = Requeue::WithBackoff;
        }
    }
    revisions
        .prune(
            &context.client,
            &owner,
            &[&installed.metadata.name, field::text(&installed.spec.replaces), field::text(&it.status.current_csv)],
        )
        .await?;
    if it.spec.repairs_drift() {
        repair_drift(&context, &it).await?;
        context.queue().add_after(key, context.own.drift_period);
    } else if restore_accounts(&context, &it).await? == Requeue::WithBackoff {
        next = Requeue::WithBackoff;
    }
    Ok(next)
}
