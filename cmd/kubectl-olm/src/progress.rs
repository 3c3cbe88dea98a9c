//! Follows an install or an upgrade until it ends. [`olm_client::progress`] decides when that is.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use olm_api::{InstallPlan, Key, field, kind};
use olm_client::{
    Failure, Session,
    installed::{Installed, Pending},
    progress::{Approvals, Goal, Progress, Response, Verdict},
};

use crate::{cli::Global, explain, ui};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Shows what a plan changes, asks, and approves it.
pub async fn review(global: &Global, session: &Session, install: &Installed, pending: &Pending) -> Result<()> {
    propose_approval(global, session, install, pending, ui::DryRun::default()).await.map(drop)
}

/// As [`review`], unless the user only wants to see the plan.
pub async fn propose_approval(
    global: &Global,
    session: &Session,
    install: &Installed,
    pending: &Pending,
    dry_run: ui::DryRun,
) -> Result<ui::Decision> {
    let plan = Key::new(&install.namespace, &pending.plan);
    let review = session.review(install, pending).await?;
    if let Some(why) = review.partial {
        ui::warn(format!("partial: {why}"));
    }

    let summary = ui::section(&format!("InstallPlan {plan} installs"), &pending.csvs) + &ui::changes(&review.changes);
    let proposal = ui::Proposal { summary, question: "Approve?", data: ui::Data::report(pending) };

    let decision = ui::propose(global, dry_run, proposal).await?;
    if decision == ui::Decision::GoAhead {
        session.approve(&plan, &pending.fingerprint).await?;
    }
    Ok(decision)
}

/// `key` names a Subscription, a ClusterExtension or a CSV.
pub async fn follow(
    global: &Global,
    session: &Session,
    key: &Key,
    approvals: Approvals<'_>,
    goal: Goal<'_>,
) -> Result<()> {
    let Key { namespace, name } = key;
    ui::leaves(format!(
        "The cluster carries on with {key}; `kubectl olm why {name} -n {namespace}` shows how it is going."
    ));
    if session.timeout.is_zero() {
        return Ok(());
    }

    let started = Instant::now();
    let mut progress = Progress::new(goal, session.timeout);
    let mut last_line = String::new();

    loop {
        let install = session.installed_or_planned(key).await?;
        let response = respond(global, session, &install, &approvals).await?;

        if let Approvals::Given(plan) = approvals
            && !goal.has_begun(&install)
        {
            check_not_withdrawn(session, key, &install, plan).await?;
        }

        let line = progress_line(&install);
        if !install.is_ready() && line != last_line {
            ui::note(format!("  {line}"));
            last_line = line;
        }

        match progress.verdict(&install, response, started.elapsed()) {
            Verdict::Done => {
                report_done(&install);
                return Ok(());
            }
            Verdict::GiveUp => bail!(Failure::NotReady(format!("{}\n{}", explain::in_full(&install), ui::state()))),
            Verdict::KeepWaiting => {
                tokio::time::sleep((started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            }
        }
    }
}

/// Deals with the install's plan, if it awaits approval.
async fn respond(
    global: &Global,
    session: &Session,
    install: &Installed,
    approvals: &Approvals<'_>,
) -> Result<Response> {
    let Some(pending) = &install.pending else { return Ok(Response::Leave) };
    let response = approvals.response(install, pending);

    match response {
        Response::Approve => {
            // If the plan has just been withdrawn, the next round sees its successor.
            session.approve_if_unchanged(&Key::new(&install.namespace, &pending.plan), &pending.fingerprint).await?;
        }
        Response::Ask => review(global, session, install, pending).await?,
        Response::Leave => {}
    }
    Ok(response)
}

async fn check_not_withdrawn(session: &Session, key: &Key, install: &Installed, plan: &str) -> Result<()> {
    let live: Option<InstallPlan> = session.client.get(&kind::INSTALL_PLAN, &Key::new(&key.namespace, plan)).await?;
    if live.is_some() {
        return Ok(());
    }

    let explanation = explain::in_full(&session.exactly(install.api, key).await?);
    bail!(Failure::Undecided(format!("InstallPlan {plan} was withdrawn before it could start\n{explanation}")))
}

fn progress_line(install: &Installed) -> String {
    let name = install.csv.as_ref().unwrap_or(&install.package);
    let phase = field::text(&install.phase);

    match &install.cause {
        Some(cause) if !repeats_the_phase(cause) => ui::line(format!("{name} {phase}: {cause}")),
        _ => ui::line(format!("{name} {phase}")),
    }
}

/// A status says "installing ..." while all goes well. That would add nothing to the phase, so it is not printed.
fn repeats_the_phase(cause: &str) -> bool {
    cause.starts_with("installing")
}

fn report_done(install: &Installed) {
    ui::done(explain::headline(install));

    if let Some(pending) = &install.pending {
        ui::note(ui::line(format!("{} awaits approval.", pending.csvs.join(", "))));
    }
}
