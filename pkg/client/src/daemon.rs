//! Whether the daemon itself can work: it has a pod, it can lead, and the API server can call it.
//!
//! A daemon in such trouble writes no status, so the causes are read from what Kubernetes records about it.

use anyhow::Result;
use olm_api::{
    Conditions, Json, Key, Kind,
    builtin::{ApiService, Deployment, Pod},
    kind,
    takeover::API_SERVICE,
};
use olm_runtime::{client::found, lease};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{GLOBAL_NAMESPACE, Session};

/// The name of the daemon's Deployment and of its Leases.
const DAEMON: &str = "olm-controller-manager";
const LEASE_NAMESPACES: [&str; 2] = [GLOBAL_NAMESPACE, "kube-system"];
const POD_SELECTOR: &str = "app.kubernetes.io/name=olm-controller-manager";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Reason {
    NotRunning,
    CannotLead,
    /// The daemon has an address, and the API server gets no answer from it.
    PortUnreachable,
    /// The PackageManifest API is registered, and nothing stands behind it.
    NotServing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub reason: Reason,
    pub cause: String,
    pub hint: &'static str,
}

/// The objects that tell how the daemon is doing. Those that the user may not read are absent.
#[derive(Default)]
struct Observed {
    deployment: Option<Deployment>,
    pods: Vec<Pod>,
    leases: Vec<Value>,
    election_failures: Vec<Value>,
    api_service: Option<ApiService>,
}

impl Observed {
    /// Only the first cause is given. A daemon that cannot lead is not Ready, and one that is not Ready does not serve.
    fn problem(&self) -> Option<Problem> {
        self.election_problem().or_else(|| self.pod_problem()).or_else(|| self.serving_problem())
    }

    fn election_problem(&self) -> Option<Problem> {
        let failure = self.election_failures.iter().max_by_key(|event| second_of(event.text("/lastTimestamp")))?;
        let failed_at = second_of(failure.text("/lastTimestamp"));

        // The Event outlasts the trouble. Both times are from the daemon's clock, so the user's does not matter.
        if self.leases.iter().any(|lease| second_of(lease.text("/spec/renewTime")) > failed_at) {
            return None;
        }

        Some(Problem {
            reason: Reason::CannotLead,
            cause: format!("the daemon cannot take part in the leader election: {}", failure.text("/message")),
            hint: "Let the daemon read its Leases and write the one in namespace olm. It keeps trying.",
        })
    }

    fn pod_problem(&self) -> Option<Problem> {
        let deployment = self.deployment.as_ref()?;
        let is_turned_off = deployment.spec["replicas"] == 0;
        if is_turned_off || deployment.status.available_replicas > 0 {
            return None;
        }

        let refusal = deployment.status.conditions.find("ReplicaFailure").map(|condition| condition.message.clone());
        let detail = refusal.or_else(|| self.pods.iter().find_map(Pod::startup_problem));

        Some(Problem {
            reason: Reason::NotRunning,
            cause: format!("the daemon does not run: {}", detail.as_deref().unwrap_or("none of its pods is Ready")),
            hint: "Run `kubectl -n olm describe deployment olm-controller-manager`, and read the log of its pods.",
        })
    }

    fn serving_problem(&self) -> Option<Problem> {
        let available = self.api_service.as_ref()?.status.conditions.find("Available")?;
        if available.is_true() {
            return None;
        }

        // The API server's message has the address and the port that it tried.
        if available.reason == "FailedDiscoveryCheck" {
            return Some(Problem {
                reason: Reason::PortUnreachable,
                cause: format!(
                    "the API server cannot reach the port of the PackageManifest API: {}",
                    available.message
                ),
                hint: "Open that port from the control plane to the nodes, or set the chart's ports.controlPlane or \
                       hostNetwork. If the daemon has stopped, start it.",
            });
        }

        Some(Problem {
            reason: Reason::NotServing,
            cause: format!("nothing serves the PackageManifest API: {}", available.message),
            hint: "Start the daemon. If it is gone for good, run `olm-controller-manager cleanup`, since no namespace \
                   can be deleted until then.",
        })
    }
}

/// A time in RFC 3339 and UTC, cut after its seconds. Such texts sort by time.
fn second_of(time: &str) -> &str {
    time.split(['.', 'Z']).next().unwrap_or_default()
}

