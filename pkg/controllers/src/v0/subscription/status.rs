//! Sets the conditions of each Subscription that resolution does not, and stores the status.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use olm_api::{
    CatalogSource, Condition, Conditions, Key, Subscription, extension, field, kind,
    subscription::{CatalogHealth, ConditionType, Reason},
    time,
    upgrades::HoldReason,
};
use olm_policy::{
    holds,
    plans::Namespace,
    subscriptions::{
        conditions::{self, PIN_TYPES, PLAN_TYPES},
        history,
        progress::is_passing,
        readiness::{self, Observed},
    },
};
use olm_resolver::{Installed, path::Verdict};

use super::{Context, holds::Restraints, namespace_key, pin, rejections, resolve::Outcome};
use crate::{content::Catalogs, metrics};

/// The longest that the status of a first install waits for its plan's first attempt, which would otherwise have it
/// written three times in a row.
pub(super) const FIRST_ATTEMPT_WAIT: Duration = Duration::from_secs(2);

/// Shows a condition, if there is one, and removes those of the other types on the same topic.
pub(super) fn show_one_of(subscription: &mut Subscription, types: &[ConditionType], condition: Option<&Condition>) {
    for type_ in types {
        let of_this_type = condition.filter(|condition| condition.type_ == *type_);
        subscription.status.conditions.set_or_unset(type_, of_this_type.cloned());
    }
}

pub(super) fn describe(context: &Context, namespace: &mut Namespace, outcome: &Outcome, restraints: &Restraints) {
    // They are taken out of the snapshot so that they can be changed. No condition depends on another Subscription.
    let mut subscriptions = std::mem::take(&mut namespace.subscriptions);

    for subscription in &mut subscriptions {
        show_catalog_health(&context.catalogs, subscription);
        show_deprecations(&context.catalogs, subscription);

        let of_plan = conditions::of_plan(namespace, subscription);
        show_one_of(subscription, PLAN_TYPES, of_plan.as_ref());

        let of_operator = conditions::of_operator(namespace, subscription);
        subscription.status.conditions.set_or_unset(ConditionType::OperatorUnhealthy, of_operator);

        subscription.status.cause = conditions::cause_of_no_resolution(namespace, subscription);

        let held = restraints.held(namespace, subscription);
        subscription.status.held = holds::report::status(held, subscription.status.held.as_ref(), time::now());

        let by_rule = subscription.status.held.as_ref().map(holds::report::condition);
        let hold = by_rule.or_else(|| hold_by_dependant(subscription, outcome));
        show_pin(&context.catalogs, namespace, subscription, hold);
        show_readiness(context, namespace, subscription, outcome);

        subscription.status.history = history::updated(&history::Observed {
            namespace,
            subscription,
            of_subscription: context.notary.attributions(&kind::SUBSCRIPTION, &subscription.metadata),
            of_plan: &|plan| context.notary.attributions(&kind::INSTALL_PLAN, &plan.metadata),
            now: time::now(),
        });
        subscription.status.verification = history::verification_of_installed(subscription);
    }

    namespace.subscriptions = subscriptions;
}

fn show_catalog_health(catalogs: &Catalogs, subscription: &mut Subscription) {
    let mut visible = catalogs.visible(&subscription.metadata.namespace);
    visible.sort_by_key(|source| source.metadata.key());

    let status = &mut subscription.status;
    status.catalog_health = visible.iter().map(|source| health_of(catalogs, source, &status.catalog_health)).collect();

    let condition = catalogs_condition(&subscription.spec.catalog(), &visible, &status.catalog_health);
    status.conditions.set(condition);
}

/// A catalog's entry in `catalogHealth`. It stays as it is, with its time, unless the health changes.
fn health_of(catalogs: &Catalogs, source: &CatalogSource, earlier: &[CatalogHealth]) -> CatalogHealth {
    let earlier = earlier.iter().find(|health| health.catalog_source_ref.uid == source.metadata.uid);

    // Every catalog is loading when the daemon starts, which says nothing about its health.
    let state = catalogs.state(&source.metadata.key());
    let healthy =
        if state.is_loading() { earlier.is_some_and(|health| health.healthy) } else { state.loaded.is_some() };

    match earlier {
        Some(earlier) if earlier.healthy == healthy => earlier.clone(),
        _ => CatalogHealth {
            catalog_source_ref: source.metadata.reference(&kind::CATALOG_SOURCE),
            healthy,
            last_updated: Some(time::now()),
        },
    }
}

