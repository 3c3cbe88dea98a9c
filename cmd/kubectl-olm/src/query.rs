//! The commands that only look.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use olm_api::{InstallPlan, Json, field, kind};
use olm_client::{
    Failure, Session,
    installed::Installed,
    packages::{self, Listed, Tile},
};
use serde_json::json;

use crate::{cli::Global, ui};

#[derive(clap::Args)]
pub struct Info {
    package: String,
    /// Describe this channel's newest version
    #[arg(long, default_value = "", hide_default_value = true)]
    channel: String,
    /// The catalog, as NAME or NAMESPACE/NAME
    #[arg(long, default_value = "", hide_default_value = true)]
    catalog: String,
}

/// The one offer of a package. Where there are several, the user chooses.
pub async fn choose(global: &Global, session: &Session, package: &str, catalog: &str) -> Result<Listed> {
    let all = session
        .packages(if catalog.is_empty() || !global.namespace().is_empty() { global.viewpoint(session) } else { "" })
        .await?;
    let offers = packages::offers(&all, package, catalog)?;
    if let [only] = offers[..] {
        return Ok(only.clone());
    }
    let names: Vec<_> = offers.iter().map(|it| it.catalog().to_string()).collect();
    let listed =
        offers.iter().enumerate().map(|(index, it)| format!("{}) {} ({})", index + 1, it.catalog(), it.tile().version));
    let answer = if global.yes {
        None
    } else {
        ui::ask(&format!("{}Which one?", ui::section(&format!("Several catalogs have {package}"), listed))).await?
    };
    let chosen = answer.and_then(|it| offers.get(it.parse::<usize>().ok()?.checked_sub(1)?));
    Ok((*chosen.ok_or_else(|| {
        Failure::Undecided(format!("several catalogs have {package}; give --catalog one of: {}", names.join(", ")))
    })?)
    .clone())
}

fn show_tiles(global: &Global, tiles: &[Tile]) -> Result<()> {
    ui::table(global, tiles, ["*NAME", "VERSION", "CATALOG", "+CHANNELS", "+PROVIDER", "SUMMARY"], |it| {
        let summary = ui::line(if it.summary.is_empty() { &it.display_name } else { &it.summary });
        let summary = format!("{}{summary}", if it.deprecated.is_empty() { "" } else { "(deprecated) " });
        let summary =
            if global.output.is_none() && summary.chars().count() > 70 { format!("{summary:.69}…") } else { summary };
        [it.name.clone(), it.version.clone(), it.catalog.clone(), it.channels.join(","), it.provider.clone(), summary]
    })
}

async fn tiles(global: &Global) -> Result<Vec<Tile>> {
    let session = global.session().await?;
    Ok(session.packages(global.viewpoint(&session)).await?.iter().map(Listed::tile).collect())
}

pub async fn search(global: &Global, words: &[String]) -> Result<()> {
    let (mut found, others): (Vec<_>, Vec<_>) =
        tiles(global).await?.into_iter().partition(|it| it.rank(words).is_some());
    found.sort_by_cached_key(|it| it.rank(words));
    show_tiles(global, &found)?;
    let near = || olm_runtime::suggest(&words.join("-"), others.iter().map(|it| it.name.as_str()));
    ensure!(
        !found.is_empty() || words.is_empty(),
        Failure::NotFound(format!("no package matches {:?}{}", words.join(" "), near()))
    );
    Ok(())
}

pub async fn provides(global: &Global, wanted: &str) -> Result<()> {
    let (all, mut found) = (tiles(global).await?, Vec::new());
    for (tile, api) in all.iter().flat_map(|tile| tile.provides.iter().map(move |api| (tile, api))) {
        let names = [
            &api.gvk.kind,
            &api.name,
            &api.gvk.group,
            &format!("{}.{}", api.gvk.kind, api.gvk.group),
            api.name.split('.').next().unwrap_or_default(),
        ]
        .map(|it: &str| it.eq_ignore_ascii_case(wanted));
        found.extend(names.contains(&true).then(|| json!({"package": tile.name, "catalog": tile.catalog, "api": api})));
    }
    let fields = ["/package", "/api/kind", "/api/group", "/api/version", "/catalog"];
    ui::table(global, &found, ["*PACKAGE", "KIND", "GROUP", "VERSION", "CATALOG"], |it| {
        fields.map(|field| it.text(field).into())
    })?;
    let near = || olm_runtime::suggest(wanted, all.iter().flat_map(|it| &it.provides).map(|it| it.gvk.kind.as_str()));
    ensure!(!found.is_empty(), Failure::NotFound(format!("no package provides {wanted:?}{}", near())));
    Ok(())
}

