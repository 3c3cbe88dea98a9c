//! Subscription: a standing request for a package, kept up to date along a channel.

use serde_json::Value;

use crate::{Condition, Key, Object, ObjectRef, StringMap};

pub type Subscription = Object<Spec, Status>;

pub const UPGRADE_PENDING: &str = "UpgradePending";
pub const AT_LATEST_KNOWN: &str = "AtLatestKnown";
pub const UPGRADE_FAILED: &str = "UpgradeFailed";

model! {
    /// The package to install, and where its upgrades come from.
    struct Spec {
        /// The package.
        name: String,
        /// The CatalogSource that has the package.
        source: String,
        /// The namespace of that CatalogSource: this one, or the global catalog namespace.
        source_namespace: String,
        /// The channel to follow. Empty means all channels, the default one first.
        channel: String,
        /// The version to install first, in place of the channel's head.
        #[serde(rename = "startingCSV")]
        starting_csv: String,
        /// `Automatic` (the default) or `Manual`.
        install_plan_approval: String,
        config: Option<Config>,
    }

    /// Overrides for all of the operator's Deployments.
    struct Config {
        /// Accepted, and without effect.
        selector: Value,
        /// Replaces the pods' node selector.
        node_selector: Option<StringMap>,
        /// Added to the pods' tolerations.
        tolerations: Vec<Value>,
        /// Replaces the resources of each container.
        resources: Value,
        /// Added to each container.
        env_from: Vec<Value>,
        /// Added to each container, replacing a variable of the same name.
        env: Vec<Value>,
        /// Added to the pods, replacing a volume of the same name.
        volumes: Vec<Value>,
        /// Added to each container, replacing a mount of the same name.
        volume_mounts: Vec<Value>,
        /// Replaces each kind of affinity that it has. An empty one removes it.
        affinity: Value,
        /// Added to the Deployments and pods. Existing keys win.
        annotations: StringMap,
    }

    struct Status {
        state: String,
        reason: String,
        /// The version that the Subscription is at or is moving to.
        #[serde(rename = "currentCSV")]
        current_csv: String,
        #[serde(rename = "installedCSV")]
        installed_csv: String,
        install_plan_ref: Option<ObjectRef>,
        installplan: Option<PlanRef>,
        install_plan_generation: i64,
        catalog_health: Vec<CatalogHealth>,
        conditions: Vec<Condition>,
        last_updated: String,
    }

    struct PlanRef {
        api_version: String,
        kind: String,
        name: String,
        uuid: String,
    }

    struct CatalogHealth {
        catalog_source_ref: ObjectRef,
        last_updated: String,
        @always
        healthy: bool,
    }
}

impl Spec {
    pub fn catalog(&self) -> Key {
        Key::new(&self.source_namespace, &self.source)
    }

    pub fn is_manual(&self) -> bool {
        self.install_plan_approval == "Manual"
    }
}
