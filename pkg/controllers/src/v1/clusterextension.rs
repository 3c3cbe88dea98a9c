//! Installs each ClusterExtension: chooses a bundle, records it, and rolls it out phase by phase.
//!
//! A reconcile has three steps. [`resolve`] decides which revision the extension should have, [`revision`] makes the
//! cluster match it, and [`report`] then says how both went. What is installed is decided by the state that
//! [`records`] keeps, never by the status.

mod chart;
mod dependencies;
mod dependents;
mod gate;
mod health;
mod helm_release;
mod holds;
mod hooks;
mod namespace;
mod objects;
mod preflight;
mod records;
mod removal;
mod report;
mod resolve;
mod revision;
mod rollout;
mod sources;
mod target;
mod triggers;
mod watches;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use olm_api::{
    ClusterCatalog, ClusterExtension, Key, OperatorCondition,
    builtin::{Crd, Deployment, Partial, Whole},
    extension::{FINALIZER, Reason},
    kind, labels,
};
use olm_policy::{
    census::Claimant,
    extension::{
        attempt::{Attempt, Setback},
        state::{Revision, State},
        status,
    },
};
use olm_registry::mirrors::Mirrors;
use olm_runtime::{Client, Controller, Failure, GoDuration, Priority, Queue, Recorder, Requeue, Store, manager::Setup};
use serde_json::json;

use self::{
    chart::Charts,
    records::StoredState,
    removal::{Progress, Uninstalls},
    report::as_setback,
    resolve::Advance,
    watches::Watches,
};
use crate::{
    Shared,
    cluster::{Config, Csvs, Extensions, Rbac},
    content::{Bundles, Catalogs, ChartRepositories, Revisions, helm::Helm},
    diagnosis::Diagnoses,
    handover::adoption::Adoption,
    install::{Installer, Installers},
    metrics,
    notary::Notary,
    wiring::Wiring,
};

olm_runtime::options! {
    struct Options("clusterExtensionController", "ClusterExtension controller") {
        /// How many ClusterExtensions are reconciled at once.
        "concurrent-clusterextension-syncs" concurrent_syncs: usize = 5,
        /// How long a chart's hook may run, unless its extension sets progressDeadlineMinutes.
        "hook-timeout" hook_timeout: GoDuration = GoDuration::secs(300),
        /// The helm program that renders charts.
        "helm-binary" helm_binary: String = "helm".into(),
    }
}

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    queue: Arc<Queue>,
    installers: Installers,
    adoption: Adoption,
    notary: Notary,

    extensions: Extensions,
    cluster_catalogs: Arc<Store<ClusterCatalog>>,
    csvs: Csvs,
    conditions: Arc<Store<OperatorCondition>>,
    namespaces: Arc<Store<Partial>>,
    accounts: Arc<Store<Partial>>,
    crds: Arc<Store<Crd>>,
    deployments: Arc<Store<Deployment>>,
    secrets: Arc<Store<Whole>>,
    rbac: Rbac,
    config: Config,
    watches: Watches,
    uninstalls: Uninstalls,
    comparisons: holds::Comparisons,
    diagnoses: Diagnoses,
    hook_waits: hooks::Waits,
    hook_timeout: Duration,

    catalogs: Arc<Catalogs>,
    bundles: Arc<Bundles>,
    repositories: Arc<ChartRepositories>,
    revisions: Revisions,
    solver: dependencies::Solver,
    askers: dependencies::Askers,

    mirrors: Mirrors,
    /// `None` while its feature gate is off.
    helm: Option<Arc<Helm>>,
    charts: Charts,
    converts_legacy_manifests: bool,
    /// When this process began.
    started: Timestamp,
}

impl Context {
    /// The installer for one revision of an extension, with only its ServiceAccount's rights if it names one.
    fn installer(&self, extension: &ClusterExtension, revision: &Revision) -> Installer {
        let claimant = Claimant::of_extension(extension, &revision.name, &revision.version);
        let account = extension.spec.service_account.as_ref().map(|account| account.name.as_str());
        let accepted_loss = extension.metadata.annotation(labels::ACCEPT_DATA_LOSS);

        self.installers.with_account(claimant, account).accepting_loss([accepted_loss])
    }

