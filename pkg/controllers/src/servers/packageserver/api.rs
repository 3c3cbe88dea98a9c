//! The routes of the PackageManifest API, and the handlers of `get` and `list`.
//!
//! The packages of ClusterCatalogs are a resource of their own, `clusterpackagemanifests`, because clients take every
//! PackageManifest for something that a Subscription can install.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::{Stream, StreamExt, stream};
use olm_api::ClusterCatalog;
use olm_catalog::{Bundle, Package};
use olm_runtime::{Store, serving::status};
use serde_json::json;
use tokio::{sync::watch::Receiver, task::block_in_place};

use super::{
    API_VERSION, CLUSTER_KIND, Daemon, GROUP, KIND, catalogs, discovery, graph, icon,
    listing::{self, Listing},
    manifest, previews,
    request::{Format, Parameters, Selection},
    table, watch,
};
use crate::{
    Shared,
    content::{Bundles, Catalogs, Fetched, Fetching},
};

#[derive(Clone)]
struct Api {
    catalogs: Arc<Catalogs>,
    /// `None` if the controller of ClusterCatalogs is turned off.
    cluster_catalogs: Option<Arc<Store<ClusterCatalog>>>,
    bundles: Arc<Bundles>,
    /// Is marked as changed whenever a catalog changes.
    changes: Receiver<()>,
    serves_watch: bool,
}

impl Api {
    fn cluster_listings(&self) -> Vec<Listing> {
        match &self.cluster_catalogs {
            Some(store) => listing::of_cluster_catalogs(&self.catalogs, store),
            None => Vec::new(),
        }
    }

    /// Pulls a bundle as the controllers do, which know a ClusterCatalog by its stand-in.
    ///
    /// `None` if the catalog's own manifests will do. Under a signature policy they do not, if the bundle has an image
    /// too, since that is what an install reads.
    async fn pull(&self, listing: &Listing, bundle: &Bundle) -> Option<Result<Fetched, Fetching>> {
        let must_be_checked = self.bundles.has_policy() && !bundle.image.is_empty();
        if bundle.inline && !must_be_checked {
            return None;
        }

        let source = self.catalogs.source(&listing.source.metadata.key())?;
        Some(self.bundles.fetch(&source, &bundle.image).await)
    }
}

pub fn routes(shared: &Shared, daemon: Daemon) -> Router {
    let catalogs = shared.catalogs();
    let (notifier, changes) = tokio::sync::watch::channel(());
    catalogs.on_change(move |_| notifier.send_replace(()));

    let serves_watch = shared.gates.enabled(crate::PACKAGE_WATCH);
    let cluster_catalogs = daemon.runs_cluster_catalogs.then(|| shared.cluster_catalogs());
    let api = Api { catalogs, cluster_catalogs, bundles: shared.bundles(), changes, serves_watch };

    let mut verbs = vec!["get", "list"];
    if serves_watch {
        verbs.push("watch");
    }

    let in_namespace = format!("/apis/{API_VERSION}/namespaces/{{namespace}}/packagemanifests");
    let of_cluster = format!("/apis/{API_VERSION}/clusterpackagemanifests");

    Router::new()
        .route(&format!("/apis/{API_VERSION}/packagemanifests"), get(list_or_watch))
        .route(&in_namespace, get(list_or_watch))
        .route(&format!("{in_namespace}/{{name}}"), get(get_package))
        .route(&format!("{in_namespace}/{{name}}/{{subresource}}"), get(get_package))
        .route(&of_cluster, get(list_cluster_packages))
        .route(&format!("{of_cluster}/{{name}}"), get(get_cluster_package))
        .route(&format!("{of_cluster}/{{name}}/{{subresource}}"), get(get_cluster_package))
        .with_state(api)
        .merge(catalogs::routes(shared.catalogs()))
        .merge(previews::routes(shared))
        .merge(discovery::routes(&verbs, daemon.version))
}

async fn list_or_watch(
    State(api): State<Api>,
    Path(path): Path<Parameters>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    let format = Format::accepted_by(&headers);
    let selection = match Selection::new(path.text("namespace"), &query) {
        Ok(selection) => selection,
        Err(message) => return status(StatusCode::BAD_REQUEST, message),
    };

    if !query.is_watch() {
        let listings = listing::visible_from(&api.catalogs, &selection.namespace).await;
        return streamed(list(KIND, listings, &selection, format));
    }
    if !api.serves_watch {
        return status(StatusCode::METHOD_NOT_ALLOWED, "watch is turned off");
    }

    match watch::start(api.catalogs, api.changes, selection, format, &query).await {
        Ok(events) => streamed(events),
        Err(expired) => streamed(stream::iter([expired.event()])),
    }
}

