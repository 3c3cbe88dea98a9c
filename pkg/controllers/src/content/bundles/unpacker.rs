//! Reads a bundle that only a node can pull, through a pod that serves it over gRPC.

use std::{sync::Arc, time::Duration};

use olm_api::{CatalogSource, Key, Meta, StringMap, builtin::Pod, kind, labels};
use olm_registry::{Error, Fault, Reference, Result, grpc};
use olm_render::hash;
use olm_runtime::{Store, Watch};
use serde_json::{Value, json};
use tokio::{sync::Notify, task::block_in_place};

use super::Pulled;
use crate::{
    content::{Access, CATALOG_LABEL},
    pod,
};

/// Marks a pod that serves a bundle.
const UNPACKS_LABEL: &str = "olm.operatorframework.io/unpacks";
/// A pod that a killed daemon left behind ends by itself after this time, and the catalog controller then deletes it.
const POD_DEADLINE_SECONDS: i64 = 600;

/// Whether one of a catalog's pods serves a bundle, and not the catalog.
pub fn unpacks(pod: &Pod) -> bool {
    pod.metadata.labels.contains_key(UNPACKS_LABEL)
}

/// The pod for one bundle of one catalog. Its name follows from both, so a restarted daemon finds it again.
pub(super) struct Unpacker {
    key: Key,
    /// Holds only this pod.
    pods: Arc<Store<Pod>>,
    changed: Arc<Notify>,
}

impl Unpacker {
    /// Starts watching for the pod. [`Self::read`] creates it.
    pub fn new(access: &Access, source: &CatalogSource, image: &Reference) -> Self {
        let id = hash::sha256(&format!("{}/{image}", source.metadata.uid));
        let key = Key::new(&source.metadata.namespace, &format!("unpack-{id:.32}"));

        let changed = Arc::new(Notify::new());
        let pods = access.cache.store(Watch::one(kind::POD, key.clone()));
        pods.on_change({
            let changed = changed.clone();
            move |_| changed.notify_one()
        });

        Self { key, pods, changed }
    }

    /// The bundle, if the pod is ready. Otherwise this does what is needed to get a ready one, and says how that is going.
    pub async fn read(&self, access: &Access, source: &CatalogSource, image: &Reference) -> Result<Pulled> {
        self.pods.wait_synced().await;

        let Some(pod) = self.pods.get(&self.key) else {
            return match access.client.create(&kind::POD, &self.manifest(access, source, image)).await {
                Ok(_) => Err(self.still_trying()),
                Err(error) => Err(not_yet(format!("no pod can try instead: {error}"))),
            };
        };

        if pod.has_ended() {
            // The next attempt creates another, or tries this deletion again.
            let _ = access.client.delete(&kind::POD, &pod.metadata).await;
        }

        let Some(address) = pod::address(&pod) else {
            return Err(pod.startup_problem().map_or_else(|| self.still_trying(), not_yet));
        };
        let digest = if image.is_pinned() {
            image.target.as_str()
        } else {
            pod::image_digest(&pod).ok_or_else(|| not_yet("the node does not report the image's digest"))?
        };

        // The pod serves its bundle as a catalog that has nothing else.
        let catalog = grpc::load(&address, access.images.allowed(), access.images.store.scratch()).await?.catalog;
        let Some(bundle) = catalog.packages.values().flat_map(|package| &package.bundles).next() else {
            return Err(not_yet("its pod serves no bundle"));
        };

        let content = block_in_place(|| catalog.content(bundle))?;
        Ok(Pulled { digest: digest.into(), content })
    }

    /// Returns when the pod changes, or after `limit`.
    pub async fn wait_for_change(&self, limit: Duration) {
        let _ = tokio::time::timeout(limit, self.changed.notified()).await;
    }

    pub async fn delete_pod(self, access: &Access) {
        // If this fails, the pod's deadline ends it.
        let _ = access.client.delete(&kind::POD, &olm_render::meta(self.key, StringMap::new())).await;
    }

    fn manifest(&self, access: &Access, source: &CatalogSource, image: &Reference) -> Value {
        let mut server = pod::Server::new(source, &image.to_string());
        server.serve_as_data(&access.self_image, "--bundle=/");
        server.spec.active_deadline_seconds = Some(POD_DEADLINE_SECONDS);
        pod::restrict(&mut server.spec, pod::CATALOG_USER);

        // The empty value keeps the pod out of the catalog's Service, while the watch of catalog pods still sees it.
        let mut labels = labels::managed();
        labels.insert(CATALOG_LABEL.into(), String::new());
        labels.insert(UNPACKS_LABEL.into(), "true".into());

        let owner_references = vec![source.metadata.as_controller(&kind::CATALOG_SOURCE)];
        let metadata = Meta { owner_references, ..olm_render::meta(self.key.clone(), labels) };

        olm_render::object(&kind::POD, metadata, json!({"spec": server.to_json()}))
    }

    fn still_trying(&self) -> Error {
        not_yet(format!("pod {} is trying instead", self.key))
    }
}

fn not_yet(cause: impl std::fmt::Display) -> Error {
    Fault::Unreachable.because(cause)
}
