//! Holds a selection to its promises, by loading the smaller catalogs and asking the resolvers of both APIs.

use std::sync::Arc;

use olm_api::Key;
use olm_catalog::{Bundle, Catalog, Package, Version, check::Checker, document::Document};
use olm_resolver::{
    Input, Installed as Operator,
    extension::{Query, Release},
};

use super::fixtures::catalog;
use crate::select::{Installed, Request, Selection, Smaller, select};

/// Selects, and panics unless the far side can do all that no failure denies it.
pub(super) fn checked(request: &Request) -> Selection {
    let selection = select(request).unwrap();
    let sources = sources(&selection);
    let has_failed = |package: &str| selection.failures.iter().any(|failure| failure.package == package);

    for (smaller, again) in selection.catalogs.iter().zip(select(request).unwrap().catalogs) {
        assert_eq!(smaller.documents, again.documents);
        assert_valid(smaller);
    }

    for (index, source) in sources.iter().enumerate() {
        for package in source.catalog.packages.values() {
            assert_no_edge_is_made_up(package, &request.sources[index].catalog);

            for bundle in package.bundles.iter().filter(|_| !has_failed(&package.name)) {
                assert_resolves(bundle, source, &sources);
            }
        }
    }

    for installed in request.installed.iter().filter(|installed| !has_failed(&installed.package)) {
        for source in sources.iter().filter(|source| source.catalog.packages.contains_key(&installed.package)) {
            assert_reaches_head(installed, source);
        }
    }
    selection
}

fn sources(selection: &Selection) -> Vec<olm_resolver::Source> {
    let to_source = |(index, smaller): (usize, &Smaller)| olm_resolver::Source {
        key: Key { namespace: "olm".into(), name: index.to_string() },
        priority: 0,
        catalog: catalog(&smaller.documents),
    };
    selection.catalogs.iter().enumerate().map(to_source).collect()
}

fn assert_valid(smaller: &Smaller) {
    let mut checker = Checker::new(&std::env::temp_dir(), |_| None).unwrap();
    for document in &smaller.documents {
        checker.add(Document::Yaml(document.clone()), String::new());
    }
    assert_eq!(checker.finish(), []);
}

fn assert_no_edge_is_made_up(package: &Package, source: &Catalog) {
    let Some(published) = source.packages.get(&package.name) else { return };

    for channel in &package.channels {
        let originals = published.channel(&channel.name).map(|channel| channel.entries.as_slice()).unwrap_or_default();

        for entry in &channel.entries {
            let Some(original) = originals.iter().find(|original| original.name == entry.name) else { continue };

            for from in package.bundles.iter().filter(|from| entry.upgrades(&from.name, Some(&from.version))) {
                assert!(original.upgrades(&from.name, Some(&from.version)), "{} to {}", from.name, entry.name);
            }
        }
    }
}

fn subscription(package: &str, source: &olm_resolver::Source) -> olm_resolver::Request {
    olm_resolver::Request {
        name: package.into(),
        package: package.into(),
        catalog: source.key.clone(),
        ..Default::default()
    }
}

fn assert_resolves(bundle: &Bundle, source: &olm_resolver::Source, sources: &[olm_resolver::Source]) {
    let request = olm_resolver::Request { starting_csv: bundle.name.clone(), ..subscription(&bundle.package, source) };
    let input = Input { requests: vec![request], sources: sources.to_vec(), ..Input::default() };

    if let Err(failure) = olm_resolver::resolve(&input) {
        assert!(bundle.is_withdrawn(), "{}", failure.message);
    }
}

fn bundle_of<'a>(package: &'a Package, version: &Version) -> Option<&'a Arc<Bundle>> {
    package.bundles.iter().find(|bundle| bundle.version == *version)
}

fn assert_reaches_head(installed: &Installed, source: &olm_resolver::Source) {
    let package = &source.catalog.packages[&installed.package];
    let Some(start) = bundle_of(package, &installed.version) else { return };

    for name in &installed.channels {
        let channel = package.channel(name).unwrap();
        let head = package.bundle(channel.head()).unwrap();
        if start.version > head.version || head.is_withdrawn() {
            continue;
        }

        let graph = olm_resolver::path::Graph { package, channels: &[channel], pin: None, failed: &[] };
        let mut by_v0 = start;
        while by_v0.name != head.name {
            let steps = graph.next(&Operator::from_bundle(by_v0));
            let mut next = steps.iter().filter_map(|step| package.bundle(&step.entry.name));
            by_v0 = next.find(|bundle| !bundle.is_withdrawn()).unwrap_or_else(|| panic!("v0 stops at {}", by_v0.name));
        }

        // OLM v1 stays at a supported version when all that follow it are deprecated, in any catalog.
        if package.bundles.iter().any(|bundle| bundle.deprecation.is_some()) {
            continue;
        }
        let sources = std::slice::from_ref(source);
        let mut by_v1 = start;
        while by_v1.version < head.version {
            let release = Release { name: &by_v1.name, version: &by_v1.version };
            let channels = std::slice::from_ref(name);
            let query = Query { package: &package.name, version: "", channels, installed: Some(release) };

            let next = query.choose(sources, &|_| true).unwrap().bundle;
            assert_ne!(next.name, by_v1.name, "v1 stops");
            by_v1 = next;
        }
    }
}

/// The bundles at which the installed operators come to rest, when they are in one namespace.
pub(super) fn settle(request: &Request) -> Vec<String> {
    let sources = sources(&select(request).unwrap());
    let packages = &sources[0].catalog.packages;

    let mut input = Input { sources: sources.clone(), ..Input::default() };
    for installed in &request.installed {
        let bundle = bundle_of(&packages[&installed.package], &installed.version).unwrap();
        let request = subscription(&installed.package, &sources[0]);

        input.requests.push(olm_resolver::Request { installed: Some(bundle.name.clone()), ..request });
        input.installed.push(Operator::from_bundle(bundle));
    }

    while let choices @ [_, ..] = olm_resolver::resolve(&input).unwrap().as_slice() {
        for choice in choices {
            let index = input.requests.iter().position(|request| request.package == choice.bundle.package).unwrap();
            input.requests[index].installed = Some(choice.bundle.name.clone());
            input.installed[index] = Operator::from_bundle(&choice.bundle);
        }
    }

    let mut names = Vec::from_iter(input.installed.into_iter().map(|operator| operator.name));
    names.sort();
    names
}
