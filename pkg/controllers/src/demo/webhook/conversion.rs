//! The conversion webhook. The conversion itself is `olm_api::demo::convert`.

use axum::{Json, extract::rejection::JsonRejection};
use kube::core::{
    Status,
    conversion::{ConversionRequest, ConversionResponse, ConversionReview},
};
use olm_api::demo;

use super::BadRequest;

const KIND: &str = "ConversionReview";

pub(super) async fn convert(
    body: Result<Json<ConversionReview>, JsonRejection>,
) -> Result<Json<ConversionReview>, BadRequest> {
    let Json(review) = body.map_err(|rejection| BadRequest::rejected(rejection, KIND))?;
    let has_right_kind = review.types.kind == KIND;

    match ConversionRequest::from_review(review) {
        Ok(request) if has_right_kind && !request.uid.is_empty() => Ok(Json(respond(request).into_review())),
        _ => Err(BadRequest::no_review(KIND)),
    }
}

/// Converts every object of a request, or none.
fn respond(mut request: ConversionRequest) -> ConversionResponse {
    let objects = std::mem::take(&mut request.objects);
    let converted: Result<Vec<_>, String> =
        objects.into_iter().map(|object| demo::convert(object, &request.desired_api_version)).collect();

    let response = ConversionResponse::for_request(request);
    match converted {
        Ok(objects) => response.success(objects),
        Err(message) => response.failure(Status::failure(&message, "")),
    }
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::{Value, json};

    use super::*;

    async fn response_for(desired: &str) -> Value {
        let demo = json!({"apiVersion": "operator.cloud.com/v1", "spec": {"managementState": "Force"}});
        let request = json!({"uid": "7", "desiredAPIVersion": desired, "objects": [demo]});
        let review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": KIND, "request": request});

        let Json(answer) = convert(Json::from_bytes(review.to_string().as_bytes())).await.unwrap();
        json::of(&answer.response)
    }

    #[tokio::test]
    async fn a_demo_is_converted_to_the_desired_version() {
        let response = response_for("operator.cloud.com/v2alpha1").await;

        assert_eq!(response["uid"], "7");
        assert_eq!(response["result"], json!({"status": "Success"}));
        assert_eq!(response["convertedObjects"][0]["spec"]["state"], "Force");
    }

    #[tokio::test]
    async fn an_unknown_version_fails_the_review() {
        let response = response_for("v9").await;

        assert_eq!(response["result"], json!({"status": "Failure", "message": "\"v9\" is no version of Demo"}));
    }
}
