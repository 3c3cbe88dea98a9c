//! From one registry to another.

use olm_mirror::transfer::{Destination, Error, Item, Outcome, Source};
use olm_oci::{Blob, Image, Platform, digest, media_type};
use olm_registry::Reference;
use olm_test::Registry;
use serde_json::{Value, json};

use super::{Gap, LAYER_SIZE, all_copied, blob_bytes, failure, image_of, items, layer};

#[test]
fn a_nested_index_keeps_its_digest_and_gets_a_tag_of_its_own() {
    let gap = Gap::new("mirror");
    let inner =
        Image::index([(Platform::linux("amd64"), image_of(&["x86"])), (Platform::linux("arm64"), image_of(&["arm"]))]);
    let mut outer = Image::index([(Platform::default(), inner.clone())]);
    outer.platform_manifests.extend(inner.platform_manifests);

    let name = gap.publish("app:1", &outer).pinned(&outer.digest());
    all_copied(gap.to_inner(&[&name]));

    gap.assert_arrived(&name, &outer);
    let tag = outer.digest().replace("sha256:", "digest-");
    assert_eq!(gap.inner_content(&name, &format!("manifests/{tag}")), Some(outer.manifest.bytes));
    assert!(gap.inner.requests("PUT ").last().unwrap().contains(&tag));
}

#[test]
fn a_shared_blob_crosses_once_whether_or_not_the_registry_mounts() {
    for (path, uploads) in [("mirror", 5), ("apart", 6)] {
        let gap = Gap::new(path);
        let (first, second) = (image_of(&["base", "one"]), image_of(&["base", "two"]));
        let names = [&gap.publish("first:1", &first), &gap.publish("second:1", &second)];

        let copied = all_copied(gap.to_inner(&names));

        gap.assert_arrived(names[0], &first);
        gap.assert_arrived(names[1], &second);
        assert_eq!(gap.downloads("base"), 1, "{path}");
        assert_eq!(gap.inner.requests("/blobs/uploads/session").len(), uploads, "{path}");

        let total = blob_bytes(&first) + blob_bytes(&second) - LAYER_SIZE as u64;
        let progress = gap.progress.snapshot();
        assert_eq!(copied[0].new_bytes + copied[1].new_bytes, total);
        assert_eq!((progress.moved_bytes, progress.total_bytes, progress.done_images), (total, total, 2));
    }
}

#[test]
fn a_second_run_moves_only_what_is_new_and_tells_of_a_moved_tag() {
    let gap = Gap::new("mirror");
    let (old, new) = (image_of(&["base", "old"]), image_of(&["base", "new"]));
    let name = gap.publish("app:latest", &old);
    all_copied(gap.to_inner(&[&name]));

    let writes = gap.inner.requests("PUT ").len();
    let again = all_copied(gap.to_inner(&[&name]));
    assert_eq!((again[0].new_bytes, &again[0].replaced), (0, &None));
    assert_eq!(gap.inner.requests("PUT ").len(), writes);

    gap.publish("app:latest", &new);
    let moved = all_copied(gap.to_inner(&[&name]));
    assert_eq!(moved[0].replaced, Some(old.digest().parse().unwrap()));
    assert_eq!(gap.downloads("base"), 1);
    gap.assert_arrived(&name, &new);
}

#[test]
fn a_dry_run_gives_sizes_and_moves_nothing() {
    let gap = Gap::new("mirror");
    let image = image_of(&["one", "two"]);
    let name = gap.publish("app:1", &image);

    let outcomes = gap.with_plan(items(&[&name]), Destination::Registry(&gap.prefix), async |plan| Ok(plan.outcomes()));

    let expected = &all_copied(outcomes.unwrap())[0];
    assert_eq!(expected.new_bytes, blob_bytes(&image));
    assert_eq!(expected.size, blob_bytes(&image) + image.manifest.bytes.len() as u64);
    assert!(gap.outer.requests("/blobs/").is_empty());
    assert!(gap.inner.requests("POST ").is_empty() && gap.inner.requests("PUT ").is_empty());
}

