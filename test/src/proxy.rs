//! A proxy in front of the API server, which records a daemon's writes and injects faults.
//!
//! This file has what a test calls. `forward` passes requests on, and `ledger` decides which of them meet a fault.

mod forward;
mod ledger;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use olm_api::Kind;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::ledger::Ledger;
use crate::waiting::patiently;
use crate::{ControlPlane, Daemon, eventually, https, listen, program, serve};

/// How long a daemon must write nothing to count as quiet.
const QUIET_PERIOD: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// The daemon is killed at every nth write, after the API server has stored it and before the daemon hears so.
    Kill(usize),
    /// Watch events come late, and some watches end with an expired resource version.
    Watches,
    /// Some requests get 409, 429 or 500, hang, or succeed with their reply lost.
    Errors,
    /// Every write is stored and its reply is lost, while watch events come late.
    LostReplies,
}

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    server_url: String,
    http: reqwest::Client,
    ledger: Arc<Mutex<Ledger>>,
    /// Makes writes take turns under [`Fault::Kill`], so that exactly one is in flight at a kill.
    write_turn: Arc<tokio::sync::Mutex<()>>,
    /// The end of the path of the watches whose events are held back, such as `/subscriptions`.
    held_back: watch::Sender<Option<String>>,
}

impl Proxy {
    pub fn start(cluster: &ControlPlane) -> Self {
        let (listener, address) = listen();
        let proxy = Self {
            url: format!("http://{address}"),
            server_url: cluster.server.url.clone(),
            http: https(&cluster.server.ca),
            ledger: Arc::default(),
            write_turn: Arc::default(),
            held_back: watch::Sender::default(),
        };

        serve(listener, Router::new().fallback(forward::forward).with_state(proxy.clone()));
        proxy
    }

    /// The flag that sends a daemon through this proxy.
    pub fn flag(&self) -> String {
        format!("--master={}", self.url)
    }

    /// Switches to a fault, with a seed for its random choices. Returns how many were injected since the last call.
    pub fn inject(&self, fault: Fault, seed: u64) -> usize {
        self.ledger.lock().switch_to(fault, seed)
    }

    /// Runs `work` while the daemon hears of no change to a kind.
    pub fn holding_back(&self, kind: &Kind, work: impl FnOnce()) {
        self.held_back.send_replace(Some(format!("/{}", kind.plural)));
        work();
        self.held_back.send_replace(None);
    }

    /// Every write that was passed on so far, as `METHOD PATH`.
    pub fn writes(&self) -> Vec<String> {
        self.ledger.lock().writes.clone()
    }

    /// Every request so far but the watches, as `METHOD PATH`. Unlike [`Self::writes`], it has Events and dry runs.
    pub fn requests(&self) -> Vec<String> {
        self.ledger.lock().requests.clone()
    }

    /// Waits for a period in which nothing is written.
    #[track_caller]
    pub fn wait_quiet(&self) {
        wait_for_pause(QUIET_PERIOD, || self.writes());
    }

    /// Waits for a period in which no request that counts is sent, not even a read.
    #[track_caller]
    pub fn wait_idle(&self, period: Duration, is_counted: fn(&str) -> bool) {
        wait_for_pause(period, || {
            let ledger = self.ledger.lock();
            ledger.requests.iter().filter(|request| is_counted(request)).cloned().collect()
        });
    }

    /// Runs `work` beside a daemon that goes through this proxy, and that is started again whenever it is killed.
    pub fn supervise<T: Send>(&self, cluster: &ControlPlane, flags: &[&str], work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let mut daemon = self.start_victim(cluster, flags);

            // One wait may span a hundred restarts, which take seconds each on a busy machine.
            let worker = scope.spawn(|| patiently(work));

            while !worker.is_finished() {
                let was_killed = self.ledger.lock().victim.is_none();
                if was_killed {
                    drop(daemon);
                    daemon = self.start_victim(cluster, flags);
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            self.ledger.lock().victim = None;

            worker.join().unwrap_or_else(|panic| {
                eprintln!("The last writes: {:#?}", self.writes().last_chunk::<20>());
                eprintln!("The daemon's log:\n{}", daemon.log());
                std::panic::resume_unwind(panic)
            })
        })
    }

    /// Starts the daemon that [`Fault::Kill`] kills next.
    fn start_victim(&self, cluster: &ControlPlane, flags: &[&str]) -> Daemon {
        let proxy_flag = self.flag();
        let mut all_flags = vec![&proxy_flag, "--leader-elect=false", "--use-service-account-credentials=false"];
        all_flags.extend(flags);

        let daemon = cluster.spawn_daemon(program(), &all_flags);
        self.ledger.lock().victim = Some(daemon.pid());
        daemon
    }
}

/// Waits until a list of requests has not grown for a period.
#[track_caller]
fn wait_for_pause(period: Duration, so_far: impl Fn() -> Vec<String>) {
    let mut count = so_far().len();
    let mut quiet_since = Instant::now();

    eventually(|| {
        let requests = so_far();
        if requests.len() != count {
            count = requests.len();
            quiet_since = Instant::now();
        }

        if quiet_since.elapsed() > period {
            Ok(())
        } else {
            Err(format!("the daemon still sends requests: {:?}", requests.last_chunk::<5>()))
        }
    });
}
