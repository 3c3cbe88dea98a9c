//! `dev`: lets this machine stand in for an operator in the cluster.

use std::{
    fs::File,
    io::Write,
    net::{IpAddr, SocketAddr},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context as _, Result};
use olm_api::Key;
use olm_client::{
    Session,
    redirect::{Endpoint, Operator, Pods, Redirected},
};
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
    /// The operator's Deployment, as [NAMESPACE/]NAME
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
    /// Leave the operator's pods running in the cluster
    #[arg(long)]
    keep_running: bool,
    /// Exit at once, and leave the operator redirected
    #[arg(long)]
    detach: bool,
    /// Undo a redirection; with no Service or Deployment, all of them
    #[arg(long, conflicts_with_all = ["detach", "cert_only", "keep_running"])]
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

    fn pods(&self) -> Pods {
        if self.keep_running { Pods::KeepRunning } else { Pods::Stop }
    }
}

pub async fn run(global: &Global, args: Dev) -> Result<()> {
    let session = global.session().await?;
    let stop = crate::interrupted()?;

    let operator = session.whole_operator(named_parts(global, &session, &args)).await?;
    if args.dry_run.only_shows(global) {
        return show(global, &session, &operator, &args).await;
    }
    if args.restore {
        return restore(&session, &operator).await;
    }
    if args.cert_only {
        let address = args.address(&session).await?;
        prepare(&session, address, &args).await?;
        return ui::say(address);
    }

    let mut endpoint = None;
    if session.has_webhooks(&operator).await? {
        endpoint = Some(prepare(&session, args.address(&session).await?, &args).await?);
    }

    let outcome = session.redirect(&operator, endpoint.as_ref(), args.pods()).await;
    let redirected =
        outcome.context("cannot redirect the operator; `kubectl olm dev --restore` undoes what was done")?;
    if let Some(Endpoint { base_url, .. }) = &endpoint {
        let webhooks = ui::section(&format!("Pointed at {base_url}"), &redirected.webhooks);
        ui::note(format!("{webhooks}The certificate is in {}.", args.cert_dir.display()));
    }

    let pods = describe_pods("Stopped", &redirected);
    if !pods.is_empty() {
        ui::note(pods.trim_end());
    }
    if args.detach {
        return Ok(());
    }

    ui::note("Run the operator now. Ctrl-C restores the cluster's.");
    stop.await;
    restore(&session, &operator).await
}

/// Checks that the API server can reach an address of this machine, and writes a certificate for it.
async fn prepare(session: &Session, address: IpAddr, args: &Dev) -> Result<Endpoint> {
    session.check_reach(address, args.port).await?;

    let folder = args.cert_dir.display();
    let ca = certify(&args.cert_dir, address).with_context(|| format!("cannot write the certificate to {folder}"))?;
    Ok(Endpoint { base_url: args.base_url(address), ca })
}

fn describe_pods(verb: &str, redirected: &Redirected) -> String {
    let stopped = ui::section(verb, &redirected.stopped);
    let running = ui::section("Left running, to serve an aggregated API", &redirected.serving_apis);
    format!("{stopped}{running}")
}

/// Shows what the command would change. The API server checks each write, and stores none.
async fn show(global: &Global, session: &Session, operator: &Operator, args: &Dev) -> Result<()> {
    let rehearsal = Session { client: session.client.dry_run(), ..session.clone() };

    let (summary, report) = if args.restore {
        let objects = rehearsal.restore(operator).await?;
        let summary = if objects.is_empty() { NOTHING_REDIRECTED.into() } else { ui::section("Restores", &objects) };

        (summary, json!({"objects": objects}))
    } else {
        let endpoint = Endpoint { base_url: args.base_url(args.address(session).await?), ca: String::new() };
        let needs_certificate = args.cert_only || session.has_webhooks(operator).await?;

        let mut redirected = Redirected::default();
        if !args.cert_only {
            redirected = rehearsal.redirect(operator, Some(&endpoint), args.pods()).await?;
        }

        let url = endpoint.base_url;
        let folder = args.cert_dir.display().to_string();
        let mut summary = ui::section(&format!("Points at {url}"), &redirected.webhooks);
        summary += &describe_pods("Stops", &redirected);
        if needs_certificate {
            summary += &format!("Writes a certificate to {folder}.");
        }

        (summary, json!({"url": url, "objects": redirected.webhooks, "stops": redirected.stopped, "certDir": folder}))
    };

    let proposal = ui::Proposal { summary, question: "Go ahead?", data: ui::Data::Report(report) };
    ui::propose(global, args.dry_run, proposal).await.map(drop)
}

/// The Services and the Deployment that the flags name.
fn named_parts(global: &Global, session: &Session, args: &Dev) -> Operator {
    let parse_key = |text: &String| match text.split_once('/') {
        Some((namespace, name)) => Key::new(namespace, name),
        None => Key::new(global.viewpoint(session), text),
    };

    Operator {
        services: args.service.iter().map(parse_key).collect(),
        deployments: args.deployment.iter().map(parse_key).collect(),
    }
}

async fn restore(session: &Session, operator: &Operator) -> Result<()> {
    let advice = "cannot restore the operator; run `kubectl olm dev --restore`";
    let restored = session.restore(operator).await.context(advice)?;

    if restored.is_empty() {
        ui::note(NOTHING_REDIRECTED);
    } else {
        ui::note(ui::section("Restored", restored).trim_end());
    }

    for delay in session.hand_back(operator).await.context(advice)? {
        ui::note(ui::line(format!("The operator is restored, but not ready yet: {delay}.")));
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
