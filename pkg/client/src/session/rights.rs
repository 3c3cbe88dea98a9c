//! What the user may do, as the API server says.

use anyhow::Result;
use olm_api::{Kind, kind};
use serde::Serialize;
use serde_json::json;

use super::Session;

const REVIEWS_PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// How much of the cluster's operators a user can see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    Cluster,
    /// The user works in this one, which is the session's.
    Namespace(String),
}

impl Reach {
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Cluster => None,
            Self::Namespace(namespace) => Some(namespace),
        }
    }
}

impl Session {
    /// Whether the user may use a verb on a kind. An empty namespace means all.
    pub async fn may(&self, verb: &str, kind: &Kind, namespace: &str) -> Result<bool> {
        let attributes = json!({"verb": verb, "group": kind.group(), "resource": kind.plural, "namespace": namespace});
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });

        let answer = self.client.post_path(REVIEWS_PATH, &review).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    pub async fn reach(&self) -> Result<Reach> {
        let sees_all = self.may("list", &kind::SUBSCRIPTION, "").await?;
        Ok(if sees_all { Reach::Cluster } else { Reach::Namespace(self.namespace.clone()) })
    }
}
