//! Finds everything that is in a plan's way, before the plan writes anything.

use anyhow::{Result, anyhow};
use olm_api::{
    Csv, Gvk, Json,
    installplan::{Step, StepStatus},
    kind,
};
use olm_catalog::bundle::is_crd;
use olm_policy::{Obstacle, census::Census, fitness, footprint, ownership::Holder, plans::is_done};
use olm_runtime::ApiError;
use serde_json::Value;

use super::run::{Bundle, Run};
use crate::{
    apply,
    install::{self, Origin, Purpose, Shipped, Wanted},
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

    /// Whether the plan waits for this to go, however long that takes.
    pub fn holds_the_plan(&self) -> bool {
        self.obstacle().is_some_and(Obstacle::holds_a_plan)
    }
}

/// The message for a plan's status. It is cut short, since an error may quote a bundle's content.
pub(super) fn describe(findings: &[Finding]) -> String {
    let mut causes = Vec::new();
    for finding in findings {
        let cause = format!("{:#}", finding.error);
        causes.push(format!("{cause:.1000}"));
    }

    let message = format!("nothing was changed, because of {} obstacle(s): {}", causes.len(), causes.join("; "));
    format!("{message:.16000}")
}

/// Everything that is in the way of the steps that are not done. An error means that not all could be checked.
pub(super) async fn findings(run: &Run<'_>, steps: &[Step], manifests: &[Value], depth: Depth) -> Result<Vec<Finding>> {
    let has_begun = steps.iter().any(|step| !is_csv_step(step) && is_written(step));
    let preflight = Preflight { run, manifests, depth, has_begun };

    let checks = steps.iter().zip(manifests).map(|(step, manifest)| preflight.check_step(step, manifest));
    let mut findings = Vec::new();

    for outcome in apply::together(checks.collect()).await {
        findings.extend(outcome?);
    }
    Ok(findings)
}

fn is_csv_step(step: &Step) -> bool {
    step.resource.kind == kind::CSV.kind
}

fn is_written(step: &Step) -> bool {
    is_done(step) || step.status == StepStatus::WaitingForApi
}

struct Preflight<'a> {
    run: &'a Run<'a>,
    /// The objects of all the plan's steps.
    manifests: &'a [Value],
    depth: Depth,
    /// Whether the plan has written anything but CSVs. It is then too late to ask whether its operators can run.
    has_begun: bool,
}

