//! Reads a catalog's content once, from its image, its pod, its address or its ConfigMap.
//!
//! Each reader returns the content, and notes in the [`State`] whatever else it has learnt, even if it fails.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use olm_api::{CatalogSource, Key, Meta, StringMap, builtin::Pod, json, kind};
use olm_catalog::legacy;
use olm_registry::{Demand, Error, Fault, Loaded, Reference, Result, grpc, work};
use serde_json::Value;

use super::{CATALOG_LABEL, Catalogs, Origin, State, spec::catalog_folder};
use crate::{
    content::{
        access::PodUse,
        unpacker::{Payload, Unpacker, unpacks},
    },
    pod,
};

/// How often an unpack pod that is on its way is looked at, though it has not changed.
const POD_RECHECK: Duration = Duration::from_secs(30);

/// Whether a catalog's credentials include a login for its image's registry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Login {
    Offered,
    Absent,
}

impl Catalogs {
    pub(super) async fn read(&self, source: &CatalogSource, state: &mut State) -> Result<Loaded> {
        // What the policy rejects outright costs no request, however often it is tried.
        let demand = self.demand_of(source)?;

        let mut loaded = self.read_origin(source, state).await?;
        if demand == Demand::Nothing {
            loaded.verification = self.access.images.verifier.not_required();
        }
        Ok(loaded)
    }

    async fn read_origin(&self, source: &CatalogSource, state: &mut State) -> Result<Loaded> {
        let origin = Origin::of(source).map_err(|invalid| Fault::Invalid.because(invalid))?;

        match origin {
            Origin::Image(image) => {
                let reference = image.parse()?;
                let outcome = if source.metadata.namespace.is_empty() {
                    self.read_cluster_image(source, &reference, state).await
                } else {
                    self.read_image(source, &reference, state).await
                };
                outcome.map_err(|error| error.within(image))
            }
            Origin::ConfigMap(name) => {
                let key = Key::new(&source.metadata.namespace, name);
                self.read_config_map(&key, state).await.map_err(|error| error.within(format!("ConfigMap {name}")))
            }
            Origin::Address(address) => {
                // With an image as well, the address may lead to the catalog's own pod.
                state.wants_pod = source.spec.image.as_deref().is_some_and(|image| self.access.may_run(image));
                self.read_address(source, address).await.map_err(|error| error.within(address))
            }
        }
    }

    /// Pulls the image, unless a pod of it serves. If the pull fails, it may ask for such a pod.
    async fn read_image(&self, source: &CatalogSource, image: &Reference, state: &mut State) -> Result<Loaded> {
        let pod_use = self.access.pod_use(image);

        if pod_use == PodUse::Always {
            state.wants_pod = true;
        }
        if state.wants_pod
            && let Some(outcome) = self.read_pod(source, state).await
        {
            return outcome;
        }
        if pod_use == PodUse::Always {
            return Err(Fault::Unreachable.because("its pod is not ready"));
        }

        let error = match self.pull(source, image, state).await? {
            Pull::Loaded(loaded) => return Ok(loaded),
            Pull::Failed { error, login } => {
                consider_pod(state, pod_use, &error, login);
                error
            }
        };

        if state.wants_pod
            && let Some(outcome) = self.read_pod(source, state).await
        {
            return outcome;
        }
        Err(error)
    }

    /// Pulls a ClusterCatalog's image. A pod reads it only if it is on the node's `localhost`, and goes afterwards.
    async fn read_cluster_image(&self, source: &CatalogSource, image: &Reference, state: &mut State) -> Result<Loaded> {
        match self.pull(source, image, state).await? {
            Pull::Loaded(loaded) => return Ok(loaded),
            Pull::Failed { error, .. } if error.fault != Fault::LeftToNode => return Err(error),
            Pull::Failed { .. } => {}
        }

        let unpacker = Unpacker::new(&self.access, source, image, Payload::Catalog).await?;
        let loaded = loop {
            match unpacker.read(&self.access, source).await {
                Err(error) if error.fault == Fault::LeftToNode => unpacker.wait_for_change(POD_RECHECK).await,
                // A pod that has a problem stays, as its node goes on trying.
                outcome => break outcome?,
            }
        };
        unpacker.delete_pod(&self.access).await;

        state.needs_login = !source.spec.secrets.is_empty();
        Ok(loaded)
    }

