//! The decisions of someone who follows an install or an upgrade: which plans to approve, and when to stop waiting.

mod rollout;

use std::time::Duration;

use olm_api::{Subscription, upgrades::HeldBy};
pub use rollout::Rollout;

use crate::installed::{Installed, Pending, State};

/// Pods restart and images are pulled again, so a trouble must last this long to end the wait.
const PERSISTENCE: Duration = Duration::from_secs(20);

/// The daemon's watches lag a little behind what a client has just created, so a trouble this new may be none.
const GRACE: Duration = Duration::from_secs(3);

/// What the user wants done with a plan that awaits approval.
pub enum Approvals<'a> {
    Leave,
    /// Approve a plan that installs only these CSVs, which the user has just been shown.
    Of(Vec<&'a str>),
    /// As [`Self::Of`], and then show each later plan, and ask.
    OfThenAsk(Vec<&'a str>),
    /// Leave it. The plan of this name has just been approved, and the wait ends if it is withdrawn.
    Given(&'a str),
    /// Show each plan, and ask.
    Ask,
}

/// What to do with one plan that awaits approval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    Leave,
    Approve,
    Ask,
}

impl Approvals<'_> {
    pub fn response(&self, install: &Installed, pending: &Pending) -> Response {
        match self {
            Self::Of(shown) | Self::OfThenAsk(shown)
                if pending.csvs.iter().all(|csv| shown.contains(&csv.as_str())) =>
            {
                Response::Approve
            }
            // The first plan is not what was shown, and nothing runs until it is approved.
            Self::Of(_) if install.csv.is_none() => Response::Ask,
            Self::Ask | Self::OfThenAsk(_) => Response::Ask,
            Self::Of(_) | Self::Given(_) | Self::Leave => Response::Leave,
        }
    }
}

