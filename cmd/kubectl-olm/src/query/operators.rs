//! `list`, `history`, `why` and `status`: what is installed, and how it is doing.

use anyhow::{Result, ensure};
use olm_api::{InstallPlan, field, kind};
use olm_client::{
    Failure, Session,
    installed::{Installed, csv_stem},
};
use serde_json::json;

use crate::{
    catalog,
    cli::Global,
    explain,
    ui::{self, Column},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    All,
    Upgradable,
}

/// What is installed, with the newer versions on offer if the catalogs can be read.
pub async fn installed_with_upgrades(global: &Global, session: &Session) -> Result<Vec<Installed>> {
    let namespace = global.namespace();
    let (installs, offered) = tokio::join!(session.installed(namespace), session.packages(namespace));

    let mut installs = installs?;
    let offered = offered.unwrap_or_default();
    for install in &mut installs {
        install.find_newer_version(&offered);
    }
    Ok(installs)
}

pub async fn list(global: &Global, listing: Listing) -> Result<()> {
    let session = global.session().await?;
    let mut installs = installed_with_upgrades(global, &session).await?;

    if listing == Listing::Upgradable {
        installs.retain(|install| install.available.is_some() || install.pending.is_some());
    }
    if installs.is_empty() {
        ui::note(match listing {
            Listing::All => "No operator is installed.",
            Listing::Upgradable => "No operator has an upgrade.",
        });
    }
    show_installs(global, &installs)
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
        let mut status = field::text(&install.phase).to_owned();
        if install.is_ready() && install.pending.is_some() {
            status += ", upgrade awaits approval";
        }

        let cells = [
            install.namespace.as_str(),
            &install.package,
            field::text(&install.version),
            field::text(&install.channel),
            field::text(&install.catalog),
            field::text(&install.pin),
            if install.manual { "Manual" } else { "Automatic" },
            install.api.as_str(),
            &status,
            field::text(&install.available),
        ];
        cells.map(String::from)
    })
}

pub async fn history(global: &Global, package: Option<&str>) -> Result<()> {
    let session = global.session().await?;

    let mut plans: Vec<InstallPlan> = match package {
        Some(package) => plans_of(&session, &session.find(global.namespace(), package).await?).await?,
        None => session.list(&kind::INSTALL_PLAN, global.namespace(), "").await?,
    };
    plans.sort_by_key(|plan| (plan.metadata.creation_timestamp.clone(), plan.spec.generation));

    // The steps would be most of `-o json`.
    for plan in &mut plans {
        plan.status.plan.clear();
    }
    show_plans(global, &plans)
}

async fn plans_of(session: &Session, install: &Installed) -> Result<Vec<InstallPlan>> {
    let mut plans = session.list(&kind::INSTALL_PLAN, &install.namespace, "").await?;
    plans.retain(|plan| is_plan_of(plan, install));
    Ok(plans)
}

fn is_plan_of(plan: &InstallPlan, install: &Installed) -> bool {
    if let Some(subscription) = &install.subscription
        && plan.csvs_by_subscription().contains_key(&subscription.metadata.uid)
    {
        return true;
    }

    // Upstream's plans, and those of a bundle without a catalog, name no Subscription.
    let Some(csv) = &install.csv else { return false };
    plan.spec.cluster_service_version_names.iter().any(|name| csv_stem(name) == csv_stem(csv))
}

fn show_plans(global: &Global, plans: &[InstallPlan]) -> Result<()> {
    let columns = [
        Column::Plain("CREATED"),
        Column::Plain("NAMESPACE"),
        Column::Name("PLAN"),
        Column::Wide("APPROVAL"),
        Column::Plain("PHASE"),
        Column::Plain("INSTALLS"),
    ];

    ui::table(global, plans, columns, |plan| {
        let mut installs = plan.spec.cluster_service_version_names.join(", ");
        if let Some(rejected) = plan.rolled_back_csv() {
            installs += &format!(" (back from {rejected})");
        }

        let cells = [
            field::text(&plan.metadata.creation_timestamp),
            &plan.metadata.namespace,
            &plan.metadata.name,
            plan.spec.approval.as_str(),
            field::text(&plan.status.phase),
            &installs,
        ];
        cells.map(String::from)
    })
}

pub async fn why(global: &Global, package: &str) -> Result<()> {
    let session = global.session().await?;
    let mut install = session.find(global.namespace(), package).await?;

    let offered = session.packages(&install.namespace).await.unwrap_or_default();
    install.find_newer_version(&offered);

    if ui::structured(global, &install)? { Ok(()) } else { ui::say(explain::in_full(&install)) }
}

pub async fn status(global: &Global) -> Result<()> {
    let session = global.session().await?;
    let (catalogs, installs) =
        tokio::try_join!(session.catalogs(global.namespace()), installed_with_upgrades(global, &session))?;
    let unready_installs: Vec<&Installed> = installs.iter().filter(|install| !install.is_ready()).collect();

    if !ui::structured(global, &json!({"catalogs": catalogs, "operators": installs}))? {
        catalog::show(global, &catalogs)?;
        ui::say("")?;
        show_installs(global, &installs)?;

        for install in &unready_installs {
            ui::say(format!("\n{}", explain::in_full(install)))?;
        }
    }

    let unready = unready_installs.len() + catalogs.iter().filter(|catalog| !catalog.ready).count();
    let total = installs.len() + catalogs.len();
    ensure!(unready == 0, Failure::NotReady(format!("{unready} of {total} are not ready")));
    Ok(())
}
