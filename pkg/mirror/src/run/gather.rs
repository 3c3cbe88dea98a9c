//! Turns an order into a shipment: it reads the catalogs, has `select` choose, and finds the images of each choice.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow};
use futures::{StreamExt, stream};
use olm_catalog::{Catalog, chart};
use olm_registry::{Credentials, Images, Reference};
use serde_json::Value;

use super::{CatalogOrder, Holdings, Order, Run, Shipment, catalogs::load, place};
use crate::{
    charts::{self, Fetched},
    inventory::{Inventory, Need, Owner},
    offer,
    report::{self, Failure},
    select::{self, Kept, Reason, Request, Selection, images},
};

/// How many bundles are read at once.
const PARALLEL_BUNDLES: usize = 4;

pub(super) async fn gather(run: &Run<'_>, order: &Order, holdings: &Holdings) -> Result<Shipment> {
    let mut gatherer = Gatherer { run, order, holdings, shipment: Shipment::default(), delivered: BTreeMap::new() };

    if !order.catalogs.is_empty() {
        let selection = gatherer.select().await?;
        gatherer.add_selection(selection).await?;
    }
    gatherer.add_charts().await;

    let mut shipment = gatherer.shipment;
    for image in order.images.iter().chain(&order.daemon_image) {
        shipment.inventory.add_image(image.clone(), Need { owner: None, guessed: false });
    }
    shipment.inventory.daemon_image.clone_from(&order.daemon_image);

    for (image, _) in shipment.inventory.images.extract_if(.., |image, _| order.blocked.contains(image)) {
        shipment.inventory.charts.remove(&image);
        shipment.report.warnings.push(format!("{image} is left out, as blockedImages names it"));
    }
    Ok(shipment)
}

struct Gatherer<'a> {
    run: &'a Run<'a>,
    order: &'a Order,
    holdings: &'a Holdings,
    shipment: Shipment,
    /// The documents of the bundles that the place has whole already.
    delivered: BTreeMap<Owner, Value>,
}

