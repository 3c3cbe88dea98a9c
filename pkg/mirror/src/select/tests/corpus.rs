//! Published catalogs, from the corpus that `OLM_SHARED` names. `make test-corpus` runs these.

use std::{collections::BTreeSet, env::temp_dir, path::PathBuf, sync::Arc};

use olm_catalog::{Catalog, Entry, bundle::Directory, fbc, legacy, lenient_version, sqlite};

use super::{
    far_side,
    fixtures::{catalog, source_of},
};
use crate::select::{Installed, Request, Selection, images};

fn corpus(path: &str) -> PathBuf {
    PathBuf::from(std::env::var("OLM_SHARED").expect("OLM_SHARED")).join("corpus").join(path)
}

fn folders(path: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(corpus(path)).unwrap().map(|entry| entry.unwrap().path());
    Vec::from_iter(paths.filter(|path| path.is_dir()).collect::<BTreeSet<_>>())
}

fn asking(catalog: &Arc<Catalog>, wanted: &[&str]) -> Request {
    let wanted = wanted.iter().map(|text| text.parse().unwrap()).collect();
    Request { sources: vec![source_of(catalog.clone())], wanted, ..Request::default() }
}

/// Mirrors each package by itself: its head, all of it, and the upgrades from the middle and the end of each channel.
fn check_packages(catalog: &Arc<Catalog>) {
    for package in catalog.packages.values() {
        far_side::checked(&asking(catalog, &[&package.name]));
        far_side::checked(&asking(catalog, &[&format!("{}@*", package.name)]));

        let mut request = asking(catalog, &[]);
        for channel in &package.channels {
            for entry in [&channel.entries[channel.entries.len() / 2], channel.entries.last().unwrap()] {
                request.installed.push(Installed {
                    package: package.name.clone(),
                    version: package.bundle(&entry.name).unwrap().version.clone(),
                    bundle: Some(entry.name.clone()),
                    channels: vec![channel.name.clone()],
                    rejected: Vec::new(),
                });
            }
        }

        let Selection { failures, .. } = far_side::checked(&request);
        let mut about_paths = failures.iter().filter(|failure| failure.message.contains("upgrade"));
        assert_eq!(about_paths.next(), None);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_package_of_the_file_based_catalogs_can_be_mirrored() {
    for folder in folders("fbc") {
        check_packages(&fbc::load(&folder.join("catalog"), &temp_dir()).unwrap().into());
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_package_of_a_database_can_be_mirrored() {
    let scratch = tempfile::tempdir().unwrap();
    let database = scratch.path().join("index.db");
    let manifests = legacy::load_directory(&corpus("packagemanifests"), scratch.path()).unwrap();

    sqlite::save(&manifests, &database).unwrap();
    check_packages(&sqlite::load(&database, scratch.path()).unwrap().into());
}

/// Each package has one channel, in which each version replaces the one before it.
fn catalog_of_bundles(packages: &[&str]) -> Arc<Catalog> {
    let mut documents = Vec::new();

    for package in packages {
        let folders = folders(&format!("bundles/{package}"));
        let mut bundles = Vec::from_iter(folders.iter().map(|folder| Directory::read(folder).unwrap()));
        bundles.sort_by_key(|bundle| lenient_version(&bundle.content.version()));

        let mut entries: Vec<Entry> = Vec::new();
        for Directory { content, properties, .. } in &bundles {
            let image = format!("example.com/{package}:{}", content.version());
            documents.push(fbc::bundle(package, content.name(), &image, properties, &content.manifests()));

            let replaces = entries.last().map(|entry| entry.name.clone()).unwrap_or_default();
            entries.push(Entry { name: content.name().into(), replaces, ..Entry::default() });
        }
        documents.extend([fbc::package(package, "stable"), fbc::channel(package, "stable", &entries)]);
    }
    catalog(&documents)
}

#[test]
#[ignore = "needs the corpus"]
fn lms_moodle_brings_its_four_dependencies_and_their_images() {
    let needed =
        ["keydb-operator", "lms-moodle-operator", "moodle-operator", "nfs-operator", "postgres-operator-krestomatio"];
    let catalog = catalog_of_bundles(&[&needed[..], &["kube-green"]].concat());

    let selection = far_side::checked(&asking(&catalog, &["lms-moodle-operator"]));

    let bundles = &selection.catalogs[0].bundles;
    assert_eq!(selection.failures, []);
    assert_eq!(Vec::from_iter(bundles.iter().map(|kept| &kept.bundle.package)), needed);
    for kept in bundles {
        let found = images::of_bundle(kept, &[]).unwrap();
        let hosts = BTreeSet::from_iter(found.images.iter().map(|image| image.reference.host.as_str()));

        assert!(hosts.contains("example.com") && hosts.contains("quay.io"), "{found:?}");
        assert_eq!(found.gaps, [""; 0]);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn an_operand_that_only_an_argument_names_is_guessed() {
    let catalog = catalog_of_bundles(&["cert-manager"]);
    let selection = far_side::checked(&asking(&catalog, &["cert-manager"]));

    let found = images::of_bundle(&selection.catalogs[0].bundles[0], &[]).unwrap();

    let guessed = found.images.iter().filter(|image| image.is_guessed).map(|image| image.reference.name());
    assert_eq!(Vec::from_iter(guessed), ["quay.io/jetstack/cert-manager-acmesolver"]);
}
