//! Reads `suspend` and `upgrades` into rules. What cannot be read becomes a rule that holds every upgrade.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use olm_api::{
    olmconfig,
    upgrades::{HeldBy, HoldReason, Upgrades, WindowKind},
};

use super::calendar::{self, Fault, Window};

pub(super) struct Rule {
    pub limit: Limit,
    pub by: HeldBy,
}

pub(super) enum Limit {
    Invalid(Invalid),
    Suspend,
    Deny(Vec<Window>),
    Allow(Vec<Window>),
    MinimumAge(SignedDuration),
}

/// A field of `spec.upgrades` that cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("spec.upgrades.windows[{index}]: {fault}")]
    Window { index: usize, fault: Fault },
    #[error("spec.upgrades.minimumAge: {0}")]
    MinimumAge(Fault),
}

/// Finds the first field that would hold every upgrade because it cannot be read.
pub fn check(upgrades: &Upgrades) -> Result<(), Invalid> {
    read_windows(upgrades, |_| true, Timestamp::UNIX_EPOCH)?;

    if let Some(age) = &upgrades.minimum_age {
        read_age(age)?;
    }
    Ok(())
}

pub(super) fn of_freeze(cluster: &olmconfig::Spec, now: Timestamp) -> Vec<Rule> {
    let mut limits = Vec::new();

    if cluster.suspend {
        limits.push(Limit::Suspend);
    }
    if let Some(upgrades) = &cluster.upgrades {
        limits.extend(deny_windows(upgrades, now));
    }
    limits.into_iter().map(|limit| Rule { limit, by: HeldBy::ClusterFreeze }).collect()
}

pub(super) fn of_operator(is_suspended: bool, own: &Upgrades, defaults: &Upgrades, now: Timestamp) -> Vec<Rule> {
    let as_own = |limit| Rule { limit, by: HeldBy::Operator };
    let as_default = |limit| Rule { limit, by: HeldBy::ClusterDefault };
    let mut rules = Vec::new();

    if is_suspended {
        rules.push(as_own(Limit::Suspend));
    }
    rules.extend(deny_windows(own, now).map(as_own));
    rules.extend(allow_windows(own, now).map(as_own).or_else(|| allow_windows(defaults, now).map(as_default)));
    rules.extend(minimum_age(own).map(as_own).or_else(|| minimum_age(defaults).map(as_default)));

    // A mistake must be seen at once, and not only when the rules before it have stopped holding.
    rules.sort_by_key(|rule| !matches!(rule.limit, Limit::Invalid(_)));
    rules
}

/// A window of an unknown kind is among these, so that it cannot be overridden.
fn deny_windows(upgrades: &Upgrades, now: Timestamp) -> Option<Limit> {
    limit_of(read_windows(upgrades, |kind| *kind != WindowKind::Allow, now), Limit::Deny)
}

fn allow_windows(upgrades: &Upgrades, now: Timestamp) -> Option<Limit> {
    limit_of(read_windows(upgrades, |kind| *kind == WindowKind::Allow, now), Limit::Allow)
}

fn limit_of(windows: Result<Vec<Window>, Invalid>, limit: fn(Vec<Window>) -> Limit) -> Option<Limit> {
    match windows {
        Ok(windows) if windows.is_empty() => None,
        Ok(windows) => Some(limit(windows)),
        Err(invalid) => Some(Limit::Invalid(invalid)),
    }
}

fn read_windows(
    upgrades: &Upgrades,
    is_wanted: fn(&WindowKind) -> bool,
    now: Timestamp,
) -> Result<Vec<Window>, Invalid> {
    let wanted = upgrades.windows.iter().enumerate().filter(|(_, window)| is_wanted(&window.kind));

    wanted.map(|(index, window)| Window::read(window, now).map_err(|fault| Invalid::Window { index, fault })).collect()
}

fn minimum_age(upgrades: &Upgrades) -> Option<Limit> {
    let age = read_age(upgrades.minimum_age.as_ref()?);

    Some(age.map_or_else(Limit::Invalid, Limit::MinimumAge))
}

fn read_age(text: &str) -> Result<SignedDuration, Invalid> {
    calendar::read_duration(text).map_err(Invalid::MinimumAge)
}

impl Rule {
    pub fn reason(&self) -> HoldReason {
        match self.limit {
            Limit::Invalid(_) => HoldReason::InvalidUpgradeRules,
            Limit::Suspend => HoldReason::Suspended,
            Limit::Deny(_) => HoldReason::DenyWindow,
            Limit::Allow(_) => HoldReason::OutsideAllowWindow,
            Limit::MinimumAge(_) => HoldReason::MinimumAge,
        }
    }
}

/// Completes "the bundle is held …".
impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whose = if self.by == HeldBy::Operator { "" } else { "the OLMConfig's " };

        match &self.limit {
            Limit::Invalid(invalid) => write!(formatter, "by a mistake in {whose}{invalid}"),
            Limit::Suspend => write!(formatter, "by {whose}spec.suspend"),
            Limit::Deny(_) => write!(formatter, "by a Deny window in {whose}spec.upgrades"),
            Limit::Allow(_) => write!(formatter, "outside the Allow windows in {whose}spec.upgrades"),
            Limit::MinimumAge(age) => write!(formatter, "by {whose}spec.upgrades.minimumAge of {age:#}"),
        }
    }
}
