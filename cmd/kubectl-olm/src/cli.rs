//! The commands, and the flags that they share.

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};
use olm_client::Session;
use olm_runtime::{GoDuration, connect::Connector};

use crate::{bundle, catalog, change, console, dev, images, install, moving, query, scaffold};

const VERSION: &str = match option_env!("OLM_GIT_VERSION") {
    Some(stamped) => stamped,
    None => concat!("v", env!("CARGO_PKG_VERSION")),
};

const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 not found, 4 not confirmed or ambiguous, 5 not ready, 130 interrupted.";

/// Finds, installs, upgrades and publishes Kubernetes operators
#[derive(Parser)]
#[command(name = "kubectl-olm", bin_name = "kubectl olm", version = VERSION, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// Only this namespace; for install, the one to install into
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// All namespaces, which for what is installed is the default
    #[arg(short = 'A', long, global = true, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The form of the output
    #[arg(short, long, global = true)]
    pub output: Option<Format>,
    /// Do not ask for confirmation
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// How long to wait for the cluster; 0 does not wait for an install or upgrade
    #[arg(long, global = true, default_value = "10m")]
    timeout: GoDuration,
    #[command(flatten)]
    pub registries: images::Flags,
}

impl Global {
    pub async fn session(&self) -> Result<Session> {
        let connector =
            Connector::for_user(self.kubeconfig.as_deref(), self.context.clone(), olm_api::FIELD_MANAGER).await?;
        Ok(Session {
            client: connector.client()?.with_known_kinds(olm_api::kind::SERVED),
            namespace: connector.namespace().into(),
            context: connector.context.clone(),
            timeout: self.timeout.0,
        })
    }

    /// The namespace that was given, or nothing.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    /// The namespace whose catalogs to look at, or nothing for all.
    pub fn viewpoint<'a>(&'a self, session: &'a Session) -> &'a str {
        if self.all_namespaces { "" } else { self.namespace.as_deref().unwrap_or(&session.namespace) }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Find packages by name, keyword, API or provider
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// List installed operators
    List {
        /// List the packages of the catalogs instead
        #[arg(long, conflicts_with = "upgradable")]
        available: bool,
        /// Only those with a newer version in their channel
        #[arg(long)]
        upgradable: bool,
    },
    /// Show a package's channels, versions, APIs, install modes and rights
    Info(query::Info),
    /// Find the packages that provide a kind
    Provides {
        /// Such as Certificate, certificates.cert-manager.io or cert-manager.io
        kind: String,
    },
    /// Install a package, a bundle's folder or a bundle's image
    Install(install::Install),
    /// Approve waiting upgrades, or move to another version or channel
    Upgrade(change::Upgrade),
    /// Show what a waiting InstallPlan changes, and approve it
    Approve {
        /// A package, or the name of the plan
        package: String,
    },
    /// Go back to the version before the last upgrade
    Rollback { package: String },
    /// Change an operator's approval, failure policy, drift repair or overrides; "" removes a setting
    Set(crate::set::Set),
    /// Remove an operator, keeping its CRDs and data
    Uninstall(change::Uninstall),
    /// List InstallPlans, the newest last
    History { package: Option<String> },
    /// Say why a package is not installing or upgrading
    Why { package: String },
    /// Show the health of all catalogs and operators
    Status,
    /// Manage a cluster's catalogs, or make and check one
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Open the web console
    Console(console::Console),
    /// Move an operator from a Subscription to a ClusterExtension, with no restart
    Migrate(moving::Migrate),
    /// Replace upstream OLM by olm-controller-manager, with no restart of any operator
    Takeover(moving::Takeover),
    /// Start an operator project in this folder
    Init(scaffold::Init),
    /// Add an API or a webhook to the project
    #[command(subcommand)]
    Create(scaffold::Create),
    /// Point an operator's webhooks at this machine
    Dev(dev::Dev),
    /// Write a ClusterServiceVersion and package file from a project's manifests
    GenCsv(bundle::GenCsv),
    /// Make, check and publish a bundle
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Print a completion script
    Completion { shell: clap_complete::Shell },
}

/// Answers kubectl's own completion, which calls `kubectl_complete-olm` with the words so far.
pub fn complete(words: &[String]) -> Result<()> {
    let mut command = <Cli as clap::CommandFactory>::command();
    command.build();
    let (typed, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let at = before.iter().fold(&command, |at, word| at.find_subcommand(word).unwrap_or(at));
    let flags = at
        .get_arguments()
        .filter(|it| typed.starts_with('-') && !it.is_hide_set())
        .filter_map(|it| Some(format!("--{}", it.get_long()?)));
    let names = at.get_subcommands().map(|it| it.get_name().to_owned());
    names.chain(flags).filter(|it| it.starts_with(typed)).try_for_each(crate::ui::say)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_collide() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
