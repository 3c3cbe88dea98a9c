//! Signatures go both ways between this project and the real cosign 2, cosign 3 and skopeo: `make test-signatures`.

mod workshop;

use base64::{Engine, engine::general_purpose::STANDARD};
use olm_registry::{
    Fault, Reference,
    manifest::{Attached, Digest, Manifest},
};
use olm_test::block_on;
use serde_json::{Value, json};
use workshop::{COSIGN_3_OFFLINE, PASSWORD, Tool, Workshop, signed_by};

use crate::signing::{build_catalog, client, errors, verify};

/// The requirement that the manual gives for a tool's signatures. Only cosign 2 needs a rule for names.
fn requirement_for(tool: Tool, key: &str) -> Value {
    let mut requirement = signed_by(key);
    if tool == Tool::Cosign2 {
        requirement["signedIdentity"] = json!({"type": "matchRepository"});
    }
    requirement
}

#[track_caller]
fn assert_accepted(workshop: &Workshop, requirement: &Value, image: &Reference) {
    let verification = verify(workshop.folder(), requirement, &image.to_string()).unwrap();

    assert!(verification.verified, "{image}");
    assert_eq!(json!(verification.keys[0].file), requirement["keyPath"]);
}

#[track_caller]
fn assert_refused(workshop: &Workshop, requirement: &Value, image: &Reference, cause: &str) {
    let error = verify(workshop.folder(), requirement, &image.to_string()).unwrap_err();

    assert_eq!(error.fault, Fault::Untrusted, "{image}: {error}");
    assert!(error.message.contains(cause), "{image}: {error}");
}

fn digest_of(pinned: &Reference) -> Digest {
    pinned.target.parse().unwrap()
}

fn simple_signatures(workshop: &Workshop, pinned: &Reference) -> Option<Manifest> {
    block_on(workshop.remote(pinned).find_manifest(&digest_of(pinned).attachment_tag(Attached::Signatures))).unwrap()
}

fn referrers(workshop: &Workshop, pinned: &Reference) -> Vec<Manifest> {
    block_on(workshop.remote(pinned).referrers(&digest_of(pinned))).unwrap()
}

/// Puts an edited copy of a manifest of simple signatures where those of `image` belong.
fn put_simple_signatures(workshop: &Workshop, image: &Reference, manifest: &Manifest, edit: impl FnOnce(&mut Value)) {
    let tag = digest_of(image).attachment_tag(Attached::Signatures);
    block_on(workshop.remote(image).put_manifest(&tag, &edited(manifest, edit))).unwrap();
}

