//! What a CatalogSource's spec says about where its content is, and how often to read it.

use std::time::Duration;

use olm_api::{CatalogSource, catalogsource::SourceType, field};
use olm_runtime::GoDuration;
use serde_json::{Value, json};

use crate::content::unpacker;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Takes the place of an interval that cannot be parsed.
const FALLBACK_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// Where a catalog's content comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    Image(&'a str),
    /// A gRPC server that someone else runs.
    Address(&'a str),
    ConfigMap(&'a str),
}

/// Why a spec names no content.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSpec {
    #[error("image and address unset: at least one must be set for sourcetype: grpc")]
    NoImageOrAddress,
    #[error("configmap name unset: must be set for sourcetype: {source_type}")]
    NoConfigMap { source_type: String },
    #[error("unknown sourcetype: {source_type}; use grpc or configmap")]
    UnknownType { source_type: String },
}

impl<'a> Origin<'a> {
    pub fn of(source: &'a CatalogSource) -> Result<Self, InvalidSpec> {
        let spec = &source.spec;
        let source_type = || spec.source_type.to_string();

        match spec.source_type {
            SourceType::Grpc => match (&spec.address, &spec.image) {
                (Some(address), _) => Ok(Self::Address(address)),
                (None, Some(image)) => Ok(Self::Image(image)),
                (None, None) => Err(InvalidSpec::NoImageOrAddress),
            },
            SourceType::ConfigMap | SourceType::Internal => match &spec.config_map {
                Some(name) => Ok(Self::ConfigMap(name)),
                None => Err(InvalidSpec::NoConfigMap { source_type: source_type() }),
            },
            SourceType::Other(_) => Err(InvalidSpec::UnknownType { source_type: source_type() }),
        }
    }
}

/// How often to look for new content.
pub struct PollInterval {
    pub period: Duration,
    /// What is wrong with the interval that the spec states, if the period is a fallback.
    pub problem: Option<String>,
}

/// `None` if the catalog does not ask to be polled.
pub fn poll_interval(source: &CatalogSource) -> Option<PollInterval> {
    let poll = source.spec.update_strategy.as_ref()?.registry_poll.as_ref()?;

    match field::text(&poll.interval).parse::<GoDuration>() {
        Ok(GoDuration(period)) => Some(PollInterval { period: period.max(SHORTEST_INTERVAL), problem: None }),
        Err(cause) => {
            let problem = format!("error parsing spec.updateStrategy.registryPoll.interval; using 15m: {cause}");
            Some(PollInterval { period: FALLBACK_INTERVAL, problem: Some(problem) })
        }
    }
}

/// The folder of the image that holds the catalog. It is empty if the image is to say so itself.
pub(super) fn catalog_folder(source: &CatalogSource) -> &str {
    let extract = source.spec.grpc_pod_config.as_ref().and_then(|config| config.extract_content.as_ref());
    extract.map_or("", |extract| &extract.catalog_dir)
}

/// The parts of a CatalogSource that decide its content, and who may see it. They are only ever compared.
pub(super) fn content_inputs(source: &CatalogSource) -> Value {
    let spec = &source.spec;

    json!({
        "uid": unpacker::owner(source).map(|owner| owner.uid),
        "sourceType": spec.source_type,
        "image": spec.image,
        "address": spec.address,
        "configMap": spec.config_map,
        "secrets": spec.secrets,
        "folder": catalog_folder(source),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(spec: Value) -> CatalogSource {
        serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap()
    }

    #[test]
    fn the_origin_follows_from_the_source_type() {
        let cases = [
            (json!({"sourceType": "grpc", "image": "catalog:v1"}), Ok(Origin::Image("catalog:v1"))),
            (json!({"sourceType": "grpc", "image": "catalog:v1", "address": "host:1"}), Ok(Origin::Address("host:1"))),
            (json!({"sourceType": "grpc", "configMap": "catalog"}), Err(InvalidSpec::NoImageOrAddress)),
            (json!({"sourceType": "internal", "configMap": "catalog"}), Ok(Origin::ConfigMap("catalog"))),
            (json!({"sourceType": "configmap"}), Err(InvalidSpec::NoConfigMap { source_type: "configmap".into() })),
            (json!({"sourceType": "git"}), Err(InvalidSpec::UnknownType { source_type: "git".into() })),
        ];

        for (spec, expected) in cases {
            assert_eq!(Origin::of(&source(spec)), expected);
        }
    }

    #[test]
    fn an_interval_is_at_least_a_second_and_a_wrong_one_is_a_quarter_of_an_hour() {
        assert!(poll_interval(&source(json!({}))).is_none());

        for (stated, seconds, has_problem) in [("10m", 600, false), ("1ms", 1, false), ("often", 900, true)] {
            let source = source(json!({"updateStrategy": {"registryPoll": {"interval": stated}}}));
            let interval = poll_interval(&source).unwrap();

            assert_eq!(interval.period, Duration::from_secs(seconds), "{stated}");
            assert_eq!(interval.problem.is_some(), has_problem, "{stated}");
        }
    }
}
