//! `info`: describes one package, or a Helm `chart` that is in no catalog.

mod chart;

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};
use olm_api::Verification;
use olm_client::{
    OlmApi, Session,
    charts::{ChartInfo, Reference},
    install::{ChartOptions, Order},
    packages::{self, Maintainer, RightScope},
};

use super::choose;
use crate::{
    cli::{Format, Global, given},
    ui,
};

#[derive(clap::Args)]
pub struct Info {
    /// A package, or a Helm chart (oci://HOST/PATH/CHART)
    package: String,
    /// Describe this channel's newest version
    #[arg(long)]
    channel: Option<String>,
    /// The catalog, as NAME or NAMESPACE/NAME
    #[arg(long)]
    catalog: Option<String>,
    /// The URL of the Helm repository that has the chart
    #[arg(long, value_name = "URL", conflicts_with_all = ["channel", "catalog"])]
    repo: Option<String>,
    /// For a chart: a Secret of the namespace with the repository's login
    #[arg(long, value_name = "NAME")]
    repo_secret: Option<String>,
    /// For a chart: describe this version, or the newest in this range
    #[arg(long)]
    version: Option<String>,
    /// For a chart: print only its default values
    #[arg(long)]
    values: bool,
}

impl Info {
    fn order(&self, global: &Global) -> Order {
        Order {
            channel: given(&self.channel).map(String::from),
            version: given(&self.version).map(String::from),
            namespace: global.given_namespace(),
            chart: ChartOptions { secret_name: given(&self.repo_secret).map(String::from), ..ChartOptions::default() },
            ..Order::default()
        }
    }
}

/// A chart of this name that is installed straight from its repository.
async fn installed_chart(global: &Global, session: &Session, args: &Info) -> Result<Option<ChartInfo>> {
    let Ok(install) = session.find(global.namespace(), &args.package).await else { return Ok(None) };
    let Some(source) = install.extension.as_ref().and_then(|extension| extension.chart()) else { return Ok(None) };

    let mut order = args.order(global);
    if order.version.is_none() {
        return session.describe_installed_chart(&install).await;
    }

    order.namespace = Some(install.namespace.clone());
    order.chart.secret_name = order.chart.secret_name.or(source.secret_name.clone());

    let reference = Reference { repository: source.repository.clone(), name: source.name.clone(), version: None };
    session.describe_chart(&reference, &order).await.map(Some)
}

pub async fn info(global: &Global, args: Info) -> Result<()> {
    let session = global.session().await?;
    let order = args.order(global);

    if let Some(reference) = Reference::parse(&args.package, given(&args.repo))? {
        ensure!(args.channel.is_none() && args.catalog.is_none(), "a repository has no --channel and no --catalog");
        return chart::print(global, &session.describe_chart(&reference, &order).await?, args.values);
    }

    // What runs is the likelier meaning, if a catalog has a package of the same name too.
    if args.catalog.is_none()
        && args.channel.is_none()
        && let Some(info) = installed_chart(global, &session, &args).await?
    {
        return chart::print(global, &info, args.values);
    }

    let listed = choose(global, &session, &args.package, given(&args.catalog)).await?;
    ensure!(args.repo_secret.is_none(), "a package of a catalog takes no --repo-secret");

    if args.values || args.version.is_some() {
        let info = session.describe_listed_chart(&listed, &order).await?;
        let info = info.with_context(|| {
            format!("{} is a bundle, and only a Helm chart takes --values and --version", args.package)
        })?;
        return chart::print(global, &info, args.values);
    }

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

    let catalog_signature = signature(info.catalog_verification.as_ref());
    let bundle_signature =
        if info.refusal.is_some() { "refused".into() } else { signature(info.verification.as_ref()) };

    let facts = [
        ("Name", &tile.name),
        ("Title", &tile.display_name),
        ("Version", &info.version),
        ("Channel", &info.channel),
        ("Provider", &tile.provider),
        ("Catalog", &catalog),
        ("Catalog signature", &catalog_signature),
        ("Bundle signature", &bundle_signature),
        ("Image", &info.image),
        ("Created", &info.created_at),
        ("Repository", &info.repository),
        ("Summary", &tile.summary),
        ("Install modes", &info.install_modes.join(", ")),
    ];

    labelled(facts.map(|(label, value)| (label, value.as_str())))
}

/// It is empty if the daemon has no signature policy.
fn signature(verification: Option<&Verification>) -> String {
    verification.map(Verification::to_string).unwrap_or_default()
}

/// A row for each fact that is not empty.
fn labelled<'a>(facts: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let stated = facts.into_iter().filter(|(_, value)| !value.is_empty());

    ui::columns(stated.map(|(label, value)| vec![format!("{label}:"), value.into()]))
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
