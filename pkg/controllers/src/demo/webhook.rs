//! Demo's admission and conversion webhooks. They do only what a schema, CEL or an admission policy cannot.

use super::{Options, operand};
use crate::shared::Registrar;
use crate::{Shared, servers::front};
use anyhow::Context as _;
use anyhow::Result;
use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json as Body, Router};
use base64::prelude::*;
use olm_api::Json;
use olm_api::builtin::Partial;
use olm_api::demo::{self, Demo};
use olm_api::json;
use olm_api::kind;
use olm_runtime::Client;
use olm_runtime::manager::Manager;
use olm_runtime::serving::{self, Server};
use serde_json::Value;
use serde_json::json;
use std::time::Duration;

pub(super) const MUTATE: &str = "/mutate-operator-cloud-com-v1-demo";
pub(super) const VALIDATE: &str = "/validate-operator-cloud-com-v1-demo";
const DIGEST: &str = "operator.cloud.com/config-digest";
const MAX_CONFIG: usize = 1 << 20;
/// An AdmissionReview holds two objects of at most 3 MiB. A ConversionReview holds a whole list.
const MAX_ADMISSION: usize = 7 << 20;
const MAX_CONVERSION: usize = 64 << 20;

type Review = Result<Body<Value>, JsonRejection>;

/// Answers a review of a kind with what `respond` makes of its request.
async fn answer(review: Review, kind: &str, respond: impl AsyncFnOnce(&Value) -> Value) -> Response {
    match review {
        Err(rejection) => serving::status(rejection.status(), rejection.body_text()),
        Ok(Body(review)) if review["kind"] != kind || review.text("/request/uid").is_empty() => {
            serving::status(StatusCode::BAD_REQUEST, format!("the body is no {kind} with a request.uid"))
        }
        Ok(Body(review)) => {
            let mut response = respond(&review["request"]).await;
            response["uid"] = review["request"]["uid"].clone();
            Body(json!({"apiVersion": review["apiVersion"], "kind": kind, "response": response})).into_response()
        }
    }
}

fn refuse(code: StatusCode, message: String) -> Value {
    json!({"allowed": false, "status": {"code": code.as_u16(), "message": message}})
}

fn demo_of(request: &Value) -> Result<Demo, Value> {
    json::decode(&request["object"])
        .map_err(|error| refuse(StatusCode::BAD_REQUEST, format!("the object is no Demo: {error}")))
}

fn defaults(demo: &Demo) -> Value {
    let mut annotations = demo.metadata.annotations.clone();
    annotations.insert(DIGEST.into(), olm_render::hash::sha256(&operand::config(demo).to_string()));
    let levels = [("/spec/logLevel", &demo.spec.log_level), ("/spec/operatorLogLevel", &demo.spec.operator_log_level)];
    let filled = levels.into_iter().filter(|(_, level)| level.is_none()).map(|(path, _)| (path, json!("Normal")));
    let patch: Value = filled
        .chain([("/metadata/annotations", json::of(&annotations))])
        .map(|(path, value)| json!({"op": "add", "path": path, "value": value}))
        .collect();
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
}

async fn mutate(review: Review) -> Response {
    answer(review, "AdmissionReview", async |request| {
        demo_of(request).map_or_else(|refusal| refusal, |demo| defaults(&demo))
    })
    .await
}

async fn judge(client: &Client, demo: Demo) -> Value {
    let (size, key) = (operand::config(&demo).to_string().len(), operand::key(&demo));
    if size > MAX_CONFIG && !demo.metadata.is_deleting() {
        return refuse(
            StatusCode::FORBIDDEN,
            format!(
                "the merged configuration takes {size} bytes, and a ConfigMap holds {MAX_CONFIG}; shorten observedConfig or unsupportedConfigOverrides"
            ),
        );
    }
    // Only a warning: the name may be free again by the time that the controller needs it.
    let live = tokio::time::timeout(Duration::from_secs(2), client.get::<Partial>(&kind::DEPLOYMENT, &key)).await;
    let is_taken = matches!(live, Ok(Ok(Some(it))) if !it.metadata.is_owned_by(&demo.metadata));
    json!({"allowed": true, "warnings": Vec::from_iter(is_taken.then(|| format!("Deployment {key} belongs to something else")))})
}

async fn validate(State(client): State<Client>, review: Review) -> Response {
    let respond = async move |request: &Value| match demo_of(request) {
        Ok(demo) => judge(&client, demo).await,
        Err(refusal) => refusal,
    };
    answer(review, "AdmissionReview", respond).await
}

fn converted(request: &Value) -> Value {
    match request
        .list("/objects")
        .iter()
        .map(|it| demo::convert(it.clone(), request.text("/desiredAPIVersion")))
        .collect::<Result<Vec<_>, _>>()
    {
        Ok(objects) => json!({"result": {"status": "Success"}, "convertedObjects": objects}),
        Err(message) => json!({"result": {"status": "Failure", "message": message}}),
    }
}

async fn convert(review: Review) -> Response {
    answer(review, "ConversionReview", async |request| converted(request)).await
}

/// Starts serving, whether or not this replica leads.
pub fn serve(manager: &Manager, shared: &Shared) -> Result<()> {
    let (options, tls) = (manager.settings.get::<Options>()?, manager.settings.get::<serving::Options>()?);
    let address = options
        .webhook_bind_address
        .parse()
        .with_context(|| format!("--webhook-bind-address {:?} is not an IP address", options.webhook_bind_address))?;
    let is_on = options.webhook_port != 0 && !std::env::var("ENABLE_WEBHOOKS").is_ok_and(|it| it == "false");
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| format!("{}/{name}", options.webhook_cert_dir));
    let bind = |picker| {
        Server::bind(&tls, address, options.webhook_port, picker)
            .context("cannot serve Demo's webhooks; change --webhook-port, or set ENABLE_WEBHOOKS=false")
    };
    let (server, registrar) = if std::path::Path::new(&certificate).exists() {
        (is_on.then(|| bind(olm_runtime::tls::from_files(&certificate, &key)?)).transpose()?, Registrar::Other)
    } else if shared.is_reachable() {
        // An example is no reason for the daemon not to start.
        let server = is_on
            .then(|| bind(front::picker(shared, &demo::webhook_service())))
            .and_then(|it| it.inspect_err(|error| tracing::warn!("{error:#}")).ok());
        let registrar = if server.is_some() { Registrar::Daemon } else { Registrar::Withdrawn };
        (server, registrar)
    } else {
        (None, Registrar::Other)
    };
    shared.webhooks.get_or_init(|| registrar);
    if let Some(server) = server {
        let admission = Router::new()
            .route(MUTATE, post(mutate))
            .route(VALIDATE, post(validate))
            .layer(DefaultBodyLimit::max(MAX_ADMISSION));
        let routes = admission.route(demo::CONVERT, post(convert).layer(DefaultBodyLimit::max(MAX_CONVERSION)));
        tracing::info!(port = options.webhook_port, "Serving webhooks");
        tokio::spawn(server.serve(routes.with_state(shared.client.clone())));
    }
    Ok(())
}
