//! What to write over an operator's object.
//!
//! An object's content is replaced by what is shipped, with three exceptions: labels and annotations that others added,
//! the [values] that an admin set, and the few fields that belong to Kubernetes or to another controller.

mod others;
mod record;
mod rewrite;
#[cfg(test)]
mod tests;
pub mod values;
pub(crate) mod writers;

use std::collections::BTreeSet;

use olm_api::{Json, Kind, Meta, StringMap, json, kind, labels, rbac::Rule};
use serde_json::{Value, json};

pub(crate) use self::record::is_olms_own;
pub use self::rewrite::{Origin, Purpose, Rewrite};
use self::{others::Replicas, record::Record};

/// What becomes of the parts of an object that are not shipped any more, or that somebody changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// What the last bundle shipped and this one does not is removed. An admin's values stay.
    Upgrade,
    /// The same, but a ConfigMap's shipped values are put back. A Secret's never are.
    Repair,
    /// Nothing is removed, since another operator ships the object too.
    Share,
    /// The daemon makes the content itself, as it does a certificate. Labels and annotations are only added to.
    Generate,
    /// The object was given away, so none of its content stays.
    Replace,
}

/// The object to create.
pub fn first(wanted: &Value, merge: Merge) -> Value {
    let mut object = values::normalized(wanted);

    if merge != Merge::Generate {
        Record::of(&object).store_in(&mut object);
    }
    object
}

/// The object to put in the place of `live`.
pub fn next(kind: &Kind, live: &Value, wanted: &Value, merge: Merge) -> Value {
    let mut object = values::normalized(wanted);
    let mut shipped_now = Record::of(&object);
    let shipped_before = Record::last(live);

    let mut metadata = live["metadata"].clone();
    metadata.unset("managedFields");

    if matches!(merge, Merge::Upgrade | Merge::Repair | Merge::Replace) {
        remove_keys(&mut metadata, "labels", &shipped_before.labels);
        remove_keys(&mut metadata, "annotations", &shipped_before.annotations);
    }
    if merge == Merge::Replace {
        // The permission is used up, or two operators could take the object from each other for ever.
        remove_keys(&mut metadata, "annotations", &[labels::REPLACEABLE.into()].into());
    }
    add_metadata(&mut metadata, wanted);
    *object.slot(&["metadata"]) = metadata;

    if values::has_values(kind) && !matches!(merge, Merge::Generate | Merge::Replace) {
        let resets_edits = merge == Merge::Repair && *kind == kind::CONFIG_MAP;
        let rule = values::Rule { resets_edits, removes_unshipped: merge != Merge::Share };
        values::merge(&mut object, live, &shipped_before.values, rule);
    }

    let is_same_number = match shipped_before.replicas {
        Some(before) => shipped_now.replicas == Some(before),
        None => matches!(merge, Merge::Repair | Merge::Generate),
    };
    others::keep_all(kind, &mut object, live, if is_same_number { Replicas::AsBefore } else { Replicas::Changed });

    if merge == Merge::Share {
        shipped_now.include(shipped_before);
    }
    if merge != Merge::Generate {
        shipped_now.store_in(&mut object);
    }
    object
}

/// What to send in a server-side apply over `live`.
pub fn applied(kind: &Kind, live: &Value, wanted: &Value) -> Value {
    let fingerprint = |object: &Value| object["metadata"]["annotations"][labels::FINGERPRINT].clone();
    let replicas = if fingerprint(live) == fingerprint(wanted) { Replicas::AsBefore } else { Replicas::Changed };

    let mut object = wanted.clone();
    others::keep_overrides(kind, &mut object, live, replicas);
    object
}

fn remove_keys(metadata: &mut Value, map: &str, keys: &BTreeSet<String>) {
    if let Some(entries) = metadata.get_mut(map).and_then(Value::as_object_mut) {
        entries.retain(|key, _| !keys.contains(key));
    }
}

fn add_metadata(metadata: &mut Value, wanted: &Value) {
    for map in ["labels", "annotations"] {
        if wanted["metadata"][map].is_object() {
            json::merge(metadata.slot(&[map]), &wanted["metadata"][map]);
        }
    }

    for owner in wanted.list("/metadata/ownerReferences") {
        let owners = metadata.slot(&["ownerReferences"]).items();

        if owners.iter().all(|known| known["uid"] != owner["uid"]) {
            owners.push(owner.clone());
        }
    }
}

/// The top-level fields other than an object's identity, metadata and status.
pub fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let fields = object.as_object().into_iter().flatten();
    fields.filter(|(name, _)| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()))
}

/// Whether `live` has the content that is wanted, as far as can be told without knowing the API server's defaults.
pub fn has_same_content(live: &Value, wanted: &Value) -> bool {
    let mut wanted = values::normalized(wanted);
    drop_zero_values(&mut wanted);

    // In these fields, which have no defaults, anything extra changes the meaning.
    let exact_fields = ["/aggregationRule", "/webhooks/0/namespaceSelector", "/spec/selector", "/spec/podSelector"];
    let exact_lists = ["/subjects", "/spec/ingress", "/spec/ingress/0/from", "/spec/egress"];
    let rules = |object: &Value| json::decode::<Vec<Rule>>(&object["rules"]).unwrap_or_default();

    content(&wanted).all(|(name, field)| json::covers(&live[name], field))
        && exact_fields.iter().all(|pointer| live.pointer(pointer) == wanted.pointer(pointer))
        && exact_lists.iter().all(|pointer| live.list(pointer).len() == wanted.list(pointer).len())
        && (wanted["aggregationRule"].is_object() || rules(live) == rules(&wanted))
        && values::entries(live) == values::entries(&wanted)
}

/// A manifest that was written by a Go program states a zero for these fields when they are unset. The API server takes
/// that as a request for the default.
fn drop_zero_values(object: &mut Value) {
    for port in object.each_mut("/spec/ports") {
        if port["targetPort"] == 0 {
            port.unset("targetPort");
        }
    }

    if let Some(role) = object.get_mut("roleRef")
        && role["apiGroup"] == ""
    {
        role.unset("apiGroup");
    }
}

/// Whether `live` has exactly the labels, annotations and owners of `next`. The record of what was shipped is no reason
/// to write by itself.
pub fn has_same_metadata(live: &Value, next: &Value) -> bool {
    let annotations = |object: &Meta| -> StringMap {
        let mut annotations = object.annotations.clone();
        annotations.remove(labels::SHIPPED);
        annotations
    };
    let owners =
        |object: &Meta| -> BTreeSet<String> { object.owner_references.iter().map(|owner| owner.uid.clone()).collect() };

    let live = Meta::of(live);
    let next = Meta::of(next);

    live.labels == next.labels && annotations(&live) == annotations(&next) && owners(&live) == owners(&next)
}

/// Whether `live` has all the metadata and the content that is wanted.
pub fn is_current(live: &Value, wanted: &Value) -> bool {
    let mut metadata = live["metadata"].clone();
    add_metadata(&mut metadata, wanted);

    has_same_metadata(live, &json!({"metadata": metadata})) && has_same_content(live, wanted)
}

/// Whether somebody has changed or added a value in a shipped Secret or ConfigMap.
pub fn has_edited_values(kind: &Kind, live: &Value) -> bool {
    values::has_values(kind) && values::has_edits(live, &Record::last(live).values)
}
