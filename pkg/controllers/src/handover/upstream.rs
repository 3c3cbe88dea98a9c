//! Notices upstream OLM. Its v0 holds no lease, so the only way not to fight it is to stand still while it runs.

use std::sync::Arc;

use olm_api::{Key, builtin::Deployment, kind, takeover::V1_NAMESPACE};
use olm_runtime::{Cache, Recorder, Store, Watch};
use tokio::sync::{Notify, watch};

/// Where upstream's v0 is installed. A lookalike in a tenant's namespace must not be able to stop the daemon.
const V0_NAMESPACES: [&str; 3] = ["olm", "operator-lifecycle-manager", "openshift-operator-lifecycle-manager"];

const V0_WARNING: &str = "upstream OLM is running, so the OLM controllers of olm-controller-manager stay idle; \
                          run `kubectl olm takeover`, or scale the Deployments olm-operator and catalog-operator to 0";
const V1_WARNING: &str = "upstream OLM v1 is running, so the ClusterCatalog and ClusterExtension controllers of \
                          olm-controller-manager stay idle";

/// A flag that is true while upstream's OLM v0 is known not to be running.
pub fn v0_absent(cache: &Cache, recorder: &Recorder, catalog_namespace: &str) -> watch::Receiver<bool> {
    let mut namespaces = Vec::from(V0_NAMESPACES.map(String::from));
    namespaces.push(catalog_namespace.into());

    let deployments = cache.store(Watch::labelled(kind::DEPLOYMENT, "app in (olm-operator,catalog-operator)"));
    Lookout { deployments, namespaces, recorder: recorder.clone(), warning: V0_WARNING }.start()
}

/// A flag that is true while upstream's OLM v1 is known not to be running.
pub fn v1_absent(cache: &Cache, recorder: &Recorder) -> watch::Receiver<bool> {
    let key = Key::new(V1_NAMESPACE, "operator-controller-controller-manager");
    let deployments = cache.store(Watch::one(kind::DEPLOYMENT, key));

    let namespaces = vec![V1_NAMESPACE.into()];
    Lookout { deployments, namespaces, recorder: recorder.clone(), warning: V1_WARNING }.start()
}

/// Watches the Deployments of one of upstream's two APIs.
struct Lookout {
    deployments: Arc<Store<Deployment>>,
    /// A Deployment counts only in one of these.
    namespaces: Vec<String>,
    recorder: Recorder,
    warning: &'static str,
}

impl Lookout {
    /// Returns a flag that is false until the Deployments have been listed, and true from then on while none runs.
    fn start(self) -> watch::Receiver<bool> {
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        self.deployments.on_change(move |_| notifier.notify_one());

        let (is_absent, flag) = watch::channel(false);
        tokio::spawn(self.follow(changed, is_absent));
        flag
    }

    async fn follow(self, changed: Arc<Notify>, is_absent: watch::Sender<bool>) {
        self.deployments.wait_synced().await;
        let mut was_running = false;

        loop {
            let running = self.deployments.all().into_iter().find(|deployment| self.is_running(deployment));

            match &running {
                Some(deployment) if !was_running => self.warn(deployment),
                None if was_running => tracing::info!("Upstream OLM has stopped; the OLM controllers start"),
                _ => {}
            }
            was_running = running.is_some();
            is_absent.send_replace(!was_running);

            changed.notified().await;
        }
    }

    /// A Deployment that was scaled to zero runs until its last pod has gone.
    fn is_running(&self, deployment: &Deployment) -> bool {
        let has_or_wants_pods = deployment.spec["replicas"] != 0 || deployment.status.replicas > 0;

        has_or_wants_pods && self.namespaces.contains(&deployment.metadata.namespace)
    }

    fn warn(&self, deployment: &Deployment) {
        tracing::warn!(deployment = %deployment.metadata.key(), "{}", self.warning);
        self.recorder.warning(&kind::DEPLOYMENT, &deployment.metadata, "UpstreamOLMRunning", self.warning);
    }
}
