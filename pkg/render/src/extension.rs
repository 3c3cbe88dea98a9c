//! The objects of a ClusterExtension: v0's rendering, under OLM v1's names and with no CSV.

mod checks;
mod ownership;
mod phases;
mod rbac;
mod settings;

use std::collections::BTreeMap;

use olm_api::{
    Csv, Json, Key, Meta, OperatorGroup, StringMap,
    csv::{StrategyDeployment, Webhook, WebhookType},
    field, json, kind, labels,
};
use olm_catalog::{Content, bundle::is_crd};
use serde_json::{Value, json};

pub use self::{
    ownership::{forget_v0, forget_v1},
    phases::{PHASES, phase, waiting_for},
    settings::{Settings, chart_overrides, refuse_chart_settings},
};
use crate::{convert, deployment, meta, object, permissions, serving, steps};

/// The certificate authority of a Deployment that serves.
pub struct Authority {
    pub pem: String,
    pub base64: String,
}

/// A bundle's objects, other than its certificates, or why it cannot be installed.
///
/// Those that it ships have no namespace yet, and of two with one name the later counts. `authorities` is keyed by the
/// name of the Deployment.
pub fn objects(
    content: &Content,
    namespace: &str,
    settings: &Settings,
    authorities: &BTreeMap<String, Authority>,
) -> Result<Vec<Value>, String> {
    checks::check(content)?;

    // The CSV is never written. It is only the input that v0's rendering takes.
    let mut csv = content.csv.clone();
    let key = Key::new(namespace, content.name());
    csv.metadata = Meta { annotations: csv.metadata.annotations, ..meta(key, StringMap::new()) };
    let renderer = Renderer { csv, settings, authorities };

    let mut objects = rbac::render(&renderer.csv, &settings.watched);
    for manifest in &content.objects {
        objects.push(renderer.shipped(manifest.clone()));
    }
    for mut generated in renderer.generated() {
        forget_v0(&mut generated);
        objects.push(generated);
    }
    Ok(objects)
}

struct Renderer<'a> {
    csv: Csv,
    settings: &'a Settings,
    authorities: &'a BTreeMap<String, Authority>,
}

impl Renderer<'_> {
    fn ca_bundle(&self, deployment: &str) -> &str {
        self.authorities.get(deployment).map_or("", |authority| &authority.base64)
    }

    /// A manifest that the bundle ships, with only the metadata that a bundle may decide.
    fn shipped(&self, mut manifest: Value) -> Value {
        let Meta { name, labels, annotations, .. } = Meta::of(&manifest);
        *manifest.slot(&["metadata"]) = json::of(&Meta { name, labels, annotations, ..Meta::default() });
        manifest.unset("status");

        correct_api_version(&mut manifest);
        if self.settings.converts {
            convert::modernize(&mut manifest);
        }
        if is_crd(&manifest) {
            self.add_conversion(&mut manifest);
        }
        manifest
    }

    fn add_conversion(&self, crd: &mut Value) {
        let name = Key::of(crd).name;

        for webhook in &self.csv.spec.webhookdefinitions {
            if webhook.type_ == WebhookType::Conversion && webhook.conversion_crds.contains(&name) {
                let ca_bundle = self.ca_bundle(&webhook.deployment_name);
                *crd.slot(&["spec", "conversion"]) = serving::conversion(&self.csv, webhook, ca_bundle);
            }
        }
    }

    /// The objects that v0's rendering makes from the CSV. They still carry its marks.
    fn generated(&self) -> Vec<Value> {
        let spec = &self.csv.spec;
        let mut objects = Vec::new();

        for deployment in &spec.install.spec.deployments {
            objects.extend(self.workload(deployment));
        }

        let metadata = meta(self.csv.metadata.key(), StringMap::new());
        let condition_spec = permissions::condition_spec(&self.csv);
        objects.push(object(&kind::OPERATOR_CONDITION, metadata, json!({"spec": condition_spec})));

        for webhook in &spec.webhookdefinitions {
            if let Some(configuration) = self.admission(webhook) {
                objects.push(configuration);
            }
        }
        for api in &spec.apiservicedefinitions.owned {
            let ca_bundle = self.ca_bundle(field::text(&api.deployment_name));
            objects.push(serving::api_service(&self.csv, api, ca_bundle));
        }
        objects
    }

    /// A Deployment, with the Service and the rights that it needs if it serves.
    fn workload(&self, deployment: &StrategyDeployment) -> Vec<Value> {
        let csv = self.csv_for(deployment);
        let ca = self.authorities.get(&deployment.name).map(|authority| authority.pem.as_str());

        let mut objects = vec![deployment::render(&csv, deployment, ca, self.settings.config.as_ref())];
        if ca.is_some() {
            objects.push(serving::service(&csv, deployment));
        }

        let owned_apis = &csv.spec.apiservicedefinitions.owned;
        if owned_apis.iter().any(|api| field::text(&api.deployment_name) == deployment.name) {
            objects.extend(serving::rights(&csv, deployment, |_| false));
        }
        objects
    }

    /// The CSV with the annotations that this Deployment's pods are to get from it.
    fn csv_for(&self, deployment: &StrategyDeployment) -> Csv {
        let mut csv = self.csv.clone();
        let annotations = &mut csv.metadata.annotations;

        // In v1, a pod template's own annotation wins over the CSV's. In v0 it is the other way round.
        let of_template = &deployment.spec["template"]["metadata"]["annotations"];
        annotations.retain(|key, _| of_template[key].is_null());

        annotations.insert(labels::TARGETS.into(), self.settings.watched.join(","));
        annotations.insert(labels::GROUP_NAMESPACE.into(), self.csv.metadata.namespace.clone());
        csv
    }

    /// The configuration of an admission webhook. `None` for a conversion webhook.
    fn admission(&self, webhook: &Webhook) -> Option<Value> {
        let kind = serving::admission_kind(webhook)?;
        let ca_bundle = self.ca_bundle(&webhook.deployment_name);

        let mut configuration = serving::admission(&kind, &self.csv, &OperatorGroup::default(), webhook, ca_bundle);
        *configuration.slot(&["metadata"]) = json!({"name": webhook.generate_name.trim_end_matches('-')});

        let watched = &self.settings.watched;
        if !watched.is_empty() {
            let is_watched = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": watched});
            for entry in configuration.each_mut("/webhooks") {
                entry["namespaceSelector"] = json!({"matchExpressions": [is_watched]});
            }
        }
        Some(configuration)
    }
}

/// Gives a manifest its kind's usual `apiVersion` if it states none, or one of another group.
fn correct_api_version(manifest: &mut Value) {
    let stated = manifest.text("/apiVersion");
    let usual = steps::usual_api_version(manifest);
    let (stated_group, _) = kind::split_api_version(stated);
    let (usual_group, _) = kind::split_api_version(usual);

    if stated.is_empty() || stated_group != usual_group {
        *manifest.slot(&["apiVersion"]) = usual.into();
    }
}
