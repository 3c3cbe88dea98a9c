//! `watch` on PackageManifests. No history is kept, so a client that is behind is told to list again.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use axum::{http::StatusCode, response::Response};
use futures::{StreamExt, stream};
use olm_api::Json;
use olm_runtime::serving::status;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    GROUP,
    api::{Api, Ask, hash, streamed, version},
};

/// A digest of each manifest that the client has, by catalog namespace, catalog and package.
type Sent = BTreeMap<[String; 3], u64>;

fn event(kind: &str, ask: &Ask, mut manifest: Value, version: &str) -> String {
    *manifest.slot(&["metadata", "resourceVersion"]) = version.into();
    format!("{}\n", json!({"type": kind, "object": ask.shape(manifest)}))
}

/// Ends when the client has gone.
async fn follow(
    mut api: Api,
    ask: Ask,
    mut known: Option<String>,
    mut bookmark: bool,
    out: mpsc::Sender<String>,
) -> Option<()> {
    let (mut sent, mut at) = (Sent::new(), String::new());
    loop {
        let listings = api.listings(&ask.namespace).await;
        if at != version(&listings) {
            at = version(&listings);
            let (mut before, silent) = (std::mem::take(&mut sent), known.take().is_some_and(|known| known == at));
            for manifest in ask.manifests(listings) {
                let id = ["catalogSourceNamespace", "catalogSource", "packageName"]
                    .map(|key| manifest["status"][key].text("").to_owned());
                let (old, new) = (before.remove(&id), hash(manifest.to_string()));
                sent.insert(id, new);
                if !silent && old != Some(new) {
                    out.send(event(if old.is_some() { "MODIFIED" } else { "ADDED" }, &ask, manifest, &at))
                        .await
                        .ok()?;
                }
            }
            let stub = |metadata: Value, status: Value| json!({"kind": "PackageManifest", "apiVersion": format!("{GROUP}/v1"), "metadata": metadata, "status": status});
            for [home, catalog, name] in before.into_keys() {
                let metadata =
                    json!({"name": name, "namespace": if ask.namespace.is_empty() { &home } else { &ask.namespace }});
                let gone = stub(
                    metadata,
                    json!({"packageName": name, "catalogSource": catalog, "catalogSourceNamespace": home}),
                );
                out.send(event("DELETED", &ask, gone, &at)).await.ok()?;
            }
            if std::mem::take(&mut bookmark) {
                out.send(event(
                    "BOOKMARK",
                    &ask,
                    stub(json!({"annotations": {"k8s.io/initial-events-end": "true"}}), json!({})),
                    &at,
                ))
                .await
                .ok()?;
            }
        }
        tokio::select! {
            changed = api.changes.changed() => changed.ok()?,
            () = out.closed() => return None,
        }
    }
}

pub(super) async fn respond(api: Api, ask: Ask, query: &HashMap<String, String>) -> Response {
    let from_start = query.get("sendInitialEvents").is_some_and(|it| it == "true");
    let known = query.get("resourceVersion").filter(|it| !from_start && !matches!(it.as_str(), "" | "0")).cloned();
    if known.is_some() && known != Some(version(&api.listings(&ask.namespace).await)) {
        return status(StatusCode::GONE, "too old resource version");
    }
    let seconds = query.get("timeoutSeconds").and_then(|it| it.parse().ok()).filter(|it| *it > 0).unwrap_or(1800);
    let (out, mut events) = mpsc::channel(4);
    tokio::spawn(tokio::time::timeout(Duration::from_secs(seconds), follow(api, ask, known, from_start, out)));
    streamed(stream::poll_fn(move |context| events.poll_recv(context)).boxed())
}
