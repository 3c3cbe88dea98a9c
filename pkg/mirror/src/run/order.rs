//! All that a user asks to have mirrored, whether by flags, by an ImageSetConfiguration or by a cluster's export.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use olm_registry::Reference;
use serde_json::Value;

use crate::{
    charts,
    folder::Folder,
    inventory::{CatalogOrigin, catalog_name, is_catalog_name},
    select::{
        self, Installed, Wanted,
        export::Export,
        image_set::{Blocked, ImageSet},
    },
};

#[derive(Default)]
pub struct Order {
    pub catalogs: Vec<CatalogOrder>,
    /// Each is taken from the first catalog that has it.
    pub packages: Vec<Wanted>,
    pub installed: Vec<Installed>,
    pub charts: Vec<charts::Wanted>,
    pub chart_files: Vec<PathBuf>,
    /// They are laid over each chart's own.
    pub values: Value,
    pub images: Vec<Reference>,
    pub daemon_image: Option<Reference>,
    pub blocked: Blocked,
    /// The folders of earlier transfers, the latest last. The versions in their catalogs keep an upgrade path.
    pub earlier_folders: Vec<Folder>,
    /// What was asked for and is not acted on.
    pub notes: Vec<String>,
}

pub struct CatalogOrder {
    pub source: Reference,
    /// The smaller catalog's name, before it is given its place in a registry.
    pub target: Reference,
    /// The name of its CatalogSource and ClusterCatalog.
    pub name: String,
    /// The packages that must come from this catalog.
    pub packages: Vec<Wanted>,
}

impl CatalogOrder {
    /// The smaller catalog has another digest, and changes with each transfer, so it always goes by a tag.
    pub fn new(source: Reference) -> Self {
        let tag = if source.is_pinned() { "latest" } else { &source.target };
        let target = Reference { target: tag.into(), ..source.clone() };

        Self { name: catalog_name(&target), source, target, packages: Vec::new() }
    }

    pub(super) fn origin(&self) -> CatalogOrigin {
        CatalogOrigin { name: self.name.clone(), source: self.source.clone() }
    }
}

impl Order {
    pub fn add_image_set(&mut self, set: ImageSet) -> Result<()> {
        for operators in set.catalogs {
            let mut catalog = CatalogOrder::new(operators.catalog.parse()?);

            let repository = operators.target_catalog.unwrap_or(catalog.target.repository);
            let tag = operators.target_tag.unwrap_or(catalog.target.target);
            let target = format!("{}/{repository}:{tag}", catalog.target.host);

            catalog.target = target.parse().context("targetCatalog and targetTag do not name an image")?;
            catalog.name = catalog_name(&catalog.target);
            catalog.packages = operators.wanted;
            self.catalogs.push(catalog);
        }

        self.images.extend(set.additional_images);
        self.charts.extend(set.charts.into_iter().map(wanted_chart));
        self.chart_files.extend(set.local_charts);
        self.blocked = set.blocked;
        self.notes.extend(set.notes);
        Ok(())
    }

    /// Call it last. If no package and no chart has been asked for, all that the cluster runs is.
    pub fn add_export(&mut self, export: Export) {
        let is_whole_cluster = !self.names_packages() && self.charts.is_empty() && self.chart_files.is_empty();

        for installed in export.charts.into_iter().map(wanted_chart) {
            let mut is_asked_for = false;
            for chart in self.charts.iter_mut().filter(|chart| chart.name == installed.name) {
                chart.values = installed.values.clone();
                is_asked_for = true;
            }

            let charts::Upstream::Repository(repository) = charts::upstream_of(&installed.repository) else {
                self.notes
                    .push(format!("chart {} was mirrored from a file; name its archive to upgrade it", installed.name));
                continue;
            };
            let installed = charts::Wanted { repository, ..installed };

            // A chart upgrades straight to its newest version.
            if is_whole_cluster {
                self.charts.push(charts::Wanted { version: None, ..installed.clone() });
            }
            if is_whole_cluster || is_asked_for {
                self.charts.push(installed);
            }
        }

        if is_whole_cluster || self.names_packages() {
            self.add_exported_catalogs(&export.catalogs);
            self.installed.extend(export.installed);
        }
        self.notes.extend(export.notes);
    }

    /// A cluster's catalogs are the sources unless others were named. Its Subscriptions know them by their names there.
    fn add_exported_catalogs(&mut self, exported: &[select::export::Catalog]) {
        let are_sources = self.catalogs.is_empty();

        for catalog in exported {
            let Ok(image) = catalog.image.parse::<Reference>() else {
                continue;
            };
            if are_sources && self.catalogs.iter().all(|known| known.source != image) {
                self.catalogs.push(CatalogOrder::new(image.clone()));
            }

            for known in self.catalogs.iter_mut().filter(|known| known.source.name() == image.name()) {
                if is_catalog_name(&catalog.name) {
                    known.name.clone_from(&catalog.name);
                }
            }
        }
    }

    pub fn names_packages(&self) -> bool {
        !self.packages.is_empty() || self.catalogs.iter().any(|catalog| !catalog.packages.is_empty())
    }
}

fn wanted_chart(chart: select::Chart) -> charts::Wanted {
    charts::Wanted { repository: chart.repository, name: chart.name, version: chart.version, values: chart.values }
}