/// `health` has an entry for each of the `visible` catalogs.
fn catalogs_condition(target: &Key, visible: &[Arc<CatalogSource>], health: &[CatalogHealth]) -> Condition {
    let type_ = ConditionType::CatalogSourcesUnhealthy;

    if visible.is_empty() {
        let message = "dependency resolution requires at least one catalogsource";
        return Condition::new(type_, true, Reason::NoCatalogSourcesFound, message);
    }

    let position = visible.iter().position(|source| source.metadata.key() == *target);
    let problem = match position.and_then(|position| health.get(position)) {
        None => format!("targeted catalogsource {target} missing"),
        Some(of_target) if !of_target.healthy => format!("targeted catalogsource {target} unhealthy"),
        Some(_) if health.iter().any(|other| !other.healthy) => "another catalogsource is unhealthy".into(),
        Some(_) => {
            let message = "all available catalogsources are healthy";
            return Condition::new(type_, false, Reason::AllCatalogSourcesHealthy, message);
        }
    };
    Condition::new(type_, true, Reason::UnhealthyCatalogSourceFound, problem)
}

/// Shows what the catalog says of the installed package, channel and bundle. Without the catalog, nothing changes.
fn show_deprecations(catalogs: &Catalogs, subscription: &mut Subscription) {
    let Some(loaded) = pin::catalog_of(catalogs, subscription) else {
        return;
    };
    let package_name = &subscription.spec.name;
    let channel_name = field::text(&subscription.spec.channel);
    let bundle_name = field::text(&subscription.status.installed_csv);

    let mut of_package = None;
    let mut of_channel = None;
    let mut of_bundle = None;

    if let Some(package) = loaded.catalog.packages.get(package_name)
        && let Some(bundle) = package.bundle(bundle_name)
    {
        let channel_notice = package.channel(channel_name).and_then(|channel| channel.deprecation.as_ref());

        of_package = package.deprecation.as_ref().map(|notice| format!("olm.package/{package_name}: {notice}"));
        of_channel = channel_notice.map(|notice| format!("olm.channel/{channel_name}: {notice}"));
        of_bundle = bundle.deprecation.as_ref().map(|notice| format!("olm.bundle/{bundle_name}: {notice}"));
    }

    let notices: Vec<&str> = [&of_package, &of_channel, &of_bundle].into_iter().filter_map(Option::as_deref).collect();
    let of_all = field::optional(notices.join("; "));

    show_deprecation(subscription, ConditionType::PackageDeprecated, of_package);
    show_deprecation(subscription, ConditionType::ChannelDeprecated, of_channel);
    show_deprecation(subscription, ConditionType::BundleDeprecated, of_bundle);
    show_deprecation(subscription, ConditionType::Deprecated, of_all);
}

fn show_deprecation(subscription: &mut Subscription, type_: ConditionType, message: Option<String>) {
    let condition = message.map(|message| Condition::new(&type_, true, "", message));
    subscription.status.conditions.set_or_unset(type_, condition);
}

/// `UpgradeHeld`, if the upgrade would strand an operator of another namespace. Extensions give the same reason.
fn hold_by_dependant(subscription: &Subscription, outcome: &Outcome) -> Option<Condition> {
    let reason = extension::Reason::NeededByDependent;

    if !outcome.is_resolved {
        let earlier = subscription.status.conditions.find(ConditionType::UpgradeHeld);
        return earlier.filter(|hold| hold.reason == reason).cloned();
    }

    let stranding = outcome.held_back.get(&subscription.metadata.name)?;
    Some(Condition::new(ConditionType::UpgradeHeld, true, reason, stranding.to_string()))
}

