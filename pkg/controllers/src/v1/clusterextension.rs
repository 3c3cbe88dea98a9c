//! Installs each ClusterExtension: chooses a bundle, records it, and rolls it out phase by phase.
//!
//! A reconcile has three steps. [`resolve`] decides which revision the extension should have, [`revision`] makes the
//! cluster match it, and the status then says how both went. What is installed is decided by the state that
//! [`records`] keeps, never by the status.

mod dependencies;
mod dependents;
mod helm;
mod objects;
mod preflight;
mod records;
mod removal;
mod resolve;
mod revision;
mod rollout;
mod target;
mod triggers;
mod watches;

use std::sync::Arc;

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
        state::{Revision, State},
        status::{self, Attempt, Recheck, Report, Setback},
    },
};
use olm_registry::mirrors::Mirrors;
use olm_runtime::{ApiError, Client, Controller, Failure, Queue, Requeue, Store, failure::Class, manager::Setup};
use serde_json::json;

use self::{helm::Helm, records::StoredState, removal::Uninstalls, resolve::Advance, watches::Watches};
use crate::{
    Shared,
    cluster::{Csvs, Extensions, Rbac},
    content::{Bundles, Catalogs, Revisions},
    handover::adoption::Adoption,
    install::{Installer, Installers},
    wiring::Wiring,
};

olm_runtime::options! {
    struct Options("clusterExtensionController", "ClusterExtension controller") {
        /// How many ClusterExtensions are reconciled at once.
        "concurrent-clusterextension-syncs" concurrent_syncs: usize = 5,
        /// The helm program that renders charts, with the gate HelmChartSupport.
        "helm-binary" helm_binary: String = "helm".into(),
    }
}

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    queue: Arc<Queue>,
    installers: Installers,
    adoption: Adoption,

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
    watches: Watches,
    uninstalls: Uninstalls,

    catalogs: Arc<Catalogs>,
    bundles: Arc<Bundles>,
    revisions: Revisions,
    solver: dependencies::Solver,

    mirrors: Mirrors,
    /// `None` while its feature gate is off.
    helm: Option<Helm>,
    converts_legacy_manifests: bool,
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
    let helm = Helm { program: options.helm_binary, scratch: shared.scratch().into() };

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let subscriptions = stores.subscriptions();
    let context = Arc::new(Context {
        client: wiring.client(),
        queue: wiring.queue(),
        installers: wiring.installers(),
        adoption: wiring.adoption(),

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
        watches: Watches::new(shared.cache.clone(), stores.extensions(), wiring.queue()),
        uninstalls: Uninstalls::default(),

        catalogs: wiring.catalogs(),
        bundles: shared.bundles(),
        revisions: wiring.revisions(),
        solver: dependencies::Solver::default(),

        mirrors: shared.mirrors().clone(),
        helm: if shared.gates.enabled(crate::HELM) { Some(helm) } else { None },
        converts_legacy_manifests: shared.gates.enabled(crate::LEGACY_CONVERSION),
    });

    let controller =
        wiring.controller(options.concurrent_syncs, context.clone(), reconcile).only_while(shared.upstream_v1_absent());
    Ok(triggers::add(controller, &context, &subscriptions))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let Some(extension) = context.extensions.get(&key) else {
        context.watches.forget(&key);
        context.solver.forget(&key);
        context.uninstalls.forget(&key);
        return Ok(records::abandon(&context, &key).await?);
    };

    if extension.metadata.is_deleting() {
        return Ok(removal::finalize(&context, &extension).await?);
    }
    if extension.hands_over() {
        return Ok(Requeue::OnChange);
    }

    let report = match StoredState::load(&context, &extension).await {
        Ok(mut stored) => {
            let attempt = converge(&context, &extension, &mut stored).await?;
            status::report(&extension, &stored.state, &attempt, Timestamp::now())
        }
        Err(error) => status::report_unreadable(&extension, &as_setback(error)?, Timestamp::now()),
    };
    write_status(&context, &extension, report).await
}

/// Chooses the revision and rolls it out. If no choice can be made, the current revision is still kept as it should be.
async fn converge(
    context: &Context,
    extension: &ClusterExtension,
    stored: &mut StoredState,
) -> Result<Attempt, Failure> {
    let mut attempt = Attempt::default();

    let advance = resolve::advance(context, extension, &mut stored.state, &mut attempt.search).await;
    if !stored.state.is_empty() {
        add_finalizer(context, extension).await?;
    }
    let rollout = revision::maintain(context, extension, stored).await;

    // While a bundle is being fetched, a record that no revision names may be needed in a moment.
    if rollout.is_ok() && matches!(advance, Ok(Advance::Chosen)) && !stored.state.is_empty() {
        stored.prune(context, extension).await?;
    }

    attempt.probes = rollout.as_ref().ok().cloned();
    if let Ok(Advance::Reading(source)) = &advance {
        attempt.reading = Some(source.clone());
    }
    if let Some(error) = advance.err().or(rollout.err()) {
        attempt.setback = Some(as_setback(error)?);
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

/// Makes an error into what the status shows.
///
/// An error that says nothing about the extension is passed on instead: the cache was behind, or the API server is
/// away. A 500 is shown, as that is also the answer to applying a field that the schema lacks.
fn as_setback(error: anyhow::Error) -> Result<Setback, Failure> {
    let failure = Failure::from(error);

    if failure.source_as::<ApiError>().is_some_and(|error| error.is_conflict() || error.is_unanswered()) {
        return Err(failure);
    }

    Ok(match failure.class {
        Class::Stalled => Setback::Blocked { reason: failure.reason.as_str().into(), message: failure.message },
        Class::Retry | Class::Wait(_) => Setback::Retrying(failure.message),
    })
}

async fn write_status(context: &Context, extension: &ClusterExtension, report: Report) -> Result<Requeue, Failure> {
    // The finalizer may have been added meanwhile, which changes nothing that was decided.
    if let Some(latest) = context.extensions.get(&extension.metadata.key())
        && latest.metadata.uid == extension.metadata.uid
        && latest.metadata.generation == extension.metadata.generation
    {
        context.client.set_status(&kind::CLUSTER_EXTENSION, &latest, &report.status).await?;
    }

    Ok(match report.recheck {
        Recheck::OnChange => Requeue::OnChange,
        Recheck::WithBackoff => Requeue::WithBackoff,
        Recheck::After(delay) => Requeue::After(delay),
    })
}

/// A failure that lasts until someone changes the spec.
fn blocked(reason: Reason, message: impl Into<String>) -> Failure {
    Failure::stalled(olm_runtime::Reason::of(reason), message)
}

fn invalid_configuration(cause: impl std::fmt::Display) -> Failure {
    blocked(Reason::InvalidConfiguration, format!("invalid ClusterExtension configuration: {cause}"))
}

/// The words, as upstream has them, that say which bundle an error concerns.
fn about_bundle(name: &str, version: &str) -> String {
    format!("error for resolved bundle {name:?} with version {version:?}")
}
