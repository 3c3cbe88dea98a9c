//! Delivers a shipment: its images, then the charts and catalogs that are whole, and then the inventory.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, ensure};
use futures::{StreamExt, stream};
use olm_authoring::{
    catalog::Documents,
    image::{self, Base},
};
use olm_catalog::Catalog;
use olm_client::words;
use olm_registry::{Credentials, Images, Reference, charts::OCI_SCHEME};
use serde_json::Value;

use super::{Delivered, Place, Run, Shipment};
use crate::{
    inventory::{self, Inventory, NO_HOST, Need, Owner},
    offer,
    report::{self, Failure},
    transfer::{Copied, Item, Outcome, Plan, Progress, Source, Transfer},
};

/// How many images are signed at once.
const PARALLEL_SIGNATURES: usize = 4;

pub(super) async fn deliver<'a>(run: &'a Run<'a>, mut shipment: Shipment, plan: Plan<'a>) -> Result<Delivered> {
    let held = run.place.inventory(&run.transfer(), &mut shipment.report.warnings).await?;
    shipment.report.dry_run = run.is_dry;
    let mut delivery = Delivery { run, plan, shipment, held };

    if matches!(run.place, Place::Folder(_)) {
        delivery.mend_folder().await?;
    }
    delivery.send_images().await?;
    delivery.send_charts().await?;
    for (image, documents) in std::mem::take(&mut delivery.shipment.catalogs) {
        if let Err(error) = delivery.send_catalog(&image, documents).await {
            delivery.shipment.report.failures.push(Failure::of_image(&image, &BTreeSet::new(), error));
        }
    }
    delivery.finish().await
}

struct Delivery<'a> {
    run: &'a Run<'a>,
    plan: Plan<'a>,
    shipment: Shipment,
    /// What the place holds. It grows as the shipment arrives.
    held: Inventory,
}

