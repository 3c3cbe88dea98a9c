//! `catalog`: a cluster's catalogs, and the commands that make one.

pub mod authoring;

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use olm_api::{Key, field};
use olm_client::{
    Check, Failure, GLOBAL_NAMESPACE, Session,
    catalogs::{Health, NewCatalog},
    installed::Installed,
};
use olm_registry::Reference;

use crate::{
    bundle,
    cli::{Format, Global},
    images::Registries,
    ui::{self, Column, Encoding},
};

/// A new catalog's first attempts may fail, so its message ends the wait only after this long.
const GRACE_PERIOD: Duration = Duration::from_secs(31);

#[derive(clap::Args)]
pub struct Add {
    name: String,
    image: Reference,
    #[arg(long)]
    display_name: Option<String>,
    /// How often to look for a new image
    #[arg(long, default_value = "10m")]
    poll_interval: String,
    /// Dependencies come from catalogs of higher priority first
    #[arg(long, default_value = "0", allow_negative_numbers = true)]
    priority: i64,
    /// A pull secret in the catalog's namespace
    #[arg(long)]
    secret: Vec<String>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a catalog for all namespaces, or with -n for one; with --output, only print it
    Add(Add),
    /// List the cluster's catalogs
    List,
    /// Remove a catalog; its operators keep running
    Remove { name: String },
    /// Print a package's olm.package document
    Init(authoring::Init),
    /// Print catalogs, bundles or templates as one file-based catalog
    Render(authoring::Render),
    /// Report every problem of a catalog
    Validate(authoring::Sources),
    /// Print the upgrade graph as Mermaid
    Graph(authoring::Graph),
    /// Serve a catalog over gRPC
    Serve(authoring::Serve),
    /// Make a catalog's image, with no container engine
    Build(authoring::Build),
    /// Push an image that was built here
    Push { image: Reference },
}

pub fn show(global: &Global, catalogs: &[Health]) -> Result<()> {
    let columns = [
        Column::Plain("NAMESPACE"),
        Column::Name("CATALOG"),
        Column::Plain("STATE"),
        Column::Wide("API"),
        Column::Wide("CREATED"),
        Column::Plain("SOURCE"),
        Column::Plain("MESSAGE"),
    ];

    ui::table(global, catalogs, columns, |catalog| {
        let is_brief = catalog.ready && global.output.is_none();
        let cells = [
            catalog.namespace.as_str(),
            &catalog.name,
            field::text(&catalog.state),
            catalog.api.as_str(),
            field::text(&catalog.created),
            field::text(&catalog.source),
            if is_brief { without_digest(&catalog.message) } else { &catalog.message },
        ];
        cells.map(String::from)
    })
}

/// A ready catalog's message ends with the digest of its image, which is too wide for a table.
fn without_digest(message: &str) -> &str {
    message.split_once(" from sha256:").map_or(message, |(summary, _digest)| summary)
}

async fn add(global: &Global, args: Add) -> Result<()> {
    let new = NewCatalog {
        name: args.name,
        namespace: global.given_namespace(),
        image: args.image.to_string(),
        display_name: args.display_name.and_then(field::optional),
        poll_interval: field::optional(args.poll_interval),
        priority: args.priority,
        secrets: args.secret,
    };
    if global.output.is_some() {
        return ui::manifests(global, &[new.manifest()?]);
    }

    let session = global.session().await?;
    let started = Instant::now();
    let key = session.add_catalog(&new).await?;

    ui::leaves(format!("Catalog {key} was added; `kubectl olm catalog list` shows how it is doing."));
    if session.timeout.is_zero() {
        return Ok(());
    }

    let health = session.wait(|| check_ready(&session, &key, started)).await?;
    ui::done(ui::line(format!("catalog {key} is ready: {}", health.message)).trim_end_matches(':'));
    Ok(())
}

async fn check_ready(session: &Session, key: &Key, started: Instant) -> Result<Check<Health>> {
    let catalogs = session.catalogs(&key.namespace).await?;
    let health = catalogs.into_iter().find(|catalog| catalog.name == key.name).context("it has been deleted")?;

    if health.ready {
        return Ok(Check::Done(health));
    }
    if !health.message.is_empty() && started.elapsed() >= GRACE_PERIOD {
        bail!(Failure::NotReady(format!("{}\n{}", health.message, ui::state())));
    }
    Ok(Check::WaitingFor(format!("catalog {key}: {}", health.message)))
}

async fn remove(global: &Global, name: &str) -> Result<()> {
    let session = global.session().await?;
    let key = only_named(&session.catalogs(global.namespace()).await?, name)?;

    let mut users = session.installed("").await?;
    users
        .retain(|install| install.subscription.as_ref().is_some_and(|subscription| subscription.spec.catalog() == key));

    if !users.is_empty() {
        let warning = ui::section("These keep running, but get no more upgrades", users.iter().map(Installed::key));
        ui::note(warning.trim_end());
        ui::confirm(global, "Remove?").await?;
    }

    session.remove_catalog(&key).await?;
    ui::done(format!("catalog {key} is removed"));
    Ok(())
}

fn only_named(catalogs: &[Health], name: &str) -> Result<Key, Failure> {
    let named: Vec<&Health> = catalogs.iter().filter(|catalog| catalog.name == name).collect();

    match named[..] {
        [only] => Ok(Key::new(&only.namespace, name)),
        [] => {
            let suggestion = olm_runtime::suggest(name, catalogs.iter().map(|catalog| catalog.name.as_str()));
            Err(Failure::NotFound(format!("there is no catalog {name:?}{suggestion}")))
        }
        _ => Err(Failure::Undecided(format!(
            "several catalogs are named {name}; give a namespace, such as -n {GLOBAL_NAMESPACE}"
        ))),
    }
}

pub async fn run(global: &Global, command: Command) -> Result<()> {
    let flags = &global.registries;
    let encoding = if global.output == Some(Format::Yaml) { Encoding::Yaml } else { Encoding::Json };

    match command {
        Command::Add(args) => add(global, args).await,
        Command::List => show(global, &global.session().await?.catalogs(global.namespace()).await?),
        Command::Remove { name } => remove(global, &name).await,
        Command::Init(args) => args.run(encoding),
        Command::Render(args) => args.run(flags, encoding).await,
        Command::Validate(sources) => bundle::report::conclude(global, &sources.check(flags).await?),
        Command::Graph(args) => args.run(flags).await,
        Command::Serve(args) => args.run(flags).await,
        Command::Build(args) => args.run(flags).await,
        Command::Push { image } => Registries::new(flags)?.push(&image).await,
    }
}
