//! Whether an upgrade may begin now, and if not, what holds it and until when.
//!
//! Subscriptions, ClusterExtensions and the client all ask here. An operator's rules come from three places:
//!
//! | Rules | Source | Can the operator pass them? |
//! |---|---|---|
//! | The freeze | The OLMConfig's `suspend` and Deny windows | No. |
//! | Its own | Its `spec.suspend` and `spec.upgrades` | Yes, with the annotation `upgrade-now`. |
//! | The defaults | The rest of the OLMConfig's `upgrades` | Yes, in the same way, or by setting its own. |
//!
//! Only an upgrade that has not begun is asked about. A first install, a rollback and a change of settings never are.

mod calendar;
pub mod report;
pub mod rights;
mod rule;
mod sightings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use olm_api::{
    ClusterExtension, Meta, OlmConfig, Subscription,
    extension::BundleName,
    labels, time,
    upgrades::{Held, HeldBy, HoldReason, Upgrades},
};
use olm_catalog::{Version, lenient_version};

use self::{
    calendar::Opening,
    rule::{Limit, Rule},
    sightings::Sightings,
};
pub use self::{
    rule::{Invalid, check},
    sightings::{MAX_SIGHTINGS, Offered},
};

/// All that may hold one operator's upgrades, at one moment.
pub struct Holds {
    /// The first that holds a bundle is the one that is named, so the freeze comes first.
    rules: Vec<Rule>,
    new_rights: Option<HeldBy>,
    has_minimum_age: bool,
    sightings: Sightings,
    /// The version that the annotation `upgrade-now` names.
    hurried_version: Option<Version>,
    now: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub held: Held,
    /// When to ask again. `None` if only a change to an object can end the hold.
    pub recheck_at: Option<Timestamp>,
}

/// Orders bundles by how soon they may be installed. Of two that wait alike, the caller takes the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Free,
    /// All bundles that are old enough already have the same time.
    Held {
        old_enough_at: Timestamp,
    },
}

impl Holds {
    pub fn of_subscription(subscription: &Subscription, cluster: Option<&OlmConfig>, now: Timestamp) -> Self {
        let spec = &subscription.spec;
        Self::of_operator(&subscription.metadata, spec.suspend, spec.upgrades.as_ref(), cluster, now)
    }

    pub fn of_extension(extension: &ClusterExtension, cluster: Option<&OlmConfig>, now: Timestamp) -> Self {
        let spec = &extension.spec;
        Self::of_operator(&extension.metadata, spec.suspend, spec.upgrades.as_ref(), cluster, now)
    }

    /// The cluster's freeze alone, which also holds an upgrade that no Subscription asked for.
    pub fn of_freeze(cluster: Option<&OlmConfig>, now: Timestamp) -> Self {
        let now = time::whole_seconds(now);

        Self {
            rules: cluster.map(|cluster| rule::of_freeze(&cluster.spec, now)).unwrap_or_default(),
            new_rights: None,
            has_minimum_age: false,
            sightings: Sightings::default(),
            hurried_version: None,
            now,
        }
    }

    fn of_operator(
        metadata: &Meta,
        is_suspended: bool,
        own: Option<&Upgrades>,
        cluster: Option<&OlmConfig>,
        now: Timestamp,
    ) -> Self {
        let unset = Upgrades::default();
        let own = own.unwrap_or(&unset);
        let defaults = cluster.and_then(|cluster| cluster.spec.upgrades.as_ref()).unwrap_or(&unset);

        let mut holds = Self::of_freeze(cluster, now);
        holds.rules.extend(rule::of_operator(is_suspended, own, defaults, holds.now));
        holds.has_minimum_age = holds.rules.iter().any(|rule| match &rule.limit {
            Limit::MinimumAge(age) => !age.is_zero(),
            Limit::Invalid(invalid) => matches!(invalid, Invalid::MinimumAge(_)),
            _ => false,
        });
        holds.new_rights = match (own.hold_new_rights, defaults.hold_new_rights) {
            (Some(true), _) => Some(HeldBy::Operator),
            (None, Some(true)) => Some(HeldBy::ClusterDefault),
            _ => None,
        };

        holds.read_annotations(metadata);
        holds
    }

    /// Takes in the operator's annotations, as after [`Self::annotations`] have been written.
    pub fn read_annotations(&mut self, metadata: &Meta) {
        self.sightings = Sightings::read(metadata.annotation(labels::FIRST_SEEN));
        self.hurried_version = lenient_version(metadata.annotation(labels::UPGRADE_NOW));
    }

