//! `dev`: has the API server call webhooks on this machine.

use std::{
    fs::File,
    io::Write,
    net::IpAddr,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use olm_api::Key;
use olm_runtime::pki;

use crate::{cli::Global, ui};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true).args(["service", "deployment", "restore", "cert_only"]))]
pub struct Dev {
    /// The Service that the webhooks point at, as [NAMESPACE/]NAME
    #[arg(long)]
    service: Vec<String>,
    /// The operator's Deployment, as [NAMESPACE/]NAME, to find its Services
    #[arg(long)]
    deployment: Option<String>,
    /// This machine's address, as the API server sees it. The default is the one that leads to the API server
    #[arg(long)]
    address: Option<IpAddr>,
    /// The port of the webhook server on this machine
    #[arg(long, default_value = "9443")]
    port: u16,
    /// Where to write tls.crt, tls.key and ca.crt
    #[arg(long, default_value = "/tmp/k8s-webhook-server/serving-certs")]
    cert_dir: PathBuf,
    /// Exit at once, and leave the webhooks redirected
    #[arg(long)]
    detach: bool,
    /// Undo a redirection; with no Service or Deployment, all of them
    #[arg(long, conflicts_with_all = ["detach", "cert_only"])]
    restore: bool,
    /// Only write the certificate, and print the address
    #[arg(long)]
    cert_only: bool,
}

/// Returns the CA. A certificate that still serves is kept, since a running server may have read it.
fn certify(folder: &Path, address: IpAddr) -> Result<String> {
    let [ca, certificate, key] =
        ["ca.crt", "tls.crt", "tls.key"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap_or_default());
    let old = pki::Issued { ca, certificate, key };
    if old
        .validity(&address.to_string())
        .is_some_and(|validity| validity.renew_at > std::time::SystemTime::now().try_into().unwrap_or_default())
    {
        return Ok(old.ca);
    }
    let new = pki::issue_server(olm_api::CA_NAME_PREFIX, &[address.to_string(), "localhost".into()], 90)?;
    std::fs::create_dir_all(folder)?;
    for (name, text) in [("ca.crt", &new.ca), ("tls.key", &new.key), ("tls.crt", &new.certificate)] {
        let staged = folder.join(format!(".{name}.{}", std::process::id()));
        File::options().write(true).create_new(true).mode(0o600).open(&staged)?.write_all(text.as_bytes())?;
        std::fs::rename(staged, folder.join(name))?;
    }
    Ok(new.ca)
}

pub async fn run(global: &Global, args: Dev) -> Result<()> {
    let (session, stop) = (global.session().await?, crate::interrupted()?);
    let key = |text: &str| {
        text.split_once('/')
            .map_or(Key::new(global.viewpoint(&session), text), |(namespace, name)| Key::new(namespace, name))
    };
    let mut services: Vec<_> = args.service.iter().map(|it| key(it)).collect();
    if let Some(deployment) = args.deployment.as_deref().map(key) {
        services.extend(session.services_of(&deployment).await?);
        ensure!(!services.is_empty(), "no Service selects the pods of Deployment {deployment}, so it has no webhooks");
    }
    let restore = || async {
        let restored =
            session.restore(&services).await.context("cannot restore the webhooks; run `kubectl olm dev --restore`")?;
        ui::note(
            if restored.is_empty() { "Nothing is redirected.".into() } else { ui::section("Restored", restored) }
                .trim_end(),
        );
        Ok(())
    };
    if args.restore {
        return restore().await;
    }
    let address = match args.address {
        Some(address) => address,
        None => olm_runtime::serving::address_towards(session.client.host()).await?,
    };
    let write = || {
        certify(&args.cert_dir, address)
            .with_context(|| format!("cannot write the certificate to {}", args.cert_dir.display()))
    };
    session.check_reach(address, args.port).await?;
    if args.cert_only {
        return write().and_then(|_| ui::say(address));
    }
    let base = format!("https://{}", std::net::SocketAddr::new(address, args.port));
    let redirected = session.redirect(&services, &base, &write()?).await?;
    ui::note(
        ui::section(&format!("Pointed at {base}"), redirected)
            + &format!("The certificate is in {}.", args.cert_dir.display()),
    );
    if args.detach {
        return Ok(());
    }
    ui::note("Run the webhook server now. Ctrl-C restores the webhooks.");
    stop.await;
    restore().await
}
