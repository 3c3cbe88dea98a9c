//! Rolls out a bundle that was edited and has kept its name.
//!
//! A plan updates a bundle's objects, but it only ever creates a CSV, and it removes nothing. So the client waits for
//! the plan, changes the CSV in place, and removes what the bundle no longer has. Deleting the CSV instead would take
//! down the operator, its webhooks, and the values that an admin has put in its Secrets.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context as _, Result, bail};
use olm_api::{
    Csv, InstallPlan, Json, Key, Meta, csv,
    installplan::{Phase, StepResource},
    json, kind, labels,
};
use olm_policy::{plans, update};
use olm_render::{permissions, steps};
use serde_json::{Value, json};

use crate::{Check, Failure, Session, preview::Refused};

/// How long the daemon is given to refuse a plan, even if the user does not want to wait.
const FIRST_VERDICT: Duration = Duration::from_secs(5);
const VERDICT_POLL: Duration = Duration::from_millis(50);

pub(super) struct Edit {
    plan: Key,
    /// The CSV as it runs.
    installed: Csv,
    /// The merge patch that makes it the bundle's.
    patch: Value,
    /// The objects of the earlier install that the bundle no longer has.
    dropped: Vec<Shipped>,
}

/// An object that a plan installs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shipped {
    kind: &'static str,
    api_version: &'static str,
    name: String,
}

impl Shipped {
    fn new(kind: &str, name: &str) -> Option<Self> {
        let allowed = steps::allowed(kind)?;
        Some(Self { kind: allowed.kind, api_version: allowed.api_version, name: name.into() })
    }

    fn by(plan: &InstallPlan) -> BTreeSet<Self> {
        resources(plan).filter_map(|resource| Self::new(&resource.kind, &resource.name)).collect()
    }
}

fn resources(plan: &InstallPlan) -> impl Iterator<Item = &StepResource> {
    plan.status.plan.iter().map(|step| &step.resource)
}

/// Other labels and annotations stay, since the daemon and admins write some too.
fn csv_patch(installed: &Csv, wanted: &Csv, plan: &InstallPlan) -> Value {
    let mut labels = wanted.metadata.labels.clone();
    for resource in resources(plan).filter(|resource| steps::is_unwatched(&resource.kind)) {
        labels.insert(format!("{}{}", steps::SHIPS_PREFIX, resource.kind), String::new());
    }

    json!({
        "metadata": {"labels": labels, "annotations": wanted.metadata.annotations},
        "spec": json::diff(&json::of(&installed.spec), &json::of(&wanted.spec)),
    })
}

/// The earlier plan may have been pruned, but the roles that it made also follow from the CSV. A CRD always stays.
fn dropped(installed: &Csv, earlier: Option<&InstallPlan>, plan: &InstallPlan) -> Vec<Shipped> {
    let mut before = earlier.map(Shipped::by).unwrap_or_default();
    for object in permissions::render(installed, &installed.metadata.namespace) {
        before.extend(Shipped::new(object.text("/kind"), object.text("/metadata/name")));
    }

    let after = Shipped::by(plan);
    before.into_iter().filter(|object| object.kind != kind::CRD.kind && !after.contains(object)).collect()
}

/// A cluster-scoped object can have no namespaced owner, so labels name its CSV.
fn belongs_only_to(object: &Meta, csv: &Meta) -> bool {
    if object.namespace.is_empty() {
        return object.label(labels::OWNER) == csv.name && object.label(labels::OWNER_NAMESPACE) == csv.namespace;
    }
    matches!(&object.owner_references[..], [owner] if owner.uid == csv.uid)
}

impl Session {
    pub(super) async fn refusal_to_edit(&self, namespace: &str) -> Result<Option<Refused>> {
        if self.may("patch", &kind::CSV, namespace).await? {
            return Ok(None);
        }

        let cause = format!("you may not change the ClusterServiceVersions of namespace {namespace}");
        Ok(Some(Refused::new(cause, "give the bundle a new version")))
    }

