//! Runs each ClusterServiceVersion: checks what it needs, installs it, watches its health, and retires it.

mod cleanup;
mod health;
mod install;
mod membership;
mod phases;
mod requirements;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use anyhow::Result;
use olm_api::{Csv, Gvk, Key, OperatorGroup, Resource, builtin::Partial, csv::Phase, field, kind, rbac::Role};
use olm_policy::census::Claimant;
use olm_render::group::{CONFLICT, STATIC};
use olm_runtime::{Controller, Requeue, Store, manager::Setup};
use parking_lot::Mutex;
use phases::Progress;

use crate::wiring::Wiring;
use crate::{
    Shared,
    cluster::plans::is_starting,
    cluster::{self, Cluster, keys, owning_csvs},
    install::Installer,
    metrics,
};

olm_runtime::options! {
    struct Options("csvController", "CSV controller") {
        /// How many ClusterServiceVersions are reconciled at once.
        "concurrent-csv-syncs" concurrent_syncs: usize = 5,
    }
}

struct Own {
    /// Held while an API is claimed for a group, so that two groups cannot both get it.
    claiming: tokio::sync::Mutex<()>,
    /// APIs that discovery has shown, until a CRD or APIService changes.
    discovered: Arc<Mutex<HashSet<Gvk>>>,
    /// What was last found wrong with a CSV's pods, and when.
    diagnoses: Mutex<HashMap<Key, (Instant, Option<String>)>>,
    departed: cleanup::Departed,
    /// Those that OLM manages.
    config_maps: Arc<Store<Partial>>,
    mirrors: olm_registry::mirrors::Mirrors,
}

type Context = cluster::Context<Own>;

/// The installer for a CSV, with the rights that its group allows.
fn installer(context: &Context, csv: &Csv, group: &OperatorGroup) -> Installer {
    context.installers.for_group(Claimant::of_csv(csv), group)
}

fn neighbours<T: Resource>(cluster: &Cluster, object: &T) -> Vec<Key> {
    cluster.csvs.keys_within(&object.meta().namespace)
}

fn within(cluster: &Cluster, namespaces: Vec<String>) -> Vec<Key> {
    namespaces.iter().flat_map(|namespace| cluster.csvs.keys_within(namespace)).collect()
}

fn users<T: Resource>(cluster: &Cluster, api: &T) -> Vec<Key> {
    [cluster.csvs.keys_using_api(&api.meta().name), owning_csvs(api.meta())].concat()
}

fn owners<T: Resource>(object: &T) -> Vec<Key> {
    owning_csvs(object.meta())
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let workers = setup.settings.get::<Options>()?.concurrent_syncs;
    let it = shared.cluster();
    let config_maps = wiring.stores().config_maps();
    let own = Own {
        claiming: Default::default(),
        discovered: Default::default(),
        diagnoses: Default::default(),
        departed: Default::default(),
        config_maps: config_maps.clone(),
        mirrors: shared.mirrors().clone(),
    };
    let [crds, services] = [own.discovered.clone(), own.discovered.clone()];
    it.crds.on_change(move |change| {
        if change.new.is_none() {
            crds.lock().clear();
        }
    });
    it.api_services.on_change(move |change| change.old.into_iter().for_each(|_| services.lock().clear()));
    let bound = |it: &Cluster, binding: &_| within(it, it.bound_namespaces(binding));
    let rivals = |it: &Cluster, group: &_| {
        [neighbours(it, group), it.csvs.keys_with_reason(CONFLICT.as_str()), it.csvs.keys_with_reason(STATIC.as_str())]
            .concat()
    };
    Ok(Context::controller(wiring, workers, own, reconcile)
        .reconciles(&it.csvs)
        .watches_when(
            &it.csvs,
            |old, new| {
                old.status.phase != new.status.phase
                    || old.spec != new.spec
                    || old.is_rolled_back() != new.is_rolled_back()
            },
            keys(shared, neighbours),
        )
        .watches(&it.groups, keys(shared, rivals))
        .watches_when(
            &it.subscriptions,
            |old, new| old.spec != new.spec || old.status.installed_csv != new.status.installed_csv,
            keys(shared, neighbours),
        )
        .watches_when(
            &it.plans,
            |old, new| {
                is_starting(old) != is_starting(new)
                    || (new.rolled_back_csv().is_some() && old.status.phase != new.status.phase)
            },
            keys(shared, neighbours),
        )
        .watches(&it.conditions, keys(shared, neighbours))
        .watches(&it.accounts, keys(shared, neighbours))
        .watches(&it.roles, keys(shared, neighbours))
        .watches(&it.cluster_roles, keys(shared, |it, role: &Role| within(it, it.namespaces_using(role))))
        .watches(&it.bindings, keys(shared, bound))
        .watches(&it.cluster_bindings, keys(shared, bound))
        .watches(&it.crds, keys(shared, users))
        .watches(&it.api_services, keys(shared, users))
        .watches(&it.cluster_roles, owners)
        .watches(&it.cluster_bindings, owners)
        .watches(&it.deployments, owners)
        .watches(&it.services, owners)
        .watches(&it.secrets, owners)
        .watches(&it.webhooks[0], owners)
        .watches(&it.webhooks[1], owners))
}

