//! The controllers. Adding one is a module and a line in [`REGISTRY`]; `demo` is the one to read first.

mod apply;
mod catalog;
mod certificate;
mod cluster;
pub mod clustercatalog;
mod content;
mod copiedcsv;
mod csv;
pub mod demo;
mod endpoint;
mod extension;
mod front;
mod install;
mod installplan;
mod metrics;
pub mod metricscertificate;
mod operator;
mod operatorcondition;
mod operatorgroup;
pub mod packageserver;
mod pod;
mod shared;
mod solver;
mod subscription;
mod takeover;
mod upstream;

use olm_runtime::{
    flags::{Options as _, Section},
    gates::{Gate, Stage},
    selection::Descriptor,
};
pub use shared::Shared;

pub static REGISTRY: &[Descriptor<Shared>] = &[
    Descriptor::new("catalog", catalog::Options::section, catalog::build),
    Descriptor::new(clustercatalog::ALIAS, clustercatalog::Options::section, clustercatalog::build),
    Descriptor::new("clusterextension", extension::Options::section, extension::build),
    Descriptor::new("copiedcsv", copiedcsv::Options::section, copiedcsv::build),
    Descriptor::new("csv", csv::Options::section, csv::build),
    Descriptor::new(demo::ALIAS, demo::Options::section, demo::build),
    Descriptor::new("installplan", installplan::Options::section, installplan::build),
    Descriptor::new(metricscertificate::ALIAS, metricscertificate::Options::section, metricscertificate::build),
    Descriptor::new("operator", operator::Options::section, operator::build),
    Descriptor::new("operatorcondition", operatorcondition::Options::section, operatorcondition::build),
    Descriptor::new("operatorgroup", operatorgroup::Options::section, operatorgroup::build),
    Descriptor::new(packageserver::ALIAS, packageserver::Options::section, packageserver::build),
    Descriptor::new("revision", installplan::revision::Options::section, installplan::revision::build),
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
