//! `list`, `history`, `why` and `status`: what is installed, and how it is doing.

use anyhow::{Result, bail, ensure};
use olm_api::field;
use olm_client::{
    Failure, Session,
    catalogs::CatalogStatus,
    daemon::Problem,
    installed::{Installed, csv_version, history::Entry, summarize_hold},
};
use serde_json::json;

use crate::{
    catalog,
    cli::Global,
    explain, holds,
    ui::{self, Column},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    All,
    Upgradable,
}

/// What is installed through the API that was asked for, with the newer versions on offer.
pub async fn installed_with_upgrades(global: &Global, session: &Session) -> Result<Vec<Installed>> {
    let mut installs = session.installed_with_upgrades(global.namespace()).await?;

    installs.retain(|install| global.api().is_none_or(|api| install.api == api));
    Ok(installs)
}

pub async fn list(global: &Global, listing: Listing) -> Result<()> {
    let session = global.session().await?;
    let mut installs = installed_with_upgrades(global, &session).await?;

    let unchecked: Vec<&Installed> =
        installs.iter().filter(|install| install.why_available_is_unknown.is_some()).collect();
    let is_complete = unchecked.is_empty();
    if let Some(first) = unchecked.first() {
        let packages = ui::list(unchecked.iter().map(|install| &install.package));
        let why = field::text(&first.why_available_is_unknown);
        ui::note(ui::line(format!("Newer versions of {packages} could not be looked up: {why}.")));
    }

    if listing == Listing::Upgradable {
        installs.retain(|install| install.available.is_some() || install.pending.is_some() || install.hold.is_some());
    }
    show_installs(global, &installs)?;
    if !ui::wants_data(global) {
        holds::note_freeze(&session).await?;
    }

    let shows_rejection =
        |install: &Installed| install.available.is_none() && install.rejected_upgrades().next().is_some();
    if !ui::wants_data(global) && installs.iter().any(shows_rejection) {
        ui::note("`kubectl olm upgrade PACKAGE --retry` tries a rejected version again.");
    }
    if installs.is_empty() {
        ui::note(match listing {
            Listing::All => "No operator is installed.",
            Listing::Upgradable if is_complete => "No operator has an upgrade.",
            Listing::Upgradable => "No upgrade is known.",
        });
    }

    // Someone who sees their operators needs no reminder of their rights.
    if installs.is_empty()
        && let Some(caveat) = session.out_of_sight(global.namespace()).await?
    {
        ui::note(caveat);
    }
    Ok(())
}

/// The newer version that can be had and what holds it, or else those that are rejected.
fn availability(install: &Installed) -> String {
    if let Some(hold) = &install.hold {
        let held = &hold.bundle.version;
        let summary = summarize_hold(hold);

        return match &install.available {
            Some(newest) if newest != held => format!("{newest} ({held} is {summary})"),
            _ => format!("{held} ({summary})"),
        };
    }
    if let Some(available) = &install.available {
        return available.clone();
    }

    let versions: Vec<&str> = install.rejected_upgrades().map(|name| csv_version(name).unwrap_or(name)).collect();

    if versions.is_empty() { String::new() } else { format!("none ({} rejected)", versions.join(", ")) }
}

fn show_installs(global: &Global, installs: &[Installed]) -> Result<()> {
    let columns = [
        Column::Plain("NAMESPACE"),
        Column::Name("PACKAGE"),
        Column::Plain("VERSION"),
        Column::Plain("CHANNEL"),
        Column::Wide("CATALOG"),
        Column::Wide("PIN"),
        Column::Wide("APPROVAL"),
        Column::Wide("API"),
        Column::Plain("STATUS"),
        Column::Plain("AVAILABLE"),
    ];

    ui::table(global, installs, columns, |install| {
        let mut status = install.status.to_string();
        if install.redirect.is_some() {
            status += ", redirected";
        } else if install.is_ready() && install.pending.is_some() {
            status += ", upgrade awaits approval";
        } else if install.is_ready() && install.refusal.is_some() {
            status += ", rollback refused";
        } else if install.is_ready() && install.awaits_signature() {
            status += ", upgrade refused";
        }
        if install.suspended {
            status += ", suspended";
        }

        let cells = [
            install.namespace.as_str(),
            &install.package,
            field::text(&install.version),
            field::text(&install.channel),
            install.chart.as_ref().map_or(field::text(&install.catalog), |chart| &chart.repository),
            field::text(&install.pin),
            if install.manual { "Manual" } else { "Automatic" },
            install.api.as_str(),
            &status,
            &availability(install),
        ];
        cells.map(String::from)
    })
}

