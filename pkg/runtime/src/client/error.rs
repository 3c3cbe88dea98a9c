//! Why a request failed, and the questions that callers ask about that.
//!
//! The API server tells some refusals apart only by their text. This is the one file that reads that text.

use kube::core::{
    Status,
    response::{StatusCause, StatusDetails, reason},
};
use serde::Deserialize;
use serde_json::Value;

/// The `code` of an error for which the server gave no answer.
const NO_ANSWER: u16 = 0;

/// The [`Status`] with which the API server refused a request, or the lack of an answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 when there was no answer.
    pub code: u16,
    /// The server's name for the failure, such as `NotFound`. [`reason`] has the constants.
    pub reason: String,
    pub message: String,
    /// The object that the refusal is about, and its causes.
    pub details: Option<Box<StatusDetails>>,
}

pub type Result<T> = std::result::Result<T, ApiError>;

/// Turns "not found" into `None`.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        Self {
            code: status.code,
            reason: status.reason,
            message: status.message,
            details: status.details.map(Box::new),
        }
    }
}

impl ApiError {
    /// The API error that caused another error, if one did.
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        crate::failure::find_source(error)
    }

    /// A request that was not sent, or whose answer did not arrive or could not be read.
    pub(crate) fn unanswered(error: impl Into<anyhow::Error>) -> Self {
        let message = format!("{:#}", error.into());
        Status::failure(&message, reason::UNKNOWN).with_code(NO_ANSWER).into()
    }

    /// A request that the client refuses to send, reported as if the server had answered 400.
    pub(crate) fn bad_request(message: &str) -> Self {
        Status::failure(message, reason::BAD_REQUEST).with_code(400).into()
    }

    /// Reads a refusal. Its body need not be a `Status`, since a proxy may have answered.
    pub(crate) fn from_response(method: &str, path: &str, code: http::StatusCode, body: &str) -> Self {
        let answer: Value = serde_json::from_str(body).unwrap_or_default();
        let mut status = Status::deserialize(&answer).unwrap_or_default();

        // A gateway's answer may have a message beside fields of other types, such as a `status` that is a number.
        answer["message"].as_str().unwrap_or_default().clone_into(&mut status.message);
        if status.message.is_empty() {
            status.message = format!("{method} {path}: {code}");
        }

        status.with_code(code.as_u16()).into()
    }

    /// The separate faults that the server found, such as one for each invalid field.
    pub fn causes(&self) -> &[StatusCause] {
        self.details.as_ref().map_or(&[], |details| &details.causes)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// The server does not serve the kind at all. A 404 for a missing object or namespace has its name in `details`.
    pub fn is_unknown_kind(&self) -> bool {
        self.is_not_found() && self.details.as_ref().is_none_or(|details| details.name.is_empty())
    }

    /// The object changed, or came into being, since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// No answer came, or the answer was 429 Too Many Requests. Neither says whether the request itself is acceptable.
    pub fn is_unanswered(&self) -> bool {
        self.code == NO_ANSWER || self.is_throttled()
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.code == 429
    }

    pub(crate) fn is_server_error(&self) -> bool {
        self.code >= 500
    }

    /// The same request may well succeed next time.
    pub fn is_transient(&self) -> bool {
        self.is_unanswered() || self.is_conflict() || self.is_server_error()
    }

    /// The server does not accept the client's credentials.
    pub fn is_unauthorized(&self) -> bool {
        self.code == 401
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// The request is malformed, too large or fails validation.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code, 400 | 413 | 422)
    }

    /// Nothing can be created in the namespace, because it is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.causes().iter().any(|cause| cause.reason == "NamespaceTerminating")
    }

    /// An update was refused only because it changes something immutable, such as a Deployment's selector. The caller
    /// may then delete the object and create it again. The server reports this as an invalid value like any other.
    pub fn is_immutable_change(&self) -> bool {
        const PHRASES: [&str; 3] = ["immutable", "cannot change roleRef", "may not be changed"];

        // The server puts brackets around a list of several faults. With a second fault, the replacement could be
        // refused too, after the old object has been deleted.
        let has_one_fault = !self.message.contains("is invalid: [");

        self.is_invalid() && has_one_fault && PHRASES.iter().any(|phrase| self.message.contains(phrase))
    }

    /// An admission webhook could not be called. The server reports that as an internal error like any other.
    pub fn is_webhook_unreachable(&self) -> bool {
        self.message.contains("failed calling webhook")
    }

    /// A role or binding would grant rights that its writer lacks. The server reports that as a plain "forbidden".
    pub fn is_escalation(&self) -> bool {
        self.is_forbidden() && self.message.contains("attempting to grant RBAC permissions not currently held")
    }

    /// The object refers to another that does not exist, such as a RoleBinding to its Role. Only the text is
    /// tested, because the HTTP status depends on which of the server's checks noticed. A plain 404 can match too.
    pub fn is_missing_reference(&self) -> bool {
        self.message.contains("not found")
    }

    /// The name now belongs to an object with another UID. The server reports that as a conflict like any other.
    pub(crate) fn is_uid_mismatch(&self) -> bool {
        self.is_conflict() && self.message.contains("UID in")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(code: u16, body: &str) -> ApiError {
        ApiError::from_response("POST", "/things", http::StatusCode::from_u16(code).unwrap(), body)
    }

    fn with_message(code: u16, message: &str) -> ApiError {
        refusal(code, &json!({"message": message}).to_string())
    }

    #[test]
    fn an_answer_that_is_no_status_is_described_by_its_request() {
        let error = refusal(502, "<html>");

        assert_eq!(error.to_string(), "POST /things: 502 Bad Gateway");
        assert!(error.is_transient());
    }

    #[test]
    fn a_gateway_keeps_its_message() {
        let error = refusal(403, r#"{"status": 403, "message": "your session has ended"}"#);

        assert_eq!(error.to_string(), "your session has ended");
    }

    #[test]
    fn a_missing_kind_is_told_from_a_missing_namespace() {
        assert!(refusal(404, "404 page not found").is_unknown_kind());
        assert!(refusal(404, r#"{"reason": "NotFound", "details": {}}"#).is_unknown_kind());
        assert!(!refusal(404, r#"{"details": {"name": "shop", "kind": "namespaces"}}"#).is_unknown_kind());
    }

    #[test]
    fn a_terminating_namespace_is_known_by_its_cause() {
        let body = r#"{"details": {"causes": [{"reason": "NamespaceTerminating", "field": "metadata.namespace"}]}}"#;

        assert!(refusal(403, body).is_namespace_terminating());
        assert!(!with_message(403, "pods is forbidden").is_namespace_terminating());
    }

    #[test]
    fn a_change_is_immutable_only_if_nothing_else_is_wrong() {
        let cases = [
            (422, r#"Deployment.apps "web" is invalid: spec.selector: field is immutable"#, true),
            (422, r#"RoleBinding "web" is invalid: roleRef: cannot change roleRef"#, true),
            (422, r#"Deployment.apps "web" is invalid: [spec.replicas: negative, spec.selector: immutable]"#, false),
            (422, r#"Deployment.apps "web" is invalid: spec.replicas: negative"#, false),
            (403, "a policy says that this is immutable", false),
        ];

        for (code, message, expected) in cases {
            assert_eq!(with_message(code, message).is_immutable_change(), expected, "{message}");
        }
    }
}
