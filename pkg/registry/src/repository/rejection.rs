//! An answer that is no success, and what may be said of it.
//!
//! Whoever chose an address reads the error, and the server may be no registry at all. A body is therefore quoted only
//! if it is an error of the distribution protocol, and has no part of a login in it.

use olm_api::Json;
use reqwest::{
    Response, StatusCode,
    header::{AUTHORIZATION, WWW_AUTHENTICATE},
};

use super::{Access, Repository};
use crate::{
    Error, Fault,
    http::{self, Request},
};

const MAX_ERROR_BODY: usize = 64 << 10;
const MAX_EXPLANATION_CHARS: usize = 300;

/// The error codes of the distribution protocol, and those that its reference implementation adds.
const ERROR_CODES: &[&str] = &[
    "BLOB_UNKNOWN",
    "BLOB_UPLOAD_INVALID",
    "BLOB_UPLOAD_UNKNOWN",
    "DENIED",
    "DIGEST_INVALID",
    "MANIFEST_BLOB_UNKNOWN",
    "MANIFEST_INVALID",
    "MANIFEST_UNKNOWN",
    "NAME_INVALID",
    "NAME_UNKNOWN",
    "SIZE_INVALID",
    "TAG_INVALID",
    "TOOMANYREQUESTS",
    "UNAUTHORIZED",
    "UNAVAILABLE",
    "UNSUPPORTED",
];

pub(super) struct Rejection {
    pub status: StatusCode,
    /// Whether the server that was asked gave this answer, and not one that it redirected to.
    pub is_first_hand: bool,
    /// The header `WWW-Authenticate`, which is empty if there is none.
    pub challenge: String,
    /// Names the server.
    pub server: String,
    explanation: Option<String>,
}

impl Rejection {
    /// Whether the server does not accept who is asking.
    pub(super) fn is_of_login(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    /// Whether the server, or one behind it, is out of order for now.
    pub(super) fn is_temporary(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 500 | 502..=504)
    }
}

impl Repository<'_> {
    pub(super) async fn rejection(&self, request: &Request<'_>, response: Response) -> Rejection {
        let status = response.status();
        let is_first_hand = response.url().origin() == request.url.origin();
        let challenge = http::header(&response, WWW_AUTHENTICATE.as_str()).to_owned();

        let mut secrets: Vec<&str> = self.logins.iter().map(|login| login.password.as_str()).collect();
        let authorization = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        secrets.extend(authorization.and_then(|value| value.rsplit(' ').next()));

        let body = self.http.body(response, MAX_ERROR_BODY).await.unwrap_or_default();
        let explanation = explanation(&body, &secrets);

        Rejection { status, is_first_hand, challenge, server: self.image.host.clone(), explanation }
    }

    /// As [`Self::error_for`], but a server that is out of order counts as one that cannot be reached.
    pub(super) fn failure_for(&self, rejection: &Rejection) -> Error {
        let error = self.error_for(rejection);
        if rejection.is_temporary() { Fault::Unreachable.because(error) } else { error }
    }

    pub(super) fn error_for(&self, rejection: &Rejection) -> Error {
        let Rejection { server, status, .. } = rejection;

        let explanation = rejection.explanation.as_ref().map(|text| format!(" ({text})")).unwrap_or_default();
        let hint = match status.as_u16() {
            401 | 403 if self.http.is_personal() => "; check the name, and log in with docker or podman",
            401 | 403 if matches!(self.access, Access::PullChart) => login_hint(false),
            401 | 403 => "; check the name, and the catalog's pull secrets",
            404 => "; check the name and tag",
            _ => "",
        };

        // This is how a TLS server answers plain HTTP, so HTTPS is still worth a try.
        let may_want_tls = *status == StatusCode::BAD_REQUEST && rejection.explanation.is_none();
        let fault = if may_want_tls { Fault::Unreachable } else { Fault::Denied };

        fault.because(format!("{server} answered {status}{explanation}{hint}"))
    }
}

/// What to do when a chart's repository does not accept who is asking.
pub(crate) fn login_hint(is_personal: bool) -> &'static str {
    if is_personal {
        "; check the name, and the login"
    } else {
        "; check the name, and the login in the Secret of spec.source.chart.secretName"
    }
}

/// The message of the first error in a registry's answer, as one short line.
fn explanation(body: &[u8], secrets: &[&str]) -> Option<String> {
    let answer = http::small_json(body)?;
    let error = answer.list("/errors").iter().find(|error| ERROR_CODES.contains(&error.text("/code")))?;

    let message = error.text("/message").trim();
    if message.is_empty() || secrets.iter().any(|secret| message.contains(secret)) {
        return None;
    }

    let printable = message.chars().map(|character| if character.is_control() { ' ' } else { character });
    Some(printable.take(MAX_EXPLANATION_CHARS).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_registrys_own_error_is_quoted() {
        let error = |code: &str, message: &str| json!({"errors": [{"code": code, "message": message}]}).to_string();
        let cases = [
            (error("DENIED", "the quota is used up"), Some("the quota is used up".to_owned())),
            (error("DENIED", "two\nlines\u{1b}[0m"), Some("two lines [0m".into())),
            (error("DENIED", &"x".repeat(400)), Some("x".repeat(300))),
            (error("DENIED", "hunter2 is wrong"), None),
            (error("INTERNAL", "the answer of another service"), None),
            ("a page of another service".into(), None),
        ];

        for (body, expected) in cases {
            assert_eq!(explanation(body.as_bytes(), &["hunter2"]), expected, "{body}");
        }
    }
}
