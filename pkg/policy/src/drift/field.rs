//! Names a field of an object as `managedFields` does, and reads from there who last set it.
//!
//! The API server records a writer's fields before admission runs. So what an admission plugin adds belongs to nobody,
//! and what it changes still belongs to the writer.

use std::{collections::BTreeSet, fmt};

use olm_api::{Json, json};
use serde_json::Value;

use crate::update::writers;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Name(String),
    /// An item of a list, by the fields that identify it, such as `{"name": "manager"}`.
    Item(Value),
}

/// The way from an object to one of its fields. The default path stands for the whole object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    pub fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|name| Step::Name((*name).into())).collect())
    }

    /// The fields that a merge patch sets or removes.
    pub fn all_in_patch(patch: &Value) -> Vec<Self> {
        Self::default().leaves_of(patch)
    }

    fn leaves_of(self, patch: &Value) -> Vec<Self> {
        match patch {
            Value::Object(fields) => fields.iter().flat_map(|(name, part)| self.field(name).leaves_of(part)).collect(),
            _ => vec![self],
        }
    }

    pub(super) fn field(&self, name: &str) -> Self {
        self.with(Step::Name(name.into()))
    }

    pub(super) fn item(&self, identity: Value) -> Self {
        self.with(Step::Item(identity))
    }

    fn with(&self, step: Step) -> Self {
        let mut path = self.clone();
        path.0.push(step);
        path
    }

    /// The field managers that have set this field, a part of it, or a value that holds it and is only set as a whole.
    pub(super) fn managers<'a>(&self, live: &'a Value) -> impl Iterator<Item = &'a str> {
        let entries = live.list("/metadata/managedFields").iter();

        entries.filter(|entry| self.find_in(&entry["fieldsV1"]).is_some()).map(|entry| entry.text("/manager"))
    }

    /// The names of the fields that identify an item of this list. `None` if the list is only set as a whole.
    pub(super) fn item_keys(&self, live: &Value) -> Option<Vec<String>> {
        let entries = live.list("/metadata/managedFields").iter();
        let sets = entries.filter_map(|entry| self.find_in(&entry["fieldsV1"])?.as_object());
        let identity = sets.flat_map(|set| set.keys()).find_map(|key| item_identity(key))?;

        Some(identity.as_object()?.keys().cloned().collect())
    }

    /// The part of one manager's set of fields that has this field.
    fn find_in<'a>(&self, fields: &'a Value) -> Option<&'a Value> {
        let mut set = fields;

        for step in &self.0 {
            let members = set.as_object()?;
            if members.is_empty() {
                break;
            }

            set = match step {
                Step::Name(name) => members.get(&format!("f:{name}"))?,
                Step::Item(identity) => {
                    members.iter().find(|(key, _)| item_identity(key).as_ref() == Some(identity))?.1
                }
            };
        }
        Some(set)
    }
}

fn item_identity(key: &str) -> Option<Value> {
    serde_json::from_str(key.strip_prefix("k:")?).ok()
}

/// The field managers other than OLM that hold any of these fields. One that only removes a field leaves no trace.
pub fn rivals<'a>(live: &'a Value, fields: &[FieldPath]) -> BTreeSet<&'a str> {
    fields.iter().flat_map(|field| field.managers(live)).filter(|manager| !writers::is_olm(manager)).collect()
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return formatter.write_str("the content");
        }

        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Name(name) if index == 0 => write!(formatter, "{name}")?,
                Step::Name(name) => write!(formatter, ".{name}")?,
                Step::Item(identity) => {
                    let keys = identity.as_object().into_iter().flatten();
                    let pairs: Vec<_> =
                        keys.map(|(key, value)| format!("{key}={}", json::scalar_text(value))).collect();
                    write!(formatter, "[{}]", pairs.join(","))?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rival_holds_the_field_or_a_value_that_is_set_as_a_whole() {
        let live = json!({"metadata": {"managedFields": [
            {"manager": "olm-controller-manager", "fieldsV1": {"f:spec": {"f:type": {}}}},
            {"manager": "argocd", "fieldsV1": {"f:spec": {"f:selector": {}}}},
            {"manager": "mesh", "fieldsV1": {"f:spec": {"f:ports": {r#"k:{"port":80}"#: {"f:name": {}}}}}},
        ]}});
        let port = |number: u16| FieldPath::of(&["spec", "ports"]).item(json!({"port": number}));

        let cases = [
            (FieldPath::of(&["spec", "type"]), "spec.type", vec![]),
            (FieldPath::of(&["spec", "selector", "app"]), "spec.selector.app", vec!["argocd"]),
            (port(80).field("name"), "spec.ports[port=80].name", vec!["mesh"]),
            (port(81), "spec.ports[port=81]", vec![]),
            (FieldPath::default(), "the content", vec!["argocd", "mesh"]),
        ];

        for (field, text, expected) in cases {
            assert_eq!(field.to_string(), text);
            assert_eq!(Vec::from_iter(rivals(&live, &[field])), expected, "{text}");
        }
    }

    #[test]
    fn a_patch_names_the_fields_that_it_sets_or_removes() {
        let patch = json!({"metadata": {"labels": {"added": "", "removed": null}}});
        let label = |key| FieldPath::of(&["metadata", "labels", key]);

        assert_eq!(FieldPath::all_in_patch(&patch), [label("added"), label("removed")]);
    }
}
