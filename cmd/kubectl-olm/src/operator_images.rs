//! `images`: lists the images that operators run or may run.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use olm_api::json;
use olm_client::{Failure, images::Use};

use crate::{
    cli::{Format, Global},
    ui::{self, Column::Plain},
};

#[derive(clap::Args)]
pub struct Images {
    /// Only these operators
    packages: Vec<String>,
}

pub async fn run(global: &Global, args: Images) -> Result<()> {
    let session = global.session().await?;
    let selection = session.select(global.namespace(), global.api(), &args.packages).await?;
    let mut listing = session.images(&selection.installs).await?;

    if matches!(global.output, None | Some(Format::Name)) {
        for image in BTreeSet::from_iter(listing.uses.iter().map(|used| &used.mention.image)) {
            ui::say(image)?;
        }
    } else {
        show_owners(global, &listing.uses)?;
    }

    listing.gaps.extend(selection.hidden);
    for gap in &listing.gaps {
        ui::warn(ui::line(gap));
    }

    // A scan of some of the images must not pass for a scan of all.
    ensure!(listing.gaps.is_empty(), Failure::NotReady("the list may be incomplete".into()));
    Ok(())
}

fn show_owners(global: &Global, uses: &[Use]) -> Result<()> {
    let headings = ["IMAGE", "NAMESPACE", "PACKAGE", "VERSION", "ROLE", "OBJECT"].map(Plain);

    ui::table(global, uses, headings, |used| {
        [
            used.mention.image.clone(),
            used.namespace.clone(),
            used.package.clone(),
            used.version.clone(),
            json::scalar_text(&json::of(&used.mention.role)),
            used.mention.object.clone(),
        ]
    })
}