    /// Pulls the image in this process. If that fails and nothing is loaded, the last good copy on disk is put into
    /// the state. The outer error is for pull secrets that cannot be used, which a pod would not mend.
    async fn pull(&self, source: &CatalogSource, image: &Reference, state: &mut State) -> Result<Pull> {
        let images = &self.access.images;
        let folder = catalog_folder(source);
        let logins = self.access.logins(source, image).await?;
        let credentials = &logins.credentials;
        let login = if images.has_login(image, credentials) { Login::Offered } else { Login::Absent };

        let error = match images.catalog(image, folder, credentials, state.loaded.as_ref()).await {
            Ok(loaded) => {
                state.needs_login = self.needs_login(image, &loaded, login, state).await;
                state.wants_pod = false;
                state.pod = None;
                return Ok(Pull::Loaded(loaded));
            }
            Err(error) => self.access.refuse_if_no_pod(image, logins.explain(error)),
        };

        if state.loaded.is_none()
            && let Some(last_good) = images.last_good(image, folder, credentials).await
        {
            state.loaded = Some(last_good.loaded);
            state.read_at = last_good.read_at.try_into().ok();
            state.needs_login = login == Login::Offered;
        }
        Ok(Pull::Failed { error, login })
    }

    /// Whether content that has just been pulled took a login to get.
    ///
    /// A login that fits the registry may not be needed for this image, so the registry is asked without one. That is
    /// done for new content, and again after a failure, since an outage leaves the answer unknown.
    async fn needs_login(&self, image: &Reference, loaded: &Loaded, login: Login, before: &State) -> bool {
        let is_new = before.digest() != Some(&loaded.digest);
        let may_need_login = if is_new { login == Login::Offered } else { before.needs_login };

        if may_need_login && (is_new || before.failure.is_some()) {
            return !self.access.images.is_public(&image.pinned(&loaded.digest)).await;
        }
        may_need_login
    }

    /// The content of the catalog's pod. `None` if it has no ready one.
    async fn read_pod(&self, source: &CatalogSource, state: &mut State) -> Option<Result<Loaded>> {
        self.pods.wait_synced().await;
        let serving = self.serving_pod(&source.metadata.key())?;
        state.needs_login |= serving.is_private;

        // A pod's image never changes.
        if state.pod.as_ref() == Some(&serving.uid) {
            return state.loaded.clone().map(Ok);
        }

        let images = &self.access.images;
        match grpc::load(&serving.address, images.allowed(), images.store.scratch()).await {
            Ok(loaded) => {
                state.pod = Some(serving.uid);
                Some(Ok(loaded))
            }
            Err(error) => Some(Err(error.within("its pod"))),
        }
    }

    /// A pod of an earlier spec does not count, as it may run another image.
    fn serving_pod(&self, catalog: &Key) -> Option<ServingPod> {
        // New settings for the pod do not restart the task, so they are taken from the object as that is now.
        let source = self.sources.get(catalog)?;
        let template = pod::Template::of(&source, &self.access.self_image);

        for pod in self.pods.within(&source.metadata.namespace) {
            // The label is empty on a pod that only polls for a new image, and on one that unpacks a bundle.
            let serves = pod.metadata.is_owned_by(&source.metadata) && !pod.metadata.label(CATALOG_LABEL).is_empty();

            if serves
                && template.has_made(&pod)
                && let Some(address) = pod::address(&pod)
            {
                return Some(ServingPod { uid: pod.metadata.uid.clone(), address, is_private: pod::is_private(&pod) });
            }
        }
        None
    }

    /// Only the daemon can reach the pods of a private catalog, so it must not read one for another namespace.
    async fn read_address(&self, source: &CatalogSource, address: &str) -> Result<Loaded> {
        let sockets = grpc::resolve(address, self.access.images.allowed()).await?;
        self.pods.wait_synced().await;
        self.sources.wait_synced().await;

        for pod in self.pods.all() {
            let is_foreign = pod.metadata.namespace != source.metadata.namespace;

            if is_foreign && is_at_any(&pod, &sockets) && self.is_private(&pod) {
                return Err(Fault::Refused.because("it is a pod of another namespace's private catalog"));
            }
        }

        grpc::load_from(&sockets, self.access.images.store.scratch()).await
    }