pub async fn history(global: &Global, package: Option<&str>) -> Result<()> {
    let session = global.session().await?;

    let mut entries = match package {
        Some(package) => {
            session.history(&session.find_through(global.api(), global.namespace(), package).await?).await?
        }
        None => session.histories(global.namespace()).await?,
    };
    entries.retain(|entry| global.api().is_none_or(|api| entry.api == api));

    if entries.is_empty() {
        ui::note("No install or upgrade is on record.");
    }
    show_history(global, &entries)
}

fn show_history(global: &Global, entries: &[Entry]) -> Result<()> {
    let columns = [
        Column::Plain("CREATED"),
        Column::Plain("NAMESPACE"),
        Column::Name("NAME"),
        Column::Wide("API"),
        Column::Wide("APPROVAL"),
        Column::Plain("OUTCOME"),
        Column::Plain("BY"),
        Column::Plain("INSTALLS"),
    ];

    ui::table(global, entries, columns, |entry| {
        let mut installs = entry.bundles.join(", ");
        if let Some(rejected) = &entry.back_from {
            installs += &format!(" (back from {rejected})");
        }

        let cells = [
            entry.created.as_str(),
            &entry.namespace,
            &entry.name,
            entry.api.as_str(),
            field::text(&entry.approval),
            &entry.outcome,
            entry.approved_by.as_deref().unwrap_or("-"),
            &installs,
        ];
        cells.map(String::from)
    })
}

pub async fn why(global: &Global, package: &str) -> Result<()> {
    let session = global.session().await?;
    let mut install = session.find_through(global.api(), global.namespace(), package).await?;

    let namespace = install.namespace.clone();
    session.find_newer_versions(&namespace, std::slice::from_mut(&mut install)).await;
    session.find_redirects(&namespace, std::slice::from_mut(&mut install)).await?;

    if ui::structured(global, &install)? {
        return Ok(());
    }

    ui::prose(explain::in_full(&install))?;
    if install.hold.is_none() {
        holds::note_freeze(&session).await?;
    }
    Ok(())
}

pub async fn status(global: &Global) -> Result<()> {
    let session = global.session().await?;
    let (daemon_problem, catalogs, mut installs) = tokio::try_join!(
        session.daemon_problem(),
        session.catalogs(global.namespace()),
        installed_with_upgrades(global, &session),
    )?;
    session.find_redirects(global.namespace(), &mut installs).await?;
    let unready_installs: Vec<&Installed> = installs.iter().filter(|install| !install.is_ready()).collect();

    if !ui::structured(global, &json!({"daemon": daemon_problem, "catalogs": catalogs, "operators": installs}))? {
        catalog::show(global, &catalogs)?;
        ui::say("")?;
        show_installs(global, &installs)?;
        holds::note_freeze(&session).await?;

        for install in installs.iter().filter(|install| !install.is_ready() || install.redirect.is_some()) {
            ui::prose(format!("\n{}", explain::in_full(install)))?;
        }
    }

    // While the daemon cannot work, the statuses above may be out of date, so this matters most.
    if let Some(Problem { cause, hint, .. }) = daemon_problem {
        bail!(Failure::NotReady(format!("{cause}\nHint: {hint}")));
    }

    // A catalog that its spec has turned off is as it was asked to be.
    let unready_catalogs =
        catalogs.iter().filter(|catalog| !catalog.ready && catalog.status != CatalogStatus::Unavailable);
    let unready = unready_installs.len() + unready_catalogs.count();
    let total = installs.len() + catalogs.len();
    let verb = if unready == 1 { "is" } else { "are" };
    ensure!(unready == 0, Failure::NotReady(format!("{unready} of {total} {verb} not ready")));
    Ok(())
}
