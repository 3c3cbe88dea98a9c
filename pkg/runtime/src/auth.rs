//! Authentication and authorization, delegated to the API server.

mod authenticate;
mod memo;

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use anyhow::Result;
pub use authenticate::{Authentication, Authenticator, User};
use axum::{
    Router,
    extract::Request,
    middleware::{self, Next},
    response::Response,
};
use http::StatusCode;
use memo::Memo;
use olm_objects::{Json, json::scalar_text};
use serde_json::{Value, json};

use crate::{
    Client, GoDuration,
    connect::Connector,
    serving::{Peer, status},
};

crate::options! {
    struct Authorization("authorization", "Authorization") {
        /// A kubeconfig that may create SubjectAccessReviews. In a pod, its own identity is the default. With neither,
        /// only system:masters and the always-allowed paths pass.
        "authorization-kubeconfig" kubeconfig: String = String::new(),
        /// Paths that anyone may read. A trailing * matches any rest.
        "authorization-always-allow-paths" always_allow_paths: Vec<String> = ["/healthz", "/readyz", "/livez"].map(String::from).into(),
        /// How long to remember that a request was allowed.
        "authorization-webhook-cache-authorized-ttl" authorized_ttl: GoDuration = GoDuration::secs(10),
        /// How long to remember that a request was denied.
        "authorization-webhook-cache-unauthorized-ttl" unauthorized_ttl: GoDuration = GoDuration::secs(10),
    }
}

/// The connection for reviews: the named kubeconfig, or else the pod's own identity if there is one.
pub async fn delegate(kubeconfig: &str, field_manager: &'static str) -> Result<Option<Client>> {
    let connector = match Connector::from_kubeconfig(kubeconfig, field_manager).await {
        Err(_) if kubeconfig.is_empty() => return Ok(None),
        other => other?,
    };
    connector.urgent_client(Duration::from_secs(10)).map(Some)
}

/// What a request asks for, as the attributes of a SubjectAccessReview's spec.
pub type Describe = fn(&Request) -> Value;

pub fn non_resource(request: &Request) -> Value {
    json!({"nonResourceAttributes": {"path": request.uri().path(), "verb": request.method().as_str().to_lowercase()}})
}

pub struct Guard {
    authenticator: Authenticator,
    options: Authorization,
    client: Option<Client>,
    verdicts: Memo<bool>,
}

impl Guard {
    pub fn new(authenticator: Authenticator, options: Authorization, client: Option<Client>) -> Arc<Self> {
        Arc::new(Self { authenticator, options, client, verdicts: Memo::default() })
    }

    pub fn protect(self: Arc<Self>, router: Router, describe: Describe) -> Router {
        router.layer(middleware::from_fn(move |request, next| self.clone().check(request, next, describe)))
    }

    async fn check(self: Arc<Self>, request: Request, next: Next, describe: Describe) -> Response {
        match self.admit(request, describe).await {
            ControlFlow::Continue(request) => next.run(request).await,
            ControlFlow::Break(refusal) => refusal,
        }
    }

    /// Hands a request back if its sender may make it, or else gives the answer that refuses it.
    pub async fn admit(&self, request: Request, describe: Describe) -> ControlFlow<Response, Request> {
        let asked = describe(&request);
        let peer = request.extensions().get::<Peer>().cloned().unwrap_or_default();
        let headers = request.headers().clone();
        let Some(user) = self.authenticator.authenticate(&peer, &headers).await else {
            return ControlFlow::Break(status(StatusCode::UNAUTHORIZED, "Unauthorized"));
        };

        let is_master = user.groups.iter().any(|group| group == "system:masters");
        if is_master || (asked["resourceAttributes"].is_null() && self.is_always_allowed(request.uri().path())) {
            return ControlFlow::Continue(request);
        }

        match self.review(&user, &asked).await {
            Ok(true) => ControlFlow::Continue(request),
            Ok(false) => ControlFlow::Break(status(StatusCode::FORBIDDEN, denial(&user, &asked))),
            Err(error) => {
                tracing::warn!(err = %error, "Cannot authorize a request");
                ControlFlow::Break(status(StatusCode::INTERNAL_SERVER_ERROR, "authorization is unavailable"))
            }
        }
    }

    fn is_always_allowed(&self, path: &str) -> bool {
        self.options.always_allow_paths.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => path.starts_with(prefix),
            None => pattern == path,
        })
    }

    async fn review(&self, user: &User, asked: &Value) -> crate::client::Result<bool> {
        let Some(client) = &self.client else { return Ok(false) };
        let mut spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra});
        olm_objects::json::merge(&mut spec, asked);
        let id = spec.to_string();
        if let Some(allowed) = self.verdicts.get(&id) {
            return Ok(allowed);
        }
        let answer =
            client.post_path("/apis/authorization.k8s.io/v1/subjectaccessreviews", &json!({"spec": spec})).await?;
        let allowed = answer["status"]["allowed"] == true;
        self.verdicts.put(
            &id,
            allowed,
            if allowed { self.options.authorized_ttl } else { self.options.unauthorized_ttl }.0,
        );
        Ok(allowed)
    }
}

fn denial(user: &User, asked: &Value) -> String {
    let (verb, what) = match &asked["resourceAttributes"] {
        Value::Null => {
            (asked.text("/nonResourceAttributes/verb"), format!("path {}", asked["nonResourceAttributes"]["path"]))
        }
        resource => {
            let place = format!("in the namespace {:?}", scalar_text(&resource["namespace"]));
            (
                resource.text("/verb"),
                format!("resource {} in API group {} {place}", resource["resource"], resource["group"]),
            )
        }
    };
    format!("forbidden: User {:?} cannot {verb} {what}", user.username)
}