impl Delivery<'_> {
    async fn send_images(&mut self) -> Result<()> {
        let Inventory { images, charts, .. } = &self.shipment.inventory;
        let names = images.keys().filter(|name| !charts.contains_key(name)).cloned().collect();

        let arrived = self.send(names).await?;
        if let Some(image) = self.shipment.inventory.daemon_image.take().filter(|image| arrived.contains(image)) {
            self.held.daemon_image = Some(image);
        }
        Ok(())
    }

    async fn send_charts(&mut self) -> Result<()> {
        let (withheld, whole): (BTreeMap<_, _>, BTreeMap<_, _>) = std::mem::take(&mut self.shipment.inventory.charts)
            .into_iter()
            .partition(|(_, origin)| self.shipment.incomplete.contains(&origin.owner));
        self.shipment.report.withheld.extend(withheld.into_values().map(|origin| origin.owner));

        let arrived = self.send(whole.keys().cloned().collect()).await?;
        for (image, origin) in whole.into_iter().filter(|(image, _)| arrived.contains(image)) {
            self.shipment.report.charts.push(report::Chart {
                name: origin.owner.bundle.clone(),
                origin: origin.repository.clone(),
                reference: self.run.cluster_registry.map(|registry| format!("{OCI_SCHEME}{}", registry.place(&image))),
            });
            self.held.charts.insert(image, origin);
        }
        Ok(())
    }

    /// Copies some images of the plan, or in a dry run tells what would come of that.
    async fn copy(run: &Run<'_>, plan: &mut Plan<'_>, is_chosen: impl Fn(&Reference) -> bool) -> Result<Vec<Outcome>> {
        if run.is_dry {
            return Ok(plan.outcomes().into_iter().filter(|outcome| is_chosen(&outcome.name)).collect());
        }
        Ok(plan.run_where(is_chosen).await?)
    }

    /// Copies and signs some images. Returns those that arrived.
    async fn send(&mut self, names: BTreeSet<Reference>) -> Result<BTreeSet<Reference>> {
        let run = self.run;
        let outcomes = Self::copy(run, &mut self.plan, |name| names.contains(name)).await?;

        let mut unseen = names;
        let mut arrived = BTreeSet::new();
        let signings = outcomes.into_iter().map(|outcome| async move { (sign_outcome(run, &outcome).await, outcome) });
        let mut signings = stream::iter(signings).buffered(PARALLEL_SIGNATURES);

        while let Some((signed, Outcome { name, result })) = signings.next().await {
            unseen.remove(&name);

            match (result, signed) {
                (Err(error), _) if error.is_at_source() && is_guessed(&self.needs_of(&name)) => {
                    let failure = Failure::of_image(&name, &self.needs_of(&name), error);
                    self.shipment.report.wrong_guesses.push(failure);
                }
                (Err(error), _) => self.fail(&name, error),
                (Ok(_), Err(error)) => self.fail(&name, error),
                (Ok(copied), Ok(())) => {
                    self.record(&name, copied);
                    arrived.insert(name);
                }
            }
        }

        for name in unseen {
            self.fail(&name, "the folder lacks it; write the folder again");
        }
        Ok(arrived)
    }

    /// A folder that is written again has its damaged images fetched again, though this run did not ask for them.
    async fn mend_folder(&mut self) -> Result<()> {
        let is_repair = |name: &Reference| !self.shipment.inventory.images.contains_key(name);

        for Outcome { name, result } in Self::copy(self.run, &mut self.plan, is_repair).await? {
            if let Err(error) = result
                && let Some(needs) = self.held.images.get(&name)
            {
                let cause = format!("it is damaged in the folder, and cannot be fetched again: {error}");
                self.shipment.report.failures.push(Failure::of_image(&name, needs, cause));
            }
        }
        Ok(())
    }

    fn needs_of(&self, image: &Reference) -> BTreeSet<Need> {
        self.shipment.inventory.images.get(image).cloned().unwrap_or_default()
    }

    fn fail(&mut self, image: &Reference, cause: impl std::fmt::Display) {
        let needs = self.needs_of(image);
        self.shipment.report.failures.push(Failure::of_image(image, &needs, cause));

        let certain = needs.into_iter().filter(|need| !need.guessed);
        self.shipment.incomplete.extend(certain.filter_map(|need| need.owner));
    }

    fn record(&mut self, image: &Reference, copied: Copied) {
        let needs = self.needs_of(image);
        let report = &mut self.shipment.report;

        if let Some(replaced) = &copied.replaced {
            report.warnings.push(format!("{image} has changed since the last transfer, when it was {replaced}"));
        }
        report.images.push(report::Image {
            image: image.clone(),
            destination: self.run.place.name_of(image),
            digest: copied.digest,
            size: copied.size,
            new_bytes: copied.new_bytes,
            attachments: copied.attachments,
            guessed: is_guessed(&needs),
            packages: report::packages_of(&needs),
        });

        self.hold_host_of(image);
        if matches!(self.run.place, Place::Folder(_)) {
            self.held.images.entry(image.clone()).or_default().extend(needs);
        }
    }

    fn hold_host_of(&mut self, image: &Reference) {
        if image.host != NO_HOST && inventory::is_host(&image.host) {
            self.held.hosts.insert(image.host.clone());
        }
    }

    async fn send_catalog(&mut self, name: &Reference, documents: Vec<Value>) -> Result<()> {
        let run = self.run;
        let report = &mut self.shipment.report;

        let mut earlier = run.place.catalog(run.destination, name, &mut report.warnings).await?;
        let offered_before = offer::bundles(&earlier);

        // A bundle that failed to arrive may be the very one that a pruned bundle was to upgrade to.
        if run.prunes && report.failures.is_empty() {
            earlier.clear();
        } else if run.prunes {
            report.warnings.push(format!("{name} is not pruned, as this transfer is not whole"));
        }

        let offer = offer::join(earlier, documents, &self.shipment.incomplete);
        let offered = offer::bundles(&offer.documents);
        report.withheld.extend(offer.withheld);
        report.warnings.extend(offer.warnings);
        report.warnings.extend(removal_warning(name, &offered_before, &offered));
        if offered.is_empty() {
            return Ok(());
        }

        let image = image::of_catalog(&offer.documents, Base::Scratch, Default::default())?;
        let problems = load(offer.documents, run.destination)?.problems;
        ensure!(problems.is_empty(), "the catalog would not be valid: {}", words::list(&problems));

        if !run.is_dry {
            sign_in_advance(run, name, &image).await?;
            put(run, name, image).await?;
        }
        self.record_catalog(name, offered);
        Ok(())
    }

    fn record_catalog(&mut self, image: &Reference, offered: BTreeSet<Owner>) {
        let wanted_name = self.shipment.inventory.catalogs.get(image).cloned();
        self.held.add_catalog(image, &wanted_name.unwrap_or_else(|| inventory::catalog_name(image)));
        self.hold_host_of(image);

        self.shipment.report.catalogs.push(report::Catalog {
            name: self.held.catalogs.get(image).cloned().unwrap_or_default(),
            image: self.run.place.name_of(image).unwrap_or_else(|| image.clone()),
            bundles: offered.len(),
            packages: offered.into_iter().map(|owner| owner.package).collect(),
        });
    }

    async fn finish(self) -> Result<Delivered> {
        let Self { run, shipment: Shipment { mut report, .. }, held, .. } = self;

        if !run.is_dry {
            let outcome = put(run, &Inventory::name(), held.to_image()?).await;
            let failure = outcome.context("cannot record what was transferred").err();
            report.failures.extend(failure.map(|error| Failure::of_image(&Inventory::name(), &BTreeSet::new(), error)));
        }

        // Several bundles, or several steps, may give one warning.
        let mut seen = BTreeSet::new();
        report.warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(Delivered { report, inventory: held })
    }
}

