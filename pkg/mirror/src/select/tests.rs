//! What is selected from small catalogs. `far_side` checks each answer with the real resolver.

mod corpus;
mod far_side;
mod fixtures;
mod generated;

use serde_json::{Value, json};

use self::fixtures::{Package, catalog, installed, request, source};
use super::*;

/// Each kept bundle of all catalogs, with its reason. The selection is checked on the way.
fn kept(request: &Request) -> Vec<String> {
    let selection = far_side::checked(request);
    assert_eq!(selection.failures, []);

    let bundles = selection.catalogs.iter().flat_map(|smaller| &smaller.bundles);
    bundles.map(|kept| format!("{}: {}", kept.bundle.name, kept.reason)).collect()
}

fn upgrades(request: &Request) -> Vec<String> {
    far_side::checked(request).upgrades.iter().map(ToString::to_string).collect()
}

fn failures(request: &Request) -> Vec<String> {
    far_side::checked(request).failures.iter().map(ToString::to_string).collect()
}

fn documents(request: &Request, schema: &str) -> Vec<Value> {
    let mut documents = far_side::checked(request).catalogs.remove(0).documents;
    documents.retain(|document| document["schema"] == schema);
    documents
}

/// `stable` runs from 1 to 3, and `fast` from 3 to 4.
fn two_channels() -> Package {
    Package::new("db").chain("stable", &[1, 2, 3]).chain("fast", &[3, 4])
}

#[test]
fn a_package_is_its_default_head_and_a_range_is_all_that_it_holds() {
    let cases: [(&str, &[&str]); 3] = [
        ("db", &["db.v3.0.0: asked for"]),
        ("db@2", &["db.v2.0.0: asked for"]),
        ("db@>=2", &["db.v2.0.0: asked for", "db.v3.0.0: asked for", "db.v4.0.0: asked for"]),
    ];

    for (wanted, expected) in cases {
        assert_eq!(kept(&request(&[two_channels()], &[wanted])), expected, "{wanted}");
    }
}

