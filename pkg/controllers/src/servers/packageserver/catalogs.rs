//! The resource `packagecatalogs`: the CatalogSources that serve a namespace, for users who may not read the global ones.
//!
//! It shows neither where a catalog comes from nor why it fails, since both can name a private registry.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use olm_api::{CatalogSource, field};
use olm_runtime::serving::status;
use serde_json::{Value, json};

use super::{API_VERSION, CATALOG_KIND, listing, request::Parameters};
use crate::content::Catalogs;

pub fn routes(catalogs: Arc<Catalogs>) -> Router {
    Router::new()
        .route(&format!("/apis/{API_VERSION}/packagecatalogs"), get(list))
        .route(&format!("/apis/{API_VERSION}/namespaces/{{namespace}}/packagecatalogs"), get(list))
        .with_state(catalogs)
}

async fn list(
    State(catalogs): State<Arc<Catalogs>>,
    Path(path): Path<Parameters>,
    Query(query): Query<Parameters>,
) -> Response {
    // A selector that was passed over would have every catalog taken for a match.
    let has_selector = !query.text("labelSelector").is_empty() || !query.text("fieldSelector").is_empty();
    if has_selector || query.is_watch() {
        return status(StatusCode::BAD_REQUEST, "packagecatalogs can only be listed, and with no selector");
    }

    let namespace = path.text("namespace");
    let sources = listing::sources_of(&catalogs, namespace).await;
    let items: Vec<Value> = sources.iter().map(|source| describe(&catalogs, source, namespace)).collect();

    Json(json!({"kind": format!("{CATALOG_KIND}List"), "apiVersion": API_VERSION, "metadata": {}, "items": items}))
        .into_response()
}

/// `namespace` is the one that was asked about, or empty for the catalog's own.
fn describe(catalogs: &Catalogs, source: &CatalogSource, namespace: &str) -> Value {
    let CatalogSource { metadata, spec, status } = source;
    let state = catalogs.state(&metadata.key());

    json!({
        "kind": CATALOG_KIND,
        "apiVersion": API_VERSION,
        "metadata": {
            "name": metadata.name,
            "namespace": if namespace.is_empty() { &metadata.namespace } else { namespace },
            "creationTimestamp": metadata.creation_timestamp,
        },
        "status": {
            "catalogSourceNamespace": metadata.namespace,
            "displayName": field::text(&spec.display_name),
            "publisher": field::text(&spec.publisher),
            "priority": spec.priority,
            "connectionState": status.state(),
            "packages": state.loaded.as_ref().map_or(0, |loaded| loaded.catalog.packages.len()),
        },
    })
}
