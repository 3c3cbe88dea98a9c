//! Authentication and authorization of the requests that the process serves, delegated to the API server.
//!
//! A [`Guard`] first finds out who sent a request (`authenticate`), and then whether they may make it (`authorize`).

mod authenticate;
mod authorize;
mod front_proxy;
mod lookup;
mod review_cache;

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use authenticate::Authenticator;
pub use authenticate::{Authentication, User};
use authorize::Authorizer;
pub use authorize::{Access, Authorization, non_resource};
use axum::{
    Router,
    extract::Request,
    middleware::{self, Next},
    response::Response,
};
use http::StatusCode;
pub use k8s_openapi::api::authorization::v1::ResourceAttributes;

use crate::{
    Client,
    connect::Connector,
    flags::Settings,
    serving::{Peer, status},
};

const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// Says what a request asks for, in the terms of RBAC.
pub type Describe = fn(&Request) -> Access;

pub struct Guard {
    authenticator: Authenticator,
    authorizer: Authorizer,
}

impl Guard {
    /// A guard by the authentication and authorization flags. `fallback` reviews where those name no server.
    pub(crate) async fn new(
        settings: &Settings,
        field_manager: &'static str,
        fallback: Option<&Client>,
    ) -> Result<Self> {
        let authentication: Authentication = settings.get()?;
        let authorization: Authorization = settings.get()?;

        let token_reviewer =
            reviewer(&authentication.kubeconfig, field_manager).await.context("--authentication-kubeconfig")?;
        let access_reviewer =
            reviewer(&authorization.kubeconfig, field_manager).await.context("--authorization-kubeconfig")?;

        Ok(Self {
            authenticator: Authenticator::new(authentication, token_reviewer.or(fallback.cloned())).await?,
            authorizer: Authorizer::new(authorization, access_reviewer.or(fallback.cloned())),
        })
    }

    /// Puts every route of a router behind this guard.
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
    ///
    /// The sender is added to the request's extensions, as a [`User`].
    pub async fn admit(&self, mut request: Request, describe: Describe) -> ControlFlow<Response, Request> {
        let access = describe(&request);
        let peer = request.extensions().get::<Peer>().cloned().unwrap_or_default();

        let Some(user) = self.authenticator.authenticate(&peer, request.headers()).await else {
            return ControlFlow::Break(status(StatusCode::UNAUTHORIZED, "Unauthorized"));
        };

        match self.authorizer.allows(&user, &access).await {
            Ok(true) => {
                request.extensions_mut().insert(user);
                ControlFlow::Continue(request)
            }
            Ok(false) => {
                let message = format!("forbidden: User {:?} cannot {access}", user.name);
                ControlFlow::Break(status(StatusCode::FORBIDDEN, message))
            }
            Err(error) => {
                tracing::warn!(err = %error, "Cannot authorize a request");
                ControlFlow::Break(status(StatusCode::INTERNAL_SERVER_ERROR, "authorization is unavailable"))
            }
        }
    }
}

/// The client for reviews: that of the named kubeconfig, or else the pod's own identity if there is one.
async fn reviewer(kubeconfig: &str, field_manager: &'static str) -> Result<Option<Client>> {
    match Connector::from_kubeconfig(kubeconfig, field_manager).await {
        Ok(connector) => Ok(Some(connector.urgent_client(REVIEW_TIMEOUT)?)),
        Err(_) if kubeconfig.is_empty() => Ok(None),
        Err(error) => Err(error),
    }
}
