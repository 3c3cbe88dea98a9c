//! Removes an operator. Its CRDs and their resources stay unless they are to be purged.
//!
//! A removal is first planned, which writes nothing. Carrying it out deletes only what that plan listed.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use olm_api::{
    Key, Meta,
    builtin::{Crd, Deployment},
    extension::{OWNER_NAME, PURGE},
    field, kind, labels,
};
use olm_policy::{
    census::{Census, Claimant},
    removal::{self, CrdRemoval, Depth, Reason, Scope},
};
use olm_render::hash;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Failure, OlmApi, Session, installed::Installed};

/// How much is removed with an operator.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Extent {
    /// Also deletes its custom resources and its CRDs.
    pub purge: bool,
    /// Also removes what was installed only for this operator.
    pub dependencies: bool,
}

/// All that an uninstall would do.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub removes: Vec<String>,
    pub keeps: Vec<String>,
    pub unneeded: Vec<String>,
    pub needed_by: Vec<String>,
    /// The number of custom resources of the operator's APIs.
    pub instances: usize,
    /// How many of those are deleted.
    pub purged_instances: usize,
    /// Changes whenever anything else would be deleted.
    pub fingerprint: String,
    #[serde(skip)]
    parts: Vec<Part>,
}

/// One operator that goes.
struct Part {
    install: Installed,
    crds: Vec<CrdPlan>,
}

/// What becomes of one of an operator's CRDs, and of its resources.
struct CrdPlan {
    crd: Crd,
    outcome: CrdRemoval,
}

fn as_resolver_sees(install: &Installed) -> Option<olm_resolver::Installed> {
    match &install.running {
        Some(csv) => Some(olm_resolver::Installed::of(csv, Some(&install.package))),
        None => olm_resolver::Installed::of_bundle_status(install.extension.as_ref()?),
    }
}

fn needs(user: &Installed, used: &Installed) -> bool {
    let is_within_reach = user.namespace == used.namespace || user.extension.is_some() || used.extension.is_some();
    if !is_within_reach {
        return false;
    }

    match (as_resolver_sees(user), as_resolver_sees(used)) {
        (Some(user), Some(used)) => user.needs(&used),
        _ => false,
    }
}

/// The Subscription or ClusterExtension, if there is one.
fn request_of(install: &Installed) -> Option<&Meta> {
    let subscription = install.subscription.as_ref().map(|subscription| &subscription.metadata);
    subscription.or(install.extension.as_ref().map(|extension| &extension.metadata))
}

/// The operators that were installed as dependencies, and that nothing needs once `target` has gone.
fn unneeded_after(target: &Installed, others: &[Installed]) -> Vec<Installed> {
    let is_dependency = |install: &Installed| {
        request_of(install).is_some_and(|request| request.annotations.contains_key(labels::GENERATED_BY))
    };

    let mut staying = others.to_vec();
    let mut unneeded: Vec<Installed> = Vec::new();

    while let Some(index) = staying.iter().position(|install| {
        let was_needed = needs(target, install) || unneeded.iter().any(|user| needs(user, install));
        is_dependency(install) && was_needed && !staying.iter().any(|user| needs(user, install))
    }) {
        unneeded.push(staying.remove(index));
    }
    unneeded
}

fn claimant(install: &Installed) -> Claimant {
    match (&install.extension, &install.running) {
        (Some(extension), _) => {
            Claimant::of_extension(extension, field::text(&install.csv), field::text(&install.version))
        }
        (None, Some(csv)) => Claimant::of_csv(csv),
        (None, None) => Claimant::of_csv_key(&install.key()),
    }
}

fn resources_text(count: usize) -> String {
    format!("{count} resource{}", if count == 1 { "" } else { "s" })
}

impl Removal {
    fn describe_install(&mut self, install: &Installed) {
        let contents = "with its Deployments, RBAC and webhooks";

        if install.subscription.is_some() {
            self.removes.push(format!("Subscription {}", install.key()));
        }
        if let Some(csv) = &install.running {
            self.removes.push(format!("ClusterServiceVersion {}, {contents}", csv.metadata.key()));
        }
        if install.extension.is_some() {
            self.removes.push(format!("ClusterExtension {}, {contents}", install.name));
        }
    }

