//! Writes the daemon's own objects, such as its certificates, its Services and its revision records.
//!
//! An operator's objects are written by [`crate::install`], which also asks whose an object is.

use olm_api::{Key, Kind, Meta, Resource, json, labels};
use olm_policy::update::{self, Merge};
use olm_runtime::{
    Client, Store,
    client::{Result, found},
};
use serde_json::{Value, json};

pub fn meta_of(object: &Value) -> Meta {
    Meta::of(object)
}

/// Creates an object, or else reads the one that has its name. Also returns whether it is new.
pub async fn create_or_find(client: &Client, kind: &Kind, wanted: &Value) -> Result<(Value, bool)> {
    match client.create(kind, wanted).await {
        Err(error) if error.is_conflict() => Ok((client.refresh(kind, &Key::of(wanted)).await?.ok_or(error)?, false)),
        other => Ok((other?, true)),
    }
}

/// Creates an object, or else returns the one that has its name. `expected` saves the attempt.
pub async fn create_or_get(client: &Client, kind: &Kind, wanted: &Value, expected: bool) -> Result<Option<Value>> {
    if expected && let Some(live) = client.refresh(kind, &Key::of(wanted)).await? {
        return Ok(Some(live));
    }
    create_or_find(client, kind, wanted).await.map(|(live, is_new)| (!is_new).then_some(live))
}

/// Creates an object, or replaces its content. Labels, annotations and owners are only added to.
pub async fn upsert(client: &Client, kind: &Kind, wanted: &Value, expected: bool) -> Result<()> {
    let Some(live) = create_or_get(client, kind, wanted, expected).await? else {
        return Ok(());
    };
    if update::is_current(&live, wanted) {
        return Ok(());
    }

    let metadata = Meta::of(&live);

    match client.replace(kind, &update::next(kind, &live, wanted, Merge::Generate)).await {
        Err(error) if error.is_immutable_change() && metadata.label(labels::MANAGED) == "true" => {
            client.delete(kind, &metadata).await?;
            client.create(kind, wanted).await.map(drop)
        }
        other => other.map(drop),
    }
}

/// Sends nothing if the cached object is as wanted.
pub async fn ensure<T: Resource>(client: &Client, store: &Store<T>, wanted: &Value) -> Result<()> {
    match store.get(&Key::of(wanted)) {
        Some(cached) if update::is_current(&json::of(&*cached), wanted) => Ok(()),
        cached => upsert(client, &store.kind, wanted, cached.is_some()).await,
    }
}

/// Deletes the objects under an index term that pass a test.
pub async fn delete_where<T: Resource>(
    client: &Client,
    store: &Store<T>,
    term: &str,
    test: impl Fn(&Meta) -> bool,
) -> Result<()> {
    for object in store.indexed(term) {
        if test(object.meta()) && !object.meta().is_deleting() {
            client.delete(&store.kind, object.meta()).await?;
        }
    }
    Ok(())
}

/// Awaits all, a few at a time, and returns the outcomes in order. One failure stops no other.
pub async fn together<F: Future>(work: Vec<F>) -> Vec<F::Output> {
    use futures::StreamExt;
    futures::stream::iter(work).buffered(8).collect().await
}

/// Whether a developer has pointed an object's webhooks at their own machine, so that it must be left alone.
pub fn is_redirected(object: &Meta) -> bool {
    object.annotations.contains_key(labels::REDIRECTED)
}

pub async fn remove_finalizer(client: &Client, kind: &Kind, object: &Meta, finalizer: &str) -> Result<()> {
    let rest: Vec<_> = object.finalizers.iter().filter(|name| *name != finalizer).collect();

    if rest.len() < object.finalizers.len() {
        found(client.patch_seen(kind, object, json!({"metadata": {"finalizers": rest}})).await)?;
    }
    Ok(())
}
