//! What is attached to an image goes with it, and what the destination has attached stays.

use olm_oci::{Blob, Image, Platform, media_type};
use olm_registry::{
    Reference,
    manifest::{Descriptor, Manifest},
};
use olm_test::Registry;
use serde_json::json;

use super::{Gap, all_copied, image_of};

fn descriptor(blob: &Blob) -> Descriptor {
    Descriptor::of(&blob.media_type, &blob.bytes)
}

/// An artifact of one layer, as both of cosign's formats are.
fn artifact(content: &str, subject: Option<&Blob>) -> Image {
    let config = Blob::new("application/vnd.oci.empty.v1+json", b"{}".into());
    let layer = Blob::new("application/vnd.test.signature", content.into());

    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type::MANIFEST,
        "config": descriptor(&config),
        "layers": [descriptor(&layer)],
        "subject": subject.map(descriptor),
    });
    let manifest = Blob::new(media_type::MANIFEST, manifest.to_string().into());

    Image { manifest, platform_manifests: Vec::new(), blobs: vec![config, layer] }
}

fn tag_of(subject: &Blob, suffix: &str) -> String {
    format!("{}{suffix}", subject.digest().replace(':', "-"))
}

/// Lists the referrers under the subject's tag, unless the repository has the API.
fn add_referrers(registry: &Registry, repository: &str, subject: &Blob, referrers: &[&Image]) {
    for &referrer in referrers {
        registry.add(repository, &referrer.digest(), referrer.clone());
    }

    if !repository.contains("referrers") {
        let index = Image::index(referrers.iter().map(|&referrer| (Platform::default(), referrer.clone())));
        registry.add(repository, &tag_of(subject, ""), index);
    }
}

/// The digests of the children or layers of what the inner registry has under a tag.
fn listed(gap: &Gap, name: &Reference, tag: &str) -> Option<Vec<String>> {
    let manifest = Manifest::parse(gap.inner_content(name, &format!("manifests/{tag}"))?).unwrap();
    let entries = manifest.children.iter().chain(&manifest.layers);

    Some(sorted(entries.map(|entry| entry.digest.to_string())))
}

fn sorted(digests: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut digests = Vec::from_iter(digests);
    digests.sort();
    digests
}

#[test]
fn every_kind_of_attachment_crosses_whichever_side_has_the_referrers_api() {
    let cases = [
        ("app", "mirror", None),
        ("app", "referrers", Some("stick")),
        ("referrers/app", "mirror", Some("stick")),
        ("referrers/app", "referrers", None),
    ];

    for (repository, path, folder) in cases {
        let gap = Gap::new(path);
        let image = Image::index([(Platform::default(), image_of(&["layer"]))]);
        let (index, child) = (&image.manifest, &image.platform_manifests[0]);
        let name = gap.publish(&format!("{repository}:1"), &image);

        let tagged = [tag_of(index, ".sig"), tag_of(index, ".att"), tag_of(child, ".sig"), tag_of(child, ".sbom")];
        for tag in &tagged {
            gap.outer.add(repository, tag, artifact(tag, None));
        }

        let bundle = artifact("bundle", Some(index));
        let sbom = artifact("sbom", Some(index));
        let of_child = artifact("bundle of the child", Some(child));
        let of_sbom = artifact("bundle of the sbom", Some(&sbom.manifest));
        let referrers = [(index, vec![&bundle, &sbom]), (child, vec![&of_child]), (&sbom.manifest, vec![&of_sbom])];
        for (subject, referrers) in &referrers {
            add_referrers(&gap.outer, repository, subject, referrers);
        }

        let outcomes = match folder.map(|folder| gap.folder(folder)) {
            None => gap.to_inner(&[&name]),
            Some(folder) => {
                all_copied(gap.to_folder(&[&name], &folder));
                gap.push_folder(&folder).unwrap()
            }
        };
        assert_eq!(all_copied(outcomes)[0].attachments, 8, "{repository} to {path}");

        for tag in tagged {
            gap.assert_arrived(&Reference { target: tag.clone(), ..name.clone() }, &artifact(&tag, None));
        }
        for (subject, referrers) in referrers {
            referrers.iter().for_each(|referrer| gap.assert_parts_arrived(&name, referrer));

            let digests = sorted(referrers.iter().map(|referrer| referrer.digest()));
            let expected = (path != "referrers").then_some(digests);
            assert_eq!(listed(&gap, &name, &tag_of(subject, "")), expected, "{repository} to {path}");
        }
    }
}

#[test]
fn signatures_that_were_made_at_the_destination_stay() {
    let gap = Gap::new("mirror");
    let image = image_of(&["layer"]);
    let name = gap.publish("app:1", &image);
    let signature_tag = tag_of(&image.manifest, ".sig");

    let mut signatures = Vec::new();
    let mut bundles = Vec::new();
    for (registry, repository) in [(&gap.outer, "app".into()), (&gap.inner, gap.prefix.place(&name).repository)] {
        let signature = artifact(&repository, None);
        let bundle = artifact(&repository, Some(&image.manifest));
        signatures.push(signature.blobs[1].digest());
        bundles.push(bundle.digest());

        registry.add(&repository, &signature_tag, signature);
        add_referrers(registry, &repository, &image.manifest, &[&bundle]);
    }

    all_copied(gap.to_inner(&[&name]));
    let writes = gap.inner.requests("PUT ").len();
    all_copied(gap.to_inner(&[&name]));

    assert_eq!(listed(&gap, &name, &signature_tag), Some(sorted(signatures)));
    assert_eq!(listed(&gap, &name, &tag_of(&image.manifest, "")), Some(sorted(bundles)));
    assert_eq!(gap.inner.requests("PUT ").len(), writes);
}

#[test]
fn an_image_under_its_own_referrers_tag_has_no_referrers() {
    let gap = Gap::new("mirror");
    let image = Image::index([(Platform::default(), image_of(&["layer"]))]);
    let name = gap.publish(&format!("app:{}", tag_of(&image.manifest, "")), &image).pinned(&image.digest());

    assert_eq!(all_copied(gap.to_inner(&[&name]))[0].attachments, 0);
}
