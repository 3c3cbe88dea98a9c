//! Keeps every CatalogSource loaded, on every replica. Each has a task of its own, so none can hold up another.

use olm_api::ClusterCatalog;
use std::collections::HashMap;
use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use olm_api::{
    CatalogSource, Key, Meta, StringMap,
    builtin::{Partial, Pod},
    json, kind,
};
use olm_registry::{Error, Fault, Loaded, Reference, Result, grpc, work};
use olm_runtime::{GoDuration, Store, Watch};
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{Access, Pods, backoff, rest_after};
use crate::{metrics, pod};

pub const CATALOG_LABEL: &str = "olm.catalogSource";
/// A server does not say when its content changes.
const ADDRESS_POLL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin<'a> {
    Image(&'a str),
    Address(&'a str),
    ConfigMap(&'a str),
}

impl<'a> Origin<'a> {
    pub fn of(source: &'a CatalogSource) -> Result<Self, String> {
        let spec = &source.spec;
        match spec.source_type.as_str() {
            "grpc" if !spec.address.is_empty() => Ok(Self::Address(&spec.address)),
            "grpc" if !spec.image.is_empty() => Ok(Self::Image(&spec.image)),
            "grpc" => Err("image and address unset: at least one must be set for sourcetype: grpc".into()),
            "configmap" | "internal" if !spec.config_map.is_empty() => Ok(Self::ConfigMap(&spec.config_map)),
            kind @ ("configmap" | "internal") => {
                Err(format!("configmap name unset: must be set for sourcetype: {kind}"))
            }
            other => Err(format!("unknown sourcetype: {other}; use grpc or configmap")),
        }
    }
}

/// How often to look for new content, and what is wrong with the stated interval.
pub fn poll_interval(source: &CatalogSource) -> Option<(Duration, Option<String>)> {
    let stated = &source.spec.update_strategy.as_ref()?.registry_poll.as_ref()?.interval;
    Some(match stated.parse::<GoDuration>() {
        Ok(interval) => (interval.0.max(Duration::from_secs(1)), None),
        Err(cause) => (
            Duration::from_secs(900),
            Some(format!("error parsing spec.updateStrategy.registryPoll.interval; using 15m: {cause}")),
        ),
    })
}

pub fn left_out(loaded: &Loaded) -> Option<String> {
    let problems = &loaded.catalog.problems;
    let shown: Vec<_> = problems.iter().take(3).map(|problem| format!("{:.500}", problem.to_string())).collect();
    (!problems.is_empty())
        .then(|| format!("{} part(s) of the catalog are left out: {}", problems.len(), shown.join("; ")))
}

fn extract_folder(source: &CatalogSource) -> &str {
    source.spec.grpc_pod_config.as_ref().and_then(|it| it.extract_content.as_ref()).map_or("", |it| &it.catalog_dir)
}

/// With neither content nor a failure, the first reading is still under way.
#[derive(Clone, Default)]
pub struct State {
    /// With a failure, this is the last good copy.
    pub loaded: Option<Loaded>,
    pub failure: Option<Error>,
    pub read_at: Option<Timestamp>,
    pub wants_pod: bool,
    /// Whether the content took a login to get, so that not everyone may be given it.
    pub needs_login: bool,
    /// The UID of the pod that the content came from.
    pub pod: Option<String>,
    pub config_map: Option<Meta>,
    /// Whether this process knew the catalog with another spec, so that its stored status is out of date.
    pub respecified: bool,
}

impl State {
    pub fn is_loading(&self) -> bool {
        self.loaded.is_none() && self.failure.is_none()
    }

    /// Whether the pods of this state's catalog are for the daemon alone. A pod is given the catalog's secrets, and
    /// nothing tells whether it used them.
    pub fn hides_pods_of(&self, source: &CatalogSource) -> bool {
        self.needs_login || !source.spec.secrets.is_empty()
    }

    pub fn digest(&self) -> Option<&str> {
        self.loaded.as_ref().map(|loaded| loaded.digest.as_str())
    }
}

struct Slot {
    inputs: Value,
    state: Arc<State>,
    wake: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

type Listener = Box<dyn Fn(&Key) + Send + Sync>;

pub struct Catalogs {
    pub sources: Arc<Store<CatalogSource>>,
    pub pods: Arc<Store<Pod>>,
    access: Arc<Access>,
    /// What stands for each ClusterCatalog, under a key with no namespace.
    stand_ins: RwLock<HashMap<Key, Arc<CatalogSource>>>,
    slots: Mutex<BTreeMap<Key, Slot>>,
    listeners: RwLock<Vec<Listener>>,
}

/// The parts of a CatalogSource that decide its content.
fn inputs(source: &CatalogSource) -> Value {
    let it = &source.spec;
    json!([
        source.metadata.uid,
        it.source_type,
        it.image,
        it.address,
        it.config_map,
        it.secrets,
        extract_folder(source)
    ])
}

impl Catalogs {
    pub fn start(access: Arc<Access>) -> Arc<Self> {
        let (sources, pods) = (
            access.cache.store(Watch::all(kind::CATALOG_SOURCE)),
            access.cache.store(Watch::labelled(kind::POD, CATALOG_LABEL)),
        );
        let catalogs = Arc::new(Self {
            sources,
            pods,
            access,
            stand_ins: RwLock::default(),
            slots: Mutex::default(),
            listeners: RwLock::default(),
        });
        let this = catalogs.clone();
        catalogs.sources.on_change(move |change| {
            let Some(source) = change.new.or(change.old) else { return };
            let repoll = change.old.is_some_and(|old| old.spec.update_strategy != source.spec.update_strategy);
            this.track(&source.metadata.key(), repoll);
        });
        let this = catalogs.clone();
        catalogs.pods.on_change(move |change| {
            let owners = change
                .new
                .filter(|it| pod::address(it).is_some() && !super::unpacks(it))
                .into_iter()
                .flat_map(|it| it.metadata.owners(&kind::CATALOG_SOURCE));
            owners.for_each(|key| this.track(&key, true));
        });
        catalogs
    }

    /// Loads ClusterCatalogs too, while `active` holds.
    pub fn include(
        self: Arc<Self>,
        store: Arc<Store<ClusterCatalog>>,
        mut active: tokio::sync::watch::Receiver<bool>,
    ) -> Arc<Store<ClusterCatalog>> {
        let (objects, is_active) = (store.clone(), active.clone());
        let follow = Arc::new(move |key: Key| {
            let mut all = self.stand_ins.write();
            let new = objects
                .get(&key)
                .filter(|it| it.is_available() && *is_active.borrow())
                .map(|it| Arc::new(it.as_source()));
            let is_changed = all.remove(&key) != new;
            all.extend(new.map(|it| (key.clone(), it)));
            drop(all);
            is_changed.then(|| self.track(&key, true));
        });
        let (objects, on_switch) = (store.clone(), follow.clone());
        store.on_change(move |change| change.new.or(change.old).into_iter().for_each(|it| follow(it.metadata.key())));
        tokio::spawn(async move {
            while active.changed().await.is_ok() {
                objects.keys().into_iter().for_each(&*on_switch);
            }
        });
        store
    }

    /// A CatalogSource, or what stands for a ClusterCatalog.
    pub fn source(&self, key: &Key) -> Option<Arc<CatalogSource>> {
        self.sources.get(key).or_else(|| self.stand_ins.read().get(key).cloned())
    }

    pub fn state(&self, key: &Key) -> Arc<State> {
        self.slots.lock().get(key).map(|slot| slot.state.clone()).unwrap_or_default()
    }

    pub fn is_global(&self, key: &Key) -> bool {
        key.namespace == self.access.common.catalog_namespace
    }

    /// The catalogs that a namespace can use, its own first.
    pub fn visible(&self, namespace: &str) -> Vec<Arc<CatalogSource>> {
        let global = Some(&self.access.common.catalog_namespace).filter(|global| *global != namespace);
        self.sources
            .within(namespace)
            .into_iter()
            .chain(global.into_iter().flat_map(|it| self.sources.within(it)))
            .collect()
    }

    /// Calls `listener` when a catalog's object or state changes.
    pub fn on_change(&self, listener: impl Fn(&Key) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    fn notify(&self, key: &Key) {
        self.listeners.read().iter().for_each(|listener| listener(key));
    }

    /// Starts, restarts, wakes or stops a catalog's task.
    fn track(self: &Arc<Self>, key: &Key, wake: bool) {
        let mut slots = self.slots.lock();
        match (self.source(key), slots.get(key)) {
            (None, _) => {
                slots.remove(key);
                metrics::SNAPSHOTS.remove(&[&key.namespace, &key.name]);
            }
            (Some(source), Some(slot)) if slot.inputs == inputs(&source) => {
                if wake {
                    slot.wake.notify_one();
                }
            }
            (Some(source), old) => {
                let (wake, state) =
                    (Arc::new(Notify::new()), Arc::new(State { respecified: old.is_some(), ..State::default() }));
                let task = tokio::spawn(self.clone().follow(source.clone(), wake.clone()));
                slots.insert(
                    key.clone(),
                    Slot { inputs: inputs(&source), state, wake, _task: AbortOnDropHandle::new(task) },
                );
            }
        }
        drop(slots);
        self.notify(key);
    }

    async fn follow(self: Arc<Self>, source: Arc<CatalogSource>, wake: Arc<Notify>) {
        let (key, origin) = (source.metadata.key(), Origin::of(&source));
        let _config_map = if let Ok(Origin::ConfigMap(name)) = origin {
            let (store, wake) = (
                self.access.cache.store::<Partial>(Watch::one(kind::CONFIG_MAP, Key::new(&key.namespace, name))),
                Arc::downgrade(&wake),
            );
            store.on_change(move |_| wake.upgrade().iter().for_each(|wake| wake.notify_one()));
            Some(store)
        } else {
            None
        };
        let (mut state, mut failures) = (State::default(), 0);
        loop {
            let before = state.digest().map(String::from);
            let started = Instant::now();
            match work::on_behalf_of(self.access.owner(&key), self.read(&source, &mut state)).await {
                Ok(loaded) => {
                    // What was resolved against a catalog is remembered for as long as that very copy serves.
                    let loaded = state.loaded.take().filter(|known| known.digest == loaded.digest).unwrap_or(loaded);
                    (state.loaded, state.failure, state.read_at, failures) =
                        (Some(loaded), None, Some(Timestamp::now()), 0)
                }
                Err(error) => (state.failure, failures) = (Some(error), failures + 1),
            }
            if let Some(slot) = self.slots.lock().get_mut(&key).filter(|slot| Arc::ptr_eq(&slot.wake, &wake)) {
                metrics::SNAPSHOTS.add(&[&key.namespace, &key.name], u64::from(state.digest() != before.as_deref()));
                slot.state = state.clone().into();
            }
            self.notify(&key);
            let stated = self.source(&key).and_then(|source| poll_interval(&source)).map(|(interval, _)| interval);
            let poll =
                stated.or(matches!(origin, Ok(Origin::Address(_))).then_some(ADDRESS_POLL)).unwrap_or(Duration::MAX);
            // Broken content is parsed again at each attempt, which costs more than a failed request.
            let limit =
                state.failure.as_ref().map(|it| Duration::from_secs(if it.fault == Fault::Invalid { 300 } else { 60 }));
            let pause = limit.map_or(poll, |limit| backoff(failures, limit.min(poll)));
            let rest = state.failure.as_ref().map(|failure| rest_after(failure.fault, started.elapsed()));
            let _ = tokio::time::timeout(pause.max(rest.unwrap_or_default()), wake.notified()).await;
        }
    }

    async fn read(&self, source: &CatalogSource, state: &mut State) -> Result<Loaded> {
        match Origin::of(source).map_err(|cause| Fault::Invalid.because(cause))? {
            Origin::Image(image) => {
                self.read_image(source, &image.parse()?, state).await.map_err(|error| error.within(image))
            }
            Origin::ConfigMap(name) => {
                let outcome = self.read_config_map(&Key::new(&source.metadata.namespace, name), state).await;
                outcome.map_err(|error| error.within(format!("ConfigMap {name}")))
            }
            Origin::Address(address) => {
                state.wants_pod = !source.spec.image.is_empty() && self.access.pods != Pods::Never;
                self.read_address(source, address).await.map_err(|error| error.within(address))
            }
        }
    }

    /// Whether a pod belongs to a catalog that needed a login, or that may turn out to.
    fn is_private(&self, pod: &Pod) -> bool {
        pod.metadata.owners(&kind::CATALOG_SOURCE).iter().filter_map(|key| self.sources.get(key)).any(|owner| {
            let state = self.state(&owner.metadata.key());
            state.is_loading() || state.hides_pods_of(&owner)
        })
    }

    /// Only the daemon can reach the pods of a private catalog, so it must not read one for another namespace.
    async fn read_address(&self, source: &CatalogSource, address: &str) -> Result<Loaded> {
        let sockets = grpc::resolve(address, self.access.images.allowed()).await?;
        self.pods.wait_synced().await;
        self.sources.wait_synced().await;

        for pod in self.pods.all() {
            let mut addresses = pod.status.pod_ips.iter().filter_map(|entry| entry.ip.parse::<IpAddr>().ok());
            let is_named = addresses.any(|own| sockets.iter().any(|socket| socket.ip().to_canonical() == own));
            if is_named && pod.metadata.namespace != source.metadata.namespace && self.is_private(&pod) {
                return Err(Fault::Refused.because("it is a pod of another namespace's private catalog"));
            }
        }
        grpc::load_from(&sockets, self.access.images.store.scratch()).await
    }

    async fn read_server(&self, address: &str) -> Result<Loaded> {
        grpc::load(address, self.access.images.allowed(), self.access.images.store.scratch()).await
    }

    async fn read_config_map(&self, key: &Key, state: &mut State) -> Result<Loaded> {
        let found = self
            .access
            .client
            .get::<Value>(&kind::CONFIG_MAP, key)
            .await
            .map_err(|error| Fault::Unreachable.because(error))?;
        let Some(found) = found else {
            *state = State::default();
            return Err(Fault::Denied.because("it is not found"));
        };
        let (digest, scratch) =
            (olm_registry::digest(found["data"].to_string()), self.access.images.store.scratch().to_owned());
        let Meta { name, namespace, uid, resource_version, .. } = olm_api::Meta::of(&found);
        state.config_map = Some(Meta { name, namespace, uid, resource_version, ..Meta::default() });
        if let Some(same) = state.loaded.clone().filter(|loaded| loaded.digest == digest) {
            return Ok(same);
        }
        let data: StringMap = json::decode(&found["data"]).unwrap_or_default();
        let catalog =
            work::run(work::Size::Small, move || Ok(olm_catalog::legacy::load_config_map(&data, &scratch)?)).await?;
        Ok(Loaded { digest, catalog: catalog.into() })
    }

    /// The content of the catalog's pod, if it has a ready one.
    async fn read_pod(&self, source: &CatalogSource, state: &mut State) -> Option<Result<Loaded>> {
        self.pods.wait_synced().await;
        let mut pods = self.pods.within(&source.metadata.namespace);
        pods.retain(|it| it.metadata.is_owned_by(&source.metadata) && !it.metadata.label(CATALOG_LABEL).is_empty());
        let (uid, address) = pods.iter().find_map(|it| Some((it.metadata.uid.clone(), pod::address(it)?)))?;
        if state.pod.as_ref() == Some(&uid) {
            return state.loaded.clone().map(Ok);
        }
        Some(
            self.read_server(&address)
                .await
                .inspect(|_| state.pod = Some(uid))
                .map_err(|error| error.within("its pod")),
        )
    }

    async fn read_image(&self, source: &CatalogSource, image: &Reference, state: &mut State) -> Result<Loaded> {
        let (images, folder) = (&self.access.images, extract_folder(source));
        // A ClusterCatalog has no namespace to run a pod in.
        let pods = if source.metadata.namespace.is_empty() { Pods::Never } else { self.access.pods };
        state.wants_pod |= pods == Pods::Always;
        if state.wants_pod
            && let Some(outcome) = self.read_pod(source, state).await
        {
            return outcome;
        }
        if pods == Pods::Always {
            return Err(Fault::Unreachable.because("its pod is not ready"));
        }
        let credentials = self.access.credentials(source).await?;
        let has_login = images.has_login(image, &credentials);
        let error = match images.catalog(image, folder, &credentials, state.loaded.as_ref()).await {
            Ok(loaded) => {
                // A login that fits the registry may not be needed for this image. An outage leaves that unknown.
                let is_new = state.digest() != Some(&loaded.digest);
                if is_new {
                    state.needs_login = has_login;
                }
                if state.needs_login && (is_new || state.failure.is_some()) {
                    state.needs_login = !images.is_public(&image.pinned(&loaded.digest)).await;
                }
                (state.wants_pod, state.pod) = (false, None);
                return Ok(loaded);
            }
            Err(error) => error,
        };
        if state.loaded.is_none()
            && let Some(olm_registry::LastGood { loaded, read_at }) =
                images.last_good(image, folder, &credentials).await
        {
            (state.loaded, state.read_at) = (Some(loaded), read_at.try_into().ok());
            state.needs_login = has_login;
        }
        let needed = state.loaded.is_none() || state.pod.is_some() || error.fault == Fault::Opaque;
        state.wants_pod = pods == Pods::Fallback && error.suits_a_pod() && needed;
        if state.wants_pod {
            // What the registry denies this process, a node can only get with a login of its own.
            let holds_private_copy = state.needs_login && state.loaded.is_some();
            state.needs_login = holds_private_copy || has_login || error.fault == Fault::Denied;
        }
        if state.wants_pod { self.read_pod(source, state).await.unwrap_or(Err(error)) } else { Err(error) }
    }
}
