//! The command line. With no subcommand, the program is the daemon.

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches, Subcommand};
use olm_runtime::flags::{
    FlagSet, Settings,
    cobra::{self, Parsed},
    version_request,
};

use crate::{NAME, bootstrap, cleanup, daemon, foreign, generate, operand, output::print, serve, stage, version};

const ABOUT: &str =
    "Installs and upgrades Kubernetes operators from catalogs. Each flag can also be given as OLM_<FLAG_NAME>.";

// The flags of those that have any are declared with `options!`, and added in `definition`.
#[derive(Subcommand)]
enum Command {
    /// Print crds, quickstart, static-pod or webhooks
    Manifests { name: generate::Manifests },
    /// Write the static pod's kubeconfig, and apply the CRDs and RBAC
    Bootstrap,
    /// Strip the daemon's finalizers, after it has been removed
    Cleanup,
    /// Write the CRDs to a folder (crds DIR), or print the flag reference (flags)
    #[command(subcommand)]
    Generate(generate::Target),
    /// Serve a catalog or a bundle over gRPC
    Serve,
    /// Copy this program into a folder, for a pod that runs it
    Stage,
    /// Serve a Demo's configuration over HTTP
    DemoOperand,
}

fn definition() -> clap::Command {
    let root = Command::augment_subcommands(clap::Command::new(NAME))
        .about(ABOUT)
        .mut_subcommand("bootstrap", |command| bootstrap::flags().add_to(command))
        .mut_subcommand("cleanup", |command| cleanup::flags().add_to(command))
        .mut_subcommand("serve", |command| serve::flags().add_to(command))
        .mut_subcommand("stage", |command| stage::flags().add_to(command))
        .mut_subcommand("demo-operand", |command| operand::flags().add_to(command));

    daemon::flags().add_to(root)
}

pub async fn run(args: &[String]) -> Result<()> {
    let matches = match cobra::parse(definition(), args, foreign::refusal)? {
        Parsed::Run(matches) => matches,
        Parsed::Help(text) => return print(&text),
    };

    let Some((_, own_matches)) = matches.subcommand() else {
        return run_with_flags(daemon::flags(), &matches, daemon::run).await;
    };

    match Command::from_arg_matches(&matches)? {
        Command::Manifests { name } => generate::print_manifests(name),
        Command::Bootstrap => run_with_flags(bootstrap::flags(), own_matches, bootstrap::run).await,
        Command::Cleanup => run_with_flags(cleanup::flags(), own_matches, cleanup::run).await,
        Command::Generate(target) => generate::run(target),
        Command::Serve => run_with_flags(serve::flags(), own_matches, serve::run).await,
        Command::Stage => run_with_flags(stage::flags(), own_matches, stage::run).await,
        Command::DemoOperand => run_with_flags(operand::flags(), own_matches, operand::run).await,
    }
}

/// Runs a command with its settings, unless it was only asked for the version.
async fn run_with_flags(
    flags: FlagSet,
    matches: &ArgMatches,
    command: impl AsyncFnOnce(Settings) -> Result<()>,
) -> Result<()> {
    match version_request(matches)? {
        Some(request) => print(&version::text(request)),
        None => command(flags.settings(matches)?).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_share_a_name() {
        definition().debug_assert();
    }
}
