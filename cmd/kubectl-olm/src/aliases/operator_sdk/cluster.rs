//! `operator-sdk run` and `operator-sdk cleanup`, each as a command line of `install` or `uninstall`.

use anyhow::{Result, bail};
use clap::{ArgAction, Args, Parser, Subcommand};

use crate::{
    cli::{Cli, given},
    registries::Flags,
    ui,
};

#[derive(Subcommand)]
pub enum Run {
    /// Install a bundle's image
    Bundle(Bundle),
    /// Upgrade an installed bundle to another bundle's image
    BundleUpgrade(Bundle),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

#[derive(Args)]
struct Connection {
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The default is the namespace of the kubeconfig's context
    #[arg(short, long)]
    namespace: Option<String>,
    #[arg(long, default_value = "2m")]
    timeout: String,
    #[arg(long, hide = true)]
    service_account: Option<String>,
}

/// The hidden flags are about the pod in which operator-sdk serves the bundle. No such pod is needed here.
#[derive(Args)]
pub struct Bundle {
    image: String,
    #[command(flatten)]
    connection: Connection,
    /// AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME
    #[arg(long)]
    install_mode: Option<String>,
    #[arg(long, hide = true)]
    index_image: Option<String>,
    #[arg(long, hide = true)]
    pull_secret_name: Option<String>,
    #[arg(long, hide = true)]
    ca_secret_name: Option<String>,
    #[arg(long, hide = true)]
    decompression_image: Option<String>,
    #[arg(long, hide = true)]
    image_pull_policy: Option<String>,
    #[arg(long, hide = true)]
    security_context_config: Option<String>,
    #[arg(long, hide = true)]
    mode: Option<String>,
}

#[derive(Args)]
pub struct Cleanup {
    package: String,
    #[command(flatten)]
    connection: Connection,
    /// Also delete its CRDs and their objects
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    delete_all: bool,
    /// Whether to delete them, whatever --delete-all says
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    delete_crds: Option<Option<bool>>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    delete_operator_groups: Option<Option<bool>>,
}

impl Connection {
    /// Our own command line for these words. Like operator-sdk, it asks no question.
    fn command_line(&self, words: &[String]) -> Result<Cli> {
        let mut line = vec!["kubectl-olm".to_owned(), "--yes".to_owned(), format!("--timeout={}", self.timeout)];
        line.extend(given(&self.kubeconfig).map(|file| format!("--kubeconfig={file}")));
        line.extend_from_slice(words);

        Ok(Cli::try_parse_from(line)?)
    }

    async fn namespace(&self) -> Result<String> {
        match given(&self.namespace) {
            Some(namespace) => Ok(namespace.into()),
            None => Ok(self.command_line(&["status".into()])?.global.session().await?.namespace),
        }
    }
}

impl Run {
    pub async fn run(self, registries: Flags) -> Result<()> {
        match self {
            // A bundle that is installed beside an earlier one of its package replaces it.
            Self::Bundle(args) | Self::BundleUpgrade(args) => args.run(registries).await,
            Self::Other(words) => super::not_offered("run ", &words),
        }
    }
}

impl Bundle {
    async fn run(self, registries: Flags) -> Result<()> {
        if self.index_image.is_some() {
            ui::warn("--index-image is not used; for dependencies, use `kubectl olm catalog add` and `install`");
        }
        if self.pull_secret_name.is_some() || self.ca_secret_name.is_some() {
            ui::warn("no Secret is used; the bundle is pulled here, with the logins of Docker or Podman");
        }

        let namespace = self.connection.namespace().await?;
        let mut words = vec!["install".to_owned(), format!("--namespace={namespace}")];
        if let Some(mode) = given(&self.install_mode) {
            words.push(format!("--watch={}", watched(mode, &namespace)?));
        }
        words.extend(["--".to_owned(), self.image]);

        let mut cli = self.connection.command_line(&words)?;
        cli.global.registries = registries;
        Box::pin(crate::run(cli)).await
    }
}

/// An install mode as the value of `--watch`.
fn watched<'a>(install_mode: &'a str, own_namespace: &'a str) -> Result<&'a str> {
    match install_mode.split_once('=') {
        None if install_mode == "AllNamespaces" => Ok("all"),
        None if install_mode == "OwnNamespace" => Ok(own_namespace),
        Some(("SingleNamespace" | "MultiNamespace", namespaces)) if !namespaces.is_empty() => Ok(namespaces),
        _ => bail!(
            "{install_mode:?} is no install mode; \
             use AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME"
        ),
    }
}

impl Cleanup {
    pub async fn run(self) -> Result<()> {
        let namespace = self.connection.namespace().await?;
        let mut words = vec!["uninstall".to_owned(), format!("--namespace={namespace}")];

        // Whoever writes --delete-crds=false wants the data kept, although operator-sdk lets --delete-all win.
        let deletes_crds = match self.delete_crds {
            Some(stated) => stated.unwrap_or(true),
            None => self.delete_all,
        };
        if deletes_crds {
            words.push("--purge".into());
        }
        words.extend(["--".to_owned(), self.package]);

        Box::pin(crate::run(self.connection.command_line(&words)?)).await
    }
}
