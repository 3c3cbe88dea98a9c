//! The one condition that says whether what a Subscription asks for is what runs.

use olm_api::{
    Conditions, Readiness, Subscription, csv, field,
    installplan::{Phase, Reason},
};

use super::{Context, Namespace, pin, rollback, status};

/// `None` where all looks well, but an upgrade might be due.
fn judge(context: &Context, namespace: &Namespace, it: &Subscription) -> Option<Readiness> {
    let said = |kind: &str| {
        it.status.conditions.find(kind).filter(|it| it.is_true()).map(|it| (it.reason.clone(), it.message.clone()))
    };
    let (installed, name) =
        (namespace.csv(field::text(&it.status.installed_csv)), field::text(&it.status.installed_csv));
    let runs = installed
        .is_some_and(|csv| csv.status.phase == Some(csv::Phase::Succeeded) && context.predecessor(csv).is_none());
    let is_as_asked = runs
        && installed.is_some_and(|csv| pin::is_met(it, csv))
        && it.rejected_csvs().all(|rejected| rejected != name);
    let going = |reason: &str, message: String| Some(Readiness::reconciling(reason, message));
    if let Some((reason, message)) = said(rollback::REFUSED).or_else(|| said(pin::PIN_UNMET)) {
        // The revision controller goes on looking for a missing record.
        return Some(if reason == "NoRecord" {
            Readiness::reconciling(reason, message)
        } else {
            Readiness::stalled(reason, message)
        });
    }
    if let Some((reason, message)) = said("InstallPlanFailed") {
        return Some(if it.spec.has_failure_policy() {
            Readiness::reconciling(reason, message)
        } else {
            Readiness::stalled(reason, message)
        });
    }
    if let Some((reason, message)) = said("InstallPlanPending").filter(|(reason, _)| *reason == Reason::Held) {
        return Some(Readiness::stalled(reason, message));
    }
    match said(status::RESOLUTION_FAILED) {
        Some((reason, message))
            if reason == "ConstraintsNotSatisfiable"
                && context.own.catalogs.sources.get(&it.spec.catalog()).is_some() =>
        {
            return Some(Readiness::stalled(reason, message));
        }
        Some((_, message)) if is_as_asked && namespace.group.is_ok() => {
            return Some(Readiness::ready("CatalogUnavailable", format!("{name} is running, but {message}")));
        }
        Some((reason, message)) => return Some(Readiness::reconciling(reason, message)),
        None => {}
    }
    if let Some((reason, message)) =
        said(status::UNPACK_FAILED).or_else(|| said(status::UNPACKING)).or_else(|| said(status::UNHEALTHY))
    {
        return Some(Readiness::reconciling(reason, message));
    }
    if let Some(plan) = namespace.plan_of(it).filter(|_| said("InstallPlanPending").is_some()) {
        let waiting =
            format!("InstallPlan {} for {} awaits approval", plan.metadata.name, field::text(&it.status.current_csv));
        return match plan.status.phase {
            Some(Phase::RequiresApproval) if plan.spec.approved => {
                going("Installing", format!("installing {}", field::text(&it.status.current_csv)))
            }
            Some(Phase::RequiresApproval) if is_as_asked => Some(Readiness::ready("UpgradeAwaitsApproval", waiting)),
            Some(Phase::RequiresApproval) => Some(Readiness::stalled(Phase::RequiresApproval, waiting)),
            _ => going("Installing", format!("installing {}", field::text(&it.status.current_csv))),
        };
    }
    match installed {
        None if it.status.current_csv.is_none() => going("Resolving", "no version has been chosen yet".into()),
        None => Some(Readiness::stalled(
            "NotInstalled",
            format!(
                "ClusterServiceVersion {} is gone; delete its InstallPlan to install it again",
                field::text(&it.status.current_csv)
            ),
        )),
        Some(_) if !runs || field::text(&it.status.current_csv) != name => {
            going("Installing", format!("installing {}", field::text(&it.status.current_csv)))
        }
        Some(_) if field::text(&it.status.trial_csv) == name => {
            going("Stabilizing", format!("{name} must stay available for its stability period"))
        }
        Some(_) if !is_as_asked || rollback::holds(context, namespace, it) => {
            going("Upgrading", format!("{name} is not the last step"))
        }
        Some(_) if !namespace.resolved => None,
        Some(_) => Some(
            said(rollback::ROLLED_BACK)
                .map_or(Readiness::ready("Installed", format!("{name} is running")), |(_, why)| {
                    Readiness::stalled(rollback::ROLLED_BACK, format!("{name} is running, because {why}"))
                }),
        ),
    }
}

pub(super) fn describe(context: &Context, namespace: &mut Namespace) {
    for mut it in std::mem::take(&mut namespace.subscriptions) {
        pin::describe(&context.own.catalogs, namespace, &mut it);
        let generation = it.metadata.generation;
        // What was said of this same spec stands, so a restart changes nothing.
        let unsure = (it.status.observed_generation != generation)
            .then(|| Readiness::reconciling("Resolving", "waiting for the catalog"));
        if let Some(readiness) = judge(context, namespace, &it).or(unsure) {
            readiness.write_to(&mut it.status.conditions, generation);
        }
        it.status.observed_generation = generation;
        namespace.subscriptions.push(it);
    }
}
