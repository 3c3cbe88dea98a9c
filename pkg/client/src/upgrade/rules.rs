//! The rules in `spec.upgrades`, as people write and read them.

use anyhow::{Result, anyhow, bail};
use olm_api::{
    json,
    upgrades::{Upgrades, Window, WindowKind},
};
use serde_json::Value;

/// Changes to the rules. `None` leaves a rule as it is, and an empty value removes it.
#[derive(Clone, Default, PartialEq)]
pub struct RuleEdits {
    pub allow_windows: Option<Vec<Window>>,
    pub deny_windows: Option<Vec<Window>>,
    pub minimum_age: Option<Option<String>>,
    pub hold_new_rights: Option<Option<bool>>,
}

impl RuleEdits {
    /// The rules that result. Windows that are given replace all those of their kind.
    pub fn applied_to(&self, present: &Upgrades) -> Upgrades {
        let mut rules = present.clone();

        for (kind, edit) in [(WindowKind::Allow, &self.allow_windows), (WindowKind::Deny, &self.deny_windows)] {
            let Some(windows) = edit else { continue };

            // The order of windows means nothing, so the same ones again are no change.
            if !rules.windows.iter().filter(|window| window.kind == kind).eq(windows) {
                rules.windows.retain(|window| window.kind != kind);
                rules.windows.extend_from_slice(windows);
            }
        }

        if let Some(age) = &self.minimum_age {
            rules.minimum_age.clone_from(age);
        }
        if let Some(holds) = self.hold_new_rights {
            rules.hold_new_rights = holds;
        }
        rules
    }
}

/// Fails unless the daemon can follow the rules. It would otherwise hold every upgrade.
pub fn check_rules(rules: &Upgrades) -> Result<()> {
    olm_policy::holds::check(rules).map_err(|invalid| anyhow!("{invalid}"))
}

/// The merge patch of `spec.upgrades` that turns one set of rules into another.
pub fn rules_patch(present: &Upgrades, wanted: &Upgrades) -> Result<Value> {
    check_rules(wanted)?;

    if *wanted == Upgrades::default() {
        return Ok(Value::Null);
    }
    Ok(json::diff(&json::of(present), &json::of(wanted)))
}

/// Reads `SCHEDULE for DURATION`, which may be followed by `in ZONE`.
pub fn parse_window(kind: WindowKind, text: &str) -> Result<Window> {
    let words: Vec<&str> = text.split_whitespace().collect();

    let (schedule, duration, zone) = match words.as_slice() {
        [schedule @ .., "for", duration, "in", zone] => (schedule, duration, Some(zone)),
        [schedule @ .., "for", duration] => (schedule, duration, None),
        _ => bail!("write it like \"0 2 * * SAT for 4h\" or \"0 2 * * SAT for 4h in Europe/Berlin\""),
    };

    Ok(Window {
        kind,
        schedule: schedule.join(" "),
        duration: (*duration).into(),
        time_zone: zone.map(|zone| (*zone).into()),
    })
}

/// A phrase for each rule.
pub fn describe_rules(rules: &Upgrades) -> Vec<String> {
    let mut phrases: Vec<String> = rules.windows.iter().map(describe_window).collect();

    if let Some(age) = &rules.minimum_age {
        phrases.push(format!("a version must have been on offer for {age}"));
    }
    match rules.hold_new_rights {
        Some(true) => phrases.push("new rights need approval".into()),
        Some(false) => phrases.push("new rights need no approval".into()),
        None => {}
    }
    phrases
}

fn describe_window(Window { kind, schedule, duration, time_zone }: &Window) -> String {
    format!("{kind} window {schedule} for {duration} in {}", time_zone.as_deref().unwrap_or("UTC"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object;

    fn window(kind: WindowKind, text: &str) -> Window {
        parse_window(kind, text).unwrap()
    }

    #[test]
    fn a_window_is_a_schedule_a_duration_and_perhaps_a_zone() {
        let cases = [
            ("0 2 * * SAT for 4h", Some("Allow window 0 2 * * SAT for 4h in UTC")),
            (" 0  2 * * 1,3 for 90m in Asia/Tokyo ", Some("Allow window 0 2 * * 1,3 for 90m in Asia/Tokyo")),
            ("@daily for 1h", Some("Allow window @daily for 1h in UTC")),
            ("0 2 * * SAT", None),
            ("0 2 * * SAT for", None),
            ("0 2 * * SAT in UTC for 4h in", None),
        ];

        for (text, expected) in cases {
            let described = parse_window(WindowKind::Allow, text).ok().map(|window| describe_window(&window));
            assert_eq!(described.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn an_edit_changes_only_the_rules_that_it_names() {
        let nights = window(WindowKind::Allow, "0 2 * * * for 1h");
        let fridays = window(WindowKind::Deny, "0 0 * * FRI for 24h");
        let present = Upgrades {
            windows: vec![nights.clone(), fridays.clone()],
            minimum_age: Some("72h".into()),
            hold_new_rights: None,
        };
        let no_windows = RuleEdits { allow_windows: Some(vec![]), deny_windows: Some(vec![]), ..RuleEdits::default() };

        let cases = [
            (RuleEdits { allow_windows: Some(vec![nights]), ..RuleEdits::default() }, json!({})),
            (RuleEdits { allow_windows: Some(vec![]), ..RuleEdits::default() }, json!({"windows": [fridays]})),
            (RuleEdits { minimum_age: Some(None), ..RuleEdits::default() }, json!({"minimumAge": null})),
            (RuleEdits { hold_new_rights: Some(Some(false)), ..RuleEdits::default() }, json!({"holdNewRights": false})),
            (RuleEdits { minimum_age: Some(None), ..no_windows }, Value::Null),
        ];

        for (row, (edits, expected)) in cases.into_iter().enumerate() {
            assert_eq!(rules_patch(&present, &edits.applied_to(&present)).unwrap(), expected, "row {row}");
        }
    }

    #[test]
    fn rules_that_the_daemon_could_not_follow_are_refused() {
        let cases = [
            (json!({"minimumAge": "3d"}), "3d"),
            (json!({"windows": [window(WindowKind::Allow, "0 25 * * * for 1h")]}), "0 25 * * *"),
            (json!({"windows": [window(WindowKind::Deny, "0 2 * * * for 1h in Mars/Olympus")]}), "Mars/Olympus"),
        ];

        for (rules, named) in cases {
            let refusal = rules_patch(&Upgrades::default(), &object(rules)).unwrap_err().to_string();
            assert!(refusal.contains(named), "{refusal}");
        }
    }
}
