//! Every bundle of the corpus. `make test-whole-corpus ARGS=--nocapture` lists the reason for each that fails.

use std::collections::BTreeMap;

use olm_catalog::Content;
use olm_test::ControlPlane;

use crate::corpus::{NEEDS_A_POD, alone, extend_with, folders, install_extension, install_old, load, names, walk};

const FLAGS: [&str; 1] = ["--install-plan-retry-timeout=30s"];
const BUNDLES: &str = "corpus/bundles";
const OLD_BUNDLES: &str = "corpus/packagemanifests";

/// The cause of each failure, by the name of its bundle.
type Failures = BTreeMap<String, String>;

/// The packages of a folder, or those among them that `OLM_PACKAGES` lists.
fn packages(folder: &str) -> Vec<String> {
    let mut packages = names(folder);
    assert!(!packages.is_empty(), "{folder} is empty");

    if let Ok(listed) = std::env::var("OLM_PACKAGES") {
        let chosen: Vec<String> = listed.split(',').map(String::from).collect();
        let known = [names(BUNDLES), names(OLD_BUNDLES)].concat();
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
        let catalog = load(&format!("{OLD_BUNDLES}/{folder}"));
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

fn providers(package: &str) -> &'static [&'static str] {
    match package {
        "bpfman-operator" => &["security-profiles-operator"],
        "cluster-aas-operator" => &["argocd-operator"],
        "dbaas-operator" => &["ack-rds-controller", "service-binding-operator"],
        "kuadrant-operator" => &["authorino-operator", "limitador-operator", "dns-operator"],
        "lms-moodle-operator" => {
            &["moodle-operator", "keydb-operator", "nfs-operator", "postgres-operator-krestomatio"]
        }
        "node-healthcheck-operator" => &["self-node-remediation"],
        "pelorus-operator" => &["prometheus", "grafana-operator"],
        "rabbitmq-messaging-topology-operator" => &["rabbitmq-cluster-operator"],
        "shipwright-operator" => &["tektoncd-operator", "cert-manager"],
        _ => &[],
    }
}

#[test]
#[ignore = "long: make test-whole-corpus"]
fn every_bundle_installs_and_every_chain_upgrades() {
    let (it, mut faults) = (ControlPlane::start(), Vec::new());
    let _daemon = it.daemon(&FLAGS);
    for package in packages(BUNDLES) {
        let (count, mut next) = (names(&format!("corpus/bundles/{package}")).len(), 0);
        while next < count {
            let outcomes = walk(&it, &package, providers(&package), next);
            let own = outcomes
                .iter()
                .take(count - next)
                .take_while(|(name, _)| name.split(".v").next() == outcomes[0].0.split(".v").next());
            let reached = own.take_while(|(_, outcome)| outcome.is_ok()).count();
            for (index, (name, outcome)) in outcomes.iter().enumerate() {
                println!("{name} ({}): {outcome:?}", if index == 0 { "install" } else { "next" });
                faults.extend(outcome.is_err().then(|| name.clone()));
            }
            // A bundle that cannot be upgraded to is tried by itself.
            next += reached.max(1);
        }
    }
    // It changes the scope of a CRD, which Kubernetes refuses. By itself it installs.
    let known = packages(BUNDLES).contains(&"security-profiles-operator".into());
    assert_eq!(faults, Vec::from_iter(known.then_some("security-profiles-operator.v0.9.1")));
}

#[test]
#[ignore = "long: make test-whole-corpus"]
fn every_old_bundle_installs_but_for_the_known_exceptions() {
    let cluster = ControlPlane::start();
    let _daemon = cluster.daemon(&FLAGS);

    let mut failures = Failures::new();
    for (index, bundle) in old_bundles().into_iter().enumerate() {
        let outcome = install_old(&cluster, &format!("old-{index}"), &bundle.package, &bundle.content);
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
    let mut note = |name: String, outcome: Result<(), String>| {
        println!("{name} (extension): {outcome:?}");
        if let Err(cause) = outcome {
            failures.insert(name, cause);
        }
    };

    for package in packages(BUNDLES) {
        for rank in 0..folders(&package).len() {
            let (name, outcome) = extend_with(&cluster, &package, providers(&package), rank);
            note(name, outcome);
        }
    }
    for (index, OldBundle { name, package, content }) in old_bundles().into_iter().enumerate() {
        let catalog = alone(&package, &content);
        note(name, install_extension(&cluster, &format!("old-{index}"), &package, &content, &catalog));
    }

    assert_eq!(failures, known_failures());
}
