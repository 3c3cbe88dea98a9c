//! Which InstallPlans must be withdrawn, and which must be kept.
//!
//! A plan records what resolution chose at one moment, and may then wait for days. Until it has begun, it stands only
//! while the same choice would be made again. Once it has begun, it is the only thing that can finish its operators.

use std::{collections::BTreeSet, sync::Arc};

use olm_api::installplan::{Phase, Step, StepStatus};
use olm_api::{Csv, InstallPlan, Json, Key, Subscription, field, kind};
use serde_json::Value;

/// A bundle that a plan installs, or that resolution chooses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bundle {
    pub name: String,
    /// `None` if the plan does not say.
    pub catalog: Option<Key>,
    /// The CSV that it takes over from. `None` if there is none, or the plan does not say.
    pub replaces: Option<String>,
}

/// Why a plan is withdrawn.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("{0} is rejected")]
    Rejected(String),
    #[error("it upgrades from {0}, which is being rolled back")]
    LeavesRejected(String),
    #[error("{0} is no longer rejected")]
    RollbackCancelled(String),
    #[error("a later version has taken the place of {0}")]
    Overtaken(String),
    #[error("the Subscription for {0} now names another catalog")]
    OtherCatalog(String),
    #[error("{0} would no longer be chosen as it was planned")]
    NotChosen(String),
    #[error("{0} is now needed as well")]
    Lacks(String),
}

fn csv_step<'a>(plan: &'a InstallPlan, name: &str) -> Option<&'a Step> {
    plan.status.plan.iter().find(|step| step.resolving == name && step.resource.kind == kind::CSV.kind)
}

fn is_untouched(step: &Step) -> bool {
    step.status == StepStatus::default()
        || matches!(step.status, StepStatus::Unknown | StepStatus::NotPresent | StepStatus::Held)
}

fn planned(plan: &InstallPlan, name: &str) -> Bundle {
    let stated = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut bundle = Bundle { name: name.to_owned(), ..Bundle::default() };

    if let Some(step) = csv_step(plan, name) {
        // The manifest is either the CSV, or a pointer to its bundle.
        let manifest: Value = serde_json::from_str(&step.resource.manifest).unwrap_or_default();
        bundle.replaces = stated(manifest.text("/replaces")).or(stated(manifest.text("/spec/replaces")));
        bundle.catalog = Some(Key::new(&step.resource.source_namespace, &step.resource.source_name));
    } else if let Some(lookup) = plan.status.bundle_lookups.iter().find(|lookup| lookup.identifier == name) {
        bundle.replaces = stated(&lookup.replaces);
        bundle.catalog = Some(Key::new(&lookup.catalog_source_ref.namespace, &lookup.catalog_source_ref.name));
    }

    bundle.catalog.take_if(|catalog| catalog.name.is_empty());
    bundle
}

/// Whether a held plan names this bundle as one that has an obstacle.
pub fn is_obstructed(plan: &InstallPlan, name: &str) -> bool {
    let is_alone = plan.spec.cluster_service_version_names == [name];
    plan.is_held() && (is_alone || csv_step(plan, name).is_some_and(|step| step.status == StepStatus::Held))
}

/// Whether a plan was made for a Subscription, by this daemon or by upstream. A plan written by hand is not.
pub fn is_for(plan: &InstallPlan, subscription: &Subscription) -> bool {
    let reference = subscription.status.install_plan_ref.as_ref();
    let is_linked = plan.metadata.is_owned_by(&subscription.metadata)
        || plan.csvs_by_subscription().contains_key(&subscription.metadata.uid)
        || reference.is_some_and(|reference| reference.name == plan.metadata.name);

    is_linked && !subscription.metadata.is_deleting()
}

