//! Where signatures are looked for, tested through the library that the daemon pulls with.

use axum::{
    Router,
    http::{StatusCode, Uri},
    response::{IntoResponse, Redirect},
};
use olm_api::Verification;
use olm_registry::{Config, Credentials, Fault, Images, Reference, Result, mirrors::Mirrors};
use olm_signature::Policy;
use olm_test::{Registry, block_on, free_port, listen, serve};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Format, Publisher, anything, client, signed};

/// Pushes a catalog that differs from that of every other prefix.
fn push(registry: &Registry, prefix: &str) -> String {
    registry.push_catalog(prefix, &[json!({"schema": "example.com/note", "name": prefix})])
}

fn under(publisher: &Publisher, scopes: Value) -> Config {
    Config { signature_policy: Some(Policy::load(&publisher.policy(scopes)).unwrap()), ..Config::default() }
}

fn read(images: &Images, image: &str) -> Result<Option<Verification>> {
    let loaded = block_on(images.catalog(&image.parse().unwrap(), "", &Credentials::default(), None))?;

    Ok(loaded.verification)
}

#[track_caller]
fn assert_refused(outcome: Result<Option<Verification>>, words: &str) {
    let error = outcome.unwrap_err();

    assert_eq!(error.fault, Fault::Untrusted, "{error}");
    assert!(error.message.contains(words), "{error}");
}

#[test]
fn both_formats_count_on_an_index_or_on_its_platforms_manifest() {
    let registry = Registry::start();
    let publisher = Publisher::new();
    let store = TempDir::new().unwrap();
    let images = client(&store, under(&publisher, json!({&registry.host: signed()})));

    // The repository's name says whether the image has an index, and whether the registry has the API for referrers.
    let cases = [
        ("plain/tag", Format::Tag, false),
        ("plain/fallback", Format::Referrer, false),
        ("referrers/api", Format::Referrer, false),
        ("index/tag", Format::Tag, false),
        ("index/fallback", Format::Referrer, false),
        ("index/platform-tag", Format::Tag, true),
        ("index/referrers/platform", Format::Referrer, true),
    ];
    for (prefix, format, is_of_platform) in cases {
        let image = push(&registry, prefix);
        let manifest = publisher.manifest(&image);
        let pinned = |digest: &str| image.parse::<Reference>().unwrap().pinned(digest).to_string();

        assert_refused(read(&images, &image), "it has no signature");
        assert_eq!(registry.requests(&format!("GET /v2/{prefix}/catalog/blobs/")), [""; 0]);

        let subject = if is_of_platform { &manifest.children[0].digest } else { &manifest.digest };
        publisher.sign_as(&pinned(subject.as_str()), &image, format);

        let verification = read(&images, &image).unwrap().unwrap();
        assert_eq!(json!(verification.keys), publisher.keys(), "{prefix}");
        assert_eq!(verification.image, Some(pinned(subject.as_str())), "{prefix}");
    }
}

#[test]
fn a_mirror_is_judged_by_the_original_name_while_the_registry_is_away() {
    let mirror = Registry::start();
    let publisher = Publisher::new();
    let origin = format!("127.0.0.1:{}", free_port());

    let conf = format!("[[registry]]\nlocation = '{origin}'\n[[registry.mirror]]\nlocation = '{}'\n", mirror.host);
    let config = under(&publisher, json!({&origin: signed(), &mirror.host: anything()}));
    let store = TempDir::new().unwrap();
    let images = client(&store, Config { mirrors: Mirrors::parse(&conf).unwrap(), ..config });

    let copy = push(&mirror, "moved-in");
    let original = copy.replace(&mirror.host, &origin);
    assert_refused(read(&images, &original), "it has no signature");

    publisher.sign(&copy);
    assert_refused(read(&images, &original), &format!("it was signed as {copy}"));

    publisher.sign_as(&copy, &original, Format::Tag);
    assert!(read(&images, &original).unwrap().unwrap().verified);
}

#[test]
fn a_registry_that_cannot_give_its_signatures_does_not_make_an_image_unsigned() {
    let storage = Registry::start();
    let image = push(&storage, "failing");

    let (listener, address) = listen();
    let storage_host = storage.host.clone();
    let answer = move |uri: Uri| async move {
        if uri.path().ends_with(".sig") {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        }
        Redirect::temporary(&format!("http://{storage_host}{uri}")).into_response()
    };
    serve(listener, Router::new().fallback(answer));

    let store = TempDir::new().unwrap();
    let images = client(&store, under(&Publisher::new(), json!({address.to_string(): signed()})));
    let error = read(&images, &image.replace(&storage.host, &address.to_string())).unwrap_err();

    assert_eq!(error.fault, Fault::Unreachable);
    assert!(error.message.contains("its signatures cannot be read"), "{error}");
}

#[test]
fn the_store_is_judged_by_the_policy_of_the_day_with_no_registry() {
    let registry = Registry::start();
    let publisher = Publisher::new();
    let store = TempDir::new().unwrap();
    let scopes = json!({&registry.host: signed()});

    let unsigned = push(&registry, "unsigned");
    assert_eq!(read(&client(&store, Config::default()), &unsigned), Ok(None));
    assert_eq!(registry.requests("sha256-"), [""; 0]);
    assert_eq!(registry.requests("referrers"), [""; 0]);

    let image = push(&registry, "signed");
    publisher.sign(&image);
    read(&client(&store, under(&publisher, scopes.clone())), &image).unwrap();

    let pinned = image.parse::<Reference>().unwrap().pinned(publisher.manifest(&image).digest.as_str());
    let rejecting_digest = json!({&registry.host: signed(), pinned.to_string(): [{"type": "reject"}]});
    assert_refused(read(&client(&store, under(&publisher, rejecting_digest.clone())), &image), "rejected");

    let requests = registry.requests("").len();
    let last_good = |config, image: &str| {
        let copy = block_on(client(&store, config).last_good(&image.parse().unwrap(), "", &Credentials::default()));
        copy.map(|copy| copy.loaded.verification.unwrap().verified)
    };

    assert_eq!(last_good(under(&publisher, scopes.clone()), &image), Some(true));
    assert_eq!(last_good(under(&publisher, scopes.clone()), &unsigned), None);
    assert_eq!(last_good(under(&Publisher::new(), scopes), &image), None);
    assert_eq!(last_good(under(&publisher, json!({})), &image), None);
    assert_eq!(last_good(under(&publisher, rejecting_digest.clone()), &image), None);
    assert_eq!(last_good(under(&publisher, json!({&registry.host: anything()})), &unsigned), Some(false));
    assert_eq!(registry.requests("").len(), requests);
}

#[test]
fn a_stored_digest_cannot_be_had_under_the_name_of_another_repository() {
    let registry = Registry::start();
    let publisher = Publisher::new();
    let store = TempDir::new().unwrap();

    let image = push(&registry, "rejected");
    read(&client(&store, Config::default()), &image).unwrap();

    let accepted = format!("{}/accepted", registry.host);
    let images = client(&store, under(&publisher, json!({&accepted: anything()})));
    let error = read(&images, &format!("{accepted}/catalog@{}", publisher.manifest(&image).digest)).unwrap_err();

    assert!(error.message.contains("404"), "{error}");
}
