//! Changes the settings of a Helm chart, whose values are where a bundle has its overrides.
//!
//! The change is written as a JSON patch, since a merge patch cannot store the `null` that drops a chart's default.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use olm_api::{
    ClusterExtension, Json,
    chartpreview::{Fate, Rendering},
    extension::{ConfigType, ValuesReference},
    json, kind,
};
use olm_runtime::Client;
use serde_json::{Value, json};

use super::{FieldChange, Reconfiguration, Settings, with_extension_approval};
use crate::{
    DaemonDown, Session,
    charts::{current_version, values},
    installed::Installed,
    preview::{Action, Preview, refusing},
    upgrade::{Edit, patch::as_manifest},
};

/// All the values that an extension is to have.
#[derive(Clone, Default)]
pub struct ValuesChange {
    pub inline: Value,
    pub values_from: Vec<ValuesReference>,
}

impl ValuesChange {
    /// Those that it has now.
    pub fn of(extension: &ClusterExtension) -> Self {
        let config = extension.spec.config.clone().unwrap_or_default();

        Self { inline: config.inline, values_from: config.values_from }
    }
}

/// The whole spec, with the settings.
fn new_spec(extension: &ClusterExtension, settings: &Settings) -> Result<Value> {
    let mut patch = with_extension_approval(settings.spec.clone());
    if let Some(overrides) = patch.get_mut("config") {
        *overrides = json!({"deploymentConfig": overrides});
    }

    if let Some(edit) = &settings.secret_name {
        ensure!(extension.chart().is_some(), "a chart of a catalog takes no --repo-secret; its catalog has the login");

        *patch.slot(&["source", "chart", "secretName"]) = match edit {
            Edit::Set(name) => name.as_str().into(),
            Edit::Remove => Value::Null,
        };
    }

    let mut spec = json::of(&extension.spec);
    json::merge(&mut spec, &patch);

    let mut config = spec.unset("config").unwrap_or_default();
    if let Some(ValuesChange { inline, values_from }) = &settings.values {
        *config.slot(&["inline"]) = inline.clone();
        *config.slot(&["valuesFrom"]) = json!(values_from);
    }

    // The CRD refuses empty values, and a configuration that has only its type says nothing.
    config.fields().retain(|_, part| values::has_any(part) || !part.list("").is_empty());
    if values::has_any(&config) {
        config["configType"] = json!(ConfigType::Inline);
        spec["config"] = config;
    }
    Ok(spec)
}

/// A stored `null` is shown as a word, since a change takes `Null` for a field that is not set.
fn differences(path: &str, old: Option<&Value>, new: Option<&Value>) -> Vec<FieldChange> {
    if old == new || path == "spec.config.configType" {
        return Vec::new();
    }

    let sides = || old.into_iter().chain(new);
    if sides().all(Value::is_object) && sides().any(values::has_any) {
        let keys: BTreeSet<&String> = sides().filter_map(Value::as_object).flat_map(|fields| fields.keys()).collect();
        let of_key = |key: &String| {
            differences(&format!("{path}.{key}"), old.and_then(|old| old.get(key)), new.and_then(|new| new.get(key)))
        };
        return keys.into_iter().flat_map(of_key).collect();
    }

    let shown = |value: Option<&Value>| match value {
        Some(Value::Null) => "null".into(),
        other => other.cloned().unwrap_or_default(),
    };
    vec![FieldChange { path: path.into(), old: shown(old), new: shown(new) }]
}

