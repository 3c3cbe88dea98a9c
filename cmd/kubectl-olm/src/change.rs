//! `upgrade`, `approve` and `rollback`: the commands that move an operator to another version.

use anyhow::{Result, bail};
use olm_api::field;
use olm_client::{
    Failure, OlmApi, Session,
    installed::{Installed, Rollback},
    progress::{Approvals, Goal},
    upgrade::{Edit, Target},
};

use crate::{cli::Global, explain, progress, query, ui};

#[derive(clap::Args)]
pub struct Upgrade {
    /// Without one, every operator whose upgrade awaits approval
    package: Option<String>,
    /// Pin to this version or range; "" removes the pin
    #[arg(long, requires = "package")]
    version: Option<String>,
    /// Follow this channel from now on
    #[arg(long, requires = "package")]
    channel: Option<String>,
    /// Try again the versions that were rolled back
    #[arg(long, requires = "package")]
    retry: bool,
}

pub async fn upgrade(global: &Global, args: Upgrade) -> Result<()> {
    let session = global.session().await?;
    let Some(package) = &args.package else {
        return upgrade_all(global, &session).await;
    };

    let mut install = session.find(global.namespace(), package).await?;
    let target = Target {
        version: args.version.map(Edit::from_flag),
        channel: args.channel.map(Edit::from_flag),
        retry: args.retry,
    };

    if let Some(destination) = describe(&target) {
        ui::confirm(global, &ui::line(format!("Move {} to {destination}?", install.title()))).await?;
        session.retarget(&install, &target).await?;
    } else if install.is_ready() && install.pending.is_none() {
        install.find_newer_version(&session.packages(&install.namespace).await?);
        ui::note(explain::in_full(&install));
        return Ok(());
    }

    if target.retry {
        session.wait_for_retry(&install).await?;
    }
    progress::follow(global, &session, &install.key(), Approvals::Ask, Goal::AnyVersion).await
}

/// Shows and approves each waiting plan. Where there is a newer version and no plan, it says why.
async fn upgrade_all(global: &Global, session: &Session) -> Result<()> {
    for install in query::installed_with_upgrades(global, session).await? {
        if install.pending.is_some() {
            progress::follow(global, session, &install.key(), Approvals::Ask, Goal::AnyVersion).await?;
        } else if install.available.is_some() {
            ui::note(explain::in_full(&install));
        }
    }

    ui::note("No upgrade awaits approval.");
    Ok(())
}

/// What a target asks for, unless it changes nothing.
fn describe(target: &Target) -> Option<String> {
    let mut parts = Vec::new();

    match &target.version {
        Some(Edit::Set(version)) => parts.push(format!("version {version}")),
        Some(Edit::Remove) => parts.push("no pin".into()),
        None => {}
    }
    match &target.channel {
        Some(Edit::Set(channel)) => parts.push(format!("channel {channel}")),
        Some(Edit::Remove) => parts.push("channel ".into()),
        None => {}
    }
    if target.retry {
        parts.push("versions that were rolled back".into());
    }

    field::optional(parts.join(", "))
}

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
        bail!(Failure::NotFound(format!("nothing of {name} awaits approval")));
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
    let followed =
        progress::follow(global, &session, &key, Approvals::Leave, Goal::OtherThan(Some(&rollback.from))).await;

    let now = session.exactly(install.api, &key).await?;
    if let Some(refusal) = &now.refusal {
        session.withdraw_rollback(install.api, &key, rollback).await?;

        let refused = ui::line(format!("{} cannot be rolled back: {refusal}", install.package));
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
