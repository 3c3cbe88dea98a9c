//! The CRDs keep every field, version and rule of the last release's. They may gain optional fields, columns and
//! values of an enum, and require less.

use std::collections::BTreeSet;

use olm_api::Json;
use olm_test::QUICKSTART;
use serde_json::{Value, json};

use super::stage::released_manifests;

/// New rules that every object of the release meets. Each extension had a namespace and a catalog, and no release name.
const RULES_MET_BEFORE: [&str; 5] = [
    "has(self.__namespace__) || !has(oldSelf.__namespace__)",
    "has(self.__namespace__) || !has(self.serviceAccount)",
    "has(self.releaseName) ? has(oldSelf.releaseName) && self.releaseName == oldSelf.releaseName : !has(oldSelf.releaseName)",
    "has(self.catalog) == (self.sourceType == 'Catalog') && has(self.chart) == (self.sourceType == 'Chart')",
    "self.sourceType == oldSelf.sourceType",
];

/// The path of each difference, other than a description or a new field. A new field that is required shows as a
/// difference in `required`.
fn differences(path: &str, released: &Value, current: &Value) -> Vec<String> {
    let mut found = Vec::new();
    match (released, current) {
        (Value::Object(old), Value::Object(new)) => {
            let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
            for key in keys {
                let below = format!("{path}.{key}");
                match key.as_str() {
                    "description" => {}
                    // It only tells tools that a new object has not been looked at yet.
                    "default" if path.ends_with(".status") && released[key].is_null() => {}
                    "properties" => found.extend(field_differences(path, &released[key], &current[key])),
                    "required" if names(&current[key]).is_subset(&names(&released[key])) => {}
                    "additionalPrinterColumns" if keeps_items(&released[key], &current[key]) => {}
                    "enum" if released[key].is_array() && keeps_items(&released[key], &current[key]) => {}
                    "x-kubernetes-validations" if released[key].is_null() && were_met_before(&current[key]) => {}
                    _ => found.extend(differences(&below, &released[key], &current[key])),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                found.extend(differences(&format!("{path}[{index}]"), old, new));
            }
        }
        _ if released == current => {}
        _ => found.push(path.into()),
    }
    found
}

fn keeps_items(released: &Value, current: &Value) -> bool {
    released.list("").iter().all(|item| current.list("").contains(item))
}

fn were_met_before(rules: &Value) -> bool {
    rules.list("").iter().all(|rule| RULES_MET_BEFORE.contains(&rule.text("/rule")))
}

/// The names in a list whose order has no meaning.
fn names(list: &Value) -> BTreeSet<&str> {
    list.list("").iter().filter_map(Value::as_str).collect()
}

/// Compares the schemas of the fields that the release had.
fn field_differences(path: &str, released: &Value, current: &Value) -> Vec<String> {
    let fields = released.as_object().into_iter().flatten();
    fields.flat_map(|(name, schema)| differences(&format!("{path}.{name}"), schema, &current[name])).collect()
}

#[test]
fn only_descriptions_and_new_optional_fields_are_no_difference() {
    let text = json!({"type": "string"});
    let released =
        json!({"properties": {"description": text, "size": {"maximum": 5, "enum": [1, 2]}}, "required": ["size"]});
    let cases = [
        (json!({"description": "reworded"}), None),
        (json!({"properties": {"added": text}}), None),
        (json!({"properties": {"added": text}, "required": ["size", "added"]}), Some(".required")),
        (json!({"required": []}), None),
        (json!({"properties": {"size": {"enum": [1, 2, 3]}}}), None),
        (json!({"properties": {"size": {"enum": [1]}}}), Some(".size.enum")),
        (json!({"x-kubernetes-validations": [{"rule": "self.size > 1"}]}), Some(".x-kubernetes-validations")),
        (json!({"properties": {"description": null}}), Some(".description")),
        (json!({"properties": {"size": {"maximum": 4}}}), Some(".size.maximum")),
        (json!({"properties": {"size": {"maximum": null}}}), Some(".size.maximum")),
        (json!({"properties": {"size": {"minimum": 1}}}), Some(".size.minimum")),
    ];

    for (change, expected) in cases {
        let mut current = released.clone();
        olm_api::json::merge(&mut current, &change);
        assert_eq!(differences("", &released, &current), Vec::from_iter(expected), "{change}");
    }
}

#[test]
#[ignore = "needs the last release: make test-upgrade"]
fn crds_only_gain_optional_fields() {
    let read = |text: &str| olm_catalog::document::all("crds.yaml", text.as_bytes()).unwrap();
    let [current, _] = QUICKSTART;
    let current = read(current);
    let released = read(&released_manifests("crds.yaml"));
    assert!(!released.is_empty());

    let mut found = Vec::new();
    for crd in &released {
        let name = crd.text("/metadata/name");
        match current.iter().find(|other| other.text("/metadata/name") == name) {
            Some(successor) => found.extend(differences(name, &crd["spec"], &successor["spec"])),
            None => found.push(name.into()),
        }
    }

    assert_eq!(found, [""; 0]);
}
