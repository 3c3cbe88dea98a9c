//! Installs each ClusterExtension: chooses a bundle, records it, and rolls it out phase by phase.
//!
//! What is installed is decided by the record in `state`, never by the status.

mod content;
mod dependencies;
mod helm;
mod objects;
mod removal;
mod resolve;
mod rollout;
mod state;
mod status;
mod watches;

use crate::Shared;
use crate::cluster::{self, keys};
use crate::content::{Bundles, Catalogs, Revisions};
use crate::handover::adoption::Adoption;
use crate::install::{Installer, Wanted};
use crate::wiring::Wiring;
use anyhow::Result;
use olm_api::Conditions;
use olm_api::Key;
use olm_api::Meta;
use olm_api::Resource;
use olm_api::builtin::Crd;
use olm_api::extension::FINALIZER;
use olm_api::{ClusterCatalog, ClusterExtension};
use olm_api::{kind, labels};
use olm_policy::census::Claimant;
use olm_policy::drift::Rollout;
use olm_runtime::Controller;
use olm_runtime::Priority;
use olm_runtime::Requeue;
use olm_runtime::Store;
use olm_runtime::manager::Setup;
use rollout::Pass;
use serde_json::json;
use state::{Revision, State};
use std::collections::BTreeSet;
use std::sync::Arc;

olm_runtime::options! {
    struct Options("clusterExtensionController", "ClusterExtension controller") {
        /// How many ClusterExtensions are reconciled at once.
        "concurrent-clusterextension-syncs" concurrent_syncs: usize = 5,
        /// The helm program that renders charts, with the gate HelmChartSupport.
        "helm-binary" helm_binary: String = "helm".into(),
    }
}

struct Own {
    catalogs: Arc<Catalogs>,
    cluster_catalogs: Arc<Store<ClusterCatalog>>,
    bundles: Arc<Bundles>,
    revisions: Revisions,
    adoption: Adoption,
    solver: dependencies::Solver,
    watches: watches::Watches,
    mirrors: olm_registry::mirrors::Mirrors,
    /// `None` while its gate is off.
    helm: Option<helm::Helm>,
    converts: bool,
}

type Context = cluster::Context<Own>;

/// A failure that lasts until someone changes the spec: its reason, and its message.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Blocked(&'static str, String);

fn invalid(cause: impl std::fmt::Display) -> Blocked {
    Blocked("InvalidConfiguration", format!("invalid ClusterExtension configuration: {cause}"))
}

/// The installer for one revision of an extension, with only its ServiceAccount's rights if it names one.
fn installer(context: &Context, extension: &ClusterExtension, revision: &Revision) -> Installer {
    let claimant = Claimant::of_extension(extension, &revision.name, &revision.version);
    let account = extension.spec.service_account.as_ref().map(|account| account.name.as_str());

    context
        .installers
        .with_account(claimant, account)
        .accepting_loss([extension.metadata.annotation(labels::ACCEPT_DATA_LOSS)])
}

/// The CSV that an extension is to take over, until it has.
fn csv_to_adopt(context: &Context, extension: &ClusterExtension, state: &State) -> Option<String> {
    if state.installed.is_some() {
        return None;
    }
    context.own.adoption.candidate(extension)
}

fn owners<T: Resource>(cluster: &cluster::Cluster, object: &T) -> Vec<Key> {
    Vec::from_iter(cluster.extension_of(object.meta()).map(|it| it.metadata.key()))
}

fn everyone<T>(cluster: &cluster::Cluster, _: &T) -> Vec<Key> {
    cluster.extensions.keys()
}