    /// The name of the CSV that an extension is to take over, until it has.
    fn csv_to_adopt(&self, extension: &ClusterExtension, state: &State) -> Option<String> {
        if state.installed.is_some() {
            return None;
        }
        self.adoption.candidate(extension)
    }
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let subscriptions = stores.subscriptions();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        queue: wiring.queue(),
        installers: wiring.installers(),
        adoption: wiring.adoption(),
        notary: wiring.notary(),

        extensions: stores.extensions(),
        cluster_catalogs: wiring.cluster_catalogs(),
        csvs: stores.csvs(),
        conditions: stores.conditions(),
        namespaces: stores.namespaces(),
        accounts: stores.accounts(),
        crds: stores.crds(),
        deployments: stores.deployments(),
        secrets: stores.secrets(),
        rbac: stores.rbac(),
        config: stores.config(),
        watches: Watches::new(shared.cache.clone(), stores.extensions(), wiring.queue()),
        uninstalls: Uninstalls::default(),
        comparisons: holds::Comparisons::default(),
        diagnoses: Diagnoses::default(),
        hook_waits: hooks::Waits::new(shared.cache.clone(), wiring.queue()),
        hook_timeout: options.hook_timeout.0,

        catalogs: wiring.catalogs(),
        bundles: shared.bundles(),
        repositories: shared.charts(),
        revisions: wiring.revisions(),
        solver: dependencies::Solver::default(),
        askers: dependencies::Askers::default(),

        mirrors: shared.mirrors().clone(),
        helm: shared.helm(),
        charts: Charts::new(shared.cache.clone(), wiring.queue()),
        converts_legacy_manifests: shared.gates.enabled(crate::LEGACY_CONVERSION),
        started: Timestamp::now(),
    });
    metrics::report_extensions(context.extensions.clone(), shared.upstream_v1_absent());
    metrics::report_cluster_catalogs(
        context.cluster_catalogs.clone(),
        context.catalogs.clone(),
        shared.upstream_v1_absent(),
    );

    let controller =
        wiring.controller(options.concurrent_syncs, context.clone(), reconcile).only_while(shared.upstream_v1_absent());
    Ok(triggers::add(controller, &context, &subscriptions))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let Some(extension) = context.extensions.get(&key) else {
        context.watches.forget(&key);
        context.solver.forget(&key);
        context.askers.forget(&key);
        context.charts.forget(&key);
        context.repositories.forget(&key);
        context.uninstalls.forget(&key);
        context.comparisons.forget(&key);
        context.diagnoses.forget(&key);
        context.hook_waits.forget(&key);
        return Ok(records::abandon(&context, &key).await?);
    };

    if extension.hands_over_to_helm() {
        return hand_over_to_helm(&context, &extension).await;
    }
    if extension.metadata.is_deleting() {
        return uninstall(&context, &extension).await;
    }
    if extension.hands_over() {
        return Ok(Requeue::OnChange);
    }

    let mut stored = match StoredState::load(&context, &extension).await {
        Ok(stored) => stored,
        Err(error) => {
            let report = status::report_unreadable(&extension, &as_setback(error)?, Timestamp::now());
            return report::write(&context, &extension, report).await;
        }
    };

    let standing = stored.stored_standing();
    let attempt = converge(&context, &extension, &mut stored).await?;

    // The bundle was chosen before that rollout or trial ended. To report now would show the extension as ready on
    // its way to a later version, so the next reconcile reports.
    if stored.stored_standing() != standing {
        context.queue.add(key, Priority::High);
        return Ok(Requeue::OnChange);
    }

    let report = status::report(&extension, &stored.state, &attempt, Timestamp::now());
    report::write(&context, &extension, report).await
}

