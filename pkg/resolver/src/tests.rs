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
    let mut builder = Builder::new(&std::env::temp_dir(), olm_catalog::Format::FileBased).unwrap();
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

/// `roost` needs one more package than there are APIs, and each version of those packages provides one of the APIs.
fn pigeonholes(holes: u64) -> Source {
    let mut builder = Builder::new(&std::env::temp_dir(), olm_catalog::Format::FileBased).unwrap();
    let mut add = |name: &str, versions: Vec<Vec<Property>>| {
        let mut documents = vec![fbc::package(name, "stable")];
        let mut entries: Vec<Entry> = Vec::new();
        for (major, mut properties) in versions.into_iter().enumerate() {
            let replaces = entries.last().map(|entry| entry.name.clone()).unwrap_or_default();
            let entry = Entry { name: format!("{name}.v{major}"), replaces, ..Entry::default() };

            properties.push(Property::package(name, &format!("{major}.0.0")));
            documents.push(fbc::bundle(name, &entry.name, "example.com/image", &properties, &[]));
            entries.push(entry);
        }
        documents.push(fbc::channel(name, "stable", &entries));
        builder.add_package(name, Ok(documents));
    };

    let pigeons: Vec<_> = (0..=holes).map(|number| format!("pigeon{number}")).collect();
    for pigeon in &pigeons {
        add(pigeon, (0..holes).map(|hole| vec![api(property::GVK, &format!("Hole{hole}"))]).collect());
    }
    add("roost", vec![pigeons.iter().map(|pigeon| needs(pigeon, ">=0.0.0")).collect()]);
    add("plain", vec![vec![]]);

    Source { key: Key::new("olm", "main"), priority: 0, catalog: builder.finish().unwrap().into() }
}

#[track_caller]
fn assert_spends_all(work: Work, input: &Input) {
    let budget = Budget::small();

    assert_eq!(resolve_within(input, &budget).unwrap_err().reason, Reason::OverBudget);
    assert_eq!(budget.check(), Err(Exhausted::Total { work, limit: work.limit() / 100 }));
}

#[test]
fn a_hard_search_ends_at_its_budget() {
    let roost = |holes| Input { sources: vec![pigeonholes(holes)], ..input(&["roost"], &[]) };

    assert_spends_all(Work::Conflicts, &roost(13));
    assert_eq!(resolve_within(&roost(2), &Budget::small()).unwrap_err().reason, Reason::Unsatisfiable);
}

#[test]
fn many_cheap_dependencies_count_together() {
    let constrained = |constraint: fn(usize) -> Value| {
        let names: Vec<_> = (0..300).map(|number| format!("other{number}")).collect();
        let apis: Vec<_> = (0..10).map(|number| api(property::GVK, &format!("Kind{number}"))).collect();
        let constraints = (0..300).map(|number| Property::new(property::CONSTRAINT, &constraint(number)));

        let mut packages: Vec<_> = names.iter().map(|name| (name.as_str(), apis.clone())).collect();
        packages.push(("a", constraints.collect()));
        input(&["a"], &packages)
    };
    fn absent(number: usize) -> Value {
        json!({"constraints": [{"package": {"packageName": format!("absent{number}"), "versionRange": "1.0.0"}}]})
    }

    assert_spends_all(
        Work::Cel,
        &constrained(|number| json!({"cel": {"rule": format!("size(properties) > 9{number}")}})),
    );
    assert_spends_all(Work::Comparisons, &constrained(|number| json!({"any": absent(number)})));
    assert_spends_all(Work::Memory, &constrained(|number| json!({"not": absent(number)})));
}

#[test]
fn only_the_costly_subscription_of_a_namespace_is_set_aside() {
    let input = Input { sources: vec![pigeonholes(13)], ..input(&["roost", "plain", "absent"], &[]) };
    let settlement = settle(&input, &Budget::small());

    let chosen: Vec<_> = settlement.choices.iter().map(|choice| choice.bundle.name.as_str()).collect();
    let reasons: Vec<_> = settlement.set_aside.iter().map(|(name, failure)| (name.as_str(), failure.reason)).collect();
    assert_eq!(chosen, ["plain.v0"]);
    assert_eq!(reasons, [("absent", Reason::Unsatisfiable), ("roost", Reason::OverBudget)]);
}

#[test]
fn an_interrupted_resolution_stops() {
    let input = input(&["a"], &[("a", vec![])]);
    let signal = olm_catalog::interrupt::Signal::default();
    signal.raise();

    assert_eq!(signal.watch(|| resolve(&input)).unwrap_err(), Exhausted::Interrupted.into());
    assert_eq!(outcome(&input), "main/a.v3");
}

#[test]
fn a_pin_is_reached_through_a_long_channel() {
    let entry = |minor: usize| Entry {
        name: format!("1.{minor}.0"),
        replaces: format!("1.{}.0", minor - 1),
        skip_range: "<0.1.0".into(),
        ..Entry::default()
    };
    let entries: Vec<_> = (1..=10_000).map(entry).collect();
    let bundle = |entry: &Entry| fbc::bundle("a", &entry.name, "image", &[Property::package("a", &entry.name)], &[]);
    let documents = [fbc::package("a", "stable"), fbc::channel("a", "stable", &entries)];
    let mut builder = Builder::new(&std::env::temp_dir(), olm_catalog::Format::FileBased).unwrap();
    builder.add_package("a", Ok(entries.iter().map(bundle).chain(documents).collect()));

    let mut input = input(&["a"], &[]);
    input.sources[0].catalog = builder.finish().unwrap().into();
    input.installed.push(Installed { name: "1.1.0".into(), ..installed("a", 1, vec![]) });
    input.requests[0].installed = Some("1.1.0".into());
    input.requests[0].pin = "1.9000.0".into();
    assert_eq!(outcome(&input), "main/1.2.0");
}
