//! Charts that `catalog render` has put into a catalog.

use olm_api::{Json, kind::*};
use olm_catalog::document;
use olm_test::{ControlPlane, catalog::write_tree, chart::TestChart, eventually, registry::Files};
use serde_json::{Value, json};

use super::chart;
use crate::support::clusters::shared_cluster;
use crate::support::extensions::{self, wait_installed};

/// `<svg/>`.
const ICON: &str = "PHN2Zy8+";

fn described(name: &str, version: &str) -> TestChart {
    let metadata = json!({
        "apiVersion": "v2",
        "name": name,
        "version": version,
        "description": "Keeps shelves in order",
        "keywords": ["shelving"],
        "maintainers": [{"name": "Ada", "email": "ada@example.com"}],
        "icon": format!("data:image/svg+xml;base64,{ICON}"),
    });

    chart(name, version).with("Chart.yaml", metadata.to_string()).with("README.md", "# All about shelves")
}

/// The documents of a catalog that `catalog validate` accepts.
fn render(cluster: &ControlPlane, sources: &str) -> Vec<Value> {
    let text = cluster.olm_ok(&format!("catalog render --link {sources}"));

    let folder = write_tree(&Files::from([("catalog.json".into(), text.clone().into())]));
    cluster.olm_ok(&format!("catalog validate {}", folder.path().display()));
    document::all("catalog", text.as_bytes()).unwrap()
}

#[test]
fn a_rendered_chart_is_shown_and_installed_but_never_through_a_subscription() {
    let cluster = shared_cluster();
    let push = |version| cluster.registry.push_chart("shelves", &described("shelved", version));
    let [repository, ..] = ["1.0.0", "1.1.0", "1.2.0", "2.0.0"].map(push);

    let documents = render(cluster, &format!("{repository}/shelved:1.x"));
    assert_eq!(documents[0]["icon"]["base64data"], ICON);
    assert_eq!(
        documents[1]["entries"][2],
        json!({"name": "shelved.v1.2.0", "replaces": "shelved.v1.1.0", "skipRange": "<1.2.0"})
    );

    cluster.namespace("shelved-old", &["shelved-old"]);
    cluster.catalog("shelved-old", &cluster.registry.push_catalog("shelved-old", &documents));
    cluster.subscribe("shelved-old", "shelved", json!({}));
    cluster.wait_condition(&SUBSCRIPTION, "shelved-old/shelved", "ResolutionFailed", "with a ClusterExtension");
    cluster.delete(&SUBSCRIPTION, "shelved-old/shelved");
    eventually(|| {
        let (_, _, errors) = cluster.olm("install shelved -n shelved-old --api v0 --dry-run");
        if errors.contains("add its catalog as a ClusterCatalog") { Ok(()) } else { Err(errors) }
    });
    cluster.delete(&CATALOG_SOURCE, "shelved-old/catalog");

    cluster.apply(&NAMESPACE, "shelved", json!({}));
    extensions::serve(cluster, "shelved", &documents);
    eventually(|| {
        let (_, found, errors) = cluster.olm("search shelving");
        if found.contains("Keeps shelves in order") { Ok(()) } else { Err(found + &errors) }
    });
    let info = cluster.olm_ok("info shelved -n shelved -o json");
    assert!(info.contains("All about shelves") && info.contains("Ada"), "{info}");

    extensions::apply(cluster, "shelved", json!({"version": "1.0.0"}), json!({}));
    wait_installed(cluster, "shelved", "1.0.0");
    extensions::apply(cluster, "shelved", json!({"version": "1.2.0"}), json!({}));
    wait_installed(cluster, "shelved", "1.2.0");

    extensions::uninstall(cluster, "shelved");
    cluster.delete(&CLUSTER_CATALOG, "shelved");
}

#[test]
fn a_chart_that_is_in_no_registry_is_held_by_the_catalog() {
    let cluster = shared_cluster();
    let repository = cluster.registry.index_chart("inlined", &described("inlined", "1.0.0"));
    let folder = write_tree(&Files::from([("inlined-2.0.0.tgz".into(), described("inlined", "2.0.0").pack())]));

    let archive = folder.path().join("inlined-2.0.0.tgz");
    let documents = render(cluster, &format!("inlined --repo {repository} {}", archive.display()));
    cluster.registry.edit("/helm/inlined/", |_| false);

    cluster.apply(&NAMESPACE, "inlined", json!({}));
    extensions::serve(cluster, "inlined", &documents);
    extensions::apply(cluster, "inlined", json!({"version": "1.x"}), json!({}));
    wait_installed(cluster, "inlined", "1.0.0");
    extensions::apply(cluster, "inlined", json!({}), json!({}));
    cluster.wait(&CONFIG_MAP, "inlined/inlined", "/data/version", "2.0.0");

    extensions::uninstall(cluster, "inlined");
    cluster.delete(&CLUSTER_CATALOG, "inlined");
}

#[test]
fn a_folder_does_not_hide_the_chart_of_its_name() {
    let cluster = shared_cluster();
    let repository = cluster.registry.index_chart("hidden", &chart("hidden", "1.0.0"));
    let folder = write_tree(&Files::from([("hidden/Chart.yaml".into(), "name: hidden".into())]));

    let mut render = cluster.client(&format!("catalog render hidden --repo {repository}"));
    let output = render.current_dir(folder.path()).output().unwrap();

    assert!(String::from_utf8_lossy(&output.stdout).contains("hidden.v1.0.0"), "{output:?}");
}

#[test]
fn templates_name_charts_with_or_without_their_scheme() {
    let cluster = shared_cluster();
    let push = |version| cluster.registry.push_chart("templated", &described("templated", version));
    let [repository, _] = ["1.0.0", "1.0.1"].map(push);

    let with_scheme = format!("{repository}/templated:1.0.0");
    let without = format!("{}/templated/templated:1.0.1", cluster.registry.host);
    let template = json!({"schema": "olm.semver", "stable": {"bundles": [{"image": with_scheme}, {"image": without}]}});
    let folder = write_tree(&Files::from([("template.json".into(), template.to_string().into())]));

    let documents = render(cluster, &folder.path().join("template.json").display().to_string());

    let images: Vec<_> = documents[2..].iter().map(|bundle| bundle.text("/image")).collect();
    assert_eq!(documents[0]["defaultChannel"], "stable-v1.0");
    assert_eq!(images, [with_scheme.trim_start_matches("oci://"), &without]);
}
