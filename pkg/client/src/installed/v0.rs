//! How an operator is doing, by its Subscription, its InstallPlan and its CSV.

use olm_api::{
    Condition, Conditions, Csv, InstallPlan, Key, Subscription,
    condition::ReadinessType,
    csv, field, installplan,
    subscription::{self, ConditionType, Reason},
};
use olm_policy::csv::{Trouble, Wait};

use super::{Fault, Installed, ON_TRIAL, Pending, Phase, Rollback, State, Status, csv_stem, hint};
use crate::{OlmApi, packages};

/// A Subscription and the objects that its status refers to.
struct Subscribed<'a> {
    subscription: &'a Subscription,
    /// During an upgrade, this is the CSV that is starting, which says more than the one that it replaces.
    csv: Option<&'a Csv>,
    /// The CSV that [`Self::csv`] is taking over from.
    outgoing: Option<&'a Csv>,
    plan: Option<&'a InstallPlan>,
    may_see_plans: bool,
}

impl Installed {
    pub(super) fn of_csv(csv: &Csv) -> Self {
        let mut install = Self::described_by(csv);

        install.apply_csv(csv, Status::Installing);
        if csv.metadata.is_deleting() {
            install.set_under_way(Status::Removing, None);
        }
        install.outlook = install.known_outlook();
        install
    }

    /// `plans` is `None` for a user who may not list them.
    pub(super) fn of_subscription(subscription: &Subscription, csvs: &[Csv], plans: Option<&[InstallPlan]>) -> Self {
        let Subscription { metadata, spec, status } = subscription;
        let subscribed = Subscribed::new(subscription, csvs, plans);

        let pending = subscribed.plan.and_then(Pending::of_plan);
        let of_csv = match subscribed.csv {
            Some(csv) => Self::described_by(csv),
            None => Self { phase: Some(phase_before_csv(subscribed.plan, pending.as_ref())), ..Self::default() },
        };

        let mut install = Self {
            api: OlmApi::V0,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            package: spec.name.clone(),
            channel: spec.channel.clone(),
            catalog: field::optional(&spec.source),
            catalog_namespace: field::optional(&spec.source_namespace),
            pin: spec.version.clone(),
            manual: spec.is_manual(),
            suspended: spec.suspend,
            upgrades: spec.upgrades.clone().unwrap_or_default(),
            held: subscribed.condition(ConditionType::UpgradeHeld).and_then(|hold| field::optional(&hold.message)),
            pending,
            verification: status.verification.clone(),
            subscription: Some(subscription.clone()),
            ..of_csv
        };

        let installed_csv = csv_named(subscription, csvs, &status.installed_csv);
        install
            .set_rollback(installed_csv.and_then(|csv| Rollback::of_subscription(subscription, csv, subscribed.plan)));

        install.apply_subscription(&subscribed);
        install.set_rejected(subscription.rejected_csvs());
        install.outlook = install.known_outlook().or_else(|| subscribed.caveat());
        install
    }

    /// An install without a catalog, before its plan has made the CSV. Until then only the plan can say what is wrong.
    pub(super) fn of_plan(csv: &Key, plans: &[InstallPlan]) -> Self {
        let mut install = Self { namespace: csv.namespace.clone(), package: csv.name.clone(), ..Self::default() };
        install.set_under_way(Status::Installing, None);

        let Some(plan) = plans.iter().find(|plan| plan.spec.cluster_service_version_names == [csv.name.as_str()])
        else {
            return install;
        };
        install.phase = plan.status.phase.clone().map(Phase::Plan);

        let installed = plan.status.conditions.find(installplan::ConditionType::Installed);
        let fault =
            fault_of_plan(Some(plan), installed.map_or("", |condition| &condition.reason), &plan.status.message);

        if plan.is_held() || plan.status.phase == Some(installplan::Phase::Failed) {
            install.set_blocked(fault);
        } else if !plan.status.message.is_empty() {
            install.set_failing(fault);
        }
        install
    }

    /// What a CSV says of its operator, apart from how it is doing.
    fn described_by(csv: &Csv) -> Self {
        let Csv { metadata, spec, status } = csv;
        let phase = status.phase.clone().unwrap_or(csv::Phase::Pending);

        Self {
            api: OlmApi::V0,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            package: package_of(csv),
            display_name: spec.display_name.clone(),
            csv: Some(metadata.name.clone()),
            version: spec.version.clone(),
            runs: phase == csv::Phase::Succeeded,
            phase: Some(Phase::Csv(phase)),
            provides: packages::owned_apis(&spec.customresourcedefinitions, &spec.apiservicedefinitions),
            running: Some(csv.clone()),
            ..Self::default()
        }
    }

