//! Carries out the steps of InstallPlans. Every step can be repeated, so a plan resumes after any crash.

mod hold;
mod manifest;
mod preflight;
mod step;

use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{
    Condition, Conditions, InstallPlan, Key, OperatorGroup, Subscription, field,
    installplan::{Phase, Status, Step, StepStatus},
    kind,
    time::now,
};
use olm_policy::Obstacle;
use olm_runtime::{ApiError, Controller, GoDuration, Requeue, manager::Setup};
use serde_json::Value;

use crate::wiring::Wiring;
use crate::{
    Shared,
    cluster::{
        self, Cluster, keys,
        plans::{self, DEFERRED, WAITING, is_deferred},
    },
    content::{Fetching, Manifests, Unavailable},
    install::StepObjects,
};

use self::{preflight::Depth, step::Run};

olm_runtime::options! {
    struct Options("installPlanController", "InstallPlan controller") {
        /// How many plans run at once.
        "concurrent-installplan-syncs" concurrent_syncs: usize = 5,
        /// How long a plan retries an error before it fails for good. A lack of rights is retried without limit.
        "install-plan-retry-timeout" retry_timeout: GoDuration = GoDuration::secs(60),
    }
}

/// The statuses of a step.
const UNKNOWN: StepStatus = StepStatus::Unknown;
const CREATED: StepStatus = StepStatus::Created;
const PRESENT: StepStatus = StepStatus::Present;
const CHECK_FAILED: &str = "InstallCheckFailed";

struct Own {
    manifests: Manifests,
    objects: StepObjects,
    retry_timeout: Duration,
    /// Since when the API server has failed each plan at every attempt.
    failing: Mutex<HashMap<Key, Instant>>,
}

type Context = cluster::Context<Own>;

fn is_done(step: &Step) -> bool {
    matches!(step.status, CREATED | PRESENT)
}

fn unfinished(cluster: &Cluster, namespace: &str) -> Vec<Key> {
    let stalled = cluster
        .plans
        .within(namespace)
        .into_iter()
        .filter(|it| it.status.phase == Some(Phase::Installing) && !it.status.message.is_empty());
    stalled.map(|plan| plan.metadata.key()).collect()
}

/// Whether one of the Subscriptions that a plan moves wants it checked first, and retried.
fn is_guarded(cluster: &Cluster, plan: &InstallPlan) -> bool {
    let moved = plan.csvs_by_subscription();
    cluster
        .subscriptions
        .within(&plan.metadata.namespace)
        .iter()
        .any(|it| it.spec.has_failure_policy() && moved.contains_key(&it.metadata.uid))
}

fn fail(context: &Context, plan: &InstallPlan, status: &mut Status, reason: &str, message: String) -> Requeue {
    if plan.status.phase != Some(Phase::Failed) || plan.status.message != message {
        context.recorder.warning(&kind::INSTALL_PLAN, &plan.metadata, reason, &message);
    }
    status.conditions.set(Condition::new("Installed", false, reason, &message));
    (status.phase, status.message) = (Some(Phase::Failed), message);
    if is_guarded(context, plan) { Requeue::WithBackoff } else { Requeue::OnChange }
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let options: Options = setup.settings.get()?;
    let cluster = shared.cluster();
    let own = Own {
        manifests: wiring.manifests(),
        objects: wiring.step_objects(),
        retry_timeout: options.retry_timeout.0,
        failing: Mutex::default(),
    };
    let plan_of = |it: &Subscription| {
        Vec::from_iter(it.status.install_plan_ref.as_ref().map(|plan| Key::new(&it.metadata.namespace, &plan.name)))
    };
    let controller = Context::controller(wiring, options.concurrent_syncs, own, reconcile)
        .watches_when(
            &cluster.subscriptions,
            |old, new| old.spec != new.spec || old.metadata.annotations != new.metadata.annotations,
            plan_of,
        )
        // Its own reports of an error must not wake a plan, or there would be no backoff.
        .watches_when(
            &cluster.plans,
            |old, new| {
                old.spec != new.spec
                    || old.metadata.annotations != new.metadata.annotations
                    || old.status.phase != new.status.phase
                    || new.status.message.is_empty()
            },
            |it| vec![it.metadata.key()],
        )
        .watches(&cluster.crds, keys(shared, |it, crd: &olm_api::builtin::Crd| plans::waiting_for(&it.plans, crd)))
        .watches(&cluster.groups, keys(shared, |it, group: &OperatorGroup| unfinished(it, &group.metadata.namespace)))
        .watches(
            &cluster.roles,
            keys(shared, |it, role: &olm_api::rbac::Role| unfinished(it, &role.metadata.namespace)),
        );
    let bound = |it: &Cluster, binding: &_| {
        it.bound_namespaces(binding).iter().flat_map(|namespace| unfinished(it, namespace)).collect()
    };

    Ok(controller
        .watches(&cluster.bindings, keys(shared, bound))
        .watches(&cluster.cluster_bindings, keys(shared, bound)))
}

