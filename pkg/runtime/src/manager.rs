//! The life of the process: check the options, serve, win the Lease, run the controllers, and stop cleanly.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use axum::{Json, http::StatusCode, routing::get};
use olm_objects::{Key, Kind};
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    Cache, Client, Controller, GoDuration, Recorder, auth, connect,
    flags::{Options as _, Section, Settings},
    gates::{Gate, Gates},
    health::Health,
    lease::{self, Elector},
    logging, metrics, pki,
    selection::Descriptor,
    serving::{self, Server},
    tls,
};

crate::options! {
    struct Options("generic", "Generic") {
        /// The controllers to run: * for all that are on by default, foo to add one, -foo to leave one out. A name
        /// works with or without the ending -controller.
        "controllers" controllers: Vec<String> = vec!["*".into()],
        /// Features to turn on or off, as Name=true or Name=false:
        "feature-gates" feature_gates: Vec<String> = Vec::new(),
        /// Run each controller as its own ServiceAccount in kube-system.
        "use-service-account-credentials" use_service_account_credentials: bool = false,
        /// Everything is reconciled again after between one and two of these periods.
        "min-resync-period" min_resync_period: GoDuration = GoDuration::secs(12 * 3600),
        /// The longest time that one reconcile may take.
        "reconcile-timeout" reconcile_timeout: GoDuration = GoDuration::secs(120),
        /// The cluster's name, shown in the log and in /configz.
        "cluster-name" cluster_name: String = "kubernetes".into(),
        /// The cluster's root CA. It is checked at start, and trusted for registries.
        "root-ca-file" root_ca_file: String = String::new(),
    }
}

/// The sections that every manager has.
pub fn sections() -> Vec<Section> {
    vec![
        Options::section(),
        connect::Options::section(),
        lease::Options::section(),
        serving::Options::section(),
        auth::Authentication::section(),
        auth::Authorization::section(),
        logging::Options::section(),
    ]
}

/// The names under which a manager appears.
#[derive(Clone, Copy)]
pub struct Identity {
    pub component: &'static str,
    pub field_manager: &'static str,
    pub event_source: &'static str,
    /// A controller's ServiceAccount is this, then its name.
    pub account_prefix: &'static str,
    /// The key of the document at `/configz`.
    pub config_group: &'static str,
    /// Custom kinds that the program itself installs, so that its clients need no discovery for them.
    pub known_kinds: &'static [Kind],
}

/// What one controller is built with.
pub struct Setup {
    /// The controller's own queue, which has its name.
    pub queue: Arc<crate::Queue>,
    pub client: Client,
    pub recorder: Recorder,
    pub settings: Arc<Settings>,
}

pub struct Manager {
    pub settings: Arc<Settings>,
    pub options: Options,
    pub gates: Gates,
    /// The identity of the kubeconfig, which the shared watches use too.
    pub client: Client,
    pub recorder: Recorder,
    pub cache: Arc<Cache>,
    pub health: Health,
    identity: Identity,
    connector: connect::Connector,
    elector: Option<Elector>,
    preferred_certificate: Arc<OnceLock<tls::Picker>>,
}

impl Manager {
    /// Checks the options and starts serving. Nothing is written to the cluster.
    pub async fn new(identity: Identity, settings: Settings, gates: Gates) -> Result<Self> {
        let options: Options = settings.get()?;
        for (flag, period) in
            [("min-resync-period", options.min_resync_period), ("reconcile-timeout", options.reconcile_timeout)]
        {
            ensure!(period.0 >= Duration::from_secs(1), "--{flag} ({period}) must be at least 1s");
        }
        if !options.root_ca_file.is_empty() {
            let read = || pki::certificates(&std::fs::read_to_string(&options.root_ca_file)?);
            read().with_context(|| format!("cannot use --root-ca-file {}", options.root_ca_file))?;
        }
        let connector = connect::Connector::new(&settings.get()?, identity.field_manager).await?;
        let (client, election) =
            (connector.client()?.with_known_kinds(identity.known_kinds), settings.get::<lease::Options>()?);
        let elector = election.leader_elect.then(|| Elector::new(&connector, election)).transpose()?;
        let (health, recorder) = (Health::default(), Recorder::new(client.clone(), identity.event_source));
        elector.iter().for_each(|elector| health.add("leaderElection", elector.health()));
        let cache = Arc::new(Cache::new(client.clone(), recorder.clone(), options.min_resync_period.0));
        let manager = Self {
            settings: settings.into(),
            options,
            gates,
            client,
            recorder,
            cache,
            health,
            identity,
            connector,
            elector,
            preferred_certificate: Arc::default(),
        };
        manager.serve().await?;
        Ok(manager)
    }

