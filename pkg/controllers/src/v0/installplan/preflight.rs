//! Finds everything that is in a plan's way, before the plan writes anything.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use olm_api::{Csv, Gvk, Json, field, installplan::Step, kind};
use olm_catalog::bundle::is_crd;
use olm_policy::{Obstacle, census::Census, fitness, footprint, ownership::Holder};
use olm_runtime::ApiError;
use serde_json::Value;

use super::{
    WAITING, is_done,
    step::{Bundle, Run, Wave},
};
use crate::{
    apply,
    install::{self, Origin, Purpose, Wanted},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Only the rules that protect the cluster's data.
    Rules,
    /// Also a server-side dry run of each object, which `onFailure` asks for.
    DryRun,
}

/// One thing that is in the way.
pub(super) struct Finding {
    /// The name of the CSV whose bundle it concerns.
    pub bundle: String,
    pub error: anyhow::Error,
}

impl Finding {
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.error.downcast_ref()
    }
}

pub(super) fn describe(findings: &[Finding]) -> String {
    let causes: Vec<_> = findings.iter().map(|finding| format!("{:.1000}", format!("{:#}", finding.error))).collect();
    let message = format!("nothing was changed, because of {} obstacle(s): {}", causes.len(), causes.join("; "));

    format!("{message:.16000}")
}

/// Whether a dry run's refusal only says that an earlier step has not really run.
fn is_artefact_of_dry_run(error: &anyhow::Error, manifest: &Value, manifests: &[Value]) -> bool {
    let Some(refusal) = error.downcast_ref::<ApiError>() else {
        return manifests.iter().any(|other| is_crd(other) && other["spec"]["names"]["kind"] == manifest["kind"]);
    };

    let role = &manifest["roleRef"];
    let binds_planned_role =
        manifests.iter().any(|other| other["kind"] == role["kind"] && other["metadata"]["name"] == role["name"]);

    // An object that must be made anew is validated, and then collides with the one that was not really deleted.
    refusal.is_conflict() || (binds_planned_role && refusal.is_missing_reference())
}

struct Preflight<'a> {
    run: &'a Run<'a>,
    manifests: &'a [Value],
    depth: Depth,
}

