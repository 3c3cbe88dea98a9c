//! Whether a plan that waits still stands.
//!
//! A review has two stages. [`verdict`] says what can be told from the namespace alone. If nothing there speaks against
//! the plan, the caller resolves again, and [`compare`] sets the result beside the plan.

use std::collections::BTreeSet;

use olm_api::{InstallPlan, Json, Key, field, installplan::Phase};
use olm_resolver::Choice;
use serde_json::Value;

use super::{Namespace, csv_step, is_kept_from_starting, is_refused, is_untouched};

/// A bundle that a plan installs, or that resolution chooses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bundle {
    pub name: String,
    /// `None` if the plan does not say.
    pub catalog: Option<Key>,
    /// The CSV that it takes over from. `None` if there is none, or the plan does not say.
    pub replaces: Option<String>,
}

impl Bundle {
    pub fn of_choice(choice: &Choice) -> Self {
        Self {
            name: choice.bundle.name.clone(),
            catalog: Some(choice.catalog.clone()),
            replaces: choice.replaces.clone(),
        }
    }

    fn of_plan(plan: &InstallPlan, name: &str) -> Self {
        let mut bundle = Self { name: name.to_owned(), ..Self::default() };

        if let Some(step) = csv_step(plan, name) {
            // The manifest is either a pointer to the bundle, or the CSV itself.
            let manifest: Value = serde_json::from_str(&step.resource.manifest).unwrap_or_default();
            let of_pointer = field::optional(manifest.text("/replaces"));
            let of_csv = field::optional(manifest.text("/spec/replaces"));

            bundle.replaces = of_pointer.or(of_csv);
            bundle.catalog = named_catalog(&step.resource.source_namespace, &step.resource.source_name);
        } else if let Some(lookup) = plan.status.bundle_lookups.iter().find(|lookup| lookup.identifier == name) {
            bundle.replaces = field::optional(&lookup.replaces);
            bundle.catalog = named_catalog(&lookup.catalog_source_ref.namespace, &lookup.catalog_source_ref.name);
        }
        bundle
    }

    /// Whether the two are the same, as far as both say.
    fn agrees_with(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(first: &Option<T>, second: &Option<T>) -> bool {
            first.is_none() || second.is_none() || first == second
        }

        self.name == other.name && agree(&self.catalog, &other.catalog) && agree(&self.replaces, &other.replaces)
    }
}

