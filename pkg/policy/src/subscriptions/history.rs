//! A Subscription's `status.history`, which has an entry for each plan that has begun, and outlives those plans.

use jiff::Timestamp;
use olm_api::{
    InstallPlan, Subscription, Verification, csv,
    extension::BundleName,
    field,
    history::{Approver, HistoryEntry, MAX_ENTRIES, Outcome, PlanName},
    installplan::Phase,
};

use crate::{
    attribution::{Attributions, Decision},
    plans::Namespace,
};

pub struct Observed<'a> {
    pub namespace: &'a Namespace,
    pub subscription: &'a Subscription,
    /// Who rejected the versions that the Subscription's spec lists.
    pub of_subscription: Attributions,
    /// Who approved a plan.
    pub of_plan: &'a dyn Fn(&InstallPlan) -> Attributions,
    pub now: Timestamp,
}

/// The history, the newest entry first, once it has caught up with the plans and CSVs.
pub fn updated(observed: &Observed) -> Vec<HistoryEntry> {
    let mut history = observed.subscription.status.history.clone();

    let mut plans: Vec<&InstallPlan> = observed.namespace.plans.iter().map(AsRef::as_ref).collect();
    plans.sort_by_key(|plan| plan.spec.generation);

    // A plan from before the newest entry's has an entry already, or has had one.
    let newest_recorded = plans.iter().rposition(|plan| history.iter().any(|entry| is_entry_of(entry, plan)));
    for plan in &plans[newest_recorded.map_or(0, |position| position + 1)..] {
        if let Some(entry) = observed.entry_for(plan, history.last()) {
            history.insert(0, entry);
        }
    }
    history.truncate(MAX_ENTRIES);

    let mut later = Later::Nothing;
    for entry in &mut history {
        observed.follow(entry, later);

        let has_run = matches!(entry.outcome, Outcome::Installed | Outcome::Superseded);
        later = later.max(if has_run { Later::HasRun } else { Later::HasBegun });
    }
    history
}

/// How the installed version met the signature policy, by a history that is up to date.
pub fn verification_of_installed(subscription: &Subscription) -> Option<Verification> {
    last_verification(subscription, subscription.status.installed_csv.as_ref()?)
}

fn last_verification(subscription: &Subscription, csv_name: &str) -> Option<Verification> {
    let entry = subscription.status.history.iter().find(|entry| entry.bundle.name == csv_name)?;

    entry.verification.clone()
}

/// How far the rollouts after an entry's have come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Later {
    Nothing,
    HasBegun,
    HasRun,
}

fn is_entry_of(entry: &HistoryEntry, plan: &InstallPlan) -> bool {
    entry.install_plan.as_ref().is_some_and(|recorded| recorded.uid == plan.metadata.uid)
}

