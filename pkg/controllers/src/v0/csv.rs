//! Runs each ClusterServiceVersion: checks what it needs, installs it, watches its health, and retires it.
//!
//! A reconcile first checks that the CSV is a member of its OperatorGroup ([`membership`]). It then takes the CSV
//! through as many phases as it can ([`phases`]), and writes the status once, last. [`olm_policy::csv`] decides each
//! phase. A deleted CSV goes to [`cleanup`].

mod certificates;
mod cleanup;
mod conflicts;
mod deployments;
mod diagnosis;
mod discovery;
mod health;
mod install;
mod membership;
mod phases;
mod recheck;
mod registration;
mod requirements;
mod watches;

use std::sync::Arc;

use jiff::Timestamp;
use olm_api::{
    Csv, InstallPlan, Key, OperatorCondition, OperatorGroup,
    builtin::{ApiService, Crd, Deployment, Partial, Whole},
    csv::{Phase, Transition},
    field, kind,
};
use olm_policy::{
    census::Claimant,
    csv::{Progress, is_retiring},
    plans::is_starting,
};
use olm_registry::mirrors::Mirrors;
use olm_runtime::{Client, Controller, Failure, Recorder, Requeue, Store, manager::Setup};

use self::{cleanup::Departed, diagnosis::Diagnoses, discovery::Discovery, membership::Admission, recheck::Recheck};
use crate::{
    Shared,
    cluster::{Csvs, Extensions, Groups, Rbac, Subscriptions},
    install::{Installer, Installers},
    metrics,
    wiring::Wiring,
};

olm_runtime::options! {
    struct Options("csvController", "CSV controller") {
        /// How many ClusterServiceVersions are reconciled at once.
        "concurrent-csv-syncs" concurrent_syncs: usize = 5,
    }
}

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    recorder: Recorder,
    installers: Installers,
    mirrors: Mirrors,

    // What decides whether a CSV is installed, and how.
    csvs: Csvs,
    groups: Groups,
    subscriptions: Subscriptions,
    plans: Arc<Store<InstallPlan>>,
    conditions: Arc<Store<OperatorCondition>>,
    extensions: Extensions,

    // What a CSV requires or owns.
    crds: Arc<Store<Crd>>,
    api_services: Arc<Store<ApiService>>,
    accounts: Arc<Store<Partial>>,
    rbac: Rbac,
    deployments: Arc<Store<Deployment>>,
    services: Arc<Store<Whole>>,
    secrets: Arc<Store<Whole>>,
    config_maps: Arc<Store<Partial>>,
    validating_webhooks: Arc<Store<Whole>>,
    mutating_webhooks: Arc<Store<Whole>>,

    /// Held while an API is claimed for a group, so that two groups cannot both get it.
    claiming: tokio::sync::Mutex<()>,
    discovery: Discovery,
    diagnoses: Diagnoses,
    departed: Departed,
}

