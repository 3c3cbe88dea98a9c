//! `search` and `provides`, and choosing among the catalogs that have a package.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use olm_api::Key;
use olm_client::{
    Failure, OlmApi, Session,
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
    let all = session.offered(namespace, global.api()).await?;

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
    let packages = session.offered(global.viewpoint(&session), global.api()).await?;

    Ok(packages.iter().map(Listed::tile).collect())
}

/// How a table shows where a package is from.
struct Origins {
    /// The names that CatalogSources have in more than one namespace.
    ambiguous: BTreeSet<String>,
    has_cluster_catalogs: bool,
}

impl Origins {
    fn of(tiles: &[Tile]) -> Self {
        let sources: BTreeSet<Key> =
            tiles.iter().filter(|tile| tile.api == OlmApi::V0).map(Tile::catalog_key).collect();

        let mut names = BTreeSet::new();
        let repeated = sources.into_iter().map(|key| key.name).filter(|name| !names.insert(name.clone()));

        Self { ambiguous: repeated.collect(), has_cluster_catalogs: tiles.iter().any(|tile| tile.api == OlmApi::V1) }
    }

    fn catalog(&self, tile: &Tile) -> String {
        if self.ambiguous.contains(&tile.catalog) { tile.catalog_key().to_string() } else { tile.catalog.clone() }
    }

    fn api_column(&self) -> Column {
        if self.has_cluster_catalogs { Column::Plain("API") } else { Column::Wide("API") }
    }
}

/// With no words, it lists every package.
pub async fn search(global: &Global, words: &[String]) -> Result<()> {
    let all = tiles(global).await?;

    let mut matches: Vec<&Tile> = all.iter().filter(|tile| tile.rank(words).is_some()).collect();
    matches.sort_by_cached_key(|tile| tile.rank(words));

    let origins = Origins::of(&all);
    let columns = [
        Column::Name("NAME"),
        Column::Plain("VERSION"),
        Column::Plain("CATALOG"),
        origins.api_column(),
        Column::Wide("CHANNELS"),
        Column::Wide("PROVIDER"),
        Column::Plain("SUMMARY"),
    ];
    ui::table(global, &matches, columns, |tile| {
        [
            tile.name.clone(),
            tile.version.clone(),
            origins.catalog(tile),
            tile.api.to_string(),
            tile.channels.join(","),
            tile.provider.clone(),
            summary(global, tile),
        ]
    })?;

    if all.is_empty() {
        ui::note("No catalog offers a package here; `kubectl olm catalog list` shows the catalogs.");
    }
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
        return shortened(&summary);
    }
    summary
}

/// Cuts a summary after a whole word, unless its first word alone is too long.
fn shortened(summary: &str) -> String {
    let start = format!("{summary:.SUMMARY_WIDTH$}");

    match start.rsplit_once(' ') {
        Some((words, _)) => format!("{words}…"),
        None => format!("{start:.kept$}…", kept = SUMMARY_WIDTH - 1),
    }
}

/// A package that provides an API.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Provider<'a> {
    package: &'a str,
    catalog: &'a str,
    /// Empty for a ClusterCatalog.
    catalog_namespace: &'a str,
    api: &'a Api,
    #[serde(skip)]
    tile: &'a Tile,
}

pub async fn provides(global: &Global, wanted: &str) -> Result<()> {
    let all = tiles(global).await?;

    let mut providers = Vec::new();
    for tile in &all {
        for api in tile.provides.iter().filter(|api| api.is_called(wanted)) {
            providers.push(Provider {
                package: &tile.name,
                catalog: &tile.catalog,
                catalog_namespace: &tile.catalog_namespace,
                api,
                tile,
            });
        }
    }

    // As a JSON value, the keys are printed in alphabetical order.
    if !ui::structured(global, &olm_api::json::of(&providers))? {
        let origins = Origins::of(&all);
        let columns = [
            Column::Name("PACKAGE"),
            Column::Plain("KIND"),
            Column::Plain("GROUP"),
            Column::Plain("VERSION"),
            Column::Plain("CATALOG"),
            origins.api_column(),
        ];
        ui::table(global, &providers, columns, |&Provider { package, api, tile, .. }| {
            let catalog = origins.catalog(tile);
            [package, &api.gvk.kind, &api.gvk.group, &api.gvk.version, &catalog, tile.api.as_str()].map(String::from)
        })?;
    }

    if providers.is_empty() {
        let kinds = all.iter().flat_map(|tile| &tile.provides).map(|api| api.gvk.kind.as_str());
        let suggestion = olm_runtime::suggest(wanted, kinds);
        bail!(Failure::NotFound(format!("no package provides {wanted:?}{suggestion}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalog_is_shown_with_its_namespace_only_if_another_has_its_name() {
        let catalogs = [("olm", "main"), ("team", "main"), ("olm", "extras"), ("", "extras")];
        let tiles = catalogs.map(|(namespace, name)| Tile {
            api: OlmApi::of_catalog(&Key::new(namespace, name)),
            catalog: name.into(),
            catalog_namespace: namespace.into(),
            ..Tile::default()
        });

        let origins = Origins::of(&tiles);
        assert_eq!(tiles.each_ref().map(|tile| origins.catalog(tile)), ["olm/main", "team/main", "extras", "extras"]);
    }

    #[test]
    fn a_long_summary_ends_after_a_word() {
        assert_eq!(shortened(&"database ".repeat(9)), format!("{}…", "database ".repeat(7).trim_end()));
        assert_eq!(shortened(&"é".repeat(80)).chars().count(), SUMMARY_WIDTH);
    }
}
