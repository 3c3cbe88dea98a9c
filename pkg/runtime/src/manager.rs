//! The life of the process: check the options, serve, win the Lease, run the controllers, and stop cleanly.

mod options;
mod secure_port;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Result, bail};
use olm_objects::{Key, Kind};
pub use options::{Options, sections};
use tokio::task::JoinSet;

use crate::{
    Cache, Client, Controller, Queue, Recorder,
    auth::Guard,
    connect::Connector,
    flags::Settings,
    gates::Gates,
    health::Health,
    lease::{self, Elector},
    metrics,
    selection::Descriptor,
    serving::Ports,
    shutdown, tls,
};

/// The namespace of the controllers' own ServiceAccounts.
const ACCOUNT_NAMESPACE: &str = "kube-system";
/// The process is unhealthy once its watches have had no answer for this long. What it knows is then out of date.
const MAX_API_SERVER_SILENCE: Duration = Duration::from_secs(120);

/// All that the runtime needs to know about the program that uses it.
#[derive(Clone, Copy)]
pub struct Identity {
    /// The program's name. It is also the default name of its Lease.
    pub component: &'static str,
    /// The namespaces in which it holds that Lease, unless a flag names one.
    pub lease_namespaces: &'static [&'static str],
    /// The name under which the API server records its writes.
    pub field_manager: &'static str,
    /// The reporter that its controllers' Events name.
    pub event_source: &'static str,
    /// A controller's ServiceAccount is this, then its name.
    pub account_prefix: &'static str,
    /// How the name of the CA of its self-signed certificate begins.
    pub ca_name_prefix: &'static str,
    /// The key of the document at `/configz`.
    pub config_group: &'static str,
    /// The default of `--secure-port`.
    pub secure_port: u16,
    /// Custom kinds that the program itself installs, so that its clients need no discovery for them.
    pub known_kinds: &'static [Kind],
    /// Custom kinds whose objects can be a megabyte each, and which are therefore listed in small pages.
    pub large_kinds: &'static [Kind],
}

/// What one controller is built with.
pub struct Setup {
    /// The controller's own queue, which has its name.
    pub queue: Arc<Queue>,
    pub client: Client,
    pub recorder: Recorder,
    pub settings: Arc<Settings>,
}

pub struct Manager {
    pub settings: Arc<Settings>,
    pub options: Options,
    pub gates: Gates,
    /// Has the identity of the kubeconfig, which the shared watches use too.
    pub client: Client,
    pub recorder: Recorder,
    pub cache: Arc<Cache>,
    pub health: Health,
    /// The HTTPS ports that the API server calls.
    pub ports: Ports,
    identity: Identity,
    connector: Connector,
    /// `None` with `--leader-elect=false`.
    elector: Option<Elector>,
    preferred_certificate: Arc<OnceLock<tls::Picker>>,
}

impl Manager {
    /// Checks the options and starts serving. Nothing is written to the cluster.
    pub async fn new(identity: Identity, settings: Settings, gates: Gates) -> Result<Self> {
        let options: Options = settings.get()?;
        options.validate()?;

        let connector = Connector::new(&settings.get()?, identity.field_manager).await?;
        let client = connector.client()?.with_known_kinds(identity.known_kinds);
        let health = Health::default();

        let transport = client.transport.clone();
        health.add("apiServer", move || transport.watches_unanswered_for() < MAX_API_SERVER_SILENCE);

        let election: lease::Options = settings.get()?;
        let mut elector = None;
        if election.leader_elect {
            let elector = elector.insert(Elector::new(&connector, election, &identity)?);
            health.add("leaderElection", elector.health_check());
            health.add_readiness("lease", elector.readiness_check());
        }

        let recorder = Recorder::new(client.clone(), identity.event_source);
        let cache = Cache::new(client.clone(), recorder.clone(), options.min_resync_period.0)
            .with_large_kinds(identity.large_kinds);

        let manager = Self {
            ports: Ports::new(settings.get()?),
            settings: Arc::new(settings),
            options,
            gates,
            client,
            recorder,
            cache: Arc::new(cache),
            health,
            identity,
            connector,
            elector,
            preferred_certificate: Arc::default(),
        };
        secure_port::serve(&manager).await?;
        Ok(manager)
    }

    /// Checks callers by the authentication and authorization flags. `fallback` reviews where those name no server.
    pub async fn guard(&self, fallback: Option<&Client>) -> Result<Arc<Guard>> {
        Guard::new(&self.settings, self.identity.field_manager, fallback).await.map(Arc::new)
    }

    /// Has the secure port ask this picker first, and the certificates of the flags only if it has none for a name.
    pub fn prefer_certificate(&self, picker: tls::Picker) {
        self.preferred_certificate.get_or_init(|| picker);
    }

    /// Runs until a signal, which is a success, or until the Lease is lost, which is not.
    ///
    /// `make_context` is called once this process leads, and the selected controllers are built from its result.
    pub async fn run<C>(&self, make_context: impl FnOnce() -> C, selected: &[&Descriptor<C>]) -> Result<()> {
        let stop_requested = shutdown::requested()?;
        let mut controllers = JoinSet::new();

        tokio::select! {
            failure = self.lead(make_context, selected, &mut controllers) => return failure,
            () = stop_requested => {}
        }

        // The Lease is released only after every reconcile has stopped, or two processes could write at once.
        tracing::info!("Shutting down");
        controllers.shutdown().await;

        if let Some(elector) = &self.elector
            && let Err(error) = elector.release().await
        {
            tracing::warn!(err = %error, "Cannot release the Lease; it will expire");
        }
        Ok(())
    }

    /// Wins the Lease, starts the controllers and keeps the Lease. It returns only with an error.
    async fn lead<C>(
        &self,
        make_context: impl FnOnce() -> C,
        selected: &[&Descriptor<C>],
        controllers: &mut JoinSet<()>,
    ) -> Result<()> {
        if let Some(elector) = &self.elector {
            elector.acquire().await;
        }

        let context = make_context();
        for descriptor in selected {
            let name = descriptor.name();
            let task = controllers.spawn(self.build(&context, descriptor)?.run());

            self.health.add(&name, move || !task.is_finished());
            metrics::RUNNING.set(&[&name, self.identity.component], 1.0);
            tracing::info!(controller = name, "Started controller");
        }

        match &self.elector {
            Some(elector) => elector.keep().await,
            None => std::future::pending().await,
        }

        tracing::error!("leaderelection lost");
        bail!("leaderelection lost")
    }

    fn build<C>(&self, context: &C, descriptor: &Descriptor<C>) -> Result<Controller> {
        let name = descriptor.name();
        let client = self.client_for(&name)?.with_known_kinds(self.identity.known_kinds);
        let recorder = Recorder::new(client.clone(), self.identity.event_source);

        let setup =
            Setup { queue: Queue::new(&name), client, recorder: recorder.clone(), settings: self.settings.clone() };
        let controller = (descriptor.build)(context, setup)?;

        Ok(controller.deadline(self.options.reconcile_timeout.0).recorder(recorder))
    }

    /// Controllers share one client and its connections, unless each needs its own identity or its own rate limit.
    fn client_for(&self, controller: &str) -> Result<Client> {
        if self.options.use_service_account_credentials {
            let account = Key::new(ACCOUNT_NAMESPACE, &format!("{}{controller}", self.identity.account_prefix));
            self.connector.account_client(&self.client, account)
        } else if self.client.is_rate_limited() {
            self.connector.client()
        } else {
            Ok(self.client.clone())
        }
    }
}
