//! The mutating and the validating admission webhook.

use std::time::Duration;

use axum::{
    Json,
    extract::{State, rejection::JsonRejection},
    http::StatusCode,
};
use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, META_KIND},
};
use olm_api::{Demo, builtin::Partial, demo::LogLevel, json, kind};
use olm_render::hash;
use olm_runtime::Client;
use serde_json::Value;

use super::BadRequest;
use crate::demo::operand;

/// The annotation that holds a hash of the merged configuration.
const CONFIG_DIGEST: &str = "operator.cloud.com/config-digest";
/// The most that a ConfigMap holds.
const MAX_CONFIG_BYTES: usize = 1 << 20;
/// The API server waits for the answer, so a lookup that only leads to a warning must be quick.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// The object stays untyped at first, so that one which is no Demo gets a denial that says why.
type Review = Json<AdmissionReview<DynamicObject>>;
type Request = AdmissionRequest<DynamicObject>;

/// Why a Demo is not admitted.
#[derive(Debug, thiserror::Error)]
enum Denial {
    #[error("the object is no Demo: {0}")]
    NoDemo(serde_json::Error),
    #[error(
        "the merged configuration takes {0} bytes, and a ConfigMap holds {MAX_CONFIG_BYTES}; \
         shorten observedConfig or unsupportedConfigOverrides"
    )]
    ConfigTooLarge(usize),
    #[error(transparent)]
    Patch(#[from] kube::core::admission::SerializePatchError),
}

