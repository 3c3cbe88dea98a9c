//! What admins do to operators, through the Kubernetes API alone. The command line and the console both use this, and
//! it uses the daemon's resolver and renderer, so a preview and the real run cannot disagree.

pub mod catalogs;
pub mod direct;
mod graph;
pub mod install;
pub mod installed;
pub mod migrate;
mod obstacles;
pub mod packages;
pub mod redirect;
pub mod takeover;
pub mod uninstall;
pub mod upgrade;

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use olm_api::{Csv, Json, Key, Kind, Meta, StringMap, builtin::Partial, json, kind};
use olm_runtime::{ApiError, Client, GoDuration, client::found};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The namespace whose catalogs every namespace sees, in a stock install.
pub const GLOBAL_NAMESPACE: &str = "olm";

/// The outcomes that callers tell apart.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    NotFound(String),
    /// Something must be confirmed or chosen, or was declined.
    #[error("{0}")]
    Undecided(String),
    /// The cluster was changed, and did not reach the state that was wanted.
    #[error("{0}")]
    NotReady(String),
}

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    /// The name of the kubeconfig's context.
    pub context: String,
    /// The namespace of the kubeconfig's context.
    pub namespace: String,
    /// How long to wait for the cluster.
    pub timeout: Duration,
}

impl Session {
    /// Nothing if the cluster does not serve the kind. An empty namespace means all, or else the user's own.
    pub async fn all<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<T>> {
        let listed = match self.client.list(kind, namespace, labels).await {
            Err(error) if error.is_forbidden() && namespace.is_empty() && kind.namespaced => {
                self.client.list(kind, &self.namespace, labels).await
            }
            other => other,
        };
        Ok(found(listed)?.iter().flatten().filter_map(|it| json::decode(it).ok()).collect())
    }

    /// As [`Self::all`], for what only adds to an answer: being forbidden gives nothing.
    pub async fn any<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<T>> {
        match self.all(kind, namespace, labels).await {
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_forbidden) => Ok(Vec::new()),
            other => other,
        }
    }

    /// The CSVs that run, without copies.
    pub async fn csvs(&self, namespace: &str) -> Result<Vec<Csv>> {
        self.all(&kind::CSV, namespace, "!olm.copiedFrom").await
    }

    /// Repeats a check, which returns what it still waits for, until it passes.
    pub async fn wait<T, F: Future<Output = Result<Result<T, String>>>>(
        &self,
        mut check: impl FnMut() -> F,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            match check().await? {
                Ok(value) => return Ok(value),
                Err(what) if started.elapsed() > self.timeout => {
                    bail!(Failure::NotReady(format!("gave up after {} waiting for {what}", GoDuration(self.timeout))))
                }
                Err(_) => {
                    tokio::time::sleep(
                        (started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(1)),
                    )
                    .await
                }
            }
        }
    }

    pub async fn wait_gone(&self, kind: &Kind, object: &Meta) -> Result<()> {
        self.wait(|| async {
            let live =
                self.client.get::<Partial>(kind, &object.key()).await?.filter(|it| it.metadata.uid == object.uid);
            Ok(live.map_or(Ok(()), |it| {
                Err(format!("{} {} to go; its finalizers are {:?}", kind.kind, object.key(), it.metadata.finalizers))
            }))
        })
        .await
    }

    /// Creates an object of a built-in or OLM kind, unless it exists.
    pub async fn create_if_absent(&self, object: &Value) -> Result<()> {
        let kind = self
            .client
            .discover(object.text("/apiVersion"), object.text("/kind"))
            .await?
            .context("its kind is not served")?;
        match self.client.create(&kind, object).await {
            Err(error) if error.is_unknown_kind() && kind.group().contains("operator") => {
                bail!("the cluster does not serve {}; is OLM installed?", kind.crd_name())
            }
            Err(error) if !error.is_conflict() => {
                Err(error).with_context(|| format!("cannot create {} {}", kind.kind, Key::of(object)))
            }
            _ => Ok(()),
        }
    }
}

/// An object with only a name and a spec.
fn manifest(kind: &Kind, key: Key, spec: Value) -> Value {
    olm_render::object(kind, olm_render::meta(key, StringMap::new()), json!({"spec": spec}))
}

/// Text, or null for none.
fn stated(text: &str) -> Value {
    if text.is_empty() { Value::Null } else { text.into() }
}
