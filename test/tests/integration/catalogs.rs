//! Catalog formats, registries, and what a CatalogSource may not do.

use std::sync::Arc;

use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, Registry, block_on, catalog::write_tree, eventually, free_port};
use olm_test::{registry::Files, sample::Sample};
use serde_json::{Value, json};

use crate::support::bundles::{package_manifest, package_manifest_folder, versions};
use crate::support::clusters::{shared_cluster, spare_cluster};
use crate::support::objects::add_pull_secret;
use crate::support::subscriptions::offer;
use crate::support::waits::wait_for_any;

const CONNECTION_STATE: &str = "/status/connectionState/lastObservedState";

/// Waits until a CatalogSource fails with these words in its message, and returns it.
#[track_caller]
fn wait_failing(cluster: &ControlPlane, name: &str, words: &str) -> Value {
    cluster.wait_until(&CATALOG_SOURCE, name, |source| {
        source.text(CONNECTION_STATE) == "TRANSIENT_FAILURE" && source.text("/status/message").contains(words)
    })
}

#[test]
fn a_missing_image_gets_a_pod_and_heals_when_it_is_pushed() {
    let cluster = shared_cluster();
    let [sample] = versions("missing");
    cluster.namespace("missing", &["missing"]);

    cluster.catalog("missing", &format!("{}/missing/catalog:latest", cluster.registry.host));

    // The registry's error pages hold these words.
    let failing = wait_failing(cluster, "missing/catalog", "ImagePullBackOff");
    assert!(!failing.to_string().contains("must stay private"));
    cluster.wait_event("missing", "RegistryServerError", "404");

    cluster.registry.publish("missing", &[&sample]);

    cluster.wait(&CATALOG_SOURCE, "missing/catalog", CONNECTION_STATE, "READY");
    assert!(cluster.list(&POD, "missing", "").is_empty());
    assert!(cluster.get(&SERVICE, "missing/catalog").is_null());
}

#[test]
fn an_unpack_pod_that_a_killed_daemon_left_goes_when_it_has_ended() {
    let cluster = shared_cluster();
    let [sample] = versions("strays");
    offer(cluster, "strays", &[&sample]);

    // The daemon cannot pull the bundle, so it starts a pod to unpack it.
    cluster.registry.edit("/strays/strays/", |_| false);
    cluster.subscribe("strays", "strays", json!({}));
    let live_pod = wait_for_any(cluster, &POD, "strays", "");

    let metadata = json!({
        "labels": live_pod["metadata"]["labels"],
        "ownerReferences": live_pod["metadata"]["ownerReferences"],
    });
    cluster.apply(&POD, "strays/left", json!({"metadata": metadata, "spec": live_pod["spec"]}));
    cluster.wait_until(&POD, "strays/left", |pod| pod["status"]["containerStatuses"].is_array());
    cluster.patch_status(&POD, "strays/left", json!({"phase": "Failed"}));

    cluster.wait_gone(&POD, "strays/left");
    let pods = cluster.list(&POD, "strays", "");
    let uids: Vec<_> = pods.iter().map(|pod| &pod["metadata"]["uid"]).collect();
    assert_eq!(uids, [&live_pod["metadata"]["uid"]]);
}

#[test]
fn an_unchanged_catalog_costs_one_request_a_poll_and_no_write() {
    let cluster = shared_cluster();
    let [sample] = versions("still");
    offer(cluster, "still", &[&sample]);
    let ready = cluster.wait(&CATALOG_SOURCE, "still/catalog", CONNECTION_STATE, "READY");
    let requests_so_far = cluster.registry.requests("/still/").len();

    let polls = eventually(|| {
        let polls = cluster.registry.requests("/still/").split_off(requests_so_far);
        if polls.len() >= 3 { Ok(polls) } else { Err("too few polls".into()) }
    });

    assert!(polls.iter().all(|request| request.starts_with("HEAD ")), "{polls:?}");
    assert_eq!(cluster.get(&CATALOG_SOURCE, "still/catalog"), ready);
}

#[test]
fn one_bad_package_is_named_and_the_rest_serves() {
    let cluster = shared_cluster();
    let [sample] = versions("partly");

    // The good file is as Windows would write it, with a byte order mark and CRLF.
    let documents = cluster.registry.push_bundles("partly", &[sample.files()]);
    let lines: String = documents.iter().map(|document| format!("{document}\r\n")).collect();
    let files = Files::from([
        ("good.json".into(), format!("\u{feff}{lines}").into()),
        ("bad/catalog.yaml".into(), "schema: olm.package\nname: [\n".into()),
    ]);

    cluster.namespace("partly", &["partly"]);
    cluster.catalog("partly", &cluster.registry.push_folder("partly", files));

    cluster.wait_event("partly", "PartlyLoaded", "bad/catalog.yaml:");
    cluster.subscribe("partly", "partly", json!({}));
    cluster.wait_succeeded("partly/partly.v1.0.0");
}

