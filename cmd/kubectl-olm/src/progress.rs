//! Follows an install or an upgrade until it ends.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use olm_api::{InstallPlan, Key, field, kind};
use olm_client::{
    Failure, Session,
    installed::{Installed, Pending},
};

use crate::{cli::Global, ui};

/// Pods restart and images are pulled again, so a trouble must last this long to end the wait.
const PERSISTENCE: Duration = Duration::from_secs(20);

/// What to do with a plan that awaits approval.
pub enum Approvals<'a> {
    Leave,
    /// Approve one that installs only these, which the user has just been shown.
    Of(Vec<&'a str>),
    /// Leave it. The plan of this name has just been approved, and the wait ends if it is withdrawn.
    Given(&'a str),
    /// Show each, and ask.
    Ask,
}

pub async fn review(global: &Global, session: &Session, it: &Installed, pending: &Pending) -> Result<()> {
    let (changes, partial) = session.review(it, pending).await?;
    let title = format!("InstallPlan {}/{} installs", it.namespace, pending.plan);
    ui::note(ui::section(&title, &pending.csvs) + ui::changes(&changes).trim_end());
    partial.into_iter().for_each(|why| ui::warn(format!("partial: {why}")));
    ui::confirm(global, "Approve?").await?;
    session.approve(&Key::new(&it.namespace, &pending.plan), &pending.fingerprint).await
}

/// `key` names a Subscription, a ClusterExtension or a CSV. `has_moved` says whether what was asked for has begun.
pub async fn follow(
    global: &Global,
    session: &Session,
    key: &Key,
    approvals: Approvals<'_>,
    has_moved: impl Fn(&Installed) -> bool,
) -> Result<()> {
    ui::leaves(format!(
        "The cluster carries on with {key}; `kubectl olm why {} -n {}` shows how it is going.",
        key.name, key.namespace
    ));
    let (started, mut shown, mut troubled_since) = (Instant::now(), String::new(), None::<Instant>);
    while !session.timeout.is_zero() {
        let mut it =
            session.installed(&key.namespace).await?.into_iter().find(|it| it.name == key.name).unwrap_or_default();
        if it.name.is_empty() {
            // Until a plan of our own has made the CSV, only the plan can say what is wrong.
            let plans: Vec<InstallPlan> = session.any(&kind::INSTALL_PLAN, &key.namespace, "").await?;
            let plan = plans.into_iter().find(|plan| plan.spec.cluster_service_version_names == [key.name.clone()]);
            let is_held = plan.as_ref().is_some_and(InstallPlan::is_held);
            let status = plan.unwrap_or_default().status;
            it = Installed {
                namespace: key.namespace.clone(),
                package: key.name.clone(),
                troubled: !status.message.is_empty(),
                stalled: is_held || status.phase == Some(olm_api::installplan::Phase::Failed),
                cause: status.message,
                phase: field::text(&status.phase).into(),
                ..it
            };
        }
        let now = ui::line(format!(
            "{} {}{}",
            if it.csv.is_empty() { &it.package } else { &it.csv },
            it.phase,
            if it.cause.is_empty() || it.cause.starts_with("installing") {
                String::new()
            } else {
                format!(": {}", it.cause)
            }
        ));
        let is_approved = match (&it.pending, &approvals) {
            (Some(pending), Approvals::Of(known)) if pending.csvs.iter().all(|it| known.contains(&it.as_str())) => {
                // If the plan has just been withdrawn, the next round sees its successor.
                session.approve_if_unchanged(&Key::new(&key.namespace, &pending.plan), &pending.fingerprint).await?;
                true
            }
            (Some(pending), Approvals::Ask) => review(global, session, &it, pending).await.map(|()| true)?,
            (Some(pending), Approvals::Of(_)) if it.csv.is_empty() => {
                review(global, session, &it, pending).await.map(|()| true)?
            }
            _ => false,
        };
        if let Approvals::Given(plan) = approvals
            && !has_moved(&it)
            && session.client.get::<InstallPlan>(&kind::INSTALL_PLAN, &Key::new(&key.namespace, plan)).await?.is_none()
        {
            let now = crate::query::explain(&session.exactly(it.api, key).await?);
            bail!(Failure::Undecided(format!("InstallPlan {plan} was withdrawn before it could start\n{now}")));
        }
        if it.ready && has_moved(&it) && !is_approved {
            ui::labelled(
                ui::GREEN,
                "Done",
                crate::query::explain(&Installed { subscription: None, ..it.clone() })
                    .lines()
                    .next()
                    .unwrap_or_default(),
            );
            it.pending
                .iter()
                .for_each(|pending| ui::note(ui::line(format!("{} awaits approval.", pending.csvs.join(", ")))));
            return Ok(());
        }
        if now != shown && !it.ready {
            ui::note(format!("  {now}"));
            shown = now;
        }
        // An upgrade on trial ends by itself, one way or the other.
        let on_trial = it.subscription.as_ref().is_some_and(|it| {
            it.status.trial_csv.is_some()
                || it.rejected_csvs().any(|name| *name == field::text(&it.status.installed_csv))
        });
        troubled_since = (it.troubled && !on_trial).then(|| troubled_since.unwrap_or_else(Instant::now));
        let is_hopeless = (it.stalled && it.pending.is_none() && !is_approved)
            || troubled_since.is_some_and(|it| it.elapsed() > PERSISTENCE);
        ensure!(
            !is_hopeless && started.elapsed() < session.timeout,
            Failure::NotReady(format!("{}\n{}", crate::query::explain(&it), ui::state()))
        );
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(1))).await;
    }
    Ok(())
}
