//! The command `bootstrap`, which prepares a cluster for the static pod: its kubeconfig, its CRDs and its RBAC.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result};
use base64::prelude::*;
use olm_api::{Json, Key, Kind, builtin::Crd, crd, kind, takeover};
use olm_catalog::document;
use olm_runtime::{
    Client, client, connect,
    flags::{FlagSet, Options as _, Settings},
    pki::{self, Issued},
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{kubeconfig, output::print};

const USER: &str = "system:olm-controller-manager";
const CERTIFICATE_DAYS: i64 = 365;
const SETUP_MANIFESTS: &[u8] = include_bytes!("../../../deploy/static-pod/setup.yaml");
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

olm_runtime::options! {
    struct Options("bootstrap", "Bootstrap") {
        /// The cluster CA's certificate.
        "ca-cert" ca_cert: String = "/etc/kubernetes/pki/ca.crt".into(),
        /// Its key.
        "ca-key" ca_key: String = "/etc/kubernetes/pki/ca.key".into(),
        /// The kubeconfig to write. Its certificate lasts a year; run this again to renew it.
        "output" output: String = "/etc/kubernetes/olm-controller-manager.conf".into(),
        /// Leave out the CatalogSource operatorhubio-catalog.
        "no-public-catalog" no_public_catalog: bool = false,
    }
}

pub fn flags() -> FlagSet {
    FlagSet::new(vec![Options::section(), connect::Options::section()])
}

pub async fn run(settings: Settings) -> Result<()> {
    let options: Options = settings.get()?;
    let connector = kubeconfig::connect(&settings).await?;
    let kubeconfig = render_kubeconfig(&connector.server(), &issue_certificate(&options)?);

    // The file is written first, so that a wrong path changes nothing in the cluster. It gets its name last, so that
    // the daemon does not start before its rights exist.
    let output = std::path::absolute(&options.output)?;
    let unwritable = || format!("cannot write {}", options.output);
    let mut staged = NamedTempFile::new_in(output.parent().unwrap_or(&output)).with_context(unwritable)?;
    staged.write_all(document::to_yaml(&kubeconfig)?.as_bytes()).with_context(unwritable)?;

    let client = connector.client()?.with_known_kinds(kind::SERVED);
    install_crds(&client).await?;
    apply_setup_manifests(&client, &options).await?;

    staged.persist(&output).with_context(unwritable)?;
    print(&format!("Applied the CRDs and RBAC, and wrote {}.\n", options.output))
}

fn issue_certificate(options: &Options) -> Result<Issued> {
    let ca = document::text(options.ca_cert.as_ref())?;
    let ca_key = document::text(options.ca_key.as_ref())?;

    pki::issue_client(&ca, &ca_key, USER, None, CERTIFICATE_DAYS)
        .with_context(|| format!("cannot sign with {} and {}", options.ca_cert, options.ca_key))
}

fn render_kubeconfig(server: &str, issued: &Issued) -> Value {
    let cluster = json!({
        "server": server.trim_end_matches('/'),
        "certificate-authority-data": BASE64_STANDARD.encode(&issued.ca),
    });
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(&issued.certificate),
        "client-key-data": BASE64_STANDARD.encode(&issued.key),
    });

    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "default",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": USER, "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": USER}}],
    })
}

async fn install_crds(client: &Client) -> Result<()> {
    let upstream_v1 = client.get::<Value>(&kind::NAMESPACE, &Key::cluster(takeover::V1_NAMESPACE)).await?;
    let crds = if upstream_v1.is_some() { crd::all_but_v1() } else { crd::all() };

    for crd in &crds {
        client.apply(&kind::CRD, crd).await?;
    }

    tokio::time::timeout(ESTABLISH_TIMEOUT, await_established(client, &crds))
        .await
        .context("the CRDs were not established within a minute")?
}

async fn await_established(client: &Client, crds: &[Value]) -> Result<()> {
    for key in crds.iter().map(Key::of) {
        while !client.get::<Crd>(&kind::CRD, &key).await?.is_some_and(|crd| crd.is_established()) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    Ok(())
}

async fn apply_setup_manifests(client: &Client, options: &Options) -> Result<()> {
    for object in document::all("setup.yaml", SETUP_MANIFESTS)? {
        let served = client.discover(object.text("/apiVersion"), object.text("/kind")).await?;
        let kind = served.context("a kind of the manifests is not served")?;
        if kind == kind::CATALOG_SOURCE && options.no_public_catalog {
            continue;
        }

        let written = write_manifest(client, &kind, &object).await;
        written.with_context(|| format!("cannot apply {} {}", kind.kind, Key::of(&object)))?;
    }

    Ok(())
}

/// The daemon's cluster-wide rights are brought up to date. The rest is the admin's to change, and is only created.
async fn write_manifest(client: &Client, kind: &Kind, object: &Value) -> client::Result<()> {
    if *kind == kind::CLUSTER_ROLE || *kind == kind::CLUSTER_ROLE_BINDING {
        client.apply(kind, object).await?;
        return Ok(());
    }

    match client.create(kind, object).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}
