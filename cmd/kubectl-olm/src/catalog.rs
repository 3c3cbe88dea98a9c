//! `catalog`: a cluster's catalogs, and the commands that make one.

pub mod authoring;

use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::Key;
use olm_client::{
    GLOBAL_NAMESPACE,
    catalogs::{Health, NewCatalog},
};
use olm_registry::Reference;

use crate::{
    cli::{Format, Global},
    images::Registries,
    ui,
};

#[derive(clap::Args)]
pub struct Add {
    name: String,
    image: Reference,
    #[arg(long, default_value = "", hide_default_value = true)]
    display_name: String,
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

pub fn show(global: &Global, all: &[Health]) -> Result<()> {
    ui::table(global, all, ["NAMESPACE", "*CATALOG", "STATE", "+API", "+CREATED", "SOURCE", "MESSAGE"], |it| {
        let message = if it.ready && global.output.is_none() {
            it.message.split(" from sha256:").next().unwrap_or_default()
        } else {
            &it.message
        };
        [&it.namespace, &it.name, &it.state, it.api, &it.created, &it.source, message].map(String::from)
    })
}

async fn add(global: &Global, args: Add) -> Result<()> {
    let Add { name, image, display_name, poll_interval, priority, secret: secrets } = args;
    let new = NewCatalog {
        name,
        namespace: global.namespace().into(),
        image: image.to_string(),
        display_name,
        poll_interval,
        priority,
        secrets,
    };
    if global.output.is_some() {
        return ui::manifests(global, &[new.manifest()?]);
    }
    let (session, started) = (global.session().await?, Instant::now());
    let key = session.add_catalog(&new).await?;
    ui::leaves(format!("Catalog {key} was added; `kubectl olm catalog list` shows how it is doing."));
    if session.timeout.is_zero() {
        return Ok(());
    }
    let health = session.wait(|| async {
        let it = session
            .catalogs(&key.namespace)
            .await?
            .into_iter()
            .find(|it| it.name == key.name)
            .context("it has been deleted")?;
        let is_failing = !it.ready && !it.message.is_empty() && started.elapsed().as_secs() > 30;
        ensure!(!is_failing, olm_client::Failure::NotReady(format!("{}\n{}", it.message, ui::state())));
        Ok(if it.ready { Ok(it) } else { Err(format!("catalog {key}: {}", it.message)) })
    });
    ui::labelled(
        ui::GREEN,
        "Done",
        ui::line(format!("catalog {key} is ready: {}", health.await?.message)).trim_end_matches(':'),
    );
    Ok(())
}

async fn remove(global: &Global, name: &str) -> Result<()> {
    let session = global.session().await?;
    let all = session.catalogs(global.namespace()).await?;
    let named: Vec<_> = all.iter().filter(|it| it.name == name).map(|it| Key::new(&it.namespace, name)).collect();
    let key = match &named[..] {
        [] => bail!(olm_client::Failure::NotFound(format!(
            "there is no catalog {name:?}{}",
            olm_runtime::suggest(name, all.iter().map(|it| it.name.as_str()))
        ))),
        [only] => only,
        _ => bail!(olm_client::Failure::Undecided(format!(
            "several catalogs are named {name}; give a namespace, such as -n {GLOBAL_NAMESPACE}"
        ))),
    };
    let mut users = session.installed("").await?;
    users.retain(|it| it.subscription.as_ref().is_some_and(|it| it.spec.catalog() == *key));
    if !users.is_empty() {
        ui::note(
            ui::section("These keep running, but get no more upgrades", users.iter().map(|it| it.key())).trim_end(),
        );
        ui::confirm(global, "Remove?").await?;
    }
    session.remove_catalog(key).await?;
    ui::labelled(ui::GREEN, "Done", format!("catalog {key} is removed"));
    Ok(())
}

pub async fn run(global: &Global, command: Command) -> Result<()> {
    let flags = &global.registries;
    let encoding = if global.output == Some(Format::Yaml) { ui::Encoding::Yaml } else { ui::Encoding::Json };
    match command {
        Command::Add(args) => add(global, args).await,
        Command::List => show(global, &global.session().await?.catalogs(global.namespace()).await?),
        Command::Remove { name } => remove(global, &name).await,
        Command::Init(args) => args.run(encoding),
        Command::Render(args) => args.run(flags, encoding).await,
        Command::Validate(sources) => crate::bundle::report::conclude(global, &sources.check(flags).await?),
        Command::Graph(args) => args.run(flags).await,
        Command::Serve(args) => args.run(flags).await,
        Command::Build(args) => args.run(flags).await,
        Command::Push { image } => Registries::new(flags)?.push(&image).await,
    }
}
