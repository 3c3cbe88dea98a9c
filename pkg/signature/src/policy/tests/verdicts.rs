//! Which signatures a policy accepts, and how it explains the others.

use super::*;
use crate::{
    SigningKey,
    encoding::{Base64, hash_of, hex},
    format::{Format, bundle, simple},
};

const IMAGE: &str = "quay.io/team/app:1";
const DIGEST: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";
const CHILD: &str = "sha256:2222222222222222222222222222222222222222222222222222222222222222";
const OTHER: &str = "sha256:3333333333333333333333333333333333333333333333333333333333333333";

/// A policy can name the first two as `trusted.pub` and `second.pub`.
struct Keys {
    trusted: SigningKey,
    second: SigningKey,
    stranger: SigningKey,
}

impl Keys {
    fn new() -> Self {
        let generate = || SigningKey::generate().unwrap();
        Self { trusted: generate(), second: generate(), stranger: generate() }
    }

    fn judge(&self, requirements: Value, image: &str, signatures: &[Signature]) -> Result<Verdict, Refusal> {
        let files =
            [("trusted.pub", self.trusted.public_key().to_pem()), ("second.pub", self.second.public_key().to_pem())];
        let policy = parse(&scoped("", requirements), &files).unwrap();

        let image = name(image);
        policy.rule_for(&image).check(&image, &[DIGEST, CHILD], signatures)
    }

    /// The explanation of a refusal under the plainest policy.
    fn refusal(&self, signatures: &[Signature]) -> String {
        self.judge(json!([signed_by("trusted.pub")]), IMAGE, signatures).unwrap_err().to_string()
    }
}

fn signed_by(file: &str) -> Value {
    json!({"type": "sigstoreSigned", "keyPath": file})
}

fn sign_payload(key: &SigningKey, payload: Vec<u8>) -> simple::Signed {
    simple::Signed { signature: Base64(key.sign(&payload).unwrap()).into(), payload: Base64(payload), receipt: None }
}

fn simple_signature(key: &SigningKey, digest: &str, image: &str) -> Signature {
    Signature(Format::Simple(sign_payload(key, simple::payload(digest, &name(image)))))
}

fn bundle_signature(key: &SigningKey, digest: &str) -> Signature {
    Signature(Format::Bundle(Base64(bundle::sign(key, digest).unwrap())))
}

fn from_bundle(json: &Value) -> Signature {
    Signature(Format::Bundle(Base64(json.to_string().into_bytes())))
}

fn both_formats(key: &SigningKey, digest: &str) -> [Signature; 2] {
    [simple_signature(key, digest, IMAGE), bundle_signature(key, digest)]
}

fn files_of(verdict: Result<Verdict, Refusal>) -> Vec<String> {
    match verdict.unwrap() {
        Verdict::Verified(keys) => keys.into_iter().map(|key| key.file.unwrap()).collect(),
        Verdict::NotRequired => Vec::new(),
    }
}

#[test]
fn a_signature_of_the_index_or_of_its_child_is_accepted_in_either_format() {
    let keys = Keys::new();

    for signature in [DIGEST, CHILD].into_iter().flat_map(|digest| both_formats(&keys.trusted, digest)) {
        let stored: Signature = serde_json::from_str(&serde_json::to_string(&signature).unwrap()).unwrap();
        let signatures = [simple_signature(&keys.stranger, DIGEST, IMAGE), stored];

        assert_eq!(files_of(keys.judge(json!([signed_by("trusted.pub")]), IMAGE, &signatures)), ["trusted.pub"]);
    }
}

#[test]
fn no_signature_another_keys_and_a_moved_one_are_refused() {
    let keys = Keys::new();
    assert_eq!(keys.refusal(&[]), "the signature policy refuses it under scope \"\": it has no signature");

    for signature in both_formats(&keys.stranger, DIGEST) {
        assert!(keys.refusal(&[signature]).contains("it is signed, but not by the key trusted.pub (sha256:"));
    }
    for moved in both_formats(&keys.trusted, OTHER) {
        let refusal = keys.refusal(&[bundle_signature(&keys.stranger, DIGEST), moved]);
        assert!(refusal.ends_with(&format!("its signature was made for another image, {OTHER}")), "{refusal}");
    }
}

