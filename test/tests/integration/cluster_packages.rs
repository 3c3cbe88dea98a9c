//! Packages and catalogs through both APIs, as the client shows them to users with all rights and with few.

mod journeys;
pub mod one_namespace;

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, eventually, sample::Sample};
use serde_json::{Value, json};

use crate::packages::{kubectl, kubectl_json};
use crate::support::bundles::versions;
use crate::support::clusters::shared_cluster;
use crate::support::extensions;

const PACKAGES: &str = "/apis/packages.operators.coreos.com/v1";

#[track_caller]
fn olm_json(cluster: &ControlPlane, words: &str) -> Value {
    serde_json::from_str(&cluster.olm_ok(&format!("{words} -o json"))).unwrap()
}

/// Runs a command that must end with this exit code, and returns what it wrote to stderr.
#[track_caller]
fn olm_ends(cluster: &ControlPlane, words: &str, expected: i32) -> String {
    let (code, _, errors) = cluster.olm(words);
    assert_eq!(code, expected, "kubectl olm {words}: {errors}");

    errors
}

#[test]
fn a_cluster_catalog_is_searched_and_described_but_no_subscription_is_offered_its_packages() {
    let cluster = shared_cluster();
    let [first, second] = versions("atlas");
    let about = json!({"maintainers": [{"name": "Ada", "email": "ada@example.com"}]});
    let mut second = second.with(about);
    second.csv["metadata"]["annotations"] = json!({"createdAt": "2026-01-02"});

    let image = push_with_icon(cluster, "atlas", &[first, second]);
    cluster.wait_packages();
    cluster.olm_ok(&format!("catalog add atlases {image} --api v1 --display-name Atlases"));

    let tile = &olm_json(cluster, "search atlas")[0];
    let expected = json!({
        "name": "atlas",
        "api": "v1",
        "catalog": "atlases",
        "catalogNamespace": "",
        "catalogDisplayName": "Atlases",
        "hasIcon": true,
    });
    assert!(olm_api::json::covers(tile, &expected), "{tile}");
    assert_eq!(cluster.olm_ok("provides widgets.atlas.example.com -o name"), "atlas\n");

    // The edges come from the graph, and the rights from the bundle's image.
    let info = olm_json(cluster, "info atlas");
    assert_eq!(info.text("/channels/0/entries/0/replaces"), "atlas.v1.0.0");
    assert_eq!(info.text("/rights/0/text"), "list on widgets (atlas.example.com)");
    assert_eq!(info["image"], "example.com/atlas:2.0.0");
    assert_eq!(info["createdAt"], "2026-01-02");
    assert_eq!(info["maintainers"], json!([{"name": "Ada", "email": "ada@example.com"}]));
    assert_eq!(info["partial"], json!([]));

    let icon = kubectl(cluster, &format!("get --raw {PACKAGES}/clusterpackagemanifests/atlas/icon"));
    assert_eq!(icon.unwrap(), "<svg/>");
    let manifest = eventually(|| kubectl(cluster, "get clusterpackagemanifest atlas -o name"));
    assert_eq!(manifest, "clusterpackagemanifest.packages.operators.coreos.com/atlas\n");

    olm_ends(cluster, "info atlas --api v0", 3);
    let for_v0 = kubectl_json(cluster, "get packagemanifests -A --field-selector metadata.name=atlas -o json");
    assert_eq!(for_v0["items"], json!([]));
    for path in ["", "/atlas", "/atlas/graph", "/atlas/icon"] {
        let refusal = kubectl(cluster, &format!("get --raw {PACKAGES}/clusterpackagemanifests{path} --as nobody"));
        assert!(refusal.unwrap_err().contains("Forbidden"), "{path}");
    }

    // Where both APIs have a package, v0 is meant unless the user says otherwise.
    cluster.apply(&NAMESPACE, "atlas", json!({}));
    cluster.olm_ok(&format!("catalog add atlases {image} -n atlas"));
    assert_eq!(olm_json(cluster, "info atlas -n atlas")["tile"]["api"], "v0");
    assert_eq!(olm_json(cluster, "info atlas -n atlas --api v1")["tile"]["api"], "v1");

    let errors = olm_ends(cluster, "catalog remove atlases -y", 4);
    assert!(errors.contains("give one of: -n atlas, --api v1"), "{errors}");
    cluster.olm_ok("catalog remove atlases --api v1 -y");
    cluster.olm_ok("catalog remove atlas/atlases -y");
}

/// Renders a catalog as an author would, from the images of these bundles. Only the oldest of them has an icon.
fn push_with_icon(cluster: &ControlPlane, prefix: &str, samples: &[Sample]) -> String {
    let icon = json!({"icon": [{"base64data": "PHN2Zy8+", "mediatype": "image/svg+xml"}]});

    let mut images = Vec::new();
    for (index, sample) in samples.iter().enumerate() {
        let sample = if index == 0 { sample.clone().with(icon.clone()) } else { sample.clone() };
        images.push(cluster.registry.push(&format!("{prefix}/bundle:{index}"), &sample.files(), json!({})));
    }

    let rendered = cluster.olm_ok(&format!("catalog render --link --migrate {}", images.join(" ")));
    let documents = olm_catalog::document::all("", rendered.as_bytes()).unwrap();
    cluster.registry.push_catalog(prefix, &documents)
}

