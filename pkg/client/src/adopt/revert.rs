//! Gives a ClusterExtension's chart to Helm, whether it was adopted from there or not.

use anyhow::{Result, bail, ensure};
use olm_api::{
    ClusterExtension, Key,
    extension::{HANDS_OVER, Reason, TO_HELM},
    kind,
};
use olm_policy::helm::history;
use serde_json::{Value, json};

use super::readiness;
use crate::{Check, Failure, Session, words};

/// The move of one extension's chart to Helm.
pub struct Reversal {
    pub extension: ClusterExtension,
    /// The namespace and the name that Helm will know it by.
    pub release: Key,
}

impl Reversal {
    /// Whether Deployments have overrides, which Helm knows nothing of and drops at its next upgrade.
    pub fn has_overrides(&self) -> bool {
        self.extension.spec.config.as_ref().is_some_and(|config| !config.deployment_config.is_null())
    }
}

/// How a handover ends.
enum Outcome {
    HandedOver,
    Refused(String),
}

fn outcome(extension: &ClusterExtension) -> Check<Outcome> {
    let ready = readiness(extension).cloned().unwrap_or_default();

    match Reason::from(ready.reason.as_str()) {
        Reason::HandedOver => Check::Done(Outcome::HandedOver),
        Reason::HandoverRefused => Check::Done(Outcome::Refused(ready.message)),
        _ => Check::WaitingFor(format!("ClusterExtension {} to let go: {}", extension.metadata.name, ready.message)),
    }
}

impl Session {
    /// Writes nothing. `name` is that of the release or of its extension, and an empty `namespace` means any. It returns
    /// `None` if Helm has the release already.
    pub async fn plan_reversal(&self, namespace: &str, name: &str) -> Result<Option<Reversal>> {
        let mut named: Vec<ClusterExtension> = self.list(&kind::CLUSTER_EXTENSION, "", "").await?;
        named.retain(|extension| extension.release_name() == name || extension.metadata.name == name);
        named.retain(|extension| namespace.is_empty() || extension.spec.namespace == namespace);

        if named.len() > 1 {
            let namespaces = words::list(named.iter().map(|extension| &extension.spec.namespace));
            bail!(Failure::Undecided(format!("{name} is installed in {namespaces}; choose one with -n")));
        }
        let Some(extension) = named.pop() else {
            self.check_is_helms(&Key::new(&self.namespace, name)).await?;
            return Ok(None);
        };

        if !extension.hands_over_to_helm() {
            ensure!(!extension.metadata.is_deleting(), "ClusterExtension {} is being deleted", extension.metadata.name);
            ensure!(self.is_chart(&extension).await?, "{name} is a bundle, and Helm can take only a chart");
        }
        Ok(Some(Reversal { release: history::release_of(&extension), extension }))
    }

    async fn check_is_helms(&self, release: &Key) -> Result<()> {
        let Key { namespace, name } = release;
        let history = self.helm_history(release).await?;

        ensure!(
            !history.has_hidden(),
            "the extension that had release {name} is gone, and the release is still hidden; adopt it again, and revert that"
        );
        ensure!(
            history.is_visible(),
            Failure::NotFound(format!(
                "no ClusterExtension has a release {name}, nor has Helm in namespace {namespace}"
            ))
        );
        Ok(())
    }

    /// Waits until the daemon has made a Helm release of an extension, and then deletes the extension.
    pub async fn give_to_helm(&self, extension: &ClusterExtension) -> Result<()> {
        let key = extension.metadata.key();
        self.set_handover(&key, TO_HELM.into()).await?;

        let look = || async {
            // One that was being deleted goes as soon as it has let go.
            let latest = self.client.get(&kind::CLUSTER_EXTENSION, &key).await?;
            Ok(latest.as_ref().map_or(Check::Done(Outcome::HandedOver), outcome))
        };

        if let Outcome::Refused(cause) = self.wait(look).await? {
            // Without the annotation, an extension that is being deleted would uninstall its chart.
            if !extension.metadata.is_deleting() {
                self.withdraw_handover(&key).await?;
            }
            bail!("{} cannot be given to Helm: {cause}", key.name);
        }

        self.client.delete(&kind::CLUSTER_EXTENSION, &extension.metadata).await?;
        self.wait_gone(&kind::CLUSTER_EXTENSION, &extension.metadata).await
    }

    /// It waits for the refusal to leave the status, where the next attempt would take it for its own answer.
    async fn withdraw_handover(&self, key: &Key) -> Result<()> {
        self.set_handover(key, Value::Null).await?;

        self.wait(|| async {
            Ok(match outcome(&self.extension(key).await?) {
                Check::Done(Outcome::Refused(_)) => Check::WaitingFor(format!("ClusterExtension {key} to carry on")),
                _ => Check::Done(()),
            })
        })
        .await
    }

    async fn set_handover(&self, extension: &Key, receiver: Value) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {HANDS_OVER: receiver}}});

        self.client.patch(&kind::CLUSTER_EXTENSION, extension, &patch).await?;
        Ok(())
    }
}
