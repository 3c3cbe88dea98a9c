//! Whether the API server serves an API. Discovery cannot be watched, so an API that it lacks is polled for.

use std::{collections::HashSet, sync::Arc, time::Duration};

use olm_api::{Gvk, Json, builtin::ApiService, csv::Definition, kind};
use olm_runtime::{Client, Store, client::escape};
use parking_lot::Mutex;
use serde_json::Value;

use super::recheck::Recheck;
use crate::cluster::Stores;

/// An aggregated API whose server hangs must not hold a worker.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Discovery {
    client: Client,
    api_services: Arc<Store<ApiService>>,
    /// The APIs that were found. They are forgotten when a CRD is deleted, or an APIService changes or is deleted.
    found: Arc<Mutex<HashSet<Gvk>>>,
}

impl Discovery {
    pub(super) fn new(client: Client, stores: &Stores) -> Self {
        let discovery = Self { client, api_services: stores.api_services(), found: Arc::default() };

        let found = discovery.found.clone();
        stores.crds().on_change(move |change| {
            if change.new.is_none() {
                found.lock().clear();
            }
        });

        let found = discovery.found.clone();
        discovery.api_services.on_change(move |change| {
            if change.old.is_some() {
                found.lock().clear();
            }
        });

        discovery
    }

    /// Whether an aggregated API has an available APIService, and discovery lists it.
    pub(super) async fn is_available(&self, api: &Definition, recheck: &mut Recheck) -> bool {
        let api_service = self.api_services.find("", &api.api_service_name());

        api_service.is_some_and(|api_service| api_service.is_available()) && self.lists(&api.gvk(), recheck).await
    }

    pub(super) async fn lists(&self, api: &Gvk, recheck: &mut Recheck) -> bool {
        if self.found.lock().contains(api) {
            return true;
        }

        let is_listed = self.ask(api).await;
        if is_listed {
            self.found.lock().insert(api.clone());
        } else {
            recheck.with_backoff();
        }
        is_listed
    }

    async fn ask(&self, api: &Gvk) -> bool {
        let api_version = kind::api_version(&escape(&api.group), &escape(&api.version));
        let path = kind::discovery_path(&api_version);

        match tokio::time::timeout(TIMEOUT, self.client.get_path::<Value>(&path)).await {
            Ok(Ok(listing)) => listing.list("/resources").iter().any(|resource| resource["kind"] == *api.kind),
            _ => false,
        }
    }
}