/// Shows what `spec.version` holds back or cannot reach, unless another hold comes first. Without the catalog, nothing
/// changes.
fn show_pin(
    catalogs: &Catalogs,
    namespace: &Namespace,
    subscription: &mut Subscription,
    other_hold: Option<Condition>,
) {
    let mut condition = other_hold;

    if condition.is_none()
        && let Some(pin) = &subscription.spec.version
        && let Some(csv) = namespace.installed_csv(subscription)
    {
        let installed = Installed::of(csv, Some(&subscription.spec.name));
        let Some(verdict) = pin::verdict(catalogs, subscription, &installed) else {
            return;
        };

        condition =
            if verdict == Verdict::NoPath && pin::has_path_but_for_rejections(catalogs, subscription, &installed) {
                Some(conditions::of_rejected_pin(subscription, pin))
            } else {
                conditions::of_pin(&verdict, pin, &installed.name)
            };
    }

    show_one_of(subscription, PIN_TYPES, condition.as_ref());
}

fn show_readiness(context: &Context, namespace: &Namespace, subscription: &mut Subscription, outcome: &Outcome) {
    let generation = subscription.metadata.generation;
    let observed = Observed {
        namespace,
        subscription,
        record: context.record_of(subscription),
        has_catalog: context.catalogs.sources.get(&subscription.spec.catalog()).is_some(),
        is_resolved: outcome.is_resolved,
    };

    if let Some(readiness) = readiness::judge(&observed) {
        readiness.write_to(&mut subscription.status.conditions, generation);
    }
    subscription.status.observed_generation = generation;
}

/// Writes the statuses that have changed. `stored` has the namespace's Subscriptions as they were read.
pub(super) async fn store_all(context: &Context, stored: &[Arc<Subscription>], namespace: &Namespace) -> Result<()> {
    let key = namespace_key(&namespace.name);

    let pairs = stored.iter().zip(&namespace.subscriptions);
    let (passing, mut due): (Vec<_>, Vec<_>) = pairs.partition(|(old, new)| is_passing(namespace, old, new));

    if passing.is_empty() {
        context.postponements.forget(&key);
    } else if let Some(time_left) = context.postponements.postpone(&key) {
        context.queue.add_after(key, time_left);
    } else {
        due.extend(passing);
    }

    for (old, new) in due {
        store(context, old, new.clone()).await?;
    }
    Ok(())
}

/// Writes the status of `new` if it differs from that of `old`, which is the Subscription as it was read.
async fn store(context: &Context, old: &Subscription, mut new: Subscription) -> Result<()> {
    metrics::synced(&context.subscriptions, old);

    // The annotation goes first, so that no stored rejection is ever without its copy.
    let metadata = rejections::save(context, &new).await?;
    if new.status == old.status {
        return Ok(());
    }

    new.status.last_updated = Some(time::now());
    let seen = Subscription { metadata, ..old.clone() };
    context.client.set_status(&kind::SUBSCRIPTION, &seen, &new.status).await?;

    announce_failures(context, old, &new);
    announce_hold(context, old, &new);
    Ok(())
}

fn announce_hold(context: &Context, old: &Subscription, new: &Subscription) {
    let Some(held) = holds::report::news(old.status.held.as_ref(), new.status.held.as_ref()) else {
        return;
    };

    let reason = Reason::UpgradeHeld;
    if held.reason == HoldReason::InvalidUpgradeRules {
        context.recorder.warning(&kind::SUBSCRIPTION, &new.metadata, reason.as_str(), &held.message);
    } else {
        context.recorder.normal(&kind::SUBSCRIPTION, &new.metadata, reason.as_str(), &held.message);
    }
}

/// Records an Event for each failure that is new.
fn announce_failures(context: &Context, old: &Subscription, new: &Subscription) {
    for type_ in [ConditionType::ResolutionFailed, ConditionType::BundleUnpackFailed] {
        let Some(failure) = new.status.conditions.find(&type_) else {
            continue;
        };
        if old.status.conditions.find(&type_).is_some_and(|earlier| earlier.message == failure.message) {
            continue;
        }

        let reason = if failure.reason == Reason::SignatureRefused { failure.reason.as_str() } else { type_.as_str() };
        context.recorder.warning(&kind::SUBSCRIPTION, &new.metadata, reason, &failure.message);

        // Upstream OLM records this one on the Namespace, so that is where its users look.
        if type_ == ConditionType::ResolutionFailed
            && let Some(namespace) = context.namespaces.find("", &new.metadata.namespace)
        {
            context.recorder.warning(&kind::NAMESPACE, &namespace.metadata, type_.as_str(), &failure.message);
        }
    }
}