impl Preflight<'_> {
    /// An error means that the API server could not be asked.
    async fn check_step(&self, step: &Step, manifest: &Value) -> Result<Vec<Finding>> {
        let bundle = self.run.bundle(step);
        let mut errors = Vec::new();

        if !is_written(step)
            && let Err(error) = self.try_object(bundle, step, manifest).await
        {
            errors.push(naming_object(error, &step.resource.kind, &step.resource.name));
        }
        if is_csv_step(step)
            && !self.has_begun
            && let Some(csv) = &bundle.csv
        {
            errors.extend(self.check_operator(bundle, csv).await?);
        }

        let mut findings = Vec::new();
        for error in errors {
            if self.is_inconclusive(&error) {
                return Err(error);
            }
            if self.is_in_the_way(&error, manifest) {
                findings.push(Finding { bundle: step.resolving.clone(), error });
            }
        }
        Ok(findings)
    }

    /// Whether an error leaves open what the check was meant to find out.
    fn is_inconclusive(&self, error: &anyhow::Error) -> bool {
        ApiError::of(error).is_some_and(|refusal| match self.depth {
            Depth::DryRun => refusal.is_unanswered(),
            Depth::Rules => refusal.is_transient(),
        })
    }

    fn is_in_the_way(&self, error: &anyhow::Error, manifest: &Value) -> bool {
        if let Some(obstacle) = error.downcast_ref() {
            return !self.is_about_to_be_freed(obstacle);
        }

        match self.depth {
            Depth::DryRun => !is_artefact_of_dry_run(error, manifest, self.manifests),
            // The step reports it when it runs.
            Depth::Rules => false,
        }
    }

    /// Whether an object is held by a CSV that this plan replaces, so that it may pass from one operator to another.
    fn is_about_to_be_freed(&self, obstacle: &Obstacle) -> bool {
        let Obstacle::Conflict { holder: Holder::Csv(holder), .. } = obstacle else {
            return false;
        };

        holder.namespace == self.run.namespace() && self.run.csvs().any(|csv| csv.spec.replaces_name(&holder.name))
    }

    /// Checks a step's own object.
    async fn try_object(&self, bundle: &Bundle, step: &Step, manifest: &Value) -> Result<()> {
        let installer = &bundle.installer;
        let objects = &self.run.context.objects;

        let wanted = objects.wanted(installer, Shipped::of_step(step), manifest, bundle.csv.as_deref()).await?;
        let Some(wanted) = wanted else {
            return Ok(());
        };

        match self.depth {
            Depth::DryRun => self.run.write_wanted(bundle, &installer.dry_run(), wanted).await.map(drop),
            // These are only ever created.
            Depth::Rules if wanted.kind == kind::CSV || wanted.kind == kind::SUBSCRIPTION => Ok(()),
            Depth::Rules => installer.check(&wanted).await,
        }
    }

    /// What the CSV controller would refuse, or fail to write.
    async fn check_operator(&self, bundle: &Bundle, csv: &Csv) -> Result<Vec<anyhow::Error>> {
        let mut errors = Vec::new();

        // A rollback goes to a version that has run here.
        if self.run.plan.rolled_back_csv().is_none() {
            errors.extend(self.unfitness(csv).await?.into_iter().map(anyhow::Error::from));
        }
        if self.depth == Depth::DryRun {
            errors.extend(self.missing_crds(csv));
        }

        let predecessor = self.run.predecessor(bundle);
        let subscription = predecessor.and_then(|predecessor| self.run.context.subscriptions.of_csv(&predecessor));
        let config = subscription.as_ref().and_then(|subscription| subscription.spec.config.as_ref());

        for foreseen in footprint::of_csv(csv, config) {
            let wanted = Wanted::new(foreseen.kind, foreseen.object, Origin::Daemon);

            let outcome = if self.depth == Depth::DryRun && wanted.kind == kind::DEPLOYMENT {
                bundle.installer.dry_run().write(&wanted, Purpose::Install).await.map(drop)
            } else {
                bundle.installer.check(&wanted).await
            };

            if let Err(error) = outcome {
                errors.push(naming_object(error, &wanted.kind.kind, &wanted.key().name));
            }
        }
        Ok(errors)
    }

    /// Why an operator could not run in this cluster, or in this OperatorGroup.
    async fn unfitness(&self, csv: &Csv) -> Result<Vec<Obstacle>> {
        let context = self.run.context;

        let arriving_apis: Vec<Gvk> = self.run.csvs().flat_map(|planned| planned.spec.provided()).collect();
        let server = install::server_for(&context.client, csv, &arriving_apis).await?;
        let rival_groups = context.groups.providing(&olm_render::group::provided(&csv.spec));

        let mut obstacles = fitness::in_cluster(csv, &server);
        obstacles.extend(fitness::in_group(csv, self.run.group, &rival_groups, &self.neighbours()));
        Ok(obstacles)
    }

    /// The CSVs of the namespace that the plan neither brings nor replaces.
    fn neighbours(&self) -> Census {
        let all = Census { csvs: self.run.context.csvs.operators(self.run.namespace()), extensions: Vec::new() };

        let mut csvs = all.csvs.clone();
        csvs.retain(|csv| {
            let key = csv.metadata.key();
            !self.run.bundles().any(|bundle| all.is_same_install(bundle.installer.claimant(), &key))
        });
        Census { csvs, extensions: Vec::new() }
    }

    /// An error for each required CRD that is neither served nor in the plan.
    fn missing_crds(&self, csv: &Csv) -> Vec<anyhow::Error> {
        let mut missing = Vec::new();

        for api in &csv.spec.customresourcedefinitions.required {
            let is_served = self.run.context.crds.find("", &api.name).is_some_and(|crd| crd.serves(&api.version));
            let is_planned = self.manifests.iter().any(|crd| is_crd(crd) && crd.text("/metadata/name") == api.name);

            if !is_served && !is_planned {
                missing.push(anyhow!("{} needs version {} of CRD {}", csv.metadata.name, api.version, api.name));
            }
        }
        missing
    }
}

/// Says which object an error is about. An obstacle does that by itself.
fn naming_object(error: anyhow::Error, kind: &str, name: &str) -> anyhow::Error {
    if error.is::<Obstacle>() { error } else { error.context(format!("{kind} {name}")) }
}

/// Whether a dry run's refusal of `manifest` only says that an earlier step has not really run.
fn is_artefact_of_dry_run(error: &anyhow::Error, manifest: &Value, manifests: &[Value]) -> bool {
    let Some(refusal) = ApiError::of(error) else {
        // The object's kind cannot be discovered until the plan has created its CRD.
        return manifests.iter().any(|other| is_crd(other) && other["spec"]["names"]["kind"] == manifest["kind"]);
    };

    // An object that must be made anew is validated, and then collides with the one that was not really deleted.
    if refusal.is_conflict() {
        return true;
    }

    let role = &manifest["roleRef"];
    let binds_planned_role =
        manifests.iter().any(|other| other["kind"] == role["kind"] && other["metadata"]["name"] == role["name"]);
    binds_planned_role && refusal.is_missing_reference()
}
