//! What one attempt knows of a plan's bundles: the CSV of each, and the installer that acts for it.

use std::{collections::HashMap, sync::Arc};

use olm_api::{Csv, InstallPlan, Key, OperatorGroup, installplan::Step, json, kind, labels};
use olm_catalog::bundle::is_csv;
use olm_policy::census::Claimant;
use olm_render::steps;
use serde_json::Value;

use super::Context;
use crate::install::{Installer, Prepared, Shipped};

/// One attempt at a plan.
pub(super) struct Run<'a> {
    pub context: &'a Context,
    pub plan: &'a InstallPlan,
    pub group: &'a OperatorGroup,
    /// By the name of their CSV.
    bundles: HashMap<String, Bundle>,
}

/// One of the bundles of a plan.
pub(super) struct Bundle {
    /// The CSV as its step has it, or as it runs once that step is done. A plan that a client wrote may have none.
    pub csv: Option<Arc<Csv>>,
    pub installer: Installer,
    /// Whether one of the plan's steps creates the CSV.
    pub has_csv_step: bool,
    /// The labels that tell the CSV's clean-up which unwatched kinds to look for.
    pub ships_labels: Vec<String>,
}

impl<'a> Run<'a> {
    /// `manifests` has an entry for each step.
    pub fn new(
        context: &'a Context,
        plan: &'a InstallPlan,
        group: &'a OperatorGroup,
        steps: &[Step],
        manifests: &[Value],
    ) -> Self {
        let mut run = Self { context, plan, group, bundles: HashMap::new() };

        for step in steps {
            if !run.bundles.contains_key(&step.resolving) {
                let bundle = run.read_bundle(&step.resolving, steps, manifests);
                run.bundles.insert(step.resolving.clone(), bundle);
            }
        }
        run
    }

    fn read_bundle(&self, csv_name: &str, steps: &[Step], manifests: &[Value]) -> Bundle {
        let mut csv_manifest = None;
        let mut has_csv_step = false;
        let mut ships_labels = Vec::new();

        for (step, manifest) in steps.iter().zip(manifests).filter(|(step, _)| step.resolving == csv_name) {
            let step_kind = &step.resource.kind;

            if csv_manifest.is_none() && is_csv(manifest) {
                csv_manifest = Some(manifest);
            }
            if *step_kind == kind::CSV.kind {
                has_csv_step = true;
            }
            if steps::is_unwatched(step_kind) {
                ships_labels.push(format!("{}{step_kind}", steps::SHIPS_PREFIX));
            }
        }

        let planned_csv = csv_manifest.and_then(|manifest| self.planned_csv(manifest));
        let csv = planned_csv.or_else(|| self.context.csvs.find(self.namespace(), csv_name));
        let installer = self.installer_for(csv_name, csv.as_deref());

        Bundle { csv, installer, has_csv_step, ships_labels }
    }

    /// The CSV that a manifest will create. It has no UID, which is how the installer knows that it does not exist yet.
    fn planned_csv(&self, manifest: &Value) -> Option<Arc<Csv>> {
        let mut csv: Csv = json::decode(manifest).ok()?;

        csv.metadata.namespace = self.namespace().into();
        csv.metadata.uid.clear();
        Some(Arc::new(csv))
    }

    fn installer_for(&self, csv_name: &str, csv: Option<&Csv>) -> Installer {
        let claimant = match csv {
            Some(csv) => Claimant::of_csv(csv),
            None => Claimant::of_csv_key(&Key::new(self.namespace(), csv_name)),
        };

        // A loss of data can be accepted on the plan, or on the Subscription that the bundle is for.
        let planned_csvs = self.plan.csvs_by_subscription();
        let subscriptions = self.context.subscriptions.within(self.namespace());
        let mut acceptances = vec![self.plan.metadata.annotation(labels::ACCEPT_DATA_LOSS)];

        for subscription in &subscriptions {
            let is_planned = planned_csvs.get(&subscription.metadata.uid).is_some_and(|planned| planned == csv_name);
            if is_planned || subscription.spec.name == claimant.package {
                acceptances.push(subscription.metadata.annotation(labels::ACCEPT_DATA_LOSS));
            }
        }

        let installer = self.context.installers.for_group(claimant, self.group);
        installer.accepting_loss(acceptances).reporting_on(self.plan.metadata.reference(&kind::INSTALL_PLAN))
    }

    pub fn namespace(&self) -> &str {
        &self.plan.metadata.namespace
    }

    /// The bundle of one of the steps that the run was made with.
    pub fn bundle(&self, step: &Step) -> &Bundle {
        &self.bundles[&step.resolving]
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.bundles.values()
    }

    /// The CSVs of all the plan's bundles.
    pub fn csvs(&self) -> impl Iterator<Item = &Csv> {
        self.bundles().filter_map(|bundle| bundle.csv.as_deref())
    }

    /// The CSV in the namespace that a bundle replaces. A first install has none.
    pub fn predecessor(&self, bundle: &Bundle) -> Option<Arc<Csv>> {
        let replaces = bundle.csv.as_ref()?.spec.replaces.as_ref()?;
        self.context.csvs.find(self.namespace(), replaces)
    }

    pub fn prepare(&self, step: &Step, manifest: &Value) -> anyhow::Result<Prepared> {
        self.context.objects.prepare(self.namespace(), Shipped::of_step(step), manifest)
    }
}
