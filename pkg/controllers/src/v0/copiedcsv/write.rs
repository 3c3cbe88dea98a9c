//! Makes, repairs or deletes one copy.

use olm_api::{Csv, FIELD_MANAGER, Json, Key, Meta, StringMap, builtin::Partial, json, kind};
use olm_policy::drift::FieldPath;
use olm_render::copy;
use olm_runtime::client::{Result, found};
use serde_json::{Value, json};

use super::{Context, Source};
use crate::{apply::Goal, cluster::Copy};

/// Asks for an answer without the spec and the status. They are most of a CSV, and the cache keeps neither of a copy.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub(super) async fn reconcile_copy(context: &Context, key: &Key) -> Result<()> {
    let Some(live) = context.copies.get(key) else {
        return create_if_wanted(context, key).await;
    };

    let Some(source) = source_wanting(context, &live.source(), key) else {
        if !live.metadata.is_deleting() {
            context.client.delete(&kind::CSV, &live.metadata).await?;
        }
        return Ok(());
    };

    if is_active(context, &key.namespace) && source.is_admitted && !context.ledger.is_intact(&live, &source.csv) {
        repair(context, &source.csv, &live).await?;
    }
    Ok(())
}

async fn create_if_wanted(context: &Context, key: &Key) -> Result<()> {
    // A CSV that runs in the namespace keeps its name.
    if !is_active(context, &key.namespace) || context.csvs.get(key).is_some() {
        return Ok(());
    }

    for group in context.groups.targeting(&key.namespace) {
        if let Some(source) = source_wanting(context, &Key::new(&group.metadata.namespace, &key.name), key)
            && source.is_admitted
        {
            return write(context, &source.csv, &render(&source.csv, key), None).await;
        }
    }
    Ok(())
}

/// The source with this key, if it wants that copy.
fn source_wanting(context: &Context, source: &Key, copy: &Key) -> Option<Source> {
    Source::find(context, source).filter(|source| source.wants_copy_in(context, &copy.namespace))
}

fn is_active(context: &Context, namespace: &str) -> bool {
    context.namespaces.find("", namespace).is_some_and(|namespace| !namespace.metadata.is_deleting())
}

fn render(source: &Csv, key: &Key) -> Csv {
    let mut wanted = copy::render(source);
    wanted.metadata.namespace.clone_from(&key.namespace);
    wanted
}

/// Writes over a copy that is not intact, unless that has to wait because somebody keeps changing it.
async fn repair(context: &Context, source: &Csv, live: &Copy) -> Result<()> {
    let key = live.metadata.key();
    let wanted = render(source, &key);
    if accept_mutations(context, live, source, &wanted.metadata).await? {
        return Ok(());
    }

    // The cache does not show which fields of a copy have changed.
    let whole_copy = [FieldPath::default()];
    let goal = Goal::of_object(&live.metadata, &source.metadata.resource_version);
    let read_copy = async { context.client.get(&kind::CSV, &key).await.ok().flatten().unwrap_or_default() };

    if goal.may_write(&kind::CSV, &live.metadata, &whole_copy, read_copy).await {
        write(context, source, &wanted, Some(live)).await?;
        goal.note_written(&whole_copy);
    }
    Ok(())
}

/// Writes a copy, and then its status.
async fn write(context: &Context, source: &Csv, wanted: &Csv, live: Option<&Copy>) -> Result<()> {
    let mut object = json::of(wanted);
    let mut status = object.unset("status").unwrap_or_default();
    let client = context.client.accepting(METADATA_ONLY);

    let written = match live {
        Some(live) => replace(context, live, object).await,
        None => client.create(&kind::CSV, &object).await,
    };
    let written = match written {
        // The namespace is being deleted.
        Err(error) if error.is_not_found() || error.is_namespace_terminating() => return Ok(()),
        other => other?,
    };

    let stored = Meta::of(&written);
    context.ledger.note_written(&stored, source);

    if status == written["status"] {
        make_differ(&mut status);
    }
    found(client.replace_status(&kind::CSV, &stored, status).await)?;
    Ok(())
}

/// Accepts a copy that differs only by labels and annotations which admission added or changed. Returns whether it did.
///
/// The ledger learns of those from the answer to each write, so only a new leader has to look.
async fn accept_mutations(context: &Context, live: &Copy, source: &Csv, wanted: &Meta) -> Result<bool> {
    if !context.ledger.is_current(live, source) {
        return Ok(false);
    }

    let stored = context.client.get::<Partial>(&kind::CSV, &live.metadata.key()).await?.unwrap_or_default().metadata;

    // Nobody else has set a value, or the copy would not be current. Only a removal leaves no trace.
    let lacks_nothing =
        has_keys_of(&stored.labels, &wanted.labels) && has_keys_of(&stored.annotations, &wanted.annotations);
    if lacks_nothing {
        context.ledger.accept_metadata(&stored, source);
    }
    Ok(lacks_nothing)
}

fn has_keys_of(whole: &StringMap, part: &StringMap) -> bool {
    part.keys().all(|key| whole.contains_key(key))
}

/// Also makes the API server forget the other writers, and our own write of the status. `Copy::untouched` relies on that.
async fn replace(context: &Context, live: &Copy, mut object: Value) -> Result<Value> {
    let only_writer = json!({
        "manager": FIELD_MANAGER,
        "operation": "Update",
        "apiVersion": kind::CSV.api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": {}},
    });
    let metadata = json!({"resourceVersion": live.metadata.resource_version, "managedFields": [only_writer]});
    json::merge(object.slot(&["metadata"]), &metadata);

    context.client.replace(&kind::CSV, &object).await
}

/// A write that changes nothing would not be recorded as ours, so this adds or removes a field that means nothing.
fn make_differ(status: &mut Value) {
    if status.unset("cleanup").is_none() {
        *status.slot(&["cleanup"]) = json!({});
    }
}
