//! ClusterExtension: a package installed by OLM v1.

mod chart;
mod spec;
mod status;

use std::borrow::Cow;

pub use chart::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use spec::*;
pub use status::*;

use crate::{Json, Meta, StringMap, crd::Derived, field::is_default, impl_resource, kind, labels, subscription::Drift};

/// With [`OWNER_NAME`], a label of every object of an extension.
pub const OWNER_KIND: &str = "olm.operatorframework.io/owner-kind";
pub const OWNER_NAME: &str = "olm.operatorframework.io/owner-name";
pub const FINALIZER: &str = "olm.operatorframework.io/extension-cleanup";
/// `true` deletes an extension's CRDs with it, even if they have resources.
pub const PURGE: &str = "olm.operatorframework.io/purge";
/// Names a CSV in the extension's namespace, whose running operator the extension takes over.
pub const ADOPTS: &str = "olm.operatorframework.io/adopts";
/// A label on a CSV that an extension is taking over.
pub const ADOPTED: &str = "olm.operatorframework.io/adopted";
/// Holds the number of the revision at which the extension takes over the Helm release of its release name.
pub const ADOPTS_RELEASE: &str = "olm.operatorframework.io/adopts-release";
/// `true` stops an extension, and lets a Subscription take over its running operator. [`TO_HELM`] makes a Helm release of it.
pub const HANDS_OVER: &str = "olm.operatorframework.io/hands-over";
pub const TO_HELM: &str = "Helm";
/// `true` makes an extension run none of its chart's hooks, as Helm's `--no-hooks` does.
pub const SKIP_HOOKS: &str = "olm.operatorframework.io/skip-hooks";
/// An annotation on the object of a chart's hook, which says what run of the hooks it was made for.
pub const HOOK_RUN: &str = "olm.operatorframework.io/hook-run";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterExtension {
    pub metadata: Meta,

    pub spec: Spec,

    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl_resource!(ClusterExtension, Status);

pub(crate) fn crd() -> Value {
    Derived::of::<KubeResource>().finish()
}

impl ClusterExtension {
    /// Unlike a Subscription, an extension repairs drift unless it is told not to.
    pub fn repairs_drift(&self) -> bool {
        self.spec.drift != Some(Drift::Ignore)
    }

    pub fn package(&self) -> &str {
        self.chart().map_or(&self.spec.source.catalog.package_name, |chart| &chart.name)
    }

    /// The chart that it names directly, if it does.
    pub fn chart(&self) -> Option<&ChartSource> {
        self.spec.source.chart.as_ref()
    }

    /// The version, or the range of versions, that it asks for.
    pub fn pin(&self) -> Option<&str> {
        self.chart().map_or(&self.spec.source.catalog.version, |chart| &chart.version).as_deref()
    }

    /// What it asks of its source. A chart has no channels and no upgrade edges, so it may go straight to any version.
    pub fn filter(&self) -> Cow<'_, CatalogFilter> {
        let Some(chart) = self.chart() else {
            return Cow::Borrowed(&self.spec.source.catalog);
        };

        Cow::Owned(CatalogFilter {
            package_name: chart.name.clone(),
            version: chart.version.clone(),
            upgrade_constraint_policy: Some(UpgradeConstraintPolicy::SelfCertified),
            ..CatalogFilter::default()
        })
    }

    /// The field of `spec.source` that it uses.
    pub fn source_field(&self) -> &'static str {
        if self.chart().is_some() { "chart" } else { "catalog" }
    }

    /// What a chart sees as `.Release.Name`.
    pub fn release_name(&self) -> &str {
        self.spec.release_name.as_ref().unwrap_or(&self.metadata.name)
    }

    /// `spec.config.inline`, or `null`.
    pub fn inline_config(&self) -> &Value {
        self.spec.config.as_ref().map_or(&Value::Null, |config| &config.inline)
    }

    /// The bundles that must not run: those that an admin listed, and those that were rolled back for failing.
    pub fn rejected_csvs(&self) -> impl Iterator<Item = &String> {
        self.spec.rejected_csvs.iter().chain(&self.status.rejected_csvs)
    }

    /// Whether this is one of [`Self::rejected_csvs`].
    pub fn rejects(&self, bundle: &str) -> bool {
        self.rejected_csvs().any(|rejected| rejected == bundle)
    }

    /// The bundle that waits for an approval, if there is one.
    pub fn awaiting_approval(&self) -> Option<&Waiting> {
        self.status.waiting.as_ref().filter(|waiting| waiting.reason == Reason::RequiresApproval)
    }

    /// Whether it is letting a Subscription take over its operator.
    pub fn hands_over(&self) -> bool {
        self.metadata.annotation(HANDS_OVER) == "true"
    }

    /// Whether it is giving its running chart to Helm.
    pub fn hands_over_to_helm(&self) -> bool {
        self.metadata.annotation(HANDS_OVER) == TO_HELM
    }

    /// The namespaces that it is told to watch. An empty list means all.
    pub fn watched_namespaces(&self) -> Vec<&str> {
        let config = self.inline_config();
        let mut namespaces: Vec<&str> = config.list("/watchNamespaces").iter().filter_map(Value::as_str).collect();
        if let Some(namespace) = config["watchNamespace"].as_str() {
            namespaces.push(namespace);
        }
        namespaces
    }

    /// The labels that mark an object as this extension's.
    pub fn owner_labels(&self) -> StringMap {
        let mut owner_labels = labels::managed();
        owner_labels.insert(OWNER_KIND.into(), kind::CLUSTER_EXTENSION.kind.into());
        owner_labels.insert(OWNER_NAME.into(), labels::shortened(&self.metadata.name));
        owner_labels
    }
}
