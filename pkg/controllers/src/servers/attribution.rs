//! The admission webhook that notes who approves or rejects a bundle, and its registration.
//!
//! An API server does not log in to an ordinary webhook, so anyone could send one a review that names any user. This
//! webhook is therefore a path of the PackageManifest API, and its configuration points at the API server's own
//! Service. The API server then calls itself, and passes the call on under its own name.
//!
//! The webhook refuses nothing, and a write goes ahead if it cannot be reached. See [`crate::notary`] for why that
//! cannot be used to forge a name.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations, ServiceReference,
    WebhookClientConfig,
};
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use olm_api::{Json as _, Key, Kind, Meta, builtin::Whole, json, kind, labels, time};
use olm_policy::attribution::Write;
use olm_runtime::{
    Client, Controller, Store, Watch,
    auth::{Access, Guard, ResourceAttributes},
    serving::status,
};
use serde_json::{Value, json};

use super::front::{self, Front};
use crate::{
    Shared, apply,
    notary::{Notary, Seal, Subject},
};

const CONFIGURATION_NAME: &str = "olm-attribution";
const PATH: &str = "/apis/packages.operators.coreos.com/v1/attributions";

/// A review holds two objects of at most 3 MiB each.
const MAX_REVIEW_BYTES: usize = 7 << 20;
const TIMEOUT_SECONDS: i32 = 3;

pub fn routes(shared: &Shared, guard: Arc<Guard>) -> Router {
    let handler = post(review).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));

    guard.protect(Router::new().route(PATH, handler).with_state(Notary::new(shared)), right_to_name_any_user)
}

/// The sender of a review says who the user is, so it must be allowed to act as any user. The API server is.
fn right_to_name_any_user(_: &Request) -> Access {
    Access::from(ResourceAttributes {
        verb: Some("impersonate".into()),
        resource: Some("users".into()),
        ..ResourceAttributes::default()
    })
}

async fn review(State(notary): State<Notary>, Json(review): Json<AdmissionReview<DynamicObject>>) -> Response {
    let Ok::<AdmissionRequest<_>, _>(request) = review.try_into() else {
        return status(StatusCode::BAD_REQUEST, "the review has no request");
    };
    let Some(seal) = notary.seal() else {
        return status(StatusCode::SERVICE_UNAVAILABLE, "the key of the seals has not been made yet");
    };

    let written = json::of(&request.object);
    let old = json::of(&request.old_object);
    let user = request.user_info.username.as_deref().unwrap_or_default();
    let annotated = annotate(&seal, &old, &written, user, time::now());

    match AdmissionResponse::from(&request).with_patch(json_patch::diff(&written, &annotated)) {
        Ok(response) => Json(response.into_review()).into_response(),
        Err(error) => status(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

/// The object with the annotation that it should have, whichever it was written with. `old` is `null` for a creation.
fn annotate(seal: &Seal, old: &Value, written: &Value, user: &str, now: Timestamp) -> Value {
    let kind = written.text("/kind");
    let old_metadata = Meta::of(old);
    let known = seal.read(kind, &old_metadata);

    let value = if old["spec"] == written["spec"] {
        known.map(|_| old_metadata.annotation(labels::ATTRIBUTIONS).to_owned())
    } else {
        let write = Write { old_spec: &old["spec"], new_spec: &written["spec"], user, time: now };
        let attributions = known.unwrap_or_default().after(&write);

        // The API server counts the generation only after admission.
        let subject = Subject { kind, key: Key::of(written), generation: old_metadata.generation.saturating_add(1) };
        (!attributions.is_empty()).then(|| seal.write(&subject, attributions, now))
    };

    let mut annotated = written.clone();
    if value.is_some() || Meta::of(written).annotations.contains_key(labels::ATTRIBUTIONS) {
        json::merge(&mut annotated, &json!({"metadata": {"annotations": {labels::ATTRIBUTIONS: value}}}));
    }
    annotated
}

/// Keeps the webhook's configuration and the notary's key.
pub struct Registration {
    notary: Notary,
    /// Holds only this webhook's configuration.
    configurations: Arc<Store<Whole>>,
}

impl Registration {
    pub fn new(shared: &Shared) -> Self {
        let watch = Watch::one(kind::MUTATING_WEBHOOK, Key::cluster(CONFIGURATION_NAME));

        Self { notary: Notary::new(shared), configurations: shared.cache.store(watch) }
    }

    /// Has a controller reconcile `key` whenever the configuration or the key changes.
    pub fn wakes(&self, controller: Controller, key: Key) -> Controller {
        controller
            .watches(&self.configurations, front::always(key.clone()))
            .watches(&self.notary.secrets, front::always(key))
    }

    pub async fn keep(&self, client: &Client, front: &Front) -> Result<()> {
        self.notary.keep_key(client).await?;

        let wanted = configuration(front.registration(CONFIGURATION_NAME));
        Ok(apply::ensure(client, &self.configurations, &wanted).await?)
    }

    pub async fn withdraw(&self, client: &Client) -> Result<()> {
        for live in self.configurations.all() {
            client.delete(&kind::MUTATING_WEBHOOK, &live.metadata).await?;
        }
        Ok(())
    }
}

fn configuration(metadata: Meta) -> Value {
    let api_server = ServiceReference {
        namespace: "default".into(),
        name: "kubernetes".into(),
        path: Some(PATH.into()),
        port: Some(front::SERVICE_PORT.into()),
    };
    let webhook = MutatingWebhook {
        name: "attribution.olm.operatorframework.io".into(),
        admission_review_versions: vec!["v1".into()],
        side_effects: "None".into(),
        failure_policy: Some("Ignore".into()),
        timeout_seconds: Some(TIMEOUT_SECONDS),
        // Another webhook may change the spec after this one has seen it.
        reinvocation_policy: Some("IfNeeded".into()),
        client_config: WebhookClientConfig { service: Some(api_server), ..WebhookClientConfig::default() },
        rules: Some(vec![
            writes_of(&kind::INSTALL_PLAN, &["UPDATE"]),
            writes_of(&kind::SUBSCRIPTION, &["CREATE", "UPDATE"]),
            writes_of(&kind::CLUSTER_EXTENSION, &["CREATE", "UPDATE"]),
        ]),
        match_conditions: Some(vec![holds_a_users_decision()]),
        ..MutatingWebhook::default()
    };
    let configuration = MutatingWebhookConfiguration { webhooks: Some(vec![webhook]), ..Default::default() };

    olm_render::object(&kind::MUTATING_WEBHOOK, metadata, json::of(&configuration))
}

fn writes_of(kind: &Kind, operations: &[&str]) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![kind.group().into()]),
        api_versions: Some(vec![kind.version().into()]),
        resources: Some(vec![kind.plural.to_string()]),
        operations: Some(operations.iter().map(ToString::to_string).collect()),
        scope: None,
    }
}

/// Spares an automatic install or upgrade the call.
fn holds_a_users_decision() -> MatchCondition {
    let lists_bundles = "has(object.spec.approvedCSVs) || has(object.spec.rejectedCSVs)";
    let approves_plan = "has(object.spec.approved) && object.spec.approved && !oldObject.spec.approved";
    let was_annotated = format!(
        "oldObject != null && has(oldObject.metadata.annotations) && '{}' in oldObject.metadata.annotations",
        labels::ATTRIBUTIONS
    );

    MatchCondition {
        name: "holds-a-users-decision".into(),
        expression: format!("{lists_bundles} || ({approves_plan}) || ({was_annotated})"),
    }
}
