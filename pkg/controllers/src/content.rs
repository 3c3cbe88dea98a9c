//! Catalogs and bundles, fetched off the reconcile path. Reconciles ask what is there, and are woken when it changes.

mod bundles;
mod catalogs;
mod manifests;
mod revisions;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::*;
use olm_api::{CatalogSource, Json, Key, kind};
use olm_registry::{Config, Credentials, Fault, Images, mirrors::Mirrors, store::Store, work::Owner};
use olm_runtime::{Cache, Client, manager::Manager, pki};
use serde_json::Value;

pub use bundles::{Bundles, CHART, Fetching, unpacks};
pub use catalogs::{CATALOG_LABEL, Catalogs, Origin, State, left_out, poll_interval};
pub use manifests::{Manifests, Pointer, Unavailable, content_id};
pub use revisions::{Revisions, owning_subscription, subscription_owner};

olm_runtime::options! {
    struct Options("content", "Catalog and bundle") {
        /// Where to cache pulled content. It can be deleted at any time. The default is in the user's cache folder.
        "store-dir" store_dir: String = String::new(),
        /// The size of that cache, in MiB.
        "store-size" store_size: u32 = 2048,
        /// Registries that may be reached by plain HTTP, as HOST:PORT. They may be on loopback.
        "insecure-registries" insecure_registries: Vec<String> = Vec::new(),
        /// Loopback and link-local addresses that a CatalogSource may lead to, as HOST:PORT.
        "allow-local-addresses" allow_local_addresses: Vec<String> = Vec::new(),
        /// PEM certificates to trust for registries and proxies, beside the usual ones.
        "registry-ca-file" registry_ca_file: String = String::new(),
        /// Mirrors, in the registries.conf v2 format.
        "registries-conf" registries_conf: String = String::new(),
        /// A pull secret for ClusterCatalogs, the catalogs of --catalog-namespace and their bundles, as NAMESPACE/NAME.
        "global-pull-secret" global_pull_secret: String = String::new(),
        /// When an image is read by a pod and not by this process: fallback, always or never.
        "catalog-pods" catalog_pods: String = "fallback".into(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pods {
    Fallback,
    Always,
    Never,
}

/// What fetching needs.
pub struct Access {
    client: Client,
    cache: Arc<Cache>,
    pub images: Images,
    pods: Pods,
    global_secret: Option<Key>,
    common: crate::shared::Options,
}

/// The pause after some failures in a row.
fn backoff(failures: u32, limit: Duration) -> Duration {
    (Duration::from_millis(125) * (1 << failures.min(16))).min(limit)
}

/// The least pause after content turned out to be broken or past a limit, so that reading it again and again takes
/// only a small part of the time.
fn rest_after(fault: Fault, took: Duration) -> Duration {
    if fault == Fault::Invalid { (took * 5).min(Duration::from_secs(300)) } else { Duration::ZERO }
}

fn default_store() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    Ok(cache.context("there is no home folder; give --store-dir")?.join("olm-controller-manager/store"))
}

impl Access {
    pub fn new(manager: &Manager, common: &crate::shared::Options) -> Result<Self> {
        let options: Options = manager.settings.get()?;
        let pods = match options.catalog_pods.as_str() {
            "fallback" => Pods::Fallback,
            "always" => Pods::Always,
            "never" => Pods::Never,
            other => bail!(
                "--catalog-pods {other:?} is not fallback, always or never{}",
                olm_runtime::suggest(other, ["fallback", "always", "never"])
            ),
        };
        let global_secret = match options.global_pull_secret.split_once('/') {
            Some((namespace, name)) => Some(Key::new(namespace, name)),
            None if options.global_pull_secret.is_empty() => None,
            None => bail!("--global-pull-secret {:?} is not NAMESPACE/NAME", options.global_pull_secret),
        };
        let mut config =
            Config { insecure: options.insecure_registries, local: options.allow_local_addresses, ..Config::default() };
        if let Some(wrong) = config.insecure.iter().chain(&config.local).find(|address| address.contains('/')) {
            bail!("{wrong:?} is not HOST:PORT; leave out the scheme and the path");
        }
        for path in
            [&options.registry_ca_file, &manager.options.root_ca_file].into_iter().filter(|path| !path.is_empty())
        {
            let read = || pki::certificates(&olm_catalog::document::text(path.as_ref())?);
            config.roots.extend(read().with_context(|| format!("cannot use the CA file {path}"))?);
        }
        if !options.registries_conf.is_empty() {
            let read = || {
                Mirrors::parse(&olm_catalog::document::text(options.registries_conf.as_ref())?)
                    .map_err(|cause| anyhow!(cause))
            };
            config.mirrors =
                read().with_context(|| format!("cannot use --registries-conf {}", options.registries_conf))?;
        }
        let folder = if options.store_dir.is_empty() { default_store()? } else { options.store_dir.into() };
        let store = Store::open(&folder, u64::from(options.store_size) << 20)
            .with_context(|| format!("cannot use --store-dir {}", folder.display()))?;
        let (client, cache, images) =
            (manager.client.clone(), manager.cache.clone(), Images::new(store.into(), config)?);
        Ok(Self { client, cache, images, pods, global_secret, common: common.clone() })
    }

    /// Whose turn it uses to read a catalog or its bundles.
    fn owner(&self, catalog: &Key) -> Owner {
        if catalog.namespace.is_empty() || catalog.namespace == self.common.catalog_namespace {
            Owner::Admin
        } else {
            Owner::Tenant { namespace: catalog.namespace.clone() }
        }
    }

    /// A catalog's logins. As for a pod, a missing Secret is passed over.
    async fn credentials(&self, source: &CatalogSource) -> olm_registry::Result<Credentials> {
        let namespace = &source.metadata.namespace;
        let own = source.spec.secrets.iter().filter(|name| !name.is_empty()).map(|name| Key::new(namespace, name));
        let global =
            self.global_secret.clone().filter(|_| namespace.is_empty() || *namespace == self.common.catalog_namespace);
        let mut credentials = Credentials::default();
        for key in own.chain(global).collect::<Vec<_>>() {
            let failed = |cause: &dyn std::fmt::Display| {
                Fault::Invalid.because(format!("cannot use pull secret {key}: {cause}"))
            };
            let secret: Value =
                self.client.get(&kind::SECRET, &key).await.map_err(|error| failed(&error))?.unwrap_or_default();
            for file in ["/data/.dockerconfigjson", "/data/.dockercfg"]
                .map(|it| secret.text(it))
                .into_iter()
                .filter(|it| !it.is_empty())
            {
                credentials.add(&BASE64_STANDARD.decode(file).unwrap_or_default()).map_err(|cause| failed(&cause))?;
            }
        }
        Ok(credentials)
    }
}
