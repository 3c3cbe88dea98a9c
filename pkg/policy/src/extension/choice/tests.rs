use serde_json::json;

use super::*;
use crate::extension::samples::{catalog, extension, installed, revision};

fn chosen(extension: &ClusterExtension, state: &State, versions: &[&str], stranded_by: StrandedBy) -> String {
    match from_catalogs(extension, state, &[catalog(versions, &[])], stranded_by) {
        Ok(offer) => offer.bundle.name.clone(),
        Err(cause) => cause,
    }
}

#[test]
fn an_upgrade_passes_over_rejected_versions() {
    let versions = ["1.0.0", "2.0.0", "3.0.0", "4.0.0"];
    let cases: [(&[&str], &str); 4] = [
        (&[], "2.0.0"),
        (&["2.0.0"], "3.0.0"),
        (&["2.0.0", "3.0.0"], "4.0.0"),
        (&["2.0.0", "3.0.0", "4.0.0"], "1.0.0"),
    ];

    for (rejected, expected) in cases {
        let extension = extension(json!({}), rejected);

        assert_eq!(chosen(&extension, &installed("1.0.0"), &versions, &|_| None), expected, "{rejected:?}");
    }
}

#[test]
fn a_refusal_names_what_ruled_the_pinned_version_out() {
    let versions = ["1.0.0", "2.0.0"];
    let pin = json!({"version": "2.0.0"});
    let state = installed("1.0.0");

    let rejected = chosen(&extension(pin.clone(), &["2.0.0"]), &state, &versions, &|_| None);
    assert!(rejected.ends_with(", as spec.rejectedCSVs lists 2.0.0"), "{rejected}");

    let stranding = chosen(&extension(pin, &[]), &state, &versions, &|_| Some("backup.v1".into()));
    assert!(stranding.ends_with(" that backup.v1 can use"), "{stranding}");
}

#[test]
fn a_rollback_does_not_slide_further_back_unless_a_pin_asks() {
    let unpinned = extension(json!({"upgradeConstraintPolicy": "SelfCertified"}), &["3.0.0"]);
    let pinned = extension(json!({"upgradeConstraintPolicy": "SelfCertified", "version": "1.0.0"}), &["3.0.0"]);
    let mut state = installed("2.0.0");
    state.note_rollback(&unpinned, "2.0.0".into());

    assert_eq!(chosen(&unpinned, &state, &["1.0.0"], &|_| None), r#"no bundles found for package "demo""#);
    assert_eq!(chosen(&pinned, &state, &["1.0.0"], &|_| None), "1.0.0");
}

#[test]
fn with_no_catalog_a_recorded_bundle_is_taken_if_it_meets_the_spec() {
    let state = State { previous: Some(revision("1.0.0")), target: Some(revision("3.0.0")), ..installed("2.0.0") };
    let downwards = json!({"version": "1.x", "upgradeConstraintPolicy": "SelfCertified"});
    let cases = [
        ("no pin", extension(json!({}), &[]), Some("3.0.0")),
        ("a pin of the installed version", extension(json!({"version": "2.0.0"}), &[]), Some("2.0.0")),
        ("a pin that may not go down", extension(json!({"version": "1.x"}), &[]), None),
        ("a pin that may go down", extension(downwards.clone(), &[]), Some("1.0.0")),
        ("a pin of a rejected version", extension(downwards, &["1.0.0"]), None),
    ];

    for (case, extension, expected) in cases {
        let found = from_records(&extension, &state, &[]);

        assert_eq!(found.map(|revision| revision.name.as_str()), expected, "{case}");
    }
}
