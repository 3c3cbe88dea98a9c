//! One run of `mirror`: it gathers a shipment, from registries or from a folder, and delivers it to a place.
//!
//! ```text
//! Order ──► gather ──┐                      ┌─► images ─► charts ─► catalogs ─► inventory
//!                    ├─► Shipment ─► deliver┤
//! Folder ────────────┘                      └─► Report
//! ```
//!
//! Whatever makes a cluster want an image is delivered after that image. A run that fails in part, or is interrupted,
//! therefore never offers what it has not brought.

mod catalogs;
mod deliver;
mod gather;
mod order;
mod place;
mod signing;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, ensure};
use olm_registry::{Credentials, Images, Reference};
use olm_signature::SigningKey;
pub use order::{CatalogOrder, Order};
pub use place::Place;
use serde_json::Value;

use crate::{
    folder::Folder,
    inventory::{Inventory, Owner},
    report::Report,
    transfer::{Item, Prefix, Progress, Source, Transfer},
};

pub struct Run<'a> {
    /// The client for the registries that images come from.
    pub source: &'a Images,
    /// The client for the registry that they go to.
    pub destination: &'a Images,
    pub place: &'a Place,
    /// The name by which the cluster knows the registry, if the place is one.
    pub cluster_registry: Option<&'a Prefix>,
    /// It signs all that is pushed to a registry.
    pub key: Option<&'a SigningKey>,
    pub is_dry: bool,
    /// How many blobs move at once.
    pub parallel: usize,
    pub progress: &'a Progress,
}

pub struct Delivered {
    pub report: Report,
    /// What the place holds now.
    pub inventory: Inventory,
}

/// What one transfer is to bring.
#[derive(Default)]
struct Shipment {
    inventory: Inventory,
    /// The documents of each smaller catalog, by its image.
    catalogs: BTreeMap<Reference, Vec<Value>>,
    /// How each chart is copied, by its image. Some were packed here, and no registry has those.
    chart_items: BTreeMap<Reference, Item>,
    /// The bundles and charts that lack something.
    incomplete: BTreeSet<Owner>,
    report: Report,
}

/// What a place held when a run began.
struct Holdings {
    inventory: Inventory,
    /// Whether all that its catalogs offer is known to be there. It is not in a folder that was left half written.
    is_trusted: bool,
}

impl Run<'_> {
    /// Copies what an order asks for from its registries.
    pub async fn fill(&self, order: &Order) -> Result<Delivered> {
        let mut warnings = order.notes.clone();
        let holdings = self.holdings(&mut warnings).await?;

        let mut shipment = gather::gather(self, order, &holdings).await?;
        shipment.report.warnings.extend(warnings);
        if !self.is_dry {
            self.place.begin()?;
        }

        let mut items = Vec::new();
        for image in shipment.inventory.images.keys() {
            items.push(shipment.chart_items.remove(image).unwrap_or_else(|| Item::Registry(image.clone())));
        }

        let plan = self.transfer().plan(Source::Items(items), self.place.destination()).await?;
        deliver::deliver(self, shipment, plan, holdings).await
    }

    /// Copies all that a folder holds.
    pub async fn unload(&self, folder: &Folder) -> Result<Delivered> {
        let unfinished = "the run that wrote the folder did not finish; run it again";
        ensure!(!place::is_unfinished(folder), unfinished);
        let plan = self.transfer().plan(Source::Folder(folder), self.place.destination()).await?;

        let damaged = "the folder is damaged; write it again, and carry it over again";
        let inventory = place::inventory_in(folder).context(damaged)?;
        let mut inventory = inventory.context(unfinished)?;

        // An interrupted run may have left images that the inventory does not list, and that a catalog offers.
        for entry in folder.entries().into_iter().filter(|entry| !entry.is_built) {
            inventory.images.entry(entry.name).or_default();
        }

        let mut catalogs = BTreeMap::new();
        for image in inventory.catalogs.keys() {
            let documents = place::catalog_in(folder, image).context(damaged)?;
            catalogs.insert(image.clone(), documents.with_context(|| format!("{damaged}: it lacks {image}"))?);
        }

        let mut shipment = Shipment { inventory, catalogs, ..Shipment::default() };
        let holdings = self.holdings(&mut shipment.report.warnings).await?;
        deliver::deliver(self, shipment, plan, holdings).await
    }

    async fn holdings(&self, warnings: &mut Vec<String>) -> Result<Holdings> {
        let inventory = self.place.inventory(&self.transfer(), warnings).await?;
        let is_trusted = match self.place {
            Place::Folder(folder) => inventory.is_some() && !place::is_unfinished(folder),
            Place::Registry(_) => true,
        };

        Ok(Holdings { inventory: inventory.unwrap_or_default(), is_trusted })
    }

    fn transfer(&self) -> Transfer<'_> {
        Transfer {
            source: self.source,
            destination: self.destination,
            logins: &Credentials::of_current_user,
            parallel: self.parallel,
            is_dry_run: self.is_dry,
            progress: self.progress,
        }
    }
}
