//! `uninstall`: shows what would be removed and kept, asks, and removes it.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use olm_client::{
    Failure,
    uninstall::{Awaited, Extent, Removal},
};

use crate::{cli::Global, ui};

/// An object that goes within this is not worth a line.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Uninstall {
    package: String,
    /// Also delete its custom resources, while it still runs, and then its CRDs
    #[arg(long)]
    purge: bool,
    /// Also remove the dependencies that nothing else needs
    #[arg(long)]
    dependencies: bool,
    /// Go ahead although another operator needs it
    #[arg(long)]
    force: bool,
    /// Run none of its chart's delete hooks
    #[arg(long)]
    no_hooks: bool,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

pub async fn run(global: &Global, args: Uninstall) -> Result<()> {
    let session = global.session().await?;
    let install = session.find_through(global.api(), global.namespace(), &args.package).await?;

    let mut extent = Extent { purge: args.purge, dependencies: args.dependencies, skip_hooks: args.no_hooks };
    let mut removal = session.plan_uninstall(&install, extent).await?;

    let unneeded = ui::line(ui::list(&removal.unneeded));
    if !unneeded.is_empty() && !extent.dependencies {
        // --yes confirms what was asked for, and does not widen it.
        let may_ask = !global.yes && !args.dry_run.only_shows(global);

        if may_ask && ui::agrees(&format!("Nothing else needs {unneeded}. Remove too?")).await? == Some(true) {
            extent.dependencies = true;
            removal = session.plan_uninstall(&install, extent).await?;
        } else {
            removal.keeps.push(format!("{unneeded}, which nothing else needs; --dependencies removes that too"));
        }
    }

    if !removal.needed_by.is_empty() && !args.force && !args.dry_run.only_shows(global) {
        ui::note(describe(&removal));
        bail!(Failure::Undecided("another operator needs it; uninstall that first, or give --force".into()));
    }

    let proposal =
        ui::Proposal { summary: describe(&removal), question: "Uninstall?", data: ui::Data::report(&removal) };
    if ui::propose(global, args.dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    ui::leaves("Nothing more is deleted. What has been deleted stays so; the same command removes the rest.");
    let waits = Waits::default();
    let report = |awaited: &Awaited| waits.show(awaited);

    session.uninstall_reporting(install.api, &install.key(), extent, &removal.fingerprint, &report).await?;
    ui::done(ui::line(format!("{} is uninstalled", install.package)));
    Ok(())
}

/// Names each object that is slow to go, once.
#[derive(Default)]
struct Waits(Mutex<Option<Wait>>);

struct Wait {
    awaited: Awaited,
    since: Instant,
    is_shown: bool,
}

impl Waits {
    fn show(&self, awaited: &Awaited) {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);

        match current.as_mut().filter(|wait| wait.awaited == *awaited) {
            None => *current = Some(Wait { awaited: awaited.clone(), since: Instant::now(), is_shown: false }),
            Some(wait) if !wait.is_shown && wait.since.elapsed() >= PATIENCE => {
                ui::note(ui::line(format!("Waiting for {awaited}.")));
                wait.is_shown = true;
            }
            Some(_) => {}
        }
    }
}

fn describe(removal: &Removal) -> String {
    let sections = [
        ui::section("Removes", &removal.removes),
        ui::section("Keeps", &removal.keeps),
        ui::section("Needed by", &removal.needed_by),
        ui::section("May be needed by others", &removal.caveat),
    ];
    sections.concat().trim_end().into()
}
