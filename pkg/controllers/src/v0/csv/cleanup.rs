//! Removes what a deleted CSV owned outside its namespace, where garbage collection cannot follow.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{Csv, Key, Kind, Meta, Resource, builtin::Partial, kind, labels};
use olm_policy::{census::Claimant, update};
use olm_render::steps;
use olm_runtime::Store;
use parking_lot::Mutex;
use serde_json::Value;

use super::Context;
use crate::{apply, cluster::index::owned_by, install::Installer};

/// How long a deleted CSV is remembered, at least.
const DEPARTURE_MEMORY: Duration = Duration::from_secs(600);
/// An object that was created within this many seconds of its CSV's deletion was on its way by then.
const IN_FLIGHT_SECONDS: i64 = 10;

/// The CSVs that were deleted lately. An object that was being created for one just then can turn up later.
#[derive(Default)]
pub(super) struct Departed(Mutex<HashMap<Key, Departure>>);

struct Departure {
    deleted_at: Timestamp,
    noted_at: Instant,
}

impl Departed {
    fn note(&self, csv: &Meta) {
        let mut departures = self.0.lock();
        departures.retain(|_, departure| departure.noted_at.elapsed() < DEPARTURE_MEMORY);

        if let Some(deleted_at) = csv.deleted_at() {
            departures.insert(csv.key(), Departure { deleted_at, noted_at: Instant::now() });
        }
    }

    /// An object that was created long after the deletion is no leftover. It is being restored, ahead of its CSV.
    fn left_behind(&self, csv: &Key, object: &Meta) -> bool {
        let departures = self.0.lock();

        match (departures.get(csv), object.created_at()) {
            (Some(departure), Some(created_at)) => {
                created_at.duration_since(departure.deleted_at).as_secs() <= IN_FLIGHT_SECONDS
            }
            _ => false,
        }
    }
}

/// An object that belongs to a CSV.
struct Owned {
    kind: Kind,
    metadata: Meta,
}

impl Owned {
    fn all<T: Resource>(store: &Store<T>, index_key: &str) -> Vec<Self> {
        let objects = store.indexed(index_key);
        objects.iter().map(|object| Self { kind: store.kind.clone(), metadata: object.meta().clone() }).collect()
    }
}

/// Cleans up after a CSV that is being deleted, or is gone.
pub(super) async fn run(context: &Context, key: &Key) -> Result<()> {
    let Some(csv) = context.csvs.get(key) else {
        return remove_leftovers(context, key).await;
    };

    if csv.metadata.finalizers.iter().any(|finalizer| finalizer == labels::CSV_FINALIZER) {
        finalize(context, &csv).await?;
    }
    Ok(())
}

async fn finalize(context: &Context, csv: &Csv) -> Result<()> {
    let installer = context.installers.with_daemon_rights(Claimant::of_csv(csv));
    context.departed.note(&csv.metadata);

    remove_all(&installer, &owned_outside_namespace(context, &csv.metadata.key())).await?;
    stop_converting(context, &installer, csv).await?;
    remove_unwatched(context, &installer, csv).await?;
    bequeath_edited_values(context, &installer, csv).await?;

    apply::remove_finalizer(&context.client, &kind::CSV, &csv.metadata, labels::CSV_FINALIZER).await?;
    Ok(())
}

/// Removes what turned up after its CSV had gone.
async fn remove_leftovers(context: &Context, csv: &Key) -> Result<()> {
    // An APIService goes whenever it was made, since one with nothing behind it breaks discovery.
    let mut leftovers = owned_outside_namespace(context, csv);
    leftovers.retain(|object| object.kind == kind::API_SERVICE || context.departed.left_behind(csv, &object.metadata));
    if leftovers.is_empty() {
        return Ok(());
    }

    // The cache may not have seen the CSV yet.
    if context.client.get::<Partial>(&kind::CSV, csv).await?.is_some() {
        return Ok(());
    }

    let installer = context.installers.with_daemon_rights(Claimant::of_csv_key(csv));
    remove_all(&installer, &leftovers).await
}