#[test]
fn a_payload_that_was_changed_after_signing_is_refused() {
    let keys = Keys::new();

    let mut signed = sign_payload(&keys.trusted, simple::payload(OTHER, &name(IMAGE)));
    signed.payload = Base64(simple::payload(DIGEST, &name(IMAGE)));

    let read = |digest| serde_json::from_slice::<Value>(&bundle::sign(&keys.trusted, digest).unwrap()).unwrap();
    let mut forged = read(OTHER);
    forged["dsseEnvelope"]["payload"] = read(DIGEST)["dsseEnvelope"]["payload"].clone();

    for signature in [Signature(Format::Simple(signed)), from_bundle(&forged)] {
        assert!(keys.refusal(&[signature]).contains("not by the key"));
    }
}

#[test]
fn an_attestation_is_not_a_signature() {
    let keys = Keys::new();
    let statement = json!({
        "subject": [{"digest": {"sha256": hash_of(DIGEST)}}],
        "predicateType": "https://cosign.sigstore.dev/attestation/vuln/v1",
    });

    let attestation = from_bundle(&bundle::seal(&keys.trusted, &statement).unwrap());
    assert!(keys.refusal(&[attestation]).ends_with("it has no signature"));
}

#[test]
fn a_signed_payload_that_is_not_wholly_understood_is_refused() {
    let keys = Keys::new();
    let edits: [fn(&mut Value); 5] = [
        |payload| payload["critical"]["expires"] = json!(1),
        |payload| payload["more"] = json!(1),
        |payload| payload["critical"]["type"] = json!("atomic container signature"),
        |payload| payload["critical"]["image"]["docker-manifest-digest"] = json!("\u{1b}[2J"),
        |payload| payload["critical"]["identity"]["docker-reference"] = json!("\u{1b}[2J"),
    ];

    for edit in edits {
        let mut payload: Value = serde_json::from_slice(&simple::payload(DIGEST, &name(IMAGE))).unwrap();
        edit(&mut payload);

        let signature = Signature(Format::Simple(sign_payload(&keys.trusted, payload.to_string().into_bytes())));
        assert!(keys.refusal(&[signature]).ends_with("is malformed"), "{payload}");
    }
    assert!(keys.refusal(&[from_bundle(&json!([]))]).ends_with("the Sigstore bundle is malformed"));
}

#[test]
fn every_requirement_must_hold_and_any_key_of_one_will_do() {
    let keys = Keys::new();
    let by_second = [bundle_signature(&keys.second, DIGEST)];
    let by_both = [bundle_signature(&keys.second, DIGEST), simple_signature(&keys.trusted, CHILD, IMAGE)];

    let either = json!([{"type": "sigstoreSigned", "keyPaths": ["trusted.pub", "second.pub"]}]);
    assert_eq!(files_of(keys.judge(either, IMAGE, &by_second)), ["second.pub"]);

    let both = json!([signed_by("trusted.pub"), {"type": "insecureAcceptAnything"}, signed_by("second.pub")]);
    assert_eq!(files_of(keys.judge(both.clone(), IMAGE, &by_both)), ["trusted.pub", "second.pub"]);
    assert!(keys.judge(both, IMAGE, &by_second).is_err());

    let rejected = keys.judge(json!([signed_by("second.pub"), {"type": "reject"}]), IMAGE, &by_second);
    assert_eq!(rejected.unwrap_err().cause, Cause::Rejected);
}

fn with_identity(identity: &Value) -> Value {
    json!([{"type": "sigstoreSigned", "keyPath": "trusted.pub", "signedIdentity": identity}])
}

