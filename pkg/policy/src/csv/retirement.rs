//! When a CSV that is being replaced may go.

use std::sync::Arc;

use olm_api::{
    Csv,
    csv::{Phase, Reason, Status},
};

use super::NextPhase;

/// Whether the CSV has given way to another version.
pub fn is_retiring(status: &Status) -> bool {
    matches!(status.phase, Some(Phase::Replacing | Phase::Deleting))
}

/// The other versions of a retiring CSV's operator.
pub struct Retirement<'a> {
    pub successors: &'a [Arc<Csv>],
    pub has_predecessor: bool,
    /// Whether a plan that rolls this CSV back is still installing. Until the earlier version owns its objects again,
    /// they would be garbage-collected with this one.
    pub rollback_is_installing: bool,
}

/// A chain is removed from its oldest end, once a later version has succeeded. `None` while the CSV has to wait.
pub fn after_retirement_check(status: &Status, observed: &Retirement) -> Option<NextPhase> {
    if status.phase == Some(Phase::Replacing) && observed.successors.is_empty() {
        let message = "the csv that was to replace this one is gone";
        return Some(NextPhase::new(Phase::Pending, Reason::NeedsReinstall, message));
    }

    let is_replaced = observed.successors.iter().any(|successor| successor.status.phase == Some(Phase::Succeeded));
    if !is_replaced || observed.has_predecessor || observed.rollback_is_installing {
        return None;
    }

    let message = "has been replaced by a newer ClusterServiceVersion that has successfully installed.";
    Some(NextPhase::new(Phase::Deleting, Reason::Replaced, message))
}

#[cfg(test)]
mod tests {
    use olm_api::csv::{Phase::*, Reason::*};

    use super::*;
    use crate::csv::samples::{csv, status};

    #[test]
    fn the_oldest_version_goes_once_a_later_one_has_succeeded() {
        let installing = [csv("v2", Installing)];
        let succeeded = [csv("v2", Replacing), csv("v3", Succeeded)];
        let before = |successors| Retirement { successors, has_predecessor: false, rollback_is_installing: false };

        let cases = [
            (Replacing, before(&installing[..]), None),
            (Replacing, before(&succeeded), Some((Deleting, Replaced))),
            (Replacing, Retirement { has_predecessor: true, ..before(&succeeded) }, None),
            (Replacing, Retirement { rollback_is_installing: true, ..before(&succeeded) }, None),
            (Replacing, before(&[]), Some((Pending, NeedsReinstall))),
            (Deleting, before(&[]), None),
        ];

        for (row, (phase, observed, expected)) in cases.into_iter().enumerate() {
            let next = after_retirement_check(&status(phase, BeingReplaced), &observed);
            assert_eq!(next.map(|next| (next.phase, next.reason)), expected, "row {row}");
        }
    }
}
