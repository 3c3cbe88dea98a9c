//! Moves an install: to another pin or channel, through an approval, or back.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use olm_api::{InstallPlan, Json, Key, Subscription, installplan::Change, kind, labels};
use olm_catalog::Content;
use olm_render::changes;
use serde_json::{Value, json};

use crate::{
    Check, Failure, OlmApi, Session,
    install::check_pin,
    installed::{self, Installed, Pending, Rollback},
    packages,
};

/// How often a write is tried while the daemon's status updates get in its way.
const ATTEMPTS: usize = 10;

/// A change to one optional setting.
#[derive(Clone)]
pub enum Edit {
    Set(String),
    Remove,
}

impl Edit {
    /// On a command line, empty text removes a setting.
    pub fn from_flag(text: String) -> Self {
        if text.is_empty() { Self::Remove } else { Self::Set(text) }
    }

    fn value(&self) -> Option<&str> {
        match self {
            Self::Set(text) => Some(text),
            Self::Remove => None,
        }
    }
}

/// Where an install is to move. `None` leaves a setting as it is.
#[derive(Default)]
pub struct Target {
    pub version: Option<Edit>,
    pub channel: Option<Edit>,
    /// Lets rejected versions be tried again.
    pub retry: bool,
}

impl Target {
    fn extension_patch(&self) -> Value {
        let mut patch = json!({});

        if self.retry {
            *patch.slot(&["spec", "rejectedCSVs"]) = Value::Null;
        }
        if let Some(version) = &self.version {
            *patch.slot(&["spec", "source", "catalog", "version"]) = json!(version.value());
        }
        if let Some(channel) = &self.channel {
            let channels = channel.value().map(|name| [name]);
            *patch.slot(&["spec", "source", "catalog", "channels"]) = json!(channels);
        }
        patch
    }

    fn subscription_patch(&self, now: Timestamp) -> Value {
        let mut patch = json!({});

        if self.retry {
            // The annotation has the daemon forget the versions that it rejected by itself.
            *patch.slot(&["spec", "rejectedCSVs"]) = Value::Null;
            *patch.slot(&["metadata", "annotations", labels::RETRY]) = json!(now.to_string());
        }
        if let Some(version) = &self.version {
            *patch.slot(&["spec", "version"]) = json!(version.value());
        }
        if let Some(channel) = &self.channel {
            *patch.slot(&["spec", "channel"]) = json!(channel.value());
        }
        patch
    }
}

/// What a plan that awaits approval would change.
pub struct Review {
    pub changes: Vec<Change>,
    /// Why something could not be shown.
    pub partial: Option<&'static str>,
}

