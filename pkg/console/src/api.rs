//! What the pages ask for. Every error is a status and `{"message": …}`, with a `reason` or a `refusal` where a
//! page shows it in a way of its own.

mod catalogs;
mod charts;
mod holds;
mod kubernetes;
mod operators;
mod packages;
mod removals;
mod yaml;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use olm_api::Key;
use olm_client::{DaemonDown, Failure, OlmApi, Session, preview::Refusal};
use olm_runtime::ApiError;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_BODY_SIZE: usize = 4 << 20;

pub(crate) fn routes(session: Session) -> Router {
    Router::new()
        .route("/api/context", get(context))
        .route("/api/daemon", get(check_daemon))
        .route("/api/packages", get(packages::tiles))
        .route("/api/icon", get(packages::icon))
        .route("/api/package", get(packages::describe))
        .route("/api/install", post(operators::install))
        .route("/api/install/preview", post(operators::preview_install))
        .route("/api/installed", get(operators::list))
        .route("/api/rollout", get(operators::rollout))
        .route("/api/history", get(operators::history))
        .route("/api/upgrade", post(operators::upgrade))
        .route("/api/upgrade/preview", post(operators::preview_upgrade))
        .route("/api/approve", post(operators::approve))
        .route("/api/rollback", post(operators::roll_back))
        .route("/api/holds", get(holds::of_cluster))
        .route("/api/holds/suspend", post(holds::suspend))
        .route("/api/holds/rules", post(holds::set_rules))
        .route("/api/chart", get(charts::describe_installed).post(charts::describe))
        .route("/api/values", get(charts::values).post(charts::set_values))
        .route("/api/values/preview", post(charts::preview_values))
        .route("/api/uninstall", post(removals::uninstall))
        .route("/api/uninstall/preview", post(removals::preview))
        .route("/api/uninstall/running", get(removals::running))
        .route("/api/uninstall/stop", post(removals::stop))
        .route("/api/catalogs", get(catalogs::list).post(catalogs::add))
        .route("/api/catalogs/users", get(catalogs::users))
        .route("/api/catalogs/remove", post(catalogs::remove))
        .route("/api/yaml/parse", post(yaml::parse))
        .route("/api/yaml/format", post(yaml::format))
        .route("/k8s/api/{*path}", any(kubernetes::forward))
        .route("/k8s/apis/{*path}", any(kubernetes::forward))
        .route("/k8s/openapi/v3/{*path}", get(kubernetes::forward))
        .layer(DefaultBodyLimit::max(MAX_BODY_SIZE))
        .with_state(Arc::new(Console { session, listing: Default::default(), removals: Default::default() }))
}

struct Console {
    session: Session,
    listing: tokio::sync::Mutex<Option<packages::Listing>>,
    removals: removals::Removals,
}

type Shared = State<Arc<Console>>;

type Answer = Result<Response, HandlerError>;

fn reply(value: impl Serialize) -> Answer {
    Ok(Json(value).into_response())
}

/// Any error of a handler.
struct HandlerError(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl HandlerError {
    fn status(&self) -> StatusCode {
        if self.0.is::<DaemonDown>() {
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        if let Some(error) = ApiError::of(&self.0) {
            // The code is 0 if the API server did not answer.
            return StatusCode::from_u16(error.code).map_or(StatusCode::BAD_GATEWAY, relayed_status);
        }

        match self.0.downcast_ref() {
            Some(Failure::NotFound(_)) => StatusCode::NOT_FOUND,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl IntoResponse for HandlerError {
    fn into_response(self) -> Response {
        let mut body = json!({"message": format!("{:#}", self.0)});

        if self.0.is::<DaemonDown>() {
            body["reason"] = json!("DaemonDown");
        }
        if let Some(refusal) = self.0.downcast_ref::<Refusal>() {
            body["refusal"] = json!(refusal);
        }
        (self.status(), Json(body)).into_response()
    }
}

/// The status by which to pass on one of the API server's. To the pages, 401 is about the console's own token.
fn relayed_status(status: StatusCode) -> StatusCode {
    if status == StatusCode::UNAUTHORIZED { StatusCode::BAD_GATEWAY } else { status }
}

/// Names an install or a catalog.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Named {
    api: String,
    namespace: String,
    name: String,
}

impl Named {
    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Only an install is named with its API.
    fn api(&self) -> Result<OlmApi, Failure> {
        OlmApi::from_name(&self.api).ok_or_else(|| Failure::NotFound(format!("{} is not installed", self.key())))
    }
}

/// A request to do what a dialog showed, which is refused if that is no longer what would happen.
#[derive(Deserialize)]
struct Confirmed<Shown> {
    #[serde(flatten)]
    named: Named,
    shown: Shown,
}

async fn context(State(console): Shared) -> Answer {
    let session = &console.session;
    let reach = session.reach().await?;

    reply(json!({"context": session.context, "server": session.client.host(), "reach": reach}))
}

/// Fails if the daemon has stopped.
async fn check_daemon(State(console): Shared) -> Answer {
    console.session.server().await?;
    reply(json!({}))
}
