//! `watch` on PackageManifests. No history is kept, so a client that is behind is told to list again.
//!
//! Each watch remembers a digest of every manifest that its client has. When a catalog changes, it builds the manifests
//! anew and sends those that differ.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{Stream, stream};
use olm_api::Json;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::{
    API_VERSION, KIND,
    listing::{self, Listing},
    request::{Format, Parameters, Selection},
};
use crate::content::Catalogs;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);
/// How many events may wait for a slow client.
const BUFFERED_EVENTS: usize = 4;

/// The client asked to resume from a resource version that is not the current one.
pub struct Expired;

impl Expired {
    /// The only event of such a watch. client-go lists again after this event, but repeats a watch that was refused.
    pub fn event(&self) -> String {
        let status = json!({
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "code": 410,
            "reason": "Expired",
            "message": "too old resource version",
        });
        event_line(EventType::Error, &status)
    }
}

/// The client has hung up.
struct Disconnected;

#[derive(Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

fn event_line(event_type: EventType, object: &Value) -> String {
    format!("{}\n", json!({"type": event_type, "object": object}))
}

/// Two catalogs may have packages of one name, so the name alone does not tell manifests apart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PackageId {
    catalog_namespace: String,
    catalog: String,
    name: String,
}

impl PackageId {
    fn of(manifest: &Value) -> Self {
        Self {
            catalog_namespace: manifest.text("/status/catalogSourceNamespace").into(),
            catalog: manifest.text("/status/catalogSource").into(),
            name: manifest.text("/status/packageName").into(),
        }
    }
}

/// Starts a watch, and returns its events, one to a line.
pub async fn start(
    catalogs: Arc<Catalogs>,
    changes: watch::Receiver<()>,
    selection: Selection,
    format: Format,
    query: &Parameters,
) -> Result<impl Stream<Item = String> + use<>, Expired> {
    let wants_initial_events = query.get("sendInitialEvents") == Some("true");
    let resumes_from = match query.text("resourceVersion") {
        "" | "0" => None,
        _ if wants_initial_events => None,
        version => Some(version.to_owned()),
    };

    if let Some(version) = &resumes_from {
        let listings = listing::visible_from(&catalogs, &selection.namespace).await;
        if *version != listing::resource_version(&listings) {
            return Err(Expired);
        }
    }

    let timeout = match query.text("timeoutSeconds").parse() {
        Ok(0) | Err(_) => DEFAULT_TIMEOUT,
        Ok(seconds) => Duration::from_secs(seconds),
    };

    let (events, mut receiver) = mpsc::channel(BUFFERED_EVENTS);
    let watcher = Watcher {
        selection,
        format,
        events,
        resumes_from,
        owes_bookmark: wants_initial_events,
        version: String::new(),
        digests: BTreeMap::new(),
    };
    tokio::spawn(tokio::time::timeout(timeout, watcher.run(catalogs, changes)));

    Ok(stream::poll_fn(move |context| receiver.poll_recv(context)))
}

/// The state of one client's watch.
struct Watcher {
    selection: Selection,
    format: Format,
    events: mpsc::Sender<String>,
    /// The resource version that the client had listed, until the first pass has used it.
    resumes_from: Option<String>,
    /// Whether the client still waits for the bookmark that ends the initial events.
    owes_bookmark: bool,
    /// The resource version of the latest pass.
    version: String,
    /// A digest of each manifest that the client has.
    digests: BTreeMap<PackageId, u64>,
}

impl Watcher {
    /// Runs until the client has gone.
    async fn run(mut self, catalogs: Arc<Catalogs>, mut changes: watch::Receiver<()>) {
        loop {
            let listings = listing::visible_from(&catalogs, &self.selection.namespace).await;
            if self.catch_up(listings).await.is_err() {
                return;
            }

            tokio::select! {
                changed = changes.changed() => if changed.is_err() { return },
                () = self.events.closed() => return,
            }
        }
    }

    /// Sends the events that take the client from what it has to what these catalogs have.
    async fn catch_up(&mut self, listings: Vec<Listing>) -> Result<(), Disconnected> {
        let version = listing::resource_version(&listings);
        if version == self.version {
            return Ok(());
        }
        self.version = version;

        // A client that has listed this very version has these manifests, so only their digests are noted.
        let is_up_to_date = self.resumes_from.take().is_some_and(|listed| listed == self.version);
        let mut previous = std::mem::take(&mut self.digests);

        for manifest in self.selection.manifests(listings) {
            let id = PackageId::of(&manifest);
            let digest = listing::stable_hash(manifest.to_string());
            let previous_digest = previous.remove(&id);
            self.digests.insert(id, digest);

            if is_up_to_date || previous_digest == Some(digest) {
                continue;
            }
            let event_type = if previous_digest.is_some() { EventType::Modified } else { EventType::Added };
            self.send(event_type, manifest).await?;
        }

        for id in previous.into_keys() {
            self.send(EventType::Deleted, self.deleted_manifest(&id)).await?;
        }

        if self.owes_bookmark {
            self.owes_bookmark = false;
            let metadata = json!({"annotations": {"k8s.io/initial-events-end": "true"}});
            self.send(EventType::Bookmark, stub(metadata, json!({}))).await?;
        }
        Ok(())
    }

    /// The content of a deleted package is gone, so its last manifest only names it.
    fn deleted_manifest(&self, id: &PackageId) -> Value {
        let asked_about = &self.selection.namespace;
        let namespace = if asked_about.is_empty() { &id.catalog_namespace } else { asked_about };

        stub(
            json!({"name": id.name, "namespace": namespace}),
            json!({"packageName": id.name, "catalogSource": id.catalog, "catalogSourceNamespace": id.catalog_namespace}),
        )
    }

    async fn send(&self, event_type: EventType, mut manifest: Value) -> Result<(), Disconnected> {
        *manifest.slot(&["metadata", "resourceVersion"]) = self.version.as_str().into();
        let line = event_line(event_type, &self.format.single(manifest));

        self.events.send(line).await.map_err(|_| Disconnected)
    }
}

fn stub(metadata: Value, status: Value) -> Value {
    json!({"kind": KIND, "apiVersion": API_VERSION, "metadata": metadata, "status": status})
}
