//! How a held upgrade is shown, which is the same in both APIs.

use jiff::Timestamp;
use olm_api::{Condition, subscription::ConditionType, time, upgrades::Held};

/// The new `status.held`. Its `since` goes on from `earlier`, which is what was said of the same installed version.
pub fn status(held: Option<Held>, earlier: Option<&Held>, now: Timestamp) -> Option<Held> {
    let since = earlier.and_then(|earlier| earlier.since).unwrap_or(time::whole_seconds(now));

    Some(Held { since: Some(since), ..held? })
}

pub fn condition(held: &Held) -> Condition {
    Condition::new(ConditionType::UpgradeHeld, true, &held.reason, &held.message)
}

/// The hold that is worth an Event: one on another bundle, or for another reason, than before.
pub fn news<'a>(old: Option<&Held>, new: Option<&'a Held>) -> Option<&'a Held> {
    new.filter(|new| old.is_none_or(|old| old.bundle != new.bundle || old.reason != new.reason))
}

/// The message of `Ready` for an operator that runs while its upgrade is held.
pub fn running(installed: &str, held_message: &str) -> String {
    format!("{installed} is running, and {held_message}")
}
