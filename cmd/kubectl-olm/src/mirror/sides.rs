//! How each side of a run is reached. The inner registry is often the only one with a private CA, or with none.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use olm_catalog::document;
use olm_mirror::{cluster_files::Transport, transfer::Prefix};
use olm_registry::{Config, Images, guard, mirrors::Mirrors};
use olm_runtime::pki;

use crate::registries;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Options for one side")]
pub struct Flags {
    /// Reach the source registries by plain HTTP
    #[arg(long)]
    src_use_http: bool,
    /// Do not check the source registries' certificates
    #[arg(long)]
    src_skip_tls_verify: bool,
    /// PEM certificates to trust for the source registries
    #[arg(long, value_name = "FILE")]
    src_ca_file: Option<PathBuf>,
    /// Mirrors of the source registries, in the registries.conf v2 format
    #[arg(long, value_name = "FILE")]
    src_registries_conf: Option<PathBuf>,
    /// Reach the destination by plain HTTP. The cluster is told to do so too
    #[arg(long)]
    dest_use_http: bool,
    /// Do not check the destination's certificate. The cluster is told not to either
    #[arg(long)]
    dest_skip_tls_verify: bool,
    /// PEM certificates to trust for the destination. The cluster is given them too
    #[arg(long, value_name = "FILE")]
    dest_ca_file: Option<PathBuf>,
}

pub struct Clients {
    pub source: Images,
    pub destination: Images,
}

impl Flags {
    /// `shared` are the client's usual flags, which count for both sides.
    pub fn clients(&self, shared: &registries::Flags) -> Result<Clients> {
        let mut source = config(shared, self.src_ca_file.as_deref())?;
        source.plain_http |= self.src_use_http;
        source.skip_tls_verify |= self.src_skip_tls_verify;
        if let Some(path) = &self.src_registries_conf {
            let mirrors = Mirrors::parse(&document::text(path)?).map_err(|cause| anyhow!(cause));
            source.mirrors = mirrors.with_context(|| format!("cannot use {}", path.display()))?;
        }

        let store = registries::open_store()?;
        Ok(Clients {
            source: Images::new(store.clone(), source)?,
            destination: Images::new(store, self.destination_config(shared)?)?,
        })
    }

    fn destination_config(&self, shared: &registries::Flags) -> Result<Config> {
        let mut destination = config(shared, self.dest_ca_file.as_deref())?;
        destination.plain_http |= self.dest_use_http;
        destination.skip_tls_verify |= self.dest_skip_tls_verify;
        Ok(destination)
    }

    /// How the cluster is to reach the registry, which it knows by this name.
    pub fn transport(&self, shared: &registries::Flags, registry: &Prefix) -> Result<Transport> {
        let config = self.destination_config(shared)?;

        Ok(match &self.dest_ca_file {
            Some(path) => Transport::PrivateCa(only_certificates(path)?),
            None if config.plain_http => Transport::PlainHttp,
            None if config.skip_tls_verify => Transport::Unverified,
            None if guard::is_loopback(&registry.host) => Transport::PlainHttp,
            None => Transport::Trusted,
        })
    }
}

fn config(shared: &registries::Flags, ca_file: Option<&Path>) -> Result<Config> {
    let mut config = shared.config();
    if let Some(path) = ca_file {
        let certificates = pki::certificates(&document::text(path)?);
        config.roots = certificates.with_context(|| format!("cannot use the CA file {}", path.display()))?;
    }
    Ok(config)
}

/// A PEM file may hold a private key too, which must not be handed to every node.
fn only_certificates(path: &Path) -> Result<String> {
    let mut blocks = pem::parse_many(document::text(path)?)?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");

    Ok(pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)))
}
