//! Writes the objects of a plan's steps, in waves. The steps of one wave run at the same time.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{
    Conditions, Csv, Json, Key, Meta, ObjectRef,
    installplan::{Step, StepStatus},
    json, kind, labels,
};
use olm_policy::plans::{is_deferred, is_done, is_starting};
use olm_render::steps;
use olm_resolver::Installed;
use olm_runtime::{client::Warnings, events::Event};
use serde_json::{Value, json};

use super::run::{Bundle, Run};
use crate::{
    apply,
    install::{Installer, Outcome, Purpose, Shipped, Wanted},
    metrics,
};

/// The longest that a plan's first attempt waits for its new CRDs. Most are established within milliseconds.
const ESTABLISHMENT_WAIT: Duration = Duration::from_secs(2);

/// The order of a plan's steps. Everything needs the CSV that is to own it, and a binding needs its role.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wave {
    Csvs,
    Objects,
    Bindings,
}

impl Wave {
    fn of(step: &Step) -> Self {
        match step.resource.kind.as_str() {
            "ClusterServiceVersion" => Self::Csvs,
            "RoleBinding" | "ClusterRoleBinding" | "Subscription" => Self::Bindings,
            _ => Self::Objects,
        }
    }
}

/// The prepared objects that are yet to be written, by the index of their step.
type Unwritten = HashMap<usize, Value>;

