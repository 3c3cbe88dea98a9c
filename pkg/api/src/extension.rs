//! ClusterExtension: a package installed by OLM v1.

use serde_json::Value;

use crate::{Condition, Json, Object, StringMap, kind, selector::Selector};

pub type ClusterExtension = Object<Spec, Status>;

/// The labels of every object of an extension.
pub const OWNER_KIND: &str = "olm.operatorframework.io/owner-kind";
pub const OWNER_NAME: &str = "olm.operatorframework.io/owner-name";
pub const FINALIZER: &str = "olm.operatorframework.io/extension-cleanup";
/// `true` deletes an extension's CRDs with it, even if they have resources.
pub const PURGE: &str = "olm.operatorframework.io/purge";
/// Names a CSV in the extension's namespace, whose running operator the extension takes over.
pub const ADOPTS: &str = "olm.operatorframework.io/adopts";
/// A label on a CSV that an extension is taking over.
pub const ADOPTED: &str = "olm.operatorframework.io/adopted";
/// `true` stops an extension, and lets a Subscription take over its running operator.
pub const HANDS_OVER: &str = "olm.operatorframework.io/hands-over";

model! {
    /// The package to install, and where.
    struct Spec {
        /// Where the operator runs. It must exist.
        namespace: String,
        /// The extension is installed with this account's rights. Without one, the daemon's own are used.
        service_account: Option<Account>,
        source: Source,
        install: Option<Install>,
        config: Option<Config>,
        /// A rollout that takes longer is reported as failed.
        progress_deadline_minutes: i32,
        /// Bundles that must not run. If the current one is listed, the extension goes back to the last that ran.
        #[serde(rename = "rejectedCSVs")]
        rejected_csvs: Vec<String>,
        /// `Repair` (the default) puts back bundle objects that are edited or deleted. `Ignore` leaves them.
        drift: String,
    }

    struct Account {
        name: String,
    }

    struct Source {
        /// Always `Catalog`.
        source_type: String,
        catalog: CatalogFilter,
    }

    struct CatalogFilter {
        package_name: String,
        /// An exact version, or a range such as `~1.4`.
        version: String,
        /// With none, every channel counts.
        channels: Vec<String>,
        /// Selects ClusterCatalogs. With none, all count.
        selector: Option<Selector>,
        /// `CatalogProvided` follows the catalog's edges. `SelfCertified` goes straight to any version, even down.
        upgrade_constraint_policy: String,
    }

    struct Install {
        preflight: Option<Preflight>,
        /// `Require` (the default) waits for dependencies. `Install` makes a ClusterExtension for each that is missing.
        dependencies: String,
    }

    struct Preflight {
        crd_upgrade_safety: Safety,
    }

    struct Safety {
        /// `Strict` or `None`.
        enforcement: String,
    }

    struct Config {
        /// Always `Inline`.
        config_type: String,
        /// For a bundle: `watchNamespace` or `watchNamespaces`, and `deploymentConfig`. For a chart: its values.
        inline: Value,
    }

    struct Status {
        conditions: Vec<Condition>,
        install: Option<Installed>,
    }

    struct Installed {
        bundle: BundleName,
        /// The bundle that ran before this one.
        previous: Option<BundleName>,
        /// The bundle that is to take this one's place, from when it is chosen until its rollout has finished.
        rolling_out: Option<BundleName>,
        /// What the bundle provides and needs, as JSON.
        properties: String,
    }

    struct BundleName {
        name: String,
        version: String,
    }
}

impl CatalogFilter {
    pub fn is_self_certified(&self) -> bool {
        self.upgrade_constraint_policy == "SelfCertified"
    }
}

impl ClusterExtension {
    pub fn repairs_drift(&self) -> bool {
        self.spec.drift != "Ignore"
    }

    pub fn package(&self) -> &str {
        &self.spec.source.catalog.package_name
    }

    pub fn inline(&self) -> &Value {
        self.spec.config.as_ref().map_or(&Value::Null, |config| &config.inline)
    }

    pub fn hands_over(&self) -> bool {
        self.metadata.annotation(HANDS_OVER) == "true"
    }

    /// The namespaces that it is told to watch. None means all.
    pub fn watched(&self) -> Vec<&str> {
        self.inline()
            .list("/watchNamespaces")
            .iter()
            .chain([&self.inline()["watchNamespace"]])
            .filter_map(Value::as_str)
            .collect()
    }

    pub fn labels(&self) -> StringMap {
        let name = format!("{:.63}", self.metadata.name).trim_end_matches(['.', '-']).into();
        [(OWNER_KIND.into(), kind::CLUSTER_EXTENSION.kind.into()), (OWNER_NAME.into(), name)]
            .into_iter()
            .chain(crate::labels::managed())
            .collect()
    }
}