impl Session {
    /// What keeps the daemon from working, as far as the user may see.
    pub async fn daemon_problem(&self) -> Result<Option<Problem>> {
        let deployment_key = Key::new(GLOBAL_NAMESPACE, DAEMON);
        let api_service_key = Key::cluster(API_SERVICE);

        let (deployment, pods, election_failures, api_service) = tokio::try_join!(
            self.get_if_allowed(&kind::DEPLOYMENT, &deployment_key),
            self.list_if_allowed(&kind::POD, GLOBAL_NAMESPACE, POD_SELECTOR),
            self.election_failures(),
            self.get_if_allowed(&kind::API_SERVICE, &api_service_key),
        )?;
        let mut observed = Observed { deployment, pods, leases: Vec::new(), election_failures, api_service };

        if !observed.election_failures.is_empty() {
            for namespace in LEASE_NAMESPACES {
                match self.client.get(&kind::LEASE, &Key::new(namespace, DAEMON)).await {
                    Ok(lease) => observed.leases.extend(lease),
                    // Without the Leases, there is no telling whether a failure is over.
                    Err(error) if error.is_forbidden() => observed.election_failures.clear(),
                    Err(error) => return Err(error.into()),
                }
            }
        }

        Ok(observed.problem())
    }

    async fn election_failures(&self) -> Result<Vec<Value>> {
        let selector = format!("reason={},involvedObject.name={DAEMON}", lease::FAILURE_REASON);
        let path = format!("/api/v1/namespaces/{GLOBAL_NAMESPACE}/events?fieldSelector={selector}");

        match found(self.client.get_path::<Value>(&path).await) {
            Err(error) if error.is_forbidden() => Ok(Vec::new()),
            answer => Ok(answer?.unwrap_or_default().list("/items").to_vec()),
        }
    }

    pub(crate) async fn get_if_allowed<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>> {
        match self.client.get(kind, key).await {
            Err(error) if error.is_forbidden() => Ok(None),
            answer => Ok(answer?),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object;

    fn refused_lease(renewed_at: &str) -> Observed {
        Observed {
            election_failures: vec![json!({"lastTimestamp": "2030-01-01T00:00:10Z", "message": "denied"})],
            leases: vec![json!({"spec": {"renewTime": renewed_at}})],
            ..Observed::default()
        }
    }

    fn deployment(replicas: u32, status: Value) -> Observed {
        let deployment = object(json!({"spec": {"replicas": replicas}, "status": status}));
        Observed { deployment: Some(deployment), ..Observed::default() }
    }

    fn api_service(status: &str, reason: &str) -> Observed {
        let condition = json!({"type": "Available", "status": status, "reason": reason, "message": "tried :10250"});
        Observed { api_service: Some(object(json!({"status": {"conditions": [condition]}}))), ..Observed::default() }
    }

    #[test]
    fn each_trouble_has_its_reason_and_quotes_kubernetes() {
        let no_quota = json!({"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "no quota"}]});
        let cases = [
            (refused_lease("2030-01-01T00:00:10.500000Z"), Reason::CannotLead, ": denied"),
            (deployment(1, no_quota), Reason::NotRunning, ": no quota"),
            (deployment(1, json!({})), Reason::NotRunning, ": none of its pods is Ready"),
            (api_service("False", "FailedDiscoveryCheck"), Reason::PortUnreachable, ": tried :10250"),
            (api_service("False", "ServiceNotFound"), Reason::NotServing, ": tried :10250"),
        ];

        for (observed, reason, ending) in cases {
            let problem = observed.problem().unwrap();

            assert_eq!(problem.reason, reason);
            assert!(problem.cause.ends_with(ending), "{}", problem.cause);
        }
    }

    #[test]
    fn what_has_healed_or_is_meant_is_no_problem() {
        let cases = [
            Observed::default(),
            refused_lease("2030-01-01T00:00:11.000000Z"),
            deployment(1, json!({"availableReplicas": 1})),
            deployment(0, json!({})),
            api_service("True", "Passed"),
        ];

        for (row, observed) in cases.iter().enumerate() {
            assert_eq!(observed.problem(), None, "row {row}");
        }
    }
}
