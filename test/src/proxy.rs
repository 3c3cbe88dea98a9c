//! A proxy in front of the API server that counts a daemon's writes, and injects faults.

use crate::{ControlPlane, Daemon, block_on, eventually};
use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use serde_json::json;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use std::time::Instant;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// The daemon is killed at each write of so many, once the API server has stored it and before it hears so.
    Kill(usize),
    /// Watch events come late, and some are dropped with an expired resource version.
    Watches,
    /// Some requests get 409, 429 or 500, hang, or succeed with their reply lost.
    Errors,
    /// Every write is stored and its reply is lost, while watch events come late.
    LostReplies,
}

#[derive(Default)]
struct Ledger {
    fault: Fault,
    random: u64,
    victim: Option<Pid>,
    /// Every write that was sent on, as `METHOD PATH`.
    writes: Vec<String>,
    /// Each stored version of an object. A write that stores nothing new is no point to crash at.
    versions: HashSet<String>,
    injected: usize,
}

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    server: String,
    http: reqwest::Client,
    ledger: Arc<Mutex<Ledger>>,
    /// Makes writes take turns, so that exactly one is in flight at a kill.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// The plural of a kind whose watch events are held back.
    held: tokio::sync::watch::Sender<Option<String>>,
}

impl Proxy {
    /// A seeded number below a bound.
    fn roll(&self, bound: u64) -> u64 {
        let mut ledger = self.ledger.lock();
        ledger.random = ledger.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (ledger.random >> 33) % bound
    }

    /// A short run must not get through by luck.
    fn is_unharmed(&self) -> bool {
        self.ledger.lock().injected == 0
    }

    fn refuse(&self, code: StatusCode) -> Response {
        self.ledger.lock().injected += 1;
        olm_runtime::serving::status(code, "injected")
    }

