//! Moves an install: to another pin or channel, through an approval, or back.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use olm_api::{InstallPlan, Json, Key, field, installplan::Change, kind, labels};
use olm_catalog::{Content, Range};
use serde_json::{Value, json};

use crate::{
    Failure, Session,
    installed::{self, Installed, Pending, Rollback},
};

/// How often a write is tried while the daemon's status updates get in its way.
const ATTEMPTS: usize = 10;

/// `None` leaves a setting as it is, and empty text removes it.
#[derive(Default)]
pub struct Target {
    pub version: Option<String>,
    pub channel: Option<String>,
    /// Lets rejected versions be tried again.
    pub retry: bool,
}

impl Session {
    /// What a waiting plan changes. Upstream's plans do not say, so theirs is worked out from the steps that are inline.
    pub async fn review(&self, it: &Installed, pending: &Pending) -> Result<(Vec<Change>, Option<&'static str>)> {
        if !pending.changes.is_empty() {
            return Ok((pending.changes.clone(), None));
        }
        let plan: InstallPlan =
            self.client.get(&kind::INSTALL_PLAN, &Key::new(&it.namespace, &pending.plan)).await?.unwrap_or_default();
        let (mut all, mut partial, csvs) = (Vec::new(), None, self.csvs(&it.namespace).await?);
        for name in &pending.csvs {
            let own =
                plan.status.plan.iter().filter(|step| step.resolving == *name && !step.resource.kind.contains("Role"));
            match Content::new(own.filter_map(|step| serde_json::from_str(&step.resource.manifest).ok()).collect()) {
                Ok(content) => {
                    let old = csvs.iter().find(|it| it.metadata.name == field::text(&content.csv.spec.replaces));
                    all.extend(
                        self.changes(
                            &content,
                            old,
                            old.is_some_and(|it| it.metadata.annotation(labels::TARGETS).is_empty()),
                        )
                        .await,
                    );
                }
                Err(_) => partial = Some("this plan does not say what it changes"),
            }
        }
        Ok((olm_render::changes::arrange(all), partial))
    }

    /// Approves a plan if it is still the one with this fingerprint, and returns whether it was.
    pub async fn approve_if_unchanged(&self, key: &Key, fingerprint: &str) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            let live: Option<InstallPlan> = self.client.get(&kind::INSTALL_PLAN, key).await?;
            let Some(plan) = live.filter(|plan| installed::fingerprint(plan) == fingerprint) else { return Ok(false) };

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

    pub async fn retarget(&self, it: &Installed, target: &Target) -> Result<()> {
        if let Some(version) = target.version.as_ref().filter(|it| !it.is_empty()) {
            Range::masterminds(version).map_err(|cause| anyhow!(cause))?;
        }
        let mut patch = json!({});
        let mut set =
            |path: &[&str], value: Option<Value>| value.into_iter().for_each(|value| *patch.slot(path) = value);
        let version = target.version.as_deref().map(crate::stated);
        set(&["spec", "rejectedCSVs"], target.retry.then_some(Value::Null));
        if let Some(extension) = &it.extension {
            set(&["spec", "source", "catalog", "version"], version);
            set(
                &["spec", "source", "catalog", "channels"],
                target.channel.as_ref().map(|it| json!((!it.is_empty()).then_some([it]))),
            );
            self.client.patch(&kind::CLUSTER_EXTENSION, &extension.metadata.key(), &patch).await?;
            return Ok(());
        }
        let subscription = it.subscription.as_ref().with_context(|| {
            format!("{} was installed without a catalog; install the newer bundle the same way", it.name)
        })?;
        ensure!(
            version.is_none() || subscription.status.observed_generation > 0,
            "upstream OLM has no pins; use Manual approval to stop at a version"
        );
        if let Some(channel) = &target.channel {
            let all = self.packages(&it.namespace).await?;
            crate::packages::offers(&all, &it.package, &subscription.spec.catalog().to_string())?
                .iter()
                .try_for_each(|it| it.channel(channel).map(drop))?;
        }
        set(&["spec", "version"], version);
        set(&["spec", "channel"], target.channel.as_deref().map(crate::stated));
        set(&["metadata", "annotations", labels::RETRY], target.retry.then(|| Timestamp::now().to_string().into()));
        self.client.patch(&kind::SUBSCRIPTION, &it.key(), &patch).await?;
        Ok(())
    }

    /// Merges into a Subscription's spec. An extension takes only `config` and `drift`.
    pub async fn configure(&self, it: &Installed, mut spec: Value) -> Result<()> {
        if let Some(extension) = &it.extension {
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
        let subscription =
            it.subscription.as_ref().with_context(|| format!("{} has no Subscription to hold settings", it.name))?;
        let is_portable = spec.fields().keys().all(|key| key == "installPlanApproval");
        ensure!(
            is_portable || subscription.status.observed_generation > 0,
            "of these settings, upstream OLM has only the approval"
        );
        self.client.patch(&kind::SUBSCRIPTION, &it.key(), &json!({"spec": spec})).await?;
        Ok(())
    }

    /// Makes the rollback that was shown, or fails and says what a rollback would do now.
    pub async fn roll_back(&self, api: &str, key: &Key, shown: &Rollback) -> Result<()> {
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
            let rejected: BTreeSet<_> = rejected.iter().chain([&shown.from]).collect();

            match self.client.patch_seen(&kind, metadata, json!({"spec": {"rejectedCSVs": rejected}})).await {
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
