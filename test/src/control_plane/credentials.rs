//! The control plane's certificates and kubeconfigs.

use std::path::{Path, PathBuf};

use base64::prelude::*;
use olm_runtime::pki;
use serde_json::{Value, json};

const VALID_DAYS: i64 = 30;

/// Where the API server is, and how to trust it.
pub struct Server {
    pub url: String,
    /// The CA of its certificate, as PEM.
    pub ca: String,
}

impl Server {
    /// Writes `<name>.kubeconfig` in a folder. `user` holds the credentials, in a kubeconfig's format.
    pub fn write_kubeconfig(&self, folder: &Path, name: &str, user: Value) -> PathBuf {
        let cluster = json!({"server": self.url, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca)});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
        });

        let path = folder.join(format!("{name}.kubeconfig"));
        std::fs::write(&path, config.to_string()).expect("a kubeconfig");
        path
    }
}

/// Writes the keys and certificates that the API server's flags name. Returns the server, and an admin's credentials.
pub fn issue(folder: &Path, port: u16) -> anyhow::Result<(Server, Value)> {
    let serving = pki::issue_server(olm_api::CA_NAME_PREFIX, &["127.0.0.1".into()], VALID_DAYS)?;
    std::fs::write(folder.join("server.crt"), &serving.certificate)?;
    std::fs::write(folder.join("server.key"), &serving.key)?;

    let client_ca = pki::new_authority("clients", VALID_DAYS)?;
    let admin = pki::issue_client(&client_ca.certificate, &client_ca.key, "admin", Some("system:masters"), VALID_DAYS)?;
    std::fs::write(folder.join("ca.crt"), &client_ca.certificate)?;
    std::fs::write(folder.join("ca.key"), &client_ca.key)?;

    // The API server shows this certificate to aggregated APIs, such as that of PackageManifests.
    let proxy_ca = pki::new_authority("proxy", VALID_DAYS)?;
    let proxy = pki::issue_client(&proxy_ca.certificate, &proxy_ca.key, "aggregator", None, VALID_DAYS)?;
    std::fs::write(folder.join("proxy-ca.crt"), &proxy_ca.certificate)?;
    std::fs::write(folder.join("proxy.crt"), &proxy.certificate)?;
    std::fs::write(folder.join("proxy.key"), &proxy.key)?;

    let server = Server { url: format!("https://127.0.0.1:{port}"), ca: serving.ca };
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(admin.certificate),
        "client-key-data": BASE64_STANDARD.encode(admin.key),
    });

    Ok((server, user))
}
