//! Suspends and resumes an operator, and lets one upgrade pass its holds.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use olm_api::{
    extension::BundleName,
    labels,
    upgrades::{Held, HeldBy},
};
use olm_policy::holds::Holds;
use serde_json::{Value, json};

use super::patch::Patch;
use crate::{
    Failure, Session,
    installed::{Installed, SUSPENDED_WITH_NAMESPACE, Suspension},
    preview::Preview,
};

/// The version to which a preview takes an operator, if it moves it at all.
pub fn destination<'a>(install: &Installed, preview: &'a Preview) -> Option<&'a str> {
    let own = preview.packages.iter().find(|planned| planned.package == install.package)?;

    Some(&own.version)
}

fn passage<'a>(install: &'a Installed, version: Option<&str>) -> Result<Patch<'a>> {
    Patch::of(install, json!({"metadata": {"annotations": {labels::UPGRADE_NOW: version}}}))
}

impl Session {
    /// Suspends an operator's upgrades, or resumes them.
    pub async fn suspend(&self, install: &Installed, suspension: Suspension) -> Result<()> {
        self.write_patch(&self.suspension_patch(install, suspension).await?).await
    }

    /// The manifest that [`Self::suspend`] would leave. Nothing is written.
    pub async fn suspending(&self, install: &Installed, suspension: Suspension) -> Result<Value> {
        self.rehearse(&self.suspension_patch(install, suspension).await?).await
    }

    async fn suspension_patch<'a>(&self, install: &'a Installed, suspension: Suspension) -> Result<Patch<'a>> {
        ensure!(
            !self.is_under_upstream(install).await?,
            "upstream OLM cannot suspend an operator; use Manual approval to stop its upgrades"
        );

        let suspend = (suspension != Suspension::Lifted).then_some(true);
        let mark = (suspension == Suspension::WithNamespace).then_some("true");
        let metadata = json!({"annotations": {SUSPENDED_WITH_NAMESPACE: mark}});

        Patch::of(install, json!({"metadata": metadata, "spec": {"suspend": suspend}}))
    }

    /// Fails if the cluster's freeze is known to hold an upgrade of this operator now. Nothing passes that.
    pub async fn check_not_frozen(&self, install: &Installed) -> Result<()> {
        let hold = match self.readable_config().await? {
            Some(config) => {
                let any_bundle = BundleName { name: "every upgrade".into(), ..BundleName::default() };
                Holds::of_freeze(Some(&config), Timestamp::now()).on(&any_bundle).map(|hold| hold.held)
            }
            // For someone who may not read the OLMConfig, only the operator's status can tell.
            None => install.hold.clone().filter(|hold| hold.by == HeldBy::ClusterFreeze),
        };

        if let Some(Held { message, .. }) = hold {
            let package = &install.package;
            bail!(Failure::NotReady(format!(
                "{package} cannot be upgraded now, as nothing passes a freeze: {message}"
            )));
        }
        Ok(())
    }

    /// Lets the upgrades up to a version pass the operator's holds, and the cluster's defaults. It is no approval.
    pub async fn pass_holds(&self, install: &Installed, version: &str) -> Result<()> {
        self.write_patch(&passage(install, Some(version))?).await
    }

    /// Takes back what [`Self::pass_holds`] asked for. Left in place, it would start the upgrade on whatever day the
    /// obstacle went away.
    pub async fn withdraw_passage(&self, install: &Installed) -> Result<()> {
        self.write_patch(&passage(install, None)?).await
    }
}
