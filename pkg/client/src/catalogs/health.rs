//! How a catalog is doing, in the same words for both APIs.

use std::fmt;

use olm_api::{
    CatalogSource, ClusterCatalog, Condition, Conditions, Key, Meta, Verification,
    catalogsource::{self, ConnectionState},
    clustercatalog,
    condition::ReadinessType,
    field, labels,
    time::TimeText,
};
use serde::{Deserialize, Serialize};

use crate::{OlmApi, installed::Tone, or_empty, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum CatalogStatus {
    Loading,
    Ready,
    /// It serves its last good copy, and cannot read a newer one.
    Stale,
    /// It serves nothing, and the daemon keeps trying.
    Failing,
    /// It serves nothing until its spec is changed.
    Blocked,
    /// Its spec has turned it off.
    Unavailable,
}

impl fmt::Display for CatalogStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl CatalogStatus {
    fn serves(self) -> bool {
        matches!(self, Self::Ready | Self::Stale)
    }

    fn tone(self) -> Tone {
        match self {
            Self::Ready => Tone::Good,
            Self::Loading => Tone::Busy,
            Self::Stale | Self::Unavailable => Tone::Attention,
            Self::Failing | Self::Blocked => Tone::Bad,
        }
    }

    fn of_connection(state: Option<&ConnectionState>) -> Self {
        match state {
            Some(ConnectionState::Ready) => Self::Ready,
            Some(ConnectionState::TransientFailure) => Self::Failing,
            _ => Self::Loading,
        }
    }
}

/// How a CatalogSource or a ClusterCatalog is doing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub api: OlmApi,
    /// Empty for a ClusterCatalog.
    pub namespace: String,
    pub name: String,
    #[serde(serialize_with = "or_empty")]
    pub display_name: Option<String>,
    /// The address, image or ConfigMap that it is read from.
    #[serde(serialize_with = "or_empty")]
    pub source: Option<String>,
    pub priority: i64,
    /// Whether it serves packages.
    pub ready: bool,
    pub status: CatalogStatus,
    pub tone: Tone,
    /// The object's own word for it, which differs between the APIs.
    #[serde(serialize_with = "or_empty")]
    pub state: Option<String>,
    pub message: String,
    /// How its content met the daemon's signature policy, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    #[serde(serialize_with = "or_empty")]
    pub created: Option<TimeText>,
    /// False for a global catalog that the user may not read, and knows only from the package server.
    pub removable: bool,
}

/// Whether a status was written for the present spec. Upstream OLM does not always record the generation.
fn is_current(observed_generation: i64, metadata: &Meta) -> bool {
    observed_generation == 0 || observed_generation == metadata.generation
}

impl Health {
    /// A ClusterCatalog's key has no namespace.
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub(super) fn of_source(CatalogSource { metadata, spec, status }: CatalogSource) -> Self {
        let serving = status.conditions.find(catalogsource::ConditionType::Serving);
        let message = match serving {
            Some(serving) if status.message.is_empty() => serving.message.clone(),
            _ => status.message.clone(),
        };

        let catalog_status = if !is_current(status.observed_generation, &metadata) {
            CatalogStatus::Loading
        } else if status.conditions.is_true(ReadinessType::Stalled) {
            CatalogStatus::Blocked
        } else if serving.is_some_and(|serving| serving.reason == catalogsource::Reason::Stale) {
            CatalogStatus::Stale
        } else {
            CatalogStatus::of_connection(status.state())
        };

        Self {
            api: OlmApi::V0,
            namespace: metadata.namespace,
            name: metadata.name,
            display_name: spec.display_name,
            source: spec.address.or(spec.image).or(spec.config_map),
            priority: spec.priority,
            ready: catalog_status.serves(),
            status: catalog_status,
            tone: catalog_status.tone(),
            state: status.state().map(ConnectionState::to_string),
            message,
            verification: status.verification,
            created: metadata.creation_timestamp,
            removable: true,
        }
    }

    pub(super) fn of_cluster_catalog(catalog: ClusterCatalog) -> Self {
        let catalog_status = cluster_catalog_status(&catalog);
        let ClusterCatalog { metadata, spec, status } = catalog;

        let serving = status.conditions.find(clustercatalog::ConditionType::Serving);
        let progress = status.conditions.find(clustercatalog::ConditionType::Progressing);
        let trouble = progress.filter(|progress| progress.reason != clustercatalog::Reason::Succeeded);

        // With nothing wrong, the Ready condition only repeats the image. Upstream OLM writes no such condition.
        let readiness = status.conditions.find(ReadinessType::Ready);
        let explanation = readiness.filter(|ready| ready.reason != clustercatalog::Reason::Serving).or(trouble);

        Self {
            api: OlmApi::V1,
            namespace: String::new(),
            display_name: field::optional(metadata.annotation(labels::DISPLAY_NAME)),
            name: metadata.name,
            source: field::optional(spec.source.image.reference),
            priority: spec.priority.into(),
            ready: catalog_status.serves(),
            status: catalog_status,
            tone: catalog_status.tone(),
            state: serving.and_then(|serving| field::optional(&serving.reason)),
            message: explanation.map(|condition| condition.message.clone()).unwrap_or_default(),
            verification: status.verification,
            created: metadata.creation_timestamp,
            removable: true,
        }
    }
}

