//! PackageManifests, through the API server, as kubectl asks for them.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::subscriptions::offer;

const NAMESPACES: &str = "/apis/packages.operators.coreos.com/v1/namespaces";

fn kubectl_command(cluster: &ControlPlane, arguments: &str) -> Command {
    let mut command = Command::new("kubectl");
    command.arg("--kubeconfig").arg(&cluster.kubeconfig);
    command.arg("--cache-dir").arg(cluster.kubeconfig.with_extension("cache"));
    command.args(arguments.split(' '));
    command
}

/// What kubectl prints if it succeeds, or else its errors.
pub fn kubectl(cluster: &ControlPlane, arguments: &str) -> Result<String, String> {
    let output = kubectl_command(cluster, arguments).output().expect("kubectl");

    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

#[track_caller]
pub fn kubectl_json(cluster: &ControlPlane, arguments: &str) -> Value {
    serde_json::from_str(&kubectl(cluster, arguments).unwrap()).unwrap()
}

#[test]
fn lists_selects_explains_and_serves_icons_and_graphs() {
    let cluster = shared_cluster();
    let [first, second] = versions("listed");
    let [other] = versions("other");
    let other = other.with(json!({"provider": {"name": "Else"}}));
    offer(cluster, "listed", &[&first, &second, &other]);
    cluster.wait_condition(&CATALOG_SOURCE, "listed/catalog", "Serving", "2 packages");

    // The table has a heading and one row, whose last cell is the age.
    let table = eventually(|| kubectl(cluster, "-n listed get packagemanifests -l provider=Example"));
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!(cells.len(), 6, "{table}");
    assert_eq!(cells[..5], ["NAME", "CATALOG", "AGE", "listed", "Samples"]);

    let manifest = kubectl_json(cluster, "-n listed get packagemanifest listed -o json");
    let entries = json!([{"name": second.name(), "version": "2.0.0"}, {"name": first.name(), "version": "1.0.0"}]);
    assert_eq!(manifest["status"]["channels"][0]["entries"], entries);

    // Argo CD leaves an object that has an owner out of an application, whatever its labels, and tracks by no other
    // annotation than one that the object itself has.
    let tracking = json!({
        "labels": {"app.kubernetes.io/instance": "catalogs"},
        "annotations": {"argocd.argoproj.io/tracking-id": "catalogs:operators.coreos.com/CatalogSource:listed/catalog"},
    });
    cluster.patch(&CATALOG_SOURCE, "listed/catalog", json!({"metadata": tracking}));
    let tracked = eventually(|| {
        let list =
            kubectl_json(cluster, "-n listed get packagemanifests -l app.kubernetes.io/instance=catalogs -o json");
        list.list("/items").first().cloned().ok_or("no package has the catalog's label".to_owned())
    });
    let catalog = cluster.get(&CATALOG_SOURCE, "listed/catalog");
    assert_eq!(tracked["metadata"]["ownerReferences"][0]["uid"], catalog["metadata"]["uid"]);
    assert!(tracked["metadata"]["annotations"].is_null(), "{tracked}");

    let from_another_namespace = kubectl(cluster, "-n default get packagemanifest listed");
    assert!(from_another_namespace.unwrap_err().contains("not found"));

    let icon = kubectl(cluster, &format!("get --raw {NAMESPACES}/listed/packagemanifests/listed/icon"));
    assert!(icon.unwrap().starts_with("<svg"));

    let get_graph = format!("get --raw {NAMESPACES}/listed/packagemanifests/listed/graph");
    assert_eq!(kubectl_json(cluster, &get_graph).text("/channels/0/entries/0/replaces"), first.name());
    assert!(kubectl(cluster, &format!("{get_graph} --as nobody")).unwrap_err().contains("Forbidden"));

    let explanation = eventually(|| kubectl(cluster, "explain packagemanifests.status"));
    assert!(explanation.contains("defaultChannel"));
}

#[test]
fn a_watch_sees_a_package_change_and_go_unless_it_is_stale() {
    let cluster = shared_cluster();
    let [first, second] = versions("seen");
    offer(cluster, "seen", &[&first]);
    eventually(|| kubectl(cluster, "-n seen get packagemanifest seen"));

    // client-go lists again after an ERROR event, but repeats for ever a watch that was refused.
    let stale =
        kubectl_json(cluster, &format!("get --raw {NAMESPACES}/seen/packagemanifests?watch=1&resourceVersion=1"));
    assert_eq!(stale["type"], "ERROR");
    assert_eq!(stale["object"]["code"], 410);
    assert_eq!(stale["object"]["reason"], "Expired");

    let arguments = format!("get --raw {NAMESPACES}/seen/packagemanifests?watch=1&timeoutSeconds=120");
    let mut watch = kubectl_command(cluster, &arguments).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next_event = || {
        let line = lines.next().unwrap().unwrap();
        let event: Value = serde_json::from_str(&line).unwrap();
        format!("{} {}", event.text("/type"), event.text("/object/status/channels/0/currentCSV"))
    };
    assert_eq!(next_event(), "ADDED seen.v1.0.0");

    cluster.registry.publish("seen", &[&first, &second]);
    assert_eq!(next_event(), "MODIFIED seen.v2.0.0");

    cluster.delete(&CATALOG_SOURCE, "seen/catalog");
    assert_eq!(next_event(), "DELETED ");

    watch.kill().unwrap();
    watch.wait().unwrap();
}
