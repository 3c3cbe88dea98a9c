//! Which version an extension gets of a chart that it names directly.

use serde_json::json;

use super::*;
use crate::extension::outlook;

const VERSIONS: [&str; 6] = ["1.0.0", "1.1.0+a", "1.1.0+b", "2.0.0", "3.0.0", "4.0.0-rc.1"];

fn extension(pin: Option<&str>) -> ClusterExtension {
    let chart = json!({"repository": "oci://charts.test", "name": "db", "version": pin});

    olm_api::json::decode(&json!({"spec": {"source": {"sourceType": "Chart", "chart": chart}}})).unwrap()
}

fn revision(version: &str) -> Option<Revision> {
    Some(Revision { name: format!("db.v{version}"), version: version.into(), ..Revision::default() })
}

fn installed(version: &str) -> State {
    State { installed: revision(version), ..State::default() }
}

fn listed(versions: &[&str]) -> Listing {
    let versions = versions.iter().filter_map(|version| as_published(&revision(version))).collect();

    Listing { versions: Some(chart::newest_first(versions).into()), failure: None }
}

fn down(listing: Listing) -> Listing {
    Listing { failure: Some("no answer".into()), ..listing }
}

/// The chosen version, or why there is none.
fn chosen(pin: Option<&str>, state: &State, listing: &Listing) -> String {
    let extension = extension(pin);
    let sources = select(extension.chart().unwrap(), state, listing).sources;

    match choice::from_catalogs(&extension, state, &sources, &|_| None) {
        Ok(offer) => offer.bundle.version.to_string(),
        Err(setback) => match choice::from_records(&extension, state, &sources) {
            Some(recorded) => format!("recorded {}", recorded.version),
            None => setback.message,
        },
    }
}

#[test]
fn the_newest_version_in_range_is_taken_and_a_lower_one_only_for_a_pin() {
    let cases = [
        (None, State::default(), "3.0.0"),
        (None, installed("1.0.0"), "3.0.0"),
        (Some(">=1.0.0-0"), installed("1.0.0"), "4.0.0-rc.1"),
        (None, installed("4.0.0-rc.1"), "4.0.0-rc.1"),
        (Some("v2.0.0"), installed("3.0.0"), "2.0.0"),
        (Some("1.x"), installed("3.0.0"), "1.1.0+b"),
        (Some("1.1.0+a"), installed("1.1.0+b"), "1.1.0+a"),
        // The repository has withdrawn the version that runs.
        (None, installed("3.5.0"), "3.5.0"),
    ];

    for (pin, state, expected) in cases {
        assert_eq!(chosen(pin, &state, &listed(&VERSIONS)), expected, "{pin:?}");
    }
}

#[test]
fn an_outage_moves_nothing_and_a_pin_can_still_go_back() {
    let upgrading = State { target: revision("2.0.0"), ..installed("1.0.0") };
    let upgraded = State { previous: revision("1.0.0"), ..installed("2.0.0") };

    assert_eq!(chosen(None, &installed("1.0.0"), &down(Listing::default())), "1.0.0");
    assert_eq!(chosen(None, &upgrading, &down(Listing::default())), "2.0.0");
    assert_eq!(chosen(None, &upgrading, &listed(&["1.0.0"])), "1.0.0");
    assert_eq!(chosen(Some("1.0.0"), &upgraded, &down(listed(&VERSIONS))), "recorded 1.0.0");
}

#[test]
fn only_an_exact_pin_that_is_installed_does_without_its_repository() {
    let cases = [(Some("v1.0.0"), false), (Some("1.0"), true), (Some("2.0.0"), true), (None, true)];

    for (pin, is_needed) in cases {
        let extension = extension(pin);
        let source = extension.chart().unwrap();
        let state = installed("1.0.0");

        assert_eq!(outage(source, &state, &down(Listing::default())).is_some(), is_needed, "{pin:?}");
        assert_eq!(select(source, &state, &Listing::default()).sources.is_empty(), is_needed, "{pin:?}");
    }
}

#[test]
fn the_lack_of_a_version_names_the_field_and_what_there_is() {
    assert_eq!(
        chosen(Some("9.x"), &State::default(), &listed(&["1.0.0", "2.0.0"])),
        r#"no version of chart "db" matches "9.x"; change spec.source.chart.version (the newest are 2.0.0, 1.0.0)"#
    );
    assert!(chosen(None, &State::default(), &listed(&["1.0.0-rc.1"])).contains("has only prereleases"));
}

#[test]
fn a_release_outside_the_pin_is_shown_as_available_and_a_prerelease_is_not() {
    let extension = extension(Some("1.0.0"));
    let state = installed("1.0.0");
    let sources = select(extension.chart().unwrap(), &state, &listed(&VERSIONS)).sources;

    let outlook = outlook::of(&extension, &state, &sources[0], &|_| None);

    assert_eq!(outlook.available.unwrap().version, "3.0.0");
    assert_eq!(outlook.ruled_out.unwrap().message, r#"db.v3.0.0 is outside spec.source.chart.version "1.0.0""#);
}
