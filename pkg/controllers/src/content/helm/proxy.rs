//! The API server that helm sees. It listens on loopback for the length of one render.
//!
//! It answers discovery, and the two requests that `lookup` makes: for one object, and for all of a kind. No request is
//! passed on as it came, so there is no way to a write, a watch or a subresource such as `pods/exec`. Every path begins
//! with a random token, since other processes may share the loopback interface.

use std::{collections::BTreeSet, net::Ipv4Addr, sync::Arc};

use anyhow::{Context as _, anyhow};
use axum::{
    Router,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::prelude::*;
use olm_api::chartpreview::Lookup;
use olm_api::{Key, Kind, kind, meta::is_dns_label};
use olm_runtime::{ApiError, Client, client::found};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Secrets, discovery::Discovery};

/// The most that one render may look up, in bytes.
const MAX_LOOKED_UP: usize = 32 << 20;

pub(super) struct Proxy {
    url: String,
    cluster: Arc<Cluster>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

/// What a chart's lookups came to.
#[derive(Default)]
pub(super) struct Lookups {
    pub asked: BTreeSet<Lookup>,
    /// The values of the Secrets that it read.
    pub secrets: Secrets,
    /// Why one of them failed. That ends the render, and helm's message would not say whether to try again.
    pub failure: Option<Error>,
    bytes: usize,
}

impl Proxy {
    pub async fn start(client: Client, discovery: Discovery) -> anyhow::Result<Self> {
        let random = ring::rand::generate::<[u8; 24]>(&ring::rand::SystemRandom::new());
        let token = BASE64_URL_SAFE_NO_PAD.encode(random.map_err(|_| anyhow!("cannot make a random token"))?.expose());

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen for helm")?;
        let url = format!("http://{}/{token}", listener.local_addr()?);

        let cluster = Arc::new(Cluster { client, discovery, lookups: Mutex::default() });
        let router = Router::new().route(&format!("/{token}/{{*path}}"), get(answer)).with_state(cluster.clone());
        let server = tokio::spawn(axum::serve(listener, router).into_future());

        Ok(Self { url, cluster, _server: AbortOnDropHandle::new(server) })
    }

    pub fn kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": self.url}}],
        })
    }

    pub fn stop(self) -> Lookups {
        std::mem::take(&mut *self.cluster.lookups.lock())
    }
}

async fn answer(State(cluster): State<Arc<Cluster>>, Path(path): Path<String>) -> Response {
    match cluster.read(&path).await {
        Ok(Some(body)) => ([(header::CONTENT_TYPE, "application/json")], body).into_response(),
        Ok(None) => StatusCode::NOT_FOUND.into_response(),
        Err(failure) => {
            cluster.lookups.lock().failure.get_or_insert(failure);
            StatusCode::FORBIDDEN.into_response()
        }
    }
}

/// What a path asks for.
#[derive(Debug, PartialEq)]
enum Asked<'a> {
    Version,
    CoreVersions,
    Groups,
    Resources {
        api_version: String,
    },
    /// A key with no name stands for all the objects of its namespace, or of the cluster.
    Objects {
        api_version: String,
        plural: &'a str,
        key: Key,
    },
}

impl<'a> Asked<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let parts: Vec<&str> = path.split('/').collect();

        let (api_version, rest) = match parts.as_slice() {
            ["version"] => return Some(Self::Version),
            ["api"] => return Some(Self::CoreVersions),
            ["apis"] => return Some(Self::Groups),
            ["api", version, rest @ ..] => (kind::api_version("", version), rest),
            ["apis", group, version, rest @ ..] => (kind::api_version(group, version), rest),
            _ => return None,
        };

        let (plural, key) = match *rest {
            [] => return Some(Self::Resources { api_version }),
            [plural] => (plural, Key::cluster("")),
            [plural, name] => (plural, Key::cluster(name)),
            ["namespaces", namespace, plural] if is_dns_label(namespace) => (plural, Key::new(namespace, "")),
            ["namespaces", namespace, plural, name] if is_dns_label(namespace) => (plural, Key::new(namespace, name)),
            _ => return None,
        };
        Some(Self::Objects { api_version, plural, key })
    }
}

struct Cluster {
    client: Client,
    discovery: Discovery,
    lookups: Mutex<Lookups>,
}