/// Writes the fields of the spec that differ, provided that nobody has changed the extension since it was read.
async fn write(client: &Client, extension: &ClusterExtension, spec: &Value) -> Result<Value> {
    let seen = &extension.metadata;
    let mut operations = vec![
        json!({"op": "test", "path": "/metadata/uid", "value": seen.uid}),
        json!({"op": "test", "path": "/metadata/generation", "value": seen.generation}),
    ];

    for field in json::diff(&json::of(&extension.spec), spec).fields().keys() {
        let path = format!("/spec/{field}");

        operations.push(match spec.get(field) {
            Some(value) => json!({"op": "add", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        });
    }

    let refusal = match client.json_patch(&kind::CLUSTER_EXTENSION, &seen.key(), &operations.into()).await {
        Ok(stored) => return Ok(stored),
        Err(refusal) => refusal,
    };

    // The API server does not say which operation failed.
    if let Ok(Some(live)) = client.get::<ClusterExtension>(&kind::CLUSTER_EXTENSION, &seen.key()).await
        && (live.metadata.uid != seen.uid || live.metadata.generation != seen.generation)
    {
        bail!("ClusterExtension {} has been changed meanwhile, so nothing was written; try again", seen.name);
    }
    Err(refusal.into())
}

fn changes_nothing(rendering: &Rendering) -> bool {
    let Rendering { objects, present, .. } = rendering;

    objects.len() == present.len() && present.iter().all(|present| present.fate == Fate::Unchanged)
}

impl Session {
    pub(super) async fn plan_chart_settings(
        &self,
        extension: &ClusterExtension,
        settings: &Settings,
    ) -> Result<Reconfiguration> {
        let spec = new_spec(extension, settings)?;
        let stored = write(&self.client.dry_run(), extension, &spec).await?;
        ensure!(
            json::covers(&stored["spec"], &spec),
            "this cluster's ClusterExtension does not keep all of these settings; update OLM's CRDs and daemon"
        );

        Ok(Reconfiguration {
            manifest: as_manifest(&stored),
            changes: differences("spec", Some(&json::of(&extension.spec)), Some(&spec)),
        })
    }

    pub(super) async fn configure_chart(&self, extension: &ClusterExtension, settings: &Settings) -> Result<()> {
        write(&self.client, extension, &new_spec(extension, settings)?).await?;
        Ok(())
    }

    /// What new settings would do to a chart's objects. `None` if they are not those of a chart's configuration.
    ///
    /// It fails with a [`crate::preview::Refusal`] if the chart does not render with them.
    pub async fn preview_settings(&self, install: &Installed, settings: &Settings) -> Result<Option<Preview>> {
        let Some(extension) = self.chart_extension(install).await? else { return Ok(None) };

        let changed = ClusterExtension { spec: json::decode(&new_spec(extension, settings)?)?, ..extension.clone() };
        if changed.spec.config == extension.spec.config {
            return Ok(None);
        }

        let view = self.view(&self.namespace).await?;
        let outcome = self.preview_chart(&changed, current_version(extension).as_deref(), &view).await;
        let (mut preview, rendering) = match outcome {
            // Settings can be changed while the daemon is out of reach, as those of a bundle can.
            Err(down) if down.is::<DaemonDown>() => {
                let why = format!("the chart's objects are neither shown nor checked: {down}");
                (Preview { partial: vec![why], ..Preview::default() }, None)
            }
            other => other.map_err(|error| refusing(Action::Change, &install.package, error))?,
        };

        // The version stays, and without totals each change is shown.
        preview.packages.clear();
        preview.totals.clear();

        if rendering.is_some_and(|rendering| changes_nothing(&rendering)) {
            preview.warnings.push("this changes none of the chart's objects; check the names of the values".into());
        }
        Ok(Some(preview))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;

    fn extension(config: Value) -> ClusterExtension {
        object(json!({"spec": {"config": config}}))
    }

    fn with_values(inline: Value) -> Settings {
        Settings { values: Some(ValuesChange { inline, values_from: Vec::new() }), ..Settings::default() }
    }

    #[test]
    fn overrides_go_beside_the_values_and_nothing_empty_is_left() {
        let present = json!({"configType": "Inline", "inline": {"probe": null}});
        let scaled = json!({"configType": "Inline", "inline": {"probe": null}, "deploymentConfig": {"replicas": 2}});
        let cases = [
            (present.clone(), json!({"config": {"replicas": 2}}).into(), scaled.clone()),
            (scaled, json!({"config": {"replicas": null}}).into(), present.clone()),
            (Value::Null, with_values(json!({"probe": null})), present.clone()),
            (present, with_values(json!({})), Value::Null),
        ];

        for (row, (config, settings, expected)) in cases.into_iter().enumerate() {
            assert_eq!(new_spec(&extension(config), &settings).unwrap()["config"], expected, "row {row}");
        }
    }

    #[test]
    fn each_value_that_differs_is_a_change_and_a_null_is_a_value() {
        let old = json!({"image": {"tag": "v1", "name": "db"}, "gone": {"size": 1}});
        let new = json!({"image": {"tag": "v2", "name": "db"}, "probe": null, "limits": {}});

        let changes = differences("values", Some(&old), Some(&new));

        let shown: Vec<String> =
            changes.iter().map(|change| format!("{} {} {}", change.path, change.old, change.new)).collect();
        let expected = [
            "values.gone.size 1 null",
            r#"values.image.tag "v1" "v2""#,
            "values.limits null {}",
            r#"values.probe null "null""#,
        ];
        assert_eq!(shown, expected);
    }
}
