//! The controllers. Adding one is a module and a line in [`REGISTRY`]; `demo` is the one to read first.

mod apply;
mod cluster;
mod content;
pub mod demo;
mod handover;
#[cfg(test)]
mod imports;
mod install;
mod metrics;
mod pod;
pub mod servers;
mod shared;
mod solver;
mod v0;
pub mod v1;
mod wiring;

use olm_runtime::{
    flags::{Options as _, Section},
    gates::{Gate, Stage},
    selection::Descriptor,
};

pub use shared::Shared;

pub static REGISTRY: &[Descriptor<Shared>] = &[
    Descriptor::new("catalog", v0::catalog::Options::section, v0::catalog::build),
    Descriptor::new(v1::clustercatalog::ALIAS, v1::clustercatalog::Options::section, v1::clustercatalog::build),
    Descriptor::new("clusterextension", v1::clusterextension::Options::section, v1::clusterextension::build),
    Descriptor::new("copiedcsv", v0::copiedcsv::Options::section, v0::copiedcsv::build),
    Descriptor::new("csv", v0::csv::Options::section, v0::csv::build),
    Descriptor::new(demo::ALIAS, demo::Options::section, demo::build),
    Descriptor::new("installplan", v0::installplan::Options::section, v0::installplan::build),
    Descriptor::new(
        servers::metricscertificate::ALIAS,
        servers::metricscertificate::Options::section,
        servers::metricscertificate::build,
    ),
    Descriptor::new("operator", v0::operator::Options::section, v0::operator::build),
    Descriptor::new("operatorcondition", v0::operatorcondition::Options::section, v0::operatorcondition::build),
    Descriptor::new("operatorgroup", v0::operatorgroup::Options::section, v0::operatorgroup::build),
    Descriptor::new(
        servers::packageserver::ALIAS,
        servers::packageserver::Options::section,
        servers::packageserver::build,
    ),
    Descriptor::new("revision", v0::revision::Options::section, v0::revision::build),
    Descriptor::new("subscription", v0::subscription::Options::section, v0::subscription::build),
    Descriptor {
        on_by_default: false,
        ..Descriptor::new("takeover", handover::takeover::Options::section, handover::takeover::build)
    },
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
