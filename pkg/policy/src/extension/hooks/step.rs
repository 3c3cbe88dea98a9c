//! What a hook needs next, given the object that has its name.
//!
//! The daemon puts a mark on each object that it makes for a hook, which is unique to that one run of that one hook. A
//! daemon that was killed after it made the object finds the mark, and so does not run the hook again.

use olm_api::{
    Json, Meta,
    extension::{HOOK_RUN, OWNER_NAME},
    kind, labels,
};
use serde_json::Value;

use super::{DeletePolicy, Hook, is_hook};
use crate::{Obstacle, census::Claimant, ownership::Holder};

/// The labels by which charts say what release an object is of.
const RELEASE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];

/// The hook whose turn it is, and what is known of it.
pub struct Turn<'a> {
    pub hook: &'a Hook<'a>,
    pub claimant: &'a Claimant,
    /// The value of the annotation [`HOOK_RUN`] on an object that was made for this turn.
    pub mark: &'a str,
    pub live: Option<&'a Value>,
    /// Whether the state records that the object was made.
    pub was_created: bool,
    /// Whether it has run for longer than a hook may.
    pub is_overdue: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Create,
    /// The object of an earlier run is deleted first.
    DeleteEarlier,
    AwaitDeletion,
    /// The object of an earlier run stays, and is brought up to date. With that the hook has succeeded.
    Update,
    /// Its Job or Pod is running.
    AwaitEnd,
    Succeed,
    Fail(Fault),
}

/// Why a hook has failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// Its Job or Pod says so, perhaps with these words.
    Ended(String),
    Overdue,
    /// Its object was deleted before its end was seen. It may have run, so it is not made again.
    Vanished,
    /// The API server refuses its object, with these words.
    Invalid(String),
}

pub fn next(turn: &Turn) -> Result<Step, Obstacle> {
    let made_for_turn = turn.live.filter(|live| live["metadata"]["annotations"][HOOK_RUN] == turn.mark);

    if let Some(live) = made_for_turn {
        return Ok(progress(turn, live));
    }
    if turn.was_created {
        return Ok(Step::Fail(Fault::Vanished));
    }

    match turn.live {
        Some(earlier) => past_earlier_object(turn, &Meta::of(earlier)),
        None => Ok(Step::Create),
    }
}

fn progress(turn: &Turn, live: &Value) -> Step {
    if !turn.hook.runs_to_completion() {
        return Step::Succeed;
    }

    let status = &live["status"];
    let condition = |type_: &str| {
        status.list("/conditions").iter().find(|condition| condition["type"] == type_ && condition["status"] == "True")
    };

    // A Job has conditions, and a Pod has a phase.
    if condition("Complete").is_some() || status["phase"] == "Succeeded" {
        return Step::Succeed;
    }
    if let Some(failed) = condition("Failed").or((status["phase"] == "Failed").then_some(status)) {
        return Step::Fail(Fault::Ended(failed.text("/message").into()));
    }

    if turn.is_overdue { Step::Fail(Fault::Overdue) } else { Step::AwaitEnd }
}

fn past_earlier_object(turn: &Turn, earlier: &Meta) -> Result<Step, Obstacle> {
    let hook = turn.hook;

    if earlier.is_deleting() {
        return Ok(Step::AwaitDeletion);
    }

    // The installer has rules of its own for CRDs, which protect their resources.
    if hook.kind() == kind::CRD.kind {
        return Ok(Step::Update);
    }

    if let Some(holder) = other_holder(turn, earlier) {
        // Admins make these ready for an operator, which can use them whatever they hold.
        if hook.kind() == kind::SERVICE_ACCOUNT.kind || hook.kind() == kind::NAMESPACE.kind {
            return Ok(Step::Succeed);
        }
        return Err(Obstacle::Conflict { kind: hook.kind().into(), key: earlier.key(), holder });
    }

    // A Job or a Pod runs only once, so one that has failed would otherwise fail every later attempt.
    if hook.runs_to_completion() || hook.is_deleted_by(&DeletePolicy::BeforeCreation) {
        return Ok(Step::DeleteEarlier);
    }
    Ok(Step::Update)
}

/// Who has the object, unless the hook may take its place.
fn other_holder(turn: &Turn, earlier: &Meta) -> Option<Holder> {
    if turn.claimant.is_named_by(earlier) || earlier.annotation(labels::REPLACEABLE) == "true" {
        return None;
    }
    if let Some(extension) = earlier.labels.get(OWNER_NAME) {
        return Some(Holder::Extension(extension.clone()));
    }

    // Helm puts no mark of its release on a hook, so only the chart's own labels can tell two releases apart.
    let wanted = Meta::of(turn.hook.object);
    let is_same_release = RELEASE_LABELS.iter().all(|label| earlier.label(label) == wanted.label(label));

    if is_hook(earlier) && is_same_release { None } else { Some(Holder::Nobody) }
}
