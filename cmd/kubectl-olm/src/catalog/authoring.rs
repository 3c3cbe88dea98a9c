//! The catalog commands that need no cluster. Their flags are `opm`'s.

mod serve;
mod sources;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::StringMap;
use olm_authoring::{
    catalog,
    files::Output,
    graph,
    image::{self, Base},
};
use olm_catalog::document;
use serde_json::Value;
pub use serve::{Listen, Serve};
pub use sources::{ModeFlag, Sources, expand};

use crate::{
    bundle::report,
    registries::{Destination, Flags},
    ui::{self, Encoding},
};

#[derive(clap::Args)]
pub struct Init {
    package: String,
    #[arg(short = 'c', long)]
    default_channel: Option<String>,
    /// A file of Markdown
    #[arg(short, long, value_name = "FILE")]
    description: Option<PathBuf>,
    #[arg(short, long, value_name = "FILE")]
    icon: Option<PathBuf>,
}

impl Init {
    pub fn run(self, encoding: Encoding) -> Result<()> {
        let description = self.description.as_deref().map(document::text).transpose()?;
        let icon = self.icon.as_deref().map(read_icon).transpose()?;
        let default_channel = self.default_channel.unwrap_or_default();

        let package = catalog::init(&self.package, &default_channel, description, icon)?;
        ui::raw(ui::encode(&package, encoding)?.as_bytes())
    }
}

fn read_icon(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

#[derive(clap::Args)]
pub struct Render {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    migration: Migration,
    /// Also write a package and channels for loose bundles
    #[arg(long)]
    link: bool,
    /// Write a file for each package in this new or empty folder, and print nothing
    #[arg(long, value_name = "FOLDER")]
    output_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Migration {
    /// Other than none, replaces the manifests of each bundle that has an image by its CSV's metadata
    #[arg(long, default_value = "none")]
    migrate_level: MigrateLevel,
    /// The same as --migrate-level all
    #[arg(long)]
    migrate: bool,
}

impl Migration {
    pub fn apply(&self, documents: &mut [Value]) {
        if self.migrate || self.migrate_level != MigrateLevel::None {
            documents.iter_mut().for_each(catalog::keep_only_csv_metadata);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum MigrateLevel {
    None,
    BundleObjectToCsvMetadata,
    All,
}

impl Render {
    pub fn into_folder(sources: Sources, migration: Migration, folder: PathBuf) -> Self {
        Self { sources, migration, link: true, output_dir: Some(folder) }
    }

    pub async fn run(self, flags: &Flags, encoding: Encoding) -> Result<()> {
        let mut documents =
            if self.link { self.sources.read_linked(flags).await? } else { self.sources.read_as_is(flags).await? };
        self.migration.apply(&mut documents.all);

        match &self.output_dir {
            Some(folder) => write_folder(&documents.all, folder, encoding),
            None => print(&documents.all, encoding),
        }
    }
}

pub fn print(documents: &[Value], encoding: Encoding) -> Result<()> {
    for document in documents {
        ui::raw(ui::encode(document, encoding)?.as_bytes())?;
    }
    Ok(())
}

/// Writes sorted documents as a catalog's folder.
pub fn write_folder(documents: &[Value], folder: &Path, encoding: Encoding) -> Result<()> {
    // Any file that is there already would become a part of the catalog.
    let has_files = folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    ensure!(!has_files, "{} is not empty; name a new folder", folder.display());
    ensure!(!documents.is_empty(), "there is no catalog to write; name a catalog, a bundle or an image");

    let extension = match encoding {
        Encoding::Json => "json",
        Encoding::Yaml => "yaml",
    };

    let mut output = Output::default();
    for file in catalog::package_files(documents)? {
        let text: Result<String> = file.documents.iter().map(|document| ui::encode(document, encoding)).collect();
        output.add(folder.join(file.stem).with_extension(extension), text?);
    }
    output.write()
}

#[derive(clap::Args)]
pub struct Graph {
    #[command(flatten)]
    sources: Sources,
    /// Only this package
    #[arg(short, long)]
    package_name: Option<String>,
    /// Leave out the versions below this bundle
    #[arg(long)]
    minimum_edge: Option<String>,
}

impl Graph {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let catalog = self.sources.load(flags).await?;

        if let Some(name) = &self.package_name
            && !catalog.packages.contains_key(name)
        {
            let suggestion = olm_runtime::suggest(name, catalog.packages.keys().map(String::as_str));
            bail!("the catalog has no package {name:?}{suggestion}");
        }
        if let Some(name) = &self.minimum_edge
            && catalog.packages.values().all(|package| package.bundle(name).is_none())
        {
            bail!("the catalog has no bundle {name:?}");
        }

        let diagram = graph::mermaid(&catalog, self.package_name.as_deref(), self.minimum_edge.as_deref());
        ui::raw(diagram.as_bytes())
    }
}

#[derive(clap::Args)]
pub struct Build {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    destination: Destination,
    /// `scratch` leaves out the server; upstream OLM then needs extractContent to read the image
    #[arg(short = 'i', long)]
    base_image: Option<BaseImage>,
    /// A static Linux kubectl-olm to serve the catalog, in place of this one
    #[arg(long, value_name = "FILE", conflicts_with = "base_image")]
    server_binary: Option<PathBuf>,
    #[command(flatten)]
    labels: Labels,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BaseImage {
    Scratch,
}

impl Build {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        // Files are checked as they are first, since only that check can name the line of a problem.
        let catalog_path = self.sources.catalog_path();
        if catalog_path.is_some() {
            report::conclude_in_text(&self.sources.check(flags).await?)?;
        }

        let mut documents = self.sources.read_valid(flags).await?;

        // A bundle that has an image is installed from it, and needs no manifests here.
        // A catalog's folder is packed as its author wrote it all the same.
        if !catalog_path.is_some_and(Path::is_dir) {
            for document in &mut documents.all {
                catalog::keep_only_csv_metadata(document);
            }
        }

        let base = match self.base_image {
            Some(BaseImage::Scratch) => Base::Scratch,
            None => Base::Server(self.server_binary.as_deref()),
        };
        self.destination.keep(&image::of_catalog(&documents.all, base, self.labels.parse()?)?)
    }
}

#[derive(clap::Args)]
pub struct Labels {
    /// Further labels, as KEY=VALUE
    #[arg(short = 'l', long, value_delimiter = ',')]
    extra_labels: Vec<String>,
}

impl Labels {
    pub fn parse(&self) -> Result<StringMap> {
        let mut labels = StringMap::default();
        for label in &self.extra_labels {
            let Some((key, value)) = label.split_once('=') else {
                bail!("--extra-labels {label:?} is not KEY=VALUE");
            };
            labels.insert(key.into(), value.into());
        }
        Ok(labels)
    }
}