impl Gatherer<'_> {
    async fn select(&mut self) -> Result<Selection> {
        let mut sources = Vec::new();
        for catalog in &self.order.catalogs {
            let image = &catalog.source;
            let loaded = self.run.source.catalog(image, "", &Credentials::of_current_user(image), None).await;

            sources.push(select::Source {
                name: image.to_string(),
                catalog: loaded.with_context(|| format!("cannot read the catalog {image}"))?.catalog,
                earlier: self.earlier(catalog).await?,
                wanted: catalog.packages.clone(),
            });
        }

        let wanted = self.order.packages.clone();
        let request = Request { sources, wanted, installed: self.order.installed.clone() };

        select::select(&request).map_err(|error| {
            if error.is_not_found() { olm_client::Failure::NotFound(error.to_string()).into() } else { anyhow!(error) }
        })
    }

    /// The smaller catalog of the last transfer: the one at the place, or else the one in an earlier folder.
    async fn earlier(&mut self, catalog: &CatalogOrder) -> Result<Option<Arc<Catalog>>> {
        let Run { place, destination, .. } = self.run;
        let warnings = &mut self.shipment.report.warnings;

        let shipped: Vec<Reference> = self.order.catalogs.iter().map(|catalog| catalog.target.clone()).collect();
        let name_in = |inventory: &Inventory| {
            inventory
                .predecessor(&catalog.target, &catalog.origin(), &shipped)
                .unwrap_or_else(|| catalog.target.clone())
        };

        let mut documents = place.catalog(destination, &name_in(&self.holdings.inventory), warnings).await?;
        if self.holdings.is_trusted {
            self.delivered
                .extend(documents.iter().filter_map(|bundle| Some((offer::owner_of(bundle)?, bundle.clone()))));
        }

        for folder in self.order.earlier_folders.iter().rev() {
            if !documents.is_empty() {
                break;
            }

            let inventory = place::inventory_in(folder).map(Option::unwrap_or_default);
            match inventory.and_then(|inventory| place::catalog_in(folder, &name_in(&inventory))) {
                Ok(found) => documents = found.unwrap_or_default(),
                Err(error) => warnings.push(format!(
                    "only the versions in --installed keep an upgrade path, as the catalog in {} cannot be read: {error:#}",
                    folder.path().display()
                )),
            }
        }

        if documents.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(load(documents, destination)?)))
    }

    async fn add_selection(&mut self, selection: Selection) -> Result<()> {
        let report = &mut self.shipment.report;
        report.upgrades = selection.upgrades;
        report.warnings.extend(selection.notes);
        for failure in selection.failures {
            report.failures.push(Failure::of_package(&failure.package, failure.message));
        }

        for (catalog, mut smaller) in self.order.catalogs.iter().zip(selection.catalogs) {
            if smaller.documents.is_empty() {
                continue;
            }
            let bundles = self.leave_alone(&smaller.bundles, &mut smaller.documents);
            self.add_bundles(bundles).await?;

            // Two entries of a configuration may name one catalog.
            let documents = self.shipment.catalogs.entry(catalog.target.clone()).or_default();
            let joined = offer::join(std::mem::take(documents), smaller.documents, &BTreeSet::new());
            *documents = joined.documents;

            self.shipment.report.warnings.extend(joined.warnings);
            self.shipment.inventory.add_catalog(&catalog.target, &catalog.origin(), None);
        }
        Ok(())
    }

    /// A bundle that stays only because it is there already may have left its registry since, or been published anew. So
    /// it keeps the document that it came with, and is not copied again. Returns the other bundles.
    fn leave_alone<'b>(&self, bundles: &'b [Kept], documents: &mut [Value]) -> Vec<&'b Kept> {
        let (left_alone, others): (Vec<&Kept>, Vec<&Kept>) = bundles
            .iter()
            .partition(|kept| kept.reason == Reason::Earlier && self.delivered.contains_key(&owner_of(kept)));
        let left_alone: BTreeSet<Owner> = left_alone.into_iter().map(owner_of).collect();

        for document in documents {
            if let Some(owner) = offer::owner_of(document).filter(|owner| left_alone.contains(owner))
                && let Some(delivered) = self.delivered.get(&owner)
            {
                document.clone_from(delivered);
            }
        }
        others
    }

    async fn add_bundles(&mut self, mut bundles: Vec<&Kept>) -> Result<()> {
        let is_blocked = |kept: &Kept| kept.bundle.image.parse().is_ok_and(|image| self.order.blocked.contains(&image));
        for kept in bundles.extract_if(.., |kept| is_blocked(kept)) {
            self.shipment.report.warnings.push(format!("blockedImages names the image of {}", kept.bundle.name));
            self.shipment.incomplete.insert(owner_of(kept));
        }

        let (source, values) = (self.run.source, &self.order.values);
        let readings = bundles.into_iter().map(|kept| async move { (kept, objects_of(source, kept, values).await) });
        let mut readings = stream::iter(readings).buffered(PARALLEL_BUNDLES);

        while let Some((kept, objects)) = readings.next().await {
            let owner = owner_of(kept);
            self.shipment.report.bundles.push(report::Bundle {
                package: owner.package.clone(),
                name: owner.bundle.clone(),
                version: kept.bundle.version.to_string(),
                reason: kept.reason.to_string(),
            });

            match objects {
                Ok(objects) => self.add_images(&owner, images::of_bundle(kept, &objects)?),
                Err(error) => self.fail(owner, &error),
            }
        }
        Ok(())
    }

    async fn add_charts(&mut self) {
        let source = self.run.source;

        for wanted in &self.order.charts {
            let versions = wanted.versions(source).await.unwrap_or_else(|error| {
                self.shipment.report.failures.push(Failure::of_package(&wanted.name, error));
                Vec::new()
            });

            for published in versions {
                match wanted.fetch(source, &published).await {
                    Ok(fetched) => self.add_chart(fetched, wanted.values.clone()).await,
                    Err(error) => {
                        let bundle = chart::bundle_name(&wanted.name, &published.version);
                        self.fail(Owner { package: wanted.name.clone(), bundle }, &error);
                    }
                }
            }
        }

        for path in &self.order.chart_files {
            match charts::read_file(path) {
                Ok(fetched) => self.add_chart(fetched, Value::Null).await,
                Err(error) => self.shipment.report.failures.push(Failure::of_package(&path.to_string_lossy(), error)),
            }
        }
    }

    async fn add_chart(&mut self, Fetched { image, item, origin, archive }: Fetched, mut values: Value) {
        if self.order.values.is_object() {
            olm_render::chart::merge_values(&mut values, self.order.values.clone());
        }

        let owner = origin.owner.clone();
        match charts::render(&archive, &values).await {
            Ok(objects) => self.add_images(&owner, images::of_objects(&objects)),
            Err(error) => self.fail(owner.clone(), &error),
        }

        self.shipment.inventory.add_image(image.clone(), Need { owner: Some(owner), guessed: false });
        self.shipment.inventory.charts.insert(image.clone(), origin);
        self.shipment.chart_items.insert(image, item);
    }

    fn add_images(&mut self, owner: &Owner, found: images::Images) {
        for image in found.images {
            let need = Need { owner: Some(owner.clone()), guessed: image.is_guessed };
            self.shipment.inventory.add_image(image.reference, need);
        }
        self.shipment.report.warnings.extend(found.gaps.iter().map(|gap| format!("{}: {gap}", owner.bundle)));
    }

    fn fail(&mut self, owner: Owner, error: &anyhow::Error) {
        let message = format!("{}: {error:#}", owner.bundle);

        self.shipment.report.failures.push(Failure::of_package(&owner.package, message));
        self.shipment.incomplete.insert(owner);
    }
}

fn owner_of(kept: &Kept) -> Owner {
    Owner { package: kept.bundle.package.clone(), bundle: kept.bundle.name.clone() }
}

/// The objects of a bundle that its catalog does not hold: those in its image, or those that its chart renders.
async fn objects_of(images: &Images, kept: &Kept, values: &Value) -> Result<Vec<Value>> {
    if kept.bundle.is_chart() {
        return charts::render(&archive_of(images, kept).await?, values).await;
    }
    if kept.bundle.inline {
        return Ok(Vec::new());
    }

    let image: Reference = kept.bundle.image.parse()?;
    let pulled = images.bundle(&image, &Credentials::of_current_user(&image)).await;
    Ok(pulled.with_context(|| format!("cannot read {image}"))?.directory.content.manifests())
}

async fn archive_of(images: &Images, kept: &Kept) -> Result<Vec<u8>> {
    if let Some(archive) = chart::archive_in(&kept.catalog.detail(&kept.bundle)?.objects) {
        return Ok(archive?);
    }

    let image: Reference = kept.bundle.image.parse()?;
    let pulled = images.chart(&image, &Credentials::of_current_user(&image)).await;
    let pulled = pulled.with_context(|| format!("cannot read {image}"))?;
    Ok(pulled.with_context(|| format!("{image} is no Helm chart"))?.archive)
}
