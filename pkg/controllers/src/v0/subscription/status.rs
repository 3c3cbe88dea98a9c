//! A Subscription's status, as a function of the plans, CSVs and catalogs around it.

use std::sync::Arc;

use olm_api::{
    Condition, Conditions, InstallPlan, Subscription, field, installplan, kind, labels,
    subscription::{CatalogHealth, PlanRef, State},
    time::now,
};
use olm_resolver::Installed;

use super::{Context, Namespace};
use crate::content::Catalogs;

pub const RESOLUTION_FAILED: &str = "ResolutionFailed";
pub const UNPACKING: &str = "BundleUnpacking";
pub const UNPACK_FAILED: &str = "BundleUnpackFailed";
pub const UNHEALTHY: &str = "OperatorUnhealthy";

fn link(Subscription { spec, status, .. }: &mut Subscription, plan: &InstallPlan, csv: &str) {
    if plan.rolled_back_csv().is_some() {
        (status.previous_csv, status.trial_csv) = Default::default();
    } else if status.installed_csv.is_some() && spec.rolls_back() {
        status.trial_csv = field::optional(csv);
    }
    let it = plan.metadata.reference(&kind::INSTALL_PLAN);
    status.installplan = Some(PlanRef {
        api_version: it.api_version.clone(),
        kind: it.kind.clone(),
        name: it.name.clone(),
        uuid: it.uid.clone(),
    });
    (status.install_plan_ref, status.install_plan_generation, status.current_csv) =
        (Some(it), plan.spec.generation, field::optional(csv));
}

/// A running CSV of the package that no Subscription claims, as after a Subscription is made anew.
fn orphan(namespace: &Namespace, package: &str) -> Option<String> {
    let claimed = |name: &String| {
        namespace
            .subscriptions
            .iter()
            .any(|it| field::text(&it.status.installed_csv) == *name || field::text(&it.status.current_csv) == *name)
    };
    let own: Vec<_> = namespace
        .csvs
        .iter()
        .filter(|it| !it.metadata.is_deleting() && Installed::of(it, None).package == package)
        .collect();
    let newest = own.iter().find(|it| own.iter().all(|other| field::text(&other.spec.replaces) != it.metadata.name))?;
    (!own.iter().any(|it| claimed(&it.metadata.name))).then(|| newest.metadata.name.clone())
}

/// Brings each Subscription's plan, CSVs and state up to date. A plan names the Subscriptions that it was made for,
/// so a crash between making it and saying so here loses nothing.
pub(super) fn follow(namespace: &mut Namespace) {
    for index in 0..namespace.subscriptions.len() {
        let mut it = namespace.subscriptions[index].clone();
        let started = namespace.plans.iter().filter(|plan| plan.status.phase.is_some());
        for plan in started {
            let generated = it.status.install_plan_ref.is_none()
                && it.metadata.annotation(labels::GENERATED_BY) == plan.metadata.name;
            let csv = plan
                .csvs_by_subscription()
                .remove(&it.metadata.uid)
                .or(generated.then(|| field::text(&it.spec.starting_csv).to_owned()));
            if let Some(csv) = csv.filter(|_| plan.spec.generation > it.status.install_plan_generation) {
                link(&mut it, plan, &csv);
            }
        }
        // A failed plan is not retried once a later one has taken part of its work, so the rest is planned anew.
        let is_given_up = |plan: &Arc<InstallPlan>| {
            plan.status.phase == Some(installplan::Phase::Failed) && plan.is_superseded(&namespace.plans)
        };
        let guarded = namespace.subscriptions.iter().any(|other| other.spec.has_failure_policy());
        let is_detached = |plan: &Arc<InstallPlan>| {
            plan.metadata.annotations.contains_key(labels::SUBSCRIPTIONS)
                && !plan
                    .spec
                    .cluster_service_version_names
                    .iter()
                    .any(|name| name == field::text(&it.status.current_csv))
        };
        let plan =
            namespace.plan_of(&it).cloned().filter(|plan| !(is_detached(plan) || (guarded && is_given_up(plan))));
        let (fails_forward, status) = (namespace.fails_forward() || it.spec.has_failure_policy(), &mut it.status);
        if namespace.csv(field::text(&status.current_csv)).is_none() && plan.is_none() {
            (status.install_plan_ref, status.installplan) = (None, None);
            let installed = namespace.csv(field::text(&status.installed_csv)).map(|csv| csv.metadata.name.clone());
            status.current_csv = installed.or_else(|| orphan(namespace, &it.spec.name));
        }
        status.state = if let Some(current) = namespace.csv(field::text(&status.current_csv)) {
            if status.installed_csv.is_some() && current.spec.replaces == status.installed_csv {
                status.previous_csv.clone_from(&status.installed_csv);
            }
            status.installed_csv.clone_from(&status.current_csv);
            Some(State::AtLatestKnown)
        } else if status.current_csv.is_none() {
            None
        } else if fails_forward && plan.is_some_and(|plan| plan.status.phase == Some(installplan::Phase::Failed)) {
            Some(State::UpgradeFailed)
        } else {
            Some(State::UpgradePending)
        };
        namespace.subscriptions[index] = it;
    }
}

