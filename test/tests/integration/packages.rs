//! PackageManifests, through the API server, as kubectl asks for them.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::{cluster, offer, versions};

const BASE: &str = "/apis/packages.operators.coreos.com/v1/namespaces";

fn command(it: &ControlPlane, words: &str) -> Command {
    let mut command = Command::new("kubectl");
    command
        .arg("--kubeconfig")
        .arg(&it.kubeconfig)
        .arg("--cache-dir")
        .arg(it.kubeconfig.with_extension("cache"))
        .args(words.split(' '));
    command
}

fn kubectl(words: &str) -> Result<String, String> {
    let output = command(cluster(), words).output().expect("kubectl");
    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

#[test]
fn lists_selects_explains_and_serves_icons_and_graphs() {
    let (it, [a, b], [other]) = (cluster(), versions("listed"), versions("other"));
    offer(it, "listed", &[&a, &b, &other.with(json!({"provider": {"name": "Else"}}))]);
    it.wait_condition(&CATALOG_SOURCE, "listed/catalog", "Serving", "2 packages");
    let table = eventually(|| kubectl("-n listed get packagemanifests -l provider=Example"));
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!((&cells[..5], cells.len()), (&["NAME", "CATALOG", "AGE", "listed", "Samples"][..], 6));
    let manifest: Value =
        serde_json::from_str(&kubectl("-n listed get packagemanifest listed -o json").unwrap()).unwrap();
    assert_eq!(
        manifest["status"]["channels"][0]["entries"],
        json!([{"name": b.name(), "version": "2.0.0"}, {"name": a.name(), "version": "1.0.0"}])
    );
    assert!(kubectl("-n default get packagemanifest listed").unwrap_err().contains("not found"));
    assert!(kubectl(&format!("get --raw {BASE}/listed/packagemanifests/listed/icon")).unwrap().starts_with("<svg"));
    let graph = format!("get --raw {BASE}/listed/packagemanifests/listed/graph");
    assert_eq!(
        serde_json::from_str::<Value>(&kubectl(&graph).unwrap()).unwrap().text("/channels/0/entries/0/replaces"),
        a.name()
    );
    assert!(kubectl(&format!("{graph} --as nobody")).unwrap_err().contains("Forbidden"));
    assert!(eventually(|| kubectl("explain packagemanifests.status")).contains("defaultChannel"));
}

#[test]
fn a_watch_sees_a_package_change_and_go() {
    let (it, [a, b]) = (cluster(), versions("seen"));
    offer(it, "seen", &[&a]);
    eventually(|| kubectl("-n seen get packagemanifest seen"));
    let words = format!("get --raw {BASE}/seen/packagemanifests?watch=1&timeoutSeconds=120");
    let mut child = command(it, &words).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = || {
        let event: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        format!("{} {}", event.text("/type"), event.text("/object/status/channels/0/currentCSV"))
    };
    assert_eq!(next(), "ADDED seen.v1.0.0");
    it.registry.publish("seen", &[&a, &b]);
    assert_eq!(next(), "MODIFIED seen.v2.0.0");
    it.delete(&CATALOG_SOURCE, "seen/catalog");
    assert_eq!(next(), "DELETED ");
    child.kill().and_then(|()| child.wait()).unwrap();
}
