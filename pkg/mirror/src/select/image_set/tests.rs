//! What each form of an ImageSetConfiguration means, and which are refused.

use super::*;

fn read_mirror(mirror: &str) -> Result<ImageSet, String> {
    let text = format!("kind: ImageSetConfiguration\napiVersion: mirror.openshift.io/v2alpha1\nmirror: {mirror}");
    read("set.yaml", text.as_bytes()).map_err(|error| error.to_string())
}

fn read_operator(fields: &str) -> Result<ImageSet, String> {
    read_mirror(&format!("{{operators: [{{catalog: 'a.io/index:v1', {fields}}}]}}"))
}

fn between(range: &str) -> Versions {
    Versions::Range(Range::blang(range).unwrap())
}

#[test]
fn what_is_left_out_means_every_package_every_channel_and_the_head() {
    let db = || Packages::Named("db".into());
    let stable = |versions| Channels::Named(vec![WantedChannel { name: "stable".into(), versions }]);
    let cases = [
        ("", Packages::All, Channels::All, Versions::Newest),
        ("full: true", Packages::All, Channels::All, Versions::All),
        ("packages: [{name: db}]", db(), Channels::All, Versions::Newest),
        ("packages: [{name: db, minVersion: v1.2.0}]", db(), Channels::All, between(">=1.2.0")),
        ("full: true, packages: [{name: db, channels: [{name: stable}]}]", db(), stable(None), Versions::All),
        (
            "packages: [{name: db, channels: [{name: stable, minVersion: '1.0', maxVersion: 2.0.0}]}]",
            db(),
            stable(Some(between(">=1.0.0 <=2.0.0"))),
            Versions::Newest,
        ),
    ];

    for (fields, package, channels, versions) in cases {
        let expected = Wanted { package, channels, versions, default_channel: None };
        assert_eq!(read_operator(fields).unwrap().catalogs[0].wanted, [expected], "{fields}");
    }
}

#[test]
fn the_target_and_the_default_channel_are_read() {
    let fields = "targetCatalog: team/small, targetTag: v2, packages: [{name: db, defaultChannel: fast}]";
    let operators = &read_operator(fields).unwrap().catalogs[0];

    assert_eq!(operators.target_catalog.as_deref(), Some("team/small"));
    assert_eq!(operators.target_tag.as_deref(), Some("v2"));
    assert_eq!(operators.wanted[0].default_channel.as_deref(), Some("fast"));
}

#[test]
fn a_catalog_that_is_listed_twice_is_one() {
    let entry = |package| format!("{{catalog: 'a.io/index:v1', packages: [{{name: {package}}}]}}");
    let image_set = read_mirror(&format!("{{operators: [{}, {}]}}", entry("db"), entry("web"))).unwrap();

    assert_eq!(Vec::from_iter(image_set.catalogs.iter().map(|catalog| catalog.wanted.len())), [2]);
}

#[test]
fn images_and_charts_are_read_and_the_rest_is_named() {
    let image_set = read_mirror(
        "{platform: {graph: true}, additionalImages: [{name: 'a.io/tool:1'}], blockedImages: [{name: 'debug.*'}], \
         helm: {repositories: [{name: r, url: 'https://a.io', charts: [{name: ui, imagePaths: [x]}]}], \
         local: [{name: own, path: own.tgz}]}}",
    )
    .unwrap();

    assert_eq!(image_set.additional_images, ["a.io/tool:1".parse().unwrap()]);
    assert!(image_set.blocked.contains(&"a.io/debug-shell:1".parse().unwrap()));
    assert!(!image_set.blocked.contains(&image_set.additional_images[0]));
    assert_eq!(
        image_set.charts,
        [Chart { repository: "https://a.io".into(), name: "ui".into(), version: None, values: Value::Null }]
    );
    assert_eq!(image_set.local_charts, [PathBuf::from("own.tgz")]);
    assert_eq!(
        image_set.notes,
        [
            "set.yaml: mirror.platform is ignored: OpenShift's releases are not mirrored",
            "set.yaml: mirror.helm.repositories[0].charts[0].imagePaths is ignored: every pod template is searched \
             for images",
        ]
    );
}

#[test]
fn a_refusal_names_the_field() {
    let cases = [
        ("package: []", "package: unknown field `package`"),
        ("targetCatalog: 'a:1'", "targetCatalog: \"a:1\" must be a path"),
        ("targetTag: a/b", "targetTag: \"a/b\" is no tag"),
        ("packages: [{}]", "packages[0] has no name"),
        ("packages: [{name: db, minVersion: new}]", "packages[0].minVersion: \"new\" is no version"),
        ("packages: [{name: db, minVersion: 2.0.0, maxVersion: 1.0.0}]", "packages[0]: minVersion 2.0.0 is above"),
        ("packages: [{name: db, channels: [{name: 4.10}]}]", "packages[0].channels[0].name: it reads as the number"),
        ("full: true, packages: [{name: db, minVersion: 1.0.0}]", "packages[0] has a range of versions, and its"),
        (
            "packages: [{name: db, minVersion: 1.0.0, channels: [{name: a, maxVersion: 2.0.0}]}]",
            "packages[0].channels[0] has a range of versions, and so has its package",
        ),
    ];

    for (fields, cause) in cases {
        let error = read_operator(fields).unwrap_err();
        assert!(error.starts_with(&format!("set.yaml: mirror.operators[0].{cause}")), "{error}");
    }
    assert_eq!(read_mirror("{}").unwrap_err(), "set.yaml: it names no operators, images or charts to mirror");
}