#[test]
fn what_the_catalog_lacks_is_an_error_that_says_what_it_has() {
    let error_of = |wanted: Wanted| {
        let request = Request {
            wanted: vec![wanted],
            ..request(&[two_channels(), Package::new("postgres").chain("a", &[1])], &[])
        };
        select(&request).unwrap_err().to_string()
    };
    let parsed = |text: &str| text.parse::<Wanted>().unwrap();

    assert_eq!(error_of(parsed("postgers")), r#"no package "postgers" is in hub (did you mean "postgres"?)"#);
    assert_eq!(
        error_of(parsed("db@9")),
        r#"package db has no version that matches "9"; it has 4.0.0, 3.0.0, 2.0.0, 1.0.0"#
    );
    assert_eq!(
        error_of(parsed("db").in_channels(&["slow".into()])),
        r#"package db has no channel "slow"; it has stable, fast"#
    );
    assert_eq!(
        error_of(Wanted { default_channel: Some("fast".into()), ..parsed("db@1") }),
        r#"the default channel of package db cannot be "fast", as nothing of that channel is mirrored"#
    );
    for text in ["", "@1", "db@", "db@new"] {
        assert!(text.parse::<Wanted>().is_err(), "{text}");
    }
}

#[test]
fn a_default_channel_that_is_left_out_gives_way() {
    assert_eq!(documents(&request(&[two_channels()], &["db@4"]), "olm.package")[0]["defaultChannel"], "fast");
}

#[test]
fn dependencies_of_every_kind_are_followed_across_catalogs() {
    let api = json!({"group": "a.io", "version": "v1", "kind": "Queue"});
    let constraint = json!({"package": {"packageName": "dns", "versionRange": "<2.0.0"}});
    let web = Package::new("web").chain("stable", &[1]).requires(1, "db", ">=1.0.0");
    let db = Package::new("db").chain("stable", &[1, 2]).with(2, "olm.gvk.required", &api);
    let queue = Package::new("queue").chain("a", &[1]).with(1, "olm.gvk", &api).with(1, "olm.constraint", &constraint);

    let mut request = request(&[web, db], &["web"]);
    request.sources.push(source(&[queue, Package::new("dns").chain("stable", &[1, 2])]));

    let expected = [
        "db.v2.0.0: dependency of web.v1.0.0",
        "web.v1.0.0: asked for",
        "dns.v1.0.0: dependency of queue.v1.0.0",
        "queue.v1.0.0: dependency of db.v2.0.0",
    ];
    assert_eq!(kept(&request), expected);
}

#[test]
fn a_version_that_was_asked_for_serves_as_the_dependency() {
    let web = Package::new("web").chain("stable", &[1]).requires(1, "db", ">=1.0.0");

    assert_eq!(
        kept(&request(&[web, two_channels()], &["web", "db@2"])),
        ["db.v2.0.0: asked for", "web.v1.0.0: asked for"]
    );
}

#[test]
fn a_missing_dependency_is_a_failure_and_costs_no_other() {
    let web = Package::new("web").chain("stable", &[1]).requires(1, "gone", ">=1.0.0").requires(1, "db", ">=1.0.0");
    let request = request(&[web, two_channels()], &["web"]);

    let [failure] = &failures(&request)[..] else { panic!() };
    assert!(failure.starts_with("web: web.v1.0.0 requires an operator"), "{failure}");
    assert!(failure.contains("gone") && failure.ends_with("which no catalog of this run has"), "{failure}");
    assert_eq!(documents(&request, "olm.bundle").len(), 2);
}

#[test]
fn a_dependency_that_runs_from_another_catalog_is_only_noted() {
    let web = Package::new("web").chain("stable", &[1]).requires(1, "db", ">=1.0.0");
    let selection = select(&Request { installed: vec![installed("db", 1, "")], ..request(&[web], &["web"]) }).unwrap();

    assert_eq!(selection.failures, []);
    assert!(selection.notes.iter().any(|note| note.ends_with("which is installed from another catalog")));
}

#[test]
fn the_path_from_an_installed_version_is_the_shortest() {
    let db = Package::new("db").chain("stable", &[1, 2, 3, 4, 5, 6]).skip_range(3, "<3.0.0").skip_range(6, ">=3.0.0");
    let request = Request { installed: vec![installed("db", 1, "stable")], ..request(&[db], &[]) };

    assert_eq!(
        kept(&request),
        ["db.v1.0.0: installed", "db.v3.0.0: on the path from db.v1.0.0", "db.v6.0.0: asked for"]
    );
    assert_eq!(upgrades(&request), ["db 1.0.0 -> 3.0.0 -> 6.0.0 (channel stable)"]);
}

#[test]
fn an_operator_is_upgraded_in_the_channel_that_it_follows() {
    let request = Request { installed: vec![installed("db", 3, "fast")], ..request(&[two_channels()], &["db"]) };

    assert_eq!(upgrades(&request), ["db 3.0.0 -> 4.0.0 (channel fast)"]);
}

#[test]
fn an_operator_that_names_no_channel_goes_on_into_the_default_one() {
    let db = Package::new("db").chain("new", &[2, 3, 4]).chain("old", &[0, 1, 2]);
    let request = Request { installed: vec![installed("db", 0, "")], ..request(&[db], &[]) };

    let expected = ["db 2.0.0 -> 3.0.0 -> 4.0.0 (channel new)", "db 0.0.0 -> 1.0.0 -> 2.0.0 (channel old)"];
    assert_eq!(upgrades(&request), expected);
}

#[test]
fn a_version_that_has_left_the_catalog_is_found_by_the_edge_that_names_it() {
    let db = Package::new("db").chain("stable", &[2, 3]).replaces(2, 1);
    let request = Request { installed: vec![installed("db", 1, "stable")], ..request(&[db], &[]) };

    assert_eq!(upgrades(&request), ["db 1.0.0 -> 2.0.0 -> 3.0.0 (channel stable)"]);
}

#[test]
fn an_operator_that_cannot_be_upgraded_is_a_failure() {
    let cases = [
        (installed("db", 0, "stable"), "db", "db: channel stable has no upgrade path from 0.0.0 to 3.0.0"),
        (installed("db", 1, "old"), "db", "db: 1.0.0 is installed from channel old, which the catalog does not have"),
        (
            installed("db", 1, "stable"),
            "db@4",
            "db: 1.0.0 is installed and cannot upgrade to 4.0.0, which is not in its channel stable",
        ),
    ];

    for (installed, wanted, expected) in cases {
        assert_eq!(
            failures(&Request { installed: vec![installed], ..request(&[two_channels()], &[wanted]) }),
            [expected]
        );
    }
}

#[test]
fn what_is_installed_and_not_asked_for_stays_as_it_is() {
    let packages = [two_channels(), Package::new("web").chain("stable", &[1])];
    let request = Request { installed: vec![installed("db", 1, "stable")], ..request(&packages, &["web"]) };

    assert_eq!(kept(&request), ["db.v1.0.0: installed", "web.v1.0.0: asked for"]);
}

#[test]
fn operators_that_must_move_together_keep_the_versions_for_that() {
    let mut web = Package::new("web").chain("stable", &[1, 2, 3]).skip_range(3, "<3.0.0");
    for major in 1..=3 {
        web = web.requires(major, "db", &format!("{major}.0.0"));
    }
    let installed = vec![installed("web", 1, "stable"), installed("db", 1, "stable")];
    let request = Request { installed, ..request(&[web, two_channels()], &["web"]) };

    assert!(kept(&request).contains(&"web.v2.0.0: on the path from web.v1.0.0".into()));
    assert_eq!(far_side::settle(&request), ["db.v3.0.0", "web.v3.0.0"]);
}

#[test]
fn a_skipped_version_brings_the_head_that_joins_it_to_the_rest() {
    let db = Package::new("db").chain("stable", &[1, 3, 4]).skipped(2, 3);

    let expected = ["db.v1.0.0: asked for", "db.v2.0.0: asked for", "db.v3.0.0: on the path from db.v1.0.0"];
    assert_eq!(kept(&request(&[db], &["db@<=2"])), expected);
}

#[test]
fn a_second_transfer_keeps_all_that_the_first_brought() {
    let web = Package::new("web").chain("stable", &[1]);
    let first = select(&request(&[Package::new("db").chain("stable", &[1]), web], &["db", "web"])).unwrap();

    // The publisher has since dropped `web`, and the first version of `db`.
    let mut second = request(&[Package::new("db").chain("stable", &[2, 3]).replaces(2, 1)], &["db"]);
    second.sources[0].earlier = Some(catalog(&first.catalogs[0].documents));

    let db = ["db.v2.0.0: on the path from db.v1.0.0", "db.v3.0.0: asked for"];
    assert_eq!(kept(&second), ["db.v1.0.0: mirrored before", db[0], db[1], "web.v1.0.0: mirrored before"]);
}

#[test]
fn unknown_fields_and_schemas_stay_and_deprecations_are_filtered() {
    let deprecation = |schema, name| json!({"reference": {"schema": schema, "name": name}, "message": "old"});
    let of_head = deprecation("olm.bundle", "db.v3.0.0");
    let entries = [deprecation("olm.bundle", "db.v1.0.0"), deprecation("olm.channel", "fast"), of_head.clone()];
    let note = |package| json!({"schema": "example.note", "package": package, "text": [1, 2.5, null]});

    let mut published = two_channels().with(3, "example.cost", &json!({"euros": 3})).documents();
    published.iter_mut().for_each(|document| document["vendor"] = "kept".into());
    published.push(json!({"schema": "olm.deprecations", "package": "db", "entries": entries}));
    published.extend([note("db"), note("other"), note("")]);

    let mut request = request(&[two_channels()], &["db"]);
    request.sources[0].catalog = catalog(&published);

    assert_eq!(documents(&request, "example.note"), [note("db"), note("")]);
    assert_eq!(documents(&request, "olm.deprecations")[0]["entries"], json!([of_head]));
    assert_eq!(documents(&request, "olm.channel")[0]["vendor"], "kept");
    for schema in ["olm.package", "olm.bundle"] {
        assert!(published.contains(&documents(&request, schema)[0]), "{schema}");
    }
}
