//! Checks a ClusterExtension's `config.inline` against a bundle.

use olm_api::subscription::Config;
use olm_api::{OperatorGroup, csv, json};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    /// None means all.
    pub watched: Vec<String>,
    pub config: Option<Config>,
    /// Manifests of API versions that Kubernetes no longer serves are converted.
    pub converts: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Inline {
    watch_namespace: Option<String>,
    watch_namespaces: Vec<String>,
    deployment_config: Option<Config>,
}

impl Settings {
    /// With no namespace to watch, it is all of them, or else the operator's own.
    pub fn new(inline: &Value, spec: &csv::Spec, namespace: &str) -> Result<Self, String> {
        let stated: Inline = if inline.is_null() {
            Inline::default()
        } else {
            json::decode(inline).map_err(|error| error.to_string())?
        };

        if let Some(key) = inline["deploymentConfig"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys())
            .find(|key| !Config::has_field(key) || *key == "selector")
        {
            return Err(format!("unknown field `deploymentConfig.{key}`"));
        }
        if stated.watch_namespace.is_some() && !stated.watch_namespaces.is_empty() {
            return Err("give watchNamespace or watchNamespaces, not both".into());
        }
        let mut watched = BTreeSet::from_iter(stated.watch_namespaces.into_iter().chain(stated.watch_namespace));
        if let Some(wrong) = watched.iter().find(|it| !olm_api::meta::is_dns_label(it)) {
            return Err(format!("{wrong:?} is no namespace name"));
        }
        watched.extend(
            (watched.is_empty()
                && !spec.supports(olm_api::csv::InstallModeType::AllNamespaces)
                && spec.supports(olm_api::csv::InstallModeType::OwnNamespace))
            .then(|| namespace.into()),
        );
        let mut group = OperatorGroup::default();
        group.metadata.namespace = namespace.into();
        group.status.namespaces =
            if watched.is_empty() { vec![String::new()] } else { watched.iter().cloned().collect() };
        if let Some((_, fault)) = crate::group::mode_fault(spec, &group) {
            let supported: Vec<_> =
                spec.install_modes.iter().filter(|it| it.supported).map(|it| it.type_.as_str()).collect();
            return Err(format!("{fault}; set watchNamespace to suit one of [{}]", supported.join(" ")));
        }
        Ok(Self { watched: watched.into_iter().collect(), config: stated.deployment_config, converts: true })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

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