    /// `change` is the word for a CSV that is merely on its way.
    fn apply_csv(&mut self, csv: &Csv, change: Status) {
        let status = &csv.status;

        match (Trouble::of(status), Wait::of(status)) {
            (Some(Trouble::PodsDoNotRun(cause)), _) => self.set_failing(cause.into()),
            (Some(Trouble::Failed), _) => {
                let reason = hint::Reason::Csv(status.reason.clone().unwrap_or_default());
                self.set_failing(Fault::new(reason, &status.message));
            }
            (None, Some(wait)) if wait.is_normal() => self.set_under_way(change, Some(&wait.message())),
            (None, Some(wait)) => self.set_failing(Fault::new(hint::Reason::Csv(wait.reason()), wait.message())),
            (None, None) => match status.phase {
                Some(csv::Phase::Succeeded) => self.set_ready(),
                Some(csv::Phase::Installing) => self.set_under_way(change, Some("waiting for its pods to be ready")),
                _ => self.set_under_way(change, None),
            },
        }
    }

    /// Starts from what the CSV says, and corrects that by what the Subscription says.
    fn apply_subscription(&mut self, subscribed: &Subscribed) {
        let Subscription { metadata, status, .. } = subscribed.subscription;
        let change = subscribed.change();

        if metadata.is_deleting() {
            return self.set_under_way(Status::Removing, None);
        }

        match subscribed.csv {
            // What is wrong with a version that is being left behind no longer matters.
            Some(csv) if change != Status::RollingBack || !subscribed.subscription.rejects(&csv.metadata.name) => {
                self.apply_csv(csv, change);
            }
            _ => self.set_under_way(change, None),
        }

        match status.conditions.find(ReadinessType::Ready) {
            Some(readiness) if subscribed.is_out_of_date(readiness) => {
                self.set_under_way(change, None);
                self.pending = None;
            }
            Some(readiness) => {
                self.hold.clone_from(&status.held);
                self.apply_readiness(subscribed, readiness);
            }
            None => self.apply_upstream_status(subscribed),
        }
    }

    /// Only this daemon writes `Ready` and `Stalled`.
    fn apply_readiness(&mut self, subscribed: &Subscribed, readiness: &Condition) {
        self.refusal = subscribed.condition(ConditionType::RollbackRefused).map(|refusal| refusal.message.clone());

        if let Some(stalled) = subscribed.condition(ReadinessType::Stalled) {
            return self.apply_stall(subscribed, stalled);
        }
        if readiness.is_true() {
            return;
        }

        let reason = Reason::from(readiness.reason.as_str());
        if let Some(fault) = subscribed.fault_behind(readiness) {
            return self.set_failing(fault);
        }

        let activity = match reason {
            Reason::Stabilizing => Some(ON_TRIAL),
            Reason::UnpackingInProgress => Some("pulling its bundle"),
            _ => None,
        };
        if self.is_ready() || (activity.is_some() && !self.is_in_trouble()) {
            self.set_under_way(subscribed.change(), activity);
        }
    }

    fn apply_stall(&mut self, subscribed: &Subscribed, stalled: &Condition) {
        let fault = subscribed.fault_behind(stalled).unwrap_or_else(|| fault_of(stalled));

        match Reason::from(stalled.reason.as_str()) {
            Reason::RequiresApproval => self.set_fault(State::Stalled, Status::AwaitingApproval, fault),
            Reason::RolledBack => {
                // These say why, and leave the way out to the hint.
                let why = subscribed.condition(ConditionType::RolledBack);
                let why = why.or(subscribed.condition(ConditionType::PinNotSatisfiable)).unwrap_or(stalled);

                self.set_fault(State::Stalled, Status::RolledBack, Fault { message: why.message.clone(), ..fault });
            }
            _ => self.set_blocked(fault),
        }
    }

    fn apply_upstream_status(&mut self, subscribed: &Subscribed) {
        if let Some((_, fault)) = subscribed.faults().into_iter().next() {
            return self.set_failing(fault);
        }
        if self.pending.is_some() && self.csv.is_none() {
            return self.set_under_way(Status::AwaitingApproval, None);
        }

        // The Subscription's state is the only sign that an upgrade is under way.
        let is_at_latest = subscribed.subscription.status.state == Some(subscription::State::AtLatestKnown);
        if self.is_ready() && !is_at_latest && self.pending.is_none() {
            self.set_under_way(subscribed.change(), None);
        }
    }
}

impl<'a> Subscribed<'a> {
    fn new(subscription: &'a Subscription, csvs: &'a [Csv], plans: Option<&'a [InstallPlan]>) -> Self {
        let status = &subscription.status;
        let csv =
            csv_named(subscription, csvs, &status.current_csv).or(csv_named(subscription, csvs, &status.installed_csv));

        let outgoing = csv.and_then(|csv| {
            csvs.iter().find(|other| other.metadata.namespace == csv.metadata.namespace && csv.replaces(other))
        });
        let plan = plans.and_then(|plans| plan_of(subscription, plans));

        Self { subscription, csv, outgoing, plan, may_see_plans: plans.is_some() }
    }

