//! Which files are policies, and which scope an image comes under.

use super::*;
use crate::{SigningKey, encoding::Base64};

fn new_pem() -> String {
    SigningKey::generate().unwrap().public_key().to_pem()
}

fn error_of(text: &str) -> String {
    parse(text, &[("key.pub", new_pem()), ("text", "hello".into())]).unwrap_err().to_string()
}

#[test]
fn a_file_that_is_not_strictly_a_policy_is_refused() {
    let cases = [
        ("", "EOF"),
        ("{}", "missing field `default`"),
        ("default:\n- type: reject", "line 1"),
        (r#"{"default": []}"#, "the default: its list of requirements is empty"),
        (r#"{"default": null}"#, "default: invalid type: null"),
        (r#"{"default": [{"type": "reject"}]} {}"#, "trailing characters"),
        (r#"{"default": [{"type": "reject"}], "transport": {}}"#, "unknown field `transport`"),
        (r#"{"default": [{"type": "reject"}], "default": [{"type": "reject"}]}"#, "duplicate field `default`"),
        (r#"{"default": [{"type": "reject", "type": "insecureAcceptAnything"}]}"#, "duplicate field `type`"),
        (r#"{"default": [{"type": "insecureAcceptAnything", "keyPath": "a"}]}"#, "unknown field `keyPath`"),
        (r#"{"default": [{"type": "Reject"}]}"#, "unknown variant `Reject`"),
        (r#"{"default": [{"type": 0}]}"#, "default[0]"),
        (r#"{"default": [{}]}"#, "missing field `type`"),
        (r#"{"default": [{"type": "reject"}], "transports": {"dokcer": {}}}"#, "\"dokcer\" is not a transport"),
        (r#"{"default": [{"type": "reject"}], "transports": {"docker": {}, "docker": {}}}"#, "given twice"),
        (r#"{"default": [{"type": "reject"}], "transports": {"docker": {"a.b": [], "a.b": []}}}"#, "given twice"),
        (
            r#"{"default": [{"type": "reject"}],
                "transports": {"docker": {"A.b": [{"type": "reject"}], "a.b": [{"type": "reject"}]}}}"#,
            "scope \"a.b\": it is given twice",
        ),
    ];
    for (text, expected) in cases {
        let error = error_of(text);
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_requirement_that_cannot_be_checked_is_named_with_its_scope() {
    let with_identity = |identity| json!({"type": "sigstoreSigned", "keyPath": "key.pub", "signedIdentity": identity});
    let cases = [
        (json!({"type": "signedBy", "keyType": "GPGKeys", "keyPath": "x"}), "signedBy (GPG) is not supported"),
        (json!({"type": "signedBaseLayer", "baseLayerIdentity": {}}), "signedBaseLayer is not supported"),
        (json!({"type": "sigstoreSigned", "fulcio": {"caPath": "x"}}), "fulcio (keyless signing) is not supported"),
        (json!({"type": "sigstoreSigned", "keyPath": "key.pub", "pki": {}}), "pki (certificates) is not supported"),
        (json!({"type": "sigstoreSigned"}), "needs one of keyPath"),
        (json!({"type": "sigstoreSigned", "keypath": "key.pub"}), "unknown field `keypath`"),
        (json!({"type": "sigstoreSigned", "keyPath": "key.pub", "keyData": "AAAA"}), "only one of keyPath"),
        (json!({"type": "sigstoreSigned", "keyPaths": []}), "keyPaths is an empty list"),
        (json!({"type": "sigstoreSigned", "keyPath": "absent"}), "the key file \"absent\": entity not found"),
        (json!({"type": "sigstoreSigned", "keyPaths": ["key.pub", "text"]}), "\"text\": it holds no key in PEM"),
        (json!({"type": "sigstoreSigned", "keyData": new_pem()}), "not base64"),
        (json!({"type": "sigstoreSigned", "keyData": ""}), "keyData, once decoded: it holds no key"),
        (json!({"type": "sigstoreSigned", "keyPath": "key.pub", "rekorPublicKeyDatas": []}), "is an empty list"),
        (json!({"type": "sigstoreSigned", "keyPath": "key.pub", "rekorPublicKeyPath": "text"}), "no key in PEM"),
        (with_identity(json!({"type": "any"})), "unknown variant `any`"),
        (with_identity(json!({"type": "matchRepository", "dockerRepository": "a.b/c"})), "unknown field"),
        (with_identity(json!({"type": "exactReference", "dockerReference": "a.b/c"})), "with a tag or digest"),
        (with_identity(json!({"type": "exactRepository", "dockerRepository": "a.b/C"})), "must be a repository"),
        (with_identity(json!({"type": "remapIdentity", "prefix": "a.b/c:1", "signedPrefix": "d.e"})), "prefix must"),
        (with_identity(json!({"type": "remapIdentity", "prefix": "a.b"})), "missing field `signedPrefix`"),
    ];
    for (requirement, expected) in cases {
        let error = error_of(&scoped("quay.io/team", json!([requirement])));
        assert!(error.contains(expected) && error.contains("quay.io/team"), "{error}");
    }
}

#[test]
fn a_scope_that_no_image_could_match_is_refused() {
    let both = format!("quay.io/a:1@{}", olm_oci::digest(""));
    let malformed = ["https://quay.io", "quay.io/", "quay.io/*", "*", "*.io/a", "*.io:5000", "a.*.io", "quay.io/A"];
    for scope in malformed.into_iter().chain(["busybox:1.36", "quay.io/a@sha256:12", &both]) {
        let error = error_of(&scoped(scope, json!([{"type": "reject"}])));
        assert!(error.contains("no image can match it; write HOST"), "{scope}: {error}");
    }

    let short = [
        ("busybox", "docker.io/library/busybox"),
        ("team/app", "docker.io/team/app"),
        ("docker.io/busybox:1", "docker.io/library/busybox:1"),
        ("index.docker.io/team", "docker.io/team"),
        ("index.docker.io", "docker.io"),
        (" quay.io", "quay.io"),
    ];
    for (scope, full) in short {
        let error = error_of(&scoped(scope, json!([{"type": "reject"}])));
        assert!(error.ends_with(&format!("write {full:?}")), "{scope}: {error}");
    }
}

#[test]
fn rules_for_other_transports_are_left_to_other_programs() {
    let text = json!({
        "default": [{"type": "insecureAcceptAnything"}],
        "transports": {
            "docker-daemon": {"": [{"type": "reject"}]},
            "dir": {"/images": [{"type": "signedBy", "keyType": "GPGKeys", "keyPath": "/absent"}]},
        },
    });
    let policy = parse(&format!("\u{feff}{text}"), &[]).unwrap();

    let image = name("quay.io/a:1");
    assert_eq!(policy.rule_for(&image).check(&image, &[], &[]), Ok(Verdict::NotRequired));
}

#[test]
fn the_narrowest_scope_applies() {
    let digest = olm_oci::digest("");
    let pinned = format!("a.b.io:5000/x/y/z@{digest}");
    let around = ["a.b.io:5000/x/y/z", "a.b.io:5000/x/y", "a.b.io:5000/x", "a.b.io:5000", "*.b.io", "*.io", ""];
    let beside = ["a.b.io", "a.b.io:5000/x/y/zz", "a.b.io:5000/x/y/z:2", "a.b.io:5000/x/y/z/w", "*.a.b.io", "b.io"];

    for image in ["a.b.io:5000/x/y/z:1", &pinned] {
        let mut scopes = [&[image], around.as_slice()].concat();
        loop {
            let lists: BTreeMap<_, _> =
                scopes.iter().chain(&beside).map(|scope| (scope, json!([{"type": "reject"}]))).collect();
            let text = json!({"default": [{"type": "reject"}], "transports": {"docker": lists}});
            let policy = parse(&text.to_string(), &[]).unwrap();

            let found = policy.rule_for(&name(image)).scope().clone();
            if scopes.is_empty() {
                assert_eq!(found, Scope::Default);
                break;
            }
            assert_eq!(found, Scope::Docker(scopes.remove(0).into()));
        }
    }
}

#[test]
fn names_are_compared_in_full() {
    let cases = [
        ("docker.io/library/busybox", "busybox:1"),
        ("docker.io/library", "index.docker.io/busybox:1"),
        ("docker.io/team", "team/app:1"),
        ("docker.io", "busybox:1"),
        ("Quay.IO/a", "QUAY.io/a:1"),
        ("localhost", "localhost/a:1"),
        ("[::1]:5000", "[::1]:5000/a:1"),
    ];
    for (scope, image) in cases {
        let policy = parse(&scoped(scope, json!([{"type": "reject"}])), &[]).unwrap();
        assert_eq!(policy.rule_for(&name(image)).scope(), &Scope::Docker(scope.to_lowercase()), "{image}");
    }
}

#[test]
fn no_spelling_of_a_host_escapes_its_scope() {
    let cases = [
        ("docker.io/library/busybox", "Index.Docker.io/busybox:1"),
        ("docker.io/library/busybox:1", "registry-1.docker.io/busybox:1"),
        ("docker.io/team", "docker.io:443/team/app:1"),
        ("registry-1.docker.io/team", "team/app:1"),
        ("quay.io/team", "quay.io:443/team/app:1"),
        ("quay.io/team", "quay.io:0443/team/app:1"),
        ("quay.io/team", "quay.io:/team/app:1"),
        ("quay.io/team", "quay.io./team/app:1"),
        ("quay.io:443/team/app:1", "quay.io/team/app:1"),
        ("quay.io:5000", "quay.io.:05000/team/app:1"),
        ("*.example.com", "images.example.com./app:1"),
        ("[::1]", "[::1]:443/app:1"),
    ];
    for (scope, image) in cases {
        let policy = parse(&scoped(scope, json!([{"type": "reject"}])), &[]).unwrap();
        assert_ne!(policy.rule_for(&name(image)).scope(), &Scope::Default, "{image}");
    }
}

#[test]
fn the_digest_follows_the_rules_and_the_keys() {
    let text = |scope| scoped(scope, json!([{"type": "sigstoreSigned", "keyPath": "key.pub"}]));
    let digest = |scope, pem: &str| parse(&text(scope), &[("key.pub", pem.into())]).unwrap().digest().to_owned();
    let pem = new_pem();

    assert_eq!(digest("a.b", &pem), digest("a.b", &pem));
    assert_ne!(digest("a.b", &pem), digest("a.c", &pem));
    assert_ne!(digest("a.b", &pem), digest("a.b", &new_pem()));
}

#[test]
fn key_data_may_have_the_line_breaks_of_the_base64_command() {
    let mut data = String::from(Base64(new_pem().into_bytes()));
    data.insert(76, '\n');

    assert!(parse(&scoped("a.b", json!([{"type": "sigstoreSigned", "keyData": data}])), &[]).is_ok());
}

#[test]
fn keys_are_found_beside_the_policy_and_errors_name_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.json");
    std::fs::write(&path, scoped("a.b", json!([{"type": "sigstoreSigned", "keyPath": "key.pub"}]))).unwrap();

    let error = Policy::load(&path).unwrap_err().to_string();
    assert!(error.contains("policy.json: scope \"a.b\": the key file \"key.pub\": No such file"), "{error}");

    std::fs::write(folder.path().join("key.pub"), new_pem()).unwrap();
    assert!(Policy::load(&path).unwrap().rule_for(&name("a.b/c:1")).needs_signatures());

    std::fs::write(&path, vec![b' '; 2 << 20]).unwrap();
    assert!(Policy::load(&path).unwrap_err().to_string().ends_with("it is larger than 1 MiB"));
}
