//! `migrate`: moves running operators from Subscriptions to ClusterExtensions, and back.

use anyhow::{Result, ensure};
use olm_client::{
    OlmApi, Session,
    migrate::{self, Migration},
};

use crate::{cli::Global, ui};

#[derive(clap::Args)]
pub struct Migrate {
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    package: Option<String>,
    /// Every operator that has a Subscription, or with --revert every one that was migrated
    #[arg(long)]
    all: bool,
    /// Go back to the Subscription
    #[arg(long)]
    revert: bool,
    /// Print the new objects and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// What a migration or a takeover leaves behind if it does not finish.
pub const CAN_BE_REPEATED: &str = "The operators keep running. The same command carries on from here.";

pub async fn run(global: &Global, args: Migrate) -> Result<()> {
    let session = global.session().await?;
    let destination = if args.revert { OlmApi::V0 } else { OlmApi::V1 };

    let migrations = plan(global, &session, args.package.as_deref(), destination).await?;
    let manifests = migrate::distinct_manifests(&migrations)?;
    if args.dry_run || ui::wants_data(global) {
        return ui::manifests(global, &manifests);
    }
    if migrations.is_empty() {
        ui::note("There is nothing to move.");
        return Ok(());
    }

    let title = format!("Moves to OLM {destination}, with no restart");
    let moves = ui::section(&title, migrations.iter().map(|migration| migration.from.title()));
    ui::note((moves + &ui::creations(&manifests)).trim_end());
    ui::confirm(global, "Go ahead?").await?;

    ui::leaves(CAN_BE_REPEATED);
    for migration in &migrations {
        let outcome = match destination {
            OlmApi::V0 => session.revert(migration).await,
            OlmApi::V1 => session.migrate(migration).await,
        };
        outcome.map_err(ui::with_state)?;
        ui::done(ui::line(&migration.from.package));
    }
    Ok(())
}

/// Plans each move. If any is refused, it fails with all the reasons, so that nothing is moved.
async fn plan(
    global: &Global,
    session: &Session,
    package: Option<&str>,
    destination: OlmApi,
) -> Result<Vec<Migration>> {
    let all = session.installed("").await?;
    let selected = migrate::select(&all, destination, global.namespace(), package);

    if let Some(package) = package
        && selected.is_empty()
    {
        // This fails with a suggestion for the name.
        session.find(global.namespace(), package).await?;
    }

    let mut migrations = Vec::new();
    let mut refusals = Vec::new();
    for install in selected {
        let planned = match destination {
            OlmApi::V0 if install.api == OlmApi::V0 => continue,
            OlmApi::V0 => session.plan_revert(install).await,
            OlmApi::V1 => session.plan_migration(install, &all).await,
        };

        match planned {
            Ok(migration) => migrations.push(migration),
            Err(error) => refusals.push(format!("{error:#}")),
        }
    }

    ensure!(refusals.is_empty(), "nothing was changed:\n{}", refusals.join("\n"));
    Ok(migrations)
}
