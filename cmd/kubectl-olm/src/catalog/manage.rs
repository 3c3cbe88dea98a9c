//! `catalog add`, `list` and `remove`, for CatalogSources and ClusterCatalogs.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{Key, field};
use olm_client::{
    Check, Failure, OlmApi, Session,
    catalogs::{Addition, CatalogStatus, Health, NewCatalog, Setting, User},
};
use olm_registry::Reference;
use serde::Serialize;

use crate::{
    cli::Global,
    ui::{self, Column},
};

/// A new catalog's first attempts may fail, so a failure ends the wait only after this long.
const GRACE_PERIOD: Duration = Duration::from_secs(31);

#[derive(clap::Args)]
pub struct Add {
    /// The name that Subscriptions and --catalog know it by
    name: String,
    /// Such as quay.io/operatorhubio/catalog:latest
    image: Reference,
    /// The name that people see
    #[arg(long)]
    display_name: Option<String>,
    /// How often to look for a new image. The default is 10m
    #[arg(long)]
    poll_interval: Option<String>,
    /// Catalogs of higher priority are preferred. The default is 0
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i64>,
    /// A pull secret in the catalog's namespace, which for a ClusterCatalog is olm
    #[arg(long)]
    secret: Vec<String>,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

#[derive(clap::Args)]
pub struct Remove {
    /// The catalog, as NAME or NAMESPACE/NAME
    name: String,
    #[command(flatten)]
    dry_run: ui::DryRun,
}

/// Such as `catalog olm/main` or `ClusterCatalog main`.
fn title(catalog: &Key) -> String {
    match OlmApi::of_catalog(catalog) {
        OlmApi::V0 => format!("catalog {catalog}"),
        OlmApi::V1 => format!("ClusterCatalog {catalog}"),
    }
}

/// The catalogs that `-n` and `--api` leave.
async fn selected(global: &Global, session: &Session) -> Result<Vec<Health>> {
    if global.api() == Some(OlmApi::V1) {
        return session.cluster_catalogs().await;
    }

    let mut catalogs = session.catalogs(global.namespace()).await?;
    catalogs.retain(|catalog| global.api().is_none_or(|api| catalog.api == api));
    Ok(catalogs)
}

pub async fn list(global: &Global) -> Result<()> {
    let catalogs = selected(global, &global.session().await?).await?;

    if catalogs.is_empty() && !ui::wants_data(global) {
        ui::note("There is no catalog; `kubectl olm catalog add` adds one.");
    }
    show(global, &catalogs)
}

pub fn show(global: &Global, catalogs: &[Health]) -> Result<()> {
    let has_cluster_catalogs = catalogs.iter().any(|catalog| catalog.api == OlmApi::V1);
    let columns = [
        Column::Plain("NAMESPACE"),
        Column::Name("CATALOG"),
        Column::Plain("STATUS"),
        if has_cluster_catalogs { Column::Plain("API") } else { Column::Wide("API") },
        Column::Wide("PRIORITY"),
        Column::Wide("CREATED"),
        Column::Plain("SOURCE"),
        Column::Plain("MESSAGE"),
    ];

    ui::table(global, catalogs, columns, |catalog| {
        let is_brief = catalog.status == CatalogStatus::Ready && !ui::is_wide(global);
        let mut status = catalog.status.to_string();
        if catalog.verification.as_ref().is_some_and(|verification| verification.verified) {
            status += ",Verified";
        }

        let cells = [
            or_dash(&catalog.namespace),
            &catalog.name,
            &status,
            catalog.api.as_str(),
            &catalog.priority.to_string(),
            or_dash(field::text(&catalog.created)),
            or_dash(field::text(&catalog.source)),
            if is_brief { without_digest(&catalog.message) } else { &catalog.message },
        ];
        cells.map(String::from)
    })
}

/// An empty cell would shift the columns after it for a program that splits at spaces.
fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

/// A ready catalog's message ends with the digest of its image, which is too wide for a table.
fn without_digest(message: &str) -> &str {
    message.split_once(" from sha256:").map_or(message, |(summary, _digest)| summary)
}

/// Adding takes nothing away, so it asks no question.
pub async fn add(global: &Global, args: Add) -> Result<()> {
    let new = NewCatalog {
        name: args.name,
        api: global.api(),
        namespace: global.given_namespace(),
        image: args.image.to_string(),
        display_name: args.display_name.and_then(field::optional),
        poll_interval: args.poll_interval.and_then(field::optional),
        priority: args.priority,
        secrets: args.secret.into_iter().filter_map(field::optional).collect(),
    };

    // The manifest is the same whatever the cluster holds, so none is needed.
    if ui::wants_data(global) {
        return ui::manifests(global, &[new.manifest()?]);
    }

    let session = global.session().await?;
    let addition = session.plan_catalog(&new).await?;
    if args.dry_run.only_shows(global) {
        return ui::prose(describe(&addition, &new.image).trim_end());
    }

    let started = Instant::now();
    session.commit_catalog(&addition).await?;
    if !addition.is_new() {
        ui::note(describe(&addition, &new.image).trim_end());
    }

    let key = &addition.key;
    ui::leaves(format!("The {} exists; `kubectl olm catalog list` shows how it is doing.", title(key)));
    if session.timeout.is_zero() {
        return Ok(());
    }

    let health = session.wait(|| check_ready(&session, key, started)).await?;
    ui::done(ui::line(format!("{} is ready: {}", title(key), without_digest(&health.message))).trim_end_matches(':'));
    Ok(())
}

fn describe(addition: &Addition, image: &str) -> String {
    let title = title(&addition.key);
    let change = |Setting { name, from, to }: &Setting| {
        format!("{name}: {} → {}", from.as_deref().unwrap_or("none"), to.as_deref().unwrap_or("none"))
    };

    if addition.is_new() {
        format!("Adds {title}, from {image}.")
    } else if addition.settings.is_empty() {
        format!("The {title} exists, with these settings.")
    } else {
        ui::section(&format!("Changes {title}"), addition.settings.iter().map(change))
    }
}

async fn check_ready(session: &Session, key: &Key, started: Instant) -> Result<Check<Health>> {
    let health = session.catalog(key).await?.context("it has been deleted")?;

    let cause = match health.status {
        CatalogStatus::Ready | CatalogStatus::Stale => return Ok(Check::Done(health)),
        CatalogStatus::Unavailable => "its spec.availabilityMode is Unavailable",
        CatalogStatus::Blocked => &health.message,
        CatalogStatus::Failing if started.elapsed() >= GRACE_PERIOD => &health.message,
        CatalogStatus::Failing | CatalogStatus::Loading => {
            let awaited = format!("{}: {}", title(key), health.message);
            return Ok(Check::WaitingFor(awaited.trim_end_matches([':', ' ']).into()));
        }
    };
    bail!(Failure::NotReady(format!("{cause}\n{}", ui::state())))
}

/// What `catalog remove -o json` prints.
#[derive(Serialize)]
struct Removal<'a> {
    api: OlmApi,
    namespace: &'a str,
    name: &'a str,
    /// The operators that came from it.
    operators: &'a [User],
}

