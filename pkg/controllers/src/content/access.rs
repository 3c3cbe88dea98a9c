//! The options for fetching content, and the clients and credentials that follow from them.

use std::{env, net::IpAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use olm_api::{CatalogSource, Key};
use olm_catalog::document;
use olm_registry::{Config, Demand, Error, Fault, Images, Reference, mirrors::Mirrors, store::Store, work::Owner};
use olm_runtime::{Cache, Client, manager::Manager, pki};
use olm_signature::Policy;

use super::{logins::Logins, providers::Providers};
use crate::{pod::SelfImage, servers::endpoint, shared};

olm_runtime::options! {
    struct Options("content", "Catalog and bundle") {
        /// Where to cache pulled content. It can be deleted at any time. The default is in the user's cache folder.
        "store-dir" store_dir: String = String::new(),
        /// The size of that cache, in MiB.
        "store-size" store_size: u32 = 2048,
        /// Registries to reach by unverified HTTPS, or else by plain HTTP, as HOST:PORT. They may be on loopback.
        "insecure-registries" insecure_registries: Vec<String> = Vec::new(),
        /// Loopback and link-local addresses that a CatalogSource may lead to, as HOST:PORT.
        "allow-local-addresses" allow_local_addresses: Vec<String> = Vec::new(),
        /// PEM certificates to trust for registries and proxies, beside the usual ones.
        "registry-ca-file" registry_ca_file: String = String::new(),
        /// Mirrors, in the registries.conf v2 format.
        "registries-conf" registries_conf: String = String::new(),
        /// Which catalogs, bundles and charts must be signed, and by whom, in the policy.json format of containers.
        "signature-policy" signature_policy: String = String::new(),
        /// A pull secret for ClusterCatalogs, the catalogs of --catalog-namespace and their bundles, as NAMESPACE/NAME.
        "global-pull-secret" global_pull_secret: String = String::new(),
        /// A kubelet's CredentialProviderConfig, or a folder of them. Its plugins give logins to the same catalogs.
        "image-credential-provider-config" image_credential_provider_config: String = String::new(),
        /// The folder of those plugins.
        "image-credential-provider-bin-dir" image_credential_provider_bin_dir: String = String::new(),
        /// The names of pull secrets for --self-image. A pod that runs it looks for them in its own namespace.
        "self-image-pull-secrets" self_image_pull_secrets: Vec<String> = Vec::new(),
        /// When an image is read by a pod and not by this process: fallback, always or never.
        "catalog-pods" catalog_pods: String = "fallback".into(),
    }
}

const MEBIBYTE: u64 = 1 << 20;

/// When an image is read by a pod, and not by this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodUse {
    /// Only when this process cannot read it, and a node might.
    Fallback,
    Always,
    Never,
}

impl PodUse {
    fn parse(flag: &str) -> Result<Self> {
        match flag {
            "fallback" => Ok(Self::Fallback),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            other => {
                let hint = olm_runtime::suggest(other, ["fallback", "always", "never"]);
                bail!("--catalog-pods {other:?} is not fallback, always or never{hint}")
            }
        }
    }
}

/// What fetching content needs.
pub struct Access {
    pub images: Images,
    pub(super) client: Client,
    pub(super) cache: Arc<Cache>,
    pod_use: PodUse,
    /// The namespace whose catalogs every namespace can use.
    pub(super) catalog_namespace: String,
    pub self_image: SelfImage,
    advertise_address: String,
    pub(super) global_secret: Option<Key>,
    providers: Providers,
}

impl Access {
    /// Checks the options, and opens the disk store.
    pub fn new(manager: &Manager, shared: &shared::Options) -> Result<Self> {
        let options: Options = manager.settings.get()?;

        let pod_use = PodUse::parse(&options.catalog_pods)?;
        let global_secret = parse_global_secret(&options.global_pull_secret)?;
        let providers =
            Providers::load(&options.image_credential_provider_config, &options.image_credential_provider_bin_dir)?;
        let config = registry_config(&options, &manager.options.root_ca_file)?;
        let store = open_store(&options)?;

        Ok(Self {
            images: Images::new(store.into(), config)?,
            client: manager.client.clone(),
            cache: manager.cache.clone(),
            pod_use,
            catalog_namespace: shared.catalog_namespace.clone(),
            self_image: SelfImage { name: shared.self_image.clone(), pull_secrets: options.self_image_pull_secrets },
            advertise_address: shared.advertise_address.clone(),
            global_secret,
            providers,
        })
    }

    /// Whether only an admin can make catalogs in a namespace. A ClusterCatalog has the empty one.
    fn is_admins(&self, namespace: &str) -> bool {
        namespace.is_empty() || namespace == self.catalog_namespace
    }

    /// Whose share of the reading threads a catalog and its bundles use, so that no tenant can starve another.
    pub(super) fn work_owner(&self, catalog: &Key) -> Owner {
        if self.is_admins(&catalog.namespace) {
            Owner::Admin
        } else {
            Owner::Tenant { namespace: catalog.namespace.clone() }
        }
    }

    /// Where a catalog's pull secrets and pods are. A ClusterCatalog may not reach into a tenant's namespace.
    pub(super) fn namespace_of<'a>(&'a self, source: &'a CatalogSource) -> &'a str {
        if source.metadata.namespace.is_empty() { &self.catalog_namespace } else { &source.metadata.namespace }
    }

