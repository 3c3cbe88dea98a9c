//! Changes how an operator is run and upgraded. Settings have a Subscription's names, whichever API holds them.

mod chart;

use anyhow::{Result, ensure};
pub use chart::ValuesChange;
use olm_api::{Json, json};
use serde_json::{Value, json};

use super::{Edit, patch::Patch};
use crate::{OlmApi, Session, installed::Installed};

const APPROVAL: &str = "installPlanApproval";

/// What is to change. `None` leaves a setting as it is.
#[derive(Clone, Default)]
pub struct Settings {
    /// A merge patch of a Subscription's spec.
    pub spec: Value,
    /// Only a chart has these.
    pub values: Option<ValuesChange>,
    /// The Secret with the login of a chart's repository.
    pub secret_name: Option<Edit>,
}

impl From<Value> for Settings {
    fn from(spec: Value) -> Self {
        Self { spec, ..Self::default() }
    }
}

/// What new settings would do.
pub struct Reconfiguration {
    /// The object as it would be written.
    pub manifest: Value,
    /// Only the fields whose values would change.
    pub changes: Vec<FieldChange>,
}

#[derive(Debug, PartialEq)]
pub struct FieldChange {
    /// Such as `spec.config.replicas`.
    pub path: String,
    /// `Null` if the field is not set.
    pub old: Value,
    pub new: Value,
}

fn with_extension_approval(mut settings: Value) -> Value {
    if let Some(approval) = settings.fields().remove(APPROVAL) {
        *settings.slot(&["approval"]) = approval;
    }
    settings
}

/// A merge patch of the object's spec, in the names that its API has.
fn spec_patch(api: OlmApi, mut settings: Value) -> Value {
    if api == OlmApi::V1 {
        settings = with_extension_approval(settings);

        if let Some(overrides) = settings.get_mut("config") {
            *overrides = json!({"configType": "Inline", "inline": {"deploymentConfig": overrides}});
        }
    }
    settings
}

fn changes(path: &str, old: &Value, patch: &Value) -> Vec<FieldChange> {
    if let Value::Object(fields) = patch {
        return fields.iter().flat_map(|(name, field)| changes(&format!("{path}.{name}"), &old[name], field)).collect();
    }

    if old == patch {
        Vec::new()
    } else {
        vec![FieldChange { path: path.into(), old: old.clone(), new: patch.clone() }]
    }
}

fn spec_of(install: &Installed) -> Value {
    match (&install.extension, &install.subscription) {
        (Some(extension), _) => json::of(&extension.spec),
        (None, Some(subscription)) => json::of(&subscription.spec),
        (None, None) => Value::Null,
    }
}

impl Session {
    /// What [`Self::configure`] would do. The API server checks it, and nothing is written.
    pub async fn plan_settings(&self, install: &Installed, settings: impl Into<Settings>) -> Result<Reconfiguration> {
        let settings = settings.into();
        if let Some(extension) = self.chart_extension(install).await? {
            return self.plan_chart_settings(extension, &settings).await;
        }

        let patch = self.settings_patch(install, settings).await?;
        let manifest = self.rehearse(&patch).await?;
        Ok(Reconfiguration { manifest, changes: changes("spec", &spec_of(install), &patch.body["spec"]) })
    }

    pub async fn configure(&self, install: &Installed, settings: impl Into<Settings>) -> Result<()> {
        let settings = settings.into();

        match self.chart_extension(install).await? {
            Some(extension) => self.configure_chart(extension, &settings).await,
            None => self.write_patch(&self.settings_patch(install, settings).await?).await,
        }
    }

    async fn settings_patch<'a>(&self, install: &'a Installed, settings: Settings) -> Result<Patch<'a>> {
        let Settings { spec: mut settings, values, secret_name } = settings;
        let package = &install.package;
        ensure!(values.is_none(), "{package} is a bundle, and only a Helm chart takes values (-f, --set)");
        ensure!(secret_name.is_none(), "{package} is a bundle, and only a Helm chart takes --repo-secret");

        let is_only_approval = settings.fields().keys().all(|key| key == APPROVAL);
        ensure!(
            is_only_approval || !self.is_under_upstream(install).await?,
            "of these settings, upstream OLM has only the approval"
        );

        Patch::of(install, json!({"spec": spec_patch(install.api, settings)}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extension_has_the_same_settings_under_other_names() {
        let settings = json!({APPROVAL: "Manual", "onFailure": null, "config": {"replicas": 2}});
        let config = json!({"configType": "Inline", "inline": {"deploymentConfig": {"replicas": 2}}});

        assert_eq!(spec_patch(OlmApi::V0, settings.clone()), settings);
        assert_eq!(
            spec_patch(OlmApi::V1, settings),
            json!({"approval": "Manual", "onFailure": null, "config": config})
        );
    }

    #[test]
    fn only_the_fields_that_differ_are_changes() {
        let old = json!({"drift": "Repair", "onFailure": "Retry"});
        let patch = json!({"drift": "Repair", "onFailure": null, "config": {"replicas": 2, "args": null}});

        let mut found = changes("spec", &old, &patch);
        found.sort_by(|left, right| left.path.cmp(&right.path));

        let expected = [
            FieldChange { path: "spec.config.replicas".into(), old: Value::Null, new: json!(2) },
            FieldChange { path: "spec.onFailure".into(), old: json!("Retry"), new: Value::Null },
        ];
        assert_eq!(found, expected);
    }
}
