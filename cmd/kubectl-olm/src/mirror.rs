//! `mirror`: copies packages, with all that they need, to a folder or to another registry.

mod contents;
mod progress;
mod sides;
mod summary;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use clap::builder::RangedU64ValueParser;
use olm_authoring::files::Output;
use olm_client::Failure;
use olm_mirror::{
    cluster_files::{self, Site},
    folder::Folder,
    run::{Delivered, Place, Run},
    target::{self, Target},
    transfer::{DEFAULT_PARALLEL, Prefix, Progress},
};

use self::contents::Contents;
use crate::{cli::Global, signing::SignArgs, ui};

const DEFAULT_CLUSTER_FILES: &str = "cluster-files";

#[derive(clap::Args)]
pub struct Mirror {
    #[command(flatten)]
    contents: Contents,
    /// Copy all that this folder holds, which an earlier run wrote
    #[arg(long, value_name = "FOLDER", value_parser = target::folder, conflicts_with = "contents")]
    from: Option<PathBuf>,
    /// ./FOLDER, or a registry as HOST:PORT, HOST/PATH or docker://HOST
    #[arg(long, value_name = "FOLDER|REGISTRY")]
    to: String,
    /// Leave out of the folder what this earlier folder has carried over; may be repeated
    #[arg(long, value_name = "FOLDER", value_parser = target::folder, conflicts_with = "from")]
    since: Vec<PathBuf>,
    /// List the images and their sizes, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// How many layers to move at once
    #[arg(long, value_name = "NUMBER", default_value_t = DEFAULT_PARALLEL, value_parser = RangedU64ValueParser::<usize>::new().range(1..=64))]
    parallel: usize,
    /// Where to write the files for the cluster [default: cluster-files]
    #[arg(long, value_name = "FOLDER")]
    cluster_files: Option<PathBuf>,
    /// The name by which the cluster knows the registry, if that is not the one in --to
    #[arg(long, value_name = "HOST[/PATH]", value_parser = target::registry)]
    cluster_registry: Option<Prefix>,
    #[command(flatten)]
    signing: SignArgs,
    #[command(flatten)]
    sides: sides::Flags,
}

impl Mirror {
    /// The destination, once the other flags are seen to suit it.
    fn target(&self) -> Result<Target> {
        let target = Target::parse(&self.to, Path::exists).context("--to")?;

        let only_for_registry = [
            ("--from", self.from.is_some()),
            ("--sign-key", self.signing.is_requested()),
            ("--cluster-files", self.cluster_files.is_some()),
            ("--cluster-registry", self.cluster_registry.is_some()),
        ];
        match (&target, only_for_registry.into_iter().find(|(_, is_given)| *is_given)) {
            (Target::Folder(path), Some((flag, _))) => bail!(
                "{flag} is for the run that pushes to a registry, and {} is a folder; write a registry as docker://HOST",
                path.display()
            ),
            (Target::Registry(_), _) if !self.since.is_empty() => {
                bail!("--since is for a folder; a registry is sent only what it lacks anyway")
            }
            _ => Ok(target),
        }
    }

    fn open(&self, target: Target) -> Result<Place> {
        let path = match target {
            Target::Registry(prefix) => return Ok(Place::Registry(prefix)),
            Target::Folder(path) => path,
        };

        let mut folder = if self.dry_run { Folder::preview(&path)? } else { Folder::create(&path)? };
        if folder.was_reset() {
            ui::warn("the folder's list of images was damaged, so the folder will offer only what this run brings");
        }
        for earlier in &self.since {
            folder.omit_carried_by(earlier)?;
        }
        Ok(Place::Folder(Box::new(folder)))
    }

    fn files_folder(&self) -> &Path {
        self.cluster_files.as_deref().unwrap_or(Path::new(DEFAULT_CLUSTER_FILES))
    }
}

/// What a run copies.
enum Origin {
    Order(Box<olm_mirror::run::Order>),
    Folder(Box<Folder>),
}

impl Origin {
    fn of(args: &Mirror) -> Result<Self> {
        if let Some(path) = &args.from {
            return Ok(Self::Folder(Box::new(Folder::open(path)?)));
        }

        let mut order = args.contents.order()?;
        // One may be only a list of images. `open` reports any that is not even that.
        order.earlier_folders = args.since.iter().filter_map(|path| Folder::open(path).ok()).collect();
        Ok(Self::Order(Box::new(order)))
    }
}

pub async fn run(global: &Global, args: Mirror) -> Result<()> {
    let target = args.target()?;
    let origin = Origin::of(&args)?;
    let key = args.signing.key()?;
    let clients = args.sides.clients(&global.registries)?;

    let place = args.open(target)?;
    let site = match &place {
        Place::Folder(_) => None,
        Place::Registry(prefix) => {
            let registry = args.cluster_registry.as_ref().unwrap_or(prefix).clone();
            Some(Site { transport: args.sides.transport(&global.registries, &registry)?, registry })
        }
    };

    let progress = Progress::default();
    let run = Run {
        source: &clients.source,
        destination: &clients.destination,
        place: &place,
        cluster_registry: site.as_ref().map(|site| &site.registry),
        key: key.as_ref(),
        is_dry: args.dry_run,
        parallel: args.parallel,
        progress: &progress,
    };

    if !args.dry_run {
        ui::leaves("No catalog offers what has not arrived. Run the same command again to go on.");
    }
    let work = async {
        match &origin {
            Origin::Order(order) => run.fill(order).await,
            Origin::Folder(folder) => run.unload(folder).await,
        }
    };
    let Delivered { mut report, inventory } = progress::show_during(&progress, Box::pin(work)).await?;

    let mut files = Output::default();
    if let Some(site) = site.filter(|_| !args.dry_run && !inventory.hosts.is_empty()) {
        for (name, text) in cluster_files::render(&site, &inventory)? {
            let path = args.files_folder().join(name);

            // The registry does not record how it is reached, so only the earlier files show that this has changed.
            report.files_changed |= fs::read(&path).is_ok_and(|earlier| earlier != text.as_bytes());
            files.add(path, text);
        }
    }

    // The failures of a long run are shown even if its files cannot be written.
    let written = files.write();
    if written.is_ok() {
        report.files = files.paths().map(PathBuf::from).collect();
    }
    summary::show(global, &report, &args.to, args.files_folder())?;
    written?;

    let failures = ui::count(report.failures.len(), "failure");
    let advice = "mend the causes, and run the same command again";
    ensure!(
        report.failures.is_empty(),
        Failure::NotReady(format!("the mirror is not whole, with {failures}; {advice}"))
    );
    Ok(())
}
