//! Writes the daemon's own objects, such as its certificates, its Services and its revision records.
//!
//! An operator's objects are written by [`crate::install`], which also asks whose an object is.
//!
//! Neither of the two fights over an object. `update` tells drift from what the API server and admission made of a
//! write, `patch` does so for single fields, and `goal` remembers the answers and delays a repair that keeps being undone.

mod goal;
mod patch;
mod update;

use futures::StreamExt;
use olm_api::{Key, Kind, Meta, Resource, json, labels};
use olm_policy::update::{Merge, Purpose, is_current, next};
use olm_runtime::{
    Client, Store,
    client::{Result, found},
};
use serde_json::{Value, json};

use self::goal::Scrutiny;
pub use self::{
    goal::{Goal, Restraint},
    patch::{Precondition, amend},
    update::{Premise, Request, Update, Verdict, note_created},
};

/// How many of the requests that [`together`] awaits are in flight at once.
const CONCURRENT_REQUESTS: usize = 8;

/// Whether an object probably exists. That only decides which request is tried first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    Present,
    Absent,
}

/// What an attempt to create an object came to.
enum Creation {
    Created(Value),
    AlreadyExists(Value),
}

async fn try_create(client: &Client, kind: &Kind, wanted: &Value) -> Result<Creation> {
    let conflict = match client.create(kind, wanted).await {
        Ok(created) => return Ok(Creation::Created(created)),
        Err(error) if error.is_conflict() => error,
        Err(error) => return Err(error),
    };

    // Reading it also puts it into the cache, in case it is ours and the reply to its creation was lost.
    match client.refresh(kind, &Key::of(wanted)).await? {
        Some(existing) => Ok(Creation::AlreadyExists(existing)),
        None => Err(conflict),
    }
}

/// Creates an object, unless one has its name. Returns the object that is there now, whether it is new or not.
pub async fn create_or_find(client: &Client, kind: &Kind, wanted: &Value) -> Result<Value> {
    match try_create(client, kind, wanted).await? {
        Creation::Created(object) | Creation::AlreadyExists(object) => Ok(object),
    }
}

/// Creates an object, unless one has its name. Returns the one that was there already, if any.
pub async fn create_or_get(client: &Client, kind: &Kind, wanted: &Value) -> Result<Option<Value>> {
    match try_create(client, kind, wanted).await? {
        Creation::Created(_) => Ok(None),
        Creation::AlreadyExists(existing) => Ok(Some(existing)),
    }
}

/// Creates an object, or replaces its content. Labels, annotations and owners are only added to.
pub async fn upsert(client: &Client, kind: &Kind, wanted: &Value, expect: Expect) -> Result<()> {
    if expect == Expect::Present
        && let Some(live) = client.refresh(kind, &Key::of(wanted)).await?
    {
        return write_over(client, kind, &live, wanted).await;
    }

    match try_create(client, kind, wanted).await? {
        Creation::Created(stored) => note_created(kind, wanted, &stored),
        Creation::AlreadyExists(live) => write_over(client, kind, &live, wanted).await?,
    }
    Ok(())
}

async fn write_over(client: &Client, kind: &Kind, live: &Value, wanted: &Value) -> Result<()> {
    let next = next(kind, live, wanted, Merge::Generate);
    let update = Update {
        client,
        kind,
        live,
        wanted,
        next: &next,
        request: Request::Replace,
        purpose: Purpose::Install,
        premise: Premise::None,
    };

    if let Verdict::Write(fields) = update.verdict().await? {
        let stored = replace(&update).await?;
        update.note_written(&fields, &stored);
    }
    Ok(())
}

/// An object of OLM's whose immutable part differs is deleted and created again.
async fn replace(update: &Update<'_>) -> Result<Value> {
    let Update { client, kind, .. } = update;
    let metadata = Meta::of(update.live);

    match client.replace(kind, update.next).await {
        Err(error) if error.is_immutable_change() && metadata.label(labels::MANAGED) == "true" => {
            client.delete(kind, &metadata).await?;
            client.create(kind, update.wanted).await
        }
        other => other,
    }
}

/// As [`upsert`], but it sends nothing if the cached object is as wanted.
pub async fn ensure<T: Resource>(client: &Client, store: &Store<T>, wanted: &Value) -> Result<()> {
    match store.get(&Key::of(wanted)) {
        Some(cached) if needs_no_request(&*cached, wanted) => Ok(()),
        Some(_) => upsert(client, &store.kind, wanted, Expect::Present).await,
        None => upsert(client, &store.kind, wanted, Expect::Absent).await,
    }
}

/// Whether a cached object looks as wanted, or has not changed since it was last left as it is.
pub fn needs_no_request<T: Resource>(cached: &T, wanted: &Value) -> bool {
    is_current(&json::of(cached), wanted) || Goal::of_object(cached.meta(), wanted).recall(Scrutiny::Stated).is_some()
}

/// Deletes the unwanted objects among those that a store has under an index key.
pub async fn delete_where<T: Resource>(
    client: &Client,
    store: &Store<T>,
    index_key: &str,
    is_unwanted: impl Fn(&Meta) -> bool,
) -> Result<()> {
    for object in store.indexed(index_key) {
        let metadata = object.meta();

        if is_unwanted(metadata) && !metadata.is_deleting() {
            client.delete(&store.kind, metadata).await?;
        }
    }
    Ok(())
}

/// Awaits all of the work, a few at a time, and returns the outcomes in order. One failure stops no other.
pub async fn together<F: Future>(work: Vec<F>) -> Vec<F::Output> {
    futures::stream::iter(work).buffered(CONCURRENT_REQUESTS).collect().await
}

/// Whether a developer has pointed an object's webhooks at their own machine, so that it must be left alone.
pub fn is_redirected(object: &Meta) -> bool {
    object.annotations.contains_key(labels::REDIRECTED)
}

/// Takes a finalizer off an object, if it has it. An object that is gone counts as done.
pub async fn remove_finalizer(client: &Client, kind: &Kind, object: &Meta, finalizer: &str) -> Result<()> {
    let others: Vec<_> = object.finalizers.iter().filter(|name| *name != finalizer).collect();

    if others.len() < object.finalizers.len() {
        // The patch replaces the whole list, so it must fail if the object has changed since it was seen.
        found(client.patch_seen(kind, object, json!({"metadata": {"finalizers": others}})).await)?;
    }
    Ok(())
}