/// An extension that is deleted meanwhile is let go only once Helm has its objects, so that none of them is removed.
async fn hand_over_to_helm(context: &Context, extension: &ClusterExtension) -> Result<Requeue, Failure> {
    let outcome = match Box::pin(helm_release::give_back(context, extension)).await {
        Ok(()) if extension.metadata.is_deleting() => return uninstall(context, extension).await,
        Ok(()) => Setback::new(Reason::HandedOver, "Helm has the release, so deleting this extension removes nothing"),
        Err(error) => as_setback(error)?,
    };

    report::write(context, extension, status::report_handover(extension, &outcome, Timestamp::now())).await
}

async fn uninstall(context: &Context, extension: &ClusterExtension) -> Result<Requeue, Failure> {
    let setback = match removal::finalize(context, extension).await {
        Ok(Progress::Done) => return Ok(Requeue::OnChange),
        Ok(Progress::WaitingFor(what)) => Setback::new(Reason::Removing, what),
        Err(error) => as_setback(error)?,
    };

    report::write(context, extension, status::report_removal(extension, &setback, Timestamp::now())).await
}

/// Chooses the revision and rolls it out. If no choice can be made, the current revision is still kept as it should be.
async fn converge(
    context: &Context,
    extension: &ClusterExtension,
    stored: &mut StoredState,
) -> Result<Attempt, Failure> {
    let mut attempt = Attempt::default();

    let mut advance = resolve::advance(context, extension, &mut stored.state, &mut attempt.search).await;
    if target::must_stay(extension, &stored.state, &advance, &attempt.search) {
        advance = target::follow_values(context, extension, &mut stored.state).await.and(advance);
    }
    stored.state.note_approver(&context.notary.attributions(&kind::CLUSTER_EXTENSION, &extension.metadata));

    if !stored.state.is_empty() {
        add_finalizer(context, extension).await?;
    }
    let rollout = revision::maintain(context, extension, stored).await;

    // While a bundle is being fetched, a record that no revision names may be needed in a moment.
    if rollout.is_ok() && matches!(advance, Ok(Advance::Chosen)) && !stored.state.is_empty() {
        stored.prune(context, extension).await?;
    }

    match advance {
        Ok(Advance::Chosen) => {}
        Ok(Advance::Reading(source)) => attempt.reading = Some(source),
        Err(error) => attempt.note(as_setback(error)?),
    }
    if let Some(setback) = stored.state.hook_setback() {
        attempt.note(setback);
    }
    attempt.note_outage();
    match rollout {
        Ok(probes) => attempt.probes = Some(probes),
        Err(error) => attempt.note(as_setback(error)?),
    }
    attempt.trouble = health::find_trouble(context, extension, &stored.state).await;
    chart::hide_secrets(context, extension, &stored.state, &mut attempt).await;

    if stored.state.trial.is_some() {
        health::judge_trial(context, extension, &mut stored.state, &attempt);
        stored.save(context, extension).await?;
    }
    Ok(attempt)
}

async fn add_finalizer(context: &Context, extension: &ClusterExtension) -> Result<(), Failure> {
    let mut finalizers = extension.metadata.finalizers.clone();
    if finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
        return Ok(());
    }
    finalizers.push(FINALIZER.into());

    let patch = json!({"metadata": {"finalizers": finalizers}});
    context.client.patch_seen(&kind::CLUSTER_EXTENSION, &extension.metadata, patch).await?;
    Ok(())
}

/// A failure that lasts until someone changes the spec.
fn blocked(reason: Reason, message: impl Into<String>) -> Setback {
    Setback::new(reason, message)
}

fn invalid_configuration(cause: impl std::fmt::Display) -> Setback {
    blocked(Reason::InvalidConfiguration, format!("invalid ClusterExtension configuration: {cause}"))
}

/// The words, as upstream has them, that say which bundle an error concerns.
fn about_bundle(name: &str, version: &str) -> String {
    format!("error for resolved bundle {name:?} with version {version:?}")
}
