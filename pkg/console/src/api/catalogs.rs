//! Lists, adds and removes catalogs.

use axum::{
    Json,
    extract::{Query, State},
};
use olm_client::catalogs::NewCatalog;
use serde_json::json;

use super::{Answer, Named, Shared, reply};

pub(super) async fn list(State(console): Shared) -> Answer {
    reply(console.session.catalogs("").await?)
}

pub(super) async fn add(State(console): Shared, Json(new): Json<NewCatalog>) -> Answer {
    let key = console.session.add_catalog(&new).await?;
    reply(json!({"namespace": key.namespace, "name": key.name}))
}

/// The operators that came from a catalog.
pub(super) async fn users(State(console): Shared, Query(named): Query<Named>) -> Answer {
    reply(console.session.catalog_users(&named.key()).await?)
}

pub(super) async fn remove(State(console): Shared, Json(named): Json<Named>) -> Answer {
    console.session.remove_catalog(&named.key()).await?;
    reply(json!({}))
}
