//! Making clients: from a kubeconfig or the pod's identity, rate-limited, or as a controller's own ServiceAccount.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures::{FutureExt, future::BoxFuture};
use kube::config::{KubeConfigOptions, Kubeconfig};
use olm_objects::{Json, Key, kind};
use serde_json::json;
use tokio::time::Instant;

use crate::{Client, cache::Sinks, client};

crate::options! {
    struct Options("clientConnection", "API client") {
        /// Path to a kubeconfig. With neither this nor --master, the pod's own identity is used.
        "kubeconfig" kubeconfig: String = String::new(),
        /// The address of the API server, in place of the one in the kubeconfig.
        "master" master: String = String::new(),
        /// Requests a second for each client. 0 leaves throttling to the API server.
        "kube-api-qps" qps: f64 = 0.0,
        /// Requests that may go at once before --kube-api-qps applies.
        "kube-api-burst" burst: u32 = 30,
    }
}

/// Where the API server is, and who we are. Clients of one connector feed one cache.
#[derive(Clone)]
pub struct Connector {
    config: kube::Config,
    options: Options,
    field_manager: &'static str,
    sinks: Arc<Sinks>,
    pub(crate) fence: client::Fence,
    /// The name of a user's context.
    pub context: String,
}

impl Connector {
    pub async fn new(options: &Options, field_manager: &'static str) -> Result<Self> {
        let master = || options.master.parse().with_context(|| format!("--master {:?} is not a URL", options.master));
        let mut config = if !options.kubeconfig.is_empty() {
            let load = async {
                let file = Kubeconfig::read_from(&options.kubeconfig)?;
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await
            };
            load.await.map_err(|error| anyhow!("cannot use kubeconfig {}: {error}", options.kubeconfig))?
        } else if !options.master.is_empty() {
            kube::Config::new(master()?)
        } else {
            kube::Config::incluster().map_err(|_| anyhow!("not running in a pod: give --kubeconfig or --master"))?
        };
        if !options.master.is_empty() {
            config.cluster_url = master()?;
        }
        Ok(Self::of(config, options, field_manager))
    }

    /// Finds a cluster as kubectl does: in a file, in those that `KUBECONFIG` lists, in the home folder, or from a pod.
    pub async fn for_user(file: Option<&str>, context: Option<String>, field_manager: &'static str) -> Result<Self> {
        let stated = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let name = context.clone().or_else(|| stated.as_ref().ok()?.current_context.clone()).unwrap_or_default();
        let config = match stated {
            Ok(stated) => {
                kube::Config::from_custom_kubeconfig(stated, &KubeConfigOptions { context, ..Default::default() })
                    .await
                    .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
            }
            Err(error) => kube::Config::incluster()
                .ok()
                .filter(|_| file.is_none())
                .ok_or_else(|| anyhow!("no cluster is configured ({error}); give --kubeconfig or set KUBECONFIG")),
        };
        Ok(Self { context: name, ..Self::of(config?, &Options::default(), field_manager) })
    }

    /// The namespace of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    fn of(mut config: kube::Config, options: &Options, field_manager: &'static str) -> Self {
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        Self {
            config,
            options: options.clone(),
            field_manager,
            sinks: Arc::default(),
            fence: Arc::default(),
            context: String::new(),
        }
    }

    pub async fn from_kubeconfig(path: &str, field_manager: &'static str) -> Result<Self> {
        Self::new(&Options { kubeconfig: path.into(), ..Options::default() }, field_manager).await
    }

    pub fn server(&self) -> String {
        self.config.cluster_url.to_string()
    }

    pub fn client(&self) -> Result<Client> {
        self.build(self.config.clone())
    }

    /// A client with its own connections and deadline, and no rate limit.
    pub fn urgent_client(&self, timeout: Duration) -> Result<Client> {
        Ok(Client { timeout, limiter: None, fence: Arc::default(), ..self.client()? })
    }

    /// A client that runs as a ServiceAccount, which `parent` creates and asks tokens for.
    pub fn account_client(&self, parent: &Client, account: Key) -> Result<Client> {
        let mut anonymous = self.config.clone();
        anonymous.auth_info = Default::default();
        let token = Token { parent: parent.clone(), account, current: Default::default() };
        Ok(Client { token: Some(Arc::new(token)), ..self.build(anonymous)? })
    }

    fn build(&self, config: kube::Config) -> Result<Client> {
        let host = config.cluster_url.authority().map(|authority| authority.as_str()).unwrap_or_default().into();
        let unusable = |error| anyhow!("cannot use the credentials of kubeconfig {}: {error}", self.options.kubeconfig);
        Ok(Client {
            kube: crate::transport::open(config).map_err(unusable)?,
            host,
            known_kinds: &[],
            field_manager: self.field_manager,
            timeout: Duration::from_secs(60),
            limiter: (self.options.qps > 0.0).then(|| Arc::new(Limiter::new(self.options.qps, self.options.burst))),
            lanes: Arc::new(tokio::sync::Semaphore::new(client::LANES)),
            token: None,
            sinks: self.sinks.clone(),
            fence: self.fence.clone(),
            version: Arc::default(),
            user: None,
            dry: false,
            warnings: None,
        })
    }
}

/// A token bucket, kept as the time at which it would be full again.
pub(crate) struct Limiter {
    interval: Duration,
    burst: Duration,
    full_at: parking_lot::Mutex<Instant>,
}

impl Limiter {
    fn new(qps: f64, burst: u32) -> Self {
        let interval = Duration::from_secs_f64(1.0 / qps.max(0.001));
        Self { interval, burst: interval.saturating_mul(burst.max(1)), full_at: Instant::now().into() }
    }

    pub(crate) async fn wait(&self) {
        let now = Instant::now();
        let owed = {
            let mut full_at = self.full_at.lock();
            *full_at = now.max(*full_at) + self.interval;
            *full_at - now
        };
        tokio::time::sleep(owed.saturating_sub(self.burst)).await;
    }
}

/// A one-hour token of a ServiceAccount, renewed with a fifth of its life left.
pub(crate) struct Token {
    parent: Client,
    account: Key,
    current: tokio::sync::Mutex<Option<(String, Instant)>>,
}

impl Token {
    pub(crate) fn get(&self) -> BoxFuture<'_, client::Result<String>> {
        async move {
            let mut current = self.current.lock().await;
            if let Some((token, _)) = current.as_ref().filter(|(_, renew_at)| Instant::now() < *renew_at) {
                return Ok(token.clone());
            }
            let account = json!({"metadata": {"name": self.account.name, "namespace": self.account.namespace}});
            match self.parent.create(&kind::SERVICE_ACCOUNT, &account).await {
                Err(error) if !error.is_conflict() => return Err(error),
                _ => {}
            }
            let path = format!("{}/token", client::path(&kind::SERVICE_ACCOUNT, &self.account));
            let answer = self.parent.post_path(&path, &json!({"spec": {"expirationSeconds": 3600}})).await?;
            let life = Duration::from_secs(answer["spec"]["expirationSeconds"].as_u64().unwrap_or(3600));
            let token = answer.text("/status/token").to_owned();
            *current = Some((token.clone(), Instant::now() + life.mul_f64(0.8)));
            Ok(token)
        }
        .boxed()
    }

    pub(crate) async fn forget(&self) {
        *self.current.lock().await = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let (limiter, start) = (Limiter::new(2.0, 3), Instant::now());
        let mut times = Vec::new();
        for _ in 0..5 {
            limiter.wait().await;
            times.push(start.elapsed().as_millis());
        }
        assert_eq!(times, [0, 0, 0, 500, 1000]);
    }
}
