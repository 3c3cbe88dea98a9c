//! The small kinds: Operator, OperatorCondition and OLMConfig.

use crate::{Condition, Conditions, Object, builtin::ConditionStatus, selector::Selector};

pub type Operator = Object<OperatorSpec, OperatorStatus>;
pub type OperatorCondition = Object<ConditionSpec, OperatorConditionStatus>;
pub type OlmConfig = Object<ConfigSpec, ConditionStatus>;

model! {
    /// An Operator only lists what is installed, so it has nothing to set.
    struct OperatorSpec {}

    struct OperatorStatus {
        components: Option<Components>,
    }

    struct Components {
        label_selector: Selector,
        refs: Vec<Component>,
    }

    struct Component {
        kind: String,
        api_version: String,
        namespace: String,
        name: String,
        uid: String,
        resource_version: String,
        field_path: String,
        conditions: Vec<Condition>,
    }

    /// What an operator says about itself, such as that it must not be upgraded now.
    struct ConditionSpec {
        service_accounts: Vec<String>,
        deployments: Vec<String>,
        /// Set by an admin. These win over what the operator says.
        overrides: Vec<Condition>,
        /// Set by the operator.
        conditions: Vec<Condition>,
    }

    struct OperatorConditionStatus {
        /// Those of the spec, and those that an operator of the v1 API writes here.
        conditions: Vec<Condition>,
        /// The types of the conditions that were copied from the spec. They go when the spec drops them.
        copied: Vec<String>,
    }

    /// Settings for the whole cluster. Only the OLMConfig named `cluster` is read.
    struct ConfigSpec {
        features: Option<Features>,
    }

    struct Features {
        /// Stops copying the ClusterServiceVersions of all-namespace operators.
        #[serde(rename = "disableCopiedCSVs")]
        disable_copied_csvs: Option<bool>,
        /// Accepted, and without effect: packages are listed as soon as their catalog changes.
        package_server_sync_interval: String,
    }
}

impl OperatorCondition {
    /// Why the operator must not be replaced now.
    pub fn holds_upgrade(&self) -> Option<String> {
        const UPGRADEABLE: &str = "Upgradeable";
        if let Some(decided) = self.spec.overrides.find(UPGRADEABLE) {
            return (!decided.is_true()).then(|| format!("the operator is not upgradeable: {}", decided.message));
        }

        let said = match self.spec.conditions.find(UPGRADEABLE) {
            Some(said) => said,
            None => {
                // An operator that writes the status itself need not say which generation it saw.
                let said = self.status.conditions.find(UPGRADEABLE)?;
                if said.observed_generation != 0 && said.observed_generation != self.metadata.generation {
                    return Some("the operatorcondition status \"Upgradeable\" is outdated".into());
                }
                said
            }
        };
        (said.status == "False").then(|| format!("the operator is not upgradeable: {}", said.message))
    }
}

impl OlmConfig {
    pub fn disables_copies(&self) -> bool {
        self.spec.features.as_ref().is_some_and(|features| features.disable_copied_csvs == Some(true))
    }
}