pub async fn remove(global: &Global, args: Remove) -> Result<()> {
    let session = global.session().await?;
    let mut catalogs = selected(global, &session).await?;

    // The global catalogs serve that namespace too, but whoever gives -n does not mean them.
    if let Some(namespace) = global.given_namespace() {
        catalogs.retain(|catalog| catalog.namespace == namespace);
    }

    let catalog = only_named(&catalogs, &args.name)?;
    let key = catalog.key();
    ensure!(catalog.removable, "{} serves every namespace, and only a cluster admin can remove it", title(&key));

    let users = session.catalog_users(&key).await?;
    let removal = Removal { api: catalog.api, namespace: &key.namespace, name: &key.name, operators: &users };
    let proposal =
        ui::Proposal { summary: describe_removal(&key, &users), question: "Remove?", data: ui::Data::report(&removal) };
    if ui::propose(global, args.dry_run, proposal).await? == ui::Decision::OnlyShown {
        return Ok(());
    }

    session.remove_catalog(&key).await?;
    ui::done(format!("{} is removed", title(&key)));
    Ok(())
}

fn describe_removal(catalog: &Key, users: &[User]) -> String {
    let consequence = match users.len() {
        0 => return format!("Removes {}. No installed operator came from it.", title(catalog)),
        1 => "1 operator came from it, which keeps running but gets no more upgrades from it".into(),
        count => format!("{count} operators came from it, which keep running but get no more upgrades from it"),
    };

    let operators = users.iter().map(|user| format!("{} in {}", user.package, user.namespace));
    format!("Removes {}.\n{}", title(catalog), ui::section(&consequence, operators))
}

/// `name` is `NAME` or `NAMESPACE/NAME`.
fn only_named<'a>(catalogs: &'a [Health], name: &str) -> Result<&'a Health, Failure> {
    let is_named = |catalog: &&Health| catalog.name == name || catalog.key().to_string() == name;
    let named: Vec<&Health> = catalogs.iter().filter(is_named).collect();

    match named[..] {
        [only] => Ok(only),
        [] => {
            let suggestion = olm_runtime::suggest(name, catalogs.iter().map(|catalog| catalog.name.as_str()));
            Err(Failure::NotFound(format!("there is no catalog {name:?}{suggestion}")))
        }
        _ => {
            let flag = |catalog: &&Health| match catalog.api {
                OlmApi::V0 => format!("-n {}", catalog.namespace),
                OlmApi::V1 => "--api v1".into(),
            };
            let flags: Vec<String> = named.iter().map(flag).collect();
            Err(Failure::Undecided(format!("several catalogs are named {name}; give one of: {}", flags.join(", "))))
        }
    }
}
