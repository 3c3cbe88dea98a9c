//! When a CRD must not be without its conversion webhook.
//!
//! With no webhook, the API server moves a resource between versions by dropping each field that the other version
//! lacks. So from the moment that resources are stored in a version which an operator does not know, its values are
//! safe only behind the webhook.

use olm_api::builtin::Crd;
use serde_json::Value;

use super::coverage;

/// Going back would take away the webhook that the older operator's resources now depend on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("CRD {crd} now stores version {stored_version}, and without its conversion webhook values would be lost")]
pub struct WebhookNeeded {
    pub crd: String,
    pub stored_version: String,
}

/// Whether a CRD's `spec.conversion` names a webhook.
pub(super) fn is_by_webhook(conversion: &Value) -> bool {
    conversion["strategy"] == "Webhook"
}

/// The `spec.conversion` with which a plan writes a CRD that is to get the webhook `coming` once its operator runs.
/// `None` leaves the shipped one.
pub fn until_running<'a>(live: &'a Value, wanted: &Value, coming: &'a Value) -> Option<&'a Value> {
    // The CSV controller keeps the conversion, and resources could not be read while it was missing.
    let present = &live["spec"]["conversion"];
    if is_by_webhook(present) {
        return Some(present);
    }

    // The webhook does not answer yet. Until it does, a write has to fail rather than lose its values.
    moves_stored_fields(live, wanted).then_some(coming)
}

fn storage_version(crd: &Value) -> Option<&Value> {
    coverage::versions(crd).iter().find(|version| version["storage"] == true)
}

/// Whether `wanted` stores resources in another version than `live`, which has no room for all of their fields.
fn moves_stored_fields(live: &Value, wanted: &Value) -> bool {
    let (Some(old), Some(new)) = (storage_version(live), storage_version(wanted)) else {
        return false;
    };

    old["name"] != new["name"] && !coverage::keeps_values(coverage::schema(new), coverage::schema(old))
}

/// Checks that an operator which has no webhook for a CRD, and knows only these of its versions, can run on it.
pub fn check_removal(live: &Crd, known_versions: &[&str]) -> Result<(), WebhookNeeded> {
    let has_webhook = is_by_webhook(&live.spec.conversion);

    match live.spec.versions.iter().find(|version| version.storage) {
        Some(stored) if has_webhook && !known_versions.contains(&stored.name.as_str()) => {
            Err(WebhookNeeded { crd: live.metadata.name.clone(), stored_version: stored.name.clone() })
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A CRD that stores one version, whose only field is `field`.
    fn storing(version: &str, field: &str) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {field: {"type": "string"}}}});

        json!({"spec": {"versions": [{"name": version, "served": true, "storage": true, "schema": schema}]}})
    }

    #[test]
    fn only_a_new_storage_version_that_lacks_a_field_moves_it() {
        let cases = [("v2", "replicas", true), ("v2", "size", false), ("v1", "replicas", false)];

        for (version, field, expected) in cases {
            let moves = moves_stored_fields(&storing("v1", "size"), &storing(version, field));

            assert_eq!(moves, expected, "{version} {field}");
        }
    }

    #[test]
    fn a_plan_keeps_a_webhook_and_brings_one_early_only_for_moved_fields() {
        let present = json!({"strategy": "Webhook", "webhook": "present"});
        let coming = json!({"strategy": "Webhook", "webhook": "coming"});
        let none = json!({"strategy": "None"});
        let cases = [(&present, "replicas", Some(&present)), (&none, "replicas", Some(&coming)), (&none, "size", None)];

        for (conversion, field, expected) in cases {
            let mut live = storing("v1", "size");
            live["spec"]["conversion"] = conversion.clone();

            assert_eq!(until_running(&live, &storing("v2", field), &coming), expected, "{conversion} {field}");
        }
    }

    #[test]
    fn a_webhook_may_go_if_the_operator_knows_the_stored_version() {
        let cases = [("Webhook", "v2", false), ("Webhook", "v1", true), ("None", "v2", true)];

        for (strategy, stored, is_allowed) in cases {
            let mut live = storing(stored, "size");
            live["spec"]["conversion"] = json!({"strategy": strategy});
            let live: Crd = serde_json::from_value(live).unwrap();

            assert_eq!(check_removal(&live, &["v1"]).is_ok(), is_allowed, "{strategy} {stored}");
        }
    }
}
