//! The catalog HTTP API of OLM v1.
//!
//! A catalog that needed a login goes only to callers whom RBAC allows the request's path. The rest are open.

use crate::content::Catalogs;
use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Path, Query, Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};
use olm_api::Key;
use olm_catalog::{Catalog, Filter};
use olm_registry::Loaded;
use olm_runtime::auth::{self, Guard};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use tempfile::NamedTempFile;
use tower_http::compression::CompressionLayer;
use tower_http::services::ServeFile;

const JSONL: HeaderValue = HeaderValue::from_static("application/jsonl");

/// A catalog's content as clients have been shown it.
struct Edition {
    digest: String,
    modified: Timestamp,
    /// All of its lines, written when they are first asked for.
    file: tokio::sync::OnceCell<NamedTempFile>,
}

struct Api {
    catalogs: Arc<Catalogs>,
    guard: Arc<Guard>,
    scratch: PathBuf,
    editions: Arc<Mutex<HashMap<Key, Arc<Edition>>>>,
}

/// Compact, with sorted keys.
fn lines(catalog: Arc<Catalog>, filter: &Filter) -> impl Iterator<Item = std::io::Result<String>> + use<> {
    catalog.select(filter).into_iter().map(move |position| {
        Ok(format!(
            "{}\n",
            serde_json::from_slice::<Value>(&catalog.document(position).map_err(std::io::Error::other)?)?
        ))
    })
}

/// The content that a request has been found to be allowed.
#[derive(Clone)]
struct Admitted {
    loaded: Loaded,
    edition: Arc<Edition>,
}

impl Api {
    fn edition(&self, key: Key, loaded: &Loaded) -> Arc<Edition> {
        let mut editions = self.editions.lock();
        let last = editions.get(&key);
        if let Some(same) = last.filter(|edition| edition.digest == loaded.digest) {
            return same.clone();
        }

        // HTTP dates have whole seconds, and two editions must not share one.
        let earliest = last.map_or(0, |edition| edition.modified.as_second() + 1);
        let edition = Arc::new(Edition {
            digest: loaded.digest.clone(),
            modified: Timestamp::from_second(Timestamp::now().as_second().max(earliest)).unwrap_or_default(),
            file: Default::default(),
        });
        editions.insert(key, edition.clone());
        edition
    }
}

/// Hands on the very content that was judged, since the catalog may be loaded anew while RBAC is asked.
async fn admit(State(api): State<Arc<Api>>, Path(name): Path<String>, mut request: Request, next: Next) -> Response {
    if !name.split('.').all(olm_api::meta::is_dns_label) {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let key = Key::cluster(&name);
    let state = api.catalogs.state(&key);
    let Some(loaded) = state.loaded.clone() else { return StatusCode::NOT_FOUND.into_response() };
    let edition = api.edition(key, &loaded);

    if state.needs_login {
        request = match api.guard.admit(request, auth::non_resource).await {
            ControlFlow::Continue(request) => request,
            ControlFlow::Break(refusal) => return refusal,
        };
    }

    request.extensions_mut().insert(Admitted { loaded, edition });
    next.run(request).await
}

async fn all(
    State(api): State<Arc<Api>>,
    Extension(Admitted { loaded, edition }): Extension<Admitted>,
    request: Request,
) -> Result<Response, StatusCode> {
    let (scratch, modified) = (api.scratch.clone(), edition.modified);
    let write = move || {
        let file = NamedTempFile::new_in(scratch)?;
        let mut out = BufWriter::new(file.as_file());
        lines(loaded.catalog, &Filter::default()).try_for_each(|line| out.write_all(line?.as_bytes()))?;
        out.into_inner().map_err(std::io::Error::from)?.set_modified(modified.into())?;
        Ok(file)
    };
    let file = edition
        .file
        .get_or_try_init(|| olm_registry::blocking(write))
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let mut response = ServeFile::new(file).try_call(request).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    response.headers_mut().insert("content-type", JSONL);
    response.headers_mut().remove("etag");
    Ok(response.into_response())
}

async fn metas(
    Extension(Admitted { loaded, edition }): Extension<Admitted>,
    Query(filter): Query<Filter>,
    request: Request,
) -> Result<Response, StatusCode> {
    let known =
        request.headers().get("if-modified-since").and_then(|it| DateTimeParser::new().parse_timestamp(it).ok());
    if known >= Some(edition.modified) {
        return Err(StatusCode::NOT_MODIFIED);
    }
    let modified = DateTimePrinter::new().timestamp_to_rfc9110_string(&edition.modified).unwrap_or_default();
    Ok((
        [("content-type", JSONL)],
        [("last-modified", modified)],
        Body::from_stream(futures::stream::iter(lines(loaded.catalog, &filter))),
    )
        .into_response())
}

pub(crate) fn routes(catalogs: Arc<Catalogs>, guard: Arc<Guard>, scratch: PathBuf, with_metas: bool) -> Router {
    let api = Arc::new(Api { catalogs: catalogs.clone(), guard, scratch, editions: Arc::default() });
    let own = api.clone();
    catalogs.on_change(move |key| drop(own.catalogs.source(key).is_none().then(|| own.editions.lock().remove(key))));
    let router = Router::new().route("/catalogs/{name}/api/v1/all", get(all));
    let router = if with_metas { router.route("/catalogs/{name}/api/v1/metas", get(metas)) } else { router };
    let router = router.route_layer(middleware::from_fn_with_state(api.clone(), admit));
    router.layer(CompressionLayer::new()).with_state(api)
}
