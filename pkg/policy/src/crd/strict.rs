//! OLM v1's check of a CRD's upgrade. It looks at schemas alone, and refuses any change not known to be safe.

use std::collections::BTreeSet;

use olm_api::{Json, json};
use serde_json::Value;

/// The keywords of a schema that are only for people.
const PROSE: [&str; 4] = ["description", "title", "example", "externalDocs"];

/// Descriptions of the changes that are not known to be safe.
type Faults = BTreeSet<String>;

/// Fails with every change from the `live` CRD to the `new` one that is not known to be safe.
pub fn check(live: &Value, new: &Value) -> Result<(), String> {
    let mut faults = Faults::new();

    if let Err(obstacle) = super::check_stored_versions(live, new) {
        faults.insert(obstacle.to_string());
    }
    if live["spec"]["scope"] != new["spec"]["scope"] {
        faults.insert("the scope changes".into());
    }

    for old_version in live.list("/spec/versions") {
        let name = old_version.text("/name");

        for new_version in new.list("/spec/versions").iter().filter(|version| version["name"] == name) {
            compare(schema(old_version), schema(new_version), &format!("{name} ^"), &mut faults);
        }
    }

    // The differences that the served versions have already are no fault of this upgrade.
    if new["spec"]["conversion"]["strategy"] != "Webhook" {
        faults.extend(&between_served_versions(new) - &between_served_versions(live));
    }

    if faults.is_empty() {
        return Ok(());
    }
    Err(format!("validating upgrade for CRD {}: {}", new["metadata"]["name"], Vec::from_iter(faults).join("; ")))
}

fn schema(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

/// Without a webhook, what is written in one served version is read as it is in the others.
fn between_served_versions(crd: &Value) -> Faults {
    let mut served: Vec<_> = crd.list("/spec/versions").iter().filter(|version| version["served"] == true).collect();
    served.sort_by_key(|version| Maturity::of(version.text("/name")));

    let mut faults = Faults::new();
    for (index, older) in served.iter().enumerate() {
        for newer in &served[index + 1..] {
            let path = format!("{} to {} ^", older.text("/name"), newer.text("/name"));
            compare(schema(older), schema(newer), &path, &mut faults);
        }
    }
    faults
}

/// Kubernetes' order of versions: by stage, and then by their numbers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Maturity {
    stage: Stage,
    numbers: Vec<u64>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Alpha,
    Beta,
    Stable,
}

impl Maturity {
    fn of(version: &str) -> Self {
        let stage = if version.contains("alpha") {
            Stage::Alpha
        } else if version.contains("beta") {
            Stage::Beta
        } else {
            Stage::Stable
        };

        let digits = version.split(|character: char| !character.is_ascii_digit());
        Self { stage, numbers: digits.filter_map(|number| number.parse().ok()).collect() }
    }
}

/// Compares two schemas of the field at `path`, and those of the fields within it.
fn compare(old_schema: &Value, new_schema: &Value, path: &str, faults: &mut Faults) {
    let schemas = [old_schema, new_schema].into_iter().filter_map(Value::as_object);
    let keywords: BTreeSet<&str> = schemas.flat_map(|schema| schema.keys()).map(String::as_str).collect();

    for keyword in keywords {
        let old = &old_schema[keyword];
        let new = &new_schema[keyword];
        if old == new || PROSE.contains(&keyword) {
            continue;
        }

        match keyword {
            "properties" => compare_fields(old, new, path, faults),
            "items" | "additionalProperties" if old.is_object() && new.is_object() => {
                compare(old, new, &format!("{path}[*]"), faults);
            }
            _ => faults.extend(unsafe_change(keyword, old, new).map(|fault| format!("{path}: {fault}"))),
        }
    }
}

/// A field that is new is safe, so only the old ones are looked at.
fn compare_fields(old_fields: &Value, new_fields: &Value, path: &str, faults: &mut Faults) {
    for (name, old_schema) in old_fields.as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");

        if let Some(new_schema) = new_fields.get(name) {
            compare(old_schema, new_schema, &path, faults);
        } else {
            faults.insert(format!("{path}: the field is removed"));
        }
    }
}

