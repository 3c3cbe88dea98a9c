//! Removes what a deleted CSV owned outside its namespace, where garbage collection cannot follow.

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{Csv, Key, Kind, Meta, Resource, builtin::Partial, kind, labels};
use olm_policy::{census::Claimant, update};
use olm_render::steps;
use olm_runtime::Store;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Context;
use crate::{apply, cluster::index::owned_by, install::Installer};

/// The CSVs that went lately, and when they were deleted. What was being created for one just then can turn up later.
#[derive(Default)]
pub(super) struct Departed(Mutex<HashMap<Key, (Timestamp, Instant)>>);

impl Departed {
    fn note(&self, csv: &Meta) {
        let mut all = self.0.lock();
        all.retain(|_, (_, noted)| noted.elapsed() < Duration::from_secs(600));
        all.extend(csv.deleted_at().map(|deleted| (csv.key(), (deleted, Instant::now()))));
    }

    /// What was created long after the deletion is being restored, ahead of its CSV.
    fn left_behind(&self, csv: &Key, object: &Meta) -> bool {
        let (deleted, created) = (self.0.lock().get(csv).map(|it| it.0), object.created_at());
        deleted.zip(created).is_some_and(|(deleted, created)| created.duration_since(deleted).as_secs() <= 10)
    }
}

fn outside<T: Resource>(store: &Store<T>, csv: &Key) -> Vec<(Kind, Meta)> {
    let owned = store.indexed(&owned_by(&kind::CSV, csv));
    owned
        .iter()
        .filter(|it| it.meta().namespace != csv.namespace)
        .map(|it| (store.kind.clone(), it.meta().clone()))
        .collect()
}

/// What a CSV owns outside its namespace, in the order in which it is to go.
fn belongings(context: &Context, csv: &Key) -> Vec<(Kind, Meta)> {
    let mut roles = outside(&context.cluster_roles, csv);
    roles.sort_by_key(|(_, role)| !context.aggregates(&role.name));
    let [validating, mutating] = context.webhooks.each_ref().map(|store| outside(store, csv));
    let bindings = [outside(&context.bindings, csv), outside(&context.cluster_bindings, csv)].concat();
    [validating, mutating, outside(&context.api_services, csv), bindings, roles].concat()
}

async fn remove_all(installer: &Installer, objects: &[(Kind, Meta)]) -> Result<()> {
    for (kind, object) in objects {
        installer.remove(kind, object).await?;
    }
    Ok(())
}

async fn stop_converting(context: &Context, installer: &Installer, csv: &Csv) -> Result<()> {
    let converts =
        |csv: &Csv, crd: &String| csv.spec.webhookdefinitions.iter().any(|hook| hook.conversion_crds.contains(crd));

    let mut staying = context.operators(&csv.metadata.namespace);
    staying.retain(|other| !other.metadata.is_deleting());

    for name in csv.spec.webhookdefinitions.iter().flat_map(|hook| &hook.conversion_crds) {
        let is_taken_over = csv.is_adopted() || staying.iter().any(|other| converts(other, name));

        if let Some(crd) = context.crds.find("", name).filter(|_| !is_taken_over) {
            installer.stop_converting(&crd).await?;
        }
    }
    Ok(())
}

/// Removes the cluster-scoped objects of kinds that no cache holds. The CSV's labels say which kinds to look for.
async fn remove_unwatched(context: &Context, installer: &Installer, csv: &Csv) -> Result<()> {
    let owner_labels = labels::owned_by(&kind::CSV, &csv.metadata.key());
    let selector: Vec<_> = owner_labels.iter().map(|(label, value)| format!("{label}={value}")).collect();

    let kind_names = csv.metadata.labels.keys().filter_map(|label| label.strip_prefix(steps::SHIPS_PREFIX));

    for shipped in kind_names.filter(|name| steps::is_unwatched(name)).filter_map(steps::allowed) {
        let Some(kind) = context.client.discover(shipped.api_version, shipped.kind).await? else {
            continue;
        };
        for object in context.client.list(&kind, "", &selector.join(",")).await? {
            installer.remove(&kind, &Meta::of(&object)).await?;
        }
    }
    Ok(())
}

/// A Secret or ConfigMap that the next version no longer ships would be collected with this CSV. If it holds an admin's
/// values, it passes to that version instead, so that a rollback finds them.
async fn bequeath_edited_values(context: &Context, installer: &Installer, csv: &Csv) -> Result<()> {
    let Some(heir) = context.successors(csv).pop() else {
        return Ok(());
    };

    let secrets = context.secrets.indexed(&csv.metadata.uid);
    let config_maps = context.own.config_maps.indexed(&csv.metadata.uid);
    let secrets = secrets.iter().map(|secret| (kind::SECRET, &secret.metadata));
    let config_maps = config_maps.iter().map(|map| (kind::CONFIG_MAP, &map.metadata));
    let dropped: Vec<_> =
        secrets.chain(config_maps).filter(|(_, object)| !object.is_owned_by(&heir.metadata)).collect();

    for (kind, cached) in dropped {
        let live: Option<Value> = context.client.get(&kind, &cached.key()).await?;

        if let Some(live) = live.filter(|live| update::has_edited_values(&kind, live)) {
            installer.bequeath(&kind, &Meta::of(&live), &heir.metadata).await?;
        }
    }
    Ok(())
}

async fn finalize(context: &Context, csv: &Csv) -> Result<()> {
    let installer = context.installers.with_daemon_rights(Claimant::of_csv(csv));
    context.own.departed.note(&csv.metadata);

    remove_all(&installer, &belongings(context, &csv.metadata.key())).await?;
    stop_converting(context, &installer, csv).await?;
    remove_unwatched(context, &installer, csv).await?;
    bequeath_edited_values(context, &installer, csv).await?;

    Ok(apply::remove_finalizer(&context.client, &kind::CSV, &csv.metadata, labels::CSV_FINALIZER).await?)
}

pub(super) async fn run(context: &Context, key: &Key) -> Result<()> {
    match context.csvs.get(key) {
        Some(csv) if csv.metadata.finalizers.iter().any(|it| it == labels::CSV_FINALIZER) => {
            finalize(context, &csv).await
        }
        None => {
            let mut left = belongings(context, key);
            // An APIService with nothing behind it breaks discovery.
            left.retain(|(kind, it)| *kind == kind::API_SERVICE || context.own.departed.left_behind(key, it));
            // The cache may not have seen the CSV yet.
            if !left.is_empty() && context.client.get::<Partial>(&kind::CSV, key).await?.is_none() {
                remove_all(&context.installers.with_daemon_rights(Claimant::of_csv_key(key)), &left).await?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
