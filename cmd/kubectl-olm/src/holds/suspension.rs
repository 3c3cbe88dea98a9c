//! `suspend` and `resume`: stop upgrades until further notice, of one operator, of a namespace or of the cluster.
//!
//! The three are independent. Resuming a namespace or the cluster never lifts what was suspended by name.

use anyhow::{Result, bail};
use olm_api::upgrades::{HeldBy, HoldReason};
use olm_client::{
    Failure, Session,
    installed::{Installed, Suspension},
    upgrade::ClusterEdit,
};

use crate::{cli::Global, ui};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("operators").required(true))]
pub struct Operators {
    #[arg(group = "operators")]
    package: Option<String>,
    /// The whole cluster; with -n, or with rights in one namespace, the operators of that namespace
    #[arg(long, group = "operators")]
    all: bool,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

/// What a command is about.
enum Scope {
    Operator(Box<Installed>),
    Namespace(String),
    Cluster,
}

/// One run of either command.
struct Invocation<'a> {
    global: &'a Global,
    session: Session,
    dry_run: ui::DryRun,
}

pub async fn suspend(global: &Global, args: Operators) -> Result<()> {
    let invocation = Invocation { global, session: global.session().await?, dry_run: args.dry_run };

    match invocation.scope(args.package.as_deref()).await? {
        Scope::Operator(install) => invocation.change_operators(&[*install], Suspension::Own).await,
        Scope::Namespace(namespace) => {
            let mut installs = invocation.operators_in(&namespace).await?;
            installs.retain(|install| install.suspension() != Suspension::Own);

            invocation.change_operators(&installs, Suspension::WithNamespace).await
        }
        Scope::Cluster => invocation.freeze().await,
    }
}

pub async fn resume(global: &Global, args: Operators) -> Result<()> {
    let invocation = Invocation { global, session: global.session().await?, dry_run: args.dry_run };

    match invocation.scope(args.package.as_deref()).await? {
        Scope::Operator(install) => invocation.change_operators(&[*install], Suspension::Lifted).await?,
        Scope::Namespace(namespace) => {
            let installs = invocation.operators_in(&namespace).await?;
            let (staying, resuming): (Vec<_>, Vec<_>) =
                installs.into_iter().partition(|install| install.suspension() == Suspension::Own);

            invocation.change_operators(&resuming, Suspension::Lifted).await?;
            note_still_suspended(&staying);
        }
        Scope::Cluster => return invocation.thaw().await,
    }
    super::note_freeze(&invocation.session).await
}

impl Invocation<'_> {
    async fn scope(&self, package: Option<&str>) -> Result<Scope> {
        let Self { global, session, .. } = self;

        if let Some(package) = package {
            let install = session.find_through(global.api(), global.namespace(), package).await?;
            return Ok(Scope::Operator(Box::new(install)));
        }
        if let Some(namespace) = global.given_namespace() {
            return Ok(Scope::Namespace(namespace));
        }

        match session.reach().await?.namespace() {
            Some(own) => Ok(Scope::Namespace(own.into())),
            None if global.api().is_some() => bail!("the cluster's freeze covers both APIs; leave out --api"),
            None => Ok(Scope::Cluster),
        }
    }

    /// Those that can be suspended. It fails if there is none, since the namespace may be misspelt.
    async fn operators_in(&self, namespace: &str) -> Result<Vec<Installed>> {
        let mut installs = self.session.installed(namespace).await?;
        installs.retain(|install| install.is_managed() && self.global.api().is_none_or(|api| install.api == api));

        if installs.is_empty() {
            bail!(Failure::NotFound(format!("no operator in namespace {namespace} has upgrades to hold")));
        }
        if let Some(caveat) = self.session.out_of_sight(namespace).await? {
            ui::note(caveat);
        }
        Ok(installs)
    }

    /// Every change is rehearsed before any is written.
    async fn change_operators(&self, installs: &[Installed], wanted: Suspension) -> Result<()> {
        let (verb, question, state) = match wanted {
            Suspension::Lifted => ("Resumes", "Resume?", "resumed"),
            Suspension::Own | Suspension::WithNamespace => ("Suspends", "Suspend?", "suspended"),
        };

        let mut manifests = Vec::new();
        for install in installs {
            manifests.push(self.session.suspending(install, wanted).await?);
        }

        let changing: Vec<&Installed> = installs.iter().filter(|install| install.suspension() != wanted).collect();
        if changing.is_empty() && !ui::wants_data(self.global) {
            ui::note(format!("Nothing is left to be {state}."));
            return Ok(());
        }

        let mut summary =
            ui::section(&format!("{verb} the upgrades of"), changing.iter().map(|install| install.title()));
        if wanted == Suspension::Lifted {
            summary += &released(changing.iter().copied(), &HeldBy::Operator);
        }

        let proposal = ui::Proposal { summary, question, data: ui::Data::Manifests(manifests) };
        if ui::propose(self.global, self.dry_run, proposal).await? == ui::Decision::OnlyShown {
            return Ok(());
        }

        ui::leaves(format!("Some of these operators may be {state}; the same command does the rest."));
        for install in changing {
            self.session.suspend(install, wanted).await?;
            ui::done(ui::line(format!("the upgrades of {} are {state}", install.package)));
        }
        Ok(())
    }

    async fn freeze(&self) -> Result<()> {
        let summary = "Suspends every upgrade in the cluster, also of operators that are installed later. \
                       Installs and rollbacks go on, and an upgrade that has begun is finished.";

        self.change_cluster(&ClusterEdit::Suspend, summary.into()).await
    }

    async fn thaw(&self) -> Result<()> {
        let installs = self.session.installed("").await?;
        let (staying, resuming): (Vec<_>, Vec<_>) = installs.into_iter().partition(|install| install.suspended);

        let summary = format!("Lifts the cluster's suspension.\n{}", released(&resuming, &HeldBy::ClusterFreeze));
        self.change_cluster(&ClusterEdit::Resume, summary).await?;

        note_still_suspended(&staying);
        Ok(())
    }

    async fn change_cluster(&self, edit: &ClusterEdit, summary: String) -> Result<()> {
        let suspends = matches!(edit, ClusterEdit::Suspend);
        let (question, state) = if suspends { ("Suspend?", "suspended") } else { ("Resume?", "not suspended") };

        let manifest = self.session.editing_cluster(edit).await?;
        let is_suspended = self.session.cluster_holds().await?.is_some_and(|holds| holds.suspended);
        if is_suspended == suspends && !ui::wants_data(self.global) {
            ui::note(format!("The cluster is {state}, so nothing changes."));
            return Ok(());
        }

        let proposal = ui::Proposal { summary, question, data: ui::Data::Manifests(vec![manifest]) };
        if ui::propose(self.global, self.dry_run, proposal).await? == ui::Decision::GoAhead {
            self.session.edit_cluster(edit).await?;
            ui::done(format!("the cluster is {state}"));
        }
        Ok(())
    }
}

/// The section that names the versions which this suspension holds.
fn released<'a>(installs: impl IntoIterator<Item = &'a Installed>, by: &HeldBy) -> String {
    let holds = installs.into_iter().filter_map(|install| install.hold.as_ref());
    let suspended = holds.filter(|hold| hold.reason == HoldReason::Suspended && hold.by == *by);

    ui::section("Starts, unless something else holds it", suspended.map(|hold| &hold.bundle.name))
}

fn note_still_suspended(installs: &[Installed]) {
    let titles = installs.iter().map(Installed::title);
    let section = ui::section("These stay suspended until `kubectl olm resume PACKAGE`", titles);

    if !section.is_empty() {
        ui::note(section.trim_end());
    }
}
