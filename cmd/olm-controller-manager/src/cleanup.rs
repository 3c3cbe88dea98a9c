//! The command `cleanup`, which tidies a cluster after the daemon has gone.
//!
//! Nothing would remove the daemon's finalizers any more, and its APIService would break discovery.

use anyhow::Result;
use olm_api::{Key, Kind, Meta, builtin::Whole, extension, json, kind, labels};
use olm_controllers::servers::packageserver::API_SERVICE;
use olm_runtime::{
    Client,
    client::found,
    connect,
    flags::{FlagSet, Options as _, Settings},
};
use serde_json::json;

use crate::{kubeconfig, output::print};

/// Upstream OLM registers an APIService of the same name, which leads to another Service.
const PACKAGE_SERVER_SERVICE: &str = "olm-packageserver";

pub fn flags() -> FlagSet {
    FlagSet::new(vec![connect::Options::section()])
}

pub async fn run(settings: Settings) -> Result<()> {
    let client = kubeconfig::connect(&settings).await?.client()?;

    let csvs = remove_finalizer(&client, &kind::CSV, "!olm.copiedFrom", labels::CSV_FINALIZER).await?;
    let extensions = remove_finalizer(&client, &kind::CLUSTER_EXTENSION, "", extension::FINALIZER).await?;
    unregister_package_server(&client).await?;

    let count = csvs + extensions;
    let noun = if count == 1 { "operator" } else { "operators" };
    print(&format!("Removed the finalizer of {count} {noun}. The operators keep running.\n"))
}

/// Removes a finalizer from every object of a kind that a selector matches, and returns how many it removed.
async fn remove_finalizer(client: &Client, kind: &Kind, selector: &str, finalizer: &str) -> Result<usize> {
    // The kind's CRD may be gone already.
    let objects = found(client.list(kind, "", selector).await)?.unwrap_or_default();

    let mut removed = 0;
    for object in objects {
        let meta: Meta = json::decode(&object["metadata"])?;
        let others: Vec<&String> = meta.finalizers.iter().filter(|name| *name != finalizer).collect();

        if others.len() < meta.finalizers.len() {
            found(client.patch_seen(kind, &meta, json!({"metadata": {"finalizers": others}})).await)?;
            removed += meta.finalizers.len() - others.len();
        }
    }

    Ok(removed)
}

async fn unregister_package_server(client: &Client) -> Result<()> {
    if let Some(api_service) = client.get::<Whole>(&kind::API_SERVICE, &Key::cluster(API_SERVICE)).await?
        && api_service.rest["spec"]["service"]["name"] == PACKAGE_SERVER_SERVICE
    {
        client.delete(&kind::API_SERVICE, &api_service.metadata).await?;
    }

    Ok(())
}