#[test]
fn adding_a_catalog_again_applies_its_settings_and_removing_one_asks_first() {
    let cluster = shared_cluster();
    let [sample] = versions("ledger");
    let image = cluster.registry.publish("ledger", &[&sample]);
    cluster.namespace("ledger", &["ledger"]);
    cluster.wait_packages();

    let add = format!("catalog add catalog {image} -n ledger");
    assert!(cluster.olm_ok(&format!("{add} --dry-run")).contains("Adds catalog ledger/catalog"));
    assert!(cluster.olm_ok(&format!("{add} -o yaml")).contains("kind: CatalogSource"));
    assert!(cluster.get(&CATALOG_SOURCE, "ledger/catalog").is_null());

    cluster.olm_ok(&format!("{add} --poll-interval 1h"));
    let settings = "--secret login --priority 7 --display-name Books";
    assert!(cluster.olm_ok(&format!("{add} {settings} --dry-run")).contains("priority: none → 7"));
    assert!(cluster.get(&CATALOG_SOURCE, "ledger/catalog")["spec"]["priority"].is_null());

    cluster.olm_ok(&format!("{add} {settings}"));
    let expected = json!({
        "sourceType": "grpc",
        "image": image,
        "secrets": ["login"],
        "priority": 7,
        "displayName": "Books",
        "updateStrategy": {"registryPoll": {"interval": "1h"}},
    });
    assert_eq!(cluster.get(&CATALOG_SOURCE, "ledger/catalog")["spec"], expected);

    let errors = olm_ends(cluster, "catalog remove catalog -n ledger", 4);
    assert!(errors.contains("No installed operator came from it"), "{errors}");

    cluster.subscribe("ledger", "ledger", json!({}));
    assert!(cluster.olm_ok("catalog remove catalog -n ledger --dry-run -y").contains("ledger in ledger"));
    assert_eq!(olm_json(cluster, "catalog remove catalog -n ledger -y")["operators"][0]["package"], "ledger");
    assert!(cluster.get(&CATALOG_SOURCE, "ledger/catalog").is_object());

    cluster.wait_succeeded("ledger/ledger.v1.0.0");
    cluster.olm_ok("catalog remove catalog -n ledger -y");
    cluster.wait_gone(&CATALOG_SOURCE, "ledger/catalog");
}

#[test]
fn the_same_holds_for_a_cluster_catalog_which_is_found_by_its_name() {
    let cluster = shared_cluster();
    let [sample] = versions("folio");
    let image = cluster.registry.publish("folio", &[&sample]);
    cluster.apply(&NAMESPACE, "folio", json!({}));

    cluster.olm_ok(&format!("catalog add folio {image} --api v1"));
    cluster.olm_ok(&format!("catalog add folio {image} --secret folio-login --priority 7"));

    let spec = &cluster.get(&CLUSTER_CATALOG, "folio")["spec"];
    assert_eq!(spec["priority"], 7);
    assert_eq!(
        spec["source"]["image"],
        json!({"ref": image, "pullSecrets": ["folio-login"], "pollIntervalMinutes": 10})
    );
    assert!(cluster.get(&CATALOG_SOURCE, "olm/folio").is_null());
    assert!(cluster.olm_ok("catalog list --api v1 -o name").lines().any(|name| name == "folio"));

    extensions::apply(cluster, "folio", json!({}), json!({}));
    extensions::wait_installed(cluster, "folio", "1.0.0");

    let errors = olm_ends(cluster, "catalog remove folio", 4);
    assert!(errors.contains("folio in folio"), "{errors}");

    extensions::uninstall(cluster, "folio");
    cluster.olm_ok("catalog remove folio -y");
    cluster.wait_gone(&CLUSTER_CATALOG, "folio");
}

#[test]
fn dev_only_shows_a_redirection_under_dry_run_or_output() {
    let cluster = shared_cluster();

    // It has no rules, so the API server never calls it.
    let webhook = json!({
        "name": "rehearsed.example.com",
        "clientConfig": {"service": {"namespace": "rehearsed", "name": "hooks"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let before = cluster.apply(&VALIDATING_WEBHOOK, "rehearsed", json!({"webhooks": [webhook]}));

    let folder = tempfile::tempdir().unwrap();
    let dev = format!("dev --service rehearsed/hooks --address 127.0.0.1 --cert-dir {}", folder.path().display());
    assert!(cluster.olm_ok(&format!("{dev} --dry-run")).contains("Points at https://127.0.0.1:9443"));
    assert_eq!(olm_json(cluster, &dev)["objects"], json!(["ValidatingWebhookConfiguration rehearsed"]));

    let after = cluster.get(&VALIDATING_WEBHOOK, "rehearsed");
    assert_eq!(after["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    cluster.delete(&VALIDATING_WEBHOOK, "rehearsed");
}
