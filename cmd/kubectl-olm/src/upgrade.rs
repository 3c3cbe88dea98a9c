//! `upgrade`: shows what moving an operator would bring, asks, and follows it.

use anyhow::{Result, bail, ensure};
use olm_client::{
    Failure, Session,
    installed::Installed,
    preview::{Preview, Refusal},
    progress::{Approvals, Goal},
    upgrade::{Edit, Target, destination},
};

use crate::{
    cli::Global,
    explain, preview,
    progress::{self, Approval},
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
    /// Pass the operator's suspension, windows and minimum age this once, though never the cluster's freeze
    #[arg(long, requires = "package")]
    now: bool,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

pub async fn run(global: &Global, args: Upgrade) -> Result<()> {
    let session = global.session().await?;
    let installs = session.installed_with_upgrades(global.namespace()).await?;
    let Some(package) = &args.package else {
        return upgrade_all(global, &session, installs, args.dry_run).await;
    };

    let install = session.find_among(&installs, global.namespace(), package).await?;
    let target = Target {
        version: args.version.map(Edit::from_flag),
        channel: args.channel.map(Edit::from_flag),
        retry: args.retry,
    };

    // The status may not show the hold yet, so the preview decides whether there is an upgrade to let through.
    if args.now && install.csv.is_some() && install.is_seen_by_daemon() {
        let outlook = session.plan_upgrade(&install, &target).await?;

        if let Some(version) = destination(&install, &outlook) {
            let passage = Passage { target: &target, outlook: &outlook, version };
            return upgrade_now(global, &session, &install, passage, args.dry_run).await;
        }
    }
    if changes_spec(&target) {
        return retarget(global, &session, &install, &target, args.dry_run).await;
    }
    if let Some(pending) = &install.pending
        && args.dry_run.only_shows(global)
    {
        return progress::propose_approval(global, &session, &install, pending, args.dry_run).await.map(drop);
    }

    if ui::wants_data(global) {
        return print_all(global, &session, &[]).await;
    }

    let is_at_rest = install.is_ready() && install.pending.is_none();
    if is_at_rest || args.dry_run.only_shows(global) {
        ui::note(explain::in_full(&install));
        return Ok(());
    }
    follow(global, &session, &install, Approvals::Ask).await
}

/// Changes the pin or the channel, or lets rejected versions be tried again.
async fn retarget(
    global: &Global,
    session: &Session,
    install: &Installed,
    target: &Target,
    dry_run: ui::DryRun,
) -> Result<()> {
    // A manifest that goes into Git is printed even if this cluster cannot take the upgrade yet.
    let manifests = vec![session.retargeting(install, target).await?];
    if ui::wants_data(global) {
        return ui::manifests(global, &manifests);
    }

    let data = ui::Data::Manifests(manifests);
    let outlook = session.plan_upgrade(install, target).await?;

    let mut heading = heading(install, target);
    if outlook.packages.is_empty() {
        heading += ", which brings no upgrade now";
    }

    let summary = preview::describe(global, &heading, &outlook, &[]);
    let question = if outlook.packages.is_empty() { "Go ahead?" } else { "Upgrade?" };
    if ui::propose(global, dry_run, ui::Proposal { summary, question, data }).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    session.retarget(install, target).await?;
    if target.retry {
        session.wait_for_retry(install).await?;
    }
    follow(global, session, install, Approvals::OfThenAsk(outlook.csvs())).await?;

    // A script that asked for a version must not go on as if it ran.
    let after = session.exactly(install.api, &install.key()).await?;
    if let Some(version) = destination(install, &outlook)
        && after.hold_despite_approval().is_some()
        && !after.has_reached(version)
        && !session.timeout.is_zero()
    {
        bail!(Failure::NotReady(ui::line(format!("the change is saved, and {version} follows when the hold ends"))));
    }
    Ok(())
}

/// An upgrade that is to pass the operator's holds.
struct Passage<'a> {
    target: &'a Target,
    outlook: &'a Preview,
    /// The version at which it ends. Later ones are held as before.
    version: &'a str,
}

