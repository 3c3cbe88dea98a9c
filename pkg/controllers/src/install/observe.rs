//! Reads what the installer's decisions rest on. Nothing here writes.

use std::sync::Arc;

use anyhow::Result;
use olm_api::{Csv, Gvk, Key, Kind, Meta, Resource, kind, rbac::Rule};
use olm_policy::{
    access::{Actor, Via},
    census::{Census, named_csvs},
    fitness::Server,
};
use olm_runtime::{Client, Store};
use serde_json::Value;

use super::{Installer, ObjectId, Wanted};

impl Installer {
    /// The installs that may have to do with an object.
    pub(super) async fn census(&self, kind: &Kind, object: &Meta) -> Census {
        // Just after a start, an extension's objects would otherwise look as if their owner were gone.
        self.cached.extensions.wait_if_served().await;
        self.cached_census(kind, object)
    }

    /// As [`Self::census`], for a caller that has waited for the ClusterExtensions itself.
    pub(super) fn cached_census(&self, kind: &Kind, object: &Meta) -> Census {
        let cached = &self.cached;

        let mut csvs = cached.csvs.within(&self.claimant.namespace);
        csvs.extend(named_csvs(object).iter().filter_map(|key| cached.csvs.get(key)));

        let mut extensions = Vec::from_iter(cached.extensions.owner_of(object));
        if *kind == kind::CRD {
            csvs.extend(cached.csvs.using_api(&object.name));
            extensions = cached.extensions.all();
        }

        csvs.retain(|csv| !csv.is_copy());
        csvs.sort_by_key(|csv| csv.metadata.key());
        csvs.dedup_by(|first, second| Arc::ptr_eq(first, second));

        Census { csvs, extensions }
    }

    /// Whether the install may do something within a namespace, or across the cluster if that is empty.
    pub(super) fn may(&self, rule: Rule, namespace: &str) -> bool {
        match &self.account {
            Some(account) => self.cached.rbac.rights(&self.claimant.namespace, account, namespace).allow(&[rule]),
            None => true,
        }
    }

    /// Whether the cache holds every object of the kind, and none of this name.
    fn is_known_to_be_absent(&self, kind: &Kind, key: &Key) -> bool {
        let cached = &self.cached;
        let rbac = &cached.rbac;

        lacks(&cached.crds, kind, key)
            || lacks(&cached.api_services, kind, key)
            || lacks(&cached.accounts, kind, key)
            || lacks(&rbac.roles, kind, key)
            || lacks(&rbac.bindings, kind, key)
            || lacks(&rbac.cluster_roles, kind, key)
            || lacks(&rbac.cluster_bindings, kind, key)
    }

    pub(super) fn client_of(&self, actor: Actor) -> &Client {
        match actor {
            Actor::Daemon => &self.daemon,
            Actor::Account => &self.scoped,
        }
    }

    pub(super) fn reader(&self, kind: &Kind) -> &Client {
        self.client_of(Via::of(&self.claimant).reader(kind))
    }

    /// The object that has the wanted one's name. It is asked for once until it is written.
    ///
    /// An object that the install may not read counts as absent, since creating it then fails without harm.
    pub async fn read(&self, wanted: &Wanted) -> Result<Option<Value>> {
        let id = ObjectId::of(wanted);

        if let Some(known) = self.readings.lock().get(&id) {
            return Ok(known.clone());
        }
        if self.is_known_to_be_absent(&id.kind, &id.key) {
            return Ok(None);
        }

        let live = match self.reader(&id.kind).refresh(&id.kind, &id.key).await {
            Err(error) if error.is_forbidden() => None,
            other => other?,
        };
        self.readings.lock().insert(id, live.clone());
        Ok(live)
    }

    pub(super) fn forget_reading(&self, wanted: &Wanted) {
        self.readings.lock().remove(&ObjectId::of(wanted));
    }
}

/// Whether a store is of this kind, and has no object with this key.
fn lacks<T: Resource>(store: &Store<T>, kind: &Kind, key: &Key) -> bool {
    store.kind == *kind && store.get(key).is_none()
}

/// What a bundle's fitness depends on. `arriving` has the APIs that are being installed with it.
pub async fn server_for(client: &Client, csv: &Csv, arriving: &[Gvk]) -> Result<Server> {
    let mut missing_apis = Vec::new();

    for api in csv.spec.native_apis.iter().filter(|api| !arriving.contains(api)) {
        if client.discover(&kind::api_version(&api.group, &api.version), &api.kind).await?.is_none() {
            missing_apis.push(api.clone());
        }
    }

    Ok(Server { version: client.server_version().await?, missing_apis })
}
