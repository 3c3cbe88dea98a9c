//! The checks on a ClusterServiceVersion's annotations.

use std::collections::BTreeSet;

use olm_api::{Csv, Gvk, Json, kind, labels};
use olm_catalog::Range;
use serde_json::Value;

use super::Findings;

/// OLM silently ignores these if their case is wrong.
const CASE_SENSITIVE: [&str; 5] =
    [labels::SKIP_RANGE, labels::GROUP, labels::GROUP_NAMESPACE, labels::TARGETS, labels::PROVIDED_APIS];
const EXAMPLES: [&str; 2] = ["alm-examples", "olm.examples"];

pub(super) fn pointer_to(annotation: &str) -> String {
    format!("/metadata/annotations/{annotation}")
}

pub(super) fn check(findings: &mut Findings, csv: &Csv) {
    let annotations = &csv.metadata.annotations;

    for correct in CASE_SENSITIVE {
        for key in annotations.keys() {
            if key.eq_ignore_ascii_case(correct) && key != correct {
                let cause = format!("annotation {key} has the wrong case");
                findings.error(&pointer_to(key), cause, &format!("write {correct}"));
            }
        }
    }

    if let Some(skip_range) = annotations.get(labels::SKIP_RANGE)
        && !skip_range.is_empty()
        && let Err(cause) = Range::blang(skip_range)
    {
        findings.error(&pointer_to(labels::SKIP_RANGE), cause, "use full versions, with spaces between the terms");
    }

    if annotations.contains_key("olm.properties") {
        let cause = "properties are declared in an annotation";
        findings.warn(&pointer_to("olm.properties"), cause, "move them to metadata/properties.yaml");
    }

    let example_keys: Vec<&str> = EXAMPLES.into_iter().filter(|key| annotations.contains_key(*key)).collect();
    if example_keys.len() != 1 {
        let cause = "there should be one annotation of examples";
        findings.warn("/metadata/annotations", cause, "set alm-examples, and only that");
    }
    if let Some(key) = example_keys.first() {
        check_examples(findings, csv, key);
    }
}

/// The examples should show all the APIs that the CSV owns, and no others.
fn check_examples(findings: &mut Findings, csv: &Csv, key: &str) {
    let pointer = pointer_to(key);
    let text = &csv.metadata.annotations[key];
    let examples: Vec<Value> = match serde_json::from_str::<Option<Vec<Value>>>(text) {
        Ok(examples) => examples.unwrap_or_default(),
        Err(_) if text.is_empty() => Vec::new(),
        Err(error) => {
            findings.error(&pointer, format!("{key} is no JSON list: {error}"), "mend its syntax");
            return;
        }
    };

    let shown: BTreeSet<Gvk> = examples.iter().map(gvk_of).collect();
    let owned = csv.spec.provided();

    for api in shown.difference(&owned) {
        let cause = format!("an example shows {api}, which the CSV does not own");
        findings.error(&pointer, cause, "remove it, or own the API");
    }
    for api in owned.difference(&shown) {
        findings.warn(&pointer, format!("{api} has no example"), "add one");
    }
}

fn gvk_of(object: &Value) -> Gvk {
    let (group, version) = kind::split_api_version(object.text("/apiVersion"));
    Gvk::new(group, version, object.text("/kind"))
}