    /// Whether a pod belongs to a catalog that needed a login, or that may turn out to.
    fn is_private(&self, pod: &Pod) -> bool {
        // An unpack pod is for the daemon alone, whatever its catalog.
        if pod::is_private(pod) || unpacks(pod) {
            return true;
        }

        for key in pod.metadata.owners(&kind::CATALOG_SOURCE) {
            if let Some(source) = self.sources.get(&key) {
                let state = self.state(&key);

                if state.is_loading() || state.hides_pods_of(&source) {
                    return true;
                }
            }
        }
        false
    }

    async fn read_config_map(&self, key: &Key, state: &mut State) -> Result<Loaded> {
        let reply = self.access.client.get::<Value>(&kind::CONFIG_MAP, key).await;
        let Some(config_map) = reply.map_err(|error| Fault::Unreachable.because(error))? else {
            // A ConfigMap that was deleted is no outage, so its last good copy does not go on serving.
            *state = State::default();
            return Err(Fault::Denied.because("it is not found"));
        };

        let Meta { name, namespace, uid, resource_version, .. } = Meta::of(&config_map);
        state.config_map = Some(Meta { name, namespace, uid, resource_version, ..Meta::default() });

        let digest = olm_registry::digest(config_map["data"].to_string());
        if let Some(loaded) = &state.loaded
            && loaded.digest == digest
        {
            return Ok(loaded.clone());
        }

        let data: StringMap = json::decode(&config_map["data"]).unwrap_or_default();
        let scratch = self.access.images.store.scratch().to_owned();
        let catalog = work::run(work::Size::Small, move || Ok(legacy::load_config_map(&data, &scratch)?)).await?;

        Ok(Loaded { digest, catalog: catalog.into(), verification: None })
    }
}

/// How a pull by this process ended.
enum Pull {
    Loaded(Loaded),
    Failed { error: Error, login: Login },
}

struct ServingPod {
    uid: String,
    address: String,
    is_private: bool,
}

/// Decides, after a failed pull, whether a pod should try instead, and whether its content would be private.
fn consider_pod(state: &mut State, pod_use: PodUse, error: &Error, login: Login) {
    // A copy that this process pulled goes on serving through an outage, unless the image is now one that it cannot read.
    let is_unreadable = matches!(error.fault, Fault::Opaque | Fault::LeftToNode);
    let is_needed = state.loaded.is_none() || state.pod.is_some() || is_unreadable;
    state.wants_pod = pod_use == PodUse::Fallback && error.suits_a_pod() && is_needed;

    if state.wants_pod {
        let holds_private_copy = state.needs_login && state.loaded.is_some();

        // What the registry denies this process, a node can only get with a login of its own.
        state.needs_login = holds_private_copy || login == Login::Offered || error.fault == Fault::Denied;
    }
}

/// Whether a pod has the IP address of one of these sockets.
fn is_at_any(pod: &Pod, sockets: &[SocketAddr]) -> bool {
    let mut addresses = pod.status.pod_ips.iter().filter_map(|entry| entry.ip.parse::<IpAddr>().ok());
    addresses.any(|address| sockets.iter().any(|socket| socket.ip().to_canonical() == address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_tries_what_this_process_cannot_pull() {
        let cases = [
            // The use of pods, the fault and the login; then whether a pod is wanted, and whether it is private.
            (PodUse::Fallback, Fault::Opaque, Login::Absent, true, false),
            (PodUse::Fallback, Fault::Opaque, Login::Offered, true, true),
            (PodUse::Fallback, Fault::Denied, Login::Absent, true, true),
            (PodUse::Fallback, Fault::LeftToNode, Login::Absent, true, false),
            (PodUse::Fallback, Fault::Invalid, Login::Absent, false, false),
            (PodUse::Never, Fault::Denied, Login::Absent, false, false),
        ];

        for (index, (pod_use, fault, login, wants_pod, needs_login)) in cases.into_iter().enumerate() {
            let mut state = State::default();
            consider_pod(&mut state, pod_use, &fault.because("the pull failed"), login);

            assert_eq!(state.wants_pod, wants_pod, "case {index}");
            assert_eq!(state.needs_login, needs_login, "case {index}");
        }
    }
}
