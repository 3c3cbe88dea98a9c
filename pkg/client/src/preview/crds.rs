//! What replacing a CRD does, in words.

use std::collections::BTreeSet;

use olm_api::Json;
use olm_policy::crd::has_conversion_webhook;
use olm_render::changes::served_versions;
use serde_json::Value;

use crate::words;

/// The most fields that a clause names.
const MAX_NAMED: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Difference {
    /// Each completes "the CRD …". There are none if it stays as it is.
    pub clauses: Vec<String>,
    /// Whether a served version or a field goes.
    pub takes_away: bool,
}

pub(crate) fn compare(live: &Value, wanted: &Value) -> Difference {
    let mut difference = Difference::default();
    let served_before = served_versions(live);
    let served_after = served_versions(wanted);

    for version in served_after.iter().filter(|version| !served_before.contains(version)) {
        difference.clauses.push(format!("starts serving {version}"));
    }
    for version in served_before.iter().filter(|version| !served_after.contains(version)) {
        difference.clauses.push(format!("stops serving {version}"));
        difference.takes_away = true;
    }

    if storage_version(live) != storage_version(wanted) {
        difference.clauses.push(format!("stores {} from now on", storage_version(wanted)));
    }
    if has_conversion_webhook(wanted) && !has_conversion_webhook(live) {
        difference.clauses.push("gets a conversion webhook".into());
    }

    for version in served_after.iter().filter(|version| served_before.contains(version)) {
        difference.compare_schemas(version, schema(live, version), schema(wanted, version));
    }
    difference
}

impl Difference {
    fn compare_schemas(&mut self, version: &str, old: &Value, new: &Value) {
        let mut gained = BTreeSet::new();
        let mut lost = BTreeSet::new();
        fields_only_in(new, old, "", &mut gained);
        fields_only_in(old, new, "", &mut lost);

        if !gained.is_empty() {
            self.clauses.push(format!("gains {} in {version}", name_some(&gained)));
        }
        if !lost.is_empty() {
            self.clauses.push(format!("loses {} in {version}", name_some(&lost)));
            self.takes_away = true;
        }
        if gained.is_empty() && lost.is_empty() && old != new {
            self.clauses.push(format!("changes the validation or descriptions of {version}"));
        }
    }
}

fn storage_version(crd: &Value) -> &str {
    let stored = crd.list("/spec/versions").iter().find(|version| version["storage"] == true);
    stored.map_or("", |version| version.text("/name"))
}

fn schema<'a>(crd: &'a Value, version: &str) -> &'a Value {
    let entry = crd.list("/spec/versions").iter().find(|entry| entry["name"] == version);
    entry.map_or(&Value::Null, |entry| &entry["schema"]["openAPIV3Schema"])
}

/// Collects the paths of the fields that one schema has and the other lacks. What is inside such a field is not listed.
fn fields_only_in(one: &Value, other: &Value, path: &str, found: &mut BTreeSet<String>) {
    for (name, field) in one["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };

        match other["properties"].get(name) {
            Some(counterpart) => fields_only_in(field, counterpart, &path, found),
            None => {
                found.insert(path);
            }
        }
    }

    for container in ["items", "additionalProperties"] {
        if one[container].is_object() {
            fields_only_in(&one[container], &other[container], path, found);
        }
    }
}

fn name_some(fields: &BTreeSet<String>) -> String {
    let mut names: Vec<String> = fields.iter().take(MAX_NAMED).cloned().collect();
    if fields.len() > MAX_NAMED {
        names.push(words::count(fields.len() - MAX_NAMED, "more field"));
    }
    words::list(names)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A CRD that serves these versions and stores the last. Each has these fields in its `spec`.
    fn crd(versions: &[&str], fields: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}});
        let entry = |name: &&str| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": schema});

        json!({"spec": {"versions": versions.iter().map(entry).collect::<Vec<_>>()}})
    }

    #[test]
    fn a_change_is_told_by_its_versions_and_its_fields() {
        let size = || json!({"size": {"type": "integer"}});
        let many = json!({"size": {}, "a": {}, "b": {}, "c": {"properties": {"inner": {}}}, "d": {}});
        let cases = [
            (crd(&["v1"], size()), "", false),
            (crd(&["v1", "v2"], size()), "starts serving v2; stores v2 from now on", false),
            (crd(&["v2"], size()), "starts serving v2; stops serving v1; stores v2 from now on", true),
            (crd(&["v1"], many), "gains spec.a, spec.b, spec.c and 1 more field in v1", false),
            (crd(&["v1"], json!({})), "loses spec.size in v1", true),
            (crd(&["v1"], json!({"size": {"minimum": 1}})), "changes the validation or descriptions of v1", false),
        ];

        for (wanted, clauses, takes_away) in cases {
            let difference = compare(&crd(&["v1"], size()), &wanted);

            assert_eq!(difference.clauses.join("; "), clauses);
            assert_eq!(difference.takes_away, takes_away, "{clauses}");
        }
    }
}