/// Whether an approved plan is for the Subscription controller to start. That controller first checks that the plan
/// still stands, so an approval cannot slip in between a change and the withdrawal that follows from it.
pub fn needs_review(plan: &InstallPlan, subscriptions: &[Arc<Subscription>]) -> bool {
    plan.status.plan.iter().all(is_untouched) && subscriptions.iter().any(|subscription| is_for(plan, subscription))
}

/// What is true in one namespace.
pub struct Facts<'a> {
    pub subscriptions: &'a [Subscription],
    /// Without copies.
    pub csvs: &'a [Arc<Csv>],
    pub plans: &'a [Arc<InstallPlan>],
    /// The installed CSVs that are rejected and are being rolled back.
    pub leaving: Vec<String>,
}

impl Facts<'_> {
    fn csv(&self, name: &str) -> Option<&Arc<Csv>> {
        self.csvs.iter().find(|csv| csv.metadata.name == name)
    }

    fn is_replaced(&self, name: &str) -> bool {
        self.csv(name).is_some_and(|csv| self.csvs.iter().any(|other| other.replaces(csv)))
    }

    fn is_rejected(&self, name: &str) -> bool {
        self.subscriptions.iter().flat_map(Subscription::rejected_csvs).any(|rejected| rejected == name)
    }

    /// Whether a failed plan is tried again.
    fn is_retried(&self, plan: &InstallPlan) -> bool {
        let moved = plan.csvs_by_subscription();
        let asks_for_retries = |subscription: &Subscription| {
            subscription.spec.has_failure_policy() && moved.contains_key(&subscription.metadata.uid)
        };
        self.subscriptions.iter().any(asks_for_retries) && !plan.is_superseded(self.plans)
    }

    /// Whether a plan may yet write something. Such a plan is never pruned.
    pub fn has_work_left(&self, plan: &InstallPlan) -> bool {
        let status = &plan.status;
        match status.phase {
            Some(Phase::RequiresApproval) => true,
            Some(Phase::Installing) => !status.plan.is_empty() || !status.bundle_lookups.is_empty(),
            Some(Phase::Failed) => self.is_retried(plan),
            _ => false,
        }
    }

    /// Whether an operator that is in the namespace depends on the plan for the rest of its objects.
    pub fn has_begun(&self, plan: &InstallPlan) -> bool {
        let is_current = |name: &str| self.csv(name).is_some() && !self.is_replaced(name);
        plan.status.plan.iter().any(|step| !is_untouched(step) && is_current(&step.resolving))
    }

    /// Whether a Subscription's plan stands still before its start: for an approval, an obstacle, or an error to end.
    pub fn is_waiting(&self, plan: &InstallPlan) -> bool {
        let is_running =
            plan.status.phase == Some(Phase::Installing) && plan.status.message.is_empty() && !plan.is_held();
        let is_ours = self.subscriptions.iter().any(|subscription| is_for(plan, subscription));

        is_ours && !is_running && self.has_work_left(plan) && !self.has_begun(plan)
    }

    /// The bundles to take out of a held plan that has begun, as one has that made the CSV of an unfit first install.
    ///
    /// Such a plan cannot be withdrawn, and may wait for ever. It keeps only what nothing else would install, so that
    /// it neither holds up its neighbours, nor later writes a version that they have left behind.
    pub fn detachable(&self, plan: &InstallPlan) -> BTreeSet<String> {
        if !plan.is_held() || !self.has_begun(plan) {
            return BTreeSet::new();
        }

        let steps = &plan.status.plan;
        let mut names: BTreeSet<String> = steps.iter().map(|step| step.resolving.clone()).collect();
        names.retain(|name| {
            let is_subscribed = self.subscriptions.iter().any(|other| field::text(&other.status.current_csv) == *name);
            let is_seen_to = is_subscribed || self.csv(name).is_some() || self.is_rejected(name);
            let has_started = steps.iter().any(|step| step.resolving == *name && !is_untouched(step));

            self.is_replaced(name) || (is_seen_to && !has_started)
        });
        names
    }

    /// A version in a plan that has failed for good, which the admin has rejected in order to get on without it.
    pub fn abandoned(&self, plan: &InstallPlan) -> Option<Objection> {
        if plan.status.phase != Some(Phase::Failed) || self.has_begun(plan) {
            return None;
        }

        let rejected = self.outstanding(plan).into_iter().find(|bundle| self.is_rejected(&bundle.name))?;
        Some(Objection::Rejected(rejected.name))
    }

    /// The bundles of a plan whose CSVs do not exist yet.
    pub fn outstanding(&self, plan: &InstallPlan) -> Vec<Bundle> {
        let names = plan.spec.cluster_service_version_names.iter();
        names.filter(|name| self.csv(name).is_none()).map(|name| planned(plan, name)).collect()
    }

    /// What speaks against a waiting plan, as far as can be told with no catalog.
    ///
    /// Every bundle counts, since a plan also carries the pending upgrades of the neighbours that it was not made for.
    pub fn objection(&self, plan: &InstallPlan) -> Option<Objection> {
        let names = &plan.spec.cluster_service_version_names;
        if let Some(rejected) = names.iter().find(|name| self.is_rejected(name)) {
            return Some(Objection::Rejected(rejected.clone()));
        }

        let taken_back = plan.rolled_back_csv().unwrap_or_default();
        if !taken_back.is_empty() {
            return (!self.is_rejected(taken_back)).then(|| Objection::RollbackCancelled(taken_back.to_owned()));
        }

        if let Some(replaced) = names.iter().find(|name| self.is_replaced(name)) {
            return Some(Objection::Overtaken(replaced.clone()));
        }

        let moved = plan.csvs_by_subscription();
        for subscription in self.subscriptions {
            let status = &subscription.status;
            let has_later_plan = status.install_plan_generation > plan.spec.generation;
            if let Some(name) = moved.get(&subscription.metadata.uid)
                && has_later_plan
                && field::text(&status.current_csv) != *name
            {
                return Some(Objection::Overtaken(name.clone()));
            }
        }

        self.outstanding(plan).into_iter().find_map(|bundle| self.objection_to_bundle(bundle))
    }

    fn objection_to_bundle(&self, bundle: Bundle) -> Option<Objection> {
        if let Some(replaces) = bundle.replaces.filter(|replaces| self.leaving.contains(replaces)) {
            return Some(Objection::LeavesRejected(replaces));
        }

        let subscription =
            self.subscriptions.iter().find(|other| field::text(&other.status.current_csv) == bundle.name)?;
        (bundle.catalog? != subscription.spec.catalog()).then_some(Objection::OtherCatalog(bundle.name))
    }
}

/// What resolution chooses now for the Subscriptions of one plan.
pub struct Chosen {
    pub bundles: Vec<Bundle>,
    /// Whether other Subscriptions were free to move too, so that some of the bundles may be theirs.
    pub includes_neighbours: bool,
}

/// What speaks against a plan's outstanding bundles, given what would be chosen now.
pub fn compare(outstanding: &[Bundle], chosen: &Chosen) -> Option<Objection> {
    fn agree<T: PartialEq>(planned: &Option<T>, chosen: &Option<T>) -> bool {
        planned.is_none() || chosen.is_none() || planned == chosen
    }

    for planned in outstanding {
        let is_chosen = chosen.bundles.iter().any(|choice| {
            choice.name == planned.name
                && agree(&planned.catalog, &choice.catalog)
                && agree(&planned.replaces, &choice.replaces)
        });
        if !is_chosen {
            return Some(Objection::NotChosen(planned.name.clone()));
        }
    }

    if chosen.includes_neighbours {
        return None;
    }
    let lacking = chosen.bundles.iter().find(|choice| outstanding.iter().all(|planned| planned.name != choice.name))?;
    Some(Objection::Lacks(lacking.name.clone()))
}

#[cfg(test)]
mod tests;
