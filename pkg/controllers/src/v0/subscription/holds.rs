//! Finds what [holds](olm_policy::holds) each Subscription's next upgrade.
//!
//! A held version is left out of resolution. Its operator thus stays where it is, whatever its neighbours would like,
//! and they move as far as they can without it.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{Csv, Subscription, extension::BundleName, field, installplan::Phase, kind, labels, upgrades::Held};
use olm_catalog::{Bundle, Content, Package};
use olm_policy::{
    extension::choice::name_of,
    holds::{Hold, Holds, Offered, Wait},
    plans::{self, Namespace},
    subscriptions::next_plan,
};
use olm_registry::Loaded;
use olm_resolver::{Input, Installed, path::Graph};
use tokio::task::block_in_place;

use super::{Context, namespace_key, pin};
use crate::holds::{self, Operator, Upgrades};

/// The holds on the Subscriptions of one namespace, by name. One that has no rules, or has nothing installed, is absent.
#[derive(Default)]
pub(super) struct Restraints(BTreeMap<String, Restraint>);

struct Restraint {
    holds: Holds,
    /// The bundle that the Subscription is moving to, or else the one that it could take soonest.
    next: Option<BundleName>,
    /// What holds `next`.
    hold: Option<Hold>,
    /// How long the bundle waits that could be taken soonest.
    shortest_wait: Wait,
    /// The CSV that was installed until somebody deleted it. To install a later one in its place is an upgrade too.
    deleted_csv: Option<String>,
}

/// Which of a Subscription's bundles resolution may choose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Admit {
    Free,
    /// Also those that will be the first to become free. A plan for one of them can be approved meanwhile.
    Soonest,
}

/// Also notes what is on offer in the annotations, and has the namespace queued when a hold ends.
pub(super) async fn observe(context: &Context, namespace: &mut Namespace) -> Result<Restraints> {
    let config = context.config.current();
    let mut restraints = Restraints::default();

    for index in 0..namespace.subscriptions.len() {
        let subscription = &namespace.subscriptions[index];
        let Some(installed_name) = &subscription.status.installed_csv else {
            continue;
        };

        let mut holds = Holds::of_subscription(subscription, config.as_deref(), Timestamp::now());
        let has_annotation = |key: &str| subscription.metadata.annotations.contains_key(key);
        if holds.is_empty() && !has_annotation(labels::FIRST_SEEN) && !has_annotation(labels::UPGRADE_NOW) {
            continue;
        }

        let Some(csv) = namespace.csv(installed_name).cloned() else {
            restraints.0.insert(subscription.metadata.name.clone(), Restraint::of_deleted(holds, installed_name));
            continue;
        };

        let outlook = look_ahead(context, namespace, subscription, &csv, &holds);
        if let Some(outlook) = &outlook {
            let installed =
                BundleName { name: csv.metadata.name.clone(), version: field::text(&csv.spec.version).into() };
            let operator =
                Operator { kind: &kind::SUBSCRIPTION, metadata: &subscription.metadata, installed: &installed };

            if let Some(metadata) = holds::note(&context.client, operator, &mut holds, &outlook.offered).await? {
                namespace.subscriptions[index].metadata = metadata;
            }
        }

        let subscription = &namespace.subscriptions[index];
        let next_to_be_freed = outlook.as_ref().and_then(|outlook| outlook.first_hold_to_end(&holds));
        let restraint = Restraint::new(holds, subscription, outlook);

        // The step that is free soonest may be one that cannot be resolved.
        for hold in restraint.hold.iter().chain(&next_to_be_freed) {
            holds::wake_after(&context.queue, namespace_key(&namespace.name), hold);
        }
        restraints.0.insert(subscription.metadata.name.clone(), restraint);
    }
    Ok(restraints)
}

/// What a Subscription's catalog has beyond the installed version.
struct Outlook {
    /// Every later version in its channels, so that the steps of a long upgrade all age at once.
    offered: Vec<Offered>,
    /// What can follow the installed version, best first.
    steps: Vec<BundleName>,
    /// The version that a plan is to install.
    pending: Option<BundleName>,
}

impl Outlook {
    fn first_hold_to_end(&self, holds: &Holds) -> Option<Hold> {
        let held_steps = self.steps.iter().filter(|step| holds.wait(step) != Wait::Free);

        holds.on(held_steps.min_by_key(|step| holds.wait(step))?)
    }
}

/// `None` if the catalog cannot say.
fn look_ahead(
    context: &Context,
    namespace: &Namespace,
    subscription: &Subscription,
    csv: &Csv,
    holds: &Holds,
) -> Option<Outlook> {
    let loaded = pin::catalog_of(&context.catalogs, subscription)?;
    let installed = Installed::of(csv, Some(&subscription.spec.name));

    let mut failed = next_plan::passed_over(namespace, subscription);
    failed.extend(subscription.rejected_csvs().cloned());

    pin::ask_of(&loaded, subscription, |graph| {
        let package = graph.package;
        let next = Graph { failed: &failed, ..*graph }.next(&installed);
        let steps: Vec<&Bundle> = next.iter().filter_map(|step| installable(package, &step.entry.name)).collect();

        let entries = graph.channels.iter().flat_map(|channel| &channel.entries);
        let mut upgrades: Vec<&Bundle> = entries.filter_map(|entry| installable(package, &entry.name)).collect();
        upgrades.retain(|bundle| Some(&bundle.version) > installed.version.as_ref());
        upgrades.extend(&steps);
        let upgrades = Upgrades { all: upgrades, next: &steps, pin: subscription.spec.version.as_deref() };

        let is_rollback = namespace.plan_of(subscription).is_some_and(|plan| plan.rolled_back_csv().is_some());
        let pending = subscription.status.current_csv.as_ref().filter(|name| **name != installed.name && !is_rollback);
        Outlook {
            offered: holds::identify(holds, upgrades, |bundle| content(context, subscription, &loaded, bundle)),
            steps: steps.into_iter().map(name_of).collect(),
            pending: pending
                .filter(|name| !failed.contains(name))
                .and_then(|name| installable(package, name))
                .map(name_of),
        }
    })
}

