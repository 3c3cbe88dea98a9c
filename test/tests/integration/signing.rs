//! `push --sign-key`. What the real cosign and skopeo make of its signatures is in `signature_tools`.

use std::{
    fs,
    path::Path,
    process::{Command, Output, Stdio},
};

use olm_api::Verification;
use olm_registry::{Config, Credentials, Images, store::Store};
use olm_signature::{Policy, generate_key_pair};
use olm_test::{Registry, beside, block_on};
use serde_json::{Value, json};

/// Runs the client in a folder that is also its home. `words` is split at spaces.
pub fn client(folder: &Path, words: &str, password: Option<&str>) -> Output {
    let mut command = Command::new(beside("kubectl-olm"));
    command.args(words.split(' ')).current_dir(folder).stdin(Stdio::null());
    command.env_clear().env("HOME", folder).envs(password.map(|password| ("COSIGN_PASSWORD", password)));
    command.output().unwrap()
}

/// Builds a small catalog under this name, for `catalog push` to find.
pub fn build_catalog(folder: &Path, image: &str) {
    let package = json!({"type": "olm.package", "value": {"packageName": "lathe", "version": "1.0.0"}});
    let documents = [
        json!({"schema": "olm.package", "name": "lathe", "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": "lathe", "name": "stable", "entries": [{"name": "lathe.v1"}]}),
        json!({"schema": "olm.bundle", "package": "lathe", "name": "lathe.v1", "image": image, "properties": [package]}),
    ];
    fs::create_dir_all(folder.join("catalog")).unwrap();
    fs::write(folder.join("catalog/index.json"), documents.map(|document| document.to_string()).join("\n")).unwrap();

    let built = client(folder, &format!("catalog build catalog --base-image scratch -t {image}"), None);
    assert!(built.status.success(), "{}", errors(&built));
}

pub fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// Writes a `policy.json` with this one requirement into the folder, and judges an image by it as the daemon does.
pub fn verify(folder: &Path, requirement: &Value, image: &str) -> olm_registry::Result<Verification> {
    let path = folder.join("policy.json");
    fs::write(&path, json!({"default": [requirement]}).to_string()).unwrap();

    let empty = tempfile::tempdir().unwrap();
    let config = Config { personal: true, signature_policy: Some(Policy::load(&path).unwrap()), ..Config::default() };
    let images = Images::new(Store::open(empty.path(), 1 << 30).unwrap().into(), config).unwrap();

    block_on(images.verify(&image.parse().unwrap(), &Credentials::default())).map(Option::unwrap)
}

fn write_keys(folder: &Path, password: &str) {
    let pair = generate_key_pair(password.as_bytes()).unwrap();
    fs::write(folder.join("cosign.key"), pair.private_pem).unwrap();
    fs::write(folder.join("cosign.pub"), pair.public_pem).unwrap();
}

#[test]
fn an_image_is_signed_before_its_tag_moves_and_only_once() {
    let registry = Registry::start();
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let image = format!("{}/signed/catalog:1", registry.host);
    write_keys(folder, "");
    build_catalog(folder, &image);

    for _ in 0..2 {
        let pushed = client(folder, &format!("catalog push {image} --sign-key cosign.key"), None);
        assert!(pushed.status.success(), "{}", errors(&pushed));
    }

    let puts = registry.requests("PUT /v2/signed/catalog/manifests/");
    let signature_puts: Vec<usize> = (0..puts.len()).filter(|index| puts[*index].contains(".sig")).collect();
    let first_tag_put = puts.iter().position(|request| request.contains("manifests/1")).unwrap();
    assert!(matches!(signature_puts[..], [only] if only < first_tag_put), "{puts:?}");

    let verification = verify(folder, &json!({"type": "sigstoreSigned", "keyPath": "cosign.pub"}), &image).unwrap();
    assert!(verification.verified);
}

#[test]
fn a_key_that_cannot_be_opened_stops_a_push_before_any_request() {
    let registry = Registry::start();
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let image = format!("{}/signed/catalog:1", registry.host);
    write_keys(folder, "secret");
    build_catalog(folder, &image);

    let cases = [
        ("cosign.key", Some("wrong"), "the password in COSIGN_PASSWORD is wrong"),
        ("cosign.key", None, "set COSIGN_PASSWORD"),
        ("cosign.pub", Some("secret"), "not a private key"),
        ("absent.key", Some("secret"), "No such file"),
    ];
    for command in ["bundle", "catalog"] {
        for (key, password, expected) in cases {
            let pushed = client(folder, &format!("{command} push {image} --sign-key {key}"), password);

            let message = errors(&pushed);
            assert_eq!(pushed.status.code(), Some(1), "{message}");
            assert!(message.contains(&format!("cannot sign with {key}")) && message.contains(expected), "{message}");
        }
    }
    assert_eq!(registry.requests(""), Vec::<String>::new());
}
