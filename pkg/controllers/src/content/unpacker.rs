//! Reads an image that only a node can pull, through a short-lived pod that serves its content over gRPC.
//!
//! That is done for bundles, and for the image of a ClusterCatalog. A CatalogSource has a lasting pod instead.

use std::{fmt::Display, net::IpAddr, sync::Arc, time::Duration};

use olm_api::{
    CatalogSource, Key, Meta, StringMap,
    builtin::{Pod, Whole},
    kind, labels,
    meta::OwnerRef,
};
use olm_registry::{Error, Fault, Loaded, Reference, Result, grpc};
use olm_render::hash;
use olm_runtime::{Store, Watch, client};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{
    Access, CATALOG_LABEL,
    network_policy::{self, Callers},
};
use crate::{apply, pod};

/// Marks such a pod. Its value is the pod's name, by which the pod's NetworkPolicy selects it.
const UNPACKS_LABEL: &str = "olm.operatorframework.io/unpacks";
/// A pod that a killed daemon left behind ends by itself after this time, and is then deleted.
const POD_DEADLINE_SECONDS: i64 = 600;

/// Whether one of a catalog's pods is such a short-lived one, and not the one that serves the catalog.
pub fn unpacks(pod: &Pod) -> bool {
    pod.metadata.labels.contains_key(UNPACKS_LABEL)
}

/// What an image holds.
#[derive(Clone, Copy)]
pub(super) enum Payload {
    /// It is served as a catalog that has nothing else.
    Bundle,
    Catalog,
}

impl Payload {
    fn serve_argument(self) -> &'static str {
        match self {
            Self::Bundle => "--bundle=/",
            // A pod cannot see the label that names the folder, so it is the one that `opm` and the client use.
            Self::Catalog => "--catalog=/configs",
        }
    }
}

/// The pod for one image of one catalog, and its NetworkPolicy of the same name.
///
/// The name follows from the image, the catalog and this replica's address, so no two replicas share a policy.
pub(super) struct Unpacker {
    key: Key,
    image: Reference,
    payload: Payload,
    own_address: IpAddr,
    /// Holds only this pod.
    pods: Arc<Store<Pod>>,
    /// Holds only this pod's policy.
    policies: Arc<Store<Whole>>,
    changed: Arc<Notify>,
}

impl Unpacker {
    /// Starts watching for the pod. [`Self::read`] creates it.
    pub async fn new(access: &Access, source: &CatalogSource, image: &Reference, payload: Payload) -> Result<Self> {
        let own_address = access.own_address().await.map_err(no_pod)?;
        let owner = owner(source).unwrap_or_default();

        let id = hash::sha256(&format!("{}/{image}/{own_address}", owner.uid));
        let key = Key::new(access.namespace_of(source), &format!("unpack-{id:.32}"));

        let changed = Arc::new(Notify::new());
        let pods = access.cache.store(Watch::one(kind::POD, key.clone()));
        pods.on_change({
            let changed = changed.clone();
            move |_| changed.notify_one()
        });
        let policies = access.cache.store(Watch::one(kind::NETWORK_POLICY, key.clone()));
        policies.on_change({
            let changed = changed.clone();
            move |_| changed.notify_one()
        });

        Ok(Self { key, image: image.clone(), payload, own_address, pods, policies, changed })
    }

    /// The content, with the digest of its image, if the pod is ready. Otherwise this does what is needed to get a
    /// ready one. While the pod is merely on its way, the error is [`Fault::LeftToNode`].
    pub async fn read(&self, access: &Access, source: &CatalogSource) -> Result<Loaded> {
        self.pods.wait_synced().await;

        if self.pods.get(&self.key).is_none() {
            apply::create_or_find(&access.client, &kind::POD, &self.manifest(access, source)).await.map_err(no_pod)?;
        }
        let Some(pod) = self.pods.get(&self.key).filter(|pod| !pod.metadata.is_deleting()) else {
            return Err(self.still_trying());
        };

        if pod.has_ended() {
            // The next attempt creates another, or tries this deletion again.
            let _ = access.client.delete(&kind::POD, &pod.metadata).await;
            return Err(failed(pod.startup_problem().unwrap_or_else(|| format!("pod {} has ended", self.key))));
        }

        let policy_outcome = self.keep_policy(access, &pod).await;

        // Without the policy, any pod could read the content that needed a login.
        if let Err(cause) = &policy_outcome
            && !source.spec.secrets.is_empty()
        {
            let _ = access.client.delete(&kind::POD, &pod.metadata).await;
            return Err(failed(format!("cannot write NetworkPolicy {}: {cause}", self.key)));
        }

        // Most namespaces let the daemon in without the policy, so public content is read all the same.
        match (self.load(access, &pod).await, policy_outcome) {
            (Err(error), Err(cause)) if error.fault == Fault::Unreachable => {
                Err(failed(format!("{error}; cannot write NetworkPolicy {}: {cause}", self.key)))
            }
            (outcome, _) => outcome,
        }
    }