fn cluster_catalog_status(catalog: &ClusterCatalog) -> CatalogStatus {
    use clustercatalog::{ConditionType, Reason};

    let conditions = &catalog.status.conditions;
    let is_serving = conditions.find(ConditionType::Serving).is_some_and(Condition::is_true);
    let is_first_reading = conditions.find(ReadinessType::Ready).is_some_and(|ready| ready.reason == Reason::Loading);

    if !catalog.is_available() {
        return CatalogStatus::Unavailable;
    }
    if is_first_reading || !is_current(catalog.status.observed_generation, &catalog.metadata) {
        return CatalogStatus::Loading;
    }

    let progress = conditions.find(ConditionType::Progressing);
    match progress.and_then(|progress| field::optional(&progress.reason)) {
        Some(Reason::Retrying | Reason::Blocked) if is_serving => CatalogStatus::Stale,
        Some(Reason::Retrying) => CatalogStatus::Failing,
        Some(Reason::Blocked) => CatalogStatus::Blocked,
        _ if is_serving => CatalogStatus::Ready,
        _ => CatalogStatus::Loading,
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SummaryList {
    pub items: Vec<Summary>,
}

/// A PackageCatalog: the little that the package server shows of a CatalogSource.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    metadata: Meta,
    status: SummaryStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SummaryStatus {
    catalog_source_namespace: String,
    display_name: String,
    priority: i64,
    connection_state: Option<ConnectionState>,
    packages: usize,
}

impl Summary {
    /// A catalog of which nothing is known but that it serves some packages.
    pub fn serving(catalog: Key, packages: usize) -> Self {
        let status = SummaryStatus {
            catalog_source_namespace: catalog.namespace,
            connection_state: Some(ConnectionState::Ready),
            packages,
            ..SummaryStatus::default()
        };
        Self { metadata: Meta { name: catalog.name, ..Meta::default() }, status }
    }

    pub fn into_health(self) -> Health {
        let Self { metadata, status } = self;
        let catalog_status = CatalogStatus::of_connection(status.connection_state.as_ref());

        let message = match catalog_status {
            CatalogStatus::Ready => words::count(status.packages, "package"),
            CatalogStatus::Failing => "it cannot be read; a cluster admin can see why".into(),
            _ => String::new(),
        };

        Health {
            api: OlmApi::V0,
            namespace: status.catalog_source_namespace,
            name: metadata.name,
            display_name: field::optional(status.display_name),
            source: None,
            priority: status.priority,
            ready: catalog_status.serves(),
            status: catalog_status,
            tone: catalog_status.tone(),
            state: status.connection_state.map(|state| state.to_string()),
            message,
            verification: None,
            created: metadata.creation_timestamp,
            removable: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{CatalogStatus::*, *};
    use crate::object;

    fn condition(type_: &str, status: &str, reason: &str) -> Value {
        json!({"type": type_, "status": status, "reason": reason})
    }

    #[test]
    fn a_catalog_source_is_ready_only_for_its_present_spec() {
        let cases = [
            ("READY", 2, vec![], Ready),
            ("READY", 0, vec![], Ready),
            ("READY", 1, vec![], Loading),
            ("CONNECTING", 2, vec![], Loading),
            ("READY", 2, vec![condition("Serving", "True", "Stale")], Stale),
            ("TRANSIENT_FAILURE", 2, vec![], Failing),
            ("TRANSIENT_FAILURE", 2, vec![condition("Stalled", "True", "SpecInvalidError")], Blocked),
        ];

        for (state, observed, conditions, expected) in cases {
            let connection = json!({"lastObservedState": state});
            let status =
                json!({"connectionState": connection, "observedGeneration": observed, "conditions": conditions});
            let health = Health::of_source(object(json!({"metadata": {"generation": 2}, "status": status})));

            assert_eq!(health.status, expected, "{status}");
            assert_eq!(health.ready, matches!(expected, Ready | Stale), "{status}");
        }
    }

    #[test]
    fn a_cluster_catalog_has_the_same_words() {
        let cases = [
            ("Available", 2, "True", "Succeeded", Ready),
            ("Available", 1, "True", "Succeeded", Loading),
            ("Available", 2, "True", "Retrying", Stale),
            ("Available", 2, "False", "Retrying", Failing),
            ("Available", 2, "False", "Blocked", Blocked),
            ("Unavailable", 2, "False", "Succeeded", Unavailable),
        ];

        for (mode, observed, serving, progress, expected) in cases {
            let conditions = [condition("Serving", serving, ""), condition("Progressing", "True", progress)];
            let catalog = json!({
                "metadata": {"generation": 2},
                "spec": {"availabilityMode": mode},
                "status": {"observedGeneration": observed, "conditions": conditions},
            });

            assert_eq!(Health::of_cluster_catalog(object(catalog.clone())).status, expected, "{catalog}");
        }
    }
}