impl Run<'_> {
    /// Carries out every step that is not done. No object is written until every kind is known to be allowed.
    pub async fn write_all(&self, steps: &mut [Step], manifests: &[Value]) -> Result<()> {
        self.mark_rolled_back().await?;
        let mut unwritten = self.prepare_all(steps, manifests)?;

        for wave in [Wave::Csvs, Wave::Objects, Wave::Bindings] {
            self.write_wave(wave, steps, &mut unwritten).await?;
        }

        if is_starting(self.plan) {
            self.await_crds(steps).await;
        }
        Ok(())
    }

    /// Gives new CRDs a moment to be established. That saves the plan, its CSVs and its Subscriptions a status each,
    /// which would only say that they wait. A CRD that takes longer is left to a later attempt.
    async fn await_crds(&self, steps: &mut [Step]) {
        let mut waiting: Vec<_> = steps.iter_mut().filter(|step| step.status == StepStatus::WaitingForApi).collect();

        let mut changes = self.context.crd_changes.clone();
        let all_established = changes.wait_for(|()| waiting.iter().all(|step| self.is_established(step)));
        let _ = tokio::time::timeout(ESTABLISHMENT_WAIT, all_established).await;

        waiting.retain(|step| self.is_established(step));
        for step in waiting {
            step.status = StepStatus::Created;
        }
    }

    fn is_established(&self, crd_step: &Step) -> bool {
        self.context.crds.find("", &crd_step.resource.name).is_some_and(|crd| crd.is_established())
    }

    /// The status of a step whose CRD has been created. It is an error if waiting would not get the CRD established.
    fn check_on_crd(&self, step: &Step) -> Result<StepStatus> {
        let crd =
            self.context.crds.find("", &step.resource.name).context("it was deleted before it was established")?;

        if let Some(conditions) = &crd.status.conditions
            && let Some(names_accepted) = conditions.find("NamesAccepted")
            && names_accepted.is_false()
        {
            bail!("the API server does not accept its names: {}", names_accepted.message);
        }
        Ok(if crd.is_established() { StepStatus::Created } else { StepStatus::WaitingForApi })
    }

    /// Tells the CSV that a rollback takes back to give way.
    async fn mark_rolled_back(&self) -> Result<()> {
        if let Some(name) = self.plan.rolled_back_csv()
            && let Some(rejected) = self.context.csvs.find(self.namespace(), name)
            && !rejected.is_rolled_back()
        {
            let client = self.context.installers.client_for_group(self.group);
            let patch = json!({"metadata": {"labels": {labels::ROLLED_BACK: "true"}}});

            client.patch(&kind::CSV, &rejected.metadata.key(), &patch).await?;
        }
        Ok(())
    }

    fn prepare_all(&self, steps: &mut [Step], manifests: &[Value]) -> Result<Unwritten> {
        let mut unwritten = Unwritten::new();

        for (index, (step, manifest)) in steps.iter_mut().zip(manifests).enumerate() {
            if is_done(step) {
                continue;
            }

            // Preparing such a step fails, and its status then shows which step is to blame.
            if steps::allowed(&step.resource.kind).is_none() {
                step.status = StepStatus::UnsupportedResource;
            }

            let prepared = self.prepare(step, manifest)?;
            if let Some(old_version) = &prepared.converted_from {
                self.report_conversion(&prepared.object, old_version);
            }
            unwritten.insert(index, prepared.object);
        }
        Ok(unwritten)
    }

    fn report_conversion(&self, object: &Value, old_version: &str) {
        let kind_name = object.text("/kind");
        let name = Key::of(object).name;
        let new_version = object.text("/apiVersion");

        let message = format!("converted {kind_name} {name} from {old_version} to {new_version}");
        self.context.recorder.normal(&kind::INSTALL_PLAN, &self.plan.metadata, "ManifestConverted", &message);
    }

    /// Every step that succeeds gets its new status, even if another fails. The first error is returned.
    async fn write_wave(&self, wave: Wave, steps: &mut [Step], unwritten: &mut Unwritten) -> Result<()> {
        let mut indexes = Vec::new();
        let mut writes = Vec::new();

        for (index, step) in steps.iter().enumerate() {
            if Wave::of(step) == wave
                && let Some(object) = unwritten.remove(&index)
            {
                indexes.push(index);
                writes.push(self.write_with_warnings(index, step, object));
            }
        }
        let outcomes = apply::together(writes).await;

        let mut result = Ok(());
        for (index, outcome) in indexes.into_iter().zip(outcomes) {
            match outcome {
                Ok(status) => steps[index].status = status,
                Err(error) if result.is_ok() => result = Err(error),
                Err(_) => {}
            }
        }
        result
    }

    /// As [`Self::write`], and the API server's warnings become an Event.
    async fn write_with_warnings(&self, index: usize, step: &Step, prepared: Value) -> Result<StepStatus> {
        let warnings = Warnings::default();
        let installer = self.bundle(step).installer.with_warnings(warnings.clone());

        let outcome = self.write(&installer, step, prepared).await;
        let status =
            outcome.with_context(|| format!("error creating {} {}", step.resource.kind, step.resource.name))?;

        let warnings = std::mem::take(&mut *warnings.lock());
        if !warnings.is_empty() {
            self.report_warnings(index, step, &warnings);
        }
        Ok(status)
    }

    fn report_warnings(&self, index: usize, step: &Step, warnings: &[String]) {
        metrics::WARNINGS.add(&[], warnings.len() as u64);

        let field_path = format!("status.plan[{index}]");
        let subject = ObjectRef { field_path, ..self.plan.metadata.reference(&kind::INSTALL_PLAN) };
        let message = format!(
            "{} warning(s) generated during installation of operator {:?} ({} {:?}): {}",
            warnings.len(),
            step.resolving,
            step.resource.kind,
            step.resource.name,
            warnings.join(", ")
        );
        self.context.recorder.record(Event::warning(subject, "AppliedWithWarnings", &message));
    }

    /// Writes the prepared object of a step, and returns the step's new status.
    pub async fn write(&self, installer: &Installer, step: &Step, prepared: Value) -> Result<StepStatus> {
        let context = self.context;

        if step.status == StepStatus::WaitingForApi {
            return self.check_on_crd(step);
        }

        let csv = context.csvs.find(self.namespace(), &step.resolving).filter(|csv| !csv.metadata.is_deleting());
        if is_deferred(step) && csv.is_none() {
            return Ok(StepStatus::NotCreated);
        }

        let shipped = Shipped::of_step(step);
        let Some(kind) = context.objects.locate(shipped, &prepared).await? else {
            return Ok(StepStatus::NotCreated);
        };

        // Once its CSV has been deleted, nothing would ever remove a cluster-scoped object. A CRD stays in any case.
        let bundle = self.bundle(step);
        let has_lost_csv = bundle.has_csv_step && csv.is_none();
        if has_lost_csv && !kind.namespaced && kind != kind::CRD {
            return Ok(StepStatus::NotCreated);
        }

        let wanted = context.objects.place(installer, shipped, kind, prepared, csv.as_deref()).await?;
        self.write_wanted(bundle, installer, wanted).await
    }

    /// CSVs and Subscriptions are only ever created. Any other object is the installer's to write.
    pub async fn write_wanted(&self, bundle: &Bundle, installer: &Installer, wanted: Wanted) -> Result<StepStatus> {
        if wanted.kind == kind::CSV {
            return self.create_csv(bundle, installer, wanted.object).await;
        }
        if wanted.kind == kind::SUBSCRIPTION {
            let existing = apply::create_or_get(installer.client(), &wanted.kind, &wanted.object).await?;
            return Ok(if existing.is_some() { StepStatus::Present } else { StepStatus::Created });
        }

        let written = installer.write(&wanted, Purpose::Install).await?;
        Ok(match written.outcome {
            Outcome::Created if wanted.kind == kind::CRD => StepStatus::WaitingForApi,
            Outcome::Created => StepStatus::Created,
            Outcome::Updated | Outcome::Unchanged => StepStatus::Present,
        })
    }

    async fn create_csv(&self, bundle: &Bundle, installer: &Installer, mut csv: Value) -> Result<StepStatus> {
        let package = Installed::of(&json::decode::<Csv>(&csv)?, None).package;

        let mut label_keys = bundle.ships_labels.clone();
        if !package.is_empty() {
            label_keys.push(labels::component(&package, self.namespace()));
        }
        for key in label_keys {
            *csv.slot(&["metadata", "labels", &key]) = "".into();
        }

        // These save the CSV controller a write.
        let annotations = olm_render::group::annotations(self.group);
        let membership = json!({"annotations": annotations, "finalizers": [labels::CSV_FINALIZER]});
        json::merge(csv.slot(&["metadata"]), &membership);

        let Some(existing) = apply::create_or_get(installer.client(), &kind::CSV, &csv).await? else {
            return Ok(StepStatus::Created);
        };
        let existing = Meta::of(&existing);
        let copied_from = existing.label(labels::COPIED_FROM);

        ensure!(!existing.is_deleting(), "an earlier one is still being deleted");
        ensure!(copied_from.is_empty(), "the operator in namespace {copied_from} serves this one already");
        Ok(StepStatus::Present)
    }
}
