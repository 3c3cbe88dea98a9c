//! Finds the API server and makes clients for it: from a kubeconfig, from the pod's identity, or as a ServiceAccount.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use olm_objects::Key;

use crate::{
    Client,
    client::{Common, Fence, Limiter},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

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

impl Options {
    fn master_url(&self) -> Result<http::Uri> {
        self.master.parse().with_context(|| format!("--master {:?} is not a URL", self.master))
    }

    async fn load_config(&self) -> Result<kube::Config> {
        if self.kubeconfig.is_empty() && self.master.is_empty() {
            return kube::Config::incluster()
                .map_err(|_| anyhow!("not running in a pod: give --kubeconfig or --master"));
        }
        if self.kubeconfig.is_empty() {
            return Ok(kube::Config::new(self.master_url()?));
        }

        let loaded = load_kubeconfig(&self.kubeconfig).await;
        let mut config = loaded.map_err(|error| anyhow!("cannot use kubeconfig {}: {error}", self.kubeconfig))?;
        if !self.master.is_empty() {
            config.cluster_url = self.master_url()?;
        }

        Ok(config)
    }
}

async fn load_kubeconfig(path: &str) -> Result<kube::Config, KubeconfigError> {
    kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await
}

/// Where the API server is, and who we are. The clients of one connector feed one cache and obey one fence.
#[derive(Clone)]
pub struct Connector {
    config: kube::Config,
    options: Options,
    common: Common,
    /// The name of a user's context.
    pub context: String,
}

impl Connector {
    /// `field_manager` is the name under which the server records the writes of its clients.
    pub async fn new(options: &Options, field_manager: &'static str) -> Result<Self> {
        Ok(Self::with_config(options.load_config().await?, options.clone(), field_manager))
    }

    /// With an empty path, it uses the pod's own identity.
    pub async fn from_kubeconfig(path: &str, field_manager: &'static str) -> Result<Self> {
        Self::new(&Options { kubeconfig: path.into(), ..Options::default() }, field_manager).await
    }

    /// Finds a cluster as kubectl does: in a file, in those that `KUBECONFIG` lists, in the home folder, or from a pod.
    pub async fn for_user(file: Option<&str>, context: Option<String>, field_manager: &'static str) -> Result<Self> {
        let kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let current_context = kubeconfig.as_ref().ok().and_then(|kubeconfig| kubeconfig.current_context.clone());
        let context_name = context.clone().or(current_context).unwrap_or_default();

        let config = match kubeconfig {
            Ok(kubeconfig) => {
                let choice = KubeConfigOptions { context, ..KubeConfigOptions::default() };
                let loaded = kube::Config::from_custom_kubeconfig(kubeconfig, &choice).await;
                loaded.map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?
            }
            Err(error) => match kube::Config::incluster() {
                Ok(config) if file.is_none() => config,
                _ => bail!("no cluster is configured ({error}); give --kubeconfig or set KUBECONFIG"),
            },
        };

        Ok(Self { context: context_name, ..Self::with_config(config, Options::default(), field_manager) })
    }

    fn with_config(mut config: kube::Config, options: Options, field_manager: &'static str) -> Self {
        // The client and the queue decide what is retried.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);

        let common = Common { field_manager, sinks: Arc::default(), fence: Fence::default() };
        Self { config, options, common, context: String::new() }
    }

    /// The namespace of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The API server's URL.
    pub fn server(&self) -> String {
        self.config.cluster_url.to_string()
    }

    pub(crate) fn fence(&self) -> Fence {
        self.common.fence.clone()
    }

    /// A client with its own connections and its own rate limit.
    pub fn client(&self) -> Result<Client> {
        self.build(self.config.clone())
    }

    /// A client with its own connections and deadline, which neither a rate limit nor the fence holds back.
    pub(crate) fn urgent_client(&self, timeout: Duration) -> Result<Client> {
        Ok(self.client()?.urgent(timeout))
    }

    /// A client that runs as a ServiceAccount, which `parent` creates and asks tokens for.
    pub(crate) fn account_client(&self, parent: &Client, account: Key) -> Result<Client> {
        let mut anonymous = self.config.clone();
        anonymous.auth_info = Default::default();

        Ok(self.build(anonymous)?.authenticated_as(account, parent))
    }

    fn build(&self, config: kube::Config) -> Result<Client> {
        let Options { qps, burst, kubeconfig, .. } = &self.options;
        let limiter = if *qps > 0.0 { Some(Limiter::new(*qps, *burst)) } else { None };

        Client::new(config, self.common.clone(), limiter)
            .map_err(|error| anyhow!("cannot use the credentials of kubeconfig {kubeconfig}: {error}"))
    }
}
