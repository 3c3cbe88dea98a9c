//! Points the webhooks of a webhook configuration or a CRD at a URL, and back. It does no I/O.

use std::collections::BTreeMap;

use base64::prelude::*;
use olm_api::{Json, Key, json, labels};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The longest that an API server will wait for an admission webhook at a breakpoint.
const LONGEST_TIMEOUT_SECONDS: u64 = 30;

/// What a webhook had before it was redirected.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Original {
    #[serde(flatten)]
    client_config: Value,
    /// A conversion webhook has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<u64>,
}

/// By the name of each webhook that was changed.
type Originals = BTreeMap<String, Original>;

/// The webhooks of a webhook configuration, or the conversion webhook of a CRD, each with its name.
fn webhooks(object: &mut Value) -> Vec<(String, &mut Value)> {
    if object.get("webhooks").is_none() {
        let conversion = object.pointer_mut("/spec/conversion/webhook");
        return conversion.into_iter().map(|webhook| ("conversion".into(), webhook)).collect();
    }

    let mut webhooks = Vec::new();
    for webhook in object.each_mut("/webhooks") {
        webhooks.push((webhook.text("/name").to_owned(), webhook));
    }
    webhooks
}

fn service_of(client_config: &Value) -> Key {
    Key::new(client_config.text("/service/namespace"), client_config.text("/service/name"))
}

fn recorded_originals(object: &Value) -> Originals {
    let record = &object["metadata"]["annotations"][labels::REDIRECTED];
    serde_json::from_str(record.text("")).unwrap_or_default()
}

/// Points an object's webhooks of these Services at a URL, and returns whether it has any.
pub(super) fn redirect(object: &mut Value, services: &[Key], base_url: &str, ca: &str) -> bool {
    let mut originals = recorded_originals(object);
    let mut has_changed = false;

    for (name, webhook) in webhooks(object) {
        // A webhook that is redirected already names its Service only in the record.
        let present = Original { client_config: webhook["clientConfig"].clone(), timeout_seconds: None };
        let mut original = originals.get(&name).cloned().unwrap_or(present);
        if !services.contains(&service_of(&original.client_config)) {
            continue;
        }

        let url = format!("{base_url}{}", original.client_config.text("/service/path"));
        *webhook.slot(&["clientConfig"]) = json!({"url": url, "caBundle": BASE64_STANDARD.encode(ca)});

        if let Some(timeout) = webhook.get_mut("timeoutSeconds") {
            original.timeout_seconds = original.timeout_seconds.or(timeout.as_u64());
            *timeout = LONGEST_TIMEOUT_SECONDS.into();
        }

        originals.insert(name, original);
        has_changed = true;
    }

    *object.slot(&["metadata", "annotations", labels::REDIRECTED]) = json::of(&originals).to_string().into();
    has_changed
}

/// Restores an object's webhooks of these Services, or all for `None`, and returns whether it has any.
pub(super) fn restore(object: &mut Value, services: Option<&[Key]>) -> bool {
    let is_chosen =
        |original: &Original| services.is_none_or(|services| services.contains(&service_of(&original.client_config)));
    let (restored, remaining): (Originals, Originals) =
        recorded_originals(object).into_iter().partition(|(_, original)| is_chosen(original));

    for (name, webhook) in webhooks(object) {
        let Some(original) = restored.get(&name) else {
            continue;
        };

        *webhook.slot(&["clientConfig"]) = original.client_config.clone();
        if let Some(timeout) = original.timeout_seconds {
            *webhook.slot(&["timeoutSeconds"]) = timeout.into();
        }
    }

    let record = if remaining.is_empty() { None } else { Some(json::of(&remaining).to_string()) };
    json::merge(object.slot(&["metadata", "annotations"]), &json!({labels::REDIRECTED: record}));
    !restored.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn webhook(service: &str) -> Value {
        let client_config = json!({"service": {"namespace": "ns", "name": service, "path": "/check"}});
        json!({"name": service, "clientConfig": client_config, "timeoutSeconds": 5})
    }

    #[test]
    fn a_webhook_that_was_redirected_twice_is_restored_as_it_was() {
        let original = json!({"metadata": {"annotations": {}}, "webhooks": [webhook("db"), webhook("cache")]});
        let services = [Key::new("ns", "db")];
        let mut object = original.clone();

        assert!(redirect(&mut object, &services, "https://first", "ca"));
        assert!(redirect(&mut object, &services, "https://second", "ca"));
        assert_eq!(object["webhooks"][0]["clientConfig"], json!({"url": "https://second/check", "caBundle": "Y2E="}));
        assert_eq!(object["webhooks"][0]["timeoutSeconds"], 30);
        assert_eq!(object["webhooks"][1], webhook("cache"));

        assert!(!restore(&mut object.clone(), Some(&[Key::new("ns", "cache")])));
        assert!(restore(&mut object, None));
        assert_eq!(object, original);
    }

    #[test]
    fn a_record_without_a_timeout_is_restored() {
        let record = json!({"db": webhook("db")["clientConfig"]}).to_string();
        let redirected = json!({"name": "db", "clientConfig": {"url": "https://first"}, "timeoutSeconds": 5});
        let mut object = json!({"metadata": {"annotations": {labels::REDIRECTED: record}}, "webhooks": [redirected]});

        assert!(restore(&mut object, None));
        assert_eq!(object["webhooks"][0], webhook("db"));
    }
}
