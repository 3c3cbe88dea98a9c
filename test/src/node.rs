//! The simulated node. It runs nothing: it reports each pod as ready, or as unpullable if its image says so.

use std::sync::Arc;
use std::time::Duration;

use olm_api::builtin::Whole;
use olm_api::{Json, Key, kind};
use olm_runtime::client::found;
use olm_runtime::{Cache, Client, Controller, Queue, Recorder, Requeue, Store, Watch};
use serde_json::{Value, json};

const NAME: &str = "simulated-node";
const WORKERS: usize = 2;
const RESYNC_PERIOD: Duration = Duration::from_secs(3600);

struct Context {
    client: Client,
    pods: Arc<Store<Whole>>,
}

/// Starts the node in the background. This must be called inside the runtime.
pub fn start(client: Client) {
    let recorder = Recorder::new(client.clone(), NAME);
    let cache = Cache::new(client.clone(), recorder, RESYNC_PERIOD);
    let pods = cache.store(Watch::all(kind::POD));

    let context = Arc::new(Context { client, pods: pods.clone() });
    let controller = Controller::new(Queue::new(NAME), WORKERS, context, reconcile).reconciles(&pods);
    tokio::spawn(controller.run());
}

/// Gives a pod its status once. A test may change it afterwards.
async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let Some(pod) = context.pods.get(&key) else {
        return Ok(Requeue::OnChange);
    };
    if !pod.rest["status"]["containerStatuses"].is_null() {
        return Ok(Requeue::OnChange);
    }

    let patch = json!({"status": pod_status(&pod.rest["spec"]["containers"][0])});
    found(context.client.patch_status(&kind::POD, &key, &patch).await)?;

    Ok(Requeue::OnChange)
}

fn pod_status(container: &Value) -> Value {
    // The daemon's own catalog pods would have to serve, which nothing here can.
    let is_catalog_pod = container["name"] == "registry-server";
    let is_running = !is_catalog_pod && !container.text("/image").contains("unpullable");

    let state = if is_running {
        json!({"running": {}})
    } else {
        json!({"waiting": {"reason": "ImagePullBackOff", "message": "the simulated node has no such image"}})
    };

    json!({
        "phase": if is_running { "Running" } else { "Pending" },
        "conditions": [{
            "type": "Ready",
            "status": if is_running { "True" } else { "False" },
            "lastTransitionTime": "2000-01-01T00:00:00Z",
        }],
        "containerStatuses": [{
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": is_running,
            "restartCount": 0,
            "state": state,
        }],
    })
}
