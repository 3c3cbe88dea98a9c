//! Delivers the smaller catalogs, each joined with what the place offers already.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use olm_authoring::{
    catalog::Documents,
    image::{self, Base},
};
use olm_catalog::Catalog;
use olm_client::words;
use olm_registry::{Images, Reference};
use serde_json::Value;

use super::{
    deliver::{Delivery, put},
    signing::{loss_of_signature, sign_in_advance},
};
use crate::{
    inventory::{CatalogOrigin, Owner},
    offer,
    report::{self, Failure},
};

impl Delivery<'_> {
    /// `lost` are the bundles that a folder offered, and no longer has whole.
    pub(super) async fn send_catalogs(&mut self, lost: &BTreeSet<Owner>) {
        let catalogs = self.shipment.inventory.catalogs.clone();
        let shipped: Vec<Reference> = catalogs.keys().cloned().collect();
        self.send_each(&catalogs, &shipped, lost).await;

        // The others must stop offering what is lost. One whose place a shipped catalog has taken is no longer held.
        if !lost.is_empty() {
            let mut others = self.held.catalogs.clone();
            others.retain(|image, _| !shipped.contains(image));
            self.send_each(&others, &shipped, lost).await;
        }
    }

    async fn send_each(
        &mut self,
        catalogs: &BTreeMap<Reference, CatalogOrigin>,
        shipped: &[Reference],
        lost: &BTreeSet<Owner>,
    ) {
        for (image, origin) in catalogs {
            let predecessor = self.held.predecessor(image, origin, shipped);

            if let Err(error) = self.send_catalog(image, origin, predecessor.as_ref(), lost).await {
                self.shipment.report.failures.push(Failure::of_image(image, &BTreeSet::new(), error));
            }
        }
    }

    async fn send_catalog(
        &mut self,
        name: &Reference,
        origin: &CatalogOrigin,
        predecessor: Option<&Reference>,
        lost: &BTreeSet<Owner>,
    ) -> Result<()> {
        let run = self.run;
        let documents = self.shipment.catalogs.remove(name).unwrap_or_default();
        let report = &mut self.shipment.report;

        let mut earlier = run.place.catalog(run.destination, name, &mut report.warnings).await?;
        if let Some(predecessor) = predecessor {
            let inherited = run.place.catalog(run.destination, predecessor, &mut report.warnings).await?;
            earlier = offer::join(earlier, inherited, &BTreeSet::new()).documents;
            report.warnings.push(format!("{name} takes the place of {predecessor}, and keeps what that offered"));
        }

        let remaining = offer::join(Vec::new(), earlier, lost);
        let mut offer = offer::join(remaining.documents, documents, &(&self.shipment.incomplete | lost));
        let offered = offer::bundles(&offer.documents);

        offer.withheld.extend(remaining.withheld.into_iter().filter(|owner| !offered.contains(owner)));
        report.withheld.extend(offer.withheld);
        report.warnings.extend(offer.warnings);
        if offered.is_empty() {
            self.held.catalogs.remove(name);
            return Ok(());
        }

        let image = image::of_catalog(&offer.documents, Base::Scratch, Default::default())?;
        let problems = load(offer.documents, run.destination)?.problems;
        ensure!(problems.is_empty(), "the catalog would not be valid: {}", words::list(&problems));

        report.warnings.extend(loss_of_signature(run, name, &image).await);
        if !run.is_dry {
            sign_in_advance(run, name, &image).await?;
            put(run, name, image).await?;
        }

        report.catalogs.push(report::Catalog {
            name: self.held.add_catalog(name, origin, predecessor),
            image: run.cluster_registry.map_or_else(|| name.clone(), |registry| registry.place(name)),
            bundles: offered.len(),
            packages: offered.into_iter().map(|owner| owner.package).collect(),
        });
        self.hold_host_of(name);
        Ok(())
    }
}

pub(super) fn load(documents: Vec<Value>, images: &Images) -> Result<Catalog> {
    let mut holder = Documents::default();
    holder.all = documents;
    holder.load(images.store.scratch())
}
