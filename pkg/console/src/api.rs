//! What the pages ask for. Every error is a status and `{"message": …}`.

mod catalogs;
mod kubernetes;
mod operators;
mod packages;
mod yaml;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use olm_api::{Key, kind};
use olm_client::{Failure, OlmApi, Session};
use olm_runtime::ApiError;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_BODY_SIZE: usize = 4 << 20;

pub(crate) fn routes(session: Session) -> Router {
    Router::new()
        .route("/api/context", get(context))
        .route("/api/packages", get(packages::tiles))
        .route("/api/icon", get(packages::icon))
        .route("/api/package", get(packages::describe))
        .route("/api/install", post(operators::install))
        .route("/api/install/preview", post(operators::preview_install))
        .route("/api/installed", get(operators::list))
        .route("/api/approve", post(operators::approve))
        .route("/api/rollback", post(operators::roll_back))
        .route("/api/uninstall", post(operators::uninstall))
        .route("/api/uninstall/preview", post(operators::preview_uninstall))
        .route("/api/catalogs", get(catalogs::list).post(catalogs::add))
        .route("/api/catalogs/remove", post(catalogs::remove))
        .route("/api/yaml/parse", post(yaml::parse))
        .route("/api/yaml/format", post(yaml::format))
        .route("/k8s/api/{*path}", any(kubernetes::forward))
        .route("/k8s/apis/{*path}", any(kubernetes::forward))
        .layer(DefaultBodyLimit::max(MAX_BODY_SIZE))
        .with_state(Arc::new(Console { session, listing: Default::default() }))
}

struct Console {
    session: Session,
    listing: tokio::sync::Mutex<Option<packages::Listing>>,
}

type Shared = State<Arc<Console>>;

type Answer = Result<Response, Refusal>;

fn reply(value: impl Serialize) -> Answer {
    Ok(Json(value).into_response())
}

/// Any error of a handler.
struct Refusal(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl Refusal {
    fn status(&self) -> StatusCode {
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

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status(), Json(json!({"message": format!("{:#}", self.0)}))).into_response()
    }
}

/// The status by which to pass on one of the API server's. To the pages, 401 is about the console's own token.
fn relayed_status(status: StatusCode) -> StatusCode {
    if status == StatusCode::UNAUTHORIZED { StatusCode::BAD_GATEWAY } else { status }
}

/// Names an install, a plan or a catalog.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    api: String,
    namespace: String,
    #[serde(alias = "package", alias = "plan")]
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

async fn context(State(console): Shared) -> Answer {
    let Session { client, context, namespace, .. } = &console.session;
    let has_v1 = client.page(&kind::CLUSTER_EXTENSION, "", "", None).await.is_ok();

    reply(json!({"context": context, "server": client.host(), "namespace": namespace, "v1": has_v1}))
}
