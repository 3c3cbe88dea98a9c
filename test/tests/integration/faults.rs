//! Each scenario must end as it does in a clean run, whatever goes wrong on the way. `make test-faults` runs them all.

mod end_state;
mod idle;
mod outages;
mod races;
mod runner;
mod scenarios;

use olm_test::{ControlPlane, proxy::Fault};

use crate::corpus::takeover::take_over_twice;
use runner::{Injection, assert_survives};
use scenarios::Scenario;

/// A restart takes seconds on a busy machine, so the long scenarios are killed at some of their writes only.
#[test]
fn a_sample_of_faults_changes_no_outcome() {
    let cluster = ControlPlane::start();
    let during_upgrade = [
        Injection::kill_every(4),
        Injection { fault: Fault::Errors, seed: 1 },
        Injection { fault: Fault::Watches, seed: 1 },
        Injection { fault: Fault::LostReplies, seed: 1 },
    ];

    assert_survives(&cluster, "up", scenarios::upgrade, &during_upgrade);
    assert_survives(&cluster, "ro", scenarios::rotation, &[Injection::kill_every(1)]);
    assert_survives(&cluster, "mi", scenarios::migration, &[Injection::kill_every(9)]);
}

fn assert_survives_every_fault(scenario: Scenario) {
    let mut injections = Vec::from([1, 2, 3].map(Injection::kill_every));
    for seed in [1, 2] {
        for fault in [Fault::Errors, Fault::Watches, Fault::LostReplies] {
            injections.push(Injection { fault, seed });
        }
    }

    assert_survives(&ControlPlane::start(), "run", scenario, &injections);
}

#[test]
#[ignore = "long: make test-faults"]
fn an_install_survives() {
    assert_survives_every_fault(scenarios::install);
}

#[test]
#[ignore = "long: make test-faults"]
fn an_upgrade_with_webhooks_survives() {
    assert_survives_every_fault(scenarios::upgrade);
}

#[test]
#[ignore = "long: make test-faults"]
fn an_uninstall_survives() {
    assert_survives_every_fault(scenarios::uninstall);
}

#[test]
#[ignore = "long: make test-faults"]
fn a_rollback_survives() {
    assert_survives_every_fault(scenarios::rollback);
}

#[test]
#[ignore = "long: make test-faults"]
fn a_rotation_survives() {
    assert_survives_every_fault(scenarios::rotation);
}

#[test]
#[ignore = "long: make test-faults"]
fn an_extension_and_its_upgrade_survive() {
    assert_survives_every_fault(scenarios::extension);
}

#[test]
#[ignore = "long: make test-faults"]
fn a_chart_with_hooks_survives() {
    let faults = [Fault::Kill(1), Fault::Kill(2), Fault::Errors, Fault::Watches, Fault::LostReplies];
    let injections = faults.map(|fault| Injection { fault, seed: 1 });

    assert_survives(&ControlPlane::start(), "run", scenarios::chart, &injections);
}

#[test]
#[ignore = "long: make test-faults"]
fn a_migration_and_its_revert_survive() {
    assert_survives_every_fault(scenarios::migration);
}

#[test]
#[ignore = "long, and needs the recordings: make test-faults"]
fn a_takeover_survives_kills() {
    take_over_twice(Fault::Kill(1));
}

#[test]
#[ignore = "long, and needs the recordings: make test-faults"]
fn a_takeover_survives_errors() {
    take_over_twice(Fault::Errors);
}

#[test]
#[ignore = "long, and needs the recordings: make test-faults"]
fn a_takeover_survives_bad_watches() {
    take_over_twice(Fault::Watches);
}

#[test]
#[ignore = "long, and needs the recordings: make test-faults"]
fn a_takeover_survives_lost_replies() {
    take_over_twice(Fault::LostReplies);
}
