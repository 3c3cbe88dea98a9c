//! A snapshot of one namespace, from which the decisions about its plans and Subscriptions are made.

use std::sync::Arc;

use olm_api::{Csv, InstallPlan, OperatorGroup, Subscription, installplan::Phase};

use super::{has_content, is_for, is_retried, is_starting, is_untouched};

#[derive(Default)]
pub struct Namespace {
    pub name: String,
    /// Each has the status that it is to get, which may be ahead of the stored one.
    pub subscriptions: Vec<Subscription>,
    /// The CSVs that run here, without copies.
    pub csvs: Vec<Arc<Csv>>,
    pub plans: Vec<Arc<InstallPlan>>,
    /// `None` unless the namespace has exactly one.
    pub group: Option<Arc<OperatorGroup>>,
}

impl Namespace {
    pub fn csv(&self, name: &str) -> Option<&Arc<Csv>> {
        self.csvs.iter().find(|csv| csv.metadata.name == name)
    }

    /// The CSV that a Subscription has installed, if that still exists.
    pub fn installed_csv(&self, subscription: &Subscription) -> Option<&Arc<Csv>> {
        self.csv(subscription.status.installed_csv.as_deref()?)
    }

    /// The CSV that a Subscription is at or is moving to, if that exists yet.
    pub fn current_csv(&self, subscription: &Subscription) -> Option<&Arc<Csv>> {
        self.csv(subscription.status.current_csv.as_deref()?)
    }

    /// The plan that a Subscription's status refers to.
    pub fn plan_of(&self, subscription: &Subscription) -> Option<&Arc<InstallPlan>> {
        let reference = subscription.status.install_plan_ref.as_ref()?;
        self.plans.iter().find(|plan| plan.metadata.name == reference.name)
    }

    /// Whether a Subscription's status refers to this very plan.
    pub fn is_plan_of(&self, subscription: &Subscription, plan: &InstallPlan) -> bool {
        self.plan_of(subscription).is_some_and(|own| own.metadata.uid == plan.metadata.uid)
    }

    pub fn has_failed_plan(&self, subscription: &Subscription) -> bool {
        self.plan_of(subscription).is_some_and(|plan| plan.status.phase == Some(Phase::Failed))
    }

    /// The Subscriptions that are at, or are moving to, one of these CSVs.
    pub fn subscriptions_to<'a>(&'a self, csv_names: &'a [String]) -> impl Iterator<Item = &'a Subscription> {
        self.subscriptions.iter().filter(|subscription| {
            subscription.status.current_csv.as_ref().is_some_and(|current| csv_names.contains(current))
        })
    }

    /// The Subscription that is at, or is moving to, this CSV.
    pub fn subscription_to(&self, csv_name: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|subscription| subscription.status.current_csv.as_deref() == Some(csv_name))
    }

    /// Whether the OperatorGroup lets an upgrade replace a version that has failed.
    pub fn fails_forward(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.fails_forward())
    }

    /// Whether the CSV that this one replaces is still there, so that the upgrade is not over.
    pub fn has_predecessor(&self, csv: &Csv) -> bool {
        self.csvs.iter().any(|older| csv.replaces(older))
    }

    /// Whether another CSV is taking over from this one. One that is being deleted is not.
    pub fn has_successor(&self, csv: &Csv) -> bool {
        self.csvs.iter().any(|newer| newer.replaces(csv) && !newer.metadata.is_deleting())
    }

    /// Whether a CSV of this name exists, and any other replaces it.
    pub fn is_replaced(&self, csv_name: &str) -> bool {
        self.csv(csv_name).is_some_and(|csv| self.csvs.iter().any(|newer| newer.replaces(csv)))
    }

    /// Whether any Subscription has rejected this version.
    pub fn is_rejected(&self, csv_name: &str) -> bool {
        self.subscriptions.iter().any(|subscription| subscription.rejects(csv_name))
    }

    /// The names of the installed CSVs that are rejected, and that have a way back.
    pub fn rolling_back(&self) -> Vec<&str> {
        let rolling_back = self.subscriptions.iter().filter(|subscription| subscription.is_rolling_back());
        rolling_back.filter_map(|subscription| subscription.status.installed_csv.as_deref()).collect()
    }

    /// Whether some plan is creating its CSVs right now. It wakes the namespace when it has.
    pub fn has_starting_plan(&self) -> bool {
        self.plans.iter().any(|plan| is_starting(plan))
    }

    /// Whether a plan was made for any of the Subscriptions.
    pub fn is_for_subscription(&self, plan: &InstallPlan) -> bool {
        self.subscriptions.iter().any(|subscription| is_for(plan, subscription))
    }

    /// Whether a plan may yet write something.
    pub fn has_work_left(&self, plan: &InstallPlan) -> bool {
        match plan.status.phase {
            Some(Phase::RequiresApproval) => true,
            Some(Phase::Installing) => has_content(plan),
            Some(Phase::Failed) => is_retried(plan, &self.subscriptions, &self.plans),
            _ => false,
        }
    }

    /// Whether an operator that is in the namespace depends on the plan for the rest of its objects.
    pub fn has_begun(&self, plan: &InstallPlan) -> bool {
        let is_running = |csv_name: &str| self.csv(csv_name).is_some() && !self.is_replaced(csv_name);

        plan.status.plan.iter().any(|step| !is_untouched(step) && is_running(&step.resolving))
    }
}