fn plan_condition(namespace: &Namespace, subscription: &Subscription) -> Option<Condition> {
    subscription.status.install_plan_ref.as_ref()?;
    let Some(plan) = namespace.plan_of(subscription) else {
        return Some(Condition::new("InstallPlanMissing", true, "ReferencedInstallPlanNotFound", ""));
    };
    let stated = plan.status.conditions.find("Installed").filter(|it| !it.is_true());
    let message = stated.map_or(&plan.status.message, |it| &it.message);
    match &plan.status.phase {
        Some(installplan::Phase::Complete) => None,
        Some(installplan::Phase::Failed) => {
            let reason = stated.map(|it| it.reason.as_str()).filter(|it| !it.is_empty());
            Some(Condition::new("InstallPlanFailed", true, reason.unwrap_or("InstallPlanFailed"), message))
        }
        _ if plan.is_held() => Some(Condition::new("InstallPlanPending", true, installplan::Reason::Held, message)),
        None => Some(Condition::new("InstallPlanPending", true, "InstallPlanNotYetReconciled", "")),
        Some(phase) => Some(Condition::new("InstallPlanPending", true, phase, message)),
    }
}

fn catalog_health(catalogs: &Catalogs, subscription: &mut Subscription) {
    let (mut visible, target) = (catalogs.visible(&subscription.metadata.namespace), subscription.spec.catalog());
    visible.sort_by_key(|source| source.metadata.key());
    let status = &mut subscription.status;
    let health = |source: &std::sync::Arc<olm_api::CatalogSource>| {
        let (state, catalog_source_ref) =
            (catalogs.state(&source.metadata.key()), source.metadata.reference(&kind::CATALOG_SOURCE));
        let old = status.catalog_health.iter().find(|old| old.catalog_source_ref.uid == source.metadata.uid);
        let healthy = if state.is_loading() { old.is_some_and(|old| old.healthy) } else { state.loaded.is_some() };
        old.filter(|old| old.healthy == healthy).cloned().unwrap_or(CatalogHealth {
            catalog_source_ref,
            healthy,
            last_updated: Some(now()),
        })
    };
    status.catalog_health = visible.iter().map(health).collect();
    let targeted = visible.iter().zip(&status.catalog_health).find(|(source, _)| source.metadata.key() == target);
    let (reason, message) = match targeted.map(|(_, health)| health.healthy) {
        _ if visible.is_empty() => {
            ("NoCatalogSourcesFound", "dependency resolution requires at least one catalogsource".into())
        }
        None => ("UnhealthyCatalogSourceFound", format!("targeted catalogsource {target} missing")),
        Some(false) => ("UnhealthyCatalogSourceFound", format!("targeted catalogsource {target} unhealthy")),
        _ if status.catalog_health.iter().any(|it| !it.healthy) => {
            ("UnhealthyCatalogSourceFound", "another catalogsource is unhealthy".into())
        }
        _ => ("AllCatalogSourcesHealthy", "all available catalogsources are healthy".into()),
    };
    status.conditions.set(Condition::new(
        "CatalogSourcesUnhealthy",
        reason != "AllCatalogSourcesHealthy",
        reason,
        message,
    ));
}

