//! `search` and `provides`, and choosing among the catalogs that have a package.

use anyhow::{Result, bail};
use olm_client::{
    Failure, Session,
    packages::{self, Api, Listed, Tile},
};
use serde::Serialize;

use crate::{
    cli::Global,
    ui::{self, Column},
};

/// The most characters of a summary, unless the output is wide.
const SUMMARY_WIDTH: usize = 70;

/// The one offer of a package. Where there are several, the user chooses.
pub async fn choose(global: &Global, session: &Session, package: &str, catalog: Option<&str>) -> Result<Listed> {
    // A catalog that is named may be in any namespace, unless one is given too.
    let namespace = if catalog.is_some() && global.namespace().is_empty() { "" } else { global.viewpoint(session) };
    let all = session.packages(namespace).await?;

    let offers = packages::offers(&all, package, catalog)?;
    if let [only] = offers[..] {
        return Ok(only.clone());
    }
    if !global.yes
        && let Some(chosen) = ask_which(package, &offers).await?
    {
        return Ok(chosen.clone());
    }

    let catalogs: Vec<String> = offers.iter().map(|listed| listed.catalog().to_string()).collect();
    bail!(Failure::Undecided(format!(
        "several catalogs have {package}; give --catalog one of: {}",
        catalogs.join(", ")
    )))
}

async fn ask_which<'a>(package: &str, offers: &[&'a Listed]) -> Result<Option<&'a Listed>> {
    let mut choices = Vec::new();
    for (index, listed) in offers.iter().enumerate() {
        choices.push(format!("{}) {} ({})", index + 1, listed.catalog(), listed.tile().version));
    }

    let menu = ui::section(&format!("Several catalogs have {package}"), choices);
    let Some(answer) = ui::ask(&format!("{menu}Which one?")).await? else { return Ok(None) };

    match answer.parse::<usize>() {
        Ok(number @ 1..) => Ok(offers.get(number - 1).copied()),
        _ => Ok(None),
    }
}

async fn tiles(global: &Global) -> Result<Vec<Tile>> {
    let session = global.session().await?;
    let packages = session.packages(global.viewpoint(&session)).await?;

    Ok(packages.iter().map(Listed::tile).collect())
}

/// With no words, it lists every package.
pub async fn search(global: &Global, words: &[String]) -> Result<()> {
    let all = tiles(global).await?;

    let mut matches: Vec<&Tile> = all.iter().filter(|tile| tile.rank(words).is_some()).collect();
    matches.sort_by_cached_key(|tile| tile.rank(words));

    let columns = [
        Column::Name("NAME"),
        Column::Plain("VERSION"),
        Column::Plain("CATALOG"),
        Column::Wide("CHANNELS"),
        Column::Wide("PROVIDER"),
        Column::Plain("SUMMARY"),
    ];
    ui::table(global, &matches, columns, |tile| {
        let channels = tile.channels.join(",");
        [&tile.name, &tile.version, &tile.catalog, &channels, &tile.provider, &summary(global, tile)].map(String::from)
    })?;

    if matches.is_empty() && !words.is_empty() {
        let suggestion = olm_runtime::suggest(&words.join("-"), all.iter().map(|tile| tile.name.as_str()));
        bail!(Failure::NotFound(format!("no package matches {:?}{suggestion}", words.join(" "))));
    }
    Ok(())
}

fn summary(global: &Global, tile: &Tile) -> String {
    let mut summary = ui::line(if tile.summary.is_empty() { &tile.display_name } else { &tile.summary });
    if !tile.deprecated.is_empty() {
        summary.insert_str(0, "(deprecated) ");
    }

    if global.output.is_none() && summary.chars().count() > SUMMARY_WIDTH {
        return format!("{summary:.kept$}…", kept = SUMMARY_WIDTH - 1);
    }
    summary
}

/// A package that provides an API.
#[derive(Serialize)]
struct Provider<'a> {
    package: &'a str,
    catalog: &'a str,
    api: &'a Api,
}

pub async fn provides(global: &Global, wanted: &str) -> Result<()> {
    let all = tiles(global).await?;

    let mut providers = Vec::new();
    for tile in &all {
        for api in tile.provides.iter().filter(|api| api.is_called(wanted)) {
            providers.push(Provider { package: &tile.name, catalog: &tile.catalog, api });
        }
    }

    // As a JSON value, the keys are printed in alphabetical order.
    if !ui::structured(global, &olm_api::json::of(&providers))? {
        let columns = [
            Column::Name("PACKAGE"),
            Column::Plain("KIND"),
            Column::Plain("GROUP"),
            Column::Plain("VERSION"),
            Column::Plain("CATALOG"),
        ];
        ui::table(global, &providers, columns, |&Provider { package, catalog, api }| {
            [package, &api.gvk.kind, &api.gvk.group, &api.gvk.version, catalog].map(String::from)
        })?;
    }

    if providers.is_empty() {
        let kinds = all.iter().flat_map(|tile| &tile.provides).map(|api| api.gvk.kind.as_str());
        let suggestion = olm_runtime::suggest(wanted, kinds);
        bail!(Failure::NotFound(format!("no package provides {wanted:?}{suggestion}")));
    }
    Ok(())
}
