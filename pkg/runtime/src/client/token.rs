//! The token of a controller that runs as its own ServiceAccount.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::{api::core::v1::ServiceAccount, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use olm_objects::{Json, Key, kind};
use serde_json::json;
use tokio::{sync::Mutex, time::Instant};

use super::{Client, Result, path};

/// The life that is asked for. The server may grant another.
const LIFE_SECONDS: u64 = 3600;
/// The part of its life after which a token is replaced.
const RENEW_AFTER: f64 = 0.8;

struct Issued {
    token: String,
    renew_at: Instant,
}

pub(super) struct AccountToken {
    /// Creates the account and asks for its tokens.
    parent: Client,
    account: Key,
    /// Locked during a renewal, so that concurrent requests ask only once.
    current: Mutex<Option<Issued>>,
}

impl AccountToken {
    pub(super) fn new(parent: Client, account: Key) -> Self {
        Self { parent, account, current: Mutex::default() }
    }

    /// The future is boxed because it is recursive: a request needs a token, and a token needs a request.
    pub(super) fn get(&self) -> BoxFuture<'_, Result<String>> {
        async move {
            let mut current = self.current.lock().await;
            if let Some(issued) = current.as_ref()
                && Instant::now() < issued.renew_at
            {
                return Ok(issued.token.clone());
            }

            self.ensure_account().await?;
            let issued = current.insert(self.issue().await?);
            Ok(issued.token.clone())
        }
        .boxed()
    }

    /// Drops a token that the server no longer accepts, as when its account was deleted.
    pub(super) async fn forget(&self) {
        *self.current.lock().await = None;
    }

    async fn ensure_account(&self) -> Result<()> {
        let metadata = ObjectMeta {
            name: Some(self.account.name.clone()),
            namespace: Some(self.account.namespace.clone()),
            ..ObjectMeta::default()
        };
        let account = ServiceAccount { metadata, ..ServiceAccount::default() };

        match self.parent.create(&kind::SERVICE_ACCOUNT, &account).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    async fn issue(&self) -> Result<Issued> {
        let path = format!("{}/token", path(&kind::SERVICE_ACCOUNT, &self.account));
        let answer = self.parent.post_path(&path, &json!({"spec": {"expirationSeconds": LIFE_SECONDS}})).await?;

        let life = Duration::from_secs(answer["spec"]["expirationSeconds"].as_u64().unwrap_or(LIFE_SECONDS));
        Ok(Issued { token: answer.text("/status/token").into(), renew_at: Instant::now() + life.mul_f64(RENEW_AFTER) })
    }
}
