//! OLM's controllers, and the libraries that they are built from.
//!
//! To add a controller, write a module with an `Options` and a `build`, and add a line to [`REGISTRY`]. [`demo`] is the
//! example to read first, and `v0::operatorcondition` is the shortest one that uses OLM's shared stores.
//!
//! | Controllers | |
//! |---|---|
//! | `v0` | Subscriptions, InstallPlans, CSVs and the rest of `operators.coreos.com`. |
//! | [`v1`] | ClusterCatalogs and ClusterExtensions. |
//! | `handover` | Taking over from upstream OLM, and moving an operator from v0 to v1. |
//! | [`servers`] | The APIs that the daemon serves, and their certificates. |
//! | [`demo`] | The worked example. |
//!
//! | Libraries | |
//! |---|---|
//! | `cluster` | The cached objects, by name, and their indexes. |
//! | `content` | Catalogs, bundles and revision records. |
//! | `install` | The only writer and remover of operators' objects. |
//! | `apply` | Writes the daemon's own objects. |
//! | `pod`, `solver`, `metrics` | Catalog pods, resolutions off the async threads, and OLM's metrics. |
//! | `diagnosis`, `trial` | Why an operator's pods do not run, and how long an upgrade has to become stable. |
//! | `postponement` | Puts off the write of a status that is about to be replaced. |
//! | `notary` | Seals and checks the record of who approved a bundle. |
//! | `holds` | Notes when upgrades were first on offer, and wakes a controller when a hold ends. |
//! | `shared`, `wiring` | What one process shares, and how each controller gets its part of that. |
//!
//! No module imports a controller, which a test in `imports` checks. What two controllers share is in a library.

mod apply;
mod cluster;
mod content;
pub mod demo;
mod diagnosis;
mod handover;
mod holds;
#[cfg(test)]
mod imports;
mod install;
mod metrics;
mod notary;
mod pod;
mod postponement;
pub mod servers;
mod shared;
mod solver;
mod trial;
mod v0;
pub mod v1;
mod wiring;

use olm_runtime::{
    flags::{Options as _, Section},
    gates::{Gate, Stage},
    selection::Descriptor,
};

pub use shared::Shared;

/// Every controller, under the alias that `--controllers` takes.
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

/// The feature gates that `--feature-gates` takes.
pub static GATES: &[Gate] = &[
    Gate { name: METAS, stage: Stage::Beta, default: true, needs: &[] },
    Gate { name: HELM, stage: Stage::Beta, default: true, needs: &[] },
    Gate { name: INDEPENDENT_PLANS, stage: Stage::Alpha, default: false, needs: &[] },
    Gate { name: LEGACY_CONVERSION, stage: Stage::Beta, default: true, needs: &[] },
    Gate { name: PACKAGE_WATCH, stage: Stage::Beta, default: true, needs: &[] },
];

/// The flag is the ClusterExtension controller's, but previews need helm on every replica.
fn helm_binary(manager: &olm_runtime::manager::Manager) -> anyhow::Result<String> {
    Ok(manager.settings.get::<v1::clusterextension::Options>()?.helm_binary)
}

/// The options that controllers share, then those of each.
pub fn sections() -> Vec<Section> {
    let mut sections = vec![shared::Options::section(), content::Options::section()];

    for descriptor in REGISTRY {
        sections.push((descriptor.options)());
    }
    sections
}
