//! Notices upstream OLM. It holds no lease, so the only way not to fight it is to stand still while it runs.

use std::sync::Arc;

use olm_api::{builtin::Deployment, kind};
use olm_runtime::{Cache, Recorder, Watch};
use tokio::sync::{Notify, watch};

/// Where upstream is installed. A lookalike in a tenant's namespace must not be able to stop the daemon.
const HOMES: [&str; 3] = ["olm", "operator-lifecycle-manager", "openshift-operator-lifecycle-manager"];
const WHY: &str = "upstream OLM is running, so the OLM controllers of olm-controller-manager stay idle; \
    scale the Deployments olm-operator and catalog-operator to 0 to hand over";

pub fn absent(cache: &Cache, recorder: &Recorder, catalog_namespace: &str) -> watch::Receiver<bool> {
    let store = cache.store::<Deployment>(Watch::labelled(kind::DEPLOYMENT, "app in (olm-operator,catalog-operator)"));
    let (changed, (sender, receiver)) = (Arc::new(Notify::new()), watch::channel(false));
    let (wake, recorder, home) = (changed.clone(), recorder.clone(), catalog_namespace.to_owned());
    store.on_change(move |_| wake.notify_one());
    tokio::spawn(async move {
        store.wait_synced().await;
        let mut blocked = false;
        loop {
            let running = store.all().into_iter().find(|it| {
                let namespace = it.metadata.namespace.as_str();
                (HOMES.contains(&namespace) || namespace == home)
                    && (it.spec["replicas"] != 0 || it.status.replicas > 0)
            });
            match &running {
                Some(found) if !blocked => {
                    tracing::warn!(deployment = %found.metadata.key(), "{WHY}");
                    recorder.warning(&kind::DEPLOYMENT, &found.metadata, "UpstreamOLMRunning", WHY);
                }
                None if blocked => tracing::info!("Upstream OLM has stopped; the OLM controllers start"),
                _ => {}
            }
            blocked = running.is_some();
            sender.send_replace(!blocked);
            changed.notified().await;
        }
    });
    receiver
}
