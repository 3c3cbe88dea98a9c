//! Keeps a few fields of an object that is otherwise somebody else's, such as a label or a CRD's conversion.

use olm_api::{Kind, Meta, json};
use olm_policy::drift::FieldPath;
use olm_runtime::{Client, client::Result};
use serde_json::{Value, json};

use super::goal::{Goal, Scrutiny};

/// Whether a patch conflicts if the object has changed since it was seen.
#[derive(Clone, Copy)]
pub enum Precondition {
    None,
    Unchanged,
}

/// Sends a merge patch, unless admission undoes it or another controller keeps doing so. Returns the patched object.
///
/// This is for any patch that a controller sends whenever it finds a field to be different.
pub async fn amend(
    client: &Client,
    kind: &Kind,
    seen: &Meta,
    patch: Value,
    precondition: Precondition,
) -> Result<Option<Value>> {
    let key = seen.key();
    let fields = FieldPath::all_in_patch(&patch);
    let goal = Goal::of_fields(seen, &fields, &patch);

    if goal.recall(Scrutiny::Stated).is_some() {
        return Ok(None);
    }

    // A controller that may patch an object need not be allowed to get it. An empty dry run shows it just as well.
    let live = async { client.dry_run().patch(kind, &key, &json!({})).await.unwrap_or_default() };
    if !goal.may_write(kind, seen, &fields, live).await {
        return Ok(None);
    }

    let stored = match precondition {
        Precondition::None => client.patch(kind, &key, &patch).await?,
        Precondition::Unchanged => client.patch_seen(kind, seen, patch.clone()).await?,
    };
    goal.note_written(&fields);

    let mut patched_again = stored.clone();
    json::merge(&mut patched_again, &patch);
    if patched_again != stored {
        Goal::of_fields(&Meta::of(&stored), &fields, &patch).settle(Scrutiny::Stated);
    }
    Ok(Some(stored))
}
