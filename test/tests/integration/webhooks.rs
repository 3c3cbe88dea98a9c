//! Certificates, webhooks and APIServices.

use olm_api::{Json, kind::*};
use olm_test::sample::Sample;
use serde_json::{Value, json};

use crate::{cluster, install, offer, spare, versions};

const REVISION: &str = "/metadata/annotations/deployment.kubernetes.io~1revision";

fn hook(sample: &Sample, kind: &str) -> Value {
    json!({"type": kind, "generateName": format!("{}.{}.example.com", kind.to_lowercase(), sample.package), "deploymentName": sample.package,
        "sideEffects": "None", "admissionReviewVersions": ["v1"], "targetPort": 9443})
}

pub fn hooked(sample: Sample) -> Sample {
    let hooks = json!({"webhookdefinitions": [hook(&sample, "ValidatingAdmissionWebhook")]});
    sample.with(hooks)
}

#[test]
fn an_upgrade_keeps_the_certificate_and_the_conversion_and_rolls_once() {
    let (it, crd) = (spare(), "widgets.convert.example.com");
    let _daemon = it.daemon(&[]);
    let [a, b] = versions("convert").map(|sample| {
        let mut hook = hook(&sample, "ConversionWebhook");
        hook["conversionCRDs"] = json!([crd]);
        sample
            .with(json!({"webhookdefinitions": [hook], "installModes": [{"type": "AllNamespaces", "supported": true}]}))
    });
    it.namespace("convert", &[]);
    it.catalog("convert", &it.registry.publish("convert", &[&a]));
    it.subscribe("convert", "convert", json!({}));
    it.wait_succeeded("convert/convert.v1.0.0");
    let (before, secret) = (it.get(&CRD, crd), it.get(&SECRET, "convert/convert-service-cert"));
    assert_eq!(before["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"], secret["data"]["olmCAKey"]);
    it.registry.publish("convert", &[&a, &b]);
    it.wait_succeeded("convert/convert.v2.0.0");
    it.wait_gone(&CSV, "convert/convert.v1.0.0");
    // The generation counts every change of the spec, however brief.
    assert_eq!(it.get(&CRD, crd)["metadata"]["generation"], before["metadata"]["generation"]);
    assert_eq!(
        it.wait_until(&SECRET, "convert/convert-service-cert", |it| it.list("/metadata/ownerReferences").len() == 1)["data"],
        secret["data"]
    );
    assert_eq!(it.get(&DEPLOYMENT, "convert/convert").text(REVISION), "2");
    it.delete(&CSV, "convert/convert.v2.0.0");
    it.wait(&CRD, crd, "/spec/conversion/strategy", "None");
}

#[test]
fn a_certificate_near_its_expiry_is_replaced_and_the_webhook_follows() {
    use base64::prelude::*;
    let it = cluster();
    install(it, &[&hooked(Sample::new("expiring", "1.0.0"))]);
    let short = olm_runtime::pki::issue_server(&["expiring-service.expiring.svc".into()], 1).unwrap();
    let [ca, certificate, key] = [short.ca, short.certificate, short.key].map(|pem| BASE64_STANDARD.encode(pem));
    it.patch(
        &SECRET,
        "expiring/expiring-service-cert",
        json!({"data": {"olmCAKey": ca, "tls.crt": certificate, "tls.key": key}}),
    );
    let secret = it.wait_until(&SECRET, "expiring/expiring-service-cert", |it| it["data"]["tls.crt"] != *certificate);
    let name = it.list(&VALIDATING_WEBHOOK, "", "olm.owner=expiring.v1.0.0")[0].text("/metadata/name").to_owned();
    it.wait(&VALIDATING_WEBHOOK, &name, "/webhooks/0/clientConfig/caBundle", secret["data"]["olmCAKey"].clone());
    it.wait(&DEPLOYMENT, "expiring/expiring", REVISION, "2");
}

#[test]
fn a_webhook_on_every_group_fails_the_csv_without_flapping() {
    let (it, mut sample) = (cluster(), hooked(Sample::new("grabby", "1.0.0")));
    sample.csv["spec"]["webhookdefinitions"][0]["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"]}]);
    offer(it, "grabby", &[&sample]);
    it.subscribe("grabby", "grabby", json!({}));
    let failed = it.wait(&CSV, "grabby/grabby.v1.0.0", "/status/reason", "InvalidWebhookDescription");
    it.wait_condition(&SUBSCRIPTION, "grabby/grabby", "OperatorUnhealthy", "cannot include all groups");
    assert_eq!(it.get(&CSV, "grabby/grabby.v1.0.0")["status"]["conditions"], failed["status"]["conditions"]);
    assert!(it.list(&VALIDATING_WEBHOOK, "", "olm.owner=grabby.v1.0.0").is_empty());
}

#[test]
fn a_rotation_time_in_the_past_asks_for_a_new_certificate() {
    let it = cluster();
    install(it, &[&hooked(Sample::new("rotated", "1.0.0"))]);
    let old = it.get(&SECRET, "rotated/rotated-service-cert");
    it.patch_status(&CSV, "rotated/rotated.v1.0.0", json!({"certsRotateAt": "2000-01-01T00:00:00Z"}));
    it.wait_until(&SECRET, "rotated/rotated-service-cert", |it| it["data"]["tls.crt"] != old["data"]["tls.crt"]);
    it.wait(&DEPLOYMENT, "rotated/rotated", REVISION, "2");
    it.wait_until(&CSV, "rotated/rotated.v1.0.0", |it| {
        it.text("/status/certsRotateAt") > "2020" && it["status"]["phase"] == "Succeeded"
    });
}
