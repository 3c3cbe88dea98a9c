//! What a run did, or what a dry run would do. Its JSON is what `-o json` prints.

use std::{collections::BTreeSet, fmt, path::PathBuf};

use olm_registry::{Reference, manifest::Digest};
use serde::Serialize;

use crate::inventory::{Need, Owner};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub dry_run: bool,
    /// The bundles that were chosen. A run from a folder chooses none.
    pub bundles: Vec<Bundle>,
    pub upgrades: Vec<crate::select::Upgrade>,
    pub images: Vec<Image>,
    pub charts: Vec<Chart>,
    pub catalogs: Vec<Catalog>,
    pub failures: Vec<Failure>,
    /// The guessed images that their registries do not give. A wrong guess is no failure.
    pub wrong_guesses: Vec<Failure>,
    /// The bundles and charts that are not offered, as they are not whole or rely on one that is not.
    pub withheld: Vec<Owner>,
    pub warnings: Vec<String>,
    /// The files that were written for the cluster.
    pub files: Vec<PathBuf>,
    /// Whether they name a registry, a catalog or a daemon that those of the transfer before did not, or reach it otherwise.
    pub files_changed: bool,
}

#[derive(Serialize)]
pub struct Bundle {
    pub package: String,
    pub name: String,
    pub version: String,
    pub reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub image: Reference,
    /// Its name in the registry. A folder keeps the original name.
    pub destination: Option<Reference>,
    pub digest: Digest,
    pub size: u64,
    /// The bytes that the destination lacked.
    pub new_bytes: u64,
    /// The signatures and attestations that came with it.
    pub attachments: usize,
    pub guessed: bool,
    pub packages: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Chart {
    pub name: String,
    /// The repository or the archive that it came from.
    pub origin: String,
    /// What `install` takes on the far side. For a chart that no registry held, it is not known in a folder.
    pub reference: Option<String>,
}

#[derive(Serialize)]
pub struct Catalog {
    pub name: String,
    pub image: Reference,
    /// All that it offers now, with those of earlier transfers.
    pub packages: BTreeSet<String>,
    pub bundles: usize,
}

#[derive(Serialize)]
pub struct Failure {
    pub packages: BTreeSet<String>,
    pub image: Option<Reference>,
    pub message: String,
}

impl Failure {
    pub(crate) fn of_package(package: &str, message: impl fmt::Display) -> Self {
        Self { packages: [package.into()].into(), image: None, message: format!("{message:#}") }
    }

    pub(crate) fn of_image(image: &Reference, needs: &BTreeSet<Need>, message: impl fmt::Display) -> Self {
        Self { packages: packages_of(needs), image: Some(image.clone()), message: format!("{message:#}") }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.packages.is_empty() {
            write!(formatter, "{}: ", olm_client::words::list(&self.packages))?;
        }
        if let Some(image) = &self.image {
            write!(formatter, "{image}: ")?;
        }
        formatter.write_str(&self.message)
    }
}

pub(crate) fn packages_of(needs: &BTreeSet<Need>) -> BTreeSet<String> {
    needs.iter().filter_map(|need| need.owner.as_ref()).map(|owner| owner.package.clone()).collect()
}
