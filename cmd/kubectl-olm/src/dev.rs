//! `dev`: has the API server call webhooks on this machine.

use std::{
    fs::File,
    io::Write,
    net::{IpAddr, SocketAddr},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context as _, Result, ensure};
use olm_api::Key;
use olm_client::Session;
use olm_runtime::{pki, serving};
use serde_json::json;

use crate::{cli::Global, ui};

const CERTIFICATE_DAYS: i64 = 90;
const NOTHING_REDIRECTED: &str = "Nothing is redirected.";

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
    #[command(flatten)]
    dry_run: ui::DryRun,
}

impl Dev {
    async fn address(&self, session: &Session) -> Result<IpAddr> {
        match self.address {
            Some(address) => Ok(address),
            None => serving::address_towards(session.client.host()).await,
        }
    }

    fn base_url(&self, address: IpAddr) -> String {
        format!("https://{}", SocketAddr::new(address, self.port))
    }
}

pub async fn run(global: &Global, args: Dev) -> Result<()> {
    let session = global.session().await?;
    let stop = crate::interrupted()?;

    let services = services(global, &session, &args).await?;
    if args.dry_run.only_shows(global) {
        return show(global, &session, &services, &args).await;
    }
    if args.restore {
        return restore(&session, &services).await;
    }

    let address = args.address(&session).await?;
    session.check_reach(address, args.port).await?;

    let folder = args.cert_dir.display();
    let ca = certify(&args.cert_dir, address).with_context(|| format!("cannot write the certificate to {folder}"))?;
    if args.cert_only {
        return ui::say(address);
    }

    let base_url = args.base_url(address);
    let redirected = session.redirect(&services, &base_url, &ca).await?;
    let redirected = ui::section(&format!("Pointed at {base_url}"), redirected);
    ui::note(format!("{redirected}The certificate is in {folder}."));
    if args.detach {
        return Ok(());
    }

    ui::note("Run the webhook server now. Ctrl-C restores the webhooks.");
    stop.await;
    restore(&session, &services).await
}

/// Shows what the command would change. The API server checks each write, and stores none.
async fn show(global: &Global, session: &Session, services: &[Key], args: &Dev) -> Result<()> {
    let rehearsal = Session { client: session.client.dry_run(), ..session.clone() };

    let (summary, report) = if args.restore {
        let objects = rehearsal.restore(services).await?;
        let summary = if objects.is_empty() { NOTHING_REDIRECTED.into() } else { ui::section("Restores", &objects) };

        (summary, json!({"objects": objects}))
    } else {
        let base_url = args.base_url(args.address(session).await?);
        let objects = if args.cert_only { Vec::new() } else { rehearsal.redirect(services, &base_url, "").await? };
        let redirection = ui::section(&format!("Points at {base_url}"), &objects);
        let folder = args.cert_dir.display().to_string();

        let summary = format!("{redirection}Writes a certificate to {folder}.");
        (summary, json!({"url": base_url, "objects": objects, "certDir": folder}))
    };

    let proposal = ui::Proposal { summary, question: "Go ahead?", data: ui::Data::Report(report) };
    ui::propose(global, args.dry_run, proposal).await.map(drop)
}

/// The Services that were named, and those of the Deployment that was.
async fn services(global: &Global, session: &Session, args: &Dev) -> Result<Vec<Key>> {
    let parse_key = |text: &str| match text.split_once('/') {
        Some((namespace, name)) => Key::new(namespace, name),
        None => Key::new(global.viewpoint(session), text),
    };
    let mut services: Vec<Key> = args.service.iter().map(|text| parse_key(text)).collect();

    if let Some(deployment) = args.deployment.as_deref().map(parse_key) {
        services.extend(session.services_of(&deployment).await?);
        ensure!(!services.is_empty(), "no Service selects the pods of Deployment {deployment}, so it has no webhooks");
    }
    Ok(services)
}

async fn restore(session: &Session, services: &[Key]) -> Result<()> {
    let restored =
        session.restore(services).await.context("cannot restore the webhooks; run `kubectl olm dev --restore`")?;

    if restored.is_empty() {
        ui::note(NOTHING_REDIRECTED);
    } else {
        ui::note(ui::section("Restored", restored).trim_end());
    }
    Ok(())
}

/// Has a folder hold a certificate for an address, and returns its CA.
///
/// A certificate that still serves is kept, since a running server may have read it.
fn certify(folder: &Path, address: IpAddr) -> Result<String> {
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
    let old = pki::Issued { ca: read("ca.crt"), certificate: read("tls.crt"), key: read("tls.key") };

    let now = SystemTime::now().try_into().unwrap_or_default();
    if old.validity(&address.to_string()).is_some_and(|validity| validity.renew_at > now) {
        return Ok(old.ca);
    }

    let names = [address.to_string(), "localhost".into()];
    let new = pki::issue_server(olm_api::CA_NAME_PREFIX, &names, CERTIFICATE_DAYS)?;

    std::fs::create_dir_all(folder)?;
    write_private(folder, "ca.crt", &new.ca)?;
    write_private(folder, "tls.key", &new.key)?;
    write_private(folder, "tls.crt", &new.certificate)?;
    Ok(new.ca)
}

/// Replaces a file in one step, by one that only its owner can read.
fn write_private(folder: &Path, name: &str, text: &str) -> std::io::Result<()> {
    let staged = folder.join(format!(".{name}.{}", std::process::id()));

    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&staged)?;
    file.write_all(text.as_bytes())?;
    std::fs::rename(staged, folder.join(name))
}