fn installable<'a>(package: &'a Package, name: &str) -> Option<&'a Bundle> {
    package.bundle(name).map(AsRef::as_ref).filter(|bundle: &&Bundle| !bundle.is_withdrawn())
}

fn content(context: &Context, subscription: &Subscription, loaded: &Loaded, bundle: &Bundle) -> Option<Content> {
    if bundle.image.is_empty() {
        return block_in_place(|| loaded.catalog.content(bundle).ok());
    }

    let source = context.catalogs.sources.get(&subscription.spec.catalog())?;
    let waiter = namespace_key(&subscription.metadata.namespace);
    Some(context.bundles.get(&source, &bundle.image, &context.queue, &waiter).ok()?.content)
}

impl Restraint {
    fn new(holds: Holds, subscription: &Subscription, outlook: Option<Outlook>) -> Self {
        let status = &subscription.status;

        // While the catalog is away, as after a restart, what it last offered stands.
        let Outlook { steps, pending, .. } = outlook.unwrap_or_else(|| {
            let earlier = status.held.iter().map(|held| held.bundle.clone());
            let steps = earlier.filter(|bundle| Some(&bundle.name) != status.installed_csv.as_ref()).collect();
            Outlook { offered: Vec::new(), steps, pending: None }
        });

        let soonest = steps.into_iter().min_by_key(|bundle| holds.wait(bundle));
        let shortest_wait = soonest.as_ref().map_or(Wait::Free, |bundle| holds.wait(bundle));
        let next = pending.or(soonest);

        Self { hold: next.as_ref().and_then(|next| holds.on(next)), next, shortest_wait, holds, deleted_csv: None }
    }

    fn of_deleted(holds: Holds, csv_name: &str) -> Self {
        Self { holds, next: None, hold: None, shortest_wait: Wait::Free, deleted_csv: Some(csv_name.into()) }
    }

    /// Whether the holds apply to a bundle. If the catalog has lost a deleted CSV too, any version is a first install.
    fn covers(&self, package: &Package, bundle: &Bundle) -> bool {
        let Some(deleted) = &self.deleted_csv else {
            return true;
        };

        package.bundle(deleted).is_some_and(|deleted| bundle.precedence() > deleted.precedence())
    }
}

impl Restraints {
    fn of(&self, subscription: &Subscription) -> Option<&Restraint> {
        self.0.get(&subscription.metadata.name)
    }

    pub fn holds(&self, subscription: &Subscription) -> Option<&Holds> {
        self.of(subscription).filter(|restraint| restraint.deleted_csv.is_none()).map(|restraint| &restraint.holds)
    }

    /// Whether the Subscription has an upgrade that may not begin now.
    pub fn is_held(&self, subscription: &Subscription) -> bool {
        self.of(subscription).is_some_and(|restraint| restraint.hold.is_some())
    }

    pub fn holds_new_rights(&self, subscription: &Subscription) -> bool {
        self.holds(subscription).is_some_and(|holds| holds.holds_new_rights().is_some())
    }

    /// Rules out a Subscription's held bundles. They are taken from the input's own catalog, which may be newer than the
    /// one that was observed.
    pub fn exclude(&self, input: &mut Input, subscription: &Subscription, admit: Admit) {
        let Some(restraint) = self.of(subscription) else {
            return;
        };
        let longest_wait = if admit == Admit::Soonest { restraint.shortest_wait } else { Wait::Free };

        let source = input.sources.iter().find(|source| source.key == subscription.spec.catalog());
        if let Some(package) = source.and_then(|source| source.catalog.packages.get(&subscription.spec.name)) {
            let covered = package.bundles.iter().filter(|bundle| restraint.covers(package, bundle));
            let held = covered.filter(|bundle| restraint.holds.wait(&name_of(bundle)) > longest_wait);
            input.excluded.extend(held.map(|bundle| bundle.name.clone()));
        }
    }

    /// What a Subscription's status is to say of its hold.
    pub fn held(&self, namespace: &Namespace, subscription: &Subscription) -> Option<Held> {
        let restraint = self.of(subscription)?;
        if let Some(hold) = &restraint.hold {
            return Some(hold.held.clone());
        }

        let plan = namespace.plan_of(subscription)?;
        let awaits_approval = plan.status.phase == Some(Phase::RequiresApproval) && !plan.spec.approved;
        if !awaits_approval || !plans::holds::gains_rights(plan, subscription) {
            return None;
        }
        restraint.holds.on_new_rights(restraint.next.as_ref()?)
    }
}