/// Describes the change of one keyword, unless it is known to be safe.
fn unsafe_change(keyword: &str, old: &Value, new: &Value) -> Option<String> {
    match keyword {
        "required" => missing_from(old, new).map(|fields| format!("newly requires {fields}")),
        "enum" if new.is_null() => None,
        "enum" if old.is_null() => Some("an enum is added".into()),
        "enum" => missing_from(new, old).map(|values| format!("the enum loses {values}")),
        "minimum" | "minLength" | "minItems" | "minProperties" if !tightens(old, new, f64::gt) => None,
        "maximum" | "maxLength" | "maxItems" | "maxProperties" if !tightens(old, new, f64::lt) => None,
        _ => Some(format!("{keyword} changes from {:.100} to {:.100}", old.to_string(), new.to_string())),
    }
}

/// Those of the `wanted` values that `list` lacks, as text. `None` if it has them all.
fn missing_from(list: &Value, wanted: &Value) -> Option<String> {
    let missing = wanted.list("").iter().filter(|value| !list.list("").contains(value));
    let names: Vec<_> = missing.map(json::scalar_text).collect();

    if names.is_empty() { None } else { Some(names.join(", ")) }
}

/// Whether a bound is added, or moved so that `is_tighter(new, old)`.
fn tightens(old: &Value, new: &Value, is_tighter: fn(&f64, &f64) -> bool) -> bool {
    match (old.as_f64(), new.as_f64()) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(old), Some(new)) => is_tighter(&new, &old),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A CRD with a served version for each schema, which is that of its field `a`.
    fn crd(schemas: &[Value]) -> Value {
        let mut versions = Vec::new();

        for (index, field) in schemas.iter().enumerate() {
            let schema = json!({"openAPIV3Schema": {"properties": {"a": field}}});
            versions.push(json!({"name": format!("v{}", index + 1), "served": true, "schema": schema}));
        }
        json!({"metadata": {"name": "c"}, "spec": {"versions": versions}})
    }

    #[test]
    fn only_known_loosenings_pass() {
        let strict = json!({"required": ["b"], "minimum": 2, "maxItems": 2, "enum": [1]});
        let loose = json!({"minimum": 1, "enum": [1, 2], "properties": {"c": {}}});
        let cases = [
            (json!({"description": "a"}), json!({"description": "b"}), None),
            (strict, loose, None),
            (json!({"items": {"properties": {"b": {}}}}), json!({"items": {}}), Some("a[*].b: the field is removed")),
            (json!({}), json!({"required": ["b"]}), Some("a: newly requires b")),
            (json!({"enum": [1, 2]}), json!({"enum": [1]}), Some("a: the enum loses 2")),
            (json!({"enum": ["", "b"]}), json!({"enum": ["b"]}), Some("a: the enum loses ")),
            (json!({}), json!({"enum": [1]}), Some("a: an enum is added")),
            (json!({"maximum": 2}), json!({"maximum": 1}), Some("a: maximum changes from 2 to 1")),
            (json!({}), json!({"minLength": 1}), Some("a: minLength changes from null to 1")),
            (json!({"default": 1}), json!({}), Some("a: default changes from 1 to null")),
            (json!({}), json!({"pattern": "x"}), Some("a: pattern changes from null to \"x\"")),
        ];

        for (old, new, fault) in cases {
            let expected = fault.map(|fault| format!("validating upgrade for CRD \"c\": v1 ^.{fault}"));

            assert_eq!(check(&crd(&[old]), &crd(&[new])).err(), expected);
        }
    }

    #[test]
    fn served_versions_may_differ_only_as_before_or_with_a_webhook() {
        let one_version = crd(&[json!({"type": "string"})]);
        let mut two_versions = crd(&[json!({"type": "string"}), json!({"type": "integer"})]);

        assert!(check(&one_version, &two_versions).unwrap_err().contains("v1 to v2 ^.a: type changes"));
        assert_eq!(check(&two_versions, &two_versions), Ok(()));

        two_versions["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert_eq!(check(&one_version, &two_versions), Ok(()));
    }
}
