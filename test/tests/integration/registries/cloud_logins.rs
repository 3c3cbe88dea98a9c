//! Logins from a credential provider plugin, for which a script stands in.

use std::{fs, os::unix::fs::PermissionsExt};

use olm_api::{Json, kind::*};
use olm_test::free_port;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::bundles::versions;
use crate::support::clusters::spare_cluster;
use crate::support::extensions::apply_catalog;

const API_VERSION: &str = "credentialprovider.kubelet.k8s.io/v1";

/// Records its request, and prints the file that its argument names. Without that file it fails, and leaks a login.
const SCRIPT: &str = r#"#!/bin/sh
{ /bin/cat; echo; } >>"$FOLDER/requests"
/bin/cat "$FOLDER/$1" || { echo leaked-login; echo leaked-login >&2; exit 3; }
"#;

struct Plugin {
    folder: TempDir,
    registry: String,
}

impl Plugin {
    fn install(registry: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("cloud");
        fs::write(&program, SCRIPT).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();

        let provider = json!({
            "name": "cloud",
            "matchImages": [format!("{registry}/private")],
            "defaultCacheDuration": "1h",
            "apiVersion": API_VERSION,
            "args": ["response"],
            "env": [{"name": "FOLDER", "value": folder.path()}],
            "tokenAttributes": {"serviceAccountTokenAudience": "cloud", "requireServiceAccount": true},
        });
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1",
            "kind": "CredentialProviderConfig",
            "providers": [provider],
        });
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();

        Self { folder, registry: registry.into() }
    }

    fn mend(&self) {
        let response = json!({
            "apiVersion": API_VERSION,
            "kind": "CredentialProviderResponse",
            "cacheKeyType": "Registry",
            "auth": {&self.registry: {"username": "user", "password": "secret"}},
        });
        fs::write(self.folder.path().join("response"), response.to_string()).unwrap();
    }

    fn break_down(&self) {
        fs::remove_file(self.folder.path().join("response")).unwrap();
    }

    fn requests(&self) -> Vec<Value> {
        let lines = fs::read_to_string(self.folder.path().join("requests")).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[test]
fn a_plugin_gives_logins_to_global_catalogs_only_and_its_failure_heals() {
    let cluster = spare_cluster();
    let [sample] = versions("clouded");
    let image = cluster.registry.publish("private/clouded", &[&sample]);
    let source = json!({"spec": {"sourceType": "grpc", "image": image}});

    // No proxy listens, so each pull also shows that `NO_PROXY` may name a host with its port.
    let plugin = Plugin::install(&cluster.registry.host);
    let folder = plugin.folder.path().display();
    let flags: [&str; 5] = [
        &format!("--image-credential-provider-config={folder}/config.json"),
        &format!("--image-credential-provider-bin-dir={folder}"),
        "--catalog-pods=never",
        &format!("HTTP_PROXY=http://127.0.0.1:{}", free_port()),
        &format!("NO_PROXY=*.corp.example,{}", cluster.registry.host),
    ];
    let mut daemon = cluster.daemon(&flags);

    cluster.apply(&CATALOG_SOURCE, "olm/clouded", source.clone());
    let cause = "credential provider cloud failed with exit status: 3";
    let message = cluster.wait_condition(&CATALOG_SOURCE, "olm/clouded", "Reconciling", cause);
    assert!(!message.contains("leaked-login") && !daemon.log().contains("leaked-login"));

    plugin.mend();
    cluster.wait_condition(&CATALOG_SOURCE, "olm/clouded", "Ready", "");

    let requests = plugin.requests();
    assert_eq!(requests[0]["kind"], "CredentialProviderRequest");
    assert_eq!(requests[0]["image"], image.trim_end_matches(":latest"));
    assert!(!requests[0].text("/serviceAccountToken").is_empty());

    // The one answer serves the bundle and a ClusterCatalog too, but not a tenant's catalog of the same image.
    cluster.namespace("clouded", &["clouded"]);
    cluster.subscribe("clouded", "clouded", json!({"source": "clouded", "sourceNamespace": "olm"}));
    cluster.wait_succeeded("clouded/clouded.v1.0.0");

    apply_catalog(&cluster, "clouded", &image);
    cluster.wait_condition(&CLUSTER_CATALOG, "clouded", "Ready", "");

    cluster.apply(&CATALOG_SOURCE, "clouded/own", source);
    cluster.wait_condition(&CATALOG_SOURCE, "clouded/own", "Reconciling", "401");
    assert_eq!(plugin.requests().len(), requests.len());

    // The copy on disk belongs to the plugin and not to one of its passwords, so it serves while the plugin is down.
    daemon.terminate();
    plugin.break_down();
    let _daemon = cluster.daemon(&flags);
    cluster.wait_condition(&CATALOG_SOURCE, "olm/clouded", "Ready", cause);

    cluster.delete(&SUBSCRIPTION, "clouded/clouded");
    cluster.delete(&CLUSTER_CATALOG, "clouded");
    cluster.delete(&CATALOG_SOURCE, "olm/clouded");
}