/// Which version must be ready for the wait to end.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    AnyVersion,
    /// The operator is ready before the daemon has begun, so it must also have left this CSV.
    OtherThan(Option<&'a str>),
    /// The operator has been let past its holds up to this version, which the daemon may have yet to notice.
    PastHolds(&'a str),
    /// A rollback from this bundle has ended. The spec may go on asking for it, so the operator need not be ready.
    BackFrom(&'a str),
}

impl Goal<'_> {
    pub fn has_begun(self, install: &Installed) -> bool {
        match self {
            Self::AnyVersion => true,
            Self::OtherThan(csv) => install.csv.as_deref() != csv,
            Self::PastHolds(version) => install.has_reached(version),
            Self::BackFrom(csv) => !install.has_csv(csv),
        }
    }

    /// Whether the daemon says that it will not begin, so that there is no use in waiting.
    fn is_held(self, install: &Installed) -> bool {
        match self {
            Self::AnyVersion | Self::BackFrom(_) => false,
            Self::OtherThan(_) => install.hold_despite_approval().is_some(),
            Self::PastHolds(_) if install.pending.is_some() => true,
            Self::PastHolds(_) => match &install.hold {
                Some(hold) => hold.by == HeldBy::ClusterFreeze,
                None => install.held.is_some(),
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Done,
    KeepWaiting,
    GiveUp,
}

/// Judges one look after another at the same install.
pub struct Progress<'a> {
    goal: Goal<'a>,
    timeout: Duration,
    /// How long after the start the present trouble was first seen.
    troubled_since: Option<Duration>,
}

impl<'a> Progress<'a> {
    pub fn new(goal: Goal<'a>, timeout: Duration) -> Self {
        Self { goal, timeout, troubled_since: None }
    }

    /// Whether the last look found a trouble that is too new to be worth an alarm.
    pub fn has_fresh_trouble(&self, elapsed: Duration) -> bool {
        self.troubled_since.is_some_and(|since| elapsed < since + GRACE)
    }

    /// `response` is what has been done with the install's plan since this look, and `elapsed` counts from the start.
    pub fn verdict(&mut self, rollout: &Rollout, response: Response, elapsed: Duration) -> Verdict {
        let operator = &rollout.operator;

        if let Goal::BackFrom(rejected) = self.goal {
            match operator.rollback_outcome(rejected) {
                Some(Ok(())) => return Verdict::Done,
                Some(Err(_)) => return Verdict::GiveUp,
                None => {}
            }
        }

        let is_up_to_date = response == Response::Leave;
        if is_up_to_date && rollout.ready && (self.goal.has_begun(operator) || self.goal.is_held(operator)) {
            return Verdict::Done;
        }

        if is_troubled(rollout) {
            self.troubled_since.get_or_insert(elapsed);
        } else {
            self.troubled_since = None;
        }

        // A dependency is stalled for a moment while it catches up with a plan that was approved for the operator.
        let is_stalled = operator.state == State::Stalled && operator.pending.is_none();
        let has_lasting_trouble = self.troubled_since.is_some_and(|since| elapsed > since + PERSISTENCE);

        if is_stalled || has_lasting_trouble || elapsed >= self.timeout {
            Verdict::GiveUp
        } else {
            Verdict::KeepWaiting
        }
    }
}

/// An operator that only waits for dependencies which are starting is in no trouble, however long they take.
fn is_troubled(rollout: &Rollout) -> bool {
    if rollout.lagging().next().is_some() {
        return rollout.lagging().any(has_open_trouble);
    }
    has_open_trouble(&rollout.operator)
}

/// The trouble of an upgrade that is on trial, or is being rolled back, ends by itself one way or the other.
fn has_open_trouble(install: &Installed) -> bool {
    let is_on_trial = install.subscription.as_ref().is_some_and(is_on_trial)
        || install.extension.as_ref().is_some_and(|extension| extension.status.trial_csv.is_some());

    install.is_in_trouble() && !is_on_trial
}

fn is_on_trial(subscription: &Subscription) -> bool {
    let status = &subscription.status;
    let is_rolling_back = subscription.rejected_csvs().any(|rejected| Some(rejected) == status.installed_csv.as_ref());

    status.trial_csv.is_some() || is_rolling_back
}

#[cfg(test)]
mod tests {
    use State::{Progressing, Ready, Stalled, Troubled};
    use Verdict::{Done, GiveUp, KeepWaiting};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(600);

    fn install(state: State) -> Installed {
        Installed { state, csv: Some("db.v1".into()), ..Installed::default() }
    }

    fn alone(install: Installed) -> Rollout {
        Rollout::new(install, Vec::new())
    }

    #[test]
    fn an_install_is_done_only_when_its_dependencies_run() {
        let cases = [
            (Ready, Ready, [Done, Done]),
            (Ready, Progressing, [KeepWaiting, KeepWaiting]),
            (Ready, Troubled, [KeepWaiting, GiveUp]),
            (Troubled, Progressing, [KeepWaiting, KeepWaiting]),
            (Troubled, Ready, [KeepWaiting, GiveUp]),
        ];

        for (operator, dependency, expected) in cases {
            let rollout = Rollout::new(install(operator), vec![install(dependency)]);
            let mut progress = Progress::new(Goal::AnyVersion, TIMEOUT);

            let verdicts =
                [0, 30].map(|second| progress.verdict(&rollout, Response::Leave, Duration::from_secs(second)));
            assert_eq!(verdicts, expected, "{operator:?} over {dependency:?}");
        }
    }

    #[test]
    fn only_what_was_shown_is_approved_without_asking() {
        let pending = Pending { csvs: vec!["db.v2".into()], ..Pending::default() };
        let cases = [
            (Approvals::Of(vec!["db.v2", "cache.v1"]), Installed::default(), Response::Approve),
            (Approvals::Of(vec!["db.v1"]), Installed::default(), Response::Ask),
            (Approvals::Of(vec!["db.v1"]), install(Ready), Response::Leave),
            (Approvals::OfThenAsk(vec!["db.v2"]), install(Ready), Response::Approve),
            (Approvals::OfThenAsk(vec!["db.v1"]), install(Ready), Response::Ask),
            (Approvals::Ask, install(Ready), Response::Ask),
            (Approvals::Given("plan"), install(Ready), Response::Leave),
            (Approvals::Leave, install(Ready), Response::Leave),
        ];

        for (row, (approvals, install, expected)) in cases.into_iter().enumerate() {
            assert_eq!(approvals.response(&install, &pending), expected, "row {row}");
        }
    }

    #[test]
    fn the_wait_ends_when_the_wanted_version_is_ready_or_cannot_be() {
        let awaiting_approval = Installed { pending: Some(Pending::default()), ..install(Stalled) };
        let cases = [
            (Goal::AnyVersion, install(Ready), Response::Leave, Done),
            (Goal::AnyVersion, install(Ready), Response::Approve, KeepWaiting),
            (Goal::OtherThan(Some("db.v1")), install(Ready), Response::Leave, KeepWaiting),
            (Goal::OtherThan(Some("db.v2")), install(Ready), Response::Leave, Done),
            (Goal::AnyVersion, install(Stalled), Response::Leave, GiveUp),
            (Goal::AnyVersion, awaiting_approval, Response::Leave, KeepWaiting),
        ];

        for (row, (goal, install, response, expected)) in cases.into_iter().enumerate() {
            assert_eq!(
                Progress::new(goal, TIMEOUT).verdict(&alone(install), response, Duration::ZERO),
                expected,
                "row {row}"
            );
        }
    }

    #[test]
    fn a_hold_ends_the_wait_unless_it_is_about_to_be_passed() {
        let held = |reason: &str, by: &str| Installed {
            version: Some("1.0.0".into()),
            held: Some("db.v2 is held".into()),
            hold: Some(crate::object(serde_json::json!({"reason": reason, "by": by}))),
            ..install(Ready)
        };
        let approved = Goal::OtherThan(Some("db.v1"));
        let cases = [
            (approved, held("DenyWindow", "Operator"), Done),
            (approved, held("NewRights", "Operator"), KeepWaiting),
            (Goal::PastHolds("2.0.0"), held("DenyWindow", "Operator"), KeepWaiting),
            (Goal::PastHolds("2.0.0"), held("MinimumAge", "ClusterDefault"), KeepWaiting),
            (Goal::PastHolds("2.0.0"), held("DenyWindow", "ClusterFreeze"), Done),
            (Goal::PastHolds("1.0.0"), held("Suspended", "Operator"), Done),
        ];

        for (row, (goal, install, expected)) in cases.into_iter().enumerate() {
            let verdict = Progress::new(goal, TIMEOUT).verdict(&alone(install), Response::Leave, Duration::ZERO);
            assert_eq!(verdict, expected, "row {row}");
        }
    }

    #[test]
    fn a_trouble_ends_the_wait_only_if_it_lasts() {
        let mut progress = Progress::new(Goal::AnyVersion, TIMEOUT);
        let looks = [
            (0, Troubled, KeepWaiting),
            (15, Progressing, KeepWaiting),
            (30, Troubled, KeepWaiting),
            (50, Troubled, KeepWaiting),
            (51, Troubled, GiveUp),
        ];

        for (second, state, expected) in looks {
            let verdict = progress.verdict(&alone(install(state)), Response::Leave, Duration::from_secs(second));
            assert_eq!(verdict, expected, "at {second} s");
        }

        // The present trouble began at 30 s.
        assert!(progress.has_fresh_trouble(Duration::from_secs(32)));
        assert!(!progress.has_fresh_trouble(Duration::from_secs(33)));
    }

    #[test]
    fn an_upgrade_on_trial_is_followed_until_the_timeout() {
        let mut subscription = Subscription::default();
        subscription.status.trial_csv = Some("db.v2".into());
        let on_trial = alone(Installed { subscription: Some(subscription), ..install(Troubled) });
        let mut progress = Progress::new(Goal::AnyVersion, TIMEOUT);

        for (second, expected) in [(0, KeepWaiting), (599, KeepWaiting), (600, GiveUp)] {
            assert_eq!(progress.verdict(&on_trial, Response::Leave, Duration::from_secs(second)), expected);
        }
    }
}