pub async fn info(global: &Global, args: Info) -> Result<()> {
    let session = global.session().await?;
    let it = session.info(&choose(global, &session, &args.package, &args.catalog).await?, &args.channel).await?;
    it.partial.iter().for_each(|why| ui::warn(format!("partial: {why}")));
    if ui::structured(global, &it)? {
        return Ok(());
    }
    let tile = &it.tile;
    let facts = [
        ("Name", &tile.name),
        ("Title", &tile.display_name),
        ("Version", &it.version),
        ("Channel", &it.channel),
        ("Provider", &tile.provider),
        ("Catalog", &format!("{}/{}", tile.catalog_namespace, tile.catalog)),
        ("Summary", &tile.summary),
        ("Install modes", &it.install_modes.join(", ")),
    ];
    let channels = it.channels.iter().map(|channel| {
        let versions: Vec<_> = channel.entries.iter().map(|it| it.version.as_str()).collect();
        format!(
            "{}{}: {}",
            channel.name,
            if channel.name == tile.default_channel { " (default)" } else { "" },
            versions.join(", ")
        )
    });
    let notices = it.channels.iter().flat_map(|it| {
        it.entries.iter().map(|it| (&it.entry.name, &it.deprecated)).chain([(&it.name, &it.deprecated)])
    });
    let notices: BTreeSet<_> =
        notices.chain([(&tile.name, &tile.deprecated)]).filter(|(_, text)| !text.is_empty()).collect();
    let rights = |scope: &'static str| it.rights.iter().filter(move |it| it.scope == scope).map(|it| &it.text);
    let parts = [
        ui::columns(
            facts
                .iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(name, text)| vec![format!("{name}:"), text.to_string()]),
        ) + "\n",
        ui::section("Deprecated", notices.iter().map(|(name, text)| format!("{name}: {text}"))),
        ui::section("Channels", channels),
        ui::section("Provides", it.provides.iter().map(|it| &it.gvk)),
        ui::section("Requires", &it.requires),
        ui::section("Cluster-wide rights", rights("cluster")),
        ui::section("Rights in its namespaces", rights("namespace")),
        if global.output.is_some() { format!("\n{}", it.description) } else { String::new() },
    ];
    ui::say(parts.concat().trim_end())
}

pub async fn installed(global: &Global, session: &Session) -> Result<Vec<Installed>> {
    let (all, offered) = tokio::join!(session.installed(global.namespace()), session.packages(global.namespace()));
    let (mut all, offered) = (all?, offered.unwrap_or_default());
    all.iter_mut().for_each(|it| it.compare(&offered));
    Ok(all)
}

fn show_installed(global: &Global, all: &[Installed]) -> Result<()> {
    ui::table(
        global,
        all,
        ["NAMESPACE", "*PACKAGE", "VERSION", "CHANNEL", "+CATALOG", "+PIN", "+APPROVAL", "+API", "STATUS", "AVAILABLE"],
        |it| {
            let status = format!(
                "{}{}",
                it.phase,
                if it.pending.is_some() && it.ready { ", upgrade awaits approval" } else { "" }
            );
            let approval = if it.manual { "Manual" } else { "Automatic" };
            [
                &it.namespace,
                &it.package,
                &it.version,
                &it.channel,
                &it.catalog,
                &it.pin,
                approval,
                it.api,
                &status,
                &it.available,
            ]
            .map(String::from)
        },
    )
}

pub async fn list(global: &Global, upgradable: bool) -> Result<()> {
    let mut all = installed(global, &global.session().await?).await?;
    all.retain(|it| !upgradable || !it.available.is_empty() || it.pending.is_some());
    if all.is_empty() {
        ui::note(if upgradable { "No operator has an upgrade." } else { "No operator is installed." });
    }
    show_installed(global, &all)
}