/// Those that may be waiting for something outside themselves.
fn unsettled<T>(cluster: &cluster::Cluster, _: &T) -> Vec<Key> {
    let is_settled =
        |it: &ClusterExtension| it.status.conditions.find("Progressing").is_some_and(|it| it.reason == "Succeeded");
    cluster.extensions.all().iter().filter(|it| !is_settled(it)).map(|it| it.metadata.key()).collect()
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let (options, it) = (setup.settings.get::<Options>()?, shared.cluster());
    let own = Own {
        catalogs: wiring.catalogs(),
        cluster_catalogs: wiring.cluster_catalogs(),
        bundles: shared.bundles(),
        revisions: wiring.revisions(),
        adoption: wiring.adoption(),
        solver: Default::default(),
        watches: watches::Watches::new(shared),
        mirrors: shared.mirrors().clone(),
        helm: shared
            .gates
            .enabled(crate::HELM)
            .then(|| helm::Helm { program: options.helm_binary, scratch: shared.scratch().into() }),
        converts: shared.gates.enabled(crate::LEGACY_CONVERSION),
    };
    let (heads, catalogs) = (own.revisions.heads.clone(), own.cluster_catalogs.clone());
    let optional = |it: &cluster::Cluster, crd: &Crd| {
        if olm_render::steps::allowed(&crd.spec.names.kind).is_some() { it.extensions.keys() } else { owners(it, crd) }
    };
    let controller = Context::controller(wiring, options.concurrent_syncs, own, reconcile)
        .only_while(shared.upstream_v1_absent())
        .watches_when(
            &it.extensions,
            |old, new| {
                old.spec != new.spec
                    || Meta { resource_version: String::new(), ..old.metadata.clone() }
                        != Meta { resource_version: String::new(), ..new.metadata.clone() }
                    || old.status.install != new.status.install
            },
            |it| vec![it.metadata.key()],
        )
        .watches_when(&it.extensions, |old, new| old.status.install != new.status.install, keys(shared, everyone))
        .watches_when(&heads, |_, _| false, |chunk| Vec::from_iter(state::extension(chunk)))
        .watches_when(
            &catalogs,
            |old, new| old.spec != new.spec || old.metadata.labels != new.metadata.labels,
            keys(shared, everyone),
        )
        .watches_when(&it.csvs, |old, new| old.status.phase != new.status.phase, keys(shared, unsettled))
        .watches_when(
            &it.subscriptions,
            |old, new| old.status.current_csv != new.status.current_csv,
            keys(shared, unsettled),
        )
        .watches_when(&it.namespaces, |_, _| false, keys(shared, unsettled))
        .watches(&it.conditions, keys(shared, owners))
        .watches(&it.crds, keys(shared, optional));
    let queue = controller.queue.clone();
    shared.catalogs().on_change(move |catalog| {
        it.extensions
            .keys()
            .into_iter()
            .filter(|_| catalog.namespace.is_empty())
            .for_each(|key| queue.add(key, Priority::High))
    });
    Ok(controller)
}

/// Writes the objects of a revision, and once all are ready removes those of earlier ones. Returns what it waits for.
async fn roll_out(
    context: &Context,
    extension: &ClusterExtension,
    state: &mut State,
    revision: &Revision,
) -> Result<Option<String>> {
    let record = state.record(context, extension, revision).await?;
    let objects = objects::render(context, extension, revision, &record).await?;
    let items: BTreeSet<_> = objects.iter().map(Wanted::item).collect();
    let digest = olm_render::hash::of_json(&items);

    state.inventory.extend(items.iter().cloned());
    state.save(context, extension).await?;
    context.own.adoption.begin(extension, &state.adopting).await?;

    let pass = match &state.target {
        Some(_) => Pass::NewRevision,
        None if state.completed == digest => Pass::Installed(Rollout::Complete),
        None => Pass::Installed(Rollout::Unfinished),
    };
    let installer = installer(context, extension, revision);
    let waiting = rollout::run(context, extension, &installer, &objects, pass).await?;

    if waiting.is_none() {
        state.inventory = removal::remove_dropped(context, extension, &installer, &state.inventory, items).await?;
        context.own.adoption.finish(extension, &state.adopting).await?;
        state.promote();
    }

    if state.target.is_none() && pass != Pass::Installed(Rollout::Complete) {
        state.completed = digest;

        // Drift is looked for from now on, and some may have crept in already.
        context.queue().add(extension.metadata.key(), Priority::Low);
    }
    state.save(context, extension).await?;

    Ok(waiting)
}

/// Keeps the revision that is wanted, or else the one that is installed, as it should be. Returns what it waits for.
async fn maintain(context: &Context, extension: &ClusterExtension, state: &mut State) -> Result<Option<String>> {
    let Some(revision) = state.current().cloned() else {
        return Ok(None);
    };

    let outcome = roll_out(context, extension, state, &revision).await;
    outcome.map_err(|error| content::about(&revision.name, &revision.version, error))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let Some(it) = context.extensions.get(&key) else {
        context.own.watches.forget(&key);
        context.own.solver.forget(&key);
        return state::abandon(&context, &key).await;
    };
    if it.metadata.is_deleting() {
        return removal::finalize(&context, &it).await;
    }
    if it.hands_over() {
        return Ok(Requeue::OnChange);
    }
    let mut report = status::Report::new(&it);
    match State::load(&context, &it).await {
        Ok(mut state) => {
            let advanced = resolve::advance(&context, &it, &mut state, &mut report).await;
            if !state.is_empty() && !it.metadata.finalizers.iter().any(|it| it == FINALIZER) {
                let finalizers = [&it.metadata.finalizers[..], &[FINALIZER.into()]].concat();
                context
                    .client
                    .patch_seen(&kind::CLUSTER_EXTENSION, &it.metadata, json!({"metadata": {"finalizers": finalizers}}))
                    .await?;
            }
            let maintained = maintain(&context, &it, &mut state).await;
            if maintained.is_ok() && matches!(advanced, Ok(resolve::Advance::Chosen)) && !state.is_empty() {
                state.prune(&context, &it).await?;
            }
            report.conclude(&state, advanced, maintained)?;
        }
        Err(error) => report.unreadable(error)?,
    }
    report.write(&context).await
}
