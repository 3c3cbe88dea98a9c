//! `gen-csv` and `bundle`.

pub mod report;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use olm_authoring::{
    bundle::Recipe,
    csv::Release,
    files::{self, Draft},
    image,
    lint::{self, Purpose},
};
use olm_catalog::bundle::Directory;
use olm_registry::Reference;

use crate::{
    cli::Global,
    images::{Destination, Registries},
    ui,
};

#[derive(clap::Args)]
pub struct GenCsv {
    /// The package. The default is this folder's name
    #[arg(long)]
    operator_name: Option<String>,
    /// The version to write
    #[arg(long)]
    csv_version: String,
    /// The channel whose head it becomes. The default is the package's default channel, or alpha
    #[arg(long)]
    csv_channel: Option<String>,
    /// An earlier version to start from, and to replace
    #[arg(long)]
    from_version: Option<String>,
    /// Make that channel the default
    #[arg(long)]
    default_channel: bool,
    /// Rewrite the CRDs and other manifests that are beside the CSV already
    #[arg(long)]
    update_crds: bool,
    /// The project's manifests; - reads standard input
    #[arg(long, default_value = "deploy")]
    deploy_dir: PathBuf,
    /// The folder of packages. The default is olm-catalog, in the folder of manifests
    #[arg(long)]
    output_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Generate {
    #[arg(long)]
    package: String,
    /// Needed unless the manifests hold a ClusterServiceVersion
    #[arg(long)]
    version: Option<String>,
    /// The default is the bundle's channels so far, or alpha
    #[arg(long, value_delimiter = ',')]
    channels: Vec<String>,
    #[arg(long, alias = "default")]
    default_channel: Option<String>,
    /// The ClusterServiceVersion that this one upgrades
    #[arg(long, value_name = "CSV")]
    replaces: Option<String>,
    /// The project's manifests; - reads standard input
    #[arg(long, short = 'd', alias = "directory", default_value = "deploy")]
    deploy_dir: PathBuf,
    #[arg(long, default_value = "bundle")]
    output_dir: PathBuf,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a bundle's folder from a project's manifests
    Generate(Generate),
    /// Report every problem of a bundle's folder
    Validate {
        #[arg(default_value = "bundle")]
        folder: PathBuf,
        /// Also check what OperatorHub asks of a listing
        #[arg(long)]
        operatorhub: bool,
    },
    /// Make a bundle's image, with no container engine
    Build {
        #[arg(default_value = "bundle")]
        folder: PathBuf,
        #[command(flatten)]
        destination: Destination,
    },
    /// Push an image that was built here
    Push { image: Reference },
}

pub async fn run(global: &Global, command: Command) -> Result<()> {
    match command {
        Command::Generate(args) => generate(&args),
        Command::Validate { folder, operatorhub } => {
            let purpose = if operatorhub { Purpose::OperatorHub } else { Purpose::Install };
            report::conclude(global, &lint::bundle(&folder, purpose))
        }
        Command::Build { folder, destination } => build(&folder, &destination),
        Command::Push { image } => Registries::new(&global.registries)?.push(&image).await,
    }
}

pub fn gen_csv(args: GenCsv) -> Result<()> {
    let package = match args.operator_name {
        Some(name) => name,
        None => folder_name()?,
    };
    let root = match args.output_dir {
        Some(folder) => folder,
        None if args.deploy_dir.is_dir() => args.deploy_dir.join("olm-catalog"),
        None => "deploy/olm-catalog".into(),
    };

    let release = Release {
        package: &package,
        version: &args.csv_version,
        from_version: args.from_version.as_deref(),
        channel: args.csv_channel.as_deref(),
        is_default_channel: args.default_channel,
        update_crds: args.update_crds,
    };
    let objects = files::objects(&args.deploy_dir, &root)?;
    write(&release.draft(&objects, &root)?)
}

fn generate(args: &Generate) -> Result<()> {
    let recipe = Recipe {
        package: &args.package,
        version: args.version.as_deref(),
        channels: &args.channels,
        default_channel: args.default_channel.as_deref(),
        replaces: args.replaces.as_deref(),
    };
    let objects = files::objects(&args.deploy_dir, &args.output_dir)?;
    write(&recipe.draft(&objects, &args.output_dir)?)
}

/// Only a bundle that cannot be read at all is refused. Its other errors are shown as warnings.
fn build(folder: &Path, destination: &Destination) -> Result<()> {
    Directory::read(folder).with_context(|| {
        format!("{} is no bundle; `kubectl olm bundle validate` lists all problems", folder.display())
    })?;

    for problem in lint::bundle(folder, Purpose::Install).errors {
        ui::warn(ui::line(problem));
    }
    destination.keep(&image::of_bundle(folder)?)
}

/// Prints a draft's warnings, writes its files, and lists them.
pub fn write(draft: &Draft) -> Result<()> {
    for warning in &draft.warnings {
        ui::warn(warning);
    }

    ui::leaves("Every file is whole, old or new.");
    draft.files.write()?;

    for path in draft.files.paths() {
        ui::say(path.display())?;
    }
    Ok(())
}

/// The name of the current folder, in lower case.
pub fn folder_name() -> Result<String> {
    let folder = std::env::current_dir()?;
    Ok(folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase())
}