#[test]
fn a_rough_registry_is_waited_for_and_resumed_and_a_wrong_blob_is_refused() {
    let cluster = shared_cluster();
    let [sample] = versions("rough");
    cluster.namespace("rough", &["rough"]);

    // Under `rough/`, the registry throttles requests and breaks off downloads.
    cluster.catalog("rough", &cluster.registry.publish("rough/r", &[&sample]));
    cluster.subscribe("rough", "rough", json!({}));

    cluster.wait_succeeded("rough/rough.v1.0.0");
    assert!(cluster.registry.requests("/rough/").iter().any(|request| request.contains("bytes=")));

    let tampered_image = cluster.registry.publish("tampered", &[&Sample::new("tampered", "1.0.0")]);
    cluster.registry.edit("/tampered/catalog/blobs/", |blob| {
        let Some(last_byte) = blob.last_mut() else { return false };
        *last_byte ^= 1;
        true
    });
    cluster.catalog("rough", &tampered_image);

    wait_failing(cluster, "rough/catalog", "does not match its digest");
}

#[test]
fn what_one_namespaces_secret_unlocked_is_not_served_to_another() {
    let cluster = shared_cluster();
    let [sample] = versions("secret");
    let source_of = |image: &str| json!({"spec": {"sourceType": "grpc", "image": image, "secrets": ["login"]}});

    for (namespace, repository) in [("secret-token", "private/s"), ("secret-basic", "basic/s")] {
        let catalog = format!("{namespace}/catalog");
        let image = cluster.registry.publish(repository, &[&sample]);
        cluster.namespace(namespace, &[namespace]);
        add_pull_secret(cluster, &format!("{namespace}/login"), &cluster.registry.host);

        cluster.apply(&CATALOG_SOURCE, &catalog, source_of(&image));
        cluster.subscribe(namespace, "secret", json!({}));
        cluster.wait_succeeded(&format!("{namespace}/secret.v1.0.0"));

        let serving = cluster.wait_condition(&CATALOG_SOURCE, &catalog, "Serving", "sha256:");
        let digest = serving.rsplit(' ').next().unwrap();
        let image_by_digest = image.replace(":latest", &format!("@{digest}"));

        // The namespace `default` has no such Secret.
        for (form, image) in [("tag", image), ("digest", image_by_digest)] {
            let other_catalog = format!("default/{namespace}-{form}");
            cluster.apply(&CATALOG_SOURCE, &other_catalog, source_of(&image));
            wait_failing(cluster, &other_catalog, "401");
        }
    }
}

#[test]
fn a_local_address_is_refused_by_name_number_redirect_and_grpc_and_gets_no_pod() {
    let cluster = shared_cluster();
    let forbidden_registry = Registry::start();
    let port = forbidden_registry.host.rsplit(':').next().unwrap();
    cluster.apply(&NAMESPACE, "local", json!({}));

    let sources = [
        ("image", format!("127.0.0.1:{port}/a:1")),
        ("image", format!("{}/moved/{port}/a:1", cluster.registry.host)),
        ("address", format!("localhost:{port}")),
    ];
    for (index, (field, value)) in sources.into_iter().enumerate() {
        let catalog = format!("local/c{index}");
        cluster.apply(&CATALOG_SOURCE, &catalog, json!({"spec": {"sourceType": "grpc", field: value}}));
        wait_failing(cluster, &catalog, "loopback or link-local");
    }

    assert!(forbidden_registry.requests("").is_empty());
    assert!(cluster.list(&POD, "local", "").is_empty());
}

#[test]
fn a_config_map_catalog_reloads_and_is_left_untouched() {
    const LAST_UPDATE: &str = "/status/configMapReference/lastUpdateTime";
    const LAST_CONNECT: &str = "/status/connectionState/lastConnect";

    let cluster = shared_cluster();
    let [first, second] = versions("mapped");
    let second = second.with(json!({"replaces": first.name()}));
    let write_config_map = |head: &Sample| {
        let data = json!({
            "packages": json!([package_manifest(head)]).to_string(),
            "clusterServiceVersions": json!([first.csv, second.csv]).to_string(),
            "customResourceDefinitions": json!(first.objects).to_string(),
        });
        cluster.apply(&CONFIG_MAP, "mapped/map", json!({"data": data}))
    };

    cluster.namespace("mapped", &["mapped"]);
    cluster.apply(&CATALOG_SOURCE, "mapped/catalog", json!({"spec": {"sourceType": "configmap", "configMap": "map"}}));
    let failing = wait_failing(cluster, "mapped/catalog", "not found");
    assert_eq!(failing["status"]["reason"], "ConfigMapError");

    write_config_map(&first);
    cluster.subscribe("mapped", "mapped", json!({}));
    cluster.wait_succeeded("mapped/mapped.v1.0.0");

    let before_reload = cluster.get(&CATALOG_SOURCE, "mapped/catalog");
    let written = write_config_map(&second);
    cluster.wait_succeeded("mapped/mapped.v2.0.0");

    // Clients tell a reload by these two times, although it takes less than their resolution of a second.
    cluster.wait_until(&CATALOG_SOURCE, "mapped/catalog", |source| {
        let updated = source.text(LAST_UPDATE);
        before_reload.text(LAST_UPDATE) < updated && updated < source.text(LAST_CONNECT)
    });
    assert_eq!(cluster.get(&CONFIG_MAP, "mapped/map"), written);
}