/// Whether the plan that brought a CSV is still creating what the CSV needs.
fn is_arriving(context: &Context, csv: &Csv) -> bool {
    let brings = |plan: &Arc<olm_api::InstallPlan>| {
        is_starting(plan) && plan.status.plan.iter().any(|it| it.resolving == csv.metadata.name)
    };
    csv.status.phase.is_none() && context.plans.within(&csv.metadata.namespace).iter().any(brings)
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let Some(csv) = context.csvs.get(&key).filter(|csv| !csv.metadata.is_deleting()) else {
        context.own.diagnoses.lock().remove(&key);
        context.await_extensions().await;
        return cleanup::run(&context, &key).await.map(|()| Requeue::OnChange);
    };
    if csv.is_copy() || csv.is_adopted() || is_arriving(&context, &csv) {
        return Ok(Requeue::OnChange);
    }
    context.await_extensions().await;
    let group = context.group(&key.namespace);
    if group.as_ref().is_ok_and(|group| group.status.last_updated.is_none()) {
        return Ok(Requeue::OnChange);
    }
    let csv = membership::annotate(&context, csv, group.as_deref().ok()).await?;
    let mut progress = Progress::new(&csv.status);
    match membership::admit(&context, &csv, group).await? {
        Ok(group) => phases::advance(&context, &csv, &group, &mut progress).await?,
        Err(_) if progress.is_retiring() => phases::retire(&context, &csv, &mut progress),
        Err((reason, message)) => progress.enter(Phase::Failed, reason, message),
    }
    let Progress { status, entered, next } = progress;
    // A label may have arrived meanwhile, which changes nothing that was decided here.
    let same = |it: &Arc<Csv>| {
        it.metadata.uid == csv.metadata.uid
            && it.metadata.generation == csv.metadata.generation
            && it.status == csv.status
    };
    if context
        .client
        .set_status(&kind::CSV, &context.csvs.get(&key).filter(same).unwrap_or(csv.clone()), &status)
        .await?
    {
        for change in &entered {
            tracing::info!(v = 2, csv = %key, phase = field::text(&change.phase), reason = field::text(&change.reason), "CSV changed");
            let record = if change.phase == Some(Phase::Failed) {
                olm_runtime::Recorder::warning
            } else {
                olm_runtime::Recorder::normal
            };
            record(&context.recorder, &kind::CSV, &csv.metadata, field::text(&change.reason), &change.message);
            metrics::UPGRADES.add(&[], f64::from(change.phase == Some(Phase::Deleting)));
        }
    }
    match status.phase {
        Some(Phase::Deleting) => context.client.delete(&kind::CSV, &csv.metadata).await?,
        Some(Phase::Succeeded) => drop(context.own.diagnoses.lock().remove(&key)),
        _ => {}
    }
    Ok(next)
}
