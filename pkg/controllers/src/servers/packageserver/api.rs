//! The routes of the PackageManifest API.

use std::{
    collections::HashMap,
    convert::Infallible,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use anyhow::Result;
use axum::{
    Json as Reply, Router,
    body::Body,
    extract::{Path, Query, Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::prelude::*;
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use olm_api::{Json, selector::Selector};
use olm_runtime::{auth, serving::status};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::{GROUP, discovery, manifest::Listing, watch};
use crate::content::Catalogs;

const PLACEHOLDER: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path fill="#8a8d90" d="M8 1l6 3.5v7L8 15l-6-3.5v-7z"/></svg>"##;

type Parameters = HashMap<String, String>;

#[derive(Clone)]
pub(super) struct Api {
    catalogs: Arc<Catalogs>,
    bundles: Arc<crate::content::Bundles>,
    pub changes: tokio::sync::watch::Receiver<()>,
    watchable: bool,
}

/// Which packages a request is about, and in what form it wants them.
#[derive(Clone)]
pub(super) struct Ask {
    pub namespace: String,
    labels: Selector,
    names: Selector,
    table: bool,
}

fn is_watch(parameters: &Parameters) -> bool {
    parameters.get("watch").is_some_and(|it| it != "false" && it != "0")
}

/// What a request asks for, in the terms of RBAC.
pub(super) fn attributes(request: &Request) -> auth::Access {
    let Some(rest) = request.uri().path().strip_prefix(&format!("/apis/{GROUP}/v1/")).filter(|it| !it.is_empty())
    else {
        return auth::non_resource(request);
    };
    let parts: Vec<_> = rest.split('/').collect();
    let (namespace, parts) =
        if let ["namespaces", namespace, rest @ ..] = &parts[..] { (*namespace, rest) } else { ("", &parts[..]) };
    let watches = Query::try_from_uri(request.uri()).is_ok_and(|Query(parameters)| is_watch(&parameters));
    let verb = if parts.len() > 1 {
        "get"
    } else if watches {
        "watch"
    } else {
        "list"
    };
    auth::Access::from(auth::ResourceAttributes {
        group: Some(GROUP.into()),
        version: Some("v1".into()),
        namespace: Some(namespace.into()),
        verb: Some(verb.into()),
        resource: parts.first().map(ToString::to_string),
        name: parts.get(1).map(ToString::to_string),
        subresource: parts.get(2).map(ToString::to_string),
        ..Default::default()
    })
}

pub(super) fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value) >> 1
}

fn age(created: &str) -> String {
    match created.parse().map_or(0, |time| Timestamp::now().duration_since(time).as_secs().max(0)) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..10_800 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn row(manifest: &Value) -> Value {
    let metadata = &manifest["metadata"];
    json!({"cells": [metadata["name"], manifest["status"]["catalogSourceDisplayName"], age(metadata.text("/creationTimestamp"))],
        "object": {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata}})
}

fn table() -> Value {
    let column = |name: &str, format: &str| json!({"name": name, "type": "string", "format": format, "description": "", "priority": 0});
    json!({"kind": "Table", "apiVersion": "meta.k8s.io/v1", "metadata": {}, "columnDefinitions": [column("Name", "name"), column("Catalog", ""), column("Age", "")]})
}

impl Ask {
    fn new(path: &Parameters, query: &Parameters, headers: &HeaderMap) -> Result<Self, String> {
        let [labels, names] =
            ["labelSelector", "fieldSelector"].map(|key| Selector::parse(query.get(key).map_or("", String::as_str)));
        let (labels, names) = (labels?, names?);
        if let Some(other) = names.match_expressions.iter().find(|it| it.key != "metadata.name") {
            return Err(format!("field label not supported: {}", other.key));
        }
        let table = headers.get("accept").and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("as=Table"));
        Ok(Self { namespace: path.get("namespace").cloned().unwrap_or_default(), labels, names, table })
    }

    /// Each is read from disk only when its turn comes.
    pub fn manifests(&self, listings: Vec<Listing>) -> impl Iterator<Item = Value> + use<> {
        let (ask, names) = (self.clone(), self.names.clone());
        let named = listings.into_iter().flat_map(move |listing| {
            let wanted = listing
                .catalog
                .packages
                .keys()
                .filter(|name| names.matches(&[("metadata.name".into(), name.to_string())].into()));
            wanted.map(|name| (listing.clone(), name.clone())).collect::<Vec<_>>()
        });
        named.filter_map(move |(listing, name)| {
            let package = listing.catalog.packages.get(&name)?;
            let manifest = block_in_place(|| listing.manifest(package, &ask.namespace))?;
            ask.labels.matches(&olm_api::json::decode(&manifest["metadata"]["labels"]).ok()?).then_some(manifest)
        })
    }

    pub fn shape(&self, manifest: Value) -> Value {
        if !self.table {
            return manifest;
        }
        let mut out = table();
        out["rows"] = json!([row(&manifest)]);
        out
    }
}

pub(super) fn streamed(chunks: impl Stream<Item = String> + Send + 'static) -> Response {
    ([("content-type", "application/json")], Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response()
}

pub(super) fn version(listings: &[Listing]) -> String {
    hash(listings.iter().map(|it| it.version).collect::<Vec<_>>()).to_string()
}

impl Api {
    /// The loaded catalogs that a namespace sees, its own first; for no namespace, all.
    pub async fn listings(&self, namespace: &str) -> Vec<Listing> {
        self.catalogs.sources.wait_synced().await;
        let sources = if namespace.is_empty() { self.catalogs.sources.all() } else { self.catalogs.visible(namespace) };
        let listing = |source: Arc<olm_api::CatalogSource>| {
            let loaded = self.catalogs.state(&source.metadata.key()).loaded.clone()?;
            let version =
                hash((&loaded.digest, &source.metadata.uid, source.metadata.generation, &source.metadata.labels));
            Some(Listing { source, catalog: loaded.catalog, version })
        };
        sources.into_iter().filter_map(listing).collect()
    }
}

async fn list(
    State(api): State<Api>,
    Path(path): Path<Parameters>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    let ask = match Ask::new(&path, &query, &headers) {
        Ok(ask) => ask,
        Err(cause) => return status(StatusCode::BAD_REQUEST, cause),
    };
    if is_watch(&query) {
        return if api.watchable {
            watch::respond(api, ask, &query).await
        } else {
            status(StatusCode::METHOD_NOT_ALLOWED, "watch is turned off")
        };
    }
    let listings = api.listings(&ask.namespace).await;
    let (mut head, key) = if ask.table {
        (table(), "rows")
    } else {
        (json!({"kind": "PackageManifestList", "apiVersion": format!("{GROUP}/v1")}), "items")
    };
    head["metadata"] = json!({"resourceVersion": version(&listings)});
    let head = head.to_string();
    let opening = format!("{},\"{key}\":[", &head[..head.len() - 1]);
    let items = ask.manifests(listings).enumerate().map(move |(index, it)| {
        format!("{}{}", if index == 0 { "" } else { "," }, if ask.table { row(&it) } else { it })
    });
    streamed(stream::iter([opening].into_iter().chain(items).chain(["]}".into()])))
}

fn icon(listing: &Listing, package: &olm_catalog::Package, revalidating: bool) -> Response {
    let channel = package.preferred_channels().next();
    let of_csv = channel
        .and_then(|it| listing.head(package, it, &olm_catalog::budget::Budget::package()))
        .map(|csv| csv["spec"]["icon"][0].clone())
        .filter(Value::is_object);
    let icon =
        of_csv.or_else(|| listing.catalog.describe(package).ok().map(|it| it["icon"].clone())).unwrap_or_default();
    let bytes = BASE64_STANDARD
        .decode(icon.text("/base64data").replace(char::is_whitespace, ""))
        .ok()
        .filter(|it| !it.is_empty());
    let (kind, tag, bytes) = match (bytes, channel) {
        _ if revalidating => return StatusCode::NOT_MODIFIED.into_response(),
        (Some(bytes), Some(channel)) if icon.text("/mediatype").starts_with("image/") => {
            (icon.text("/mediatype"), format!("\"{}.{}.{}\"", package.name, channel.name, channel.head()), bytes)
        }
        _ => ("image/svg+xml", String::new(), PLACEHOLDER.into()),
    };
    // An SVG can hold scripts.
    (
        [
            ("content-type", kind),
            ("etag", &tag),
            ("content-security-policy", "sandbox"),
            ("x-content-type-options", "nosniff"),
        ],
        bytes,
    )
        .into_response()
}

async fn one(
    State(api): State<Api>,
    Path(path): Path<Parameters>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    let part = |from: &Parameters, key: &str| from.get(key).cloned().unwrap_or_default();
    let (name, catalog, listings) =
        (part(&path, "name"), part(&query, "catalog"), api.listings(&part(&path, "namespace")).await);
    let mut candidates = listings.iter().filter(|it| catalog.is_empty() || it.source.metadata.name == catalog);
    let found = candidates.find_map(|it| Some((it, it.catalog.packages.get(&name)?)));
    let pulled = match found.and_then(|(listing, package)| Some((listing, package.bundle(&part(&query, "bundle"))?))) {
        Some((listing, bundle)) if !bundle.inline => api.bundles.fetch(&listing.source, &bundle.image).await,
        _ => None,
    };
    let answer = || {
        found.and_then(|(listing, package)| match part(&path, "part").as_str() {
            "" => Some(
                Reply(
                    Ask::new(&path, &Parameters::new(), &headers)
                        .ok()?
                        .shape(listing.manifest(package, &part(&path, "namespace"))?),
                )
                .into_response(),
            ),
            "icon" => Some(icon(
                listing,
                package,
                headers.contains_key("if-none-match") && query.contains_key("resourceVersion"),
            )),
            "graph" => Some(Reply(listing.graph(package, &part(&query, "bundle"), pulled.as_ref())).into_response()),
            _ => None,
        })
    };
    block_in_place(answer)
        .unwrap_or_else(|| status(StatusCode::NOT_FOUND, format!("packagemanifests.{GROUP} {name:?} not found")))
}

pub(super) fn routes(catalogs: Arc<Catalogs>, bundles: Arc<crate::content::Bundles>, watchable: bool) -> Router {
    let (changed, changes) = tokio::sync::watch::channel(());
    catalogs.on_change(move |_| changed.send_replace(()));
    let (all, own) = (
        format!("/apis/{GROUP}/v1/packagemanifests"),
        format!("/apis/{GROUP}/v1/namespaces/{{namespace}}/packagemanifests"),
    );
    let router = Router::new().route(&all, get(list)).route(&own, get(list));
    let router =
        router.route(&format!("{own}/{{name}}"), get(one)).route(&format!("{own}/{{name}}/{{part}}"), get(one));
    router.with_state(Api { catalogs, bundles, changes, watchable }).merge(discovery::routes(watchable))
}