/// Whether this daemon manages a Subscription. Upstream OLM does not record the generation.
pub(crate) fn is_managed_by_daemon(subscription: &Subscription) -> bool {
    subscription.status.observed_generation > 0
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
        if !pending.changes.is_empty() {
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

    /// Approves the plan that was shown, or fails and says what awaits approval now.
    pub async fn approve(&self, key: &Key, fingerprint: &str) -> Result<()> {
        if self.approve_if_unchanged(key, fingerprint).await? {
            return Ok(());
        }

        let installs = self.installed(&key.namespace).await?;
        let waiting: BTreeSet<String> =
            installs.into_iter().filter_map(|install| install.pending).flat_map(|pending| pending.csvs).collect();
        let waiting = if waiting.is_empty() { "nothing".into() } else { Vec::from_iter(waiting).join(", ") };

        bail!(Failure::Undecided(format!(
            "InstallPlan {key} is no longer as it was shown, so nothing was approved; now {waiting} awaits approval"
        )))
    }

    /// Changes the pin or the channel of an install, or lets its rejected versions be tried again.
    pub async fn retarget(&self, install: &Installed, target: &Target) -> Result<()> {
        if let Some(Edit::Set(pin)) = &target.version {
            check_pin(pin)?;
        }

        if let Some(extension) = &install.extension {
            self.client.patch(&kind::CLUSTER_EXTENSION, &extension.metadata.key(), &target.extension_patch()).await?;
            return Ok(());
        }

        let Some(subscription) = &install.subscription else {
            bail!("{} was installed without a catalog; install the newer bundle the same way", install.name);
        };
        ensure!(
            target.version.is_none() || is_managed_by_daemon(subscription),
            "upstream OLM has no pins; use Manual approval to stop at a version"
        );
        if let Some(channel) = &target.channel {
            self.check_channel(subscription, channel.value()).await?;
        }

        self.client.patch(&kind::SUBSCRIPTION, &install.key(), &target.subscription_patch(Timestamp::now())).await?;
        Ok(())
    }

    /// Fails unless a Subscription's catalog has the channel, or else a default one.
    async fn check_channel(&self, subscription: &Subscription, channel: Option<&str>) -> Result<()> {
        let visible = self.packages(&subscription.metadata.namespace).await?;
        let catalog = subscription.spec.catalog().to_string();

        for listed in packages::offers(&visible, &subscription.spec.name, Some(&catalog))? {
            listed.channel(channel)?;
        }
        Ok(())
    }

    /// Waits until the daemon has seen a request to retry. Until then, the status is about the attempt before.
    pub async fn wait_for_retry(&self, install: &Installed) -> Result<()> {
        self.wait(|| async {
            let Some(subscription) = self.exactly(install.api, &install.key()).await?.subscription else {
                return Ok(Check::Done(()));
            };

            let observed = subscription.status.observed_retry.as_deref().unwrap_or_default();
            if observed == subscription.metadata.annotation(labels::RETRY) {
                Ok(Check::Done(()))
            } else {
                Ok(Check::WaitingFor("the daemon".into()))
            }
        })
        .await
    }

    /// Merges settings into a Subscription's spec. An extension takes only `config` and `drift`.
    pub async fn configure(&self, install: &Installed, mut spec: Value) -> Result<()> {
        if let Some(extension) = &install.extension {
            ensure!(
                spec.fields().keys().all(|key| key == "config" || key == "drift"),
                "a ClusterExtension has no approvals or onFailure; only --drift and the overrides apply"
            );
            if let Some(overrides) = spec.get_mut("config") {
                *overrides = json!({"configType": "Inline", "inline": {"deploymentConfig": overrides}});
            }

            self.client.patch(&kind::CLUSTER_EXTENSION, &extension.metadata.key(), &json!({"spec": spec})).await?;
            return Ok(());
        }

        let subscription = install
            .subscription
            .as_ref()
            .with_context(|| format!("{} has no Subscription to hold settings", install.name))?;
        let is_only_approval = spec.fields().keys().all(|key| key == "installPlanApproval");
        ensure!(
            is_only_approval || is_managed_by_daemon(subscription),
            "of these settings, upstream OLM has only the approval"
        );

        self.client.patch(&kind::SUBSCRIPTION, &install.key(), &json!({"spec": spec})).await?;
        Ok(())
    }

    /// Makes the rollback that was shown, or fails and says what a rollback would do now.
    pub async fn roll_back(&self, api: OlmApi, key: &Key, shown: &Rollback) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let install = self.exactly(api, key).await?;
            ensure!(install.rollback.as_ref() == Some(shown), changed_since_shown(&install));

            let (kind, metadata, rejected) = match (&install.extension, &install.subscription) {
                (Some(extension), _) => (kind::CLUSTER_EXTENSION, &extension.metadata, &extension.spec.rejected_csvs),
                (_, Some(subscription)) => {
                    (kind::SUBSCRIPTION, &subscription.metadata, &subscription.spec.rejected_csvs)
                }
                (None, None) => bail!("{key} has neither a Subscription nor a ClusterExtension"),
            };

            let mut rejected: BTreeSet<&String> = rejected.iter().collect();
            rejected.insert(&shown.from);

            match self.client.patch_seen(&kind, metadata, json!({"spec": {"rejectedCSVs": rejected}})).await {
                // The API server silently drops a field that the CRD does not have.
                Ok(stored) if stored.list("/spec/rejectedCSVs").is_empty() => {
                    bail!("this cluster's {} has no spec.rejectedCSVs; update OLM's CRDs and daemon", kind.kind)
                }
                Ok(_) => return Ok(()),
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error.into()),
            }
        }
        bail!("{key} keeps changing, so it was not rolled back")
    }
}

fn changed_since_shown(install: &Installed) -> Failure {
    let now = match &install.rollback {
        Some(Rollback { from, to, .. }) => format!("a rollback would now go from {from} to {to}"),
        None => "it now has no earlier version to go back to".into(),
    };
    Failure::Undecided(format!("{} has changed since it was shown, so nothing was rolled back; {now}", install.package))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_patches_only_what_it_names() {
        let target = Target { version: Some(Edit::Remove), channel: Some(Edit::Set("beta".into())), retry: false };
        let catalog = json!({"version": null, "channels": ["beta"]});

        assert_eq!(target.extension_patch(), json!({"spec": {"source": {"catalog": catalog}}}));
        assert_eq!(
            target.subscription_patch(Timestamp::UNIX_EPOCH),
            json!({"spec": {"version": null, "channel": "beta"}})
        );
    }

    #[test]
    fn a_retry_clears_the_rejections_and_tells_the_daemon() {
        let target = Target { retry: true, ..Target::default() };
        let metadata = json!({"annotations": {labels::RETRY: "1970-01-01T00:00:00Z"}});

        assert_eq!(target.extension_patch(), json!({"spec": {"rejectedCSVs": null}}));
        assert_eq!(
            target.subscription_patch(Timestamp::UNIX_EPOCH),
            json!({"metadata": metadata, "spec": {"rejectedCSVs": null}})
        );
    }
}