    fn describe_crd(&mut self, name: &str, resource_count: Option<usize>, outcome: &CrdRemoval) {
        let purged = outcome.purged.len();
        self.instances += resource_count.unwrap_or(0);
        self.purged_instances += purged;

        let Some(reason) = &outcome.kept_because else {
            self.removes.push(format!("CRD {name} and its {}", resources_text(purged)));
            return;
        };
        if purged > 0 {
            self.removes.push(format!("{} of CRD {name}", resources_text(purged)));
        }

        let kept = resource_count.map_or("resources".into(), |count| resources_text(count - purged));
        self.keeps.push(match reason {
            Reason::NotPurged => format!("CRD {name} and its {kept}"),
            reason => format!("CRD {name} and its {kept}, {reason}"),
        });
    }

    /// A hash of the identity of everything that is deleted.
    fn seal(&mut self) {
        let mut uids = Vec::new();

        for Part { install, crds } in &self.parts {
            uids.extend(request_of(install).map(|request| &request.uid));
            uids.extend(install.running.as_ref().map(|csv| &csv.metadata.uid));

            for CrdPlan { crd, outcome } in crds {
                if outcome.kept_because.is_none() {
                    uids.push(&crd.metadata.uid);
                }
                uids.extend(outcome.purged.iter().map(|resource| &resource.uid));
            }
        }
        self.fingerprint = hash::of_json(&(uids, &self.needed_by));
    }
}

impl Session {
    /// `None` if they cannot be listed in all namespaces.
    async fn resources_of(&self, crd: &Crd) -> Option<Vec<Meta>> {
        let resources = self.client.list(&crd.stored_kind(), "", "").await.ok()?;
        Some(resources.iter().map(Meta::of).collect())
    }

    async fn depth(&self, install: &Installed, extent: Extent) -> Result<Depth> {
        let Some(extension) = &install.extension else {
            return Ok(match &install.running {
                Some(csv) if extent.purge => Depth::Purge(Scope::of_csv(csv)),
                _ => Depth::KeepResources,
            });
        };
        if !extent.purge && extension.metadata.annotation(PURGE) != "true" {
            return Ok(Depth::KeepResources);
        }

        let selector = format!("{OWNER_NAME}={}", extension.owner_labels().remove(OWNER_NAME).unwrap_or_default());
        let deployments: Vec<Deployment> =
            self.list_if_allowed(&kind::DEPLOYMENT, &install.namespace, &selector).await?;

        Ok(Depth::Purge(Scope::of_extension(extension, deployments.first())))
    }

    async fn plan_part(
        &self,
        install: Installed,
        extent: Extent,
        census: &Census,
        removal: &mut Removal,
    ) -> Result<Part> {
        let depth = self.depth(&install, extent).await?;
        let mut crds = Vec::new();
        removal.describe_install(&install);

        for name in BTreeSet::from_iter(install.provides.iter().map(|api| &api.name)) {
            let crd = match self.client.get::<Crd>(&kind::CRD, &Key::cluster(name)).await {
                Ok(Some(crd)) => crd,
                Ok(None) => continue,
                Err(error) if error.is_forbidden() && matches!(depth, Depth::KeepResources) => {
                    removal.keeps.push(format!("CRD {name} and its resources"));
                    continue;
                }
                Err(error) => return Err(error.into()),
            };

            let resources = self.resources_of(&crd).await;
            let outcome = removal::of_crd(&claimant(&install), &crd, resources.as_deref(), &depth, census);

            removal.describe_crd(name, resources.as_ref().map(Vec::len), &outcome);
            crds.push(CrdPlan { crd, outcome });
        }
        Ok(Part { install, crds })
    }

    /// Writes nothing.
    pub async fn plan_uninstall(&self, target: &Installed, extent: Extent) -> Result<Removal> {
        let mut others = self.installed("").await?;
        others.retain(|other| other.api != target.api || other.key() != target.key());

        let package = |install: &Installed| install.package.clone();
        let unneeded = unneeded_after(target, &others);
        let mut removal = Removal {
            needed_by: others.iter().filter(|other| needs(other, target)).map(package).collect(),
            unneeded: unneeded.iter().map(package).collect(),
            ..Removal::default()
        };

        let mut going = vec![target.clone()];
        if extent.dependencies {
            going.extend(unneeded);
        }

        let mut census = self.census().await?;
        for install in going {
            let part = self.plan_part(install, extent, &census, &mut removal).await?;

            // By the turn of its dependencies, this operator no longer uses their CRDs.
            census = census.without(&claimant(&part.install));
            removal.parts.push(part);
        }

        removal.seal();
        Ok(removal)
    }

