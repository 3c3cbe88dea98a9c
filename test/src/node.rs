//! The simulated node. It runs nothing: it reports each pod as ready, or as unpullable if its image says so.

use std::sync::Arc;

use olm_api::{Json, Key, builtin::Whole, kind};
use olm_runtime::{Cache, Client, Controller, Recorder, Requeue, Store, Watch, client::found};
use serde_json::json;

type Context = (Client, Arc<Store<Whole>>);

async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let Some(pod) = context.1.get(&key).filter(|pod| pod.rest["status"]["containerStatuses"].is_null()) else {
        return Ok(Requeue::OnChange);
    };
    let container = &pod.rest["spec"]["containers"][0];
    // Pods of the daemon's own making would need to serve, which nothing here can.
    let runs = !container.text("/image").contains("unpullable") && container["name"] != "registry-server";
    let state = if runs {
        json!({"running": {}})
    } else {
        json!({"waiting": {"reason": "ImagePullBackOff", "message": "the simulated node has no such image"}})
    };
    let status = json!({
        "phase": if runs { "Running" } else { "Pending" },
        "conditions": [{"type": "Ready", "status": if runs { "True" } else { "False" }, "lastTransitionTime": "2000-01-01T00:00:00Z"}],
        "containerStatuses": [{"name": container["name"], "image": container["image"], "imageID": "", "ready": runs, "restartCount": 0, "state": state}],
    });
    found(context.0.patch_status(&kind::POD, &key, &json!({"status": status})).await)?;
    Ok(Requeue::OnChange)
}

pub fn start(client: Client) {
    let cache = Cache::new(
        client.clone(),
        Recorder::new(client.clone(), "simulated-node"),
        std::time::Duration::from_secs(3600),
    );
    let pods = cache.store(Watch::all(kind::POD));
    tokio::spawn(
        Controller::new(olm_runtime::Queue::new("simulated-node"), 2, Arc::new((client, pods.clone())), reconcile)
            .reconciles(&pods)
            .run(),
    );
}