    /// One of the Subscription's conditions, if it is true.
    fn condition(&self, type_: impl AsRef<str>) -> Option<&'a Condition> {
        self.subscription.status.conditions.find(type_).filter(|condition| condition.is_true())
    }

    /// The word for the change that is under way, if one is.
    fn change(&self) -> Status {
        let status = &self.subscription.status;
        let has_next_version = status.installed_csv.is_some() && status.current_csv != status.installed_csv;

        let is_running = self.csv.is_some_and(has_succeeded);

        // The Subscription's status says that a change is over a moment after its CSVs do.
        let work = self.condition(ReadinessType::Reconciling).map(|work| Reason::from(work.reason.as_str()));
        let is_ending = |reason: Reason| is_running && work.as_ref() == Some(&reason);
        let is_ending_upgrade = is_ending(Reason::Installing) && status.previous_csv.is_some();

        if self.subscription.is_rolling_back()
            || self.outgoing.is_some_and(Csv::is_rolled_back)
            || is_ending(Reason::RollingBack)
        {
            Status::RollingBack
        } else if has_next_version || self.outgoing.is_some() || status.trial_csv.is_some() || is_ending_upgrade {
            Status::Upgrading
        } else if status.current_csv.is_none() || (is_running && !is_ending(Reason::Installing)) {
            Status::Resolving
        } else {
            Status::Installing
        }
    }

    /// Whether the daemon wrote `Ready` before the last edit of the Subscription, or before its plan was approved.
    fn is_out_of_date(&self, readiness: &Condition) -> bool {
        let Subscription { metadata, status, .. } = self.subscription;

        let asks_for_approval =
            readiness.reason == Reason::RequiresApproval || readiness.reason == Reason::UpgradeAwaitsApproval;
        let is_just_approved =
            asks_for_approval && self.may_see_plans && self.plan.and_then(Pending::of_plan).is_none();

        is_just_approved || status.observed_generation != metadata.generation
    }

    /// What `Ready` adds while it is true, such as that the catalog cannot be read.
    fn caveat(&self) -> Option<String> {
        let readiness = self.condition(ReadinessType::Ready)?;

        let has_caveat = matches!(
            Reason::from(readiness.reason.as_str()),
            Reason::CatalogUnavailable | Reason::UpgradeAwaitsApproval | Reason::SignatureRefused
        );
        has_caveat.then(|| readiness.message.clone())
    }

    /// The conditions that say why the Subscription is not getting on, the gravest first.
    fn faults(&self) -> Vec<(&'a Condition, Fault)> {
        let of_plan =
            |condition: &'a Condition| (condition, fault_of_plan(self.plan, &condition.reason, &condition.message));
        let of_subscription = |condition: &'a Condition| (condition, fault_of(condition));
        let of_resolution = |condition: &'a Condition| {
            (condition, self.subscription.status.cause.as_ref().map_or_else(|| fault_of(condition), Fault::from))
        };

        // A pending plan has a message only while it is held, or one of its steps is being tried again.
        let held_up = self.condition(ConditionType::InstallPlanPending).filter(|pending| !pending.message.is_empty());

        let faults = [
            self.condition(ConditionType::RollbackRefused).map(of_subscription),
            self.condition(ConditionType::InstallPlanFailed).map(of_plan),
            self.condition(ConditionType::BundleUnpackFailed).map(of_subscription),
            self.condition(ConditionType::ResolutionFailed).map(of_resolution),
            held_up.map(of_plan),
        ];
        faults.into_iter().flatten().collect()
    }

    /// The fault that `Ready` or `Stalled` repeats, if it repeats one.
    fn fault_behind(&self, summary: &Condition) -> Option<Fault> {
        let (_, fault) = self.faults().into_iter().find(|(condition, _)| condition.reason == summary.reason)?;
        Some(fault)
    }
}

fn has_succeeded(csv: &Csv) -> bool {
    csv.status.phase == Some(csv::Phase::Succeeded)
}

fn fault_of(condition: &Condition) -> Fault {
    Fault::new(hint::Reason::Subscription(condition.reason.as_str().into()), &condition.message)
}

fn fault_of_plan(plan: Option<&InstallPlan>, reason: &str, message: &str) -> Fault {
    match plan.and_then(|plan| plan.status.cause.as_ref()) {
        Some(cause) => cause.into(),
        None => Fault::new(hint::Reason::Plan(reason.into()), message),
    }
}

fn package_of(csv: &Csv) -> String {
    let recorded = olm_resolver::Installed::of(csv, None).package;
    if recorded.is_empty() { csv_stem(&csv.metadata.name).to_owned() } else { recorded }
}

fn csv_named<'a>(subscription: &Subscription, csvs: &'a [Csv], name: &Option<String>) -> Option<&'a Csv> {
    let key = Key::new(&subscription.metadata.namespace, name.as_ref()?);
    csvs.iter().find(|csv| csv.metadata.key() == key)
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