impl Preflight<'_> {
    /// The CSVs of the namespace that the plan neither brings nor replaces.
    fn neighbours(&self) -> Census {
        let all = Census { csvs: self.run.context.operators(self.run.namespace()), extensions: Vec::new() };
        let is_in_plan = |csv: &Arc<Csv>| {
            self.run.bundles().any(|bundle| all.is_same_install(bundle.installer.claimant(), &csv.metadata.key()))
        };

        Census { csvs: all.csvs.iter().filter(|csv| !is_in_plan(csv)).cloned().collect(), extensions: Vec::new() }
    }

    /// Whether an object is held by a CSV that this plan replaces, so that it may pass from one operator to another.
    fn is_about_to_be_freed(&self, error: &anyhow::Error) -> bool {
        let Some(Obstacle::Conflict { holder: Holder::Csv(holder), .. }) = error.downcast_ref() else {
            return false;
        };
        let replaced =
            |bundle: &Bundle| bundle.csv.as_ref().is_some_and(|csv| field::text(&csv.spec.replaces) == holder.name);

        holder.namespace == self.run.namespace() && self.run.bundles().any(replaced)
    }

    async fn unfitness(&self, csv: &Csv) -> Result<Vec<Obstacle>> {
        let context = self.run.context;

        let planned_csvs = self.run.bundles().filter_map(|bundle| bundle.csv.as_ref());
        let arriving: Vec<Gvk> = planned_csvs.flat_map(|planned| planned.spec.provided()).collect();
        let server = install::server_for(&context.client, csv, &arriving).await?;
        let rival_groups = context.groups_providing(&olm_render::group::provided(&csv.spec));

        let mut obstacles = fitness::in_cluster(csv, &server);
        obstacles.extend(fitness::in_group(csv, self.run.group, &rival_groups, &self.neighbours()));
        Ok(obstacles)
    }

    fn missing_crds(&self, csv: &Csv) -> Vec<anyhow::Error> {
        let is_planned =
            |name: &str| self.manifests.iter().any(|crd| is_crd(crd) && crd.text("/metadata/name") == name);
        let mut missing = Vec::new();

        for api in &csv.spec.customresourcedefinitions.required {
            let is_served = self.run.context.crds.find("", &api.name).is_some_and(|crd| crd.serves(&api.version));

            if !is_served && !is_planned(&api.name) {
                missing.push(anyhow!("{} needs version {} of CRD {}", csv.metadata.name, api.version, api.name));
            }
        }
        missing
    }

    /// What the CSV controller would refuse, or fail to write.
    async fn of_csv(&self, bundle: &Bundle, csv: &Csv) -> Result<Vec<anyhow::Error>> {
        let context = self.run.context;
        let mut errors = Vec::new();

        // A rollback goes to a version that has run here.
        if self.run.plan.rolled_back_csv().is_none() {
            errors.extend(self.unfitness(csv).await?.into_iter().map(anyhow::Error::from));
        }
        if self.depth == Depth::DryRun {
            errors.extend(self.missing_crds(csv));
        }

        let predecessor = context.csvs.find(self.run.namespace(), field::text(&csv.spec.replaces));
        let subscription = predecessor.and_then(|old| context.subscription_of(&old));
        let config = subscription.as_ref().and_then(|subscription| subscription.spec.config.as_ref());

        for foreseen in footprint::of_csv(csv, config) {
            let wanted = Wanted::new(foreseen.kind, foreseen.object, Origin::Daemon);

            let outcome = if self.depth == Depth::DryRun && wanted.kind == kind::DEPLOYMENT {
                bundle.installer.dry_run().write(&wanted, Purpose::Install).await.map(drop)
            } else {
                bundle.installer.check(&wanted).await
            };
            errors.extend(outcome.err().map(|error| about(error, &wanted.kind.kind, &wanted.key().name)));
        }
        Ok(errors)
    }

    async fn try_step(&self, step: &Step, manifest: &Value) -> Result<()> {
        let context = self.run.context;
        let bundle = self.run.bundle(step);

        let object = context.own.objects.prepare(self.run.namespace(), step, manifest)?.object;
        let Some(kind) = context.own.objects.locate(step, &object).await? else {
            return Ok(());
        };
        let wanted = context.own.objects.place(&bundle.installer, step, kind, object, bundle.csv.as_deref()).await?;

        match self.depth {
            Depth::DryRun => self.run.write_placed(bundle, &bundle.installer.dry_run(), wanted).await.map(drop),
            // These are only ever created.
            Depth::Rules if wanted.kind == kind::CSV || wanted.kind == kind::SUBSCRIPTION => Ok(()),
            Depth::Rules => bundle.installer.check(&wanted).await,
        }
    }

    /// An error means that the API server could not be asked.
    async fn of_step(&self, step: &Step, manifest: &Value, has_begun: bool) -> Result<Vec<Finding>> {
        let bundle = self.run.bundle(step);
        let mut errors = Vec::new();

        if !is_done(step)
            && step.status != WAITING
            && let Err(error) = self.try_step(step, manifest).await
        {
            errors.push(about(error, &step.resource.kind, &step.resource.name));
        }
        if let Some(csv) = bundle.csv.as_ref().filter(|_| Wave::of(step) == Wave::Csvs && !has_begun) {
            errors.extend(self.of_csv(bundle, csv).await?);
        }

        let mut findings = Vec::new();
        for error in errors {
            let refusal = error.downcast_ref::<ApiError>();
            let counts = match self.depth {
                _ if error.is::<Obstacle>() => !self.is_about_to_be_freed(&error),
                Depth::DryRun if refusal.is_some_and(ApiError::is_unanswered) => return Err(error),
                Depth::DryRun => !is_artefact_of_dry_run(&error, manifest, self.manifests),
                Depth::Rules if refusal.is_some_and(ApiError::is_transient) => return Err(error),
                // The step reports it when it runs.
                Depth::Rules => false,
            };

            if counts {
                findings.push(Finding { bundle: step.resolving.clone(), error });
            }
        }
        Ok(findings)
    }
}

/// An obstacle names its object by itself.
fn about(error: anyhow::Error, kind: &str, name: &str) -> anyhow::Error {
    if error.is::<Obstacle>() { error } else { error.context(format!("{kind} {name}")) }
}

/// Whether a plan has written anything but CSVs.
fn has_begun(steps: &[Step]) -> bool {
    steps.iter().any(|step| Wave::of(step) != Wave::Csvs && (is_done(step) || step.status == WAITING))
}

/// Everything that is in the way of the steps that are not done. An error means that not all could be checked.
pub(super) async fn findings(run: &Run<'_>, steps: &[Step], manifests: &[Value], depth: Depth) -> Result<Vec<Finding>> {
    let preflight = Preflight { run, manifests, depth };
    let has_begun = has_begun(steps);

    let checks = steps.iter().zip(manifests).map(|(step, manifest)| preflight.of_step(step, manifest, has_begun));
    let mut findings = Vec::new();

    for outcome in apply::together(checks.collect()).await {
        findings.extend(outcome?);
    }
    Ok(findings)
}
