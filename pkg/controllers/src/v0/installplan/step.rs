//! Carries out the steps of a plan, in waves.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use olm_api::{
    Csv, InstallPlan, Json, Key, Meta, ObjectRef, OperatorGroup,
    installplan::{Step, StepStatus},
    json, kind, labels,
};
use olm_catalog::bundle::is_csv;
use olm_policy::census::Claimant;
use olm_render::steps;
use olm_resolver::Installed;
use olm_runtime::events::Event;
use serde_json::{Value, json};

use super::{CREATED, Context, DEFERRED, PRESENT, WAITING, is_done};
use crate::{
    apply,
    install::{Installer, Outcome, Purpose, Wanted},
    metrics,
};

const UNSUPPORTED: StepStatus = StepStatus::UnsupportedResource;

/// The order of a plan's steps. Everything needs the CSV that is to own it, and a binding needs its role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wave {
    Csvs,
    Objects,
    Bindings,
}

impl Wave {
    pub fn of(step: &Step) -> Self {
        match step.resource.kind.as_str() {
            "ClusterServiceVersion" => Self::Csvs,
            "RoleBinding" | "ClusterRoleBinding" | "Subscription" => Self::Bindings,
            _ => Self::Objects,
        }
    }
}

/// One of the bundles of a plan.
pub(super) struct Bundle {
    /// The CSV as its step has it, or as it runs once that step is done. A plan that a client wrote may have none.
    pub csv: Option<Arc<Csv>>,
    pub installer: Installer,
    /// Whether one of the plan's steps creates the CSV.
    has_csv_step: bool,
    /// The labels that tell the CSV's clean-up which unwatched kinds to look for.
    ships_labels: Vec<String>,
}

/// One attempt at a plan.
pub(super) struct Run<'a> {
    pub context: &'a Context,
    pub plan: &'a InstallPlan,
    pub group: &'a OperatorGroup,
    /// By the name of their CSV.
    bundles: HashMap<String, Bundle>,
}

