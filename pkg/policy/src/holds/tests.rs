use olm_api::json;
use serde_json::{Value, json};

use super::*;

/// A time in 2026, in UTC, such as `03-29 01:00`.
fn at(time: &str) -> Timestamp {
    format!("2026-{time}Z").parse().unwrap()
}

fn bundle(version: &str) -> BundleName {
    BundleName { name: format!("db.v{version}"), version: version.into() }
}

fn window(kind: &str, schedule: &str, duration: &str) -> Value {
    json!({"kind": kind, "schedule": schedule, "duration": duration})
}

fn in_berlin(kind: &str, schedule: &str, duration: &str) -> Value {
    json!({"kind": kind, "schedule": schedule, "duration": duration, "timeZone": "Europe/Berlin"})
}

fn with_windows(windows: &[&Value]) -> Value {
    json!({"upgrades": {"windows": windows}})
}

fn holds(annotations: &Value, own: &Value, cluster: &Value, now: &str) -> Holds {
    let subscription = json::decode(&json!({"metadata": {"annotations": annotations}, "spec": own})).unwrap();
    let cluster = json::decode(&json!({"spec": cluster})).unwrap();

    Holds::of_subscription(&subscription, Some(&cluster), at(now))
}

fn own_holds(own: &Value, now: &str) -> Holds {
    holds(&json!({}), own, &json!({}), now)
}

/// The reason and the end of the hold on 2.0.0.
fn verdict(holds: &Holds) -> String {
    let Some(Hold { held, .. }) = holds.on(&bundle("2.0.0")) else {
        return "free".into();
    };

    match held.until {
        Some(until) => format!("{} until {}", held.reason, until.strftime("%m-%d %H:%M")),
        None => held.reason.to_string(),
    }
}

fn assert_verdicts(windows: &[&Value], cases: &[(&str, &str)]) {
    for (now, expected) in cases {
        assert_eq!(verdict(&own_holds(&with_windows(windows), now)), *expected, "{windows:?} at {now}");
    }
}

#[test]
fn a_window_runs_past_midnight_and_excludes_its_last_moment() {
    // The 2nd of January is a Friday.
    assert_verdicts(
        &[&window("Allow", "0 22 * * FRI", "4h")],
        &[
            ("01-02 21:59:59.9", "OutsideAllowWindow until 01-02 22:00"),
            ("01-02 22:00", "free"),
            ("01-03 00:00", "free"),
            ("01-03 01:59:59.9", "free"),
            ("01-03 02:00", "OutsideAllowWindow until 01-09 22:00"),
        ],
    );
    assert_verdicts(
        &[&in_berlin("Deny", "@daily", "1h")],
        &[("01-02 22:59", "free"), ("01-02 23:00", "DenyWindow until 01-03 00:00"), ("01-03 00:00", "free")],
    );
}

#[test]
fn a_window_whose_hour_is_skipped_in_spring_opens_when_the_clock_has_jumped() {
    // At 01:00 UTC, Berlin goes from 02:00 to 03:00.
    assert_verdicts(
        &[&in_berlin("Allow", "30 2 * * *", "1h")],
        &[
            ("03-28 01:30", "free"),
            ("03-29 00:59", "OutsideAllowWindow until 03-29 01:00"),
            ("03-29 01:00", "free"),
            ("03-29 01:59", "free"),
            ("03-29 02:00", "OutsideAllowWindow until 03-30 00:30"),
        ],
    );
    assert_verdicts(&[&in_berlin("Deny", "0 0 * * SUN", "4h")], &[("03-29 00:00", "DenyWindow until 03-29 03:00")]);
}

#[test]
fn a_window_whose_hour_repeats_in_autumn_opens_once() {
    // At 01:00 UTC, Berlin goes from 03:00 back to 02:00.
    assert_verdicts(
        &[&in_berlin("Allow", "30 2 * * *", "45m")],
        &[
            ("10-25 00:29", "OutsideAllowWindow until 10-25 00:30"),
            ("10-25 01:10", "free"),
            ("10-25 01:15", "OutsideAllowWindow until 10-26 01:30"),
            ("10-25 01:30", "OutsideAllowWindow until 10-26 01:30"),
        ],
    );

    // Hours that follow each other leave no gap on a day of 25 hours.
    assert_verdicts(&[&in_berlin("Deny", "0 * * * SUN", "1h")], &[("10-24 22:00", "DenyWindow until 10-25 23:00")]);
}

#[test]
fn overlapping_windows_join_and_deny_wins() {
    let morning = window("Allow", "0 6 * * *", "4h");
    let noon = window("Allow", "0 9 * * *", "4h");
    let first = window("Deny", "0 5 * * *", "2h");
    let second = window("Deny", "30 6 * * *", "90m");
    let last = window("Deny", "0 12 * * *", "2h");

    assert_verdicts(
        &[&morning, &noon, &first, &second, &last],
        &[
            ("01-05 04:00", "OutsideAllowWindow until 01-05 08:00"),
            ("01-05 06:00", "DenyWindow until 01-05 08:00"),
            ("01-05 08:00", "free"),
            ("01-05 11:00", "free"),
            ("01-05 12:00", "DenyWindow until 01-06 08:00"),
        ],
    );
    assert_verdicts(&[&window("Deny", "0 0 * 12 *", "36h")], &[("12-03 00:00", "DenyWindow until 01-01 12:00")]);
}

