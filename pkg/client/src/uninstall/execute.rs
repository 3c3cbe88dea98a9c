//! Carries out a removal that has been planned.
//!
//! Nothing here is spawned, so a caller that drops the future stops the removal. Until its resources have gone, the
//! operator and its Subscription are untouched, and the same removal can be planned again at any point.

use std::fmt;

use anyhow::{Result, bail, ensure};
use olm_api::{
    ClusterExtension, Conditions, Key, Kind, Meta,
    builtin::Crd,
    condition::ReadinessType,
    extension::{PURGE, Reason, SKIP_HOOKS},
    json, kind, labels,
};
use olm_policy::removal;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Extent, Part, Purged, Removal};
use crate::{Check, Failure, OlmApi, Session, installed::Installed, words};

/// An object that has been deleted, and has not gone yet.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Awaited {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub finalizers: Vec<String>,
}

/// The text follows "waiting for".
impl fmt::Display for Awaited {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} to go", self.kind, Key::new(&self.namespace, &self.name))?;

        match self.finalizers.len() {
            0 => Ok(()),
            1 => write!(formatter, ", which the finalizer {} holds", words::list(&self.finalizers)),
            _ => write!(formatter, ", which the finalizers {} hold", words::list(&self.finalizers)),
        }
    }
}

/// It is called each time that an object is found to be still there.
pub type Report<'a> = &'a (dyn Fn(&Awaited) + Sync);

impl Session {
    /// Plans the removal again, and carries it out if it is still the one with the fingerprint that was `shown`.
    pub async fn uninstall(&self, api: OlmApi, key: &Key, extent: Extent, shown: &str) -> Result<Removal> {
        self.uninstall_reporting(api, key, extent, shown, &|_| {}).await
    }

    /// As [`Self::uninstall`], and tells what it is waiting for.
    pub async fn uninstall_reporting(
        &self,
        api: OlmApi,
        key: &Key,
        extent: Extent,
        shown: &str,
        report: Report<'_>,
    ) -> Result<Removal> {
        let removal = self.plan_uninstall(&self.exactly(api, key).await?, extent).await?;
        ensure!(
            removal.fingerprint == shown,
            Failure::Undecided(format!(
                "the cluster has changed since the removal was shown, so nothing was removed; it would now remove: {}",
                removal.removes.join("; ")
            ))
        );

        let remover = Remover { session: self, report, skips_hooks: extent.skip_hooks };
        let mut spared = Vec::new();
        for part in &removal.parts {
            spared.extend(remover.remove(part).await?);
        }

        match spared.len() {
            0 => Ok(removal),
            1 => bail!(not_shown(format!("CRD {} stays, as it has", words::list(spared)))),
            _ => bail!(not_shown(format!("the CRDs {} stay, as they have", words::list(spared)))),
        }
    }
}

fn not_shown(what_stays: String) -> Failure {
    Failure::NotReady(format!("the operator is removed, but {what_stays} resources that were not shown"))
}

/// Fails if a delete hook has, since waiting would change nothing.
fn check_delete_hooks(extension: &ClusterExtension) -> Result<()> {
    // A deletion raises the generation, which tells this failure from that of an earlier upgrade.
    if let Some(ready) = extension.status.conditions.find(ReadinessType::Ready)
        && ready.reason == Reason::HookFailed
        && ready.observed_generation == extension.metadata.generation
    {
        bail!(Failure::NotReady(format!("{}, as uninstall --no-hooks does", ready.message)));
    }
    Ok(())
}

struct Remover<'a> {
    session: &'a Session,
    report: Report<'a>,
    skips_hooks: bool,
}

