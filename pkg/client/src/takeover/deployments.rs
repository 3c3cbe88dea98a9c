//! Starts and stops the Deployments of upstream OLM and of the daemon.

use anyhow::{Context as _, Result, ensure};
use olm_api::{
    Json, Key,
    builtin::{Deployment, Pod},
    kind,
};
use olm_catalog::document;
use olm_runtime::client::found;
use serde_json::{Value, json};

use super::Daemon;
use crate::{Check, GLOBAL_NAMESPACE, Session};

pub(super) const DAEMON: &str = "olm-controller-manager";
pub(super) const OLM_OPERATOR: &str = "olm-operator";
pub(super) const CATALOG_OPERATOR: &str = "catalog-operator";

/// The annotation on upstream's Deployments that says how many pods they had.
const REPLICAS_BEFORE: &str = "olm.operatorframework.io/replicas-before-takeover";

const QUICKSTART: &str = include_str!("../../../../deploy/quickstart/olm.yaml");
const QUICKSTART_IMAGE: &str = "localhost/olm-controller-manager:latest";

/// Upstream's two Deployments.
pub(super) struct Upstream {
    pub olm_operator: Deployment,
    pub catalog_operator: Deployment,
}

/// The key of an object in OLM's own namespace.
pub(super) fn olm_key(name: &str) -> Key {
    Key::new(GLOBAL_NAMESPACE, name)
}

/// The flag that turns the takeover controller on, unless the daemon's arguments name it already.
fn takeover_flag(arguments: &[Value]) -> Option<&'static str> {
    let arguments: Vec<&str> = arguments.iter().filter_map(Value::as_str).collect();

    if arguments.iter().any(|argument| argument.contains("takeover")) {
        None
    } else if arguments.iter().any(|argument| argument.starts_with("--controllers")) {
        // A flag that is repeated adds to the list.
        Some("--controllers=takeover")
    } else {
        Some("--controllers=*,takeover")
    }
}

impl Session {
    /// Fails unless upstream OLM is installed. It need not be running.
    pub(super) async fn upstream(&self) -> Result<Upstream> {
        Ok(Upstream {
            olm_operator: self.upstream_deployment(OLM_OPERATOR).await?,
            catalog_operator: self.upstream_deployment(CATALOG_OPERATOR).await?,
        })
    }

    async fn upstream_deployment(&self, name: &str) -> Result<Deployment> {
        self.client.get(&kind::DEPLOYMENT, &olm_key(name)).await?.with_context(|| {
            format!("upstream OLM is not installed in namespace {GLOBAL_NAMESPACE}: there is no Deployment {name}")
        })
    }

    pub(super) async fn stop_upstream(&self) -> Result<()> {
        let upstream = self.upstream().await?;

        for deployment in [upstream.olm_operator, upstream.catalog_operator] {
            // If an earlier run has stopped it, the number that was recorded then must stay.
            let annotations = match deployment.spec["replicas"].as_u64() {
                Some(replicas) if replicas > 0 => json!({REPLICAS_BEFORE: replicas.to_string()}),
                _ => json!({}),
            };
            self.scale(&deployment.metadata.name, 0, annotations).await?;
        }
        Ok(())
    }

    /// Gives one of upstream's Deployments the pods that it had before the takeover.
    pub(super) async fn restart_upstream(&self, deployment: &Deployment) -> Result<()> {
        let replicas = deployment.metadata.annotation(REPLICAS_BEFORE).parse().unwrap_or(1);
        self.scale(&deployment.metadata.name, replicas, json!({})).await
    }

    pub(super) async fn stop_daemon(&self) -> Result<()> {
        self.scale(DAEMON, 0, json!({})).await
    }

    /// Has the daemon run with its takeover controller.
    pub(super) async fn start_daemon(&self, daemon: &Daemon<'_>) -> Result<()> {
        let mut new_flags: Vec<&str> = Vec::new();
        if let Daemon::Deploy { image, flags } = daemon {
            self.apply_quickstart(image).await?;
            new_flags.extend(flags.iter().map(String::as_str));
        }

        let Some(mut deployment) = self.client.get::<Value>(&kind::DEPLOYMENT, &olm_key(DAEMON)).await? else {
            return Ok(());
        };
        if matches!(daemon, Daemon::Elsewhere) {
            return Ok(());
        }

        let containers = deployment.slot(&["spec", "template", "spec", "containers"]).items();
        if let Some(container) = containers.first_mut() {
            let arguments = container.slot(&["args"]).items();
            new_flags.extend(takeover_flag(arguments));
            arguments.extend(new_flags.into_iter().map(Value::from));
        }

        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        self.client.patch(&kind::DEPLOYMENT, &olm_key(DAEMON), &patch).await?;

        let replicas = deployment["spec"]["replicas"].as_u64().unwrap_or(1).max(1);
        self.scale(DAEMON, replicas, json!({})).await
    }

    async fn apply_quickstart(&self, image: &str) -> Result<()> {
        // The name is put into YAML as text, so it must not be able to add to it.
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "./:@_-[]".contains(character);
        ensure!(image.chars().all(is_allowed), "{image:?} is no image");

        let manifests = QUICKSTART.replace(QUICKSTART_IMAGE, image);
        for object in document::all("olm.yaml", manifests.as_bytes())? {
            let kind = self.kind_of(&object).await?.context("a kind of the manifests is not served")?;

            // The stock namespaces, groups and catalog are the cluster's own by now.
            if kind != kind::NAMESPACE && kind.group() != kind::CSV.group() {
                self.client.apply(&kind, &object).await?;
            }
        }
        Ok(())
    }

    /// Scales a Deployment, if it exists, and waits for its pods.
    async fn scale(&self, name: &str, replicas: u64, annotations: Value) -> Result<()> {
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}});
        let patched = found(self.client.patch(&kind::DEPLOYMENT, &olm_key(name), &patch).await)?;
        if patched.is_none() {
            return Ok(());
        }

        self.wait(|| self.check_scaled(name, replicas)).await
    }

    async fn check_scaled(&self, name: &str, replicas: u64) -> Result<Check<()>> {
        let deployment: Deployment = self.client.get(&kind::DEPLOYMENT, &olm_key(name)).await?.unwrap_or_default();
        let labels: Vec<_> = deployment.match_labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
        let pods: Vec<Pod> = self.list(&kind::POD, GLOBAL_NAMESPACE, &labels.join(",")).await?;

        let awaited = match replicas {
            0 if pods.is_empty() => None,
            0 => Some(format!("the pods of {name} to stop")),
            _ => deployment.waiting_for(),
        };
        let Some(awaited) = awaited else { return Ok(Check::Done(())) };

        let pod_problem = pods.iter().find_map(Pod::startup_problem);
        Ok(Check::WaitingFor(pod_problem.unwrap_or(awaited)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_takeover_controller_is_added_to_those_that_run() {
        let cases = [
            ("-v=2", Some("--controllers=*,takeover")),
            ("--controllers=csv", Some("--controllers=takeover")),
            ("--controllers=*,takeover", None),
        ];

        for (argument, expected) in cases {
            assert_eq!(takeover_flag(&[json!(argument)]), expected, "{argument}");
        }
    }
}
