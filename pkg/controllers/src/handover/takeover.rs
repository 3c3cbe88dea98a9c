//! Retires what only upstream OLM needed, each part once the daemon has taken its place.
//!
//! Catalog pods are the catalog controller's to delete, which it does when it has read their image.

use crate::cluster::{self, Cluster, keys};
use crate::wiring::Wiring;
use crate::{Shared, apply};
use anyhow::Result;
use olm_api::Conditions;
use olm_api::Key;
use olm_api::Meta;
use olm_api::StringMap;
use olm_api::builtin::Partial;
use olm_api::kind;
use olm_api::labels;
use olm_api::takeover::{API_SERVICE, RECORD};
use olm_api::{InstallPlan, installplan};
use olm_runtime::Controller;
use olm_runtime::Requeue;
use olm_runtime::Store;
use olm_runtime::manager::Setup;
use serde_json::json;
use std::sync::Arc;

olm_runtime::options! {
    struct Options("takeoverController", "Takeover controller") {
        /// The namespace of upstream's package server.
        "takeover-namespace" namespace: String = "olm".into(),
    }
}

const PACKAGE_SERVER: &str = "packageserver";

struct Own {
    package_server: Key,
    config_maps: Arc<Store<Partial>>,
}

type Context = cluster::Context<Own>;

/// Upstream unpacks each bundle into a ConfigMap named by a hash, which owns the Job and its RBAC.
fn is_unpacked(it: &Meta) -> bool {
    it.name.len() == 63
        && it.name.bytes().all(|c| c.is_ascii_hexdigit())
        && !it.owners(&kind::CATALOG_SOURCE).is_empty()
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let wiring = Wiring::new(shared, &setup);
    let (it, package_server) =
        (shared.cluster(), Key::new(&setup.settings.get::<Options>()?.namespace, PACKAGE_SERVER));
    let config_maps = wiring.stores().config_maps();
    let (own, maps) =
        (Own { package_server: package_server.clone(), config_maps: config_maps.clone() }, config_maps.clone());
    Ok(Context::controller(wiring, 1, own, reconcile)
        .watches(&it.csvs, |csv| Vec::from_iter((csv.metadata.name == PACKAGE_SERVER).then(|| csv.metadata.key())))
        .watches(&it.api_services, keys(shared, |it: &Cluster, _| it.csvs.indexed_keys(API_SERVICE)))
        .watches(&config_maps, |map| Vec::from_iter(is_unpacked(&map.metadata).then(|| map.metadata.key())))
        .watches_when(
            &it.plans,
            |old, new| old.status.phase != new.status.phase,
            move |_| maps.all().iter().filter(|it| is_unpacked(&it.metadata)).map(|it| it.metadata.key()).collect(),
        ))
}

/// Deleting the CSV would delete the APIService too, and so break discovery, while that still names it as its owner.
async fn retire_package_server(context: &Context, key: &Key) -> Result<()> {
    let is_ours = |it: &olm_api::builtin::ApiService| {
        it.metadata.label(labels::OWNER).is_empty()
            && it.spec["service"]["name"] == crate::servers::PACKAGE_SERVER_SERVICE
            && it.status.conditions.is_true("Available")
    };
    let (Some(csv), true) =
        (context.csvs.get(key), context.api_services.find("", API_SERVICE).is_some_and(|it| is_ours(&it)))
    else {
        return Ok(());
    };
    let saved = olm_render::object(
        &kind::CSV,
        olm_render::meta(key.clone(), csv.metadata.labels.clone()),
        json!({"spec": csv.spec}),
    );
    let record = olm_render::object(
        &kind::CONFIG_MAP,
        olm_render::meta(Key::new(&key.namespace, RECORD), StringMap::new()),
        json!({"data": {PACKAGE_SERVER: saved.to_string()}}),
    );
    apply::upsert(&context.client, &kind::CONFIG_MAP, &record, apply::Expect::Present).await?;
    Ok(context.client.delete(&kind::CSV, &csv.metadata).await?)
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    if key == context.own.package_server {
        retire_package_server(&context, &key).await?;
    }
    let needs = |plan: &Arc<InstallPlan>| {
        plan.status.phase != Some(installplan::Phase::Complete)
            && plan.status.plan.iter().any(|step| step.resource.manifest.contains(&key.name))
    };
    if let Some(map) = context
        .own
        .config_maps
        .get(&key)
        .filter(|it| is_unpacked(&it.metadata) && !context.plans.all().iter().any(needs))
    {
        context.client.delete(&kind::CONFIG_MAP, &map.metadata).await?;
    }
    Ok(Requeue::OnChange)
}