#[test]
fn each_bad_image_fails_alone_and_gets_no_tag() {
    let gap = Gap::new("mirror");
    let good = gap.publish("good:1", &image_of(&["good"]));
    let missing = Reference { target: "2".into(), ..good.clone() };
    let private = gap.publish("private/app:1", &image_of(&["private"]));
    let corrupt = gap.publish("corrupt:1", &image_of(&["corrupt"]));
    let lacking = gap.publish("lacking:1", &image_of(&["lacking"]));

    let schema_1 = Blob::new("", json!({"schemaVersion": 1, "fsLayers": []}).to_string().into());
    let ancient = gap.publish("ancient:1", &Image { manifest: schema_1, ..image_of(&[]) });

    gap.outer.edit(&layer("lacking").blob.digest(), |_| false);
    gap.outer.edit(&layer("corrupt").blob.digest(), |bytes| {
        bytes[0] ^= 1;
        true
    });

    let cases = [
        (&missing, "404 Not Found"),
        (&private, "401 Unauthorized"),
        (&corrupt, "does not match its digest"),
        (&lacking, "404 Not Found"),
        (&ancient, "Docker's schema 1"),
    ];
    let names: Vec<_> = cases.iter().map(|(name, _)| *name).chain([&good]).collect();
    let outcomes = gap.to_inner(&names);

    for ((name, expected), outcome) in cases.iter().zip(&outcomes) {
        assert!(failure(outcome).contains(expected), "{name}: {}", failure(outcome));
        assert_eq!(gap.inner_content(name, &format!("manifests/{}", name.target)), None);
    }
    gap.assert_arrived(&good, &image_of(&["good"]));

    let is_no_image = |outcome: &Outcome| outcome.result.as_ref().is_err_and(Error::is_at_source);
    assert_eq!(Vec::from_iter(outcomes.iter().map(is_no_image)), [true, true, false, false, false, false]);
}

#[test]
fn a_second_run_pulls_no_manifest_of_an_image_that_has_arrived() {
    let gap = Gap::new("mirror");
    let image = Image::index([(Platform::default(), image_of(&["layer"]))]);
    let name = gap.publish("app:1", &image);

    let pulls = || ["sha256:", "1"].map(|target| gap.outer.requests(&format!("GET /v2/app/manifests/{target}")).len());
    for _run in 0..2 {
        all_copied(gap.to_inner(&[&name]));
        assert_eq!(pulls(), [2, 0]);
    }
    for _run in 0..2 {
        all_copied(gap.to_folder(&[&name], &gap.folder("stick")));
        assert_eq!(pulls(), [4, 0]);
    }
}

#[test]
fn throttling_broken_downloads_outages_and_refused_uploads_are_outlasted() {
    let gap = Gap::new("flaky");
    let image = image_of(&["layer"]);
    let name = gap.publish("rough/app:1", &image);

    all_copied(gap.to_inner(&[&name]));

    gap.assert_arrived(&name, &image);
    assert!(!gap.outer.requests("bytes=").is_empty());
    assert_eq!(gap.progress.snapshot().moved_bytes, blob_bytes(&image));
}

#[test]
fn each_registry_gets_its_own_login_alone() {
    let mut gap = Gap::new("private");
    let image = image_of(&["layer"]);
    let name = gap.publish("basic/app:1", &image);

    // Both registries take the same login, so only its host keeps it from the inner one.
    gap.logins.add_password(&gap.outer.host, "user", "secret");
    let refused = gap.to_inner(&[&name]);
    assert!(matches!(refused[0].result, Err(Error::Destination(_))), "{refused:?}");

    gap.logins.add_password(&gap.inner.host, "user", "secret");
    all_copied(gap.to_inner(&[&name]));
    gap.assert_arrived(&name, &image);
}

#[test]
fn the_urls_of_a_foreign_layer_are_never_followed() {
    let gap = Gap::new("mirror");
    let elsewhere = Registry::start();

    let mut image = image_of(&["foreign", "own"]);
    let mut manifest: Value = serde_json::from_slice(&image.manifest.bytes).unwrap();
    manifest["layers"][0]["urls"] = json!([format!("http://{}/layer", elsewhere.host)]);
    image.manifest = Blob::new(media_type::MANIFEST, manifest.to_string().into());
    image.blobs.remove(0);

    let name = gap.publish("windows:1", &image);
    all_copied(gap.to_folder(&[&name], &gap.folder("stick")));
    all_copied(gap.push_folder(&gap.folder("stick")).unwrap());

    gap.assert_arrived(&name, &image);
    assert!(elsewhere.requests("").is_empty());
}

#[test]
fn of_two_images_for_one_tag_the_later_fails() {
    let gap = Gap::new("mirror");
    let built = image_of(&["built"]);
    let name = gap.publish("catalog:1", &image_of(&["published"]));

    let both = vec![Item::Memory { name: name.clone(), image: built.clone() }, Item::Registry(name.clone())];
    let outcomes = gap.copy(Source::Items(both), Destination::Registry(&gap.prefix)).unwrap();

    assert!(matches!(outcomes[1].result, Err(Error::TagConflict { .. })), "{outcomes:?}");
    assert_eq!(gap.inner_content(&name, "manifests/1").map(digest), Some(built.digest()));
}
