//! How soon a field is put back when somebody keeps changing it.
//!
//! The first few repairs are made at once, since a person may simply have tried twice. After those, each waits twice as
//! long as the one before it.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{FieldPath, field::rivals};

/// How often a repair is repeated without a delay.
const PROMPT_REPEATS: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// A repair that lasts this long ends the contest.
const PEACE: Duration = Duration::from_secs(300);
/// With this many fields repaired, any field counts as one of them. A rival could otherwise change a new one each time.
const MAX_FIELDS: usize = 32;
const MAX_NAMED_FIELDS: usize = 3;

/// When a repair may be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Now,
    /// The contest has just become one, and is to be reported.
    FirstWait(Duration),
    Wait(Duration),
}

/// The recent repairs of one object, during which the same was wanted of it.
#[derive(Debug)]
pub struct Contest {
    /// Hashes stand in for the paths, as there is a contest for each object that was updated lately.
    repaired_fields: Vec<u64>,
    repeats: u32,
    repaired_at: Timestamp,
    /// When the next repair may be made, once one has had to wait.
    due: Option<Timestamp>,
    is_reported: bool,
}

impl Contest {
    pub fn new(now: Timestamp) -> Self {
        Self { repaired_fields: Vec::new(), repeats: 0, repaired_at: now, due: None, is_reported: false }
    }

    pub fn is_over(&self, now: Timestamp) -> bool {
        time_until(self.due.unwrap_or(self.repaired_at) + PEACE, now).is_none()
    }

    /// How long a repair that is waiting has yet to wait.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        time_until(self.due?, now)
    }

    /// Decides when to repair these fields. Drift in a field that is not contested never waits.
    pub fn turn(&mut self, fields: &[FieldPath], now: Timestamp) -> Turn {
        if self.repeats < PROMPT_REPEATS || !fields.iter().all(|field| self.has_repaired(field)) {
            return Turn::Now;
        }

        let factor = 2_u32.saturating_pow(self.repeats - PROMPT_REPEATS);
        self.due.get_or_insert(now + FIRST_DELAY.saturating_mul(factor).min(LONGEST_DELAY));

        match self.time_left(now) {
            None => Turn::Now,
            Some(delay) if self.is_reported => Turn::Wait(delay),
            Some(delay) => {
                self.is_reported = true;
                Turn::FirstWait(delay)
            }
        }
    }

    pub fn note_repair(&mut self, fields: &[FieldPath], now: Timestamp) {
        if fields.iter().any(|field| self.has_repaired(field)) {
            self.repeats = self.repeats.saturating_add(1);
        }

        for field in fields {
            if !self.has_repaired(field) {
                self.repaired_fields.push(hash(field));
            }
        }
        self.repaired_at = now;
        self.due = None;
    }

    fn has_repaired(&self, field: &FieldPath) -> bool {
        self.repaired_fields.len() >= MAX_FIELDS || self.repaired_fields.contains(&hash(field))
    }
}

fn hash(field: &FieldPath) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(field)
}

/// `None` once the time has come.
fn time_until(time: Timestamp, now: Timestamp) -> Option<Duration> {
    (time > now).then(|| now.duration_until(time).unsigned_abs())
}

/// The report of a contest. `object` is the kind and the name of `live`. No value is shown, as it may be a Secret's.
pub fn describe(object: &str, live: &Value, fields: &[FieldPath]) -> String {
    let managers: Vec<_> = rivals(live, fields).iter().map(|manager| format!("field manager {manager:?}")).collect();
    let rival = if managers.is_empty() { "another client".into() } else { managers.join(" or ") };

    // A write may also set fields that the rival never touched.
    let mut fields = fields.to_vec();
    if !managers.is_empty() {
        fields.retain(|field| !rivals(live, std::slice::from_ref(field)).is_empty());
    }

    let mut names: Vec<_> = fields.iter().take(MAX_NAMED_FIELDS).map(FieldPath::to_string).collect();
    if fields.len() > MAX_NAMED_FIELDS {
        names.push(format!("and {} more fields", fields.len() - MAX_NAMED_FIELDS));
    }

    format!("{rival} keeps changing {} of {object}, so that is now put back after a growing delay", names.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn field(name: &str) -> [FieldPath; 1] {
        [FieldPath::of(&["spec", name])]
    }

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    /// A contest in which the next repair of `spec.replicas` has to wait.
    fn after_prompt_repairs(now: Timestamp) -> Contest {
        let mut contest = Contest::new(now);

        for _ in 0..3 {
            assert_eq!(contest.turn(&field("replicas"), now), Turn::Now);
            contest.note_repair(&field("replicas"), now);
        }
        contest
    }

    #[test]
    fn the_delay_doubles_up_to_a_limit_and_is_reported_once() {
        let mut now = Timestamp::UNIX_EPOCH;
        let mut contest = after_prompt_repairs(now);
        assert_eq!(contest.turn(&field("replicas"), now), Turn::FirstWait(seconds(2)));

        for delay in [2, 4, 8, 16, 32, 64, 128, 256, 300, 300] {
            assert_eq!(contest.turn(&field("replicas"), now), Turn::Wait(seconds(delay)));

            now += seconds(delay);
            assert!(!contest.is_over(now));
            assert_eq!(contest.turn(&field("replicas"), now), Turn::Now);
            contest.note_repair(&field("replicas"), now);
        }
        assert!(contest.is_over(now + PEACE));
    }

    #[test]
    fn drift_in_another_field_does_not_wait() {
        let now = Timestamp::UNIX_EPOCH;
        let both = [field("replicas"), field("paused")].concat();

        assert_eq!(after_prompt_repairs(now).turn(&both, now), Turn::Now);
    }

    #[test]
    fn a_rival_that_always_changes_a_new_field_is_slowed_too() {
        let now = Timestamp::UNIX_EPOCH;
        let mut contest = Contest::new(now);

        for round in 0..MAX_FIELDS + 2 {
            contest.note_repair(&field(&round.to_string()), now);
        }
        assert_eq!(contest.turn(&field("new"), now), Turn::FirstWait(FIRST_DELAY));
    }

    #[test]
    fn the_report_names_the_field_manager_if_one_holds_the_field() {
        let entry = json!({"manager": "argocd", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        let live = json!({"metadata": {"managedFields": [entry]}});
        let report = |name| describe("Deployment shop/web", &live, &[field(name), field("selector")].concat());

        assert!(report("replicas").starts_with(r#"field manager "argocd" keeps changing spec.replicas of Deployment"#));
        assert!(report("paused").starts_with("another client keeps changing spec.paused, spec.selector of Deployment"));
    }
}