#[test]
fn each_identity_rule_compares_names_as_containers_tools_do() {
    let keys = Keys::new();
    let pinned = format!("a.io/x/app@{DIGEST}");
    let pinned = pinned.as_str();

    let unstated = Value::Null;
    let usual = json!({"type": "matchRepoDigestOrExact"});
    let exact = json!({"type": "matchExact"});
    let repository = json!({"type": "matchRepository"});
    let given_reference = json!({"type": "exactReference", "dockerReference": "b.io/app:7"});
    let given_repository = json!({"type": "exactRepository", "dockerRepository": "b.io/app"});
    let remap = json!({"type": "remapIdentity", "prefix": "a.io/x", "signedPrefix": "b.io"});
    let remap_to_hub = json!({"type": "remapIdentity", "prefix": "a.io/x", "signedPrefix": "docker.io"});

    // The rule, the name asked for, the name signed, and whether they match.
    let cases = [
        (&unstated, "a.io/x/app:1", "a.io/x/app:1", true),
        (&unstated, "a.io/x/app:1", "a.io/x/app:2", false),
        (&unstated, "a.io/x/app:1", pinned, false),
        (&unstated, "a.io/x/app:latest", "a.io/x/app", false),
        (&unstated, pinned, "a.io/x/app:2", true),
        (&unstated, pinned, pinned, true),
        (&unstated, pinned, "a.io/x/app", false),
        (&unstated, pinned, "a.io/x/other:2", false),
        (&unstated, "busybox:1", "index.docker.io/library/busybox:1", true),
        (&usual, pinned, "a.io/x/app:2", true),
        (&usual, "a.io/x/app:1", "a.io/x/app:2", false),
        (&exact, "a.io/x/app:1", "a.io/x/app:1", true),
        (&exact, pinned, "a.io/x/app:1", false),
        (&repository, "a.io/x/app:1", "a.io/x/app", true),
        (&repository, "a.io/x/app:1", "a.io/x/app:2", true),
        (&repository, "a.io/x/app:1", "b.io/x/app:1", false),
        (&given_reference, "a.io/x/app:1", "b.io/app:7", true),
        (&given_reference, "b.io/app:8", "b.io/app:8", false),
        (&given_repository, "a.io/x/app:1", "b.io/app", true),
        (&given_repository, "a.io/x/app:1", "a.io/x/app:1", false),
        (&remap, "a.io/x/app:1", "b.io/app:1", true),
        (&remap, pinned, "b.io/app:2", true),
        (&remap, "a.io/x/app:1", "b.io/app:2", false),
        (&remap, "a.io/x/app:1", "a.io/x/app:1", false),
        (&remap, "a.io/xy/app:1", "a.io/xy/app:1", true),
        (&remap, "a.io/xy/app:1", "b.ioy/app:1", false),
        (&remap_to_hub, "a.io/x/busybox:1", "busybox:1", true),
    ];
    for (identity, asked, signed, matches) in cases {
        let verdict = keys.judge(with_identity(identity), asked, &[simple_signature(&keys.trusted, DIGEST, signed)]);
        assert_eq!(verdict.is_ok(), matches, "{identity}: {asked} signed as {signed}: {verdict:?}");
    }

    let nameless = [bundle_signature(&keys.trusted, DIGEST)];
    for identity in [unstated, repository] {
        assert!(keys.judge(with_identity(&identity), IMAGE, &nameless).is_ok(), "{identity}");
    }
    for identity in [usual, exact, given_reference, given_repository, remap] {
        assert_eq!(keys.judge(with_identity(&identity), IMAGE, &nameless).unwrap_err().cause, Cause::Nameless);
    }
}

#[test]
fn a_refused_name_comes_with_the_rule_that_would_accept_it() {
    let keys = Keys::new();
    let cases = [
        ("quay.io/team/app", json!({"type": "matchRepository"})),
        ("origin.io/app", json!({"type": "exactRepository", "dockerRepository": "origin.io/app"})),
    ];

    for (signed, expected) in cases {
        let signatures = [simple_signature(&keys.trusted, DIGEST, signed)];
        let refusal = keys.refusal(&signatures);

        let (_, advice) = refusal.split_once("write \"signedIdentity\": ").unwrap();
        let advised: Value = serde_json::Deserializer::from_str(advice).into_iter().next().unwrap().unwrap();
        assert_eq!(advised, expected);
        assert!(keys.judge(with_identity(&advised), IMAGE, &signatures).is_ok());
    }
}

