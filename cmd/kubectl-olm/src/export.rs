//! `export`: prints what is installed, pinned, for another cluster.

use anyhow::Result;

use crate::{cli::Global, ui};

#[derive(clap::Args)]
pub struct Export {
    /// Only these operators, and those that they depend on
    packages: Vec<String>,
}

pub async fn run(global: &Global, args: Export) -> Result<()> {
    let session = global.session().await?;
    let selection = session.select(global.namespace(), global.api(), &args.packages).await?;
    let export = session.export(&selection.installs).await?;

    ui::manifests(global, &export.manifests)?;

    for warning in export.warnings.iter().chain(&selection.hidden) {
        ui::warn(ui::line(warning));
    }
    if !export.needs.is_empty() {
        ui::note(ui::section("The other cluster also needs these, which are not exported", &export.needs).trim_end());
    }
    if selection.installs.is_empty() {
        ui::note("No operator is installed.");
    }
    Ok(())
}