impl Context {
    /// The installer for a CSV, with the rights that its group allows.
    fn installer(&self, csv: &Csv, group: &OperatorGroup) -> Installer {
        self.installers.for_group(Claimant::of_csv(csv), group)
    }
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        recorder: wiring.recorder(),
        installers: wiring.installers(),
        mirrors: shared.mirrors().clone(),
        csvs: stores.csvs(),
        groups: stores.groups(),
        subscriptions: stores.subscriptions(),
        plans: stores.plans(),
        conditions: stores.conditions(),
        extensions: stores.extensions(),
        crds: stores.crds(),
        api_services: stores.api_services(),
        accounts: stores.accounts(),
        rbac: stores.rbac(),
        deployments: stores.deployments(),
        services: stores.services(),
        secrets: stores.secrets(),
        config_maps: stores.config_maps(),
        validating_webhooks: stores.validating_webhooks(),
        mutating_webhooks: stores.mutating_webhooks(),
        claiming: tokio::sync::Mutex::default(),
        discovery: Discovery::new(wiring.client(), stores),
        diagnoses: Diagnoses::default(),
        departed: Departed::default(),
    });

    let controller = wiring.controller(options.concurrent_syncs, context.clone(), reconcile);
    Ok(watches::add(controller, &context))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    let Some(csv) = context.csvs.get(&key).filter(|csv| !csv.metadata.is_deleting()) else {
        context.diagnoses.forget(&key);
        context.extensions.wait_if_served().await;
        cleanup::run(&context, &key).await?;
        return Ok(Requeue::OnChange);
    };

    if csv.is_copy() || csv.is_adopted() {
        return Ok(Requeue::OnChange);
    }
    context.extensions.wait_if_served().await;

    // A group's targets are unknown until the OperatorGroup controller has written its status.
    let group = context.groups.of_namespace(&key.namespace);
    if group.as_ref().is_ok_and(|group| group.status.last_updated.is_none()) {
        return Ok(Requeue::OnChange);
    }

    let csv = membership::annotate(&context, csv, group.as_deref().ok()).await?;
    let admission = membership::admit(&context, &csv, group).await?;

    // This comes after the admission, so that the group claims the CSV's APIs while the plan is still at work.
    if is_arriving(&context, &csv) {
        return Ok(Requeue::OnChange);
    }

    let mut progress = Progress::new(&csv.status);
    let mut recheck = Recheck::default();

    match admission {
        Admission::Member(group) => phases::advance(&context, &csv, &group, &mut progress, &mut recheck).await?,
        Admission::Refused(failed) => {
            // A CSV that is being replaced must be able to go, even if its group no longer fits it.
            let next = if is_retiring(&csv.status) {
                phases::check_retirement(&context, &csv, &csv.status)
            } else {
                Some(failed)
            };

            if let Some(next) = next {
                progress.enter(next, Timestamp::now());
            }
        }
    }

    write_status(&context, &csv, &progress).await?;

    match progress.status.phase {
        Some(Phase::Deleting) => context.client.delete(&kind::CSV, &csv.metadata).await?,
        Some(Phase::Succeeded) => context.diagnoses.forget(&key),
        _ => {}
    }
    Ok(recheck.requeue())
}

/// Whether the plan that brought a CSV is still creating what the CSV needs.
fn is_arriving(context: &Context, csv: &Csv) -> bool {
    if csv.status.phase.is_some() {
        return false;
    }

    let plans = context.plans.within(&csv.metadata.namespace);
    plans
        .iter()
        .any(|plan| is_starting(plan) && plan.status.plan.iter().any(|step| step.resolving == csv.metadata.name))
}

async fn write_status(context: &Context, csv: &Csv, progress: &Progress) -> Result<(), Failure> {
    // A label may have arrived meanwhile. That changes nothing that was decided here, so it should cause no conflict.
    let latest = context.csvs.get(&csv.metadata.key());
    let seen = match latest.as_deref() {
        Some(latest) if differs_only_in_metadata(latest, csv) => latest,
        _ => csv,
    };

    if context.client.set_status(&kind::CSV, seen, &progress.status).await? {
        for change in &progress.changes {
            log_and_count(csv, change);
        }
        for change in progress.notable_changes() {
            record_event(context, csv, change);
        }
    }
    Ok(())
}

fn differs_only_in_metadata(latest: &Csv, csv: &Csv) -> bool {
    latest.metadata.uid == csv.metadata.uid
        && latest.metadata.generation == csv.metadata.generation
        && latest.status == csv.status
}

fn record_event(context: &Context, csv: &Csv, change: &Transition) {
    let reason = field::text(&change.reason);

    if change.phase == Some(Phase::Failed) {
        context.recorder.warning(&kind::CSV, &csv.metadata, reason, &change.message);
    } else {
        context.recorder.normal(&kind::CSV, &csv.metadata, reason, &change.message);
    }
}

fn log_and_count(csv: &Csv, change: &Transition) {
    let reason = field::text(&change.reason);
    tracing::info!(v = 2, csv = %csv.metadata.key(), phase = field::text(&change.phase), reason, "CSV changed");

    // Adding zero makes the counter appear before the first upgrade.
    let upgrades = if change.phase == Some(Phase::Deleting) { 1.0 } else { 0.0 };
    metrics::UPGRADES.add(&[], upgrades);
}