/// What a CSV owns outside its namespace, in the order in which it is to go.
fn owned_outside_namespace(context: &Context, csv: &Key) -> Vec<Owned> {
    let rbac = &context.rbac;
    let owner = owned_by(&kind::CSV, csv);

    let mut objects = Owned::all(&context.validating_webhooks, &owner);
    objects.extend(Owned::all(&context.mutating_webhooks, &owner));
    objects.extend(Owned::all(&context.api_services, &owner));
    objects.extend(Owned::all(&rbac.bindings, &owner));
    objects.extend(Owned::all(&rbac.cluster_bindings, &owner));

    // A role that aggregates others goes before them. `Rbac::aggregates` says why.
    let mut roles = Owned::all(&rbac.cluster_roles, &owner);
    roles.sort_by_key(|role| !rbac.aggregates(&role.metadata.name));
    objects.extend(roles);

    objects.retain(|object| object.metadata.namespace != csv.namespace);
    objects
}

async fn remove_all(installer: &Installer, objects: &[Owned]) -> Result<()> {
    for object in objects {
        installer.remove(&object.kind, &object.metadata).await?;
    }
    Ok(())
}

/// Takes the CSV's conversion webhook off each CRD that no other version or extension goes on converting.
async fn stop_converting(context: &Context, installer: &Installer, csv: &Csv) -> Result<()> {
    if csv.is_adopted() {
        return Ok(());
    }

    let mut staying = context.csvs.operators(&csv.metadata.namespace);
    staying.retain(|other| !other.metadata.is_deleting());

    for name in csv.spec.converted_crds() {
        let is_taken_over = staying.iter().any(|other| other.spec.converted_crds().any(|converted| converted == name));

        if !is_taken_over && let Some(crd) = context.crds.find("", name) {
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
///
/// With no next version, it stays without an owner if an extension runs in the namespace. The operator may have been
/// migrated to that extension, or may have shared the object with it.
async fn bequeath_edited_values(context: &Context, installer: &Installer, csv: &Csv) -> Result<()> {
    let heir = context.csvs.successors(csv).pop();

    context.extensions.wait_if_served().await;
    let extensions = context.extensions.all();
    let is_beside_extension = extensions.iter().any(|extension| extension.spec.namespace == csv.metadata.namespace);
    if heir.is_none() && !is_beside_extension {
        return Ok(());
    }

    let mut dropped = Owned::all(&context.secrets, &csv.metadata.uid);
    dropped.extend(Owned::all(&context.config_maps, &csv.metadata.uid));
    if let Some(heir) = &heir {
        dropped.retain(|object| !object.metadata.is_owned_by(&heir.metadata));
    }

    for Owned { kind, metadata } in dropped {
        let live: Option<Value> = context.client.get(&kind, &metadata.key()).await?;

        if let Some(live) = live
            && update::has_edited_values(&kind, &live)
        {
            match &heir {
                Some(heir) => installer.bequeath(&kind, &Meta::of(&live), &heir.metadata).await?,
                None => installer.orphan(&kind, &Meta::of(&live), &csv.metadata).await?,
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_on_its_way_at_the_deletion_is_left_behind() {
        let at = |second| Some(Timestamp::from_second(second).unwrap().into());
        let csv = Meta { name: "etcd.v1".into(), deletion_timestamp: at(100), ..Meta::default() };
        let departed = Departed::default();
        departed.note(&csv);

        for (created, is_left_behind) in [(50, true), (110, true), (111, false)] {
            let object = Meta { creation_timestamp: at(created), ..Meta::default() };

            assert_eq!(departed.left_behind(&csv.key(), &object), is_left_behind, "created at {created}");
            assert!(!departed.left_behind(&Key::cluster("another"), &object));
        }
    }
}
