//! `info`: describes one package.

use std::collections::BTreeSet;

use anyhow::Result;
use olm_client::{
    OlmApi,
    packages::{self, Maintainer, RightScope},
};

use super::choose;
use crate::{
    cli::{Format, Global, given},
    ui,
};

#[derive(clap::Args)]
pub struct Info {
    package: String,
    /// Describe this channel's newest version
    #[arg(long)]
    channel: Option<String>,
    /// The catalog, as NAME or NAMESPACE/NAME
    #[arg(long)]
    catalog: Option<String>,
}

pub async fn info(global: &Global, args: Info) -> Result<()> {
    let session = global.session().await?;
    let listed = choose(global, &session, &args.package, given(&args.catalog)).await?;
    let info = session.info(&listed, given(&args.channel)).await?;

    for why in &info.partial {
        ui::warn(format!("partial: {why}"));
    }
    if ui::structured(global, &info)? {
        return Ok(());
    }
    if global.output == Some(Format::Name) {
        return ui::say(ui::line(&info.tile.name));
    }

    let mut text = facts(&info) + "\n";
    text += &ui::section("Deprecated", deprecations(&info));
    text += &ui::section("Channels", channels(&info));
    text += &ui::section("Provides", info.provides.iter().map(|api| &api.gvk));
    text += &ui::section("Requires", &info.requires);
    text += &ui::section("Cluster-wide rights", rights(&info, RightScope::Cluster));
    text += &ui::section("Rights in its namespaces", rights(&info, RightScope::Namespace));
    if ui::is_wide(global) {
        text += &ui::section("Maintainers", info.maintainers.iter().map(maintainer));
        text += &ui::section("Links", info.links.iter().map(|link| format!("{}: {}", link.name, link.url)));
        text += &format!("\n{}", info.description);
    }
    ui::prose(text.trim_end())
}

fn facts(info: &packages::Info) -> String {
    let tile = &info.tile;
    let catalog = match tile.api {
        OlmApi::V0 => tile.catalog_key().to_string(),
        OlmApi::V1 => format!("{} (ClusterCatalog)", tile.catalog),
    };

    let facts = [
        ("Name", &tile.name),
        ("Title", &tile.display_name),
        ("Version", &info.version),
        ("Channel", &info.channel),
        ("Provider", &tile.provider),
        ("Catalog", &catalog),
        ("Image", &info.image),
        ("Created", &info.created_at),
        ("Repository", &info.repository),
        ("Summary", &tile.summary),
        ("Install modes", &info.install_modes.join(", ")),
    ];

    let mut rows = Vec::new();
    for (label, value) in facts {
        if !value.is_empty() {
            rows.push(vec![format!("{label}:"), value.clone()]);
        }
    }
    ui::columns(rows)
}

fn maintainer(Maintainer { name, email }: &Maintainer) -> String {
    if email.is_empty() { name.clone() } else { format!("{name} <{email}>") }
}

/// The notices of the package, its channels and its bundles, by name. A bundle in several channels is named once.
fn deprecations(info: &packages::Info) -> Vec<String> {
    let mut notices = BTreeSet::from([(&info.tile.name, &info.tile.deprecated)]);

    for channel in &info.channels {
        notices.insert((&channel.name, &channel.deprecated));
        for bundle in &channel.entries {
            notices.insert((&bundle.entry.name, &bundle.deprecated));
        }
    }

    notices.retain(|(_, notice)| !notice.is_empty());
    notices.iter().map(|(name, notice)| format!("{name}: {notice}")).collect()
}

fn channels(info: &packages::Info) -> Vec<String> {
    let mut lines = Vec::new();

    for channel in &info.channels {
        let mark = if channel.name == info.tile.default_channel { " (default)" } else { "" };
        let versions: Vec<&str> = channel.entries.iter().map(|entry| entry.version.as_str()).collect();
        lines.push(format!("{}{mark}: {}", channel.name, versions.join(", ")));
    }
    lines
}

fn rights(info: &packages::Info, scope: RightScope) -> impl Iterator<Item = &String> {
    info.rights.iter().filter(move |right| right.scope == scope).map(|right| &right.text)
}
