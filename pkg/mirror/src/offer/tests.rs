use olm_authoring::catalog::Documents;
use olm_catalog::Property;
use serde_json::json;

use super::*;

/// A package with the channel `stable`. Each of these major versions replaces the one below it.
fn package(name: &str, majors: &[u64]) -> Vec<Value> {
    let bundle_name = |major: u64| format!("{name}.v{major}");
    let entry = |&major: &u64| Entry { name: bundle_name(major), replaces: bundle_name(major - 1), ..Entry::default() };
    let entries: Vec<Entry> = majors.iter().map(entry).collect();

    let mut documents = vec![fbc::package(name, "stable"), fbc::channel(name, "stable", &entries)];
    for &major in majors {
        let identity = Property::package(name, &format!("{major}.0.0"));
        documents.push(fbc::bundle(name, &bundle_name(major), "a.test/bundle:1", &[identity], &[]));
    }
    documents
}

fn owners_in_db(majors: &[u64]) -> BTreeSet<Owner> {
    majors.iter().map(|major| Owner { package: "db".into(), bundle: format!("db.v{major}") }).collect()
}

/// Each channel with its entries from the head down. The catalog must be valid.
fn channels_of(offer: &Offer) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let mut documents = Documents::default();
    documents.all.clone_from(&offer.documents);

    let catalog = documents.load(scratch.path()).unwrap();
    assert!(catalog.problems.is_empty(), "{:?}", catalog.problems);

    let mut lines = Vec::new();
    for channel in catalog.packages.values().flat_map(|package| &package.channels) {
        let entries: Vec<&str> = channel.entries.iter().map(|entry| entry.name.as_str()).collect();
        lines.push(format!("{}: {}", channel.name, entries.join(" ")));
    }
    lines
}

#[test]
fn a_transfer_adds_its_whole_bundles_and_takes_none_away() {
    struct Case {
        earlier: &'static [u64],
        later: &'static [u64],
        incomplete: &'static [u64],
        withheld: &'static [u64],
        channels: &'static [&'static str],
    }
    let plain = Case { earlier: &[], later: &[], incomplete: &[], withheld: &[], channels: &[] };

    let cases = [
        Case { earlier: &[1], later: &[2], channels: &["stable: db.v2 db.v1"], ..plain },
        Case { earlier: &[2, 3], later: &[1, 2], channels: &["stable: db.v3 db.v2 db.v1"], ..plain },
        Case { earlier: &[1], later: &[3], channels: &["stable: db.v3", "stable-1.0.0: db.v1"], ..plain },
        Case { earlier: &[3], later: &[1], channels: &["stable: db.v3", "stable-1.0.0: db.v1"], ..plain },
        Case { later: &[1, 2], incomplete: &[2], withheld: &[2], channels: &["stable: db.v1"], ..plain },
        Case { later: &[1], incomplete: &[1], withheld: &[1], ..plain },
        Case { earlier: &[1], later: &[1], incomplete: &[1], channels: &["stable: db.v1"], ..plain },
        Case { later: &[1, 2], incomplete: &[1], withheld: &[1], channels: &["stable: db.v2"], ..plain },
        Case { earlier: &[1], later: &[2, 3, 4], incomplete: &[2], withheld: &[2, 3, 4], channels: &["stable: db.v1"] },
    ];

    for case in cases {
        let earlier = if case.earlier.is_empty() { Vec::new() } else { package("db", case.earlier) };
        let offer = join(earlier, package("db", case.later), &owners_in_db(case.incomplete));

        assert_eq!(channels_of(&offer), case.channels, "{:?} and {:?}", case.earlier, case.later);
        assert_eq!(BTreeSet::from_iter(offer.withheld), owners_in_db(case.withheld));
        assert_eq!(offer.warnings.len(), case.channels.len().saturating_sub(1), "{:?}", offer.warnings);
    }
}

#[test]
fn other_packages_stay_and_the_same_transfer_again_changes_nothing() {
    let first = join(package("web", &[1]), package("db", &[1, 2]), &BTreeSet::new());
    assert_eq!(channels_of(&first), ["stable: db.v2 db.v1", "stable: web.v1"]);

    let second = join(first.documents.clone(), package("db", &[1, 2]), &BTreeSet::new());
    assert_eq!(second.documents, first.documents);
}

#[test]
fn a_version_that_a_skip_range_upgrades_stays_in_its_channel() {
    for (majors, expected) in [([3].as_slice(), "stable: db.v3 db.v1"), (&[3, 4], "stable: db.v4 db.v3 db.v1")] {
        let mut later = package("db", majors);
        let head = &mut later[1]["entries"][majors.len() - 1];
        head["skipRange"] = "<3.0.0".into();
        head["note"] = "kept".into();

        let offer = join(package("db", &[1]), later, &BTreeSet::new());
        assert_eq!(channels_of(&offer), [expected]);
        assert_eq!(offer.documents[1]["entries"][majors.len()]["note"], "kept");
        assert!(offer.warnings.is_empty());
    }
}

#[test]
fn a_bundle_is_withheld_with_its_dependency_unless_another_version_will_do() {
    let mut web = package("web", &[1]);
    let dependency = json!({"type": "olm.package.required", "value": {"packageName": "db", "versionRange": ">=2.0.0"}});
    web[2]["properties"].items().push(dependency);
    let later = [package("db", &[3]), web].concat();

    let offer = join(package("db", &[1]), later.clone(), &owners_in_db(&[3]));
    assert_eq!(Vec::from_iter(offer.withheld.iter().map(|owner| &owner.bundle)), ["db.v3", "web.v1"]);

    let offer = join(package("db", &[2]), later, &owners_in_db(&[3]));
    assert_eq!(channels_of(&offer), ["stable: db.v2", "stable: web.v1"]);
}

#[test]
fn the_default_channel_and_the_deprecation_of_a_withheld_bundle_go_with_it() {
    let mut later = package("db", &[1, 2]);
    let only = |name: &str| [Entry { name: name.into(), ..Entry::default() }];
    later[1] = fbc::channel("db", "stable", &only("db.v2"));
    later.push(fbc::channel("db", "old", &only("db.v1")));

    let deprecation = json!({"reference": {"schema": BUNDLE, "name": "db.v2"}, "message": "Do not use it."});
    later.push(json!({"schema": DEPRECATIONS, "package": "db", "entries": [deprecation]}));

    let offer = join(Vec::new(), later, &owners_in_db(&[2]));
    assert_eq!(channels_of(&offer), ["old: db.v1"]);
}
