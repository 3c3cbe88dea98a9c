//! The corpus's packages, installed one after another into one cluster as a user would, with no flags.

use olm_api::kind::CATALOG_SOURCE;
use olm_test::{ControlPlane, catalog::read_tree, registry::Files};

use super::{BUNDLES, packages};
use crate::corpus::files::{bundle_folders, subfolders};

/// The exit code of a command that has failed before it wrote anything.
const REFUSED: i32 = 1;

/// The second of each pair needs the first, which serves all namespaces from one of its own.
const PROVIDERS_FIRST: [(&str, &str); 2] =
    [("cert-manager", "shipwright-operator"), ("rabbitmq-cluster-operator", "rabbitmq-messaging-topology-operator")];

/// Adds a global catalog of every bundle in the corpus.
fn add_catalog(cluster: &ControlPlane) {
    let folders = subfolders(BUNDLES).into_iter().flat_map(|package| bundle_folders(&package));
    let bundles: Vec<Files> = folders.map(|folder| read_tree(&folder)).collect();

    let documents = cluster.registry.push_bundles("corpus", &bundles);
    let image = cluster.registry.push_catalog("corpus", &documents);

    cluster.olm_ok(&format!("catalog add corpus {image} -y"));
    cluster.wait_condition(&CATALOG_SOURCE, "olm/corpus", "Ready", "");
    cluster.wait_packages();
}

#[test]
#[ignore = "long: make test-whole-corpus"]
fn every_preview_that_passes_is_followed_by_an_install_and_every_refusal_names_its_cause() {
    let cluster = ControlPlane::start();
    let _daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);
    add_catalog(&cluster);

    let packages = packages(BUNDLES);
    let mut installed = Vec::new();
    let mut faults = Vec::new();

    for package in &packages {
        let (code, _, shown) = cluster.olm(&format!("install {package} -y --timeout=5m"));
        println!("$ kubectl olm install {package}\n{shown}[exit {code}]\n");

        let is_explained = shown.contains(&format!("{package} cannot be installed\n  Cause: "));
        match code {
            0 => installed.push(package.as_str()),
            REFUSED if is_explained => {}
            _ => faults.push(format!("{package}: {shown}")),
        }
    }

    assert!(faults.is_empty(), "{}", faults.join("\n"));
    for (provider, dependant) in PROVIDERS_FIRST {
        if installed.contains(&provider) && packages.iter().any(|package| package == dependant) {
            assert!(installed.contains(&dependant), "{dependant} was refused");
        }
    }

    // A later install must not have broken an earlier one.
    let (code, output, errors) = cluster.olm("list");
    assert_eq!(code, 0, "{errors}");
    for line in output.lines().skip(1) {
        assert!(line.contains(" Ready"), "{output}");
    }
}
