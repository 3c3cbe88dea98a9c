//! The commands, and the flags that they share. `usage` says which command uses which of those.

mod usage;

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};
use olm_client::{OlmApi, Session};
use olm_runtime::{
    GoDuration,
    connect::{Connector, Impersonation},
};
pub use usage::{command, parse};

use crate::{
    adopt, bundle, catalog, change, console, dev, holds, install, migrate, query, registries, scaffold, set, takeover,
    ui, uninstall, upgrade, version,
};

pub const VERSION: &str = match option_env!("OLM_GIT_VERSION") {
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
    Rbac,
}

#[derive(Clone, Copy, ValueEnum)]
enum ApiFlag {
    V0,
    V1,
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
    /// The user or service account to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to act as; may be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// The UID to act as
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,
    /// Only this namespace; for install, the one to install into
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// All namespaces, which for what is installed is the default
    #[arg(short = 'A', long, global = true, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only Subscriptions and CatalogSources (v0), or only ClusterExtensions and ClusterCatalogs (v1)
    #[arg(long, global = true)]
    api: Option<ApiFlag>,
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
    pub registries: registries::Flags,
}

impl Global {
    pub async fn session(&self) -> Result<Session> {
        let connector =
            Connector::for_user(self.kubeconfig.as_deref(), self.context.clone(), olm_api::CLIENT_FIELD_MANAGER)
                .await?;
        let connector = connector.acting_as(Impersonation {
            user: given(&self.as_user).map(String::from),
            uid: given(&self.as_uid).map(String::from),
            groups: self.as_group.clone(),
        })?;

        Ok(Session {
            client: connector.client()?.with_known_kinds(olm_api::kind::SERVED),
            namespace: given(&self.namespace).unwrap_or(connector.namespace()).into(),
            context: connector.context.clone(),
            timeout: self.timeout.0,
        })
    }

    pub fn api(&self) -> Option<OlmApi> {
        self.api.map(|flag| match flag {
            ApiFlag::V0 => OlmApi::V0,
            ApiFlag::V1 => OlmApi::V1,
        })
    }

    pub fn given_namespace(&self) -> Option<String> {
        given(&self.namespace).map(String::from)
    }

    /// The namespace to look for installs in. As in a request to the API server, an empty one means all.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    /// The namespace whose catalogs to look at. An empty one means all.
    pub fn viewpoint<'a>(&'a self, session: &'a Session) -> &'a str {
        if self.all_namespaces { "" } else { self.namespace.as_deref().unwrap_or(&session.namespace) }
    }
}

/// The value of a flag. Empty text counts as none, so that a script can pass a variable that is not set.
pub fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|text| !text.is_empty())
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
    Upgrade(upgrade::Upgrade),
    /// Show what a waiting install or upgrade changes, and approve it
    Approve(change::Approve),
    /// Go back to the version before the last upgrade
    Rollback(change::RollBack),
    /// Change an operator's approval, upgrade rules, failure policy, drift repair or overrides; "" removes a setting
    Set(set::Set),
    /// Hold the upgrades of an operator, a namespace or the cluster until they are resumed
    Suspend(holds::Operators),
    /// Let suspended upgrades go on
    Resume(holds::Operators),
    /// Remove an operator, keeping its CRDs and data
    Uninstall(uninstall::Uninstall),
    /// List installs, upgrades and rollbacks, the newest last
    History { package: Option<String> },
    /// Say why a package is not installing or upgrading
    Why { package: String },
    /// Show the health of all catalogs and operators
    Status,
    /// Print what is installed as pinned manifests, for another cluster
    Export(crate::export::Export),
    /// List the images that operators run or may run
    Images(crate::operator_images::Images),
    /// List the operators that are not fit for another version of Kubernetes
    Check(crate::check::Check),
    /// Manage a cluster's catalogs, or make and check one
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Copy packages, with all that they need, across an air gap
    Mirror(Box<crate::mirror::Mirror>),
    /// Open the web console
    Console(console::Console),
    /// Move an operator from a Subscription to a ClusterExtension, with no restart
    Migrate(migrate::Migrate),
    /// Take over a Helm release, or give one to Helm, with no restart
    Adopt(adopt::Adopt),
    /// Replace upstream OLM by olm-controller-manager, with no restart of any operator
    Takeover(takeover::Takeover),
    /// Start an operator project in this folder
    Init(scaffold::Init),
    /// Add an API or a webhook to the project
    #[command(subcommand)]
    Create(scaffold::Create),
    /// Point an operator's webhooks at this machine, and stop its pods
    Dev(dev::Dev),
    /// Write a ClusterServiceVersion and package file from a project's manifests
    GenCsv(bundle::GenCsv),
    /// Make, check and publish a bundle
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Print the versions of this client, of the daemon and of Kubernetes
    Version(version::Version),
    /// Print a completion script
    Completion { shell: clap_complete::Shell },
}

/// Answers kubectl's own completion, which calls `kubectl_complete-olm` with the words so far.
pub fn complete(words: &[String]) -> Result<()> {
    let (typed, earlier_words) = match words.split_last() {
        Some((last, earlier)) => (last.as_str(), earlier),
        None => ("", words),
    };

    let mut root = command();
    root.build();

    let mut command = &root;
    for word in earlier_words {
        command = command.find_subcommand(word).unwrap_or(command);
    }

    let mut candidates: Vec<String> =
        command.get_subcommands().map(|subcommand| subcommand.get_name().into()).collect();
    if typed.starts_with('-') {
        let flags = command.get_arguments().filter(|argument| !argument.is_hide_set());
        candidates.extend(flags.filter_map(clap::Arg::get_long).map(|name| format!("--{name}")));
    }

    for candidate in candidates.iter().filter(|candidate| candidate.starts_with(typed)) {
        ui::say(candidate)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_collide() {
        command().debug_assert();
    }
}
