//! `upgrade`, `approve` and `rollback`: the commands that move an operator to another version.

use anyhow::{Result, bail};
use olm_api::field;
use olm_client::{
    Failure, Session,
    installed::Installed,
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

/// `name` is that of a plan or of an install.
pub async fn approve(global: &Global, name: &str) -> Result<()> {
    let session = global.session().await?;
    let awaits_this_plan = |install: &Installed| install.pending.as_ref().is_some_and(|pending| pending.plan == name);

    let install = match session.installed(global.namespace()).await?.into_iter().find(awaits_this_plan) {
        Some(install) => install,
        None => session.find(global.namespace(), name).await?,
    };
    let Some(pending) = &install.pending else {
        bail!(Failure::NotFound(format!("nothing of {name} awaits approval")));
    };

    progress::review(global, &session, &install, pending).await?;

    let goal = Goal::OtherThan(install.csv.as_deref());
    progress::follow(global, &session, &install.key(), Approvals::Given(&pending.plan), goal).await
}

pub async fn roll_back(global: &Global, package: &str) -> Result<()> {
    let session = global.session().await?;
    let install = session.find(global.namespace(), package).await?;
    let Some(rollback) = &install.rollback else {
        bail!(
            "{} has no earlier version to go back to; rollbacks need an upgrade made by olm-controller-manager",
            install.package
        );
    };

    let question = format!("Go back from {} to {}? CRDs stay as they are.", rollback.from, rollback.to);
    ui::confirm(global, &ui::line(question)).await?;
    session.roll_back(install.api, &install.key(), rollback).await?;

    let goal = Goal::OtherThan(Some(&rollback.from));
    progress::follow(global, &session, &install.key(), Approvals::Leave, goal).await
}
