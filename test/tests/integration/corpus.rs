//! Published operators, from the corpus that `OLM_SHARED` names. `make test-corpus` runs these.

pub mod files;
mod recordings;
mod rendering;
pub mod takeover;
pub mod through_extensions;
pub mod through_subscriptions;
pub mod under_roles;

use olm_catalog::{Catalog, Range, bundle::Directory, sqlite};

use crate::support::clusters::spare_cluster;
use files::{bundle_folders, load_catalog, shared, subfolders};
use through_extensions::install_published_extension;
use through_subscriptions::{install_old_bundle, walk_upgrades};

/// Whether a bundle installed, or else why not.
pub type Outcome = Result<(), String>;

#[derive(Debug)]
pub struct Attempt {
    pub bundle: String,
    pub outcome: Outcome,
}

/// Why a bundle that owns an APIService does not install on the simulated node.
pub const NEEDS_A_POD: &str = "its APIService needs a real pod";

/// The packages that must be in the catalog for a package's dependencies to be met.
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
#[ignore = "needs the corpus: make test-corpus"]
fn chosen_packages_install_and_upgrade() {
    let cluster = spare_cluster();
    let _daemon = cluster.daemon(&[]);

    // Each package is listed with the number of bundles that succeed, which includes its dependencies.
    let packages = [
        ("prometheus", 3),
        ("strimzi-kafka-operator", 3),
        ("keycloak-operator", 3),
        ("rabbitmq-cluster-operator", 4),
        ("3scale-community-operator", 3),
        ("keda", 1),
        ("lms-moodle-operator", 5),
    ];
    for (package, expected) in packages {
        let attempts = walk_upgrades(&cluster, package, 0);

        let succeeded = attempts.iter().filter(|attempt| attempt.outcome.is_ok()).count();
        assert_eq!(succeeded, expected, "{attempts:?}");
    }
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn chosen_packages_install_as_extensions() {
    let cluster = spare_cluster();
    let _daemon = cluster.daemon(&[]);

    for package in ["keycloak-operator", "rabbitmq-messaging-topology-operator"] {
        let attempt = install_published_extension(&cluster, package, 0);
        assert_eq!(attempt.outcome, Ok(()), "{package}");
    }
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn a_sample_of_old_bundles_installs() {
    let cluster = spare_cluster();
    let _daemon = cluster.daemon(&[]);

    for name in ["3scale-community-operator", "etcd", "cockroachdb", "kiali"] {
        let catalog = load_catalog(&format!("corpus/packagemanifests/{name}"));
        let package = catalog.packages.values().next().unwrap();
        let content = catalog.content(&package.bundles[0]).unwrap();

        let outcome = install_old_bundle(&cluster, &format!("old-{name}"), &package.name, &content);
        assert_eq!(outcome, Ok(()), "{name}");
    }
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn chosen_packages_install_under_their_printed_roles() {
    let cluster = spare_cluster();
    let daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);

    let names = ["keycloak-operator", "rabbitmq-messaging-topology-operator"];
    let subjects = names.map(|name| under_roles::Subject::of_bundles(&cluster, name));

    let failures = under_roles::install_all(&cluster, &daemon, &subjects);
    assert!(failures.is_empty(), "{failures:#?}");
}

/// The number of bundles in a catalog, which must have loaded with no problems.
#[track_caller]
fn count_bundles(catalog: &Catalog) -> usize {
    assert_eq!(catalog.problems, []);
    catalog.packages.values().map(|package| package.bundles.len()).sum()
}

#[test]
#[ignore = "needs the corpus: make test-corpus"]
fn everything_loads() {
    let mut file_based = 0;
    for name in subfolders("corpus/fbc") {
        file_based += count_bundles(&load_catalog(&format!("corpus/fbc/{name}/catalog")));
    }
    assert_eq!(file_based, 454);

    let mut package_manifests = 0;
    for name in subfolders("corpus/packagemanifests") {
        package_manifests += count_bundles(&load_catalog(&format!("corpus/packagemanifests/{name}")));
    }
    // One of the 171 is in no channel.
    assert_eq!(package_manifests, 170);

    let database = sqlite::load(&shared("recordings/sqlite/bundles.db"), &std::env::temp_dir()).unwrap();
    assert_eq!(count_bundles(&database), 2);

    let mut readable_folders = 0;
    for package in subfolders("corpus/bundles") {
        for folder in bundle_folders(&package) {
            match Directory::read(&folder) {
                Ok(_) => readable_folders += 1,
                Err(error) => println!("{}: {error}", folder.display()),
            }
        }
    }
    assert_eq!(readable_folders, 113);
}

/// A row of the contract's table, which says what each of upstream's two libraries makes of a range and a version.
struct RangeRow {
    range: String,
    version: String,
    blang: String,
    masterminds: String,
}

impl RangeRow {
    fn parse(line: &str) -> Self {
        // A bar within a cell is escaped. Another character stands in for it while the row is split.
        let line = line.replace("\\|", "¦").replace("**", "");
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let [_, range, version, blang, masterminds, _] = cells[..] else { panic!("{line}") };

        Self {
            range: range.trim_matches('`').replace('¦', "|"),
            version: version.into(),
            blang: blang.into(),
            // A remark may follow the answer.
            masterminds: masterminds.split(' ').next().unwrap().into(),
        }
    }

    /// Our answer, in the table's words.
    fn answer<E>(&self, parsed: Result<Range, E>) -> &'static str {
        match parsed {
            Err(_) => "error",
            Ok(range) if range.contains(&self.version.parse().unwrap()) => "yes",
            Ok(_) => "no",
        }
    }
}

#[test]
#[ignore = "needs the contracts: make test-corpus"]
fn every_row_of_the_range_table_holds() {
    let contract = std::fs::read_to_string(shared("contracts/catalogs.md")).unwrap();
    let from_heading = contract.lines().skip_while(|line| !line.starts_with("| Range |"));
    let rows: Vec<_> = from_heading.skip(2).take_while(|line| line.starts_with('|')).map(RangeRow::parse).collect();
    assert!(rows.len() >= 30);

    for row in rows {
        assert_eq!(row.answer(Range::blang(&row.range)), row.blang, "{} with blang", row.range);
        assert_eq!(row.answer(Range::masterminds(&row.range)), row.masterminds, "{} with Masterminds", row.range);
    }
}
