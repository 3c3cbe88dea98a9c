//! `approve` and `rollback`: the commands that let an operator move on, or take it back.

use anyhow::{Result, bail};
use olm_client::{
    Failure, OlmApi,
    installed::{Installed, Rollback},
    progress::{Approvals, Goal},
};

use crate::{cli::Global, progress, ui};

#[derive(clap::Args)]
pub struct Approve {
    /// A package, or the name of the plan
    package: String,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

pub async fn approve(global: &Global, args: Approve) -> Result<()> {
    let session = global.session().await?;
    let name = &args.package;

    let installs = session.installed(global.namespace()).await?;
    let awaits_this_plan = |install: &&Installed| install.pending.as_ref().is_some_and(|pending| pending.plan == *name);
    let install = match installs.iter().find(awaits_this_plan) {
        Some(install) => install.clone(),
        None => session.find_among(&installs, global.namespace(), name).await?,
    };

    let Some(pending) = &install.pending else {
        // For a user who may not see the plans, this fails and says so.
        session.history(&install).await?;

        let mut absence = format!("nothing of {name} awaits approval");
        if let Some(hold) = &install.hold {
            absence += &format!("\n{}.", ui::line(install.explain_hold(hold)));
        }
        bail!(Failure::NotFound(absence));
    };
    if progress::propose_approval(global, &session, &install, pending, args.dry_run).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    // Only an InstallPlan can be withdrawn after its approval.
    let approvals = if install.api == OlmApi::V0 { Approvals::Given(&pending.plan) } else { Approvals::Leave };
    let goal = Goal::OtherThan(install.csv.as_deref());
    progress::follow(global, &session, &install.key(), approvals, goal).await
}

#[derive(clap::Args)]
pub struct RollBack {
    package: String,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

pub async fn roll_back(global: &Global, args: RollBack) -> Result<()> {
    let session = global.session().await?;
    let install = session.find(global.namespace(), &args.package).await?;
    let Some(rollback) = &install.rollback else {
        bail!(
            "{} has no earlier version to go back to; rollbacks need an upgrade made by olm-controller-manager",
            install.package
        );
    };

    let manifest = session.rolling_back(&install, rollback).await?;
    let proposal = ui::Proposal {
        summary: describe_rollback(&install, rollback),
        question: "Roll back?",
        data: ui::Data::Manifests(vec![manifest]),
    };
    if ui::propose(global, args.dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    let key = install.key();
    session.roll_back(install.api, &key, rollback).await?;
    let followed = progress::follow(global, &session, &key, Approvals::Leave, Goal::BackFrom(&rollback.from)).await;

    let now = session.exactly(install.api, &key).await?;
    if let Some(refusal) = &now.refusal {
        let refused = ui::line(format!("{} cannot be rolled back: {refusal}", install.package));

        // A rejection that was there before this command is the user's own.
        if install.rejects_in_spec(&rollback.from) {
            bail!(Failure::NotReady(refused));
        }

        session.withdraw_rollback(install.api, &key, rollback).await?;
        bail!(Failure::NotReady(format!("{refused}\nThe request is withdrawn, and {} stays.", rollback.from)));
    }
    followed?;

    if let Some(Ok(())) = now.rollback_outcome(&rollback.from)
        && let Some(rejection) = &now.held
    {
        ui::note(ui::line(format!("{rejection}.")));
    }
    Ok(())
}

fn describe_rollback(install: &Installed, rollback: &Rollback) -> String {
    let Rollback { from, to, .. } = rollback;

    ui::line(format!("Rejects {from}, so that {to} runs in {}. CRDs stay as they are.", install.namespace))
}
