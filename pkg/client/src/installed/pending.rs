//! What awaits approval: an InstallPlan, or the next bundle of a ClusterExtension.

use olm_api::{
    ClusterExtension, InstallPlan,
    installplan::{Change, Phase},
};
use olm_render::hash;
use serde::Serialize;

use crate::words;

#[derive(Clone, Default, Serialize)]
pub struct Pending {
    /// The name of the InstallPlan. An extension has none, so this is then the bundle's.
    pub plan: String,
    /// Tells this from anything else that has its name. An approval must quote it.
    pub fingerprint: String,
    pub csvs: Vec<String>,
    pub changes: Vec<Change>,
}

impl Pending {
    pub(super) fn of_plan(plan: &InstallPlan) -> Option<Self> {
        if plan.status.phase != Some(Phase::RequiresApproval) || plan.spec.approved {
            return None;
        }

        Some(Self {
            plan: plan.metadata.name.clone(),
            fingerprint: fingerprint(plan),
            csvs: plan.spec.cluster_service_version_names.clone(),
            changes: plan.status.summary.clone(),
        })
    }

    pub(super) fn of_extension(extension: &ClusterExtension) -> Option<Self> {
        let waiting = extension.awaiting_approval()?;
        let bundle = &waiting.bundle.name;

        Some(Self {
            plan: bundle.clone(),
            fingerprint: hash::of_json(&(&extension.metadata.uid, bundle, &waiting.summary)),
            csvs: vec![bundle.clone()],
            changes: waiting.summary.clone(),
        })
    }

    /// Such as `etcd.v2 awaits approval`.
    pub fn sentence(&self) -> String {
        let verb = if self.csvs.len() == 1 { "awaits" } else { "await" };
        format!("{} {verb} approval", words::list(&self.csvs))
    }
}

/// A digest of a plan's identity and of what it installs. Its progress does not count.
pub(crate) fn fingerprint(plan: &InstallPlan) -> String {
    let resources: Vec<_> = plan.status.plan.iter().map(|step| &step.resource).collect();
    hash::of_json(&(&plan.metadata.uid, &plan.spec.cluster_service_version_names, resources))
}
