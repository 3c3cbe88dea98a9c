//! Notices upstream OLM. The only way not to fight it is to stand still while it runs, as its v0 holds no lease.

use olm_api::Key;
use olm_api::builtin::Deployment;
use olm_api::kind;
use olm_runtime::Cache;
use olm_runtime::Recorder;
use olm_runtime::Store;
use olm_runtime::Watch;
use std::sync::Arc;
use tokio::sync::{Notify, watch};

/// Where upstream is installed. A lookalike in a tenant's namespace must not be able to stop the daemon.
const HOMES: [&str; 3] = ["olm", "operator-lifecycle-manager", "openshift-operator-lifecycle-manager"];
const WHY: &str = "upstream OLM is running, so the OLM controllers of olm-controller-manager stay idle; \
                   run `kubectl olm takeover`, or scale the Deployments olm-operator and catalog-operator to 0";
const WHY_V1: &str = "upstream OLM v1 is running, so the ClusterCatalog and ClusterExtension controllers of \
                      olm-controller-manager stay idle";

/// True while no Deployment of these stores runs in one of these namespaces.
fn absent(
    stores: Vec<Arc<Store<Deployment>>>,
    homes: Vec<String>,
    recorder: Recorder,
    why: &'static str,
) -> watch::Receiver<bool> {
    let (changed, (sender, receiver)) = (Arc::new(Notify::new()), watch::channel(false));
    for store in &stores {
        let wake = changed.clone();
        store.on_change(move |_| wake.notify_one());
    }
    tokio::spawn(async move {
        futures::future::join_all(stores.iter().map(|it| it.wait_synced())).await;
        let mut blocked = false;
        loop {
            let runs = |it: &Arc<Deployment>| {
                homes.contains(&it.metadata.namespace) && (it.spec["replicas"] != 0 || it.status.replicas > 0)
            };
            let running = stores.iter().flat_map(|it| it.all()).find(runs);
            match &running {
                Some(found) if !blocked => {
                    tracing::warn!(deployment = %found.metadata.key(), "{why}");
                    recorder.warning(&kind::DEPLOYMENT, &found.metadata, "UpstreamOLMRunning", why);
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

pub fn v0_absent(cache: &Cache, recorder: &Recorder, catalog_namespace: &str) -> watch::Receiver<bool> {
    let store = cache.store(Watch::labelled(kind::DEPLOYMENT, "app in (olm-operator,catalog-operator)"));
    absent(vec![store], HOMES.into_iter().chain([catalog_namespace]).map(String::from).collect(), recorder.clone(), WHY)
}

pub fn v1_absent(cache: &Cache, recorder: &Recorder) -> watch::Receiver<bool> {
    let key = Key::new(olm_api::takeover::V1_NAMESPACE, "operator-controller-controller-manager");
    absent(vec![cache.store(Watch::one(kind::DEPLOYMENT, key.clone()))], vec![key.namespace], recorder.clone(), WHY_V1)
}
