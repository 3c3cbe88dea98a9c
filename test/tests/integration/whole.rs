//! Every bundle of the corpus. `make test-whole-corpus ARGS=--nocapture` lists the reason for each that fails.

mod one_cluster;
mod under_roles;

use std::collections::BTreeMap;

use olm_catalog::Content;
use olm_test::ControlPlane;

use crate::corpus::files::{bundle_folders, load_catalog, single_bundle_catalog, subfolders};
use crate::corpus::through_extensions::{install_extension, install_published_extension};
use crate::corpus::through_subscriptions::{install_old_bundle, walk_upgrades};
use crate::corpus::{Attempt, NEEDS_A_POD, Outcome};

const FLAGS: [&str; 1] = ["--install-plan-retry-timeout=30s"];
const BUNDLES: &str = "corpus/bundles";
const OLD_BUNDLES: &str = "corpus/packagemanifests";

/// The cause of each failure, by the name of its bundle.
type Failures = BTreeMap<String, String>;

/// The packages of a folder, or those among them that `OLM_PACKAGES` lists.
fn packages(folder: &str) -> Vec<String> {
    let mut packages = subfolders(folder);
    assert!(!packages.is_empty(), "{folder} is empty");

    if let Ok(listed) = std::env::var("OLM_PACKAGES") {
        let chosen: Vec<String> = listed.split(',').map(String::from).collect();
        let known = [subfolders(BUNDLES), subfolders(OLD_BUNDLES)].concat();
        for name in &chosen {
            assert!(known.contains(name), "OLM_PACKAGES lists {name:?}, which is not in the corpus");
        }
        packages.retain(|name| chosen.contains(name));
    }
    packages
}

struct OldBundle {
    name: String,
    package: String,
    content: Content,
}

/// The bundles of the chosen package-manifest packages.
fn old_bundles() -> Vec<OldBundle> {
    let mut bundles = Vec::new();
    for folder in packages(OLD_BUNDLES) {
        let catalog = load_catalog(&format!("{OLD_BUNDLES}/{folder}"));
        for bundle in catalog.packages.values().flat_map(|package| &package.bundles) {
            let content = catalog.content(bundle).unwrap();
            bundles.push(OldBundle { name: bundle.name.clone(), package: bundle.package.clone(), content });
        }
    }

    if std::env::var_os("OLM_PACKAGES").is_none() {
        // One of the 171 is in no channel.
        assert_eq!(bundles.len(), 170);
    }
    bundles
}

/// The old bundles that docs/compatibility.md names as exceptions, if their package is chosen.
fn known_failures() -> Failures {
    if !packages(OLD_BUNDLES).contains(&"enmasse".into()) {
        return Failures::new();
    }
    let versions = ["0.28.0", "0.28.2", "0.29.1", "0.30.1", "0.30.2"];
    versions.map(|version| (format!("enmasse.{version}"), NEEDS_A_POD.into())).into()
}

/// The part of a bundle's name before its version.
fn name_stem(bundle: &str) -> &str {
    bundle.split_once(".v").map_or(bundle, |(stem, _)| stem)
}

/// How many of a package's own bundles a walk reached. The attempts on its dependencies follow those.
fn count_reached(attempts: &[Attempt]) -> usize {
    let is_own = |attempt: &Attempt| name_stem(&attempt.bundle) == name_stem(&attempts[0].bundle);
    attempts.iter().take_while(|attempt| is_own(attempt) && attempt.outcome.is_ok()).count()
}

/// Tries each bundle of a package, as an upgrade where it can. Returns the names of those that failed.
fn walk_every_chain(cluster: &ControlPlane, package: &str) -> Vec<String> {
    let bundle_count = bundle_folders(package).len();
    let mut failed = Vec::new();

    let mut next = 0;
    while next < bundle_count {
        let attempts = walk_upgrades(cluster, package, next);

        for (index, Attempt { bundle, outcome }) in attempts.iter().enumerate() {
            let role = if index == 0 { "install" } else { "next" };
            println!("{bundle} ({role}): {outcome:?}");
            if outcome.is_err() {
                failed.push(bundle.clone());
            }
        }

        // A bundle that cannot be upgraded to is tried by itself, and one that cannot be installed is passed over.
        next += count_reached(&attempts).max(1);
    }
    failed
}

#[test]
#[ignore = "long: make test-whole-corpus"]
fn every_bundle_installs_and_every_chain_upgrades() {
    let cluster = ControlPlane::start();
    let _daemon = cluster.daemon(&FLAGS);
    let packages = packages(BUNDLES);

    let mut failed = Vec::new();
    for package in &packages {
        failed.extend(walk_every_chain(&cluster, package));
    }

    // This upgrade changes the scope of a CRD, which Kubernetes refuses. By itself the bundle installs.
    let mut expected = Vec::new();
    if packages.contains(&"security-profiles-operator".into()) {
        expected.push("security-profiles-operator.v0.9.1");
    }
    assert_eq!(failed, expected);
}

#[test]
#[ignore = "long: make test-whole-corpus"]
fn every_old_bundle_installs_but_for_the_known_exceptions() {
    let cluster = ControlPlane::start();
    let _daemon = cluster.daemon(&FLAGS);

    let mut failures = Failures::new();
    for (index, bundle) in old_bundles().into_iter().enumerate() {
        let outcome = install_old_bundle(&cluster, &format!("old-{index}"), &bundle.package, &bundle.content);
        println!("{} (old): {outcome:?}", bundle.name);
        if let Err(cause) = outcome {
            failures.insert(bundle.name, cause);
        }
    }

    assert_eq!(failures, known_failures());
}

#[test]
#[ignore = "long: make test-whole-corpus"]
fn every_bundle_installs_as_an_extension() {
    let cluster = ControlPlane::start();
    let _daemon = cluster.daemon(&[]);

    let mut failures = Failures::new();
    let mut note = |name: String, outcome: Outcome| {
        println!("{name} (extension): {outcome:?}");
        if let Err(cause) = outcome {
            failures.insert(name, cause);
        }
    };

    for package in packages(BUNDLES) {
        for index in 0..bundle_folders(&package).len() {
            let attempt = install_published_extension(&cluster, &package, index);
            note(attempt.bundle, attempt.outcome);
        }
    }
    for (index, OldBundle { name, package, content }) in old_bundles().into_iter().enumerate() {
        let catalog = single_bundle_catalog(&package, &content);
        note(name, install_extension(&cluster, &format!("old-{index}"), &package, &content, &catalog));
    }

    assert_eq!(failures, known_failures());
}