impl Cluster {
    /// The JSON that a path leads to, if it leads to any.
    async fn read(&self, path: &str) -> Result<Option<String>, Error> {
        let Some(asked) = Asked::parse(path) else {
            return Ok(None);
        };

        match asked {
            Asked::Version => Ok(Some(self.client.send("GET", "/version", None).await?)),
            Asked::CoreVersions => Ok(Some(json!({"kind": "APIVersions", "versions": ["v1"]}).to_string())),
            Asked::Groups => Ok(Some(self.discovery.group_list().to_string())),
            Asked::Resources { api_version } => {
                Ok(self.discovery.resource_list(&api_version).map(|list| list.to_string()))
            }
            Asked::Objects { api_version, plural, key } => match self.discovery.find(&api_version, plural) {
                Some(kind) => self.look_up(kind, &key).await,
                None => Ok(None),
            },
        }
    }

    async fn look_up(&self, kind: &Kind, key: &Key) -> Result<Option<String>, Error> {
        self.lookups.lock().asked.insert(Lookup {
            group: kind.group().into(),
            resource: kind.plural.to_string(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        });
        if key.name.is_empty() {
            return self.list(kind, &key.namespace).await;
        }

        let object = self.client.get::<Value>(kind, key).await.map_err(lookup_failure)?;

        object.map(|object| self.hand_over(kind, &object)).transpose()
    }

    /// It is read in pages, so that a list which is too long is never in memory whole.
    async fn list(&self, kind: &Kind, namespace: &str) -> Result<Option<String>, Error> {
        let mut items = Vec::new();
        let mut next = None;

        loop {
            let page = self.client.page(kind, namespace, "", next.as_deref()).await;
            let Some(page) = found(page).map_err(lookup_failure)? else {
                return Ok(None);
            };

            for object in &page.items {
                items.push(self.hand_over(kind, object)?);
            }
            next = page.next;
            if next.is_none() {
                break;
            }
        }

        let api_version = json!(kind.api_version);
        let list_kind = json!(format!("{}List", kind.kind));
        let items = items.join(",");
        Ok(Some(format!(r#"{{"apiVersion":{api_version},"kind":{list_kind},"metadata":{{}},"items":[{items}]}}"#)))
    }

    /// Notes that the chart gets an object, and returns it as JSON.
    fn hand_over(&self, kind: &Kind, object: &Value) -> Result<String, Error> {
        let text = object.to_string();
        let mut lookups = self.lookups.lock();

        lookups.bytes += text.len();
        if lookups.bytes > MAX_LOOKED_UP {
            let limit = MAX_LOOKED_UP >> 20;
            return Err(Error::Chart(format!(
                "the chart looks up more than {limit} MiB, last of the kind {}",
                kind.kind
            )));
        }

        if *kind == kind::SECRET {
            lookups.secrets.add_secret(object);
        }
        Ok(text)
    }
}

fn lookup_failure(error: ApiError) -> Error {
    let message = format!("the chart's lookup failed: {error}");

    if error.is_transient() || error.is_unauthorized() || error.is_forbidden() {
        ApiError { message, ..error }.into()
    } else {
        Error::Chart(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_to_discovery_or_to_whole_objects() {
        let objects = |api_version: &str, plural, namespace, name| {
            Some(Asked::Objects { api_version: api_version.into(), plural, key: Key::new(namespace, name) })
        };
        let cases = [
            ("apis/apps/v1", Some(Asked::Resources { api_version: "apps/v1".into() })),
            ("api/v1/namespaces", objects("v1", "namespaces", "", "")),
            ("api/v1/namespaces/demo", objects("v1", "namespaces", "", "demo")),
            ("api/v1/namespaces/demo/secrets", objects("v1", "secrets", "demo", "")),
            ("apis/apps/v1/namespaces/demo/deployments/web", objects("apps/v1", "deployments", "demo", "web")),
            ("api/v1/namespaces/demo/pods/web/log", None),
            ("api/v1/namespaces/../secrets", None),
            ("api/v1/nodes/first/proxy", None),
            ("metrics", None),
        ];

        for (path, asked) in cases {
            assert_eq!(Asked::parse(path), asked, "{path}");
        }
    }
}