    /// Returns when the pod or its policy changes, or after `limit`.
    pub async fn wait_for_change(&self, limit: Duration) {
        let _ = tokio::time::timeout(limit, self.changed.notified()).await;
    }

    pub async fn delete_pod(self, access: &Access) {
        // If this fails, the pod's deadline ends it.
        let _ = access.client.delete(&kind::POD, &olm_render::meta(self.key, StringMap::new())).await;
    }

    async fn load(&self, access: &Access, pod: &Pod) -> Result<Loaded> {
        let Some(address) = pod::address(pod) else {
            return Err(pod.startup_problem().map_or_else(|| self.still_trying(), failed));
        };
        let digest = if self.image.is_pinned() {
            self.image.target.as_str()
        } else {
            pod::image_digest(pod).ok_or_else(|| failed("the node does not report the image's digest"))?
        };

        let served = grpc::load(&address, access.images.allowed(), access.images.store.scratch()).await;
        let served = served.map_err(|error| error.within(format!("pod {}", self.key)))?;

        Ok(Loaded { digest: digest.into(), ..served })
    }

    /// The pod owns its policy, which therefore goes when the pod does.
    async fn keep_policy(&self, access: &Access, pod: &Pod) -> client::Result<()> {
        let owner_references = vec![pod.metadata.as_owner(&kind::POD)];
        let metadata = Meta { owner_references, ..olm_render::meta(self.key.clone(), labels::managed()) };

        let this_pod = network_policy::with_label(UNPACKS_LABEL, &self.key.name);
        let policy = network_policy::admitting(Callers::Daemon(self.own_address), this_pod, metadata);

        apply::ensure(&access.client, &self.policies, &policy).await
    }

    fn manifest(&self, access: &Access, source: &CatalogSource) -> Value {
        let mut server = pod::Server::new(source, &self.image.to_string());
        server.serve_as_data(&access.self_image, self.payload.serve_argument());
        server.spec.active_deadline_seconds = Some(POD_DEADLINE_SECONDS);
        pod::restrict(&mut server.spec, pod::CATALOG_USER);

        // The empty value keeps the pod out of the catalog's Service, while the watch of catalog pods still sees it.
        let mut labels = labels::managed();
        labels.insert(CATALOG_LABEL.into(), String::new());
        labels.insert(UNPACKS_LABEL.into(), self.key.name.clone());

        let owner_references = Vec::from_iter(owner(source));
        let metadata = Meta { owner_references, ..olm_render::meta(self.key.clone(), labels) };

        olm_render::object(&kind::POD, metadata, json!({"spec": server.to_json()}))
    }

    fn still_trying(&self) -> Error {
        Fault::LeftToNode.because(format!("pod {} is trying instead", self.key))
    }
}

/// The stored object behind a source: itself, or the ClusterCatalog that it stands for. A bundle that is in no catalog
/// has none.
pub(super) fn owner(source: &CatalogSource) -> Option<OwnerRef> {
    if source.metadata.uid.is_empty() {
        return source.metadata.owner_references.first().cloned();
    }
    Some(source.metadata.as_controller(&kind::CATALOG_SOURCE))
}

fn no_pod(cause: impl Display) -> Error {
    failed(format!("no pod can try instead: {cause}"))
}

fn failed(cause: impl Display) -> Error {
    Fault::Unreachable.because(cause)
}
