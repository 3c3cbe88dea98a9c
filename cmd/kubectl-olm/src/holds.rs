//! The commands and flags that hold upgrades.
//!
//! `suspension` is `suspend` and `resume`, and `flags` has the rules that `set` and `install` take.

mod flags;
mod suspension;

use anyhow::Result;
pub use flags::Flags;
use olm_client::{
    Session,
    upgrade::{ClusterEdit, describe_rules},
};
pub use suspension::{Operators, resume, suspend};

use crate::{cli::Global, ui};

/// `set --cluster`: changes the rules of the whole cluster.
pub async fn set_for_cluster(global: &Global, flags: &Flags, dry_run: ui::DryRun) -> Result<()> {
    let session = global.session().await?;

    // Someone who may not read the rules is refused below.
    let present = session.cluster_holds().await?.unwrap_or_default().upgrades;
    let wanted = flags.edits().applied_to(&present);

    let edit = ClusterEdit::Rules(wanted.clone());
    let manifest = session.editing_cluster(&edit).await?;
    if wanted == present && !ui::wants_data(global) {
        ui::note("The cluster has these settings already.");
        return Ok(());
    }

    let before = describe_rules(&present);
    let after = describe_rules(&wanted);
    let summary = [
        ui::section("Removes from the cluster's rules", before.iter().filter(|rule| !after.contains(rule))),
        ui::section("Adds to the cluster's rules", after.iter().filter(|rule| !before.contains(rule))),
        "A Deny window holds every operator. The other rules hold those that do not set their own.".into(),
    ];

    let data = ui::Data::Manifests(vec![manifest]);
    let proposal = ui::Proposal { summary: summary.concat(), question: "Change?", data };
    if ui::propose(global, dry_run, proposal).await? == ui::Decision::GoAhead {
        session.edit_cluster(&edit).await?;
        ui::done("the cluster has its new settings");
    }
    Ok(())
}

/// Says that the cluster is suspended, which no operator shows while it has no upgrade before it.
pub async fn note_freeze(session: &Session) -> Result<()> {
    if session.cluster_holds().await?.is_some_and(|holds| holds.suspended) {
        ui::note("Upgrades are suspended in the whole cluster; `kubectl olm resume --all` lifts that.");
    }
    Ok(())
}
