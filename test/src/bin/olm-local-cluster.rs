//! Starts a local cluster for `make demo`, and for the tests that are not written in Rust.

use std::path::PathBuf;

use clap::Parser;
use olm_api::kind;
use olm_test::catalog::read_tree;
use olm_test::{ControlPlane, Registry};
use serde_json::{Value, json};

/// Starts a control plane, a simulated node, an image registry and the daemon, all on loopback.
///
/// Once they serve, it prints one line of JSON with the path of an admin's `kubeconfig` and the address of the
/// `registry`. The line `stop-daemon` on its standard input stops the daemon alone. When that input ends, it stops
/// them all and deletes their files.
#[derive(Parser)]
struct Arguments {
    /// Leave out the daemon
    #[arg(long, conflicts_with = "catalogs")]
    no_daemon: bool,

    /// Start only the registry
    #[arg(long, conflicts_with_all = ["no_daemon", "catalogs"])]
    registry_only: bool,

    /// Offer the folders as ClusterCatalogs, and not as CatalogSources
    #[arg(long, requires = "catalogs")]
    cluster_catalogs: bool,

    /// Folders to offer as global catalogs, each under its own name
    catalogs: Vec<PathBuf>,
}

fn main() {
    let arguments = Arguments::parse();

    if arguments.registry_only {
        let registry = Registry::start();
        announce_and_wait(json!({"registry": registry.host}));
        return;
    }

    let cluster = ControlPlane::start();
    let announcement = json!({"kubeconfig": cluster.kubeconfig, "registry": cluster.registry.host});
    if arguments.no_daemon {
        announce_and_wait(announcement);
        return;
    }

    let mut daemon = cluster.daemon(&["--advertise-address=127.0.0.1"]);
    for folder in &arguments.catalogs {
        let name = folder.file_name().expect("a folder's name").to_string_lossy();
        let image = cluster.registry.push_folder(&name, read_tree(folder));

        if arguments.cluster_catalogs {
            offer_cluster_catalog(&cluster, &name, &image);
        } else {
            offer_catalog_source(&cluster, &name, &image);
        }
    }
    cluster.wait_packages();

    println!("{announcement}");
    for line in std::io::stdin().lines().map_while(Result::ok) {
        if line == "stop-daemon" {
            daemon.terminate();
        }
    }
}

/// Makes a ClusterCatalog, and waits until it serves.
fn offer_cluster_catalog(cluster: &ControlPlane, name: &str, image: &str) {
    let spec = json!({"source": {"type": "Image", "image": {"ref": image}}});
    cluster.apply(&kind::CLUSTER_CATALOG, name, json!({"spec": spec}));
    cluster.wait_condition(&kind::CLUSTER_CATALOG, name, "Serving", "");
}

/// Makes a CatalogSource in the global namespace, and waits until it is ready.
fn offer_catalog_source(cluster: &ControlPlane, name: &str, image: &str) {
    let source = format!("olm/{name}");
    let spec = json!({"sourceType": "grpc", "image": image, "displayName": name});
    cluster.apply(&kind::CATALOG_SOURCE, &source, json!({"spec": spec}));
    cluster.wait_condition(&kind::CATALOG_SOURCE, &source, "Ready", "");
}

/// Prints the announcement, and returns when standard input ends, as it does even if the caller is killed.
fn announce_and_wait(announcement: Value) {
    println!("{announcement}");

    // A read error is an end too.
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
}
