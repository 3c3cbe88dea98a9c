//! Delivers a shipment: its images, then the charts and catalogs that are whole, and then the inventory.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use olm_registry::{Reference, charts::OCI_SCHEME, remote::Absence};

use super::{Delivered, Holdings, Place, Run, Shipment, signing::sign_all};
use crate::{
    inventory::{self, Inventory, NO_HOST, Need, Owner},
    report::{self, Failure},
    transfer::{Copied, Error, Item, Outcome, Plan, Progress, Source, Transfer},
};

pub(super) async fn deliver<'a>(
    run: &'a Run<'a>,
    shipment: Shipment,
    plan: Plan<'a>,
    holdings: Holdings,
) -> Result<Delivered> {
    let mut delivery = Delivery { run, plan, shipment, held: holdings.inventory.clone() };

    if matches!(run.place, Place::Folder(_)) {
        delivery.mend_folder().await?;
    }
    delivery.send_images().await?;
    delivery.send_charts().await?;

    let mut lost = delivery.forget_lost_images();
    if !holdings.is_trusted {
        lost.extend(delivery.shipment.incomplete.iter().cloned());
    }
    delivery.send_catalogs(&lost).await;
    delivery.finish(&holdings.inventory).await
}

pub(super) struct Delivery<'a> {
    pub run: &'a Run<'a>,
    plan: Plan<'a>,
    pub shipment: Shipment,
    /// What the place holds. It grows as the shipment arrives.
    pub held: Inventory,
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
                reference: self.far_name_of(&image).map(|name| format!("{OCI_SCHEME}{name}")),
            });
            self.held.charts.insert(image, origin);
        }
        Ok(())
    }

    /// An image that a registry held keeps its name, which the cluster's files lead to the mirror.
    fn far_name_of(&self, image: &Reference) -> Option<Reference> {
        if image.host == NO_HOST { Some(self.run.cluster_registry?.place(image)) } else { Some(image.clone()) }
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
        let mut unsigned = if run.is_dry { BTreeMap::new() } else { sign_all(run, &outcomes).await };

        for Outcome { name, result } in outcomes {
            unseen.remove(&name);

            match (result, unsigned.remove(&name)) {
                (Err(error), _) if self.is_wrong_guess(&name, &error) => {
                    let failure = Failure::of_image(&name, &self.needs_of(&name), error);
                    self.shipment.report.wrong_guesses.push(failure);
                }
                (Err(error), _) => self.fail(&name, error),
                (Ok(_), Some(error)) => self.fail(&name, error),
                (Ok(copied), None) => {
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

    fn is_wrong_guess(&self, image: &Reference, error: &Error) -> bool {
        // The host may have answered for another image since, which shows that it was the resolver that failed.
        let was_unknown = matches!(error, Error::Absent { absence: Absence::UnknownHost, .. });
        if was_unknown && self.run.source.has_reached_host_of(image) {
            return false;
        }
        error.is_at_source() && is_guessed(&self.needs_of(image))
    }

    /// A folder that is written again has its damaged images fetched again, though this run did not ask for them.
    async fn mend_folder(&mut self) -> Result<()> {
        let is_repair = |name: &Reference| !self.shipment.inventory.images.contains_key(name);

        for Outcome { name, result } in Self::copy(self.run, &mut self.plan, is_repair).await? {
            if let Err(error) = result
                && let Some(needs) = self.held.images.get(&name)
            {
                let mut cause = format!("it is damaged in the folder, and cannot be fetched again: {error}");
                if !error.is_gone() {
                    cause
                        .push_str("; the folder cannot be pushed without it, so if this lasts, mirror to a new folder");
                }
                self.shipment.report.failures.push(Failure::of_image(&name, needs, cause));
            }
        }
        Ok(())
    }

    /// Takes out of a folder's inventory what could not be mended. Returns the bundles that needed it.
    fn forget_lost_images(&mut self) -> BTreeSet<Owner> {
        let (Place::Folder(folder), false) = (self.run.place, self.run.is_dry) else {
            return BTreeSet::new();
        };

        let present: BTreeSet<Reference> = folder.images().into_iter().map(|(name, _digest)| name).collect();
        let is_lost = |name: &Reference| !present.contains(name) && !self.shipment.catalogs.contains_key(name);
        for (name, _) in self.held.catalogs.extract_if(.., |name, _| is_lost(name)) {
            let cause = "it was damaged in the folder; run the command that brought it again";
            self.shipment.report.failures.push(Failure::of_image(&name, &BTreeSet::new(), cause));
        }

        let lost_images = self.held.images.extract_if(.., |name, _| !present.contains(name));
        let lost: BTreeSet<Owner> = lost_images.flat_map(|(_, needs)| needs).filter_map(|need| need.owner).collect();

        let lost_charts = self.held.charts.extract_if(.., |_, origin| lost.contains(&origin.owner));
        for (image, origin) in lost_charts {
            self.held.images.remove(&image);
            folder.forget(&image);
            self.shipment.report.withheld.push(origin.owner);
        }
        lost
    }

    fn needs_of(&self, image: &Reference) -> BTreeSet<Need> {
        self.shipment.inventory.images.get(image).cloned().unwrap_or_default()
    }

    fn fail(&mut self, image: &Reference, cause: impl std::fmt::Display) {
        let needs = self.needs_of(image);
        self.shipment.report.failures.push(Failure::of_image(image, &needs, cause));

        self.shipment.incomplete.extend(needs.into_iter().filter_map(|need| need.owner));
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

    pub(super) fn hold_host_of(&mut self, image: &Reference) {
        if image.host != NO_HOST && inventory::is_host(&image.host) {
            self.held.hosts.insert(image.host.clone());
        }
    }

    async fn finish(self, before: &Inventory) -> Result<Delivered> {
        let Self { run, shipment: Shipment { mut report, .. }, held, .. } = self;

        if !run.is_dry {
            match put(run, &Inventory::name(), held.to_image()?).await.context("cannot record what was transferred") {
                Ok(()) => run.place.finish()?,
                Err(error) => report.failures.push(Failure::of_image(&Inventory::name(), &BTreeSet::new(), error)),
            }
        }

        report.dry_run = run.is_dry;
        report.files_changed = matches!(run.place, Place::Registry(_))
            && (held.hosts != before.hosts
                || held.catalogs != before.catalogs
                || held.daemon_image != before.daemon_image);
        report.withheld.sort();
        report.withheld.dedup();

        // Several bundles, or several steps, may give one warning.
        let mut seen = BTreeSet::new();
        report.warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(Delivered { report, inventory: held })
    }
}

fn is_guessed(needs: &BTreeSet<Need>) -> bool {
    !needs.is_empty() && needs.iter().all(|need| need.guessed)
}

/// Writes an image that was made here to the place.
pub(super) async fn put(run: &Run<'_>, name: &Reference, image: olm_oci::Image) -> Result<()> {
    let progress = Progress::default();
    let transfer = Transfer { progress: &progress, ..run.transfer() };

    let source = Source::Items(vec![Item::Memory { name: name.clone(), image }]);
    let plan = transfer.plan(source, run.place.destination()).await?;

    let outcome = plan.run().await?.into_iter().find(|outcome| outcome.name == *name);
    outcome.context("it was not written")?.result?;
    Ok(())
}