async fn list_cluster_packages(
    State(api): State<Api>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    if query.is_watch() {
        return status(StatusCode::METHOD_NOT_ALLOWED, "clusterpackagemanifests cannot be watched");
    }

    match Selection::new("", &query) {
        Ok(selection) => {
            streamed(list(CLUSTER_KIND, api.cluster_listings(), &selection, Format::accepted_by(&headers)))
        }
        Err(message) => status(StatusCode::BAD_REQUEST, message),
    }
}

/// The text of a list, piece by piece, so that only one manifest at a time is in memory.
fn list(
    kind: &str,
    listings: Vec<Listing>,
    selection: &Selection,
    format: Format,
) -> impl Stream<Item = String> + use<> {
    let (mut envelope, elements_key) = match format {
        Format::Manifest => (json!({"kind": format!("{kind}List"), "apiVersion": API_VERSION}), "items"),
        Format::Table => (table::header(), "rows"),
    };
    envelope["metadata"] = json!({"resourceVersion": listing::resource_version(&listings)});

    // The envelope's closing brace gives way to the array of elements.
    let mut opening = envelope.to_string();
    opening.pop();
    opening.push_str(&format!(",\"{elements_key}\":["));

    let elements = selection.manifests(listings).enumerate().map(move |(index, manifest)| {
        let separator = if index == 0 { "" } else { "," };
        format!("{separator}{}", format.element(manifest))
    });
    stream::iter(std::iter::once(opening).chain(elements).chain(["]}".to_owned()]))
}

fn streamed(pieces: impl Stream<Item = String> + Send + 'static) -> Response {
    let body = Body::from_stream(pieces.map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

async fn get_package(
    State(api): State<Api>,
    Path(path): Path<Parameters>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    let listings = listing::visible_from(&api.catalogs, path.text("namespace")).await;
    let response = serve_package(&api, &listings, &path, &query, &headers).await;

    response.unwrap_or_else(|| not_found("packagemanifests", path.text("name")))
}

async fn get_cluster_package(
    State(api): State<Api>,
    Path(path): Path<Parameters>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    let response = serve_package(&api, &api.cluster_listings(), &path, &query, &headers).await;

    response.unwrap_or_else(|| not_found("clusterpackagemanifests", path.text("name")))
}

fn not_found(resource: &str, name: &str) -> Response {
    status(StatusCode::NOT_FOUND, format!("{resource}.{GROUP} {name:?} not found"))
}

/// Serves one package of these catalogs, or one of its subresources. `None` if there is no such thing.
async fn serve_package(
    api: &Api,
    listings: &[Listing],
    path: &Parameters,
    query: &Parameters,
    headers: &HeaderMap,
) -> Option<Response> {
    let (listing, package) = find_package(listings, query, path.text("name"))?;

    // The catalog may have only the image of the bundle whose manifests the client asks for.
    let detailed = query.text("bundle");
    let pulled = match package.bundle(detailed) {
        Some(bundle) => api.pull(listing, bundle).await,
        None => None,
    };

    // A client that names a resource version and has a cached icon may keep it.
    let has_cached_icon = headers.contains_key(header::IF_NONE_MATCH) && query.get("resourceVersion").is_some();

    // Each of these reads the catalog from disk.
    block_in_place(|| match path.get("subresource") {
        None | Some("") => {
            let manifest = manifest::of_package(listing, package, path.text("namespace"))?;
            Some(Json(Format::accepted_by(headers).single(manifest)).into_response())
        }
        Some("icon") if has_cached_icon => Some(StatusCode::NOT_MODIFIED.into_response()),
        Some("icon") => Some(icon::respond(listing, package)),
        Some("graph") => Some(Json(graph::of_package(listing, package, detailed, pulled.as_ref())).into_response()),
        Some(_) => None,
    })
}

/// Finds a package in the first catalog that has it.
///
/// The parameters `catalog` and `catalogNamespace` narrow the catalogs down. They can add none, so a request reaches
/// only what the namespace in its path sees, which is what RBAC was asked about.
fn find_package<'a>(listings: &'a [Listing], query: &Parameters, name: &str) -> Option<(&'a Listing, &'a Package)> {
    let allows = |parameter: &str, value: &str| query.text(parameter).is_empty() || query.text(parameter) == value;

    for listing in listings {
        let catalog = &listing.source.metadata;
        let is_candidate = allows("catalog", &catalog.name) && allows("catalogNamespace", &catalog.namespace);

        if is_candidate && let Some(package) = listing.catalog.packages.get(name) {
            return Some((listing, package));
        }
    }
    None
}
