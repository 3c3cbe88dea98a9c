//! Follows an install or an upgrade until it ends. [`olm_client::progress`] decides when that is.

mod lines;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lines::{FRAME, Lines};
use olm_api::{InstallPlan, Key, kind};
use olm_client::{
    Failure, OlmApi, Session,
    installed::{Installed, Pending},
    preview::Preview,
    progress::{Approvals, Goal, Progress, Response, Rollout, Verdict},
    upgrade::Target,
};
use serde::Serialize;

use crate::{cli::Global, explain, preview, ui};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What awaits approval, as `-o json` prints it.
#[derive(Serialize)]
pub struct Approval<'a> {
    namespace: &'a str,
    name: &'a str,
    plan: &'a str,
    #[serde(flatten)]
    preview: Preview,
}

impl<'a> Approval<'a> {
    pub async fn of(session: &Session, install: &'a Installed, pending: &'a Pending) -> Result<Self> {
        let preview = session.plan_upgrade(install, &Target::default()).await?;

        Ok(Self { namespace: &install.namespace, name: &install.name, plan: &pending.plan, preview })
    }
}

/// Shows what awaits approval, asks, and approves it, unless the user only wants to see it.
pub async fn propose_approval(
    global: &Global,
    session: &Session,
    install: &Installed,
    pending: &Pending,
    dry_run: ui::DryRun,
) -> Result<ui::Decision> {
    let approval = Approval::of(session, install, pending).await?;

    let verb = if install.csv.is_some() { "Upgrading" } else { "Installing" };
    let operators = ui::count(approval.preview.packages.len(), "operator");
    let heading = if install.namespace.is_empty() {
        format!("{verb} {operators}")
    } else {
        format!("{verb} {operators} in namespace {}", install.namespace)
    };

    let mut summary = preview::describe(global, &heading, &approval.preview, &[]);
    if let Some(hold) = install.hold_despite_approval() {
        summary = format!("{}\n\nAn approval does not end this hold: {}.", summary.trim_end(), ui::line(&hold.message));
    }
    let proposal = ui::Proposal { summary, question: "Approve?", data: ui::Data::report(&approval) };

    let decision = ui::propose(global, dry_run, proposal).await?;
    if decision == ui::Decision::GoAhead {
        session.approve_shown(install.api, &install.key(), &pending.fingerprint).await?;
    }
    Ok(decision)
}

/// Follows an install that exists. `key` names a Subscription, a ClusterExtension or a CSV.
pub async fn follow(
    global: &Global,
    session: &Session,
    key: &Key,
    approvals: Approvals<'_>,
    goal: Goal<'_>,
) -> Result<()> {
    let api = session.installed_or_planned(key).await?.api;

    follow_through(global, session, api, key, approvals, goal).await
}

/// As [`follow`], for an install that the daemon may not have seen yet.
pub async fn follow_through(
    global: &Global,
    session: &Session,
    api: OlmApi,
    key: &Key,
    approvals: Approvals<'_>,
    goal: Goal<'_>,
) -> Result<()> {
    let Key { namespace, name } = key;
    let scope = if api == OlmApi::V0 { format!(" -n {namespace}") } else { String::new() };
    ui::leaves(format!("The cluster carries on with {name}; `kubectl olm why {name}{scope}` shows how it is going."));
    if session.timeout.is_zero() {
        return Ok(());
    }

    let started = Instant::now();
    let mut progress = Progress::new(goal, session.timeout);
    let mut lines = Lines::new();

    loop {
        let rollout = session.rollout(api, key).await?;
        let install = &rollout.operator;

        let response = install.pending.as_ref().map_or(Response::Leave, |pending| approvals.response(install, pending));
        if response == Response::Ask {
            lines.release();
        }
        respond(global, session, install, response).await?;

        if let Approvals::Given(plan) = approvals
            && api == OlmApi::V0
            && !goal.has_begun(install)
        {
            check_not_withdrawn(session, key, install, plan).await?;
        }

        let verdict = progress.verdict(&rollout, response, started.elapsed());

        // Until the daemon has taken up the request or the approval, the status is about what came before.
        let is_outdated = response != Response::Leave || rollout.ready;
        if verdict != Verdict::KeepWaiting || !(is_outdated || progress.has_fresh_trouble(started.elapsed())) {
            lines.update(&rollout, started.elapsed());
        }

        match verdict {
            Verdict::Done => {
                report_done(&rollout);
                return Ok(());
            }
            Verdict::GiveUp => bail!(Failure::NotReady(format!("{}\n{}", explain_failure(&rollout), ui::state()))),
            Verdict::KeepWaiting => pause(&mut lines, started).await,
        }
    }
}

/// Waits for the next look, which comes less and less often. The clocks and spinners go on meanwhile.
async fn pause(lines: &mut Lines, started: Instant) {
    let next_look = Instant::now() + (started.elapsed() / 10).clamp(FRAME, LONGEST_PAUSE);

    while Instant::now() < next_look {
        tokio::time::sleep(FRAME).await;
        lines.redraw(started.elapsed());
    }
}

/// Deals with what awaits approval.
async fn respond(global: &Global, session: &Session, install: &Installed, response: Response) -> Result<()> {
    let Some(pending) = &install.pending else { return Ok(()) };

    match response {
        // If it has just been withdrawn, the next round sees its successor.
        Response::Approve => session.approve_pending(install, pending).await.map(drop),
        Response::Ask => propose_approval(global, session, install, pending, ui::DryRun::default()).await.map(drop),
        Response::Leave => Ok(()),
    }
}

async fn check_not_withdrawn(session: &Session, key: &Key, install: &Installed, plan: &str) -> Result<()> {
    let live: Option<InstallPlan> = session.client.get(&kind::INSTALL_PLAN, &Key::new(&key.namespace, plan)).await?;
    if live.is_some() {
        return Ok(());
    }

    let explanation = explain::in_full(&session.exactly(install.api, key).await?);
    bail!(Failure::Undecided(format!("InstallPlan {plan} was withdrawn before it could start\n{explanation}")))
}

/// Explains the dependencies that do not run, and the operator too unless it is ready.
fn explain_failure(rollout: &Rollout) -> String {
    let operator = &rollout.operator;
    let mut parts = Vec::new();

    if !operator.is_ready() || rollout.ready {
        parts.push(explain::in_full(operator));
    }
    for dependency in rollout.lagging() {
        parts.push(format!("{}'s dependency {}", ui::line(&operator.package), explain::in_full(dependency)));
    }
    parts.join("\n")
}

fn report_done(rollout: &Rollout) {
    let install = &rollout.operator;
    ui::done(explain::headline(install));

    if let Some(pending) = &install.pending {
        let verb = if pending.csvs.len() == 1 { "awaits" } else { "await" };
        ui::note(ui::line(format!("{} {verb} approval.", ui::list(&pending.csvs))));
    }
    if let Some(hold) = install.hold_despite_approval() {
        ui::note(ui::line(format!("{}.", install.explain_hold(hold))));
    }
}
