//! Pushes the archive that `pack-image` wrote, for `make image PUSH=1`.

use std::{fs::File, path::PathBuf};

use anyhow::{Context as _, Result, anyhow};
use clap::Parser;
use olm_registry::{Config, Credentials, Images, Reference, store::Store};

/// Pushes an OCI archive, with the login that Docker or Podman has for the registry
#[derive(Parser)]
struct Arguments {
    /// Allow plain HTTP, and do not check the registry's certificate
    #[arg(long)]
    insecure: bool,
    archive: PathBuf,
    name: Reference,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { insecure, archive, name } = Arguments::parse();

    #[allow(deprecated, reason = "ring is the one provider that builds with only a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().map_err(|_| anyhow!("cannot set up TLS"))?;

    let unreadable = || format!("cannot read {}", archive.display());
    let file = File::open(&archive).with_context(unreadable)?;
    let image = olm_oci::archive::read(file).with_context(unreadable)?;

    // The client wants a store, though a push puts nothing in it.
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path(), 0)?;
    let config = Config { personal: true, plain_http: insecure, skip_tls_verify: insecure, ..Config::default() };
    let images = Images::new(store.into(), config)?;

    let credentials = Credentials::of_current_user(&name);
    images.push(&name, &credentials, &image).await.with_context(|| format!("cannot push {name}"))?;
    Ok(())
}
