//! Marks an operator's Deployment while a developer's machine stands in for it, and stops its pods. It does no I/O.

use olm_api::{Json, Key, json, labels};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The record on a marked Deployment.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Mark {
    /// Where its webhooks point, if it has any.
    pub url: Option<String>,
    /// How many pods it had. `None` if they were left running.
    pub replicas: Option<u64>,
    /// Its Services as `NAMESPACE/NAME`, by which it is found again even if they are gone.
    pub services: Vec<String>,
}

impl Mark {
    pub(super) fn of(deployment: &Value) -> Option<Self> {
        serde_json::from_str(deployment["metadata"]["annotations"][labels::REDIRECTED].as_str()?).ok()
    }

    pub(super) fn has_service(&self, service: &Key) -> bool {
        self.services.contains(&service.to_string())
    }

    pub(super) fn describe(&self, deployment: &str) -> String {
        let pods = if self.replicas.is_some() { "is stopped" } else { "still runs" };

        match &self.url {
            Some(url) => format!("Deployment {deployment} {pods}, and its webhooks point at {url}"),
            None => format!("Deployment {deployment} {pods}"),
        }
    }
}

pub(super) fn mark(deployment: &mut Value, services: &[Key], url: Option<&str>, stops_pods: bool) {
    // An earlier run may have stopped the pods already.
    resume(deployment);

    let services = services.iter().map(Key::to_string).collect();
    let mut mark = Mark { url: url.map(String::from), replicas: None, services };
    if stops_pods {
        mark.replicas = deployment["spec"]["replicas"].as_u64();
        *deployment.slot(&["spec", "replicas"]) = 0.into();
    }

    *deployment.slot(&["metadata", "annotations", labels::REDIRECTED]) = json::of(&mark).to_string().into();
}

/// Gives a Deployment its pods back, and returns whether it was stopped. A number that somebody has set since stays.
pub(super) fn resume(deployment: &mut Value) -> bool {
    match Mark::of(deployment).and_then(|mark| mark.replicas) {
        Some(replicas) if deployment["spec"]["replicas"] == 0 => {
            *deployment.slot(&["spec", "replicas"]) = replicas.into();
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_that_was_stopped_twice_gets_its_pods_back() {
        let mut deployment = serde_json::json!({"spec": {"replicas": 3}});

        mark(&mut deployment, &[], None, true);
        mark(&mut deployment, &[], None, true);
        assert_eq!(deployment["spec"]["replicas"], 0);

        assert!(resume(&mut deployment));
        assert_eq!(deployment["spec"]["replicas"], 3);
    }
}
