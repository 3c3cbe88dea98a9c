//! The tools that this program stands in for when it is linked under their names.
//!
//! A hidden flag is one that the original tool has and that existing scripts pass. It has no effect.

mod operator_sdk;
mod opm;

use std::{env, path::PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::{ArgAction, Parser};
use olm_catalog::{legacy, sqlite};
use tokio::net::TcpStream;

use crate::{catalog::authoring::Listen, cli, ui};

/// Runs the tool whose name this program was called by. `None` under any other name.
pub async fn run() -> Option<Result<()>> {
    let program = PathBuf::from(env::args_os().next()?);

    let outcome = match program.file_name()?.to_str()? {
        "initializer" => Initializer::parse().run(),
        "registry-server" => RegistryServer::parse().run().await,
        "opm" => opm::Opm::parse().run().await,
        "operator-sdk" => Box::pin(operator_sdk::OperatorSdk::parse().run()).await,
        "grpc_health_probe" => probe().await,
        "kubectl_complete-olm" => cli::complete(&env::args().skip(1).collect::<Vec<_>>()),
        _ => return None,
    };
    Some(outcome)
}

/// Writes package manifests to a SQLite database
#[derive(Parser)]
#[command(name = "initializer")]
struct Initializer {
    #[arg(short, long, default_value = "manifests")]
    manifests: PathBuf,
    #[arg(short, long, default_value = "bundles.db")]
    output: PathBuf,
    /// Leave out faulty packages, with a warning
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    permissive: bool,
    #[arg(long, hide = true)]
    debug: bool,
}

impl Initializer {
    fn run(self) -> Result<()> {
        let catalog = legacy::load_directory(&self.manifests, &env::temp_dir())?;
        for problem in &catalog.problems {
            ui::warn(ui::line(problem));
        }

        if !catalog.problems.is_empty() && !self.permissive {
            bail!("{} found; --permissive leaves those packages out", ui::count(catalog.problems.len(), "problem"));
        }
        if catalog.packages.is_empty() {
            bail!("{} holds no package; it needs a file with packageName", self.manifests.display());
        }
        Ok(sqlite::save(&catalog, &self.output)?)
    }
}

/// Serves a SQLite database over gRPC
#[derive(Parser)]
#[command(name = "registry-server")]
struct RegistryServer {
    #[arg(short, long, default_value = "bundles.db")]
    database: PathBuf,
    #[command(flatten)]
    listen: Listen,
    #[arg(long, hide = true)]
    skip_migrate: bool,
}

impl RegistryServer {
    async fn run(self) -> Result<()> {
        let catalog = sqlite::load(&self.database, &env::temp_dir()).map_err(anyhow::Error::from);
        self.listen.serve(catalog).await
    }
}

/// Upstream OLM's older catalog pods run this as their probe.
///
/// The server listens only once it can answer, so a connection is proof enough.
async fn probe() -> Result<()> {
    let mut address = env::args()
        .find_map(|argument| argument.trim_start_matches('-').strip_prefix("addr=").map(String::from))
        .context("usage: grpc_health_probe -addr=HOST:PORT")?;
    if address.starts_with(':') {
        address.insert_str(0, "127.0.0.1");
    }

    TcpStream::connect(address).await?;
    Ok(())
}