/// Has the daemon's `serve` command write an SQLite catalog of one bundle.
fn sqlite_database(sample: &Sample) -> Vec<u8> {
    let folder = write_tree(&package_manifest_folder(sample));
    let database = folder.path().join("bundles.db");

    let mut command = olm_test::program();
    command.args(["serve", "--catalog"]).arg(folder.path()).arg("--write-sqlite").arg(&database);
    assert!(command.status().unwrap().success());

    std::fs::read(database).unwrap()
}

#[test]
fn an_unlabelled_sqlite_image_installs_through_an_image_template() {
    let cluster = shared_cluster();
    let [sample] = versions("sqlite");
    let files = Files::from([("bundles.db".into(), sqlite_database(&sample))]);
    let config = json!({"Entrypoint": ["/registry-server"], "Cmd": ["--database", "bundles.db"]});
    let image = cluster.registry.push("sqlite/index:v1", &files, config);
    cluster.namespace("sqlite", &["sqlite"]);

    let template = image.replace(":v1", ":v{kube_major_version}");
    let source = json!({
        "metadata": {"annotations": {"olm.catalogImageTemplate": template}},
        "spec": {"sourceType": "grpc"},
    });
    cluster.apply(&CATALOG_SOURCE, "sqlite/catalog", source);
    cluster.subscribe("sqlite", "sqlite", json!({}));

    cluster.wait_succeeded("sqlite/sqlite.v1.0.0");
    cluster.wait_condition(&CATALOG_SOURCE, "sqlite/catalog", "ResolvedImage", &image);
}

#[test]
fn a_grpc_address_installs_and_upgrades() {
    let cluster = spare_cluster();
    let [first, second] = versions("remote");
    let address = format!("127.0.0.1:{}", free_port());

    let documents = cluster.registry.push_bundles("remote", &[first.files(), second.files()]);
    let text: String = documents.iter().map(Value::to_string).collect();
    let folder = write_tree(&Files::from([("catalog.json".into(), text.into())]));
    let catalog = Arc::new(olm_catalog::fbc::load(folder.path(), folder.path()).unwrap());
    block_on(async {
        let listener = tokio::net::TcpListener::bind(&address).await.unwrap();
        tokio::spawn(olm_registry::grpc::serve(listener, Arc::new(move || Some(catalog.clone()))));
    });

    let _daemon = cluster.daemon(&[&format!("--allow-local-addresses={address}")]);
    cluster.namespace("remote", &["remote"]);
    cluster.apply(&CATALOG_SOURCE, "remote/catalog", json!({"spec": {"sourceType": "grpc", "address": address}}));
    cluster.subscribe("remote", "remote", json!({"startingCSV": first.name()}));

    let upgraded = cluster.wait_succeeded("remote/remote.v2.0.0");
    assert_eq!(upgraded["spec"]["replaces"], first.name());
}

#[test]
fn after_a_restart_with_the_registry_down_the_last_good_copy_serves() {
    let cluster = spare_cluster();
    let [sample] = versions("kept");
    let mut daemon = cluster.daemon(&[]);
    cluster.namespace("kept", &["kept"]);
    cluster.catalog("kept", &cluster.registry.push_folder("kept", package_manifest_folder(&sample)));
    cluster.wait(&CATALOG_SOURCE, "kept/catalog", CONNECTION_STATE, "READY");

    daemon.terminate();
    cluster.registry.edit("/kept/", |_| false);
    let _daemon = cluster.daemon(&[]);

    cluster.wait_condition(&CATALOG_SOURCE, "kept/catalog", "Serving", "serving the copy read at 2");
    cluster.subscribe("kept", "kept", json!({}));
    cluster.wait_succeeded("kept/kept.v1.0.0");
}

#[test]
fn a_proxy_is_used_and_the_global_secret_serves_only_global_catalogs() {
    let cluster = spare_cluster();
    let [sample] = versions("proxied");
    let direct_image = cluster.registry.publish("basic/proxied", &[&sample]);

    // The registry stands in for the proxy, and is asked for a port on which nothing listens.
    let host = format!("127.0.0.1:{}", free_port());
    add_pull_secret(&cluster, "kube-system/global", &host);
    let _daemon = cluster.daemon(&[
        &format!("HTTP_PROXY=http://{}", cluster.registry.host),
        &format!("--insecure-registries={host}"),
        "--global-pull-secret=kube-system/global",
        "--catalog-pods=never",
    ]);
    let image = direct_image.replace(&cluster.registry.host, &host);
    let source = json!({"spec": {"sourceType": "grpc", "image": image}});

    cluster.apply(&CATALOG_SOURCE, "olm/proxied", source.clone());
    cluster.wait(&CATALOG_SOURCE, "olm/proxied", CONNECTION_STATE, "READY");

    cluster.apply(&CATALOG_SOURCE, "kube-public/proxied", source);
    cluster.wait_until(&CATALOG_SOURCE, "kube-public/proxied", |source| source.text("/status/message").contains("401"));
    assert!(cluster.list(&POD, "kube-public", "").is_empty());
}
