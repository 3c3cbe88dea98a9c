//! Finds the API server and makes clients for it: from a kubeconfig, from the pod's identity, or as a ServiceAccount.
//!
//! `kubeconfig` reads the files. `credentials` logs in, with the help of `exec` and `oidc`.

mod credentials;
mod exec;
mod kubeconfig;
mod oidc;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub(crate) use credentials::Credentials;
use kubeconfig::{Chosen, Files, Origin};
use olm_objects::Key;

use crate::{
    Client,
    client::{Common, Fence, Limiter, Transport},
};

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

/// Whom to act as, in the place of the kubeconfig's user. These are kubectl's `--as`, `--as-uid` and `--as-group`.
#[derive(Clone, Default)]
pub struct Impersonation {
    pub user: Option<String>,
    pub uid: Option<String>,
    pub groups: Vec<String>,
}

/// Where the API server is, and who we are. The clients of one connector feed one cache and obey one fence.
#[derive(Clone)]
pub struct Connector {
    config: kube::Config,
    credentials: Arc<Credentials>,
    options: Options,
    common: Common,
    /// The name of a user's context.
    pub context: String,
}

impl Connector {
    /// `field_manager` is the name under which the server records the writes of its clients.
    pub async fn new(options: &Options, field_manager: &'static str) -> Result<Self> {
        let Options { kubeconfig, master, .. } = options;

        let master_url = match master.as_str() {
            "" => None,
            url => Some(url.parse().with_context(|| format!("--master {url:?} is not a URL"))?),
        };
        let connector = if kubeconfig.is_empty() {
            let config = match master_url {
                Some(url) => kube::Config::new(url),
                None => kube::Config::incluster()
                    .map_err(|_| anyhow!("not running in a pod: give --kubeconfig or --master"))?,
            };
            Self::from_config(config, field_manager).await?
        } else {
            let server = master_url.is_some().then_some(master.as_str());
            let login = async { Self::log_in(Files::named(kubeconfig)?.choose(None, server)?, field_manager).await };
            login.await.with_context(|| format!("cannot use kubeconfig {kubeconfig}"))?
        };

        Ok(Self { options: options.clone(), ..connector })
    }

    /// With an empty path, it uses the pod's own identity.
    pub async fn from_kubeconfig(path: &str, field_manager: &'static str) -> Result<Self> {
        Self::new(&Options { kubeconfig: path.into(), ..Options::default() }, field_manager).await
    }

    /// Finds a cluster as kubectl does: in a file, in those that `KUBECONFIG` lists, in the home folder, or from a pod.
    pub async fn for_user(file: Option<&str>, context: Option<String>, field_manager: &'static str) -> Result<Self> {
        const UNUSABLE: &str = "cannot use the kubeconfig";

        let files = match file {
            Some(path) if !path.is_empty() => Files::named(path).map(Some),
            _ => Files::of_user(),
        };
        let Some(files) = files.context(UNUSABLE)? else {
            return match kube::Config::incluster() {
                Ok(config) => Self::from_config(config, field_manager).await,
                Err(_) => bail!("no cluster is configured; give --kubeconfig or set KUBECONFIG"),
            };
        };

        let chosen = files.choose(context, None).context(UNUSABLE)?;
        Self::log_in(chosen, field_manager).await.context("cannot log in to the cluster")
    }

    async fn from_config(config: kube::Config, field_manager: &'static str) -> Result<Self> {
        Self::log_in(Chosen { context: String::new(), config, origin: Origin::default() }, field_manager).await
    }

    async fn log_in(Chosen { context, config, origin }: Chosen, field_manager: &'static str) -> Result<Self> {
        let credentials = Credentials::load(&config.auth_info, origin).await?;
        let common = Common { field_manager, sinks: Arc::default(), fence: Fence::default() };

        Ok(Self { config, credentials, options: Options::default(), common, context })
    }

    /// The same connector, whose clients act as another user. What is not given stays as the kubeconfig has it.
    pub fn acting_as(mut self, Impersonation { user, uid, groups }: Impersonation) -> Result<Self> {
        let stated = &mut self.config.auth_info;
        stated.impersonate = user.or(stated.impersonate.take());
        stated.impersonate_uid = uid.or(stated.impersonate_uid.take());
        if !groups.is_empty() {
            stated.impersonate_groups = Some(groups);
        }

        let has_groups = stated.impersonate_groups.as_ref().is_some_and(|groups| !groups.is_empty());
        let needs_user = has_groups || stated.impersonate_uid.is_some();
        ensure!(stated.impersonate.is_some() || !needs_user, "--as-group and --as-uid need a user; give --as");
        Ok(self)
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
        self.build(&self.config, self.credentials.clone())
    }

    /// A client with its own connections and deadline, which neither a rate limit nor the fence holds back.
    pub(crate) fn urgent_client(&self, timeout: Duration) -> Result<Client> {
        Ok(self.client()?.urgent(timeout))
    }

    /// A client that runs as a ServiceAccount, which `parent` creates and asks tokens for.
    pub(crate) fn account_client(&self, parent: &Client, account: Key) -> Result<Client> {
        let mut anonymous = self.config.clone();
        anonymous.auth_info = Default::default();

        Ok(self.build(&anonymous, Arc::default())?.authenticated_as(account, parent))
    }

    fn build(&self, config: &kube::Config, credentials: Arc<Credentials>) -> Result<Client> {
        let Options { qps, burst, .. } = &self.options;
        let limiter = if *qps > 0.0 { Some(Limiter::new(*qps, *burst)) } else { None };
        let transport = Transport::new(config, credentials).context("cannot use the kubeconfig")?;

        Ok(Client::new(transport, self.common.clone(), limiter))
    }
}