fn is_guessed(needs: &BTreeSet<Need>) -> bool {
    !needs.is_empty() && needs.iter().all(|need| need.guessed)
}

fn removal_warning(catalog: &Reference, before: &BTreeSet<Owner>, after: &BTreeSet<Owner>) -> Option<String> {
    let removed: Vec<&String> = before.difference(after).map(|owner| &owner.bundle).collect();
    (!removed.is_empty()).then(|| format!("{catalog} no longer offers {}", words::list(removed)))
}

pub(super) fn load(documents: Vec<Value>, images: &Images) -> Result<Catalog> {
    let mut holder = Documents::default();
    holder.all = documents;
    holder.load(images.store.scratch())
}

/// Writes an image that was made here to the place.
async fn put(run: &Run<'_>, name: &Reference, image: olm_oci::Image) -> Result<()> {
    let progress = Progress::default();
    let transfer = Transfer { progress: &progress, ..run.transfer() };

    let source = Source::Items(vec![Item::Memory { name: name.clone(), image }]);
    let plan = transfer.plan(source, run.place.destination()).await?;

    let outcome = plan.run().await?.into_iter().find(|outcome| outcome.name == *name);
    outcome.context("it was not written")?.result?;
    Ok(())
}

/// A cluster follows a catalog's tag, so that must never lead to an image that is not signed yet.
async fn sign_in_advance(run: &Run<'_>, name: &Reference, image: &olm_oci::Image) -> Result<()> {
    let (Some(_), Some(tagged)) = (run.key, run.place.name_of(name)) else {
        return Ok(());
    };

    let digest = image.digest();
    run.destination.push(&tagged.pinned(&digest), &Credentials::of_current_user(&tagged), image).await?;
    sign(run, name, &digest).await
}

async fn sign_outcome(run: &Run<'_>, outcome: &Outcome) -> Result<()> {
    match &outcome.result {
        Ok(copied) if !run.is_dry => sign(run, &outcome.name, copied.digest.as_str()).await,
        _ => Ok(()),
    }
}

/// A cluster may ask for an image by its original name or by the mirror's, and a signature must have that name.
async fn sign(run: &Run<'_>, original: &Reference, digest: &str) -> Result<()> {
    let (Some(key), Some(pushed), Some(registry)) = (run.key, run.place.name_of(original), run.cluster_registry) else {
        return Ok(());
    };

    let names = [original.clone(), registry.place(original)];
    let credentials = Credentials::of_current_user(&pushed);
    run.destination.sign(&pushed.pinned(digest), &names, key, &credentials).await.context("cannot sign it")
}
