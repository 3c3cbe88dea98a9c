//! Checks a ClusterExtension's `config.inline` against a bundle.

use std::collections::BTreeSet;

use olm_api::{
    OperatorGroup,
    csv::{self, InstallModeType},
    extension, json,
    meta::is_dns_label,
    subscription::Config,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::group;

/// How a bundle is to be installed.
#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    /// The namespaces to watch, sorted. An empty list means all.
    pub watched: Vec<String>,
    pub config: Option<Config>,
    /// Whether manifests of API versions that Kubernetes no longer serves are converted.
    pub converts: bool,
}

/// `config.inline`, as a user writes it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Inline {
    watch_namespace: Option<String>,
    watch_namespaces: Vec<String>,
    deployment_config: Option<Config>,
}

impl Settings {
    /// `namespace` is the one that the operator is installed in. The error is a message for the user.
    pub fn new(inline: &Value, spec: &csv::Spec, namespace: &str) -> Result<Self, String> {
        let inline = Inline::parse(inline)?;
        let mut watched = inline.watched_namespaces()?;

        // With no namespace stated, an operator watches all of them if it can, and otherwise its own.
        if watched.is_empty()
            && !spec.supports(InstallModeType::AllNamespaces)
            && spec.supports(InstallModeType::OwnNamespace)
        {
            watched.push(namespace.into());
        }
        check_install_modes(spec, namespace, &watched)?;

        Ok(Self { watched, config: inline.deployment_config, converts: true })
    }
}

/// A chart's `config.deploymentConfig`, which has the fields of a bundle's. The error is a message for the user.
pub fn chart_overrides(stated: &Value) -> Result<Option<Config>, String> {
    Ok(Inline::parse(&json!({"deploymentConfig": stated}))?.deployment_config)
}

/// A bundle would otherwise pass over, in silence, the parts of `config` that only a chart reads.
pub fn refuse_chart_settings(config: &extension::Config) -> Result<(), String> {
    if !config.values_from.is_empty() {
        return Err("config.valuesFrom is for Helm charts, and this package is a bundle".into());
    }
    if !config.deployment_config.is_null() {
        return Err(
            "config.deploymentConfig is for Helm charts; for a bundle, set config.inline.deploymentConfig".into()
        );
    }
    Ok(())
}

impl Inline {
    fn parse(inline: &Value) -> Result<Self, String> {
        if inline.is_null() {
            return Ok(Self::default());
        }
        let parsed = json::decode(inline).map_err(|error| error.to_string())?;

        // `Config` is a Subscription's type. It ignores unknown fields, and has a `selector` that v1 lacks.
        if let Value::Object(fields) = &inline["deploymentConfig"]
            && let Some(key) = fields.keys().find(|key| !Config::has_field(key) || *key == "selector")
        {
            return Err(format!("unknown field `deploymentConfig.{key}`"));
        }
        Ok(parsed)
    }

    /// The stated namespaces, sorted and without repeats.
    fn watched_namespaces(&self) -> Result<Vec<String>, String> {
        let names = match &self.watch_namespace {
            None => BTreeSet::from_iter(&self.watch_namespaces),
            Some(name) if self.watch_namespaces.is_empty() => BTreeSet::from([name]),
            Some(_) => return Err("give watchNamespace or watchNamespaces, not both".into()),
        };

        if let Some(invalid) = names.iter().find(|name| !is_dns_label(name)) {
            return Err(format!("{invalid:?} is no namespace name"));
        }
        Ok(names.into_iter().cloned().collect())
    }
}

/// Applies v0's rule, as if an OperatorGroup targeted the watched namespaces.
fn check_install_modes(spec: &csv::Spec, namespace: &str, watched: &[String]) -> Result<(), String> {
    let mut group = OperatorGroup::default();
    group.metadata.namespace = namespace.into();
    group.status.namespaces = if watched.is_empty() { vec![String::new()] } else { watched.to_vec() };

    let Some((_, message)) = group::mode_fault(spec, &group) else {
        return Ok(());
    };

    let supported = spec.install_modes.iter().filter(|mode| mode.supported);
    let names: Vec<&str> = supported.map(|mode| mode.type_.as_str()).collect();
    Err(format!("{message}; set watchNamespace to suit one of [{}]", names.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watched_namespaces_must_suit_the_install_modes() {
        let cases = [
            ("AllNamespaces", json!(null), Ok("")),
            ("OwnNamespace", json!({"watchNamespace": null}), Ok("own")),
            ("MultiNamespace", json!({"watchNamespaces": ["b", "a"]}), Ok("a,b")),
            ("SingleNamespace", json!(null), Err("AllNamespaces InstallModeType not supported")),
            ("SingleNamespace", json!({"watchNamespace": "own"}), Err("OwnNamespace InstallModeType not supported")),
            ("SingleNamespace", json!({"watchNamespace": "A"}), Err("is no namespace name")),
            ("AllNamespaces", json!({"watch": "a"}), Err("unknown field `watch`")),
            ("AllNamespaces", json!({"deploymentConfig": {"envs": []}}), Err("unknown field `deploymentConfig.envs`")),
            ("AllNamespaces", json!({"deploymentConfig": {"env": 1}}), Err("expected a sequence")),
        ];

        for (mode, inline, wanted) in cases {
            let spec = json::decode(&json!({"installModes": [{"type": mode, "supported": true}]})).unwrap();
            match (Settings::new(&inline, &spec, "own"), wanted) {
                (Ok(settings), Ok(watched)) => assert_eq!(settings.watched.join(","), watched),
                (Err(fault), Err(words)) => assert!(fault.contains(words), "{fault}"),
                other => panic!("{inline}: {other:?}"),
            }
        }
    }
}
