//! OLM v1's check of a CRD's upgrade. It looks at schemas alone, and refuses any change not known to be safe.

use olm_api::{Json, json};
use serde_json::Value;
use std::collections::BTreeSet;

const PROSE: [&str; 4] = ["description", "title", "example", "externalDocs"];

fn compare(old: &Value, new: &Value, path: &str, faults: &mut BTreeSet<String>) {
    let keys: BTreeSet<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    for key in keys.into_iter().filter(|key| old[key] != new[key] && !PROSE.contains(&key.as_str())) {
        let (was, is) = (&old[key], &new[key]);
        let only_in = |a: &Value, b: &Value| {
            a.list("")
                .iter()
                .filter(|it| !b.list("").contains(it))
                .map(json::scalar_text)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let tightens = |sign: f64| is.as_f64().is_some_and(|is| was.as_f64().is_none_or(|was| (is - was) * sign > 0.0));
        let fault = match key.as_str() {
            "properties" => {
                for (name, field) in was.as_object().into_iter().flatten() {
                    match is.get(name) {
                        Some(kept) => compare(field, kept, &format!("{path}.{name}"), faults),
                        None => drop(faults.insert(format!("{path}.{name}: the field is removed"))),
                    }
                }
                None
            }
            "items" | "additionalProperties" if was.is_object() && is.is_object() => {
                compare(was, is, &format!("{path}[*]"), faults);
                None
            }
            "required" => Some(only_in(is, was)).filter(|it| !it.is_empty()).map(|it| format!("newly requires {it}")),
            "enum" if is.is_null() => None,
            "enum" if was.is_null() => Some("an enum is added".into()),
            "enum" => Some(only_in(was, is)).filter(|it| !it.is_empty()).map(|it| format!("the enum loses {it}")),
            "minimum" | "minLength" | "minItems" | "minProperties" if !tightens(1.0) => None,
            "maximum" | "maxLength" | "maxItems" | "maxProperties" if !tightens(-1.0) => None,
            _ => Some(format!("{key} changes from {:.100} to {:.100}", was.to_string(), is.to_string())),
        };
        faults.extend(fault.map(|it| format!("{path}: {it}")));
    }
}

/// Kubernetes' order of versions: alpha, beta, then stable, each by its numbers.
fn maturity(version: &str) -> (u8, Vec<u64>) {
    let stage = ["alpha", "beta", ""].iter().position(|it| version.contains(it)).unwrap_or(0);
    (stage as u8, version.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect())
}

fn schema(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

/// Without a webhook, what is written in one served version is read as it is in the others.
fn between_served(crd: &Value) -> BTreeSet<String> {
    let mut served: Vec<_> = crd.list("/spec/versions").iter().filter(|it| it["served"] == true).collect();
    served.sort_by_key(|it| maturity(it.text("/name")));
    let mut faults = BTreeSet::new();
    for (index, older) in served.iter().enumerate() {
        for newer in &served[index + 1..] {
            compare(
                schema(older),
                schema(newer),
                &format!("{} to {} ^", older.text("/name"), newer.text("/name")),
                &mut faults,
            );
        }
    }
    faults
}

pub fn check(live: &Value, new: &Value) -> Result<(), String> {
    let mut faults =
        BTreeSet::from_iter(super::check_stored_versions(live, new).err().map(|obstacle| obstacle.to_string()));
    faults.extend((live["spec"]["scope"] != new["spec"]["scope"]).then(|| "the scope changes".into()));
    for old in live.list("/spec/versions") {
        for same in new.list("/spec/versions").iter().filter(|it| it["name"] == old["name"]) {
            compare(schema(old), schema(same), &format!("{} ^", old.text("/name")), &mut faults);
        }
    }
    if new["spec"]["conversion"]["strategy"] != "Webhook" {
        faults.extend(&between_served(new) - &between_served(live));
    }
    if faults.is_empty() {
        Ok(())
    } else {
        Err(format!("validating upgrade for CRD {}: {}", new["metadata"]["name"], Vec::from_iter(faults).join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn crd(fields: &[Value]) -> Value {
        let version = |(index, field)| json!({"name": format!("v{}", index + 1), "served": true, "schema": {"openAPIV3Schema": {"properties": {"a": field}}}});
        json!({"metadata": {"name": "c"}, "spec": {"versions": fields.iter().enumerate().map(version).collect::<Vec<_>>()}})
    }

    #[test]
    fn only_known_loosenings_pass() {
        let cases = [
            (json!({"description": "a"}), json!({"description": "b"}), ""),
            (
                json!({"required": ["b"], "minimum": 2, "maxItems": 2, "enum": [1]}),
                json!({"minimum": 1, "enum": [1, 2], "properties": {"c": {}}}),
                "",
            ),
            (json!({"items": {"properties": {"b": {}}}}), json!({"items": {}}), "v1 ^.a[*].b: the field is removed"),
            (json!({}), json!({"required": ["b"]}), "v1 ^.a: newly requires b"),
            (json!({"enum": [1, 2]}), json!({"enum": [1]}), "v1 ^.a: the enum loses 2"),
            (json!({}), json!({"enum": [1]}), "v1 ^.a: an enum is added"),
            (json!({"maximum": 2}), json!({"maximum": 1}), "v1 ^.a: maximum changes from 2 to 1"),
            (json!({}), json!({"minLength": 1}), "v1 ^.a: minLength changes from null to 1"),
            (json!({"default": 1}), json!({}), "v1 ^.a: default changes from 1 to null"),
            (json!({}), json!({"pattern": "x"}), "v1 ^.a: pattern changes from null to \"x\""),
        ];
        for (old, new, fault) in cases {
            assert_eq!(
                check(&crd(&[old]), &crd(&[new]))
                    .err()
                    .unwrap_or_default()
                    .trim_start_matches("validating upgrade for CRD \"c\": "),
                fault
            );
        }
    }

    #[test]
    fn served_versions_may_differ_only_as_before_or_with_a_webhook() {
        let (one, mut two) =
            (crd(&[json!({"type": "string"})]), crd(&[json!({"type": "string"}), json!({"type": "integer"})]));
        assert!(check(&one, &two).unwrap_err().contains("v1 to v2 ^.a: type changes"));
        assert_eq!(check(&two, &two), Ok(()));
        two["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert_eq!(check(&one, &two), Ok(()));
    }
}