async fn upgrade_now(
    global: &Global,
    session: &Session,
    install: &Installed,
    Passage { target, outlook, version }: Passage<'_>,
    dry_run: ui::DryRun,
) -> Result<()> {
    session.check_not_frozen(install).await?;

    let action = if changes_spec(target) { heading(install, target) } else { format!("Upgrading {}", install.title()) };
    let summary = preview::describe(global, &format!("{action}, past its holds this once"), outlook, &[]);
    let proposal = ui::Proposal { summary, question: "Upgrade now?", data: ui::Data::report(outlook) };
    if ui::propose(global, dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    if changes_spec(target) {
        session.retarget(install, target).await?;
    }
    session.pass_holds(install, version).await?;
    if target.retry {
        session.wait_for_retry(install).await?;
    }

    // Under Manual approval the preview has only the next version, and the one after that would be held again.
    let approvals = if install.manual { Approvals::Of(outlook.csvs()) } else { Approvals::OfThenAsk(outlook.csvs()) };
    let goal = Goal::PastHolds(version);
    let followed = progress::follow_through(global, session, install.api, &install.key(), approvals, goal).await;

    if session.timeout.is_zero() {
        return followed;
    }

    let after = session.exactly(install.api, &install.key()).await?;
    if after.has_reached(version) {
        return followed;
    }

    session.withdraw_passage(install).await?;
    followed?;
    bail!(Failure::NotReady(format!(
        "{} did not start, so its holds apply again\n{}",
        ui::line(version),
        explain::in_full(&after)
    )))
}

fn changes_spec(target: &Target) -> bool {
    target.retry || !settings(target).is_empty()
}

/// Shows and approves all that waits. Where there is a newer version and nothing waits, it says why.
async fn upgrade_all(global: &Global, session: &Session, installs: Vec<Installed>, dry_run: ui::DryRun) -> Result<()> {
    if ui::wants_data(global) {
        return print_all(global, session, &installs).await;
    }

    // The operators of a namespace share a plan, which is shown once.
    let mut shown = Vec::new();
    let mut refused = 0;
    for install in &installs {
        let Some(pending) = &install.pending else {
            if install.available.is_some() || install.hold.is_some() {
                ui::note(explain::in_full(install));
            }
            continue;
        };
        if shown.contains(&&pending.fingerprint) {
            continue;
        }

        let outcome = if dry_run.only_shows(global) {
            shown.push(&pending.fingerprint);
            progress::propose_approval(global, session, install, pending, dry_run).await.map(drop)
        } else {
            follow(global, session, install, Approvals::Ask).await
        };

        // One operator that cannot move is no reason to leave the others behind.
        match outcome {
            Err(error) if error.is::<Refusal>() => {
                ui::error(error);
                refused += 1;
            }
            other => other?,
        }
    }

    ensure!(refused == 0, "{} cannot be upgraded", ui::count(refused, "operator"));
    if shown.is_empty() {
        ui::note("No upgrade awaits approval.");
    }
    Ok(())
}

async fn print_all(global: &Global, session: &Session, installs: &[Installed]) -> Result<()> {
    let mut approvals = Vec::new();
    let mut names = Vec::new();

    for install in installs {
        if let Some(pending) = &install.pending {
            approvals.push(Approval::of(session, install, pending).await?);
            names.push(&install.name);
        }
    }

    if !ui::structured(global, &approvals)? {
        names.into_iter().try_for_each(|name| ui::say(ui::line(name)))?;
    }
    Ok(())
}

async fn follow(global: &Global, session: &Session, install: &Installed, approvals: Approvals<'_>) -> Result<()> {
    progress::follow_through(global, session, install.api, &install.key(), approvals, Goal::AnyVersion).await
}

fn heading(install: &Installed, target: &Target) -> String {
    let title = install.title();
    let settings = ui::list(settings(target));

    if settings.is_empty() {
        format!("Retrying the rejected versions of {title}")
    } else if target.retry {
        format!("Setting {title} to {settings}, and retrying its rejected versions")
    } else {
        format!("Setting {title} to {settings}")
    }
}

/// The pin and the channel that a target asks for. Each completes "Setting it to …".
fn settings(target: &Target) -> Vec<String> {
    let mut parts = Vec::new();

    match &target.version {
        Some(Edit::Set(version)) => parts.push(format!("version {version}")),
        Some(Edit::Remove) => parts.push("any version".into()),
        None => {}
    }
    match &target.channel {
        Some(Edit::Set(channel)) => parts.push(format!("channel {channel}")),
        Some(Edit::Remove) => parts.push("every channel, the default one first".into()),
        None => {}
    }
    parts
}
