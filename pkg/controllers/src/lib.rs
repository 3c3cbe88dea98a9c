//! The controllers. Adding one is a module and a line in [`REGISTRY`]; `demo` is the one to read first.

mod apply;
mod cluster;
mod content;
pub mod demo;
mod handover;
mod install;
mod metrics;
mod pod;
pub mod servers;
mod shared;
mod solver;
mod v0;
pub mod v1;

use olm_runtime::{
    flags::{Options as _, Section},
    gates::{Gate, Stage},
    selection::Descriptor,
};

use handover::takeover;
use servers::{metricscertificate, packageserver};
pub use shared::Shared;
use v0::{catalog, copiedcsv, csv, installplan, operator, operatorcondition, operatorgroup, revision, subscription};
use v1::{clustercatalog, clusterextension};

pub static REGISTRY: &[Descriptor<Shared>] = &[
    Descriptor::new("catalog", catalog::Options::section, catalog::build),
    Descriptor::new(clustercatalog::ALIAS, clustercatalog::Options::section, clustercatalog::build),
    Descriptor::new("clusterextension", clusterextension::Options::section, clusterextension::build),
    Descriptor::new("copiedcsv", copiedcsv::Options::section, copiedcsv::build),
    Descriptor::new("csv", csv::Options::section, csv::build),
    Descriptor::new(demo::ALIAS, demo::Options::section, demo::build),
    Descriptor::new("installplan", installplan::Options::section, installplan::build),
    Descriptor::new(metricscertificate::ALIAS, metricscertificate::Options::section, metricscertificate::build),
    Descriptor::new("operator", operator::Options::section, operator::build),
    Descriptor::new("operatorcondition", operatorcondition::Options::section, operatorcondition::build),
    Descriptor::new("operatorgroup", operatorgroup::Options::section, operatorgroup::build),
    Descriptor::new(packageserver::ALIAS, packageserver::Options::section, packageserver::build),
    Descriptor::new("revision", revision::Options::section, revision::build),
    Descriptor::new("subscription", subscription::Options::section, subscription::build),
    Descriptor { on_by_default: false, ..Descriptor::new("takeover", takeover::Options::section, takeover::build) },
];

/// Converts manifests of API versions that Kubernetes no longer serves.
const LEGACY_CONVERSION: &str = "LegacyManifestConversion";
/// Serves `watch` on PackageManifests.
const PACKAGE_WATCH: &str = "PackageManifestWatch";

/// Gives each set of Subscriptions that dependencies link a plan of its own.
const INDEPENDENT_PLANS: &str = "IndependentInstallPlans";

/// Serves `/api/v1/metas` for ClusterCatalogs.
const METAS: &str = "APIV1MetasHandler";
/// Lets a ClusterExtension's bundle be a Helm chart.
const HELM: &str = "HelmChartSupport";

pub static GATES: &[Gate] = &[
    Gate { name: METAS, stage: Stage::Beta, default: true, needs: &[] },
    Gate { name: HELM, stage: Stage::Alpha, default: false, needs: &[] },
    Gate { name: INDEPENDENT_PLANS, stage: Stage::Alpha, default: false, needs: &[] },
    Gate { name: LEGACY_CONVERSION, stage: Stage::Beta, default: true, needs: &[] },
    Gate { name: PACKAGE_WATCH, stage: Stage::Beta, default: true, needs: &[] },
];

/// The options that controllers share, then those of each.
pub fn sections() -> Vec<Section> {
    let common = [shared::Options::section(), content::Options::section()];
    common.into_iter().chain(REGISTRY.iter().map(|descriptor| (descriptor.options)())).collect()
}