#[test]
fn a_search_that_finds_no_opening_ends_and_says_when_to_look_again() {
    let covered = with_windows(&[&window("Allow", "0 2 * * *", "1h"), &window("Deny", "0 1 * * *", "3h")]);
    let hold = own_holds(&covered, "01-05 02:00").on(&bundle("2.0.0")).unwrap();
    assert_eq!((hold.held.until, hold.recheck_at), (None, Some(at("01-05 04:00"))));

    let endless = with_windows(&[&window("Deny", "* * * * *", "1m"); 32]);
    let hold = own_holds(&endless, "01-05 02:00").on(&bundle("2.0.0")).unwrap();
    assert_eq!(hold.held.until, None);
    assert!(hold.recheck_at > Some(at("01-05 03:00")), "{hold:?}");
}

#[test]
fn what_cannot_be_read_holds_and_says_why() {
    let mut on_mars = window("Allow", "* * * * *", "1h");
    on_mars["timeZone"] = "Mars/Olympus".into();

    let cases = [
        (with_windows(&[&window("Allow", "0 0 30 2 *", "1h")]), r#"windows[0]: the schedule "0 0 30 2 *" never fires"#),
        (with_windows(&[&window("Deny", "0 0 31 4 *", "1h")]), "never fires"),
        (with_windows(&[&window("Allow", "* * * * *", "1h"), &window("Deny", "61 * * * *", "1h")]), "windows[1]"),
        (with_windows(&[&window("Allow", "* * * * * *", "1h")]), "cannot be read"),
        (with_windows(&[&window("Allow", "*/0 * * * *", "1h")]), "cannot be read"),
        (with_windows(&[&window("Allow", "", "1h")]), "cannot be read"),
        (with_windows(&[&window("Maybe", "* * * * *", "1h")]), "neither Allow nor Deny"),
        (with_windows(&[&window("Deny", "* * * * *", "0s")]), "shorter than a second"),
        (with_windows(&[&window("Allow", "* * * * *", "99999999999h")]), "is not a duration"),
        (with_windows(&[&on_mars]), r#"the time zone "Mars/Olympus" is unknown"#),
        (json!({"upgrades": {"minimumAge": "-1h"}}), r#"minimumAge: "-1h" is not a duration"#),
    ];

    for (spec, cause) in cases {
        let Hold { held, recheck_at } = own_holds(&spec, "01-05 02:00").on(&bundle("2.0.0")).unwrap();

        assert_eq!((held.reason, held.until, recheck_at), (HoldReason::InvalidUpgradeRules, None, None), "{spec}");
        assert!(held.message.contains(cause), "{}", held.message);
        assert!(check(&json::decode(&spec["upgrades"]).unwrap()).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn rare_and_unusual_schedules_are_read() {
    for schedule in ["0 0 29 2 *", "0 0 * 2 MON#5", "0 2 * * sat#1", "0 0 L * *", "5/15 * ? * 1-5", "0 0 * * SAT-SUN"] {
        let upgrades = json!({"windows": [window("Allow", schedule, "1.5h")], "minimumAge": "1h30m"});

        assert_eq!(check(&json::decode(&upgrades).unwrap()), Ok(()), "{schedule}");
    }
}

#[test]
fn an_operator_can_replace_or_pass_the_defaults_but_not_the_freeze() {
    let none = json!({});
    let hurried = json!({labels::UPGRADE_NOW: "2.0.0"});
    let suspended = json!({"suspend": true});
    let open = with_windows(&[&window("Allow", "0 0 * * *", "24h")]);
    let closed = with_windows(&[&window("Allow", "0 9 * * *", "1h")]);
    let denied = with_windows(&[&window("Deny", "0 0 * * *", "3h")]);
    let denied_later = with_windows(&[&window("Deny", "0 20 * * *", "1h")]);
    let broken_deny = with_windows(&[&window("Deny", "0 0 30 2 *", "1h")]);
    let aged = json!({"upgrades": {"minimumAge": "1h"}});

    // The annotations, the operator's spec, the OLMConfig's, and whose rule holds.
    let cases = [
        (&none, &none, &none, None),
        (&none, &suspended, &none, Some(HeldBy::Operator)),
        (&hurried, &suspended, &none, None),
        (&json!({labels::UPGRADE_NOW: "2.1.0"}), &denied, &aged, None),
        (&json!({labels::UPGRADE_NOW: "1.9.0"}), &suspended, &none, Some(HeldBy::Operator)),
        (&json!({labels::UPGRADE_NOW: "true"}), &suspended, &none, Some(HeldBy::Operator)),
        (&none, &none, &closed, Some(HeldBy::ClusterDefault)),
        (&none, &denied_later, &closed, Some(HeldBy::ClusterDefault)),
        (&none, &open, &closed, None),
        (&hurried, &none, &closed, None),
        (&none, &none, &aged, Some(HeldBy::ClusterDefault)),
        (&none, &json!({"upgrades": {"minimumAge": "0s"}}), &aged, None),
        (&hurried, &open, &suspended, Some(HeldBy::ClusterFreeze)),
        (&hurried, &open, &denied, Some(HeldBy::ClusterFreeze)),
        (&hurried, &open, &broken_deny, Some(HeldBy::ClusterFreeze)),
        (&none, &suspended, &denied, Some(HeldBy::ClusterFreeze)),
    ];

    for (row, (annotations, own, cluster, expected)) in cases.into_iter().enumerate() {
        let hold = holds(annotations, own, cluster, "01-05 02:00").on(&bundle("2.0.0"));

        assert_eq!(hold.map(|hold| hold.held.by), expected, "row {row}");
    }
}

#[test]
fn an_operator_can_opt_out_of_approving_new_rights() {
    let spec = |setting: Option<bool>| json!({"upgrades": {"holdNewRights": setting}});
    let cases = [
        (None, None, None),
        (Some(true), Some(false), Some(HeldBy::Operator)),
        (None, Some(true), Some(HeldBy::ClusterDefault)),
        (Some(false), Some(true), None),
    ];

    for (own, cluster, expected) in cases {
        assert_eq!(holds(&json!({}), &spec(own), &spec(cluster), "01-05 02:00").holds_new_rights(), expected);
    }
}

fn offered(version: &str, digest: Option<&str>) -> Offered {
    Offered { name: bundle(version).name, version: version.parse().unwrap(), digest: digest.map(String::from) }
}

/// A time, and what is on offer then.
type Round<'a> = (&'a str, &'a [Offered]);

/// The annotations after the daemon has seen these offers.
fn after_seeing(spec: &Value, rounds: &[Round]) -> Value {
    let mut annotations = json!({});

    for (now, offers) in rounds {
        let changes = holds(&annotations, spec, &json!({}), now).annotations("1.0.0", offers);
        json::merge(&mut annotations, &json::of(&changes));
    }
    annotations
}

#[test]
fn a_bundle_ages_while_it_stays_on_offer_with_the_same_digest() {
    let spec = json!({"upgrades": {"minimumAge": "48h"}});
    let first = [offered("2.0.0", Some("a"))];
    let rebuilt = [offered("2.0.0", Some("b"))];
    let not_pulled = [offered("2.0.0", None)];

    let cases: [(&[Round], &str); 7] = [
        (&[], "MinimumAge"),
        (&[("01-03 00:00", &first)], "free"),
        (&[("01-04 00:00", &first), ("01-04 12:00", &first)], "MinimumAge until 01-06 00:00"),
        (&[("01-01 00:00", &first), ("01-04 00:00", &not_pulled)], "free"),
        (&[("01-01 00:00", &first), ("01-04 00:00", &rebuilt)], "MinimumAge until 01-06 00:00"),
        (&[("01-01 00:00", &not_pulled), ("01-04 00:00", &first)], "MinimumAge until 01-06 00:00"),
        (&[("01-01 00:00", &first), ("01-02 00:00", &[]), ("01-04 00:00", &first)], "MinimumAge until 01-06 00:00"),
    ];

    for (row, (rounds, expected)) in cases.into_iter().enumerate() {
        let annotations = after_seeing(&spec, rounds);

        assert_eq!(verdict(&holds(&annotations, &spec, &json!({}), "01-05 00:00")), expected, "row {row}");
    }
}

#[test]
fn a_young_bundle_waits_for_the_first_window_after_it_is_old_enough() {
    let spec = json!({"upgrades": {"minimumAge": "48h", "windows": [window("Allow", "0 2 * * *", "1h")]}});
    let older = || offered("1.5.0", Some("a"));
    let annotations =
        after_seeing(&spec, &[("01-01 00:00", &[older()]), ("01-04 12:00", &[older(), offered("2.0.0", Some("b"))])]);

    let open = holds(&annotations, &spec, &json!({}), "01-05 02:00");
    assert_eq!(verdict(&open), "MinimumAge until 01-07 02:00");
    assert_eq!(open.wait(&bundle("1.5.0")), Wait::Free);

    let closed = holds(&annotations, &spec, &json!({}), "01-05 03:00");
    assert!(closed.wait(&bundle("1.5.0")) < closed.wait(&bundle("2.0.0")));
}

#[test]
fn the_annotations_go_when_they_have_served() {
    let seen = r#"{"db.v2.0.0":{"at":"2026-01-01T00:00:00Z"}}"#;
    let annotations = json!({labels::UPGRADE_NOW: "2.0.0", labels::FIRST_SEEN: seen});
    let holds = holds(&annotations, &json!({"upgrades": {"minimumAge": "1h"}}), &json!({}), "01-05 00:00");

    assert_eq!(holds.annotations("1.5.0", &[offered("2.0.0", None)]), BTreeMap::new());
    assert_eq!(holds.annotations("2.0.0", &[]), [(labels::FIRST_SEEN, None), (labels::UPGRADE_NOW, None)].into());
}
