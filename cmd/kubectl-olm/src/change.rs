//! The commands that change what is installed.

use anyhow::{Context as _, Result, ensure};
use olm_api::field;
use olm_api::labels;
use olm_client::{Failure, uninstall::Extent, upgrade::Target};

use crate::{
    cli::Global,
    progress::{self, Approvals},
    ui,
};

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

pub async fn upgrade(global: &Global, Upgrade { package, version, channel, retry }: Upgrade) -> Result<()> {
    let session = global.session().await?;
    let Some(package) = package else {
        let all = crate::query::installed(global, &session).await?;
        for it in all.iter().filter(|it| it.pending.is_some() || !it.available.is_empty()) {
            match it.pending {
                Some(_) => progress::follow(global, &session, &it.key(), Approvals::Ask, |_| true).await?,
                None => ui::note(crate::query::explain(it)),
            }
        }
        ui::note("No upgrade awaits approval.");
        return Ok(());
    };
    let mut it = session.find(global.namespace(), &package).await?;
    let wishes = [
        version.as_ref().map(|it| if it.is_empty() { "no pin".into() } else { format!("version {it}") }),
        channel.as_ref().map(|it| format!("channel {it}")),
        retry.then(|| "versions that were rolled back".into()),
    ];
    let wishes: Vec<String> = wishes.into_iter().flatten().collect();
    if !wishes.is_empty() {
        ui::confirm(
            global,
            &ui::line(format!("Move {} {} in {} to {}?", it.package, it.version, it.namespace, wishes.join(", "))),
        )
        .await?;
        session.retarget(&it, &Target { version, channel, retry }).await?;
    } else if it.ready && it.pending.is_none() {
        it.compare(&session.packages(&it.namespace).await?);
        ui::note(crate::query::explain(&it));
        return Ok(());
    }
    let has_seen = |it: &olm_client::installed::Installed| {
        !retry
            || it
                .subscription
                .iter()
                .all(|it| field::text(&it.status.observed_retry) == it.metadata.annotation(labels::RETRY))
    };
    if retry {
        session
            .wait(|| async {
                Ok(if has_seen(&session.exactly(it.api, &it.key()).await?) { Ok(()) } else { Err("the daemon".into()) })
            })
            .await?;
    }
    progress::follow(global, &session, &it.key(), Approvals::Ask, |_| true).await
}

pub async fn approve(global: &Global, name: &str) -> Result<()> {
    let session = global.session().await?;
    let by_plan = session
        .installed(global.namespace())
        .await?
        .into_iter()
        .find(|it| it.pending.as_ref().is_some_and(|it| it.plan == name));
    let it = match by_plan {
        Some(it) => it,
        None => session.find(global.namespace(), name).await?,
    };
    let pending = it.pending.as_ref().ok_or_else(|| Failure::NotFound(format!("nothing of {name} awaits approval")))?;
    progress::review(global, &session, &it, pending).await?;
    progress::follow(global, &session, &it.key(), Approvals::Given(&pending.plan), |now| now.csv != it.csv).await
}

pub async fn roll_back(global: &Global, package: &str) -> Result<()> {
    let session = global.session().await?;
    let install = session.find(global.namespace(), package).await?;
    let rollback = install.rollback.as_ref().with_context(|| {
        let package = &install.package;
        format!(
            "{package} has no earlier version to go back to; rollbacks need an upgrade made by olm-controller-manager"
        )
    })?;

    let question = format!("Go back from {} to {}? CRDs stay as they are.", rollback.from, rollback.to);
    ui::confirm(global, &ui::line(question)).await?;

    session.roll_back(install.api, &install.key(), rollback).await?;
    progress::follow(global, &session, &install.key(), Approvals::Leave, |now| now.csv != rollback.from).await
}

pub async fn uninstall(global: &Global, args: Uninstall) -> Result<()> {
    let session = global.session().await?;
    let (it, mut extent) = (
        session.find(global.namespace(), &args.package).await?,
        Extent { purge: args.purge, dependencies: args.dependencies },
    );
    let mut removal = session.plan_uninstall(&it, extent).await?;
    let unneeded = ui::line(removal.unneeded.join(", "));
    if !unneeded.is_empty() && !extent.dependencies {
        extent.dependencies = !global.yes
            && !args.dry_run
            && ui::agrees(&format!("Nothing else needs {unneeded}. Remove too?")).await? == Some(true);
        match extent.dependencies {
            true => removal = session.plan_uninstall(&it, extent).await?,
            false => removal.keeps.push(format!("{unneeded}, which nothing else needs; --dependencies removes such")),
        }
    }
    let text = ui::section("Removes", &removal.removes)
        + &ui::section("Keeps", &removal.keeps)
        + &ui::section("Needed by", &removal.needed_by);
    if args.dry_run {
        return if ui::structured(global, &removal)? { Ok(()) } else { ui::say(text.trim_end()) };
    }
    ui::note(text.trim_end());
    ensure!(
        removal.needed_by.is_empty() || args.force,
        Failure::Undecided("another operator needs it; uninstall that first, or give --force".into())
    );
    ui::confirm(global, "Uninstall?").await?;
    ui::leaves("Some of what is listed above was removed; the same command removes the rest.");
    session.uninstall(it.api, &it.key(), extent, &removal.fingerprint).await?;
    ui::labelled(ui::GREEN, "Done", ui::line(format!("{} is uninstalled", it.package)));
    Ok(())
}
