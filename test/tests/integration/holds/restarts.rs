//! Each hold in each API outlasts a restart with an empty disk, costs no request while it lasts, and ends.

use std::time::Duration;

use olm_api::{Json, Key};
use olm_test::{ControlPlane, Daemon, eventually, proxy::Proxy};
use serde_json::{Value, json};

use super::operator::{APIS, Api, Operator, condition, daily_window, for_each, seconds_now, seconds_of, sightings};
use crate::support::{
    bundles::{versions, with_cluster_rules},
    clusters::spare_cluster,
};

/// How far ahead a hold is made to end, so that nothing but the clock can wake the daemon.
const SOON: i64 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hold {
    /// Its upgrade is also Manual, and is approved during the hold.
    Suspended,
    DenyWindow,
    OutsideAllowWindow,
    MinimumAge,
    InvalidUpgradeRules,
    NewRights,
}

const HOLDS: [Hold; 6] = [
    Hold::Suspended,
    Hold::DenyWindow,
    Hold::OutsideAllowWindow,
    Hold::MinimumAge,
    Hold::InvalidUpgradeRules,
    Hold::NewRights,
];

struct Case<'a> {
    hold: Hold,
    operator: Operator<'a>,
    /// The minute in which the test began, in seconds since 1970.
    start: i64,
}

fn with_window(window: Value) -> Value {
    json!({"upgrades": {"windows": [window]}})
}

impl Case<'_> {
    fn reason(&self) -> String {
        format!("{:?}", self.hold)
    }

    fn spec(&self) -> Value {
        match self.hold {
            Hold::Suspended => json!({"suspend": true}),
            Hold::DenyWindow => with_window(daily_window("Deny", self.start, 3600)),
            Hold::OutsideAllowWindow => with_window(daily_window("Allow", self.start + 3600, 60)),
            Hold::MinimumAge => json!({"upgrades": {"minimumAge": "1h"}}),
            Hold::InvalidUpgradeRules => with_window(
                json!({"kind": "Allow", "schedule": "* * * * *", "duration": "1h", "timeZone": "Mars/Olympus"}),
            ),
            Hold::NewRights => json!({"upgrades": {"holdNewRights": true}}),
        }
    }

    fn first_seen(&self) -> i64 {
        seconds_of(&sightings(&self.operator.get())[format!("{}.v2.0.0", self.operator.name)]["at"])
    }

    fn begin(&self) {
        let operator = &self.operator;
        let [first, second] = versions(&operator.name);
        let second =
            with_cluster_rules(second, json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]));

        operator.install(&first, self.spec());
        if self.hold == Hold::Suspended {
            operator.make_manual();
        }
        operator.offer(&[&first, &second]);

        match self.hold {
            Hold::Suspended => {
                operator.approve("2.0.0");
                operator.wait_until(|object| condition(object, "Ready")["reason"] == "UpgradeHeld");
            }
            Hold::MinimumAge => operator.wait_sightings(1),
            Hold::NewRights => assert!(operator.wait_summary().contains("get on secrets")),
            _ => {}
        }

        let held = operator.wait_held("2.0.0", &self.reason());
        let namespace = if operator.api == Api::Subscription { &operator.name } else { "default" };
        operator.cluster.wait_event(namespace, "UpgradeHeld", &format!("{}.v2.0.0 is held", operator.name));

        match self.hold {
            Hold::DenyWindow | Hold::OutsideAllowWindow => assert_eq!(seconds_of(&held["until"]), self.start + 3600),
            Hold::InvalidUpgradeRules => assert!(held.text("/message").contains("Mars/Olympus"), "{held}"),
            _ => {}
        }
    }

    fn end(&self) {
        let operator = &self.operator;
        let soon = seconds_now() + SOON;

        match self.hold {
            Hold::Suspended => operator.set(json!({"suspend": false})),
            Hold::DenyWindow => operator.set(with_window(daily_window("Deny", self.start, soon - self.start))),
            Hold::MinimumAge => {
                operator.set(json!({"upgrades": {"minimumAge": format!("{}s", soon - self.first_seen())}}))
            }
            Hold::OutsideAllowWindow | Hold::InvalidUpgradeRules => {
                operator.set(with_window(daily_window("Allow", self.start, 3600)));
            }
            Hold::NewRights => operator.approve("2.0.0"),
        }

        let object = operator.wait_until(|object| object["status"]["held"].is_null());
        if matches!(self.hold, Hold::DenyWindow | Hold::MinimumAge) {
            assert!(seconds_now() >= soon, "{} was let go early", operator.name);
        }
        assert!(condition(&object, "UpgradeHeld").is_null(), "{object}");

        operator.wait_running("2.0.0");
        operator.remove();
    }
}

fn wait_metric(cluster: &ControlPlane, daemon: &Daemon, series: &str) {
    let token = cluster.token(&Key::new("olm", "olm-controller-manager"));

    eventually(|| {
        let (_, metrics) = daemon.get("/metrics", Some(&token));
        if metrics.contains(series) { Ok(()) } else { Err(format!("no {series}")) }
    });
}

/// `is_counted` says which requests must not be sent during the `idle` period.
pub fn hold_restart_and_release(cluster: &ControlPlane, idle: Duration, is_counted: fn(&str) -> bool) {
    let start = seconds_now() / 60 * 60;
    let mut cases = Vec::new();
    for (number, hold) in HOLDS.into_iter().enumerate() {
        let topic = format!("hrestart{number}");
        cases.extend(APIS.map(|api| Case { hold, operator: Operator::new(cluster, api, &topic), start }));
    }

    let daemon = cluster.daemon(&["--leader-elect=false"]);
    for_each(&cases, Case::begin);
    drop(daemon);

    // Those that count an age lose their statuses too, as in a restore.
    let (aging, others): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.hold == Hold::MinimumAge);
    let held_before: Vec<_> = others.iter().map(|case| case.operator.get()["status"]["held"].clone()).collect();
    let seen_before: Vec<_> = aging.iter().map(|case| case.first_seen()).collect();
    for Case { operator, .. } in &aging {
        cluster.patch_status(operator.kind(), &operator.key(), Value::Null);
    }

    let proxy = Proxy::start(cluster);
    let daemon = cluster.daemon(&["--leader-elect=false", "--store-dir=emptied", &proxy.flag()]);
    for (case, first_seen) in aging.iter().zip(seen_before) {
        assert_eq!(seconds_of(&case.operator.wait_held("2.0.0", "MinimumAge")["until"]), first_seen + 3600);
    }
    for series in [
        r#"subscription_upgrade_held_since_timestamp_seconds{namespace="hrestart0v0",name="hrestart0v0",package="hrestart0v0",version="2.0.0",reason="Suspended"}"#,
        r#"clusterextension_upgrade_held_since_timestamp_seconds{namespace="",name="hrestart5v1",package="hrestart5v1",version="2.0.0",reason="NewRights"}"#,
    ] {
        wait_metric(cluster, &daemon, series);
    }

    proxy.wait_idle(idle, is_counted);
    for (case, before) in others.iter().zip(held_before) {
        assert_eq!(case.operator.get()["status"]["held"], before, "{}", case.operator.name);
    }

    for_each(&cases, Case::end);
}

#[test]
fn each_hold_outlasts_a_restart_sends_no_request_and_ends() {
    // What earlier tests have left on this cluster may be retried for ever.
    let is_about_holds = |request: &str| request.contains("hrestart") || request.contains("olmconfigs");

    hold_restart_and_release(&spare_cluster(), Duration::from_secs(2), is_about_holds);
}
