//! `gen-csv` and `bundle`.

pub mod report;
pub mod source;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use olm_authoring::{
    bundle::{
        Recipe,
        metadata::Metadata,
        sdk_project::{self, KUSTOMIZE_DIR},
    },
    csv::{Generated, Release},
    files::{self, Draft},
    image,
    lint::{self, Optional, Report},
};
use olm_catalog::bundle::Directory;
use serde_json::Value;

use crate::{
    cli::{Global, given},
    registries::{Destination, Flags, Push},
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
    /// Manifests to pass over, each as KIND or KIND/NAME
    #[arg(long, value_delimiter = ',', value_name = "OBJECTS")]
    leave_out: Vec<String>,
}

/// The flags that `bundle generate` shares with `operator-sdk generate bundle`.
#[derive(clap::Args)]
pub struct Contents {
    /// The default is the name in the file PROJECT
    #[arg(long)]
    package: Option<String>,
    /// The folder whose bases/ has the CSV to start from, if the manifests hold none
    #[arg(long, default_value = KUSTOMIZE_DIR)]
    kustomize_dir: PathBuf,
    /// ServiceAccounts besides the Deployments' whose roles go into the CSV
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    extra_service_accounts: Vec<String>,
    /// Name each image by the digest that its tag has now
    #[arg(long, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    use_image_digests: bool,
    /// Manifests to pass over, each as KIND or KIND/NAME
    #[arg(long, value_delimiter = ',', value_name = "OBJECTS")]
    leave_out: Vec<String>,
}

impl Contents {
    pub fn package(&self) -> Result<String> {
        match given(&self.package) {
            Some(package) => Ok(package.into()),
            None => sdk_project::name()?.context("give --package, since no file PROJECT has a projectName"),
        }
    }

    pub fn recipe<'a>(&'a self, package: &'a str, version: Option<&'a str>) -> Recipe<'a> {
        Recipe {
            package,
            version,
            replaces: None,
            kustomize_dir: &self.kustomize_dir,
            extra_accounts: &self.extra_service_accounts,
        }
    }

    pub async fn generate(
        &self,
        recipe: &Recipe<'_>,
        mut objects: Vec<Value>,
        root: &Path,
        registries: &Flags,
    ) -> Result<Generated> {
        files::leave_out(&mut objects, &self.leave_out);

        let mut generated = recipe.generate(&objects, root)?;
        if self.use_image_digests {
            source::pin_images(&mut generated.csv, registries).await?;
        }
        Ok(generated)
    }
}

#[derive(clap::Args)]
pub struct Generate {
    #[command(flatten)]
    contents: Contents,
    /// Needed unless there is a ClusterServiceVersion to start from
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
    /// Report every problem of a bundle's folder or image
    Validate {
        #[arg(default_value = "bundle")]
        bundle: PathBuf,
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
    Push(Push),
}

pub async fn run(global: &Global, command: Command) -> Result<()> {
    match command {
        Command::Generate(args) => generate(&args, &global.registries).await,
        Command::Validate { bundle, operatorhub } => {
            let optional = if operatorhub { Optional::operatorhub() } else { Optional::default() };
            report::conclude(global, &source::check(&bundle, &optional, &global.registries).await?)
        }
        Command::Build { folder, destination } => build(&folder, &destination),
        Command::Push(args) => args.run(&global.registries).await,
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
    let mut objects = files::objects(&args.deploy_dir, &root)?;
    files::leave_out(&mut objects, &args.leave_out);
    write(&release.draft(&objects, &root)?)
}

async fn generate(args: &Generate, registries: &Flags) -> Result<()> {
    let package = args.contents.package()?;
    let root = &args.output_dir;
    let recipe =
        Recipe { replaces: args.replaces.as_deref(), ..args.contents.recipe(&package, args.version.as_deref()) };

    let objects = files::objects(&args.deploy_dir, root)?;
    let generated = args.contents.generate(&recipe, objects.clone(), root, registries).await?;
    let mut draft = recipe.draft(generated, &objects, root)?;

    let metadata =
        Metadata { package: &package, channels: &args.channels, default_channel: args.default_channel.as_deref() };
    metadata.update(root, &mut draft)?;
    write(&draft)
}

fn build(folder: &Path, destination: &Destination) -> Result<()> {
    let errors = lint::bundle(folder, &Optional::default()).errors;
    report::conclude_in_text(&Report::of_errors(errors)).context("no image was built")?;

    Directory::read(folder).with_context(|| format!("{} is no bundle", folder.display()))?;
    destination.keep(&image::of_bundle(folder)?)
}

/// Prints a draft's warnings, writes its files, and lists them.
pub fn write(draft: &Draft) -> Result<()> {
    write_quietly(draft)?;

    for path in draft.files.paths() {
        ui::say(path.display())?;
    }
    Ok(())
}

pub fn write_quietly(draft: &Draft) -> Result<()> {
    for warning in &draft.warnings {
        ui::warn(warning);
    }

    ui::leaves("Every file is whole, old or new.");
    draft.files.write()
}

/// The name of the current folder, in lower case.
pub fn folder_name() -> Result<String> {
    let folder = std::env::current_dir()?;
    Ok(folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase())
}
