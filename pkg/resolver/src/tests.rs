use olm_api::Gvk;
use olm_catalog::{Builder, Entry, fbc};
use serde_json::{Value, json};

use super::*;

fn api(kind: &str, name: &str) -> Property {
    Property::gvk(kind, &Gvk::new("example.com", "v1", name))
}

fn needs(package: &str, range: &str) -> Property {
    Property::new(property::PACKAGE_REQUIRED, &json!({"packageName": package, "versionRange": range}))
}

/// Each package has versions 1.0.0 to 3.0.0 in one chain, all with the same properties.
fn source(key: Key, priority: i64, packages: &[(&str, Vec<Property>)]) -> Source {
    let mut builder = Builder::new(&std::env::temp_dir(), true).unwrap();
    for (name, properties) in packages {
        let entry =
            |n: u8| Entry { name: format!("{name}.v{n}"), replaces: format!("{name}.v{}", n - 1), ..Entry::default() };
        let bundle = |n| {
            let all = [vec![Property::package(name, &format!("{n}.0.0"))], properties.clone()].concat();
            fbc::bundle(name, &entry(n).name, "example.com/image", &all, &[])
        };
        let documents = [fbc::package(name, "stable"), fbc::channel(name, "stable", &[1, 2, 3].map(entry))];
        builder.add_package(name, Ok(documents.into_iter().chain([1, 2, 3].map(bundle)).collect()));
    }
    Source { key, priority, catalog: builder.finish().unwrap().into() }
}

fn input(wanted: &[&str], packages: &[(&str, Vec<Property>)]) -> Input {
    let catalog = Key::new("olm", "main");
    let request = |name: &&str| Request {
        name: name.to_string(),
        package: name.to_string(),
        catalog: catalog.clone(),
        ..Request::default()
    };
    Input {
        namespace: "ns".into(),
        requests: wanted.iter().map(request).collect(),
        sources: vec![source(catalog, 0, packages)],
        ..Input::default()
    }
}

fn installed(package: &str, n: u64, properties: Vec<Property>) -> Installed {
    Installed {
        name: format!("{package}.v{n}"),
        package: package.into(),
        version: Some(Version::new(n, 0, 0)),
        properties,
    }
}

fn outcome(input: &Input) -> String {
    let show = |it: &Choice| format!("{}/{}", it.catalog.name, it.bundle.name);
    resolve(input).map_or_else(|failure| failure.message, |all| all.iter().map(show).collect::<Vec<_>>().join(" "))
}

#[test]
fn an_upgrade_makes_one_hop_and_stays_put_when_a_dependent_needs_it_to() {
    let mut input = input(&["a"], &[("a", vec![])]);
    assert_eq!(outcome(&input), "main/a.v3");
    (input.installed, input.requests[0].installed) = (vec![installed("a", 1, vec![])], Some("a.v1".into()));
    assert_eq!(resolve(&input).unwrap()[0].replaces.as_deref(), Some("a.v1"));
    assert_eq!(outcome(&input), "main/a.v2");
    input.installed.push(installed("b", 1, vec![needs("a", "<2.0.0")]));
    assert_eq!(outcome(&input), "");
}

#[test]
fn a_dependency_prefers_what_is_installed_then_its_own_catalog_then_priority_then_the_namespace() {
    let provider = [("b", vec![api(property::GVK, "B")])];
    let a = ("a", vec![api(property::GVK_REQUIRED, "B")]);
    let mut input = input(&["a"], std::slice::from_ref(&a));
    for (namespace, name, priority) in [("olm", "y", 0), ("olm", "x", 0), ("ns", "z", 0), ("olm", "zz", 5)] {
        input.sources.push(source(Key::new(namespace, name), priority, &provider));
        assert_eq!(outcome(&input), format!("main/a.v3 {name}/b.v3"));
    }
    input.sources[0] = source(Key::new("olm", "main"), 0, &[a, provider[0].clone()]);
    assert_eq!(outcome(&input), "main/a.v3 main/b.v3");
    input.installed.push(installed("c", 1, provider[0].1.clone()));
    assert_eq!(outcome(&input), "main/a.v3");
}

#[test]
fn a_constraint_tests_one_bundle() {
    let with = |constraint: Value| {
        let label = Property::new(property::LABEL, &json!({"label": "fast"}));
        let packages = [
            ("a", vec![Property::new(property::CONSTRAINT, &constraint)]),
            ("b", vec![api(property::GVK, "B")]),
            ("c", vec![label]),
        ];
        outcome(&input(&["a"], &packages))
    };
    let package = |name: &str, range: &str| json!({"package": {"packageName": name, "versionRange": range}});
    let gvk = json!({"gvk": {"group": "example.com", "version": "v1", "kind": "B"}});
    let not = json!({"not": {"constraints": [package("b", ">=2.0.0")]}});
    assert_eq!(with(json!({"all": {"constraints": [gvk, not]}})), "main/a.v3 main/b.v1");
    assert_eq!(
        with(json!({"any": {"constraints": [package("z", "1.0.0"), package("c", "2.0.0")]}})),
        "main/a.v3 main/c.v2"
    );
    assert!(with(json!({"all": {"constraints": [gvk, package("c", "2.0.0")]}})).contains("which no catalog has"));
    let rule = "properties.exists(p, p.type == 'olm.label') && \
        properties.exists(p, p.type == 'olm.package' && semver_compare(p.value.version, 'v3') < 0)";
    assert_eq!(with(json!({"cel": {"rule": rule}})), "main/a.v3 main/c.v2");
    assert!(with(json!({"cel": {"rule": "(".repeat(500)}})).contains("past the limits"));
}

#[test]
fn failures_read_as_a_chain_with_a_hint() {
    let widget = || vec![api(property::GVK, "Widget")];
    let packages = [
        ("app", vec![needs("db", ">=2.0.0")]),
        ("db", vec![]),
        ("lonely", vec![api(property::GVK_REQUIRED, "Gone")]),
        ("nail", widget()),
        ("rival", widget()),
    ];
    let case = |wanted: &[&str], change: fn(&mut Input)| {
        let mut input = input(wanted, &packages);
        change(&mut input);
        outcome(&input)
    };
    let messages = [
        case(&["absent"], |_| {}),
        case(&["db"], |input| input.requests[0].catalog.name = "absent".into()),
        case(&["db"], |input| input.requests[0].channel = "beta".into()),
        case(&["db"], |input| input.requests[0].starting_csv = "db.v9".into()),
        case(&["lonely"], |_| {}),
        case(&["rival", "nail"], |_| {}),
        case(&["app"], |input| input.installed.push(installed("db", 1, vec![]))),
        case(&["app", "db"], |input| input.requests[1].starting_csv = "db.v1".into()),
    ];
    insta::assert_snapshot!(messages.join("\n\n"));
}
