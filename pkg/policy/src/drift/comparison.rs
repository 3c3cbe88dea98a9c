//! Tells drift from what the API server and its admission plugins make of a write.
//!
//! A dry run of the write shows what would be stored, with the defaults, the normalised values and the injected parts.
//! That alone is not enough, because an injector may stamp each write with the time, or act only on a creation. So a
//! field in which the live object differs from the dry run counts only if `managedFields` does not put it down to
//! admission.

use std::collections::BTreeSet;

use olm_api::{Json, labels};
use serde_json::Value;

use super::FieldPath;
use crate::update::{self, writers};

/// Whether OLM's last write of an object was made from what is wanted now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastWrite {
    /// It was, so a field that is still OLM's can differ only by admission's doing.
    AsWanted,
    Unknown,
}

/// Three versions of one object, or of one of its fields.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub live: &'a Value,
    /// What a write would send.
    pub sent: &'a Value,
    /// What the API server says it would store then.
    pub would_be_stored: &'a Value,
}

impl<'a> Versions<'a> {
    fn map(self, part: impl Fn(&'a Value) -> &'a Value) -> Self {
        Self { live: part(self.live), sent: part(self.sent), would_be_stored: part(self.would_be_stored) }
    }

    /// The names of the fields that are stored, or would be.
    fn names(self) -> BTreeSet<&'a String> {
        let maps = [self.live, self.would_be_stored].into_iter().filter_map(Value::as_object);
        maps.flat_map(|map| map.keys()).collect()
    }
}

/// The fields for whose sake an object has to be written.
pub fn differences(object: Versions<'_>, last_write: LastWrite) -> Vec<FieldPath> {
    let mut walk = Walk { live_object: object.live, last_write, found: Vec::new() };

    let content = update::content(object.live).chain(update::content(object.would_be_stored));
    for name in content.map(|(name, _)| name).collect::<BTreeSet<_>>() {
        walk.visit(FieldPath::of(&[name]), object.map(|version| &version[name]));
    }

    for map in ["labels", "annotations"] {
        let entries = object.map(|version| &version["metadata"][map]);

        // The record of what was shipped is no reason to write by itself.
        for key in entries.names().into_iter().filter(|key| *key != labels::SHIPPED) {
            walk.visit(FieldPath::of(&["metadata", map, key]), entries.map(|version| &version[key]));
        }
    }
    walk.found
}

struct Walk<'a> {
    live_object: &'a Value,
    last_write: LastWrite,
    found: Vec<FieldPath>,
}

impl Walk<'_> {
    fn visit(&mut self, path: FieldPath, field: Versions<'_>) {
        // If a write would send what is there already, any change that it brought about would be admission's.
        if field.live == field.would_be_stored || field.live == field.sent {
            return;
        }

        if field.live.is_object() && field.would_be_stored.is_object() {
            for name in field.names() {
                self.visit(path.field(name), field.map(|version| &version[name]));
            }
        } else if let Some(items) = self.identify_items(&path, field) {
            self.visit_items(path, field, &items);
        } else if self.counts(&path, field) {
            self.found.push(path);
        }
    }

    /// `None` unless the field is a list whose items can be told apart.
    fn identify_items(&self, path: &FieldPath, list: Versions<'_>) -> Option<Identities> {
        let keys = path.item_keys(self.live_object)?;

        Some(Identities {
            live: identities(list.live, &keys)?,
            would_be_stored: identities(list.would_be_stored, &keys)?,
        })
    }

    fn visit_items(&mut self, path: FieldPath, list: Versions<'_>, items: &Identities) {
        let missing = items.would_be_stored.iter().filter(|identity| !items.live.contains(identity));

        for identity in items.live.iter().chain(missing) {
            self.visit(path.item(identity.clone()), list.map(|version| find_item(version, identity)));
        }

        // No manager holds the order, yet it decides which init container runs first.
        let is_sent_and_kept = |identity: &&Value| {
            !find_item(list.sent, identity).is_null()
                && items.live.contains(identity)
                && items.would_be_stored.contains(identity)
        };
        if !items.live.iter().filter(is_sent_and_kept).eq(items.would_be_stored.iter().filter(is_sent_and_kept)) {
            self.found.push(path);
        }
    }

    /// Whether a field that differs is somebody's edit, or holds what OLM no longer wants.
    fn counts(&self, path: &FieldPath, field: Versions<'_>) -> bool {
        let is_tracked = !self.live_object.list("/metadata/managedFields").is_empty();
        let managers: Vec<_> = path.managers(self.live_object).collect();

        if !is_tracked || managers.iter().any(|manager| !writers::is_olm(manager)) {
            return true;
        }

        // Whoever removes a field does not become its manager.
        if managers.is_empty() || field.live.is_null() {
            return !field.sent.is_null();
        }

        // Nor does whoever removes an item from a list that is compared as a whole.
        let length = |list: &Value| list.list("").len();
        if length(field.live) < length(field.sent).min(length(field.would_be_stored)) {
            return true;
        }

        self.last_write == LastWrite::Unknown
    }
}

/// The identities of a list's items, in their order.
struct Identities {
    live: Vec<Value>,
    would_be_stored: Vec<Value>,
}

/// `None` if two items have one identity, as two environment variables may.
fn identities(list: &Value, keys: &[String]) -> Option<Vec<Value>> {
    let mut identities = Vec::new();

    for item in list.as_array()? {
        let identity: Value = keys.iter().map(|key| (key.as_str(), item[key].clone())).collect();
        if identities.contains(&identity) {
            return None;
        }
        identities.push(identity);
    }
    Some(identities)
}

