//! Uninstalls operators.
//!
//! A purge can wait long for a finalizer. So each uninstall is a task of its own, which a page that is closed does not
//! end halfway, and which any page can follow or stop.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail, ensure};
use axum::{Json, extract::State};
use olm_api::json;
use olm_client::{
    Failure,
    uninstall::{Awaited, Extent, Removal},
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{Answer, Confirmed, Console, Named, Shared, reply};

/// The uninstalls that are under way.
#[derive(Default)]
pub(super) struct Removals(Mutex<Vec<Running>>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    #[serde(flatten)]
    install: Named,
    waiting_for: Option<String>,
    #[serde(skip)]
    stop: Arc<Notify>,
}

impl Removals {
    fn lock(&self) -> MutexGuard<'_, Vec<Running>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns what is notified when the user stops this uninstall.
    fn begin(&self, install: &Named) -> Result<Arc<Notify>> {
        let mut all = self.lock();
        let is_running = all.iter().any(|running| running.install == *install);
        ensure!(!is_running, "{} is being uninstalled already", install.key());

        let stop = Arc::new(Notify::new());
        all.push(Running { install: install.clone(), waiting_for: None, stop: stop.clone() });
        Ok(stop)
    }

    fn record_wait(&self, install: &Named, awaited: &Awaited) {
        if let Some(running) = self.lock().iter_mut().find(|running| running.install == *install) {
            running.waiting_for = Some(awaited.to_string());
        }
    }

    fn stop(&self, install: &Named) {
        if let Some(running) = self.lock().iter().find(|running| running.install == *install) {
            running.stop.notify_one();
        }
    }

    fn end(&self, install: &Named) {
        self.lock().retain(|running| running.install != *install);
    }
}

async fn run_until_stopped(
    console: &Console,
    request: &Confirmed<String>,
    extent: Extent,
    stop: &Notify,
) -> Result<Removal> {
    let Confirmed { named, shown } = request;
    let key = named.key();
    let record_wait = |awaited: &Awaited| console.removals.record_wait(named, awaited);

    tokio::select! {
        removal = console.session.uninstall_reporting(named.api()?, &key, extent, shown, &record_wait) => removal,
        () = stop.notified() => {
            bail!(Failure::NotReady("the uninstall was stopped; uninstall again to finish it".into()))
        }
    }
}

pub(super) async fn preview(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let install = console.install(&json::decode(&body)?).await?;
    let extent: Extent = json::decode(&body)?;

    reply(console.session.plan_uninstall(&install, extent).await?)
}

/// What was shown is the removal's fingerprint.
pub(super) async fn uninstall(State(console): Shared, Json(body): Json<Value>) -> Answer {
    let request: Confirmed<String> = json::decode(&body)?;
    let extent: Extent = json::decode(&body)?;
    let stop = console.removals.begin(&request.named)?;

    let task = tokio::spawn(async move {
        let removal = run_until_stopped(&console, &request, extent, &stop).await;
        console.removals.end(&request.named);
        removal
    });
    reply(task.await??)
}

pub(super) async fn running(State(console): Shared) -> Answer {
    reply(&*console.removals.lock())
}

/// It is no error if the uninstall has ended meanwhile.
pub(super) async fn stop(State(console): Shared, Json(named): Json<Named>) -> Answer {
    console.removals.stop(&named);
    reply(json!({}))
}