pub async fn history(global: &Global, package: Option<String>) -> Result<()> {
    let session = global.session().await?;
    let only = match &package {
        Some(package) => Some(session.find(global.namespace(), package).await?),
        None => None,
    };
    let mut plans: Vec<InstallPlan> =
        session.all(&kind::INSTALL_PLAN, only.as_ref().map_or(global.namespace(), |it| &it.namespace), "").await?;
    let is_for = |plan: &InstallPlan, it: &Installed| {
        let uid = it.subscription.as_ref().map_or("", |it| &it.metadata.uid);
        plan.csvs_by_subscription().contains_key(uid)
            || plan
                .spec
                .cluster_service_version_names
                .iter()
                .any(|name| name.split(".v").next() == it.csv.split(".v").next())
    };
    plans.retain(|plan| only.as_ref().is_none_or(|it| is_for(plan, it)));
    plans.sort_by_key(|it| (it.metadata.creation_timestamp.clone(), it.spec.generation));
    plans.iter_mut().for_each(|it| it.status.plan.clear());
    ui::table(global, &plans, ["CREATED", "NAMESPACE", "*PLAN", "+APPROVAL", "PHASE", "INSTALLS"], |it| {
        let back = it.rolled_back_csv().map(|from| format!(" (back from {from})")).unwrap_or_default();
        let what = it.spec.cluster_service_version_names.join(", ") + &back;
        [
            field::text(&it.metadata.creation_timestamp),
            &it.metadata.namespace,
            &it.metadata.name,
            it.spec.approval.as_str(),
            field::text(&it.status.phase),
            &what,
        ]
        .map(String::from)
    })
}

pub fn explain(it: &Installed) -> String {
    let state = format!(
        "{} {} in {} is {}",
        it.package,
        it.version,
        it.namespace,
        if it.ready { "running" } else { "not ready" }
    );
    let upgrade = match &it.pending {
        Some(pending) => {
            format!("{} awaits approval; run `kubectl olm approve {}`", pending.csvs.join(", "), it.package)
        }
        None if !it.held.is_empty() => it.held.clone(),
        None if !it.ready => String::new(),
        None if it.subscription.is_none() && it.extension.is_none() => {
            "it has no Subscription, so nothing upgrades it".into()
        }
        None if it.extension.is_some() => "it follows its ClusterCatalogs, within its pin".into(),
        None if it.available.is_empty() => "it is the newest version that it may have".into(),
        None => format!(
            "the channel has {}, but no upgrade edge from here that the other operators of the namespace allow",
            it.available
        ),
    };
    let lines = [("Cause", &it.cause), ("Hint", &it.hint), ("Upgrade", &upgrade)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty());
    lines.fold(ui::line(state), |all, (label, text)| format!("{all}\n  {label}: {}", ui::line(text)))
}

pub async fn why(global: &Global, package: &str) -> Result<()> {
    let session = global.session().await?;
    let mut it = session.find(global.namespace(), package).await?;
    it.compare(&session.packages(&it.namespace).await.unwrap_or_default());
    if ui::structured(global, &it)? { Ok(()) } else { ui::say(explain(&it)) }
}

pub async fn status(global: &Global) -> Result<()> {
    let session = global.session().await?;
    let (catalogs, all) = tokio::try_join!(session.catalogs(global.namespace()), installed(global, &session))?;
    if !ui::structured(global, &json!({"catalogs": catalogs, "operators": all}))? {
        crate::catalog::show(global, &catalogs)?;
        ui::say("")?;
        show_installed(global, &all)?;
        all.iter().filter(|it| !it.ready).try_for_each(|it| ui::say(format!("\n{}", explain(it))))?;
    }
    let unwell = catalogs.iter().filter(|it| !it.ready).count() + all.iter().filter(|it| !it.ready).count();
    ensure!(unwell == 0, Failure::NotReady(format!("{unwell} of {} are not ready", catalogs.len() + all.len())));
    Ok(())
}
