//! Whether a bundle or a chart is fit for another version of Kubernetes.
//!
//! `apis` looks at the APIs that it uses, and `limits` at the versions that it says it supports.

mod apis;
mod limits;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use olm_api::Csv;
use olm_catalog::Version;
use serde_json::Value;

/// The version that a cluster has, and the one that it is to get.
#[derive(Clone, Debug)]
pub struct Upgrade {
    pub from: Version,
    pub to: Version,
}

/// What is known of one version of an operator.
#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    pub csv: Option<&'a Csv>,
    /// The properties that its catalog gives it, as in the annotation of a CSV.
    pub properties: &'a str,
    /// What a bundle ships, or what a chart renders.
    pub objects: &'a [Value],
    pub hooks: &'a [Value],
    /// A chart's `kubeVersion`.
    pub kube_version: Option<&'a str>,
}

impl<'a> Evidence<'a> {
    fn manifests(self) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().chain(self.hooks)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// Why it is not fit.
    pub faults: BTreeSet<String>,
    /// Why it cannot be called fit, even if it has no fault.
    pub doubts: BTreeSet<String>,
}

pub fn examine(evidence: Evidence, upgrade: &Upgrade) -> Findings {
    let mut findings = Findings::default();

    apis::examine(evidence, upgrade, &mut findings);
    limits::examine(evidence, &upgrade.to, &mut findings);
    findings
}
