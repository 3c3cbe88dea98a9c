//! The client as `opm`. Each command is a translation onto the code of `kubectl olm catalog`.

mod dockerfile;
mod index;
mod templates;

use std::{env::consts, path::PathBuf};

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};

use crate::{
    bundle::report,
    catalog::authoring::{Graph, Init, Migration, ModeFlag, Render, Serve, Sources},
    cli::VERSION,
    registries::Flags,
    ui::{self, Encoding},
};

/// The commands of `opm` that are not offered, and what to use for each. The first that matches counts.
const ALTERNATIVES: [(&[&str], &str); 9] = [
    (&["alpha", "bundle"], "`kubectl olm bundle generate`, `validate` or `build`"),
    (&["alpha", "list"], "`opm render` or `opm alpha render-graph`"),
    (&["index", "export"], "`opm migrate IMAGE FOLDER`"),
    (&["index"], "`opm migrate IMAGE FOLDER`, edit the files, and run `kubectl olm catalog build FOLDER`"),
    (&["registry", "serve"], "`opm serve DATABASE`"),
    (&["registry", "add"], "`kubectl olm catalog build DATABASE BUNDLE...`"),
    (&["registry"], "`opm migrate DATABASE FOLDER`, and edit the files"),
    (&["completion"], "`kubectl olm completion`"),
    (&[], "`opm --help` to see what is"),
];

/// Makes, checks and serves catalogs
#[derive(Parser)]
#[command(name = "opm")]
pub struct Opm {
    #[command(flatten)]
    flags: Flags,
    #[arg(short, long, global = true)]
    output: Option<Output>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    /// Only for render-template
    Mermaid,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a catalog over gRPC
    Serve(Serve),
    /// Print catalogs or bundles as one file-based catalog
    Render(Render),
    /// Report every problem of a catalog
    Validate(Sources),
    /// Print a package's olm.package document
    Init(Init),
    /// Write a catalog of any format as a file-based one
    Migrate {
        source: String,
        folder: PathBuf,
        #[command(flatten)]
        migration: Migration,
    },
    /// Write a catalog's Dockerfile
    #[command(subcommand)]
    Generate(Generate),
    /// Build a catalog's image from the images of bundles
    #[command(subcommand)]
    Index(Index),
    /// Work with templates and upgrade graphs
    #[command(subcommand)]
    Alpha(Alpha),
    /// Print the version of kubectl-olm
    Version,
    #[command(external_subcommand)]
    Other(Vec<String>),
}

#[derive(Subcommand)]
enum Generate {
    /// Write FOLDER.Dockerfile beside a catalog's folder
    Dockerfile(dockerfile::Generate),
}

#[derive(Subcommand)]
enum Index {
    /// Build a catalog's image with a container engine
    Add(index::Add),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

#[derive(Subcommand)]
enum Alpha {
    /// Print the catalog that a template stands for
    RenderTemplate(templates::Render),
    /// Print a catalog as a basic template
    ConvertTemplate(templates::Convert),
    /// Print the upgrade graph as Mermaid
    RenderGraph(Graph),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

impl Opm {
    pub async fn run(self) -> Result<()> {
        let Self { flags, output, command } = self;
        let flags = &flags;

        match command {
            Command::Serve(serve) => serve.run(flags).await,
            Command::Render(render) => render.run(flags, encoding(output)?).await,
            Command::Validate(sources) => validate(&sources, flags, output).await,
            Command::Init(init) => init.run(encoding(output)?),
            Command::Migrate { source, folder, migration } => {
                let sources = Sources::new(vec![source], ModeFlag::Replaces);
                Render::into_folder(sources, migration, folder).run(flags, encoding(output)?).await
            }
            Command::Generate(Generate::Dockerfile(generate)) => generate.run(),
            Command::Index(Index::Add(add)) => add.run(flags).await,
            Command::Alpha(Alpha::RenderTemplate(render)) => render.run(flags, output).await,
            Command::Alpha(Alpha::ConvertTemplate(convert)) => convert.run(flags, encoding(output)?).await,
            Command::Alpha(Alpha::RenderGraph(graph)) => graph.run(flags).await,
            Command::Version => print_version(),
            Command::Other(words) => refuse(&[], &words),
            Command::Index(Index::Other(words)) => refuse(&["index"], &words),
            Command::Alpha(Alpha::Other(words)) => refuse(&["alpha"], &words),
        }
    }
}

fn encoding(output: Option<Output>) -> Result<Encoding> {
    match output {
        Some(Output::Json) | None => Ok(Encoding::Json),
        Some(Output::Yaml) => Ok(Encoding::Yaml),
        Some(Output::Mermaid) => bail!("this command prints json or yaml; use `opm alpha render-graph` for a diagram"),
    }
}

async fn validate(sources: &Sources, flags: &Flags, output: Option<Output>) -> Result<()> {
    let report = sources.check(flags).await?;

    if output.is_some() {
        ui::raw(ui::encode(&report::to_json(&report), encoding(output)?)?.as_bytes())?;
    }
    report::conclude_in_text(&report)
}

/// Scripts cut the version out of this line, so it has the shape of `opm`'s.
fn print_version() -> Result<()> {
    let os = consts::OS;
    let architecture = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };

    ui::say(format!(
        "Version: version.Version{{OpmVersion:{VERSION:?}, GitCommit:\"kubectl-olm\", BuildDate:\"unknown\", \
         GoOs:{os:?}, GoArch:{architecture:?}}}"
    ))
}

/// `parents` are the words that were understood, and `rest` is the command line from the first that was not.
fn refuse(parents: &[&str], rest: &[String]) -> Result<()> {
    let rest = rest.iter().map(String::as_str).take_while(|word| !word.starts_with('-'));
    let words: Vec<&str> = parents.iter().copied().chain(rest).take(2).collect();

    let alternative = ALTERNATIVES.iter().find(|(command, _)| words.starts_with(command));
    let alternative = alternative.map_or("", |(_, alternative)| alternative);
    bail!("`opm {}` is not offered; use {alternative}", ui::line(words.join(" ")))
}
