//! What an admin runs once: preparing a cluster for the static pod, and tidying one after the daemon has gone.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result};
use base64::prelude::*;
use olm_api::{
    Json, Key, Meta,
    builtin::{Crd, Whole},
    crd, json, kind, labels,
};
use olm_catalog::document;
use olm_controllers::servers::packageserver::API_SERVICE;
use olm_runtime::{
    Client,
    client::found,
    connect::{self, Connector},
    flags::{Options as _, Section, Settings},
    pki,
};
use serde_json::{Value, json};

use crate::print;

const USER: &str = "system:olm-controller-manager";

olm_runtime::options! {
    struct Bootstrap("bootstrap", "Bootstrap") {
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

pub fn bootstrap_sections() -> Vec<Section> {
    vec![Bootstrap::section(), connect::Options::section()]
}

pub fn cleanup_sections() -> Vec<Section> {
    vec![connect::Options::section()]
}

/// Finds a kubeconfig as kubectl does.
async fn connect(settings: &Settings) -> Result<Connector> {
    let options: connect::Options = settings.get()?;
    if options.kubeconfig.is_empty() && options.master.is_empty() {
        return Connector::for_user(None, None, olm_api::FIELD_MANAGER).await;
    }
    Connector::new(&options, olm_api::FIELD_MANAGER).await
}

async fn install_crds(client: &Client) -> Result<()> {
    let has_upstream_v1 =
        client.get::<Value>(&kind::NAMESPACE, &Key::cluster(olm_api::takeover::V1_NAMESPACE)).await?.is_some();
    let own = if has_upstream_v1 { crd::all_but_v1() } else { crd::all() };
    for crd in &own {
        client.apply(&kind::CRD, crd).await?;
    }
    let established = async {
        for key in own.iter().map(Key::of) {
            while !client.get::<Crd>(&kind::CRD, &key).await?.is_some_and(|crd| crd.is_established()) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    };
    tokio::time::timeout(Duration::from_secs(60), established)
        .await
        .context("the CRDs were not established within a minute")?
}

pub async fn bootstrap(settings: Settings) -> Result<()> {
    let (options, connector) = (settings.get::<Bootstrap>()?, connect(&settings).await?);
    let (ca, ca_key) = (document::text(options.ca_cert.as_ref())?, document::text(options.ca_key.as_ref())?);
    let issued = pki::issue_client(&ca, &ca_key, USER, None, 365)
        .with_context(|| format!("cannot sign with {} and {}", options.ca_cert, options.ca_key))?;
    let [ca, certificate, key] = [issued.ca, issued.certificate, issued.key].map(|pem| BASE64_STANDARD.encode(pem));
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "default",
        "clusters": [{"name": "default", "cluster": {"server": connector.server().trim_end_matches('/'), "certificate-authority-data": ca}}],
        "users": [{"name": USER, "user": {"client-certificate-data": certificate, "client-key-data": key}}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": USER}}],
    });
    let (output, unwritable) = (std::path::absolute(&options.output)?, || format!("cannot write {}", options.output));
    let mut staged = tempfile::NamedTempFile::new_in(output.parent().unwrap_or(&output)).with_context(unwritable)?;
    staged.write_all(document::to_yaml(&kubeconfig)?.as_bytes()).with_context(unwritable)?;

    let client = connector.client()?.with_known_kinds(olm_api::kind::SERVED);
    install_crds(&client).await?;
    for object in document::all("setup.yaml", &include_bytes!("../../../deploy/static-pod/setup.yaml")[..])? {
        let kind = client
            .discover(object.text("/apiVersion"), object.text("/kind"))
            .await?
            .context("a kind of the manifests is not served")?;
        let outcome = match &*kind.kind {
            "CatalogSource" if options.no_public_catalog => continue,
            "ClusterRole" | "ClusterRoleBinding" => client.apply(&kind, &object).await,
            // The rest is the admin's to change.
            _ => client
                .create(&kind, &object)
                .await
                .or_else(|error| if error.is_conflict() { Ok(Value::Null) } else { Err(error) }),
        };
        outcome.with_context(|| format!("cannot apply {} {}", kind.kind, Key::of(&object)))?;
    }
    staged.persist(&output).with_context(unwritable)?;
    print(&format!("Applied the CRDs and RBAC, and wrote {}.\n", options.output))
}

/// Removes a finalizer, and returns how many that was.
async fn release(client: &Client, kind: &olm_api::Kind, object: &Value, finalizer: &str) -> Result<usize> {
    let meta: Meta = json::decode(&object["metadata"])?;
    let rest: Vec<_> = meta.finalizers.iter().filter(|it| *it != finalizer).collect();
    if rest.len() < meta.finalizers.len() {
        found(client.patch_seen(kind, &meta, json!({"metadata": {"finalizers": rest}})).await)?;
    }
    Ok(meta.finalizers.len() - rest.len())
}

pub async fn cleanup(settings: Settings) -> Result<()> {
    let (client, mut count) = (connect(&settings).await?.client()?, 0);
    for csv in found(client.list(&kind::CSV, "", "!olm.copiedFrom").await)?.unwrap_or_default() {
        count += release(&client, &kind::CSV, &csv, labels::CSV_FINALIZER).await?;
    }
    for extension in found(client.list(&kind::CLUSTER_EXTENSION, "", "").await)?.unwrap_or_default() {
        count += release(&client, &kind::CLUSTER_EXTENSION, &extension, olm_api::extension::FINALIZER).await?;
    }
    let registered = client.get::<Whole>(&kind::API_SERVICE, &Key::cluster(API_SERVICE)).await?;
    if let Some(ours) = registered.filter(|it| it.rest["spec"]["service"]["name"] == "olm-packageserver") {
        client.delete(&kind::API_SERVICE, &ours.metadata).await?;
    }
    print(&format!("Removed the finalizer of {count} operator(s). The operators keep running.\n"))
}
