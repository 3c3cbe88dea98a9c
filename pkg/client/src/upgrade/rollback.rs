//! Asks for a rollback, by rejecting a version, and takes that back if the daemon refuses.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use olm_api::Key;
use serde_json::{Value, json};

use super::{ATTEMPTS, patch::Patch};
use crate::{
    Failure, OlmApi, Session,
    installed::{Installed, Rollback},
};

/// The rejections in an install's spec.
fn rejected_in_spec(install: &Installed) -> BTreeSet<&str> {
    let of_extension = install.extension.iter().flat_map(|extension| &extension.spec.rejected_csvs);
    let of_subscription = install.subscription.iter().flat_map(|subscription| &subscription.spec.rejected_csvs);

    of_extension.chain(of_subscription).map(String::as_str).collect()
}

impl Installed {
    pub fn rejects_in_spec(&self, bundle: &str) -> bool {
        rejected_in_spec(self).contains(bundle)
    }
}

fn rejecting<'a>(install: &'a Installed, rejected: &BTreeSet<&str>) -> Result<Patch<'a>> {
    let list = if rejected.is_empty() { Value::Null } else { json!(rejected) };
    Patch::of(install, json!({"spec": {"rejectedCSVs": list}}))
}

fn rejecting_also<'a>(install: &'a Installed, bundle: &str) -> Result<Patch<'a>> {
    let mut rejected = rejected_in_spec(install);
    rejected.insert(bundle);

    rejecting(install, &rejected)
}

impl Session {
    /// The manifest that a rollback would leave. Nothing is written.
    pub async fn rolling_back(&self, install: &Installed, rollback: &Rollback) -> Result<Value> {
        self.rehearse(&rejecting_also(install, &rollback.from)?).await
    }

    /// Makes the rollback that was shown, or fails and says what a rollback would do now.
    pub async fn roll_back(&self, api: OlmApi, key: &Key, shown: &Rollback) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let install = self.exactly(api, key).await?;
            ensure!(install.rollback.as_ref() == Some(shown), changed_since_shown(&install));

            if self.write_unless_changed(rejecting_also(&install, &shown.from)?).await? {
                return Ok(());
            }
        }
        bail!("{key} keeps changing, so it was not rolled back")
    }

    /// Takes back a rejection whose rollback was refused. Left in place, it would set off the rollback on whatever day
    /// the obstacle went away.
    pub async fn withdraw_rollback(&self, api: OlmApi, key: &Key, refused: &Rollback) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let install = self.exactly(api, key).await?;
            let mut rejected = rejected_in_spec(&install);

            if !rejected.remove(refused.from.as_str())
                || self.write_unless_changed(rejecting(&install, &rejected)?).await?
            {
                return Ok(());
            }
        }
        bail!("{key} keeps changing, so {} is still in its spec.rejectedCSVs", refused.from)
    }

    /// Returns false if the object has changed since it was read.
    async fn write_unless_changed(&self, patch: Patch<'_>) -> Result<bool> {
        match self.client.patch_seen(&patch.kind, patch.seen, patch.body.clone()).await {
            Ok(stored) => patch.check_stored(&stored).map(|()| true),
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

fn changed_since_shown(install: &Installed) -> Failure {
    let now = match &install.rollback {
        Some(Rollback { from, to, .. }) => format!("a rollback would now go from {from} to {to}"),
        None => "it now has no earlier version to go back to".into(),
    };
    Failure::Undecided(format!("{} has changed since it was shown, so nothing was rolled back; {now}", install.package))
}
