//! The package server: whose it is, and what to say when it does not answer.

use std::fmt;

use anyhow::{Result, bail};
use olm_api::{Conditions, Json, Key, builtin::ApiService, field, kind, takeover::API_SERVICE};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Session, is_not_found};
use crate::GLOBAL_NAMESPACE;

pub(crate) const PACKAGES_PATH: &str = "/apis/packages.operators.coreos.com/v1";

/// What the API server answers for an aggregated API whose own server it cannot reach.
const SERVICE_UNAVAILABLE: u16 = 503;

/// Which OLM serves a cluster's packages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    /// olm-controller-manager. Its first release did not state its version.
    Daemon {
        version: Option<String>,
    },
    Upstream,
    Absent,
}

impl Server {
    fn of(discovery: &Value) -> Self {
        let serves_graphs =
            discovery.list("/resources").iter().any(|resource| resource["name"] == "packagemanifests/graph");

        if serves_graphs {
            Self::Daemon { version: field::optional(discovery.text("/daemonVersion")) }
        } else {
            Self::Upstream
        }
    }
}

/// The API server cannot reach the package server, which is part of the daemon.
#[derive(Debug, thiserror::Error)]
pub struct DaemonDown {
    /// What the APIService says, if the user may read it.
    pub cause: Option<String>,
}

impl fmt::Display for DaemonDown {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the OLM daemon is not running, or the API server cannot reach it")?;
        if let Some(cause) = &self.cause {
            write!(formatter, " ({cause})")?;
        }
        write!(formatter, "; a cluster admin can look at it with `kubectl -n {GLOBAL_NAMESPACE} get pods`")
    }
}

impl Session {
    /// It is read from discovery, which is open to every user. A refusal says nothing about who refused.
    pub async fn server(&self) -> Result<Server> {
        match self.ask_package_server(PACKAGES_PATH).await {
            Ok(discovery) => Ok(Server::of(&discovery)),
            Err(error) if is_not_found(&error) => Ok(Server::Absent),
            Err(error) => Err(error),
        }
    }

    /// Gets a path of the package server. It fails with [`DaemonDown`] if that is out of reach.
    pub(crate) async fn ask_package_server<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        match self.client.get_path(path).await {
            Err(error) if error.code == SERVICE_UNAVAILABLE => bail!(self.daemon_down().await),
            answer => Ok(answer?),
        }
    }

    async fn daemon_down(&self) -> DaemonDown {
        let registration = self.client.get::<ApiService>(&kind::API_SERVICE, &Key::cluster(API_SERVICE)).await;

        let cause = match registration {
            Ok(Some(registration)) if !registration.is_available() => {
                let availability = registration.status.conditions.find("Available");
                availability.and_then(|condition| field::optional(&condition.message))
            }
            _ => None,
        };
        DaemonDown { cause }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_daemon_lists_graphs() {
        let icon = json!({"name": "packagemanifests/icon"});
        let graph = json!({"name": "packagemanifests/graph"});
        let cases = [
            (json!({"resources": [icon]}), Server::Upstream),
            (json!({"resources": [icon, graph]}), Server::Daemon { version: None }),
            (
                json!({"resources": [graph], "daemonVersion": "v1.2.3"}),
                Server::Daemon { version: Some("v1.2.3".into()) },
            ),
        ];

        for (discovery, expected) in cases {
            assert_eq!(Server::of(&discovery), expected, "{discovery}");
        }
    }
}