impl Bundle {
    fn new(run: &Run, name: &str, steps: &[Step], manifests: &[Value]) -> Self {
        let Run { context, plan, group, .. } = run;
        let namespace = &plan.metadata.namespace;
        let own_steps = || steps.iter().zip(manifests).filter(|(step, _)| step.resolving == name);

        let planned_csv = own_steps().find(|(_, manifest)| is_csv(manifest)).and_then(|(_, manifest)| {
            let mut csv: Csv = json::decode(manifest).ok()?;
            csv.metadata = Meta { namespace: namespace.clone(), uid: String::new(), ..csv.metadata };
            Some(Arc::new(csv))
        });
        let csv = planned_csv.or_else(|| context.csvs.find(namespace, name));

        let claimant = match &csv {
            Some(csv) => Claimant::of_csv(csv),
            None => Claimant::of_csv_key(&Key::new(namespace, name)),
        };

        let mut subscriptions = context.subscriptions.within(namespace);
        let moved = plan.csvs_by_subscription();
        subscriptions.retain(|subscription| {
            subscription.spec.name == claimant.package
                || moved.get(&subscription.metadata.uid).is_some_and(|csv| csv == name)
        });
        let consenting = subscriptions.iter().map(|subscription| &subscription.metadata).chain([&plan.metadata]);

        let installer = context
            .installers
            .for_group(claimant, group)
            .accepting_loss(consenting.map(|object| object.annotation(labels::ACCEPT_DATA_LOSS)))
            .reporting_on(plan.metadata.reference(&kind::INSTALL_PLAN));

        let unwatched_kinds = own_steps().map(|(step, _)| &step.resource.kind).filter(|kind| steps::is_unwatched(kind));

        Self {
            csv,
            installer,
            has_csv_step: own_steps().any(|(step, _)| Wave::of(step) == Wave::Csvs),
            ships_labels: unwatched_kinds.map(|kind| format!("{}{kind}", steps::SHIPS_PREFIX)).collect(),
        }
    }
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
                let bundle = Bundle::new(&run, &step.resolving, steps, manifests);
                run.bundles.insert(step.resolving.clone(), bundle);
            }
        }
        run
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

    async fn create_csv(&self, bundle: &Bundle, installer: &Installer, mut object: Value) -> Result<StepStatus> {
        let package = Installed::of(&json::decode::<Csv>(&object)?, None).package;

        let mut own_labels = bundle.ships_labels.clone();
        if !package.is_empty() {
            own_labels.push(labels::component(&package, self.namespace()));
        }
        for label in own_labels {
            *object.slot(&["metadata", "labels", &label]) = "".into();
        }

        // These save the CSV controller a write.
        let membership =
            json!({"annotations": olm_render::group::annotations(self.group), "finalizers": [labels::CSV_FINALIZER]});
        json::merge(object.slot(&["metadata"]), &membership);

        let Some(live) = apply::create_or_get(installer.client(), &kind::CSV, &object).await? else {
            return Ok(CREATED);
        };
        let live = Meta::of(&live);
        let copied_from = live.label(labels::COPIED_FROM);

        ensure!(!live.is_deleting(), "an earlier one is still being deleted");
        ensure!(copied_from.is_empty(), "the operator in namespace {copied_from} serves this one already");
        Ok(PRESENT)
    }

    /// Writes the prepared object of a step, and returns the step's new status.
    pub async fn write(&self, installer: &Installer, step: &Step, prepared: Value) -> Result<StepStatus> {
        let context = self.context;
        let bundle = self.bundle(step);
        let csv = context.csvs.find(self.namespace(), &step.resolving).filter(|csv| !csv.metadata.is_deleting());

        if step.status == WAITING {
            let is_established = context.crds.find("", &step.resource.name).is_some_and(|crd| crd.is_established());
            return Ok(if is_established { CREATED } else { WAITING });
        }
        if step.status == DEFERRED && csv.is_none() {
            return Ok(DEFERRED);
        }
        let Some(kind) = context.own.objects.locate(step, &prepared).await? else {
            return Ok(DEFERRED);
        };

        // Its CSV has been deleted since, and nothing would ever remove the object.
        if !kind.namespaced && kind != kind::CRD && csv.is_none() && bundle.has_csv_step {
            return Ok(DEFERRED);
        }

        let wanted = context.own.objects.place(installer, step, kind, prepared, csv.as_deref()).await?;
        self.write_placed(bundle, installer, wanted).await
    }

    pub async fn write_placed(&self, bundle: &Bundle, installer: &Installer, wanted: Wanted) -> Result<StepStatus> {
        if wanted.kind == kind::CSV {
            return self.create_csv(bundle, installer, wanted.object).await;
        }
        if wanted.kind == kind::SUBSCRIPTION {
            let existing = apply::create_or_get(installer.client(), &wanted.kind, &wanted.object).await?;
            return Ok(if existing.is_some() { PRESENT } else { CREATED });
        }

        Ok(match installer.write(&wanted, Purpose::Install).await?.outcome {
            Outcome::Created if wanted.kind == kind::CRD => WAITING,
            Outcome::Created => CREATED,
            Outcome::Updated | Outcome::Unchanged => PRESENT,
        })
    }

    /// As [`Self::write`], and the API server's warnings become an Event.
    async fn write_and_report(&self, index: usize, step: &Step, prepared: Value) -> Result<StepStatus> {
        let resource = &step.resource;
        let warnings = olm_runtime::client::Warnings::default();
        let installer = self.bundle(step).installer.with_warnings(warnings.clone());

        let outcome = self.write(&installer, step, prepared).await;
        let status = outcome.with_context(|| format!("error creating {} {}", resource.kind, resource.name))?;

        let warnings = std::mem::take(&mut *warnings.lock());
        if !warnings.is_empty() {
            metrics::WARNINGS.add(&[], warnings.len() as u64);

            let field_path = format!("status.plan[{index}]");
            let object = ObjectRef { field_path, ..self.plan.metadata.reference(&kind::INSTALL_PLAN) };
            let message = format!(
                "{} warning(s) generated during installation of operator {:?} ({} {:?}): {}",
                warnings.len(),
                step.resolving,
                resource.kind,
                resource.name,
                warnings.join(", ")
            );
            self.context.recorder.record(Event::warning(object, "AppliedWithWarnings", &message));
        }
        Ok(status)
    }

    /// The objects of the steps that are not done, by the index of their step.
    fn prepare_all(&self, steps: &mut [Step], manifests: &[Value]) -> Result<HashMap<usize, Value>> {
        let mut objects = HashMap::new();

        for (index, (step, manifest)) in steps.iter_mut().zip(manifests).enumerate() {
            if is_done(step) {
                continue;
            }
            if steps::allowed(&step.resource.kind).is_none() {
                step.status = UNSUPPORTED;
            }

            let crate::install::Prepared { object, converted_from } =
                self.context.own.objects.prepare(self.namespace(), step, manifest)?;

            if let Some(old) = converted_from {
                let name = Key::of(&object).name;
                let message =
                    format!("converted {} {name} from {old} to {}", object.text("/kind"), object.text("/apiVersion"));
                self.context.recorder.normal(&kind::INSTALL_PLAN, &self.plan.metadata, "ManifestConverted", &message);
            }
            objects.insert(index, object);
        }
        Ok(objects)
    }

    /// Tells the CSV that a rollback takes back to give way.
    async fn mark_rolled_back(&self) -> Result<()> {
        let rejected = self.context.csvs.find(self.namespace(), self.plan.rolled_back_csv().unwrap_or_default());

        if let Some(rejected) = rejected.filter(|csv| !csv.is_rolled_back()) {
            let patch = json!({"metadata": {"labels": {labels::ROLLED_BACK: "true"}}});
            self.context
                .installers
                .client_for_group(self.group)
                .patch(&kind::CSV, &rejected.metadata.key(), &patch)
                .await?;
        }
        Ok(())
    }

    /// Carries out every step that is not done. Nothing is written until every kind is known to be allowed.
    pub async fn write_all(&self, steps: &mut [Step], manifests: &[Value]) -> Result<()> {
        self.mark_rolled_back().await?;
        let mut objects = self.prepare_all(steps, manifests)?;

        for wave in [Wave::Csvs, Wave::Objects, Wave::Bindings] {
            let mut indexes = Vec::new();
            let mut writes = Vec::new();

            for (index, step) in steps.iter().enumerate().filter(|(_, step)| Wave::of(step) == wave) {
                if let Some(object) = objects.remove(&index) {
                    indexes.push(index);
                    writes.push(self.write_and_report(index, step, object));
                }
            }

            let mut first_failure = None;
            for (index, outcome) in indexes.into_iter().zip(apply::together(writes).await) {
                match outcome {
                    Ok(status) => steps[index].status = status.into(),
                    Err(error) => first_failure = first_failure.or(Some(error)),
                }
            }
            if let Some(error) = first_failure {
                return Err(error);
            }
        }
        Ok(())
    }
}
