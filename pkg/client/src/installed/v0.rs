//! How an operator is doing, by its Subscription, its InstallPlan and its CSV.

use olm_api::{
    Condition, Conditions, Csv, InstallPlan, Key, Subscription,
    condition::ReadinessType,
    csv, field, installplan,
    subscription::{self, ConditionType, Reason},
};
use olm_policy::csv::Trouble;

use super::{Installed, Pending, Phase, Rollback, State, csv_stem};
use crate::{OlmApi, packages};

impl Installed {
    pub(super) fn of_csv(csv: &Csv) -> Self {
        let Csv { metadata, spec, status } = csv;
        let phase = status.phase.clone().unwrap_or(csv::Phase::Pending);

        let mut install = Self {
            api: OlmApi::V0,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            package: package_of(csv),
            display_name: spec.display_name.clone(),
            csv: Some(metadata.name.clone()),
            version: spec.version.clone(),
            state: if phase == csv::Phase::Succeeded { State::Ready } else { State::Progressing },
            phase: Some(Phase::Csv(phase)),
            provides: packages::owned_apis(&spec.customresourcedefinitions, &spec.apiservicedefinitions),
            running: Some(csv.clone()),
            ..Self::default()
        };

        if let Some(cause) = cause_of_trouble(status) {
            install.set_state(State::Troubled, &cause);
        }
        install
    }

    pub(super) fn of_subscription(subscription: &Subscription, csvs: &[Csv], plans: &[InstallPlan]) -> Self {
        let Subscription { metadata, spec, status } = subscription;
        let csv_named = |name: &Option<String>| {
            let key = Key::new(&metadata.namespace, name.as_ref()?);
            csvs.iter().find(|csv| csv.metadata.key() == key)
        };

        let installed_csv = csv_named(&status.installed_csv);
        let plan = plan_of(subscription, plans);
        let pending = plan.and_then(Pending::of);
        let hold = first_true(status, &[ConditionType::RolledBack, ConditionType::UpgradeHeld]);

        // During an upgrade, the CSV that is starting says more than the one that it replaces.
        let of_csv = match csv_named(&status.current_csv).or(installed_csv) {
            Some(csv) => Self::of_csv(csv),
            None => Self { phase: Some(phase_before_csv(plan, pending.as_ref())), ..Self::default() },
        };

        let mut install = Self {
            api: OlmApi::V0,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            package: spec.name.clone(),
            channel: spec.channel.clone(),
            catalog: field::optional(&spec.source),
            pin: spec.version.clone(),
            manual: spec.is_manual(),
            held: hold.and_then(|condition| field::optional(&condition.message)),
            pending,
            subscription: Some(subscription.clone()),
            ..of_csv
        };

        install.set_rollback(installed_csv.and_then(|csv| Rollback::of_subscription(subscription, csv, plan)));
        install.apply_conditions(subscription);
        install
    }

    /// An install without a catalog, before its plan has made the CSV. Until then only the plan can say what is wrong.
    pub(super) fn of_plan(csv: &Key, plans: &[InstallPlan]) -> Self {
        let mut install = Self { namespace: csv.namespace.clone(), package: csv.name.clone(), ..Self::default() };
        let Some(plan) = plans.iter().find(|plan| plan.spec.cluster_service_version_names == [csv.name.as_str()])
        else {
            return install;
        };

        let state = if plan.is_held() || plan.status.phase == Some(installplan::Phase::Failed) {
            State::Stalled
        } else if plan.status.message.is_empty() {
            State::Progressing
        } else {
            State::Troubled
        };

        install.phase = plan.status.phase.clone().map(Phase::Plan);
        install.set_state(state, &plan.status.message);
        install
    }