fn edited(manifest: &Manifest, edit: impl FnOnce(&mut Value)) -> Manifest {
    let mut document: Value = serde_json::from_slice(&manifest.bytes).unwrap();
    edit(&mut document);
    Manifest::parse(document.to_string()).unwrap()
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn what_each_tool_signs_is_accepted_under_its_key_alone() {
    let workshop = Workshop::new();

    for tool in Tool::ALL {
        let manifest = workshop.push_manifest(&format!("{tool:?}/manifest:1"));
        let index = workshop.push_index(&format!("{tool:?}/index:1"));
        let child = workshop.push_index(&format!("{tool:?}/child:1"));

        // skopeo signs the name that it is given, and a signature that names a digest does not vouch for a tag.
        let child_asked_as = if tool == Tool::Skopeo { &child.pinned } else { &child.tagged };
        let cases = [
            (&manifest.tagged, [&manifest.tagged, &manifest.pinned]),
            (&index.tagged, [&index.tagged, &index.pinned]),
            (&child.own_platform, [child_asked_as, &child.own_platform]),
        ];

        for (signed, asked) in cases {
            assert_refused(&workshop, &requirement_for(tool, "ours"), asked[0], "it has no signature");
            workshop.sign_with(tool, "ours", signed);

            for image in asked {
                assert_accepted(&workshop, &requirement_for(tool, "ours"), image);
                assert_refused(&workshop, &requirement_for(tool, "theirs"), image, "not by the key theirs.pub");
            }
        }

        // The two formats have both been met only if each tool still writes the one that it is known for.
        assert_eq!(simple_signatures(&workshop, &index.pinned).is_none(), tool == Tool::Cosign3);
        assert_eq!(referrers(&workshop, &index.pinned).len(), usize::from(tool == Tool::Cosign3));
    }
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn a_signature_moved_from_another_image_is_refused() {
    let workshop = Workshop::new();

    for tool in Tool::ALL {
        let signed = workshop.push_manifest(&format!("{tool:?}/app:signed"));
        workshop.sign_with(tool, "ours", &signed.tagged);

        let onto_index = workshop.push_index(&format!("{tool:?}/app:index"));
        let onto_child = workshop.push_index(&format!("{tool:?}/app:child"));
        for (image, target) in [(&onto_index, &onto_index.pinned), (&onto_child, &onto_child.own_platform)] {
            if let Some(signatures) = simple_signatures(&workshop, &signed.pinned) {
                put_simple_signatures(&workshop, target, &signatures, |_| {});
            }
            for referrer in referrers(&workshop, &signed.pinned) {
                let remote = workshop.remote(target);
                let subject = block_on(remote.manifest(&target.target)).unwrap().descriptor();
                block_on(remote.add_referrer(&edited(&referrer, |moved| moved["subject"] = json!(subject)))).unwrap();
            }

            let cause = format!("was made for another image, {}", signed.pinned.target);
            assert_refused(&workshop, &requirement_for(tool, "ours"), &image.tagged, &cause);
        }
    }
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn names_are_judged_as_skopeo_judges_them() {
    let workshop = Workshop::new();
    let host = &workshop.registry.host;

    let by_cosign = workshop.push_manifest("team/bare:1");
    workshop.sign_with(Tool::Cosign2, "ours", &by_cosign.tagged);
    let advice = r#"write "signedIdentity": {"type": "matchRepository"}"#;
    assert_refused(&workshop, &signed_by("ours"), &by_cosign.tagged, advice);

    let by_skopeo = workshop.push_manifest("team/tagged:1");
    workshop.sign_with(Tool::Skopeo, "ours", &by_skopeo.tagged);

    let copy = workshop.push_manifest("team/copy:1");
    workshop.sign("ours", &copy.pinned, &["origin.example/copy:1".parse().unwrap()]);

    let identities = [
        json!({"type": "matchRepoDigestOrExact"}),
        json!({"type": "matchExact"}),
        json!({"type": "matchRepository"}),
        json!({"type": "exactReference", "dockerReference": "origin.example/copy:1"}),
        json!({"type": "exactRepository", "dockerRepository": format!("{host}/team/bare")}),
        json!({"type": "remapIdentity", "prefix": format!("{host}/team"), "signedPrefix": "origin.example"}),
    ];
    for identity in identities {
        let mut requirement = signed_by("ours");
        requirement["signedIdentity"] = identity;

        let mut accepted = 0;
        for image in [&by_cosign, &by_skopeo, &copy].into_iter().flat_map(|image| [&image.tagged, &image.pinned]) {
            let ours = verify(workshop.folder(), &requirement, &image.to_string());
            let skopeos = workshop.verify_with_skopeo(&requirement, image);

            assert_eq!(ours.is_ok(), skopeos.is_ok(), "{requirement} on {image}: {ours:?}, but {skopeos:?}");
            accepted += usize::from(ours.is_ok());
        }
        assert!(accepted > 0, "{requirement}");
    }
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn an_attestation_does_not_pass_for_a_signature() {
    let workshop = Workshop::new();
    let image = workshop.push_manifest("team/app:1");

    workshop.write("findings.json", "{}");
    let attest = "attest -y --key ours.key --predicate findings.json --type https://example.com/findings";
    workshop.run(Tool::Cosign3, &format!("{attest} {COSIGN_3_OFFLINE} {}", image.pinned));

    assert_eq!(referrers(&workshop, &image.pinned).len(), 1);
    assert_refused(&workshop, &signed_by("ours"), &image.tagged, "it has no signature");
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn a_rekor_receipt_is_judged_as_skopeo_judges_it() {
    let workshop = Workshop::new();
    let image = workshop.push_manifest("team/app:1");
    workshop.sign_with(Tool::Skopeo, "ours", &image.tagged);

    let mut requirement = signed_by("ours");
    requirement["rekorPublicKeyPath"] = json!("theirs.pub");
    assert_refused(&workshop, &requirement, &image.tagged, "no receipt from the Rekor log");
    assert!(workshop.verify_with_skopeo(&requirement, &image.tagged).is_err());

    // The key `theirs` stands in for a log's.
    let signatures = simple_signatures(&workshop, &image.pinned).unwrap();
    let layer = &signatures.layers[0];
    let body = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
        "data": {"hash": {"algorithm": "sha256", "value": layer.digest.hex()}},
        "signature": {
            "content": layer.annotations["dev.cosignproject.cosign/signature"],
            "publicKey": {"content": STANDARD.encode(workshop.read("ours.pub"))},
        },
    }});
    let body = STANDARD.encode(body.to_string());
    let entry = json!({"body": body, "integratedTime": 1_700_000_000, "logID": "c0ffee", "logIndex": 7});
    workshop.write("entry", entry.to_string());
    workshop.run(Tool::Cosign2, "sign-blob -y --key theirs.key --tlog-upload=false --output-signature stamp entry");

    let receipt = json!({"SignedEntryTimestamp": String::from_utf8(workshop.read("stamp")).unwrap(), "Payload": entry});
    put_simple_signatures(&workshop, &image.pinned, &signatures, |manifest| {
        manifest["layers"][0]["annotations"]["dev.sigstore.cosign/bundle"] = json!(receipt.to_string());
    });
    assert_accepted(&workshop, &requirement, &image.tagged);
    assert_eq!(workshop.verify_with_skopeo(&requirement, &image.tagged), Ok(()));
}

/// Makes a key with OpenSSL, and has cosign import it under this name.
fn import_key(workshop: &Workshop, name: &str, algorithm: &str) {
    workshop.run_program("openssl", &format!("genpkey -out {name}.pem -algorithm {algorithm}"));
    workshop.run(Tool::Cosign2, &format!("import-key-pair --key {name}.pem --output-key-prefix {name}"));
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn keys_of_other_algorithms_are_verified() {
    let workshop = Workshop::new();
    let keys = [
        ("rsa", "RSA -pkeyopt rsa_keygen_bits:3072"),
        ("p384", "EC -pkeyopt ec_paramgen_curve:P-384"),
        ("ed25519", "ED25519"),
    ];

    for (key, algorithm) in keys {
        import_key(&workshop, key, algorithm);

        for tool in Tool::ALL {
            let image = workshop.push_manifest(&format!("{tool:?}/{key}:1"));
            workshop.sign_with(tool, key, &image.tagged);

            if key == "ed25519" && tool != Tool::Skopeo {
                assert_refused(&workshop, &requirement_for(tool, key), &image.tagged, "Ed25519ph");
            } else {
                assert_accepted(&workshop, &requirement_for(tool, key), &image.tagged);
            }
        }
    }
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn each_tool_accepts_what_push_signs_with_any_tools_key() {
    let workshop = Workshop::new();
    import_key(&workshop, "rsa", "RSA");
    workshop.run(Tool::Skopeo, "generate-sigstore-key --output-prefix skopeos --passphrase-file password");
    workshop.write("skopeos.key", workshop.read("skopeos.private"));

    for (key, other_key) in [("ours", "theirs"), ("theirs", "ours"), ("skopeos", "ours"), ("rsa", "ours")] {
        let image = format!("{}/{key}/catalog:1", workshop.registry.host);
        build_catalog(workshop.folder(), &image);
        let pushed = client(workshop.folder(), &format!("catalog push {image} --sign-key {key}.key"), Some(PASSWORD));
        assert!(pushed.status.success(), "{}", errors(&pushed));

        let image = image.parse().unwrap();
        assert_accepted(&workshop, &signed_by(key), &image);
        for tool in Tool::ALL {
            assert_eq!(workshop.verify_with(tool, key, &image), Ok(()), "{tool:?} with the key {key}");
            assert!(workshop.verify_with(tool, other_key, &image).is_err(), "{tool:?}");
        }
    }
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn our_signature_of_an_index_joins_each_tools_and_hides_none() {
    let workshop = Workshop::new();

    for publisher in Tool::ALL {
        let image = workshop.push_index(&format!("{publisher:?}/app:1"));
        let attached = || (simple_signatures(&workshop, &image.pinned), referrers(&workshop, &image.pinned));
        let names = ["origin.example/app:1".parse().unwrap(), image.tagged.clone()];

        workshop.sign_with(publisher, "theirs", &image.tagged);
        workshop.sign("ours", &image.pinned, &names);

        for tool in Tool::ALL {
            for name in [&image.tagged, &image.own_platform] {
                assert_eq!(workshop.verify_with(tool, "ours", name), Ok(()), "{tool:?} on {name}");
            }
        }
        for tool in [publisher, Tool::Cosign3] {
            assert_eq!(workshop.verify_with(tool, "theirs", &image.tagged), Ok(()), "{tool:?} after {publisher:?}");
        }

        let after_first = attached();
        workshop.sign("ours", &image.pinned, &names);
        assert_eq!(attached(), after_first);
    }
}

#[test]
#[ignore = "needs cosign and skopeo; run by `make test-signatures`"]
fn each_tool_can_add_its_signature_to_ours() {
    let workshop = Workshop::new();

    for tool in Tool::ALL {
        let image = workshop.push_manifest(&format!("{tool:?}/app:1"));
        workshop.sign("ours", &image.pinned, std::slice::from_ref(&image.tagged));
        workshop.sign_with(tool, "theirs", &image.tagged);

        assert_accepted(&workshop, &signed_by("ours"), &image.tagged);
        assert_accepted(&workshop, &requirement_for(tool, "theirs"), &image.tagged);
    }
}