impl Observed<'_> {
    /// `None` unless the plan moves the Subscription and has begun.
    fn entry_for(&self, plan: &InstallPlan, oldest: Option<&HistoryEntry>) -> Option<HistoryEntry> {
        let has_begun = matches!(plan.status.phase, Some(Phase::Installing | Phase::Complete | Phase::Failed));
        if !has_begun || !plan.spec.approved {
            return None;
        }

        // A plan that is kept for its optional objects can outlive its entry.
        let started_at = plan.status.start_time.unwrap_or(self.now);
        if oldest.is_some_and(|oldest| oldest.started_at > Some(started_at)) {
            return None;
        }

        let csv_name = self.csv_planned_by(plan)?;
        Some(HistoryEntry {
            install_plan: Some(PlanName { name: plan.metadata.name.clone(), uid: plan.metadata.uid.clone() }),
            outcome: Outcome::RollingOut,
            approved: self.approver(plan, &csv_name),
            verification: self.verification(plan, &csv_name),
            started_at: Some(started_at),
            bundle: BundleName { name: csv_name, version: String::new() },
            ..HistoryEntry::default()
        })
    }

    fn csv_planned_by(&self, plan: &InstallPlan) -> Option<String> {
        if let Some(csv_name) = plan.csvs_by_subscription().remove(&self.subscription.metadata.uid) {
            return field::optional(csv_name);
        }

        // Upstream's plans name no Subscription, and neither does the plan that made this one for a dependency.
        let current_csv = self.subscription.status.current_csv.clone()?;
        let is_planned = plan.spec.cluster_service_version_names.contains(&current_csv);
        (is_planned && self.namespace.is_plan_of(self.subscription, plan)).then_some(current_csv)
    }

    /// A rollback puts back a record, which is as verified as it was when it was first installed.
    fn verification(&self, plan: &InstallPlan, csv_name: &str) -> Option<Verification> {
        match plan.rolled_back_csv() {
            Some(_) => last_verification(self.subscription, csv_name),
            None => plan.status.verifications.get(csv_name).cloned(),
        }
    }

    fn approver(&self, plan: &InstallPlan, csv_name: &str) -> Option<Approver> {
        match plan.rolled_back_csv() {
            Some(left) => self.of_subscription.author_of(&Decision::Rejected(left.into())),
            None => (self.of_plan)(plan).author_of(&Decision::Approved(csv_name.into())),
        }
    }

    /// Gives an entry the outcome that its plan, its CSV and the later rollouts now show.
    fn follow(&self, entry: &mut HistoryEntry, later: Later) {
        if entry.bundle.version.is_empty()
            && let Some(csv) = self.namespace.csv(&entry.bundle.name)
        {
            entry.bundle.version = field::text(&csv.spec.version).into();
        }

        let is_open =
            entry.outcome == Outcome::RollingOut || (entry.outcome == Outcome::Failed && later == Later::Nothing);
        if is_open {
            // A plan that is older than the signature policy is verified only once it runs.
            if let Some(plan) = self.namespace.plans.iter().find(|plan| is_entry_of(entry, plan)) {
                entry.verification = self.verification(plan, &entry.bundle.name);
            }

            let outcome = self.outcome_of_rollout(entry, later);

            if outcome != entry.outcome {
                entry.finished_at = (outcome != Outcome::RollingOut).then_some(self.now);
                entry.outcome = outcome;
            }
        }

        let is_rejected = self.subscription.rejects(&entry.bundle.name);
        match (&entry.outcome, later) {
            (Outcome::Installed, Later::HasRun) if !is_rejected => entry.outcome = Outcome::Superseded,
            (Outcome::Installed | Outcome::Failed, Later::HasBegun | Later::HasRun) if is_rejected => {
                entry.outcome = Outcome::RolledBack;
            }
            _ => {}
        }
    }

    fn outcome_of_rollout(&self, entry: &HistoryEntry, later: Later) -> Outcome {
        let name = &entry.bundle.name;
        let plan = self.namespace.plans.iter().find(|plan| is_entry_of(entry, plan));
        let plan_phase = plan.and_then(|plan| plan.status.phase.as_ref());
        let csv = self.namespace.csv(name);
        let csv_phase = csv.and_then(|csv| csv.status.phase.as_ref());

        if csv_phase == Some(&csv::Phase::Succeeded) {
            return Outcome::Installed;
        }
        if plan_phase == Some(&Phase::Failed) || csv_phase == Some(&csv::Phase::Failed) {
            return Outcome::Failed;
        }

        if later == Later::Nothing {
            let is_planned = plan.is_some_and(|plan| plan.spec.cluster_service_version_names.contains(name));
            return if is_planned || csv.is_some() { Outcome::RollingOut } else { Outcome::Abandoned };
        }
        if self.subscription.rejects(name) {
            return Outcome::RolledBack;
        }

        // The end of its rollout was not seen. A version that the next plan simply upgrades from must have run.
        let is_passed_over = self.namespace.plans.iter().any(|plan| plan.passed_over_csvs().contains(name));
        if plan_phase == Some(&Phase::Complete) && !is_passed_over { Outcome::Installed } else { Outcome::Abandoned }
    }
}

#[cfg(test)]
mod tests;
