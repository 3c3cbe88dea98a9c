use serde_json::json;

use super::*;
use crate::extension::samples::{catalog, extension, installed, revision, with_spec};

fn chosen(extension: &ClusterExtension, state: &State, versions: &[&str], stranded_by: StrandedBy) -> String {
    match from_catalogs(extension, state, &[catalog(versions, &[])], stranded_by) {
        Ok(offer) => offer.bundle.name.clone(),
        Err(setback) => format!("{}: {setback}", setback.reason),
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
    assert!(rejected.starts_with("VersionRejected: "), "{rejected}");
    assert!(rejected.ends_with("2.0.0 is rejected; to try it again, remove it from spec.rejectedCSVs"), "{rejected}");

    let stranding = chosen(&extension(pin, &[]), &state, &versions, &|_| Some("backup.v1".into()));
    assert!(stranding.starts_with("NeededByDependent: "), "{stranding}");
    assert!(stranding.ends_with(" that backup.v1 can use"), "{stranding}");
}

#[test]
fn the_lack_of_an_offer_names_the_field_to_change() {
    let one = [catalog(&["1.0.0", "2.0.0", "3.0.0"], &[])];
    let two = [one[0].clone(), one[0].clone()];
    let mut unknown = extension(json!({}), &[]);
    unknown.spec.source.catalog.package_name = "other".into();

    let cases: [(_, &[Source], _, _); 5] = [
        (extension(json!({}), &[]), &[], Reason::CatalogUnavailable, "add a ClusterCatalog"),
        (extension(json!({}), &[]), &two, Reason::ResolutionFailed, "choose one with spec.source.catalog.selector"),
        (unknown, &one, Reason::ResolutionFailed, "check spec.source.catalog.packageName"),
        (
            extension(json!({"version": "9.x"}), &[]),
            &one,
            Reason::ResolutionFailed,
            "check spec.source.catalog.version",
        ),
        (extension(json!({"version": "3.x"}), &[]), &one, Reason::ResolutionFailed, "SelfCertified"),
    ];

    for (extension, sources, reason, way_out) in cases {
        let setback = from_catalogs(&extension, &installed("1.0.0"), sources, &|_| None).err().unwrap();

        assert_eq!(setback.reason, reason, "{setback}");
        assert!(setback.message.contains(way_out), "{setback}");
    }
}

#[test]
fn an_approved_bundle_comes_before_a_newer_one_but_never_leads_back() {
    let rolling_out = State { target: Some(revision("2.0.0")), ..State::default() };
    let cases: [(&[&str], State, &str); 6] = [
        (&[], State::default(), "3.0.0"),
        (&["1.0.0"], State::default(), "1.0.0"),
        (&["1.0.0", "2.0.0"], State::default(), "2.0.0"),
        (&["1.0.0", "2.0.0"], rolling_out, "3.0.0"),
        (&["1.0.0"], installed("1.0.0"), "2.0.0"),
        (&["3.0.0"], installed("1.0.0"), "2.0.0"),
    ];

    for (approved, state, expected) in cases {
        let extension = with_spec(json!({"approval": "Manual", "approvedCSVs": approved}));

        assert_eq!(chosen(&extension, &state, &["1.0.0", "2.0.0", "3.0.0"], &|_| None), expected, "{approved:?}");
    }
}

#[test]
fn a_rollback_does_not_slide_further_back_unless_a_pin_asks() {
    let unpinned = extension(json!({"upgradeConstraintPolicy": "SelfCertified"}), &["3.0.0"]);
    let pinned = extension(json!({"upgradeConstraintPolicy": "SelfCertified", "version": "1.0.0"}), &["3.0.0"]);
    let mut state = installed("2.0.0");
    state.note_rollback(&unpinned, "2.0.0".into());

    assert!(chosen(&unpinned, &state, &["1.0.0"], &|_| None).contains(r#"no bundles found for package "demo""#));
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