    /// Plans the removal again, and carries it out if it is still the one with the fingerprint that was `shown`.
    pub async fn uninstall(&self, api: OlmApi, key: &Key, extent: Extent, shown: &str) -> Result<Removal> {
        let removal = self.plan_uninstall(&self.exactly(api, key).await?, extent).await?;
        ensure!(
            removal.fingerprint == shown,
            Failure::Undecided(format!(
                "the cluster has changed since the removal was shown, so nothing was removed; it would now remove: {}",
                removal.removes.join("; ")
            ))
        );

        let mut spared = Vec::new();
        for part in &removal.parts {
            spared.extend(self.remove_part(part).await?);
        }

        if !spared.is_empty() {
            bail!(Failure::NotReady(format!(
                "the operator is removed, but these CRDs stay, as they have resources that were not shown: {}",
                spared.join(", ")
            )));
        }
        Ok(removal)
    }

    async fn purge_resources(&self, crd: &Crd, resources: &[Meta]) -> Result<()> {
        let kind = crd.stored_kind();

        for resource in resources {
            self.client.delete(&kind, resource).await?;
        }
        for resource in resources {
            self.wait_gone(&kind, resource).await?;
        }
        Ok(())
    }

    async fn remove_operator(&self, install: &Installed) -> Result<()> {
        if let Some(extension) = &install.extension {
            // With its annotation, the daemon would also purge what has been made since the removal was shown.
            if extension.metadata.annotations.contains_key(PURGE) {
                let patch = json!({"metadata": {"annotations": {PURGE: null}}});
                self.client.patch(&kind::CLUSTER_EXTENSION, &extension.metadata.key(), &patch).await?;
            }

            self.client.delete(&kind::CLUSTER_EXTENSION, &extension.metadata).await?;
            return self.wait_gone(&kind::CLUSTER_EXTENSION, &extension.metadata).await;
        }

        // Midway through an upgrade there are several, and an older one would take the place of a deleted one.
        let label = labels::component(&install.package, &install.namespace);
        let mut csvs = self.csvs(&install.namespace).await?;
        csvs.retain(|csv| install.has_csv(&csv.metadata.name) || csv.metadata.labels.contains_key(&label));
        csvs.sort_by_key(|csv| install.has_csv(&csv.metadata.name));

        for csv in csvs {
            self.client.delete(&kind::CSV, &csv.metadata).await?;
            self.wait_gone(&kind::CSV, &csv.metadata).await?;
        }
        Ok(())
    }

    /// Resources go first, while the operator still runs their finalizers. It can be repeated if it is interrupted.
    /// Returns the CRDs that were to go, and that have gained resources meanwhile.
    async fn remove_part(&self, Part { install, crds }: &Part) -> Result<Vec<String>> {
        if let Some(subscription) = &install.subscription {
            self.client.delete(&kind::SUBSCRIPTION, &subscription.metadata).await?;
        }
        for CrdPlan { crd, outcome } in crds {
            self.purge_resources(crd, &outcome.purged).await?;
        }
        self.remove_operator(install).await?;

        let mut spared = Vec::new();
        for CrdPlan { crd, .. } in crds.iter().filter(|plan| plan.outcome.kept_because.is_none()) {
            // The daemon deletes an extension's empty CRDs itself.
            if self.client.get::<Crd>(&kind::CRD, &crd.metadata.key()).await?.is_none() {
                continue;
            }

            if self.resources_of(crd).await.is_some_and(|resources| resources.is_empty()) {
                self.client.delete(&kind::CRD, &crd.metadata).await?;
                self.wait_gone(&kind::CRD, &crd.metadata).await?;
            } else {
                spared.push(crd.metadata.name.clone());
            }
        }
        Ok(spared)
    }
}
