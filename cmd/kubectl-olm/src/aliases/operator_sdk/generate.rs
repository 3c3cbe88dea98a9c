//! `operator-sdk generate bundle` and `operator-sdk generate kustomize manifests`.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use clap::{ArgAction, Args, Subcommand};
use olm_api::Json;
use olm_authoring::{
    bundle::{
        metadata::{self, Metadata},
        sdk_project::{self, Bases, KUSTOMIZE_DIR},
    },
    files::{self, Draft},
};
use olm_catalog::document;
use serde_json::Value;

use crate::{
    bundle::{self, Contents},
    cli::given,
    registries::Flags,
    ui,
};

#[derive(Subcommand)]
pub enum Command {
    /// Write a bundle's folder and bundle.Dockerfile from the manifests on standard input
    Bundle(Box<Bundle>),
    /// Write the files that a bundle starts from
    #[command(subcommand)]
    Kustomize(Kustomize),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

#[derive(Subcommand)]
pub enum Kustomize {
    /// Write the CSV's base and its kustomization.yaml, where they are missing
    Manifests(Manifests),
}

#[derive(Args)]
pub struct Manifests {
    /// The default is the name in the file PROJECT, or else this folder's
    #[arg(long)]
    package: Option<String>,
    #[arg(long, default_value = KUSTOMIZE_DIR)]
    input_dir: PathBuf,
    #[arg(long, default_value = KUSTOMIZE_DIR)]
    output_dir: PathBuf,
    /// The folder of the Go types
    #[arg(long, default_value = "api")]
    apis_dir: PathBuf,
    /// Do not list the files that are written
    #[arg(short, long)]
    quiet: bool,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    interactive: Option<Option<bool>>,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Bundle {
    #[command(flatten)]
    contents: Contents,
    /// The default is the version of the CSV's base
    #[arg(short, long)]
    version: Option<String>,
    #[arg(long, default_value = "alpha")]
    channels: String,
    #[arg(long)]
    default_channel: Option<String>,
    /// A folder of manifests, to read in the place of standard input
    #[arg(long, alias = "deploy-dir")]
    input_dir: Option<PathBuf>,
    /// One more folder of manifests
    #[arg(long, requires = "input_dir")]
    crds_dir: Option<PathBuf>,
    #[arg(long, default_value = "bundle")]
    output_dir: PathBuf,
    /// Write the manifests, and the metadata only with --metadata
    #[arg(long)]
    manifests: bool,
    /// Write the metadata, and the manifests only with --manifests
    #[arg(long)]
    metadata: bool,
    /// Write the annotations and bundle.Dockerfile anew, even if the bundle has annotations
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    overwrite: bool,
    /// Print the manifests, and write no file
    #[arg(long, conflicts_with = "output_dir")]
    stdout: bool,
    /// Do not list the files that are written
    #[arg(short, long)]
    quiet: bool,
}

impl Command {
    pub async fn run(self, registries: &Flags) -> Result<()> {
        match self {
            Self::Bundle(args) => args.run(registries).await,
            Self::Kustomize(Kustomize::Manifests(args)) => args.run(),
            Self::Other(words) => super::not_offered("generate ", &words),
        }
    }
}

impl Manifests {
    fn run(self) -> Result<()> {
        let package = match given(&self.package) {
            Some(package) => package.to_owned(),
            None => sdk_project::name()?.map_or_else(bundle::folder_name, Ok)?,
        };

        let bases = Bases {
            package: &package,
            input_dir: &self.input_dir,
            output_dir: &self.output_dir,
            apis_dir: &self.apis_dir,
        };
        let draft = bases.draft()?;
        if self.quiet { bundle::write_quietly(&draft) } else { bundle::write(&draft) }
    }
}

impl Bundle {
    async fn run(&self, registries: &Flags) -> Result<()> {
        let package = self.contents.package()?;
        let root = &self.output_dir;

        let mut draft = Draft::default();
        if self.manifests || !self.metadata {
            let objects = self.read_objects()?;
            let recipe = self.contents.recipe(&package, given(&self.version));

            let mut generated = self.contents.generate(&recipe, objects.clone(), root, registries).await?;
            *generated.csv.slot(&["metadata", "annotations", "createdAt"]) = olm_api::time::now().to_string().into();

            if self.stdout {
                generated.warnings.iter().for_each(ui::warn);
                return std::iter::once(&generated.csv).chain(&generated.others).try_for_each(print_manifest);
            }
            draft = recipe.draft(generated, &objects, root)?;
        }

        let wants_metadata = self.metadata || !self.manifests;
        if wants_metadata && (self.overwrite || !metadata::exists(root)) {
            let channels: Vec<String> = self.channels.split_terminator(',').map(String::from).collect();
            let metadata =
                Metadata { package: &package, channels: &channels, default_channel: given(&self.default_channel) };
            metadata.overwrite(root, &mut draft)?;
        }

        if self.quiet { bundle::write_quietly(&draft) } else { bundle::write(&draft) }
    }

    fn read_objects(&self) -> Result<Vec<Value>> {
        let Some(input_dir) = &self.input_dir else {
            ensure!(!io::stdin().is_terminal(), "pipe the manifests to this command, or give --input-dir");

            // In a pipe, a `kustomize build` that fails shows only as an input with nothing in it.
            let objects = files::objects(Path::new("-"), &self.output_dir)?;
            ensure!(!objects.is_empty(), "standard input has no manifests; pipe them in, or give --input-dir");
            return Ok(objects);
        };

        let mut objects = files::objects(input_dir, &self.output_dir)?;
        if let Some(crds_dir) = &self.crds_dir {
            let mut more = files::objects(crds_dir, &self.output_dir)?;
            more.retain(|object| !objects.contains(object));
            objects.extend(more);
        }
        Ok(objects)
    }
}

fn print_manifest(manifest: &Value) -> Result<()> {
    ui::raw(format!("---\n{}", document::to_yaml(manifest)?).as_bytes())
}
