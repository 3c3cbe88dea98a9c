//! The catalog HTTP API of OLM v1, which serves a ClusterCatalog's content as one JSON document to a line.
//!
//! A catalog that needed a login goes only to callers whom RBAC allows the request's path. The rest are open.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    path::PathBuf,
    sync::Arc,
};

use axum::{
    Router,
    body::Body,
    extract::{Extension, Path, Query, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use jiff::{
    Timestamp,
    fmt::rfc2822::{DateTimeParser, DateTimePrinter},
};
use olm_api::{Key, meta::is_dns_label};
use olm_catalog::{Catalog, Filter};
use olm_runtime::auth::{self, Guard};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;
use tower_http::{compression::CompressionLayer, services::ServeFile};

use crate::content::Catalogs;

const JSON_LINES: HeaderValue = HeaderValue::from_static("application/jsonl");

struct Api {
    catalogs: Arc<Catalogs>,
    guard: Arc<Guard>,
    /// The folder for the files of editions.
    scratch: PathBuf,
    /// The latest edition of each catalog.
    editions: Mutex<HashMap<Key, Arc<Edition>>>,
}

/// One version of a catalog's content, as clients have been shown it.
struct Edition {
    digest: String,
    modified: Timestamp,
    /// All of its lines, written when they are first asked for.
    file: OnceCell<NamedTempFile>,
}

/// The content that a request is allowed to read.
#[derive(Clone)]
struct Admitted {
    catalog: Arc<Catalog>,
    edition: Arc<Edition>,
}

pub(crate) fn routes(catalogs: Arc<Catalogs>, guard: Arc<Guard>, scratch: PathBuf, with_metas: bool) -> Router {
    let api = Arc::new(Api { catalogs: catalogs.clone(), guard, scratch, editions: Mutex::default() });
    catalogs.on_change({
        let api = api.clone();
        move |key| api.forget_if_deleted(key)
    });

    let mut router = Router::new().route("/catalogs/{name}/api/v1/all", get(all));
    if with_metas {
        router = router.route("/catalogs/{name}/api/v1/metas", get(metas));
    }

    // The layer guards only the routes that were added before it.
    router
        .route_layer(middleware::from_fn_with_state(api.clone(), admit))
        .layer(CompressionLayer::new())
        .with_state(api)
}

impl Api {
    /// The edition that has this digest. It replaces the catalog's previous one.
    fn edition(&self, key: Key, digest: &str) -> Arc<Edition> {
        let mut editions = self.editions.lock();
        let latest = editions.get(&key);
        if let Some(latest) = latest
            && latest.digest == digest
        {
            return latest.clone();
        }

        // HTTP dates have whole seconds, and two editions must not share one.
        let earliest = latest.map_or(0, |latest| latest.modified.as_second() + 1);
        let modified = Timestamp::from_second(Timestamp::now().as_second().max(earliest)).unwrap_or_default();

        let edition = Arc::new(Edition { digest: digest.into(), modified, file: OnceCell::new() });
        editions.insert(key, edition.clone());
        edition
    }

    fn forget_if_deleted(&self, key: &Key) {
        if self.catalogs.source(key).is_none() {
            self.editions.lock().remove(key);
        }
    }
}

/// Checks that the caller may read a catalog.
///
/// It hands on the very content that was checked, since the catalog may be loaded anew while RBAC is asked.
async fn admit(State(api): State<Arc<Api>>, Path(name): Path<String>, mut request: Request, next: Next) -> Response {
    if !name.split('.').all(is_dns_label) {
        return StatusCode::BAD_REQUEST.into_response();
    }

    let key = Key::cluster(&name);
    let state = api.catalogs.state(&key);
    let Some(loaded) = &state.loaded else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let admitted = Admitted { catalog: loaded.catalog.clone(), edition: api.edition(key, &loaded.digest) };

    if state.needs_login {
        request = match api.guard.admit(request, auth::non_resource).await {
            ControlFlow::Continue(request) => request,
            ControlFlow::Break(refusal) => return refusal,
        };
    }

    request.extensions_mut().insert(admitted);
    next.run(request).await
}

/// Serves a whole catalog. It comes from a file, for which `ServeFile` handles ranges and conditional requests.
async fn all(
    State(api): State<Arc<Api>>,
    Extension(Admitted { catalog, edition }): Extension<Admitted>,
    request: Request,
) -> Result<Response, StatusCode> {
    let scratch = api.scratch.clone();
    let modified = edition.modified;
    let write = || olm_registry::blocking(move || write_file(catalog, scratch, modified));
    let file = edition.file.get_or_try_init(write).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;

    let mut response = ServeFile::new(file).try_call(request).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    response.headers_mut().insert(header::CONTENT_TYPE, JSON_LINES);
    response.headers_mut().remove(header::ETAG);
    Ok(response.into_response())
}

fn write_file(catalog: Arc<Catalog>, folder: PathBuf, modified: Timestamp) -> olm_registry::Result<NamedTempFile> {
    let mut writer = BufWriter::new(NamedTempFile::new_in(folder)?);
    for line in lines(catalog, &Filter::default()) {
        writer.write_all(line?.as_bytes())?;
    }

    let file = writer.into_inner().map_err(io::Error::from)?;
    file.as_file().set_modified(modified.into())?;
    Ok(file)
}

/// Serves the documents that match the query.
async fn metas(
    Extension(Admitted { catalog, edition }): Extension<Admitted>,
    Query(filter): Query<Filter>,
    headers: HeaderMap,
) -> Response {
    if if_modified_since(&headers).is_some_and(|since| since >= edition.modified) {
        return StatusCode::NOT_MODIFIED.into_response();
    }

    let modified = DateTimePrinter::new().timestamp_to_rfc9110_string(&edition.modified).unwrap_or_default();
    let body = Body::from_stream(futures::stream::iter(lines(catalog, &filter)));

    ([(header::CONTENT_TYPE, JSON_LINES)], [(header::LAST_MODIFIED, modified)], body).into_response()
}

fn if_modified_since(headers: &HeaderMap) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(headers.get(header::IF_MODIFIED_SINCE)?).ok()
}

/// The matching documents, each read from disk only when its turn comes.
fn lines(catalog: Arc<Catalog>, filter: &Filter) -> impl Iterator<Item = io::Result<String>> + use<> {
    catalog.select(filter).into_iter().map(move |position| {
        // Parsing and printing a document makes it compact, with sorted keys.
        let stored = catalog.document(position).map_err(io::Error::other)?;
        let document: Value = serde_json::from_slice(&stored)?;

        Ok(format!("{document}\n"))
    })
}