/// What Rekor signs for an entry with this body, and its signature.
fn log_entry(log: &SigningKey, body: &Value) -> (Value, Base64) {
    let body = Base64(body.to_string().into_bytes());
    let entry = json!({"body": body, "integratedTime": 1_700_000_000, "logID": hex(b"log"), "logIndex": 0});

    let timestamp = Base64(log.sign(entry.to_string().as_bytes()).unwrap());
    (entry, timestamp)
}

fn logged_in_second() -> Value {
    json!([{"type": "sigstoreSigned", "keyPath": "trusted.pub", "rekorPublicKeyPath": "second.pub"}])
}

fn pem_in_base64(key: &SigningKey) -> Value {
    json!(Base64(key.public_key().to_pem().into_bytes()))
}

#[test]
fn a_rekor_key_demands_a_receipt_for_this_very_signature() {
    let keys = Keys::new();
    let signed = sign_payload(&keys.trusted, simple::payload(DIGEST, &name(IMAGE)));
    let body = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
        "data": {"hash": {"algorithm": "sha256", "value": hash_of(&olm_oci::digest(&signed.payload.0))}},
        "signature": {"content": signed.signature, "publicKey": {"content": pem_in_base64(&keys.trusted)}},
    }});

    let judge = |receipt: Option<(Value, Base64)>| {
        let receipt = receipt.map(|(entry, timestamp)| json!({"SignedEntryTimestamp": timestamp, "Payload": entry}));
        let signed = simple::Signed { receipt: receipt.map(|json| json.to_string()), ..signed.clone() };
        keys.judge(logged_in_second(), IMAGE, &[Signature(Format::Simple(signed))])
    };
    let entry_with = |pointer, value| {
        let mut body = body.clone();
        *body.pointer_mut(pointer).unwrap() = value;
        Some(log_entry(&keys.second, &body))
    };
    assert!(judge(Some(log_entry(&keys.second, &body))).is_ok());

    let receipts = [
        None,
        Some(log_entry(&keys.stranger, &body)),
        entry_with("/kind", json!("rekord")),
        entry_with("/spec/data/hash/value", json!(hash_of(OTHER))),
        entry_with("/spec/signature/content", json!("AAAA")),
        entry_with("/spec/signature/publicKey/content", pem_in_base64(&keys.stranger)),
    ];
    for receipt in receipts {
        assert!(matches!(judge(receipt).unwrap_err().cause, Cause::NotLogged(_)));
    }
}

#[test]
fn a_rekor_key_applies_to_bundles_too() {
    let keys = Keys::new();
    let mut signed: Value = serde_json::from_slice(&bundle::sign(&keys.trusted, DIGEST).unwrap()).unwrap();

    let refusal = keys.judge(logged_in_second(), IMAGE, &[from_bundle(&signed)]).unwrap_err();
    assert!(matches!(refusal.cause, Cause::NotLogged(_)));

    let envelope = &signed["dsseEnvelope"];
    let Base64(payload) = Base64::decode(envelope["payload"].as_str().unwrap()).unwrap();
    let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
        "payloadHash": {"algorithm": "sha256", "value": hash_of(&olm_oci::digest(payload))},
        "signatures": [{"signature": envelope["signatures"][0]["sig"], "verifier": pem_in_base64(&keys.trusted)}],
    }});
    let (entry, timestamp) = log_entry(&keys.second, &body);
    signed["verificationMaterial"]["tlogEntries"] = json!([{
        "logId": {"keyId": Base64(b"log".into())},
        "integratedTime": "1700000000",
        "inclusionPromise": {"signedEntryTimestamp": timestamp},
        "canonicalizedBody": entry["body"],
    }]);

    assert!(keys.judge(logged_in_second(), IMAGE, &[from_bundle(&signed)]).is_ok());
}