    /// Corrects what the CSV says by what the Subscription says. Only this daemon writes `Ready` and `Stalled`.
    fn apply_conditions(&mut self, subscription: &Subscription) {
        let status = &subscription.status;
        let readiness = status.conditions.find(ReadinessType::Ready);

        if let Some(readiness) = readiness {
            if self.is_out_of_date(subscription, readiness) {
                self.state = State::Progressing;
                self.pending = None;
                return;
            }
            if let Some(stalled) = status.conditions.find(ReadinessType::Stalled)
                && stalled.is_true()
            {
                self.set_state(State::Stalled, &stalled.message);
                return;
            }
            if readiness.is_true() {
                return;
            }
        }

        if let Some(failure) = failure_of(status) {
            self.set_state(State::Troubled, &failure.message);
            return;
        }

        if let Some(readiness) = readiness
            && !self.is_in_trouble()
        {
            self.set_state(State::Progressing, &readiness.message);
            return;
        }

        // Under upstream OLM, the Subscription's state is the only sign that an upgrade is under way.
        let is_settled = status.state == Some(subscription::State::AtLatestKnown) || self.pending.is_some();
        if self.is_ready() && !is_settled {
            self.state = State::Progressing;
        }
    }

    /// Whether the daemon wrote `Ready` before the last edit of the Subscription, or before its plan was approved.
    fn is_out_of_date(&self, subscription: &Subscription, readiness: &Condition) -> bool {
        let asks_for_approval =
            readiness.reason == Reason::RequiresApproval || readiness.reason == Reason::UpgradeAwaitsApproval;
        let is_just_approved = asks_for_approval && self.pending.is_none();

        is_just_approved || subscription.status.observed_generation != subscription.metadata.generation
    }
}

fn package_of(csv: &Csv) -> String {
    let recorded = olm_resolver::Installed::of(csv, None).package;
    if recorded.is_empty() { csv_stem(&csv.metadata.name).to_owned() } else { recorded }
}

/// What is wrong with a CSV, followed by each requirement that is not met.
fn cause_of_trouble(status: &csv::Status) -> Option<String> {
    let is_held_up = status.phase == Some(csv::Phase::Pending) && !status.message.is_empty();

    let mut cause = match Trouble::of(status) {
        Some(Trouble::PodsDoNotRun { cause }) => cause.to_owned(),
        Some(Trouble::Failed) => status.message.clone(),
        None if is_held_up => status.message.clone(),
        None => return None,
    };

    for requirement in status.requirement_status.iter().filter(|requirement| !requirement.is_met()) {
        let detail = if requirement.message.is_empty() { requirement.status.as_str() } else { &requirement.message };
        cause += &format!("; {} {}: {detail}", requirement.kind, requirement.name);
    }
    Some(cause)
}

fn plan_of<'a>(subscription: &Subscription, plans: &'a [InstallPlan]) -> Option<&'a InstallPlan> {
    let reference = subscription.status.install_plan_ref.as_ref()?;
    let key = Key::new(&subscription.metadata.namespace, &reference.name);

    plans.iter().find(|plan| plan.metadata.key() == key)
}

fn phase_before_csv(plan: Option<&InstallPlan>, pending: Option<&Pending>) -> Phase {
    if pending.is_some() {
        Phase::Plan(installplan::Phase::RequiresApproval)
    } else if plan.is_some() {
        Phase::Plan(installplan::Phase::Installing)
    } else {
        Phase::Resolving
    }
}

fn first_true<'a>(status: &'a subscription::Status, types: &[ConditionType]) -> Option<&'a Condition> {
    types.iter().filter_map(|type_| status.conditions.find(type_)).find(|condition| condition.is_true())
}

/// The condition that says why a Subscription is not getting on.
fn failure_of(status: &subscription::Status) -> Option<&Condition> {
    let failures =
        [ConditionType::InstallPlanFailed, ConditionType::BundleUnpackFailed, ConditionType::ResolutionFailed];
    if let Some(failure) = first_true(status, &failures) {
        return Some(failure);
    }

    // A pending plan has a message only while one of its steps is being tried again.
    first_true(status, &[ConditionType::InstallPlanPending]).filter(|pending| !pending.message.is_empty())
}
