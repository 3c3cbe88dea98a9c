//! Retires what only upstream OLM needed: its package server, and the ConfigMaps into which it unpacked bundles.
//!
//! Each goes once the daemon has taken its place. Catalog pods are the catalog controller's to delete, which it does
//! when it has read their image.

use std::sync::Arc;

use olm_api::{
    Csv, InstallPlan, Key, Meta, StringMap,
    builtin::{ApiService, Partial},
    kind, labels,
    takeover::{API_SERVICE, RECORD},
};
use olm_runtime::{Client, Controller, Failure, Requeue, Store, manager::Setup};
use serde_json::json;

use crate::{
    Shared, apply,
    cluster::{Csvs, plans},
    servers::PACKAGE_SERVER_SERVICE,
    wiring::{Wiring, with_context},
};

olm_runtime::options! {
    struct Options("takeoverController", "Takeover controller") {
        /// The namespace of upstream's package server.
        "takeover-namespace" namespace: String = "olm".into(),
    }
}

/// The name of the CSV of upstream's package server.
const PACKAGE_SERVER: &str = "packageserver";

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    csvs: Csvs,
    plans: Arc<Store<InstallPlan>>,
    api_services: Arc<Store<ApiService>>,
    config_maps: Arc<Store<Partial>>,
    /// The key of the package server's CSV.
    package_server: Key,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let context = Arc::new(Context {
        client: wiring.client(),
        csvs: stores.csvs(),
        plans: stores.plans(),
        api_services: stores.api_services(),
        config_maps: stores.config_maps(),
        package_server: Key::new(&options.namespace, PACKAGE_SERVER),
    });

    let controller = wiring
        .controller(1, context.clone(), reconcile)
        .watches(&context.csvs, if_package_server)
        .watches(&context.api_services, with_context(&context, package_servers))
        .watches(&context.config_maps, if_unpacked_bundle)
        .watches_when(&context.plans, has_new_phase, with_context(&context, unpacked_bundles));
    Ok(controller)
}

fn if_package_server(csv: &Csv) -> Vec<Key> {
    if csv.metadata.name == PACKAGE_SERVER { vec![csv.metadata.key()] } else { Vec::new() }
}

fn package_servers(context: &Context, _: &ApiService) -> Vec<Key> {
    context.csvs.keys_using_api(API_SERVICE)
}

fn if_unpacked_bundle(config_map: &Partial) -> Vec<Key> {
    if is_unpacked_bundle(&config_map.metadata) { vec![config_map.metadata.key()] } else { Vec::new() }
}

fn unpacked_bundles(context: &Context, _: &InstallPlan) -> Vec<Key> {
    // The name is enough to go by, so none is decoded. A reconcile looks at the owners.
    let mut keys = context.config_maps.keys();
    keys.retain(|key| is_hash(&key.name));
    keys
}

fn has_new_phase(old: &InstallPlan, new: &InstallPlan) -> bool {
    old.status.phase != new.status.phase
}

/// The key is that of the package server's CSV, or of a ConfigMap.
async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    if key == context.package_server {
        retire_package_server(&context).await?;
    }

    if let Some(config_map) = context.config_maps.get(&key)
        && is_unpacked_bundle(&config_map.metadata)
        && !plans::incomplete(&context.plans).iter().any(|plan| points_at(plan, &key.name))
    {
        context.client.delete(&kind::CONFIG_MAP, &config_map.metadata).await?;
    }
    Ok(Requeue::OnChange)
}

/// Upstream unpacks each bundle into a ConfigMap named by a hash, which owns the Job and its RBAC.
fn is_unpacked_bundle(config_map: &Meta) -> bool {
    is_hash(&config_map.name) && !config_map.owners(&kind::CATALOG_SOURCE).is_empty()
}

fn is_hash(name: &str) -> bool {
    name.len() == 63 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a plan reads a bundle from the ConfigMap of this name.
fn points_at(plan: &InstallPlan, config_map: &str) -> bool {
    plan.status.plan.iter().any(|step| step.resource.manifest.contains(config_map))
}

/// Whether the daemon serves PackageManifests, through an APIService that no longer names a CSV as its owner.
fn is_taken_over(api_service: &ApiService) -> bool {
    api_service.metadata.label(labels::OWNER).is_empty()
        && api_service.spec["service"]["name"] == PACKAGE_SERVER_SERVICE
        && api_service.is_available()
}

async fn retire_package_server(context: &Context) -> anyhow::Result<()> {
    let Some(csv) = context.csvs.get(&context.package_server) else {
        return Ok(());
    };

    // Deleting the CSV any earlier would delete the APIService too, and so break discovery.
    let api_service = context.api_services.find("", API_SERVICE);
    if !api_service.is_some_and(|api_service| is_taken_over(&api_service)) {
        return Ok(());
    }

    save_for_revert(context, &csv).await?;
    context.client.delete(&kind::CSV, &csv.metadata).await?;
    Ok(())
}

/// Keeps the CSV in a ConfigMap, from which `kubectl olm takeover --revert` makes it again.
async fn save_for_revert(context: &Context, csv: &Csv) -> anyhow::Result<()> {
    let metadata = olm_render::meta(csv.metadata.key(), csv.metadata.labels.clone());
    let saved = olm_render::object(&kind::CSV, metadata, json!({"spec": csv.spec}));

    let metadata = olm_render::meta(Key::new(&csv.metadata.namespace, RECORD), StringMap::new());
    let record = olm_render::object(&kind::CONFIG_MAP, metadata, json!({"data": {PACKAGE_SERVER: saved.to_string()}}));

    apply::upsert(&context.client, &kind::CONFIG_MAP, &record, apply::Expect::Present).await?;
    Ok(())
}
