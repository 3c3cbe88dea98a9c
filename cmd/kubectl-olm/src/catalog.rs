//! `catalog`: the commands for a cluster's catalogs, which are in `manage`, and those that make one, in `authoring`.

pub mod authoring;
mod manage;

use anyhow::Result;
pub use manage::show;

use crate::{
    bundle,
    cli::{Format, Global},
    registries::Push,
    ui::Encoding,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a catalog for all namespaces, or with -n for one; or change the settings of one that exists
    Add(manage::Add),
    /// List the cluster's catalogs, or with -n those that serve one namespace
    List,
    /// Remove a catalog; its operators keep running
    Remove(manage::Remove),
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
    Push(Push),
}

pub async fn run(global: &Global, command: Command) -> Result<()> {
    let flags = &global.registries;
    let encoding = if global.output == Some(Format::Yaml) { Encoding::Yaml } else { Encoding::Json };

    match command {
        Command::Add(args) => manage::add(global, args).await,
        Command::List => manage::list(global).await,
        Command::Remove(args) => manage::remove(global, args).await,
        Command::Init(args) => args.run(encoding),
        Command::Render(args) => args.run(flags, encoding).await,
        Command::Validate(sources) => bundle::report::conclude(global, &sources.check(flags).await?),
        Command::Graph(args) => args.run(flags).await,
        Command::Serve(args) => args.run(flags).await,
        Command::Build(args) => args.run(flags).await,
        Command::Push(args) => args.run(flags).await,
    }
}