/// Null if the list has no such item. One that is sent may leave a key to its default, as a port does its protocol.
fn find_item<'a>(list: &'a Value, identity: &Value) -> &'a Value {
    let has_identity = |item: &&Value| {
        let mut keys = identity.as_object().into_iter().flatten();
        keys.all(|(key, value)| item[key] == *value || item[key].is_null())
    };

    list.list("").iter().find(has_identity).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use olm_api::{FIELD_MANAGER, json};
    use serde_json::json;

    use super::*;

    const MANAGER: &str = r#"k:{"name":"manager"}"#;

    fn manager(cpu: &str) -> Value {
        json!({"name": "manager", "cpu": cpu})
    }

    fn sidecar(stamp: &str) -> Value {
        json!({"name": "sidecar", "stamp": stamp})
    }

    /// Compares the live `containers` with a dry run that has a freshly stamped sidecar. An admin holds `edited`.
    fn compare(containers: Value, edited: Value, last_write: LastWrite) -> Vec<String> {
        let ours = json!({"f:containers": {MANAGER: {"f:name": {}, "f:cpu": {}}}});
        let mut managed_fields = vec![json!({"manager": FIELD_MANAGER, "fieldsV1": ours})];
        if !edited.is_null() {
            managed_fields.push(json!({"manager": "kubectl-edit", "fieldsV1": {"f:containers": edited}}));
        }

        let versions = Versions {
            live: &json!({"metadata": {"managedFields": managed_fields}, "containers": containers}),
            sent: &json!({"containers": [{"name": "manager", "cpu": "0.5", "tty": false}]}),
            would_be_stored: &json!({"containers": [manager("500m"), sidecar("now")]}),
        };
        differences(versions, last_write).iter().map(FieldPath::to_string).collect()
    }

    #[test]
    fn what_the_server_and_admission_made_of_a_write_is_no_difference() {
        let cases = [
            ("an older stamp", json!([manager("500m"), sidecar("then")])),
            ("the sidecar comes first", json!([sidecar("then"), manager("500m")])),
            ("the injector is newer than the object", json!([manager("500m")])),
            ("another injector acts only on creations", json!([manager("500m"), {"name": "proxy"}])),
        ];

        for (case, containers) in cases {
            assert_eq!(compare(containers, Value::Null, LastWrite::Unknown), [""; 0], "{case}");
        }
    }

    #[test]
    fn an_edit_is_a_difference_beside_a_stamp() {
        let mut privileged = manager("500m");
        json::merge(&mut privileged, &json!({"privileged": true}));

        let cases = [
            (json!([manager("2"), sidecar("then")]), json!({MANAGER: {"f:cpu": {}}}), "containers[name=manager].cpu"),
            (json!([privileged]), json!({MANAGER: {"f:privileged": {}}}), "containers[name=manager].privileged"),
            (
                json!([manager("500m"), {"name": "miner"}]),
                json!({r#"k:{"name":"miner"}"#: {}}),
                "containers[name=miner]",
            ),
            (json!([manager("500m"), manager("2")]), json!({MANAGER: {}}), "containers"),
            (json!([{"name": "manager"}, sidecar("then")]), Value::Null, "containers[name=manager].cpu"),
            (json!([sidecar("then")]), Value::Null, "containers[name=manager]"),
        ];

        for (containers, edited, field) in cases {
            assert_eq!(compare(containers, edited, LastWrite::AsWanted), [field]);
        }
    }

    #[test]
    fn a_field_of_olms_own_differs_only_if_another_value_may_be_wanted() {
        let containers = json!([manager("250m")]);

        assert_eq!(compare(containers.clone(), Value::Null, LastWrite::AsWanted), [""; 0]);
        assert_eq!(compare(containers, Value::Null, LastWrite::Unknown), ["containers[name=manager].cpu"]);
    }

    #[test]
    fn another_order_is_a_difference() {
        let managed_fields = json!([{"manager": FIELD_MANAGER, "fieldsV1": {"f:steps": {MANAGER: {}}}}]);
        let live = json!({"metadata": {"managedFields": managed_fields}, "steps": [sidecar(""), manager("1")]});
        let sent = json!({"steps": [manager("1"), sidecar("")]});

        let found = differences(Versions { live: &live, sent: &sent, would_be_stored: &sent }, LastWrite::AsWanted);
        assert_eq!(found, [FieldPath::of(&["steps"])]);
    }

    #[test]
    fn an_item_that_is_missing_from_a_list_without_keys_is_a_difference() {
        let managed_fields = json!([{"manager": FIELD_MANAGER, "fieldsV1": {"f:env": {}}}]);
        let live = json!({"metadata": {"managedFields": managed_fields}, "env": ["A", "A"]});
        let sent = json!({"env": ["A", "A", "B"]});

        let found = differences(Versions { live: &live, sent: &sent, would_be_stored: &sent }, LastWrite::AsWanted);
        assert_eq!(found, [FieldPath::of(&["env"])]);
    }

    #[test]
    fn without_managed_fields_every_difference_counts() {
        let sent = json!({"spec": {}});
        let live = json!({"spec": {"hostNetwork": true}, "status": {"ready": 1}});

        let found = differences(Versions { live: &live, sent: &sent, would_be_stored: &sent }, LastWrite::AsWanted);
        assert_eq!(found, [FieldPath::of(&["spec", "hostNetwork"])]);
    }
}