impl Denial {
    fn code(&self) -> StatusCode {
        match self {
            Self::NoDemo(_) => StatusCode::BAD_REQUEST,
            Self::ConfigTooLarge(_) => StatusCode::FORBIDDEN,
            Self::Patch(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

pub(super) async fn mutate(body: Result<Review, JsonRejection>) -> Result<Review, BadRequest> {
    let request = request_in(body)?;
    let outcome = admit_with_defaults(&request);

    Ok(answer(&request, outcome))
}

pub(super) async fn validate(
    State(client): State<Client>,
    body: Result<Review, JsonRejection>,
) -> Result<Review, BadRequest> {
    let request = request_in(body)?;
    let outcome = admit_if_valid(&client, &request).await;

    Ok(answer(&request, outcome))
}

fn request_in(body: Result<Review, JsonRejection>) -> Result<Request, BadRequest> {
    let Json(review) = body.map_err(|rejection| BadRequest::rejected(rejection, META_KIND))?;
    let request: Request = review.try_into().map_err(|_| BadRequest::no_review(META_KIND))?;

    if request.types.kind != META_KIND || request.uid.is_empty() {
        return Err(BadRequest::no_review(META_KIND));
    }
    Ok(request)
}

fn demo_in(request: &Request) -> Result<Demo, Denial> {
    json::decode(&json::of(&request.object)).map_err(Denial::NoDemo)
}

fn answer(request: &Request, outcome: Result<AdmissionResponse, Denial>) -> Review {
    let response = outcome.unwrap_or_else(|denial| {
        let mut response = AdmissionResponse::from(request).deny(&denial);
        response.result.code = denial.code().as_u16();
        response
    });
    Json(response.into_review())
}

fn admit_with_defaults(request: &Request) -> Result<AdmissionResponse, Denial> {
    let demo = demo_in(request)?;

    Ok(AdmissionResponse::from(request).with_patch(defaults(&demo))?)
}

/// Fills the log levels that are `""`, which the schema's defaults leave alone, and records the digest.
fn defaults(demo: &Demo) -> Patch {
    let mut operations = Vec::new();

    if demo.spec.log_level.is_none() {
        operations.push(add(["spec", "logLevel"], json::of(&LogLevel::Normal)));
    }
    if demo.spec.operator_log_level.is_none() {
        operations.push(add(["spec", "operatorLogLevel"], json::of(&LogLevel::Normal)));
    }

    // The whole map is written, since a patch cannot add a key to a map that is not there.
    let mut annotations = demo.metadata.annotations.clone();
    annotations.insert(CONFIG_DIGEST.into(), hash::sha256(&operand::config_text(demo)));
    operations.push(add(["metadata", "annotations"], json::of(&annotations)));

    Patch(operations)
}

fn add(path: [&str; 2], value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path), value })
}

async fn admit_if_valid(client: &Client, request: &Request) -> Result<AdmissionResponse, Denial> {
    let demo = demo_in(request)?;
    check_config_size(&demo)?;

    // This is only a warning: the name may be free again by the time that the controller needs it.
    let mut response = AdmissionResponse::from(request);
    if is_name_taken(client, &demo).await {
        response.warnings = Some(vec![format!("Deployment {} belongs to something else", operand::key(&demo))]);
    }
    Ok(response)
}

fn check_config_size(demo: &Demo) -> Result<(), Denial> {
    let size = operand::config_text(demo).len();

    // A Demo that is being deleted must stay writable, or its finalizers could not be removed.
    if size > MAX_CONFIG_BYTES && !demo.metadata.is_deleting() {
        return Err(Denial::ConfigTooLarge(size));
    }
    Ok(())
}

/// Whether something else is known to have the operand's Deployment. A lookup that fails or is slow counts as no.
async fn is_name_taken(client: &Client, demo: &Demo) -> bool {
    let key = operand::key(demo);
    let lookup = client.get::<Partial>(&kind::DEPLOYMENT, &key);

    match tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
        Ok(Ok(Some(deployment))) => !deployment.metadata.is_owned_by(&demo.metadata),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::demo::sample;

    fn review_of(spec: Value) -> Value {
        let request = json!({
            "uid": "7",
            "kind": {"group": "operator.cloud.com", "version": "v1", "kind": "Demo"},
            "resource": {"group": "operator.cloud.com", "version": "v1", "resource": "demoes"},
            "operation": "CREATE",
            "userInfo": {},
            "object": {"metadata": {"name": "web", "creationTimestamp": null}, "spec": spec},
            "oldObject": null,
        });
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    }

    async fn mutated(body: &str) -> Result<AdmissionResponse, BadRequest> {
        let Json(review) = mutate(Json::from_bytes(body.as_bytes())).await?;
        Ok(review.response.unwrap())
    }

    #[tokio::test]
    async fn an_empty_log_level_is_filled_and_the_digest_is_recorded() {
        let review = review_of(json!({"logLevel": "", "operatorLogLevel": "Debug"}));

        let response = mutated(&review.to_string()).await.unwrap();

        let digest = hash::sha256(r#"{"greeting":"Hello from a Demo"}"#);
        let expected = json!([
            {"op": "add", "path": "/spec/logLevel", "value": "Normal"},
            {"op": "add", "path": "/metadata/annotations", "value": {CONFIG_DIGEST: digest}},
        ]);
        assert!(response.allowed);
        assert_eq!(response.uid, "7");
        assert_eq!(serde_json::from_slice::<Value>(&response.patch.unwrap()).unwrap(), expected);
    }

    #[tokio::test]
    async fn an_object_that_is_no_demo_is_denied() {
        let response = mutated(&review_of(json!(5)).to_string()).await.unwrap();

        assert!(!response.allowed);
        assert_eq!(response.result.code, 400);
        assert!(response.result.message.starts_with("the object is no Demo: "));
    }

    #[tokio::test]
    async fn a_body_that_is_no_review_is_a_bad_request() {
        let mut without_uid = review_of(json!({}));
        without_uid["request"]["uid"] = json!("");
        let mut of_another_kind = review_of(json!({}));
        of_another_kind["kind"] = json!("TokenReview");

        for body in ["no JSON", "{}", &without_uid.to_string(), &of_another_kind.to_string()] {
            assert_eq!(mutated(body).await.unwrap_err().code, StatusCode::BAD_REQUEST, "{body}");
        }
    }

    #[test]
    fn a_configuration_must_fit_a_config_map_unless_its_demo_is_being_deleted() {
        let mut demo = sample(json!({"observedConfig": {"padding": "x".repeat(MAX_CONFIG_BYTES)}}));
        assert_eq!(
            check_config_size(&demo).unwrap_err().to_string(),
            "the merged configuration takes 1048621 bytes, and a ConfigMap holds 1048576; \
             shorten observedConfig or unsupportedConfigOverrides"
        );

        demo.metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH.into());
        assert!(check_config_size(&demo).is_ok());
    }
}
