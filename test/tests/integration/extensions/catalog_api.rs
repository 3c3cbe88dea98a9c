//! The HTTPS API that serves the content of ClusterCatalogs.

use base64::prelude::*;
use olm_api::{Json, kind::*};
use olm_test::{ControlPlane, block_on};
use reqwest::{Method, header::HeaderMap};
use serde_json::{Value, json};

use crate::support::bundles::versions;
use crate::support::clusters::{shared_cluster, shared_daemon};
use crate::support::extensions;

struct Response {
    status: u16,
    headers: HeaderMap,
    body: String,
}

/// A client that trusts only the CA that the daemon publishes. Its paths are relative to `/catalogs/`.
struct CatalogClient {
    http: reqwest::Client,
}

impl CatalogClient {
    fn new(cluster: &ControlPlane) -> Self {
        let secret = cluster.wait_until(&SECRET, "olm/catalogd-service-cert", Value::is_object);
        let ca = BASE64_STANDARD.decode(secret.text("/data/ca.crt")).unwrap();

        Self { http: olm_test::https(str::from_utf8(&ca).unwrap()) }
    }

    fn send(&self, method: Method, path: &str, header: &str, value: &str) -> Response {
        let url = format!("https://catalogd-service.olm.svc:{}/catalogs/{path}", shared_daemon().catalog_port);

        block_on(async {
            let response = self.http.request(method, url).header(header, value).send().await.unwrap();
            let status = response.status().as_u16();
            let headers = response.headers().clone();
            let body = String::from_utf8_lossy(&response.bytes().await.unwrap()).into_owned();
            Response { status, headers, body }
        })
    }

    fn get(&self, path: &str) -> Response {
        self.send(Method::GET, path, "accept", "*/*")
    }
}

/// The whole catalog is served, with HTTP's conditional, compressed and partial requests.
fn assert_serves_documents(client: &CatalogClient, documents: &[Value]) {
    let all = client.get("vserved/api/v1/all");
    let json_lines: String = documents.iter().map(|document| format!("{document}\n")).collect();
    assert_eq!(all.headers["content-type"], "application/jsonl");
    assert_eq!(all.body, json_lines);

    let last_modified = all.headers["last-modified"].to_str().unwrap();
    for path in ["vserved/api/v1/all", "vserved/api/v1/metas"] {
        assert_eq!(client.send(Method::GET, path, "if-modified-since", last_modified).status, 304);
        assert_eq!(client.send(Method::GET, path, "accept-encoding", "gzip").headers["content-encoding"], "gzip");
        assert_eq!(client.send(Method::POST, path, "accept", "*/*").status, 405);
    }

    let part = client.send(Method::GET, "vserved/api/v1/all", "range", "bytes=1-4");
    assert_eq!(part.body, all.body[1..5]);
}

fn assert_answers_queries(client: &CatalogClient) {
    assert_eq!(client.get("vserved/api/v1/metas?schema=own").body, "{\"a\":2,\"schema\":\"own\",\"z\":1}\n");
    assert_eq!(client.get("vserved/api/v1/metas?package=vserved").body.lines().count(), 3);
    assert_eq!(client.get("vserved/api/v1/metas?name=none").body, "");

    assert_eq!(client.get("vserved/api/v1/metas?other=1").status, 400);
    assert_eq!(client.get("Bad/api/v1/all").status, 400);
    assert_eq!(client.get("none/api/v1/all").status, 404);
}

#[test]
fn a_catalog_is_served_over_https_with_its_deprecations_until_it_is_unavailable() {
    let cluster = shared_cluster();
    let [sample] = versions("vserved");
    let mut documents = cluster.registry.push_bundles("vserved", &[sample.files()]);
    let deprecation = json!({"reference": {"schema": "olm.channel", "name": "stable"}, "message": "move on"});
    documents.push(json!({"schema": "olm.deprecations", "package": "vserved", "entries": [deprecation]}));
    documents.push(json!({"schema": "own", "z": 1, "a": 2}));

    cluster.apply(&NAMESPACE, "vserved", json!({}));
    extensions::serve(cluster, "vserved", &documents);
    extensions::apply(cluster, "vserved", json!({}), json!({}));

    cluster.wait_condition(&CLUSTER_EXTENSION, "vserved", "ChannelDeprecated", "move on");
    let catalog = cluster.get(&CLUSTER_CATALOG, "vserved");
    assert_eq!(catalog["status"]["urls"]["base"], "https://catalogd-service.olm.svc/catalogs/vserved");
    assert_eq!(catalog["metadata"]["labels"]["olm.operatorframework.io/metadata.name"], "vserved");

    let client = CatalogClient::new(cluster);
    assert_serves_documents(&client, &documents);
    assert_answers_queries(&client);
    extensions::wait_installed(cluster, "vserved", "1.0.0");

    cluster.patch(&CLUSTER_CATALOG, "vserved", json!({"spec": {"availabilityMode": "Unavailable"}}));

    let unavailable = cluster.wait_until(&CLUSTER_CATALOG, "vserved", |catalog| catalog["status"]["urls"].is_null());
    assert!(unavailable.to_string().contains("UserSpecifiedUnavailable"));
    assert_eq!(client.get("vserved/api/v1/all").status, 404);
}
