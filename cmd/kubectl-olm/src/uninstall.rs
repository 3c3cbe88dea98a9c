//! `uninstall`: shows what would be removed and kept, asks, and removes it.

use anyhow::{Result, ensure};
use olm_client::{
    Failure,
    uninstall::{Extent, Removal},
};

use crate::{cli::Global, ui};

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
    /// Show what would be removed, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(global: &Global, args: Uninstall) -> Result<()> {
    let session = global.session().await?;
    let install = session.find(global.namespace(), &args.package).await?;

    let mut extent = Extent { purge: args.purge, dependencies: args.dependencies };
    let mut removal = session.plan_uninstall(&install, extent).await?;

    let unneeded = ui::line(removal.unneeded.join(", "));
    if !unneeded.is_empty() && !extent.dependencies {
        // --yes confirms what was asked for, and does not widen it.
        let may_ask = !global.yes && !args.dry_run;

        if may_ask && ui::agrees(&format!("Nothing else needs {unneeded}. Remove too?")).await? == Some(true) {
            extent.dependencies = true;
            removal = session.plan_uninstall(&install, extent).await?;
        } else {
            removal.keeps.push(format!("{unneeded}, which nothing else needs; --dependencies removes such"));
        }
    }

    if args.dry_run {
        return if ui::structured(global, &removal)? { Ok(()) } else { ui::say(describe(&removal)) };
    }

    ui::note(describe(&removal));
    ensure!(
        removal.needed_by.is_empty() || args.force,
        Failure::Undecided("another operator needs it; uninstall that first, or give --force".into())
    );
    ui::confirm(global, "Uninstall?").await?;

    ui::leaves("Some of what is listed above was removed; the same command removes the rest.");
    session.uninstall(install.api, &install.key(), extent, &removal.fingerprint).await?;
    ui::done(ui::line(format!("{} is uninstalled", install.package)));
    Ok(())
}

fn describe(removal: &Removal) -> String {
    let sections = [
        ui::section("Removes", &removal.removes),
        ui::section("Keeps", &removal.keeps),
        ui::section("Needed by", &removal.needed_by),
    ];
    sections.concat().trim_end().into()
}
