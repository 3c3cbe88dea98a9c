//! The routes of the PackageManifest API, and the handlers of `get` and `list`.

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
use olm_catalog::Package;
use olm_runtime::serving::status;
use serde_json::json;
use tokio::{sync::watch::Receiver, task::block_in_place};

use super::{
    API_VERSION, GROUP, discovery, graph, icon,
    listing::{self, Listing},
    manifest,
    request::{Format, Parameters, Selection},
    table, watch,
};
use crate::{
    Shared,
    content::{Bundles, Catalogs},
};

#[derive(Clone)]
struct Api {
    catalogs: Arc<Catalogs>,
    bundles: Arc<Bundles>,
    /// Is marked as changed whenever a catalog changes.
    changes: Receiver<()>,
    serves_watch: bool,
}

pub fn routes(shared: &Shared) -> Router {
    let catalogs = shared.catalogs();
    let (notifier, changes) = tokio::sync::watch::channel(());
    catalogs.on_change(move |_| notifier.send_replace(()));

    let serves_watch = shared.gates.enabled(crate::PACKAGE_WATCH);
    let api = Api { catalogs, bundles: shared.bundles(), changes, serves_watch };

    let mut verbs = vec!["get", "list"];
    if serves_watch {
        verbs.push("watch");
    }

    let in_namespace = format!("/apis/{API_VERSION}/namespaces/{{namespace}}/packagemanifests");
    Router::new()
        .route(&format!("/apis/{API_VERSION}/packagemanifests"), get(list_or_watch))
        .route(&in_namespace, get(list_or_watch))
        .route(&format!("{in_namespace}/{{name}}"), get(get_package))
        .route(&format!("{in_namespace}/{{name}}/{{subresource}}"), get(get_package))
        .with_state(api)
        .merge(discovery::routes(&verbs))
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
        return streamed(list(listings, &selection, format));
    }
    if !api.serves_watch {
        return status(StatusCode::METHOD_NOT_ALLOWED, "watch is turned off");
    }

    match watch::start(api.catalogs, api.changes, selection, format, &query).await {
        Ok(events) => streamed(events),
        Err(expired) => status(StatusCode::GONE, expired.to_string()),
    }
}

/// The text of a list, piece by piece, so that only one manifest at a time is in memory.
fn list(listings: Vec<Listing>, selection: &Selection, format: Format) -> impl Stream<Item = String> + use<> {
    let (mut envelope, elements_key) = match format {
        Format::Manifest => (json!({"kind": "PackageManifestList", "apiVersion": API_VERSION}), "items"),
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

/// Serves one package, or one of its subresources.
async fn get_package(
    State(api): State<Api>,
    Path(path): Path<Parameters>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    let namespace = path.text("namespace");
    let name = path.text("name");
    let not_found = || status(StatusCode::NOT_FOUND, format!("packagemanifests.{GROUP} {name:?} not found"));

    let listings = listing::visible_from(&api.catalogs, namespace).await;
    let Some((listing, package)) = find_package(&listings, query.text("catalog"), name) else {
        return not_found();
    };

    // The catalog may have only the image of the bundle whose manifests the client asks for.
    let detailed = query.text("bundle");
    let pulled = match package.bundle(detailed) {
        Some(bundle) if !bundle.inline => api.bundles.fetch(&listing.source, &bundle.image).await,
        _ => None,
    };

    // A client that names a resource version and has a cached icon may keep it.
    let has_cached_icon = headers.contains_key(header::IF_NONE_MATCH) && query.get("resourceVersion").is_some();

    // Each of these reads the catalog from disk.
    block_in_place(|| match path.get("subresource") {
        None | Some("") => match manifest::of_package(listing, package, namespace) {
            Some(manifest) => Json(Format::accepted_by(&headers).single(manifest)).into_response(),
            None => not_found(),
        },
        Some("icon") if has_cached_icon => StatusCode::NOT_MODIFIED.into_response(),
        Some("icon") => icon::respond(listing, package),
        Some("graph") => Json(graph::of_package(listing, package, detailed, pulled.as_ref())).into_response(),
        Some(_) => not_found(),
    })
}

/// Finds a package in the first catalog that has it. A `catalog` that is not empty names the one to look in.
fn find_package<'a>(listings: &'a [Listing], catalog: &str, name: &str) -> Option<(&'a Listing, &'a Package)> {
    for listing in listings {
        let is_candidate = catalog.is_empty() || listing.source.metadata.name == catalog;

        if is_candidate && let Some(package) = listing.catalog.packages.get(name) {
            return Some((listing, package));
        }
    }
    None
}