fn deprecations(catalogs: &Catalogs, Subscription { spec, status, .. }: &mut Subscription, namespace: &str) {
    let visible = spec.source_namespace == namespace || catalogs.is_global(&spec.catalog());
    let Some(loaded) = catalogs.state(&spec.catalog()).loaded.clone().filter(|_| visible) else { return };
    let package =
        loaded.catalog.packages.get(&spec.name).filter(|it| it.bundle(field::text(&status.installed_csv)).is_some());
    let notices = [
        ("Package", spec.name.as_str(), package.and_then(|it| it.deprecation.as_ref())),
        (
            "Channel",
            field::text(&spec.channel),
            package.and_then(|it| it.channel(field::text(&spec.channel))?.deprecation.as_ref()),
        ),
        (
            "Bundle",
            field::text(&status.installed_csv),
            package.and_then(|it| it.bundle(field::text(&status.installed_csv))?.deprecation.as_ref()),
        ),
    ];
    let mut all = Vec::new();
    for (level, name, notice) in notices {
        let (kind, message) =
            (format!("{level}Deprecated"), notice.map(|text| format!("olm.{}/{name}: {text}", level.to_lowercase())));
        status.conditions.set_or_unset(&kind, message.as_ref().map(|message| Condition::new(&kind, true, "", message)));
        all.extend(message);
    }
    status
        .conditions
        .set_or_unset("Deprecated", (!all.is_empty()).then(|| Condition::new("Deprecated", true, "", all.join("; "))));
}

/// Sets the conditions that resolution does not.
pub(super) fn describe(catalogs: &Catalogs, namespace: &mut Namespace) {
    for mut it in std::mem::take(&mut namespace.subscriptions) {
        catalog_health(catalogs, &mut it);
        deprecations(catalogs, &mut it, &namespace.name);
        let about_plan = plan_condition(namespace, &it);
        for kind in ["InstallPlanPending", "InstallPlanFailed", "InstallPlanMissing"] {
            it.status.conditions.set_or_unset(kind, about_plan.clone().filter(|condition| condition.type_ == kind));
        }
        let troubled = namespace
            .csv(field::text(&it.status.installed_csv))
            .filter(|it| olm_policy::csv::Trouble::of(&it.status).is_some());
        let condition = troubled.map(|it| {
            Condition::new(
                UNHEALTHY,
                true,
                field::text(&it.status.reason),
                format!("{}: {}", it.metadata.name, it.status.message),
            )
        });
        it.status.conditions.set_or_unset(UNHEALTHY, condition);
        namespace.subscriptions.push(it);
    }
}

/// Records an Event for each failure that is new.
pub(super) fn announce(context: &Context, old: &Subscription, new: &Subscription) {
    for kind in [RESOLUTION_FAILED, UNPACK_FAILED] {
        let said = old.status.conditions.find(kind).map(|it| &it.message);
        let Some(Condition { message, .. }) = new.status.conditions.find(kind).filter(|it| Some(&it.message) != said)
        else {
            continue;
        };
        context.recorder.warning(&kind::SUBSCRIPTION, &new.metadata, kind, message);
        if let Some(home) = context.namespaces.find("", &new.metadata.namespace).filter(|_| kind == RESOLUTION_FAILED) {
            context.recorder.warning(&kind::NAMESPACE, &home.metadata, kind, message);
        }
    }
}