    /// Whether there is no rule at all.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.new_rights.is_none()
    }

    /// Who asks that an upgrade which gains a right or a webhook be approved, if anybody does.
    pub fn holds_new_rights(&self) -> Option<HeldBy> {
        self.new_rights.clone()
    }

    /// What holds the upgrade to a bundle, leaving aside its rights.
    pub fn on(&self, bundle: &BundleName) -> Option<Hold> {
        let cause = self.cause(bundle)?;
        let until = self.end_of_all(bundle);

        let end = until.map(|until| format!(", until {}", time::text(until))).unwrap_or_default();
        let held = Held {
            bundle: bundle.clone(),
            reason: cause.reason(),
            by: cause.by.clone(),
            until,
            since: None,
            message: format!("{} is held {cause}{end}", bundle.name),
        };
        Some(Hold { held, recheck_at: self.end_of(cause, bundle) })
    }

    /// What there is to say of a bundle that awaits approval for its new rights.
    pub fn on_new_rights(&self, bundle: &BundleName) -> Option<Held> {
        Some(Held {
            bundle: bundle.clone(),
            reason: HoldReason::NewRights,
            by: self.holds_new_rights()?,
            message: format!("{} is held until it is approved, since it gains a right or a webhook", bundle.name),
            ..Held::default()
        })
    }

    /// This searches no calendar, so it can be asked of every bundle of a package.
    pub fn wait(&self, bundle: &BundleName) -> Wait {
        if self.cause(bundle).is_none() {
            return Wait::Free;
        }
        Wait::Held { old_enough_at: self.old_enough_at(bundle).unwrap_or(Timestamp::MAX) }
    }

    fn rules_for(&self, bundle: &BundleName) -> impl Iterator<Item = &Rule> {
        let is_hurried = self.hurried_version.as_ref().is_some_and(|hurried| {
            lenient_version(&bundle.version).is_some_and(|version| version.cmp_precedence(hurried).is_le())
        });

        self.rules.iter().filter(move |rule| !is_hurried || rule.by == HeldBy::ClusterFreeze)
    }

    fn cause(&self, bundle: &BundleName) -> Option<&Rule> {
        self.rules_for(bundle).find(|rule| match &rule.limit {
            Limit::Invalid(_) | Limit::Suspend => true,
            Limit::Deny(windows) => windows.iter().any(|window| window.is_open_at(self.now)),
            Limit::Allow(windows) => !windows.iter().any(|window| window.is_open_at(self.now)),
            Limit::MinimumAge(_) => !self.is_old_enough(bundle),
        })
    }

    fn minimum_age(&self, bundle: &BundleName) -> Option<SignedDuration> {
        self.rules_for(bundle).find_map(|rule| match rule.limit {
            Limit::MinimumAge(age) if !age.is_zero() => Some(age),
            _ => None,
        })
    }

    /// It is never in the past. `None` for a bundle that has not been seen on offer.
    fn old_enough_at(&self, bundle: &BundleName) -> Option<Timestamp> {
        let Some(age) = self.minimum_age(bundle) else {
            return Some(self.now);
        };

        let time = self.sightings.first_seen(&bundle.name)?.checked_add(age).ok()?;
        Some(time.max(self.now))
    }

    fn is_old_enough(&self, bundle: &BundleName) -> bool {
        self.old_enough_at(bundle) == Some(self.now)
    }

    /// When one rule stops holding a bundle, or how far ahead it was followed in vain.
    fn end_of(&self, rule: &Rule, bundle: &BundleName) -> Option<Timestamp> {
        let opening = match &rule.limit {
            Limit::Invalid(_) | Limit::Suspend => return None,
            Limit::MinimumAge(_) => return self.old_enough_at(bundle),
            Limit::Deny(windows) => calendar::opening(Vec::new(), windows.clone(), self.now),
            Limit::Allow(windows) => calendar::opening(windows.clone(), Vec::new(), self.now),
        };

        match opening {
            Opening::At(time) | Opening::NotBefore(time) => Some(time),
        }
    }

    /// The first moment at which no rule holds a bundle.
    fn end_of_all(&self, bundle: &BundleName) -> Option<Timestamp> {
        let mut allow = Vec::new();
        let mut deny = Vec::new();

        for rule in self.rules_for(bundle) {
            match &rule.limit {
                Limit::Invalid(_) | Limit::Suspend => return None,
                Limit::Allow(windows) => allow.extend_from_slice(windows),
                Limit::Deny(windows) => deny.extend_from_slice(windows),
                Limit::MinimumAge(_) => {}
            }
        }

        match calendar::opening(allow, deny, self.old_enough_at(bundle)?) {
            Opening::At(time) => Some(time),
            Opening::NotBefore(_) => None,
        }
    }

    /// Whether it matters since when bundles have been on offer.
    pub fn has_minimum_age(&self) -> bool {
        self.has_minimum_age
    }

    /// Whether a bundle that has only a tag should be pulled, to learn what the tag names. That is so when it is new,
    /// and again when it may be installed.
    pub fn needs_digest(&self, bundle: &BundleName) -> bool {
        self.sightings.digest(&bundle.name).is_none() || self.is_old_enough(bundle)
    }

    /// Whether a bundle that is about to be installed is not the one whose age was counted.
    pub fn has_changed(&self, bundle_name: &str, digest: &str) -> bool {
        self.sightings.first_seen(bundle_name).is_some() && self.sightings.digest(bundle_name) != Some(digest)
    }

    /// The daemon's changes to an operator's annotations, given all the upgrades on offer. `None` removes one.
    pub fn annotations(&self, installed_version: &str, offered: &[Offered]) -> BTreeMap<&'static str, Option<String>> {
        let sightings =
            if self.has_minimum_age { self.sightings.after(offered, self.now) } else { Sightings::default() };

        let mut changes = BTreeMap::new();
        if sightings != self.sightings {
            changes.insert(labels::FIRST_SEEN, sightings.annotation());
        }

        // Left in place, it would let the same version through again after a rollback.
        if let Some(hurried) = &self.hurried_version
            && lenient_version(installed_version).is_some_and(|installed| installed.cmp_precedence(hurried).is_ge())
            && !offered.iter().any(|offer| offer.version.cmp_precedence(hurried).is_eq())
        {
            changes.insert(labels::UPGRADE_NOW, None);
        }
        changes
    }
}