    /// Checks callers by the authentication and authorization flags. `fallback` reviews where those name no server.
    pub async fn guard(&self, fallback: Option<&Client>) -> Result<Arc<auth::Guard>> {
        let (who, what) = (self.settings.get::<auth::Authentication>()?, self.settings.get::<auth::Authorization>()?);
        let tokens = auth::delegate(&who.kubeconfig, self.identity.field_manager)
            .await
            .context("--authentication-kubeconfig")?
            .or(fallback.cloned());
        let reviews = auth::delegate(&what.kubeconfig, self.identity.field_manager)
            .await
            .context("--authorization-kubeconfig")?
            .or(fallback.cloned());
        Ok(auth::Guard::new(auth::Authenticator::new(who, tokens).await?, what, reviews))
    }

    /// Has the secure port ask this picker first, and the certificates of the flags only if it has none for a name.
    pub fn prefer_certificate(&self, picker: tls::Picker) {
        self.preferred_certificate.get_or_init(|| picker);
    }

    fn picker(&self, options: &serving::Options) -> Result<tls::Picker> {
        let preferred = self.preferred_certificate.clone();
        let of_flags = tls::picker(options, self.identity.component)?;
        Ok(Box::new(move |asked| preferred.get().and_then(|picker| picker(asked)).or_else(|| of_flags(asked))))
    }

    async fn serve(&self) -> Result<()> {
        let options: serving::Options = self.settings.get()?;
        ensure!(
            options.port == 0,
            "--port={} is not supported: there is no plain HTTP port; use --secure-port",
            options.port
        );
        let address = options
            .bind_address
            .parse()
            .with_context(|| format!("--bind-address {:?} is not an IP address", options.bind_address))?;
        if options.secure_port == 0 {
            return Ok(());
        }
        let guard = self.guard(None).await?;
        let server = Server::bind(&options, address, options.secure_port, self.picker(&options)?)?;
        let config = json!({self.identity.config_group: self.settings.effective});
        let scrape = || async {
            let text = metrics::render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
            Ok::<_, StatusCode>(([("content-type", "text/plain; version=0.0.4; charset=utf-8")], text))
        };
        let routes =
            self.health.routes().route("/metrics", get(scrape)).route("/configz", get(|| async { Json(config) }));
        tracing::info!(address = options.bind_address, port = options.secure_port, "Serving securely");
        tokio::spawn(server.serve(guard.protect(routes, auth::non_resource)));
        Ok(())
    }

    fn build<C>(&self, context: &C, descriptor: &Descriptor<C>) -> Result<Controller> {
        let (name, Identity { account_prefix, event_source, .. }) = (descriptor.name(), self.identity);
        let client = if self.options.use_service_account_credentials {
            self.connector.account_client(&self.client, Key::new("kube-system", &format!("{account_prefix}{name}")))?
        } else if self.client.limiter.is_some() {
            self.connector.client()?
        } else {
            self.client.clone()
        };
        let client = client.with_known_kinds(self.identity.known_kinds);
        let recorder = Recorder::new(client.clone(), event_source);
        let setup = Setup {
            queue: crate::Queue::new(&name),
            client,
            recorder: recorder.clone(),
            settings: self.settings.clone(),
        };
        Ok((descriptor.build)(context, setup)?.deadline(self.options.reconcile_timeout.0).recorder(recorder))
    }

    /// Runs until a signal, which is a success, or until the Lease is lost, which is not.
    pub async fn run<C>(&self, context: impl FnOnce() -> C, selected: &[&Descriptor<C>]) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut controllers = JoinSet::new();
        let lead = async {
            if let Some(elector) = &self.elector {
                elector.acquire().await;
            }
            let context = context();
            for descriptor in selected {
                let (name, task) = (descriptor.name(), controllers.spawn(self.build(&context, descriptor)?.run()));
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
        };
        tokio::select! {
            lost = lead => return lost,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("Shutting down");
        controllers.shutdown().await;
        if let Some(elector) = &self.elector
            && let Err(error) = elector.release().await
        {
            tracing::warn!(err = %error, "Cannot release the Lease; it will expire");
        }
        Ok(())
    }
}

/// Starts logging, then reads the gates, so that their warnings are seen.
pub fn prepare(settings: &Settings, known: &[Gate]) -> Result<Gates> {
    logging::init(&settings.get()?)?;
    Gates::parse(known, &settings.get::<Options>()?.feature_gates)
}
