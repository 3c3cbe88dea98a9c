//! Conditions: the list in a status that says how an object is doing.
//!
//! A condition's type and reason are strings here, because each kind has its own. A kind declares them as enums, and
//! every function below takes those.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    field::{is_default, non_empty},
    open_enum,
    time::{self, TimeText},
};

open_enum! {
    pub enum ConditionStatus {
        True,
        False,
        Unknown,
    }
}

impl From<bool> for ConditionStatus {
    fn from(is_true: bool) -> Self {
        if is_true { Self::True } else { Self::False }
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_: String,

    /// `True`, `False` or `Unknown`.
    #[serde(skip_serializing_if = "is_default")]
    pub status: ConditionStatus,

    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,

    #[serde(skip_serializing_if = "is_default")]
    pub message: String,

    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub last_transition_time: Option<TimeText>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub last_update_time: Option<TimeText>,

    #[serde(deserialize_with = "non_empty", skip_serializing_if = "is_default")]
    pub last_heartbeat_time: Option<TimeText>,
}

impl Condition {
    /// A condition without times. The status is a `bool` or a [`ConditionStatus`].
    pub fn new(
        type_: impl AsRef<str>,
        status: impl Into<ConditionStatus>,
        reason: impl AsRef<str>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            type_: type_.as_ref().to_owned(),
            status: status.into(),
            reason: reason.as_ref().to_owned(),
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    /// Whether the status is `False`, which `Unknown` is not.
    pub fn is_false(&self) -> bool {
        self.status == ConditionStatus::False
    }

    pub fn transitioned_at(&self) -> Option<Timestamp> {
        self.last_transition_time.as_ref()?.timestamp()
    }

    pub fn updated_at(&self) -> Option<Timestamp> {
        self.last_update_time.as_ref()?.timestamp()
    }
}

/// A list of conditions, with at most one of each type.
pub trait Conditions {
    fn find(&self, type_: impl AsRef<str>) -> Option<&Condition>;

    /// Adds or replaces a condition. Its transition time becomes `now` only if its status changes.
    fn set_at(&mut self, condition: Condition, now: Timestamp);

    /// Removes the condition of a type.
    fn unset(&mut self, type_: impl AsRef<str>);

    /// Adds or replaces a condition. Its transition time moves only with its status.
    fn set(&mut self, condition: Condition) {
        self.set_at(condition, time::now());
    }

    /// Sets a condition if there is one, and otherwise removes that of the type.
    fn set_or_unset(&mut self, type_: impl AsRef<str>, condition: Option<Condition>) {
        match condition {
            Some(condition) => self.set(condition),
            None => self.unset(type_),
        }
    }

    /// Whether there is a condition of the type, and it is `True`.
    fn is_true(&self, type_: impl AsRef<str>) -> bool {
        self.find(type_).is_some_and(Condition::is_true)
    }
}

impl Conditions for Vec<Condition> {
    fn find(&self, type_: impl AsRef<str>) -> Option<&Condition> {
        self.iter().find(|condition| condition.type_ == type_.as_ref())
    }

    fn set_at(&mut self, mut condition: Condition, now: Timestamp) {
        condition.last_transition_time = Some(now.into());

        let Some(old) = self.iter_mut().find(|old| old.type_ == condition.type_) else {
            self.push(condition);
            return;
        };
        if old.status == condition.status {
            condition.last_transition_time = old.last_transition_time.take();
        }
        *old = condition;
    }

    fn unset(&mut self, type_: impl AsRef<str>) {
        self.retain(|condition| condition.type_ != type_.as_ref());
    }
}

open_enum! {
    /// The condition types that kstatus reads, and so Flux, Argo CD and `kubectl wait`.
    pub enum ReadinessType {
        Ready,
        /// The object will get there by itself, or is still trying.
        Reconciling,
        /// The object needs someone's help.
        Stalled,
    }
}

/// How far an object is from what its spec asks.
#[derive(Clone, Debug, PartialEq)]
pub struct Readiness {
    pub state: ReadinessType,
    pub reason: String,
    pub message: String,
}

impl Readiness {
    pub fn ready(reason: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(ReadinessType::Ready, reason.as_ref(), message.into())
    }

    pub fn reconciling(reason: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(ReadinessType::Reconciling, reason.as_ref(), message.into())
    }

    pub fn stalled(reason: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(ReadinessType::Stalled, reason.as_ref(), message.into())
    }

    fn new(state: ReadinessType, reason: &str, message: String) -> Self {
        Self { state, reason: reason.to_owned(), message }
    }

    /// Sets `Ready`, which is always there, and `Reconciling` or `Stalled`, which are there only while they are true.
    pub fn write_to(&self, conditions: &mut Vec<Condition>, observed_generation: i64) {
        for type_ in [ReadinessType::Ready, ReadinessType::Reconciling, ReadinessType::Stalled] {
            let is_true = type_ == self.state;
            if is_true || type_ == ReadinessType::Ready {
                let condition = Condition::new(type_, is_true, &self.reason, &self.message);
                conditions.set(Condition { observed_generation, ..condition });
            } else {
                conditions.unset(type_);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Vec::new();

        conditions.set_at(Condition::new("Serving", false, "Loading", ""), second(1));
        conditions.set_at(Condition::new("Serving", false, "Failed", ""), second(2));
        assert_eq!(conditions[0].reason, "Failed");
        assert_eq!(conditions[0].transitioned_at(), Some(second(1)));

        conditions.set_at(Condition::new("Serving", true, "Loaded", ""), second(3));
        assert_eq!(conditions.len(), 1);
        assert_eq!(conditions[0].transitioned_at(), Some(second(3)));
    }

    #[test]
    fn ready_is_always_shown_and_the_others_only_while_true() {
        let cases = [
            (Readiness::reconciling("Installing", ""), vec!["Ready=False", "Reconciling=True"]),
            (Readiness::stalled("Denied", ""), vec!["Ready=False", "Stalled=True"]),
            (Readiness::ready("Installed", ""), vec!["Ready=True"]),
        ];
        let mut conditions = Vec::new();

        for (readiness, expected) in cases {
            readiness.write_to(&mut conditions, 1);

            let show = |condition: &Condition| format!("{}={}", condition.type_, condition.status);
            assert_eq!(conditions.iter().map(show).collect::<Vec<_>>(), expected);
        }
    }
}