fn named_catalog(namespace: &str, name: &str) -> Option<Key> {
    if name.is_empty() { None } else { Some(Key::new(namespace, name)) }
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
    #[error("some of its upgrades are held, and the others need not wait")]
    PartlyHeld,
    #[error("the signature policy refuses one of its bundles, and the others need not wait")]
    PartlyRefused,
    #[error("it now needs approval only if it gains rights")]
    RightsUnchecked,
    #[error("{0} is now needed as well")]
    Lacks(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stands,
    Withdraw(Objection),
    /// The bundles of these names are better off in another plan.
    Detach(BTreeSet<String>),
    /// It stands if resolution would still choose these bundles.
    ResolveAgain(Vec<Bundle>),
    /// Another plan is creating its CSVs, so nothing can be said yet.
    Later,
}

/// What can be said of a plan with no catalog.
pub fn verdict(namespace: &Namespace, plan: &InstallPlan) -> Verdict {
    if let Some(rejected) = abandoned_version(namespace, plan) {
        return Verdict::Withdraw(Objection::Rejected(rejected));
    }

    let detachable = detachable(namespace, plan);
    if !detachable.is_empty() {
        return Verdict::Detach(detachable);
    }

    if !is_waiting(namespace, plan) {
        return Verdict::Stands;
    }
    if let Some(objection) = objection(namespace, plan) {
        return Verdict::Withdraw(objection);
    }
    if namespace.has_starting_plan() {
        return Verdict::Later;
    }

    // A rollback was not chosen by resolution.
    let outstanding = outstanding(namespace, plan);
    if outstanding.is_empty() || plan.rolled_back_csv().is_some() {
        return Verdict::Stands;
    }
    Verdict::ResolveAgain(outstanding)
}

/// The bundles of a plan whose CSVs do not exist yet.
pub(super) fn outstanding(namespace: &Namespace, plan: &InstallPlan) -> Vec<Bundle> {
    let names = plan.spec.cluster_service_version_names.iter();
    names.filter(|name| namespace.csv(name).is_none()).map(|name| Bundle::of_plan(plan, name)).collect()
}

/// A version in a plan that has failed for good, which the admin has rejected in order to get on without it.
fn abandoned_version(namespace: &Namespace, plan: &InstallPlan) -> Option<String> {
    if plan.status.phase != Some(Phase::Failed) || namespace.has_begun(plan) {
        return None;
    }

    outstanding(namespace, plan).into_iter().map(|bundle| bundle.name).find(|name| namespace.is_rejected(name))
}

/// The bundles to take out of a held plan that has begun, as one has that made the CSV of an unfit first install.
///
/// Such a plan cannot be withdrawn, and may wait for ever. It keeps only what nothing else would install, so that it
/// neither holds up its neighbours, nor later writes a version that they have left behind.
fn detachable(namespace: &Namespace, plan: &InstallPlan) -> BTreeSet<String> {
    if !plan.is_held() || !namespace.has_begun(plan) {
        return BTreeSet::new();
    }

    let steps = &plan.status.plan;
    let mut names: BTreeSet<String> = steps.iter().map(|step| step.resolving.clone()).collect();

    names.retain(|name| {
        let has_started = steps.iter().any(|step| step.resolving == *name && !is_untouched(step));
        let can_do_without_plan =
            namespace.subscription_to(name).is_some() || namespace.csv(name).is_some() || namespace.is_rejected(name);

        namespace.is_replaced(name) || (can_do_without_plan && !has_started)
    });
    names
}

/// Whether a Subscription's plan stands still before its start: for an approval, an obstacle, or an error to end.
pub(super) fn is_waiting(namespace: &Namespace, plan: &InstallPlan) -> bool {
    let is_running = plan.status.phase == Some(Phase::Installing) && plan.status.message.is_empty() && !plan.is_held();

    !is_running && namespace.is_for_subscription(plan) && namespace.has_work_left(plan) && !namespace.has_begun(plan)
}

/// What in the namespace speaks against a waiting plan.
///
/// Every bundle counts, since a plan also carries the pending upgrades of the neighbours that it was not made for.
fn objection(namespace: &Namespace, plan: &InstallPlan) -> Option<Objection> {
    let names = &plan.spec.cluster_service_version_names;
    if let Some(rejected) = names.iter().find(|name| namespace.is_rejected(name)) {
        return Some(Objection::Rejected(rejected.clone()));
    }

    if let Some(taken_back) = plan.rolled_back_csv() {
        if namespace.is_rejected(taken_back) {
            return None;
        }
        return Some(Objection::RollbackCancelled(taken_back.to_owned()));
    }

    if let Some(replaced) = names.iter().find(|name| namespace.is_replaced(name)) {
        return Some(Objection::Overtaken(replaced.clone()));
    }
    if let Some(overtaken) = overtaken_by_later_plan(namespace, plan) {
        return Some(Objection::Overtaken(overtaken));
    }

    // Planning applies the same policy, so it leaves the refused bundle out and does not make this plan again.
    let outstanding = outstanding(namespace, plan);
    if is_refused(plan) && is_kept_from_starting(plan) && outstanding.len() > 1 {
        return Some(Objection::PartlyRefused);
    }

    outstanding.into_iter().find_map(|bundle| objection_to_bundle(namespace, bundle))
}

/// A version in this plan whose Subscription has since been given a plan for another version.
fn overtaken_by_later_plan(namespace: &Namespace, plan: &InstallPlan) -> Option<String> {
    let planned_csvs = plan.csvs_by_subscription();

    for subscription in &namespace.subscriptions {
        let status = &subscription.status;

        if let Some(planned) = planned_csvs.get(&subscription.metadata.uid)
            && status.install_plan_generation > plan.spec.generation
            && status.current_csv.as_ref() != Some(planned)
        {
            return Some(planned.clone());
        }
    }
    None
}

fn objection_to_bundle(namespace: &Namespace, bundle: Bundle) -> Option<Objection> {
    if let Some(replaces) = bundle.replaces
        && namespace.rolling_back().contains(&replaces.as_str())
    {
        return Some(Objection::LeavesRejected(replaces));
    }

    let subscription = namespace.subscription_to(&bundle.name)?;
    if bundle.catalog? != subscription.spec.catalog() {
        return Some(Objection::OtherCatalog(bundle.name));
    }
    None
}

/// Which Subscriptions were free to move when a plan was resolved again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    OnlyThePlan,
    /// Others could move too, so some of the chosen bundles may be theirs.
    WithNeighbours,
}

/// What speaks against a plan's outstanding bundles, given what would be chosen now.
pub fn compare(outstanding: &[Bundle], chosen: &[Bundle], scope: Scope) -> Option<Objection> {
    for planned in outstanding {
        if !chosen.iter().any(|choice| choice.agrees_with(planned)) {
            return Some(Objection::NotChosen(planned.name.clone()));
        }
    }

    if scope == Scope::WithNeighbours {
        return None;
    }
    let lacking = chosen.iter().find(|choice| outstanding.iter().all(|planned| planned.name != choice.name))?;
    Some(Objection::Lacks(lacking.name.clone()))
}

#[cfg(test)]
mod tests;