    /// The logins for a catalog's image, or for one of its bundles. They are those of the catalog's own pull secrets.
    /// An admin's catalog also has those of the global one, and of the credential providers.
    pub(super) async fn logins(&self, source: &CatalogSource, image: &Reference) -> olm_registry::Result<Logins> {
        let mut logins = Logins::default();

        for name in &source.spec.secrets {
            if !name.is_empty() {
                logins.add_secret(&self.client, &Key::new(self.namespace_of(source), name)).await?;
            }
        }
        if !self.is_admins(&source.metadata.namespace) {
            return Ok(logins);
        }

        if let Some(global_secret) = &self.global_secret {
            logins.add_secret(&self.client, global_secret).await?;
        }
        self.add_lent_logins(&mut logins, image).await;
        Ok(logins)
    }

    /// Adds what the credential providers have for an image's registry and its mirrors. That is only for an admin.
    pub(super) async fn add_lent_logins(&self, logins: &mut Logins, image: &Reference) {
        for location in self.images.locations(image) {
            logins.add_from_providers(&self.providers, &self.client, &location).await;
        }
    }

    /// The address at which pods reach this process, and see it come from.
    pub async fn own_address(&self) -> Result<IpAddr> {
        endpoint::own_address(&self.advertise_address, self.client.host()).await
    }

    /// When a pod may read an image. Nothing checks a pod's pull, so the signature policy must demand nothing of it.
    pub(super) fn pod_use(&self, image: &Reference) -> PodUse {
        match self.images.verifier.demand(image) {
            Ok(Demand::Nothing) => self.pod_use,
            Ok(Demand::Signature) | Err(_) => PodUse::Never,
        }
    }

    /// Whether a pod may run an image. A node may take a name that is not understood here, but no policy can judge it.
    pub(super) fn may_run(&self, image: &str) -> bool {
        match image.parse() {
            Ok(image) => self.pod_use(&image) != PodUse::Never,
            Err(_) => self.pod_use != PodUse::Never && !self.images.verifier.has_policy(),
        }
    }

    /// An image that is left to the node cannot be had at all if no pod may read it.
    pub(super) fn refuse_if_no_pod(&self, image: &Reference, error: Error) -> Error {
        let hint = "if it is the daemon's own localhost, list it in --insecure-registries";
        let needs_signature = self.images.verifier.demand(image) == Ok(Demand::Signature);

        match error.fault {
            Fault::LeftToNode if needs_signature => {
                Fault::Untrusted.because(format!("{error}, so the daemon cannot check its signature; {hint}"))
            }
            Fault::LeftToNode if self.pod_use == PodUse::Never => {
                Fault::Refused.because(format!("{error}, and --catalog-pods is never; {hint}"))
            }
            Fault::Denied | Fault::Opaque if needs_signature => {
                error.fault.because(format!("{error}; an image that needs a signature is never left to a pod"))
            }
            _ => error,
        }
    }
}

fn parse_global_secret(flag: &str) -> Result<Option<Key>> {
    if flag.is_empty() {
        return Ok(None);
    }

    let Some((namespace, name)) = flag.split_once('/') else {
        bail!("--global-pull-secret {flag:?} is not NAMESPACE/NAME");
    };
    Ok(Some(Key::new(namespace, name)))
}

fn registry_config(options: &Options, root_ca_file: &str) -> Result<Config> {
    let mut config = Config {
        insecure: options.insecure_registries.clone(),
        local: options.allow_local_addresses.clone(),
        ..Config::default()
    };

    for address in config.insecure.iter().chain(&config.local) {
        if address.contains('/') {
            bail!("{address:?} is not HOST:PORT; leave out the scheme and the path");
        }
    }

    for path in [options.registry_ca_file.as_str(), root_ca_file] {
        if !path.is_empty() {
            let read = || pki::certificates(&document::text(path.as_ref())?);
            config.roots.extend(read().with_context(|| format!("cannot use the CA file {path}"))?);
        }
    }

    let path = &options.registries_conf;
    if !path.is_empty() {
        config.mirrors = read_mirrors(path).with_context(|| format!("cannot use --registries-conf {path}"))?;
    }

    if !options.signature_policy.is_empty() {
        let policy = Policy::load(options.signature_policy.as_ref()).context("cannot use --signature-policy")?;
        config.signature_policy = Some(policy);
    }
    Ok(config)
}

fn read_mirrors(path: &str) -> Result<Mirrors> {
    let text = document::text(path.as_ref())?;
    Mirrors::parse(&text).map_err(|cause| anyhow!(cause))
}

fn open_store(options: &Options) -> Result<Store> {
    let folder = if options.store_dir.is_empty() { default_store_folder()? } else { PathBuf::from(&options.store_dir) };
    let size = u64::from(options.store_size) * MEBIBYTE;

    Store::open(&folder, size).with_context(|| format!("cannot use --store-dir {}", folder.display()))
}

fn default_store_folder() -> Result<PathBuf> {
    let folder_in = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);

    let cache = match folder_in("XDG_CACHE_HOME") {
        Some(cache) => cache,
        None => folder_in("HOME").context("there is no home folder; give --store-dir")?.join(".cache"),
    };
    Ok(cache.join("olm-controller-manager/store"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_use_of_pods_gets_a_hint() {
        assert_eq!(PodUse::parse("never").unwrap(), PodUse::Never);
        assert_eq!(
            PodUse::parse("allways").unwrap_err().to_string(),
            r#"--catalog-pods "allways" is not fallback, always or never (did you mean "always"?)"#
        );
    }

    #[test]
    fn the_global_pull_secret_needs_its_namespace() {
        assert_eq!(parse_global_secret("").unwrap(), None);
        assert_eq!(parse_global_secret("olm/login").unwrap(), Some(Key::new("olm", "login")));
        assert!(parse_global_secret("login").is_err());
    }
}
