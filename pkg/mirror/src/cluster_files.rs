//! The files that make a cluster use a mirror. They cover every transfer that the mirror has had.
//!
//! Catalogs and bundles keep their original names, and the files lead each of those names to the mirror. Digests and
//! publishers' signatures therefore hold on the far side. Nothing falls back to the original registry.

mod daemon;
mod runtimes;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use olm_api::kind;
use olm_catalog::document;
use olm_client::{GLOBAL_NAMESPACE, export::MIRROR_OF};
use olm_registry::Reference;
use serde_json::{Value, json};

use crate::{
    inventory::{CatalogOrigin, Inventory},
    transfer::Prefix,
};

const CA_FILE: &str = "ca.crt";
/// A poll is one small request to a registry nearby, and someone who has just carried a transfer over is waiting.
const POLL_MINUTES: u32 = 1;

/// The mirror as a cluster reaches it.
pub struct Site {
    pub registry: Prefix,
    pub transport: Transport,
}

pub enum Transport {
    /// HTTPS, with a certificate that the nodes and the daemon trust already.
    Trusted,
    /// HTTPS, with a certificate from this authority, in PEM.
    PrivateCa(String),
    Unverified,
    PlainHttp,
}

impl Transport {
    fn is_insecure(&self) -> bool {
        matches!(self, Self::Unverified | Self::PlainHttp)
    }

    fn ca(&self) -> Option<&str> {
        match self {
            Self::PrivateCa(pem) => Some(pem),
            Self::Trusted | Self::Unverified | Self::PlainHttp => None,
        }
    }
}

/// The text of each file, by its relative path.
pub fn render(site: &Site, inventory: &Inventory) -> Result<BTreeMap<PathBuf, String>> {
    let mut files: BTreeMap<PathBuf, String> = BTreeMap::new();

    // What came from the mirror's own registry is within reach already. A rule for that host would hide the mirror.
    let hosts: Vec<&str> =
        inventory.hosts.iter().map(String::as_str).filter(|host| *host != site.registry.host).collect();
    let registries_conf = runtimes::registries_conf(site, &hosts)?;
    files.extend(runtimes::containerd_files(site, &hosts)?);

    let daemon_image = inventory.daemon_image.as_ref().map(|image| site.registry.place(image));
    let settings = daemon::Settings { registries_conf: &registries_conf, ca: site.transport.ca(), image: daemon_image };
    files.insert("values.yaml".into(), document::to_yaml(&settings.chart_values())?);
    files.insert("daemon-patch.yaml".into(), document::to_yaml(&settings.deployment_patch())?);

    files.insert("registries.conf".into(), registries_conf);
    files.extend(site.transport.ca().map(|pem| (PathBuf::from(CA_FILE), pem.to_owned())));

    if !inventory.catalogs.is_empty() {
        files.insert("catalogsource.yaml".into(), catalogs(site, inventory, catalog_source)?);
        files.insert("clustercatalog.yaml".into(), catalogs(site, inventory, cluster_catalog)?);
    }
    Ok(files)
}

/// A smaller catalog goes by its name in the mirror, since it is not what its publisher signed.
fn catalogs(site: &Site, inventory: &Inventory, object: fn(&CatalogOrigin, &Reference) -> Value) -> Result<String> {
    let mut documents = Vec::new();
    for (image, origin) in &inventory.catalogs {
        documents.push(document::to_yaml(&object(origin, &site.registry.place(image)))?);
    }
    Ok(documents.join("---\n"))
}

/// `export` keeps this annotation, so the next transfer knows which catalog to read.
fn annotations(origin: &CatalogOrigin) -> Value {
    json!({MIRROR_OF: origin.source})
}

fn catalog_source(origin: &CatalogOrigin, image: &Reference) -> Value {
    json!({
        "apiVersion": kind::CATALOG_SOURCE.api_version,
        "kind": kind::CATALOG_SOURCE.kind,
        "metadata": {"name": origin.name, "namespace": GLOBAL_NAMESPACE, "annotations": annotations(origin)},
        "spec": {
            "sourceType": "grpc",
            "image": image.to_string(),
            // The image holds no server. This tells upstream OLM to bring its own.
            "grpcPodConfig": {"extractContent": {"catalogDir": "/configs"}, "securityContextConfig": "restricted"},
            "updateStrategy": {"registryPoll": {"interval": format!("{POLL_MINUTES}m")}},
        },
    })
}

fn cluster_catalog(origin: &CatalogOrigin, image: &Reference) -> Value {
    json!({
        "apiVersion": kind::CLUSTER_CATALOG.api_version,
        "kind": kind::CLUSTER_CATALOG.kind,
        "metadata": {"name": origin.name, "annotations": annotations(origin)},
        "spec": {"source": {"type": "Image", "image": {"ref": image.to_string(), "pollIntervalMinutes": POLL_MINUTES}}},
    })
}
