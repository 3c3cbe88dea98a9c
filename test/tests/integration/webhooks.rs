//! Certificates, webhooks and APIServices.

use base64::prelude::*;
use olm_api::{Json, kind::*};
use olm_runtime::pki;
use olm_test::sample::Sample;
use serde_json::json;

use crate::support::bundles::{versions, webhook_definition, with_webhook};
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::objects::REVISION;
use crate::support::subscriptions::{install, offer, request_rotation, wait_rotated};

/// Adds a conversion webhook for a CRD. Only an operator for all namespaces may have one.
fn with_conversion(sample: Sample, crd: &str) -> Sample {
    let mut webhook = webhook_definition(&sample, "ConversionWebhook");
    webhook["conversionCRDs"] = json!([crd]);

    sample.with(json!({
        "webhookdefinitions": [webhook],
        "installModes": [{"type": "AllNamespaces", "supported": true}],
    }))
}

#[test]
fn an_upgrade_keeps_the_certificate_and_the_conversion_and_rolls_once() {
    let cluster = spare_cluster();
    let _daemon = cluster.daemon(&[]);
    let crd = "widgets.convert.example.com";
    let secret = "convert/convert-service-cert";
    let [first, second] = versions("convert").map(|sample| with_conversion(sample, crd));

    cluster.namespace("convert", &[]);
    cluster.catalog("convert", &cluster.registry.publish("convert", &[&first]));
    cluster.subscribe("convert", "convert", json!({}));
    cluster.wait_succeeded("convert/convert.v1.0.0");

    let crd_before = cluster.get(&CRD, crd);
    let secret_before = cluster.get(&SECRET, secret);
    let trusted_ca = &crd_before["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"];
    assert_eq!(*trusted_ca, secret_before["data"]["olmCAKey"]);

    cluster.registry.publish("convert", &[&first, &second]);
    cluster.wait_succeeded("convert/convert.v2.0.0");
    cluster.wait_gone(&CSV, "convert/convert.v1.0.0");

    // The generation counts every change of the spec, however brief.
    assert_eq!(cluster.get(&CRD, crd)["metadata"]["generation"], crd_before["metadata"]["generation"]);
    let secret_after =
        cluster.wait_until(&SECRET, secret, |secret| secret.list("/metadata/ownerReferences").len() == 1);
    assert_eq!(secret_after["data"], secret_before["data"]);
    assert_eq!(cluster.get(&DEPLOYMENT, "convert/convert").text(REVISION), "2");

    cluster.delete(&CSV, "convert/convert.v2.0.0");
    cluster.wait(&CRD, crd, "/spec/conversion/strategy", "None");
}

#[test]
fn a_certificate_near_its_expiry_is_replaced_and_the_webhook_follows() {
    let cluster = shared_cluster();
    let secret = "expiring/expiring-service-cert";
    install(cluster, &[&with_webhook(Sample::new("expiring", "1.0.0"))]);

    let for_one_day = pki::issue_server(olm_api::CA_NAME_PREFIX, &["expiring-service.expiring.svc".into()], 1).unwrap();
    let expiring = json!({
        "olmCAKey": BASE64_STANDARD.encode(for_one_day.ca),
        "tls.crt": BASE64_STANDARD.encode(for_one_day.certificate),
        "tls.key": BASE64_STANDARD.encode(for_one_day.key),
    });
    cluster.patch(&SECRET, secret, json!({"data": expiring}));

    let renewed = cluster.wait_until(&SECRET, secret, |secret| secret["data"]["tls.crt"] != expiring["tls.crt"]);
    let new_ca = renewed["data"]["olmCAKey"].clone();
    let webhook = cluster.list(&VALIDATING_WEBHOOK, "", "olm.owner=expiring.v1.0.0").remove(0);
    cluster.wait(&VALIDATING_WEBHOOK, webhook.text("/metadata/name"), "/webhooks/0/clientConfig/caBundle", new_ca);
    cluster.wait(&DEPLOYMENT, "expiring/expiring", REVISION, "2");
}

#[test]
fn a_webhook_on_every_group_fails_the_csv_without_flapping() {
    let cluster = shared_cluster();
    let mut sample = with_webhook(Sample::new("grabby", "1.0.0"));
    sample.csv["spec"]["webhookdefinitions"][0]["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"]}]);

    offer(cluster, "grabby", &[&sample]);
    cluster.subscribe("grabby", "grabby", json!({}));

    let failed = cluster.wait(&CSV, "grabby/grabby.v1.0.0", "/status/reason", "InvalidWebhookDescription");
    cluster.wait_condition(&SUBSCRIPTION, "grabby/grabby", "OperatorUnhealthy", "cannot include all groups");
    let later = cluster.get(&CSV, "grabby/grabby.v1.0.0");
    assert_eq!(later["status"]["conditions"], failed["status"]["conditions"]);
    assert!(cluster.list(&VALIDATING_WEBHOOK, "", "olm.owner=grabby.v1.0.0").is_empty());
}

#[test]
fn a_rotation_time_in_the_past_asks_for_a_new_certificate() {
    let cluster = shared_cluster();
    let secret = "rotated/rotated-service-cert";
    install(cluster, &[&with_webhook(Sample::new("rotated", "1.0.0"))]);
    let before = cluster.get(&SECRET, secret);

    request_rotation(cluster, "rotated/rotated.v1.0.0");

    cluster.wait_until(&SECRET, secret, |secret| secret["data"]["tls.crt"] != before["data"]["tls.crt"]);
    cluster.wait(&DEPLOYMENT, "rotated/rotated", REVISION, "2");
    wait_rotated(cluster, "rotated/rotated.v1.0.0");
}
