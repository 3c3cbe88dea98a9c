//! The command line of operator-sdk, translated onto this program's own commands.

mod cluster;
mod generate;
mod validate;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};

use crate::{cli::VERSION, registries::Flags, ui};

/// Makes, checks and tries bundles, with the commands of operator-sdk
#[derive(Parser)]
#[command(name = "operator-sdk")]
pub struct OperatorSdk {
    #[command(flatten)]
    registries: Flags,
    #[arg(long, global = true, hide = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print this program's version
    Version,
    /// Write a bundle, or the files that it starts from
    #[command(subcommand)]
    Generate(generate::Command),
    /// Check a bundle
    #[command(subcommand)]
    Bundle(BundleCommand),
    /// Install a bundle's image
    #[command(subcommand)]
    Run(cluster::Run),
    /// Remove an operator, with its CRDs and their objects
    Cleanup(cluster::Cleanup),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

#[derive(Subcommand)]
enum BundleCommand {
    /// Report every problem of a bundle's folder or image
    Validate(validate::Validate),
}

impl OperatorSdk {
    pub async fn run(self) -> Result<()> {
        tokio::spawn(crate::exit_when(crate::interrupted()?));

        match self.command {
            Command::Version => ui::say(format!("operator-sdk version: \"{VERSION}\", program: \"kubectl-olm\"")),
            Command::Generate(command) => command.run(&self.registries).await,
            Command::Bundle(BundleCommand::Validate(args)) => args.run(&self.registries).await,
            Command::Run(command) => command.run(self.registries).await,
            Command::Cleanup(args) => args.run().await,
            Command::Other(words) => not_offered("", &words),
        }
    }
}

/// Fails, and names what to use. `parent` is the command above these words, with a space after it, or is empty.
fn not_offered(parent: &str, words: &[String]) -> Result<()> {
    let command = format!("{parent}{}", words.first().map_or("", String::as_str));

    let advice = match command.as_str() {
        "init" | "create" | "edit" | "alpha" => {
            "use kubebuilder for a Go project, or `kubectl olm init` and `kubectl olm create` for one in Rust"
        }
        "olm" => "install olm-controller-manager from its manifests, and check it with `kubectl olm status`",
        "scorecard" => "use `kubectl olm bundle validate --operatorhub`, and try the bundle with `kubectl olm install`",
        "pkgman-to-bundle" => "`kubectl olm catalog render` turns package manifests into a catalog",
        "generate packagemanifests" => "use `kubectl olm gen-csv`",
        "run packagemanifests" => "use `kubectl olm catalog build`, `catalog add` and `install`",
        "completion" => "use `kubectl olm completion`",
        _ => "`operator-sdk --help` lists what is",
    };
    bail!("this is kubectl-olm, and `operator-sdk {command}` is not offered; {advice}")
}
