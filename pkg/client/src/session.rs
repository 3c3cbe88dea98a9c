//! A user's connection to a cluster, and the ways of reading and waiting that all commands share.
//!
//! `rights` asks what the user may do, and `server` which OLM the cluster runs.

mod rights;
mod server;

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use olm_api::{Csv, Json, Key, Kind, Meta, builtin::Partial, json, kind};
use olm_runtime::{ApiError, Client, GoDuration, client::found};
pub use rights::Reach;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub(crate) use server::PACKAGES_PATH;
pub use server::{DaemonDown, Server};

use crate::Failure;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    /// The name of the kubeconfig's context.
    pub context: String,
    /// The namespace that the user named, or else that of the kubeconfig's context.
    pub namespace: String,
    /// How long to wait for the cluster.
    pub timeout: Duration,
}

/// The result of one look at something that is being waited for.
#[derive(Debug, PartialEq)]
pub enum Check<T> {
    Done(T),
    /// The text follows "waiting for" in the error, if time runs out.
    WaitingFor(String),
}

pub(crate) fn is_forbidden(error: &anyhow::Error) -> bool {
    ApiError::of(error).is_some_and(ApiError::is_forbidden)
}

pub(crate) fn is_not_found(error: &anyhow::Error) -> bool {
    ApiError::of(error).is_some_and(ApiError::is_not_found)
}

impl Session {
    /// Lists the objects of a kind. There are none if the cluster does not serve it.
    ///
    /// An empty namespace means all. A user who may not list them all gets those of the session's namespace.
    pub async fn list<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<T>> {
        let listed = match self.client.list(kind, namespace, labels).await {
            Err(error) if error.is_forbidden() && namespace.is_empty() && kind.namespaced => {
                self.client.list(kind, &self.namespace, labels).await
            }
            other => other,
        };

        let objects = match found(listed) {
            Err(error)
                if error.is_forbidden() && kind.namespaced && [self.namespace.as_str(), ""].contains(&namespace) =>
            {
                return Err(self.outside_own_namespace(error.into()));
            }
            other => other?.unwrap_or_default(),
        };
        Ok(objects.iter().filter_map(|object| json::decode(object).ok()).collect())
    }

    /// Explains a refusal in the session's namespace. Often that is only `default`, since the context names none.
    pub(crate) fn outside_own_namespace(&self, refusal: anyhow::Error) -> anyhow::Error {
        refusal.context(format!("you lack rights in namespace {}; give -n if you work in another", self.namespace))
    }

    /// As [`Self::list`], for objects that only add to an answer. A user who may not list them gets none.
    pub async fn list_if_allowed<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<T>> {
        match self.list(kind, namespace, labels).await {
            Err(error) if is_forbidden(&error) => Ok(Vec::new()),
            other => other,
        }
    }

    /// The CSVs that run, without their copies.
    pub async fn csvs(&self, namespace: &str) -> Result<Vec<Csv>> {
        self.list(&kind::CSV, namespace, "!olm.copiedFrom").await
    }

    /// Repeats a check, less and less often, until it is done or the session's timeout has passed.
    pub async fn wait<T, F: Future<Output = Result<Check<T>>>>(&self, mut check: impl FnMut() -> F) -> Result<T> {
        let started = Instant::now();

        loop {
            let awaited = match check().await? {
                Check::Done(value) => return Ok(value),
                Check::WaitingFor(awaited) => awaited,
            };

            if started.elapsed() > self.timeout {
                let timeout = GoDuration(self.timeout);
                bail!(Failure::NotReady(format!("gave up after {timeout} waiting for {awaited}")));
            }
            tokio::time::sleep((started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// Waits until an object has gone. A new object with its name does not count.
    pub async fn wait_gone(&self, kind: &Kind, object: &Meta) -> Result<()> {
        let key = object.key();

        self.wait(|| async {
            match self.client.get::<Partial>(kind, &key).await? {
                Some(live) if live.metadata.uid == object.uid => {
                    let finalizers = live.metadata.finalizers;
                    Ok(Check::WaitingFor(format!("{} {key} to go; its finalizers are {finalizers:?}", kind.kind)))
                }
                _ => Ok(Check::Done(())),
            }
        })
        .await
    }

    /// The kind of an object, if the cluster serves it.
    pub(crate) async fn kind_of(&self, object: &Value) -> Result<Option<Kind>> {
        Ok(self.client.discover(object.text("/apiVersion"), object.text("/kind")).await?)
    }

    /// Creates an object of a built-in or OLM kind, unless it exists.
    pub async fn create_if_absent(&self, object: &Value) -> Result<()> {
        let kind = self.kind_of(object).await?.context("its kind is not served")?;

        match self.client.create(&kind, object).await {
            Ok(_) => Ok(()),
            Err(error) if error.is_unknown_kind() && kind.group().contains("operator") => {
                bail!("the cluster does not serve {}; is OLM installed?", kind.crd_name())
            }
            Err(error) if error.is_conflict() => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot create {} {}", kind.kind, Key::of(object))),
        }
    }
}