impl Remover<'_> {
    /// Resources go first, while the operator still runs their finalizers. Returns the CRDs that were to go, and that
    /// have gained resources meanwhile.
    async fn remove(&self, part: &Part) -> Result<Vec<String>> {
        self.purge(&part.resources).await?;

        if let Some(subscription) = &part.install.subscription {
            self.session.client.delete(&kind::SUBSCRIPTION, &subscription.metadata).await?;
        }
        self.remove_operator(&part.install).await?;

        let mut spared = Vec::new();
        for crd in &part.crds {
            if !self.remove_if_empty(crd).await? {
                spared.push(crd.metadata.name.clone());
            }
        }
        Ok(spared)
    }

    async fn purge(&self, resources: &[Purged]) -> Result<()> {
        let objects: Vec<&Value> = resources.iter().map(|resource| &resource.object).collect();

        for wave in removal::waves(&objects) {
            let wave: Vec<&Purged> = wave.into_iter().map(|index| &resources[index]).collect();

            for resource in &wave {
                self.session.client.delete(&resource.kind, &resource.metadata).await?;
            }
            for resource in &wave {
                self.wait_gone(&resource.kind, &resource.metadata).await?;
            }
        }
        Ok(())
    }

    async fn remove_operator(&self, install: &Installed) -> Result<()> {
        if let Some(extension) = &install.extension {
            // With its annotation, the daemon would also purge what has been made since the removal was shown.
            if extension.metadata.annotations.contains_key(PURGE) {
                let patch = json!({"metadata": {"annotations": {PURGE: null}}});
                self.session.client.patch(&kind::CLUSTER_EXTENSION, &extension.metadata.key(), &patch).await?;
            }

            if self.skips_hooks {
                let patch = json!({"metadata": {"annotations": {SKIP_HOOKS: "true"}}});
                self.session.client.patch(&kind::CLUSTER_EXTENSION, &extension.metadata.key(), &patch).await?;
            }

            return self.delete_and_wait(&kind::CLUSTER_EXTENSION, &extension.metadata).await;
        }

        // Midway through an upgrade there are several, and an older one would take the place of a deleted one.
        let label = labels::component(&install.package, &install.namespace);
        let mut csvs = self.session.csvs(&install.namespace).await?;
        csvs.retain(|csv| install.has_csv(&csv.metadata.name) || csv.metadata.labels.contains_key(&label));
        csvs.sort_by_key(|csv| install.has_csv(&csv.metadata.name));

        for csv in csvs {
            self.delete_and_wait(&kind::CSV, &csv.metadata).await?;
        }
        Ok(())
    }

    /// Returns whether the CRD has gone.
    async fn remove_if_empty(&self, crd: &Crd) -> Result<bool> {
        // The daemon deletes an extension's empty CRDs itself.
        if self.session.client.get::<Crd>(&kind::CRD, &crd.metadata.key()).await?.is_none() {
            return Ok(true);
        }

        let is_empty = self.session.resources_of(&crd.stored_kind(), "").await.is_some_and(|found| found.is_empty());
        if is_empty {
            self.delete_and_wait(&kind::CRD, &crd.metadata).await?;
        }
        Ok(is_empty)
    }

    async fn delete_and_wait(&self, kind: &Kind, object: &Meta) -> Result<()> {
        self.session.client.delete(kind, object).await?;
        self.wait_gone(kind, object).await
    }

    /// A new object with the same name does not count.
    async fn wait_gone(&self, kind: &Kind, object: &Meta) -> Result<()> {
        let key = object.key();

        let check = || async {
            let live = self.session.client.get::<Value>(kind, &key).await?;
            let Some(live) = live.filter(|live| Meta::of(live).uid == object.uid) else {
                return Ok(Check::Done(()));
            };
            if *kind == kind::CLUSTER_EXTENSION && !self.skips_hooks {
                check_delete_hooks(&json::decode(&live)?)?;
            }

            let Meta { namespace, name, finalizers, .. } = Meta::of(&live);
            let awaited = Awaited { kind: kind.kind.to_string(), namespace, name, finalizers };

            (self.report)(&awaited);
            Ok(Check::WaitingFor(awaited.to_string()))
        };
        self.session.wait(check).await
    }
}
