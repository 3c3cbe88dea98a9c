//! Shows and approves what awaits approval. Only what was shown is ever approved.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use olm_api::{InstallPlan, Key, installplan::Change, kind, labels};
use olm_catalog::Content;
use olm_render::changes;
use serde_json::json;

use super::ATTEMPTS;
use crate::{
    Failure, OlmApi, Session,
    installed::{self, Installed, Pending},
    words,
};

/// What a plan that awaits approval would change.
pub struct Review {
    pub changes: Vec<Change>,
    /// Why something could not be shown.
    pub partial: Option<&'static str>,
}

/// The bundle of one CSV of a plan, if its steps hold their manifests. Roles are left out, as the CSV states the rights.
fn inline_content(plan: &InstallPlan, csv_name: &str) -> Option<Content> {
    let steps = plan.status.plan.iter().filter(|step| step.resolving == csv_name);
    let steps = steps.filter(|step| !step.resource.kind.contains("Role"));
    let manifests = steps.filter_map(|step| serde_json::from_str(&step.resource.manifest).ok());

    Content::new(manifests.collect()).ok()
}

impl Session {
    /// What a waiting plan changes. Upstream's plans do not say, so theirs is worked out from the steps that are inline.
    pub async fn review(&self, install: &Installed, pending: &Pending) -> Result<Review> {
        if !pending.changes.is_empty() || install.api == OlmApi::V1 {
            return Ok(Review { changes: pending.changes.clone(), partial: None });
        }

        let key = Key::new(&install.namespace, &pending.plan);
        let plan: InstallPlan = self.client.get(&kind::INSTALL_PLAN, &key).await?.unwrap_or_default();
        let csvs = self.csvs(&install.namespace).await?;

        let mut all = Vec::new();
        let mut partial = None;
        for csv_name in &pending.csvs {
            let Some(content) = inline_content(&plan, csv_name) else {
                partial = Some("this plan does not say what it changes");
                continue;
            };

            let replaced = csvs.iter().find(|csv| content.csv.spec.replaces_name(&csv.metadata.name));
            let is_global = replaced.is_some_and(|csv| csv.metadata.annotation(labels::TARGETS).is_empty());
            all.extend(self.changes(&content, replaced, is_global).await);
        }
        Ok(Review { changes: changes::arrange(all), partial })
    }

    /// Approves a plan if it is still the one with this fingerprint, and returns whether it was.
    pub async fn approve_if_unchanged(&self, key: &Key, fingerprint: &str) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            let plan = match self.client.get::<InstallPlan>(&kind::INSTALL_PLAN, key).await? {
                Some(plan) if installed::fingerprint(&plan) == fingerprint => plan,
                _ => return Ok(false),
            };

            let patch = json!({"spec": {"approved": true}});
            match self.client.patch_seen(&kind::INSTALL_PLAN, &plan.metadata, patch).await {
                Ok(_) => return Ok(true),
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(error.into()),
            }
        }
        bail!("InstallPlan {key} keeps changing, so it was not approved")
    }

    /// Approves what awaits approval if it is still as it was shown, and returns whether it was.
    pub async fn approve_pending(&self, install: &Installed, pending: &Pending) -> Result<bool> {
        match install.api {
            OlmApi::V0 => {
                self.approve_if_unchanged(&Key::new(&install.namespace, &pending.plan), &pending.fingerprint).await
            }
            OlmApi::V1 => self.approve_bundle(&install.key(), &pending.fingerprint).await,
        }
    }

    async fn approve_bundle(&self, key: &Key, fingerprint: &str) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            let install = self.exactly(OlmApi::V1, key).await?;
            let (Some(extension), Some(pending)) = (&install.extension, &install.pending) else {
                return Ok(false);
            };
            if pending.fingerprint != fingerprint {
                return Ok(false);
            }

            // Approvals that were given in advance stay.
            let approved: BTreeSet<&String> = extension.spec.approved_csvs.iter().chain(&pending.csvs).collect();
            let patch = json!({"spec": {"approvedCSVs": approved}});

            match self.client.patch_seen(&kind::CLUSTER_EXTENSION, &extension.metadata, patch).await {
                Ok(_) => return Ok(true),
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error.into()),
            }
        }
        bail!("ClusterExtension {} keeps changing, so nothing was approved", key.name)
    }

    /// Approves what an install was shown to wait for, or fails and says what awaits approval now.
    pub async fn approve_shown(&self, api: OlmApi, key: &Key, fingerprint: &str) -> Result<()> {
        let install = self.exactly(api, key).await?;

        if let Some(pending) = install.pending.as_ref().filter(|pending| pending.fingerprint == fingerprint)
            && self.approve_pending(&install, pending).await?
        {
            return Ok(());
        }
        Err(self.no_longer_as_shown(&format!("the upgrade of {}", install.package), &key.namespace).await?.into())
    }

    /// Approves the InstallPlan that was shown, or fails and says what awaits approval now.
    pub async fn approve(&self, plan: &Key, fingerprint: &str) -> Result<()> {
        if self.approve_if_unchanged(plan, fingerprint).await? {
            return Ok(());
        }
        Err(self.no_longer_as_shown(&format!("InstallPlan {plan}"), &plan.namespace).await?.into())
    }

    async fn no_longer_as_shown(&self, subject: &str, namespace: &str) -> Result<Failure> {
        let installs = self.installed(namespace).await?;
        let waiting: BTreeSet<String> =
            installs.into_iter().filter_map(|install| install.pending).flat_map(|pending| pending.csvs).collect();

        let now = match waiting.len() {
            0 => "nothing awaits".into(),
            1 => format!("{} awaits", words::list(waiting)),
            _ => format!("{} await", words::list(waiting)),
        };
        Ok(Failure::Undecided(format!(
            "{subject} is no longer as it was shown, so nothing was approved; now {now} approval"
        )))
    }
}