/// The group that a plan installs for, or why it cannot start.
fn group(context: &Context, namespace: &str, status: &mut Status) -> Result<Arc<OperatorGroup>, String> {
    let group = context.group(namespace).map_err(|(_, message)| message)?;
    if group.status.last_updated.is_none() {
        return Err(format!("the targets of OperatorGroup {} are not known yet", group.metadata.key()));
    }
    status.attenuated_service_account_ref = match field::text(&group.spec.service_account_name) {
        "" => None,
        name => {
            let missing = || {
                format!("please make sure the service account exists. sa={name} operatorgroup={}", group.metadata.key())
            };
            Some(context.accounts.find(namespace, name).ok_or_else(missing)?.metadata.reference(&kind::SERVICE_ACCOUNT))
        }
    };
    Ok(group)
}

fn conclude(
    context: &Context,
    plan: &InstallPlan,
    status: &mut Status,
    outcome: Result<()>,
    failing: Option<Instant>,
) -> Requeue {
    // Time spent waiting for rights, or making progress, does not count against the plan.
    let denied = outcome.as_ref().is_err_and(|error| error.downcast_ref().is_some_and(ApiError::is_forbidden));
    let time_left = |since: Option<Timestamp>| {
        let started = since.unwrap_or_else(Timestamp::now);
        context.own.retry_timeout.checked_sub(Timestamp::now().duration_since(started).unsigned_abs())
    };
    let moving = plan.status.message.contains("forbidden") || plan.status.plan != status.plan;
    if moving && !denied && time_left(status.start_time).is_none() {
        status.start_time = Some(now());
    }
    if status.phase == Some(Phase::Failed) && plan.status.plan != status.plan {
        status.phase = Some(Phase::Installing);
        status.conditions.clear();
    }
    let left = time_left(status.start_time);
    let waiting = status.plan.iter().find(|step| step.status == WAITING).map(|step| step.resource.name.clone());
    let error = match (outcome, waiting, left) {
        (Ok(()), None, _) => {
            let skipped: Vec<_> = status
                .plan
                .iter()
                .filter(|it| is_deferred(it))
                .map(|it| format!("{} {}", it.resource.kind, it.resource.name))
                .collect();
            let note = if skipped.is_empty() {
                String::new()
            } else {
                format!("skipped until the cluster serves their APIs: {}", skipped.join(", "))
            };
            if status.phase != Some(Phase::Complete) && !note.is_empty() {
                context.recorder.warning(&kind::INSTALL_PLAN, &plan.metadata, "OptionalAPIMissing", &note);
            }
            status.conditions.set(Condition::new("Installed", true, "", ""));
            (status.phase, status.message) = (Some(Phase::Complete), note);
            return Requeue::OnChange;
        }
        (Ok(()), Some(_), Some(left)) => {
            status.message.clear();
            return Requeue::After(left);
        }
        (Ok(()), Some(crd), None) => anyhow::anyhow!("CRD {crd} did not become established"),
        (Err(error), ..) => error,
    };
    let (message, api) = (format!("{:.4000}", format!("{error:#}")), error.downcast_ref::<ApiError>());
    // Neither missing rights nor an API server that is away is the bundle's fault.
    let endless = status.phase == Some(Phase::Complete)
        || api.is_some_and(|it| it.is_forbidden() || it.is_unanswered())
        || error.downcast_ref().is_some_and(Obstacle::holds_a_plan);
    // Time in which no attempt was made must not turn one passing error into a failure.
    let passing =
        (status.phase != Some(Phase::Failed) && !endless && api.is_some_and(ApiError::is_transient)).then(|| {
            let since = failing.filter(|_| !moving).unwrap_or_else(Instant::now);
            context.own.failing.lock().insert(plan.metadata.key(), since);
            context.own.retry_timeout.checked_sub(since.elapsed())
        });
    let left = left.max(passing.flatten());
    if !endless && left.is_none() {
        return fail(context, plan, status, "InstallComponentFailed", message);
    }
    status.message = format!("retrying execution due to error: {message}");
    left.into_iter().for_each(|left| context.queue().add_after(plan.metadata.key(), left));
    Requeue::WithBackoff
}