    fn watch(self, answer: reqwest::Response) -> Body {
        Body::from_stream(futures::stream::unfold(Some((answer, Vec::new())), move |state| {
            let proxy = self.clone();
            async move {
                let (mut answer, mut pending) = state?;
                while !pending.contains(&b'\n') {
                    pending.extend(answer.chunk().await.ok()??);
                }
                let line: Vec<u8> = pending.drain(..=pending.iter().position(|it| *it == b'\n')?).collect();
                let flows = |held: &Option<String>| held.as_ref().is_none_or(|it| !answer.url().path().ends_with(it));
                proxy.held.subscribe().wait_for(flows).await.ok()?;
                let fault = proxy.ledger.lock().fault;
                if matches!(fault, Fault::Watches | Fault::LostReplies) {
                    if fault == Fault::Watches && (proxy.is_unharmed() || proxy.roll(8) == 0) {
                        proxy.ledger.lock().injected += 1;
                        let expired = json!({"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "message": "too old resource version", "code": 410}});
                        return Some((Ok(Bytes::from(format!("{expired}\n"))), None));
                    }
                    tokio::time::sleep(Duration::from_millis(proxy.roll(300))).await;
                }
                Some((Ok::<_, std::io::Error>(line.into()), Some((answer, pending))))
            }
        }))
    }

    /// Returns whether the daemon is not to hear the reply.
    fn stored(&self, what: &str, text: &[u8]) -> bool {
        let (object, mut ledger) = (serde_json::from_slice::<Value>(text).unwrap_or_default(), self.ledger.lock());
        let is_new = ledger
            .versions
            .insert(format!("{what} {} {}", object["metadata"]["resourceVersion"], object["details"]["uid"]));
        let is_due = is_new && matches!(ledger.fault, Fault::Kill(stride) if ledger.versions.len() % stride == 0);
        let killed = ledger.victim.take_if(|_| is_due).is_some_and(|pid| kill_process(pid, Signal::KILL).is_ok());
        let is_lost = killed || (is_new && ledger.fault == Fault::LostReplies);
        ledger.injected += usize::from(is_lost);
        is_lost
    }

    async fn pass(State(proxy): State<Self>, request: Request) -> Result<Response, StatusCode> {
        let (head, body) = request.into_parts();
        let (what, body) = (
            format!("{} {}", head.method, head.uri.path()),
            axum::body::to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::BAD_REQUEST)?,
        );
        let is_chore = ["/leases", "/events", "/token", "reviews", "/kube-system/serviceaccounts", "dryRun"]
            .iter()
            .any(|it| head.uri.to_string().contains(it));
        let (is_write, is_watch, fault) =
            (head.method != "GET" && !is_chore, head.uri.to_string().contains("watch=true"), proxy.ledger.lock().fault);
        let luck = if fault == Fault::Errors && !is_chore { proxy.roll(25) } else { u64::MAX };
        match luck {
            _ if is_write && fault == Fault::Errors && proxy.is_unharmed() => {
                return Ok(proxy.refuse(StatusCode::INTERNAL_SERVER_ERROR));
            }
            0 if is_write => return Ok(proxy.refuse(StatusCode::CONFLICT)),
            1 => return Ok(proxy.refuse(StatusCode::TOO_MANY_REQUESTS)),
            2 => return Ok(proxy.refuse(StatusCode::INTERNAL_SERVER_ERROR)),
            3 => {
                tokio::time::sleep(Duration::from_millis(1500)).await;
                return Ok(proxy.refuse(StatusCode::GATEWAY_TIMEOUT));
            }
            _ => {}
        }
        let victim = proxy.ledger.lock().victim;
        let _turn = if is_write && matches!(fault, Fault::Kill(_)) { Some(proxy.turn.lock().await) } else { None };
        if is_write && matches!(fault, Fault::Kill(_)) && (victim.is_none() || victim != proxy.ledger.lock().victim) {
            return Err(StatusCode::BAD_GATEWAY);
        }
        proxy.ledger.lock().writes.extend(is_write.then(|| what.clone()));
        let mut headers = head.headers;
        headers.remove("host");
        // On a task of its own, so that it ends although its client has gone.
        let sent = tokio::spawn(
            proxy.http.request(head.method, format!("{}{}", proxy.server, head.uri)).headers(headers).body(body).send(),
        );
        let answer = sent.await.ok().and_then(Result::ok).ok_or(StatusCode::BAD_GATEWAY)?;
        let code = answer.status();
        if is_watch && code.is_success() {
            return Ok(proxy.clone().watch(answer).into_response());
        }
        let text = answer.bytes().await.map_err(|_| StatusCode::BAD_GATEWAY)?;
        if is_write && code.is_success() && proxy.stored(&what, &text) {
            return Err(StatusCode::BAD_GATEWAY);
        }
        Ok(if luck == 4 {
            proxy.refuse(StatusCode::GATEWAY_TIMEOUT)
        } else {
            (code, [("content-type", "application/json")], text).into_response()
        })
    }

    pub fn start(cluster: &ControlPlane) -> Self {
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
        let (url, (server, ca)) = (format!("http://{}", listener.local_addr().expect("an address")), cluster.server());
        let (ledger, turn, held) = Default::default();
        let proxy = Self { url, server, http: crate::https(&ca), ledger, turn, held };
        let server = axum::serve(listener, Router::new().fallback(Self::pass).with_state(proxy.clone())).into_future();
        block_on(async { drop(tokio::spawn(server)) });
        proxy
    }

    /// Returns how many faults were injected since the last call.
    pub fn inject(&self, fault: Fault, seed: u64) -> usize {
        let mut ledger = self.ledger.lock();
        (ledger.fault, ledger.random) = (fault, seed);
        std::mem::take(&mut ledger.injected)
    }

    /// Runs `work` while the daemon hears of no change to a kind.
    pub fn holding_back(&self, kind: &olm_api::Kind, work: impl FnOnce()) {
        self.held.send_replace(Some(format!("/{}", kind.plural)));
        work();
        self.held.send_replace(None);
    }

    pub fn writes(&self) -> Vec<String> {
        self.ledger.lock().writes.clone()
    }

    /// Waits for a period in which nothing is written.
    #[track_caller]
    pub fn wait_quiet(&self) {
        let mut last = (self.writes().len(), Instant::now());
        eventually(|| {
            let all = self.writes();
            if all.len() != last.0 {
                last = (all.len(), Instant::now());
            }
            (last.1.elapsed() > Duration::from_millis(2500))
                .then_some(())
                .ok_or_else(|| format!("it still writes: {:?}", all.last_chunk::<5>()))
        });
    }

    pub fn flag(&self) -> String {
        format!("--master={}", self.url)
    }

    /// Runs `work` beside a daemon that goes through this proxy, and is started again whenever it is killed.
    pub fn supervise<T: Send>(&self, cluster: &ControlPlane, flags: &[&str], work: impl FnOnce() -> T + Send) -> T {
        let start = || -> Daemon {
            let daemon = cluster.spawn_daemon(
                crate::program(),
                &[&[&self.flag(), "--leader-elect=false", "--use-service-account-credentials=false"], flags].concat(),
            );
            self.ledger.lock().victim = Some(daemon.pid());
            daemon
        };
        std::thread::scope(|scope| {
            // One wait may span a hundred restarts, which take seconds each on a busy machine.
            let (mut daemon, worker) = (start(), scope.spawn(|| crate::patiently(work)));
            while !worker.is_finished() {
                if self.ledger.lock().victim.is_none() {
                    drop(daemon);
                    daemon = start();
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
}