    /// What is left to the client if this plan, which has yet to be created, is for a CSV that exists.
    pub(super) async fn edit_made_by(&self, plan: &InstallPlan) -> Result<Option<Edit>> {
        let Some(step) = resources(plan).find(|resource| resource.kind == kind::CSV.kind) else { return Ok(None) };

        let key = Key::new(&plan.metadata.namespace, &step.name);
        let installed: Option<Csv> = self.client.get(&kind::CSV, &key).await?;
        let Some(installed) = installed.filter(|csv| !csv.is_copy() && !csv.metadata.is_deleting()) else {
            return Ok(None);
        };

        let earlier: Option<InstallPlan> = self.client.get(&kind::INSTALL_PLAN, &plan.metadata.key()).await?;
        Ok(Some(Edit {
            plan: plan.metadata.key(),
            patch: csv_patch(&installed, &serde_json::from_str(&step.manifest)?, plan),
            dropped: dropped(&installed, earlier.as_ref(), plan),
            installed,
        }))
    }

    pub(super) async fn roll_out(&self, edit: &Edit) -> Result<()> {
        // The new pods need the plan's CRDs and roles.
        if self.timeout.is_zero() {
            self.await_first_verdict(&edit.plan).await?;
        } else {
            self.wait(|| self.check_plan(&edit.plan)).await?;
        }

        let key = edit.installed.metadata.key();
        self.client.patch(&kind::CSV, &key, &edit.patch).await.with_context(|| format!("cannot change {key}"))?;

        // A CSV's status does not say which spec it is about, so an old `Succeeded` would pass for the edit's.
        let status = json!({
            "phase": csv::Phase::Pending,
            "reason": csv::Reason::RequirementsUnknown,
            "message": "its bundle was edited",
        });
        self.client.patch_status(&kind::CSV, &key, &json!({"status": status})).await?;

        for object in &edit.dropped {
            let outcome = self.remove_dropped(object, &edit.installed.metadata).await;
            outcome.with_context(|| format!("cannot remove {} {}", object.kind, object.name))?;
        }
        Ok(())
    }

    /// Fails if the plan stops at once, so that the CSV of a bundle that the daemon refuses stays as it is.
    async fn await_first_verdict(&self, key: &Key) -> Result<()> {
        let watch = async {
            while let Check::WaitingFor(_) = self.check_plan(key).await? {
                tokio::time::sleep(VERDICT_POLL).await;
            }
            anyhow::Ok(())
        };

        tokio::time::timeout(FIRST_VERDICT, watch).await.unwrap_or(Ok(()))
    }

    async fn check_plan(&self, key: &Key) -> Result<Check<()>> {
        let plan: Option<InstallPlan> = self.client.get(&kind::INSTALL_PLAN, key).await?;
        let plan = plan.with_context(|| format!("InstallPlan {key} was deleted"))?;
        let message = &plan.status.message;

        if plan.is_held() || plans::is_refused(&plan) || plan.status.phase == Some(Phase::Failed) {
            bail!(Failure::NotReady(format!("the edit is not rolled out, as InstallPlan {key} stopped: {message}")));
        }
        if plan.status.phase == Some(Phase::Complete) {
            return Ok(Check::Done(()));
        }
        Ok(Check::WaitingFor(format!("InstallPlan {key} to complete. {message}").trim_end().into()))
    }

    /// As in an upgrade, an object stays if it has another owner, or holds an admin's values.
    async fn remove_dropped(&self, object: &Shipped, csv: &Meta) -> Result<()> {
        let Some(kind) = self.client.discover(object.api_version, object.kind).await? else { return Ok(()) };
        let key = if kind.namespaced { Key::new(&csv.namespace, &object.name) } else { Key::cluster(&object.name) };
        let Some(live) = self.client.get::<Value>(&kind, &key).await? else { return Ok(()) };

        let metadata = Meta::of(&live);
        if belongs_only_to(&metadata, csv) && !update::has_edited_values(&kind, &live) {
            self.client.delete(&kind, &metadata).await?;
        }
        Ok(())
    }
}