async fn run(context: &Context, plan: &InstallPlan, status: &mut Status, failing: Option<Instant>) -> Requeue {
    let group = match group(context, &plan.metadata.namespace, status) {
        Ok(group) => group,
        Err(_) if status.phase == Some(Phase::Complete) => return Requeue::WithBackoff,
        Err(message) => {
            status.conditions.set(Condition::new("Installed", false, CHECK_FAILED, &message));
            status.message = message;
            return Requeue::WithBackoff;
        }
    };
    status.conditions.retain(|condition| condition.reason != CHECK_FAILED);

    let outcome = match manifest::load(context, plan, status).await {
        Ok(manifests) => {
            let run = Run::new(context, plan, &group, &status.plan, &manifests);

            match examine(&run, status, &manifests).await {
                Ok(Some(next)) => return next,
                Ok(None) => run.write_all(&mut status.plan, &manifests).await,
                Err(error) => Err(error),
            }
        }
        Err(Unavailable::Broken(error)) => Err(error),
        Err(Unavailable::Later(fetching)) => {
            let cause = if let Fetching::Failed(cause) = fetching { cause } else { "it is being fetched".into() };
            status.message = format!("waiting for a bundle: {cause:.2000}");
            return Requeue::WithBackoff;
        }
    };

    hold::release(status);
    if status.start_time.is_none() {
        status.start_time = Some(now());
    }
    conclude(context, plan, status, outcome, failing)
}

/// Checks a plan before it writes. Returns when to look at it again, if it may not go on now.
async fn examine(run: &Run<'_>, status: &mut Status, manifests: &[Value]) -> Result<Option<Requeue>> {
    // A complete plan has only the objects of optional APIs left, and each of those is checked as it is written.
    if status.phase == Some(Phase::Complete) {
        return Ok(None);
    }

    let is_untouched = status.plan.iter().all(|step| step.status == UNKNOWN || step.status == StepStatus::Held);
    let wants_dry_run = is_guarded(run.context, run.plan) && run.plan.rolled_back_csv().is_none() && is_untouched;
    let depth = if wants_dry_run { Depth::DryRun } else { Depth::Rules };

    let mut findings = match preflight::findings(run, &status.plan, manifests, depth).await {
        Ok(findings) if findings.is_empty() => return Ok(None),
        Ok(findings) => findings,
        Err(error)
            if wants_dry_run || (run.plan.is_held() && error.downcast_ref().is_some_and(ApiError::is_unanswered)) =>
        {
            return Ok(Some(Requeue::WithBackoff));
        }
        Err(error) => return Err(error),
    };

    if wants_dry_run {
        hold::release(status);
        return Ok(Some(fail(run.context, run.plan, status, "PreflightFailed", preflight::describe(&findings))));
    }
    if let Some(fatal) = findings.iter().position(|finding| !finding.obstacle().is_some_and(Obstacle::holds_a_plan)) {
        return Err(findings.swap_remove(fatal).error);
    }

    hold::create_unfit_csvs(run, status, manifests, &findings).await?;
    if status.plan.iter().all(is_done) {
        return Ok(None);
    }

    hold::hold(run, status, &findings);
    Ok(Some(Requeue::WithBackoff))
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    let failing = context.own.failing.lock().remove(&key);
    let Some(plan) = context.plans.get(&key).filter(|plan| !plan.metadata.is_deleting()) else {
        return Ok(Requeue::OnChange);
    };
    let mut status = plan.status.clone();
    if status.phase == Some(Phase::RequiresApproval) && plan.spec.approved {
        if olm_policy::plans::needs_review(&plan, &context.subscriptions.within(&key.namespace)) {
            return Ok(Requeue::OnChange);
        }
        status.phase = Some(Phase::Installing);
        context.client.set_status(&kind::INSTALL_PLAN, &plan, &status).await?;
        return Ok(Requeue::OnChange);
    }
    let arrived = |step: &Step| {
        is_deferred(step)
            && context.own.objects.is_served(step)
            && context.csvs.find(&key.namespace, &step.resolving).is_some()
    };
    let has_work = match status.phase {
        Some(Phase::Installing) => !status.plan.is_empty() || !status.bundle_lookups.is_empty(),
        Some(Phase::Complete) => status.plan.iter().any(arrived),
        Some(Phase::Failed) => {
            is_guarded(&context, &plan) && !plan.is_superseded(&context.plans.within(&key.namespace))
        }
        _ => false,
    };
    if !has_work {
        return Ok(Requeue::OnChange);
    }
    context.await_extensions().await;
    let next = run(&context, &plan, &mut status, failing).await;
    // A label or an owner may have changed meanwhile, which is no reason to run the steps again.
    if let Some(fresh) =
        context.plans.get(&key).filter(|fresh| fresh.metadata.uid == plan.metadata.uid && fresh.status == plan.status)
    {
        context.client.set_status(&kind::INSTALL_PLAN, &fresh, &status).await?;
    }
    Ok(next)
}
