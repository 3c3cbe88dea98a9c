//! Who sent a request: front-proxy headers, then a client certificate, then a bearer token.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use http::HeaderMap;
use olm_objects::{Json, Key, builtin::Whole, json, kind};
use rustls::{
    RootCertStore,
    pki_types::UnixTime,
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Memo;
use crate::{Cache, Client, GoDuration, Recorder, Store, Watch, pki, reload::Reloading, serving::Peer};

crate::options! {
    struct Authentication("authentication", "Authentication") {
        /// A kubeconfig that may create TokenReviews. In a pod, its own identity is the default. With neither, tokens
        /// count as anonymous.
        "authentication-kubeconfig" kubeconfig: String = String::new(),
        /// How long to remember a token's review.
        "authentication-token-webhook-cache-ttl" token_cache_ttl: GoDuration = GoDuration::secs(10),
        /// Do not take missing CAs from the ConfigMap kube-system/extension-apiserver-authentication.
        "authentication-skip-lookup" skip_lookup: bool = false,
        /// Go on when the API server refuses to show that ConfigMap.
        "authentication-tolerate-lookup-failure" tolerate_lookup_failure: bool = false,
        /// CAs of client certificates, whose common name is the user and whose organizations are the groups.
        "client-ca-file" client_ca_file: String = String::new(),
        /// CAs of front proxies, whose request headers then name the user.
        "requestheader-client-ca-file" requestheader_client_ca_file: String = String::new(),
        /// Common names that a front proxy may have. Empty allows any.
        "requestheader-allowed-names" requestheader_allowed_names: Vec<String> = Vec::new(),
        /// Headers that name the user.
        "requestheader-username-headers" requestheader_username_headers: Vec<String> = vec!["x-remote-user".into()],
        /// Headers that hold the user's UID.
        "requestheader-uid-headers" requestheader_uid_headers: Vec<String> = Vec::new(),
        /// Headers that name groups.
        "requestheader-group-headers" requestheader_group_headers: Vec<String> = vec!["x-remote-group".into()],
        /// Prefixes of headers that hold extra attributes.
        "requestheader-extra-headers-prefix" requestheader_extra_headers_prefix: Vec<String> = vec!["x-remote-extra-".into()],
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

type Verifier = Arc<dyn ClientCertVerifier>;

fn verifier(pem: &str) -> Result<Verifier> {
    let mut roots = RootCertStore::empty();
    pki::certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), pki::provider().into()).build()?)
}

pub struct Authenticator {
    options: Authentication,
    client: Option<Client>,
    client_ca: Option<Reloading<Verifier>>,
    proxy_ca: Option<Reloading<Verifier>>,
    lookup: Option<Arc<Store<Whole>>>,
    tokens: Memo<Option<User>>,
}

fn lookup_key() -> Key {
    Key::new("kube-system", "extension-apiserver-authentication")
}

impl Authenticator {
    pub async fn new(options: Authentication, client: Option<Client>) -> Result<Self> {
        let file =
            |path: &str| (!path.is_empty()).then(|| Reloading::new(&[path], |texts| verifier(&texts[0]))).transpose();
        let (client_ca, proxy_ca) = (file(&options.client_ca_file)?, file(&options.requestheader_client_ca_file)?);
        let mut lookup = None;
        if let Some(client) =
            client.as_ref().filter(|_| !options.skip_lookup && (client_ca.is_none() || proxy_ca.is_none()))
        {
            // Only a refusal is fatal. An API server that is not up yet is waited for, by the watch.
            let first =
                tokio::time::timeout(Duration::from_secs(2), client.get::<Value>(&kind::CONFIG_MAP, &lookup_key()))
                    .await;
            if let Ok(Err(error)) = first
                && matches!(error.code, 401 | 403)
                && !options.tolerate_lookup_failure
            {
                bail!(
                    "cannot read ConfigMap {}: {error}; grant that, or pass --authentication-skip-lookup",
                    lookup_key()
                );
            }
            let cache = Cache::new(
                client.clone(),
                Recorder::new(client.clone(), "authentication"),
                Duration::from_secs(86_400),
            );
            lookup = Some(cache.store(Watch::one(kind::CONFIG_MAP, lookup_key())));
        }
        Ok(Self { options, client, client_ca, proxy_ca, lookup, tokens: Memo::default() })
    }

    fn looked_up(&self, key: &str) -> Option<String> {
        self.lookup.as_ref()?.get(&lookup_key())?.rest["data"][key].as_str().map(String::from)
    }

    /// The CAs from a flag, or else from the cluster.
    fn trusted(&self, flag: &Option<Reloading<Verifier>>, key: &str) -> Option<Verifier> {
        flag.as_ref().map(|file| (*file.get()).clone()).or_else(|| verifier(&self.looked_up(key)?).ok())
    }

    /// A front-proxy setting, from where its CA came.
    fn proxy_list(&self, flag: &[String], key: &str) -> Vec<String> {
        let listed = || serde_json::from_str(&self.looked_up(&format!("requestheader-{key}"))?).ok();
        if self.proxy_ca.is_some() { flag.to_vec() } else { listed().unwrap_or_default() }
    }

    fn proxied(&self, proxy: &str, headers: &HeaderMap) -> Option<User> {
        let options = &self.options;
        let allowed = self.proxy_list(&options.requestheader_allowed_names, "allowed-names");
        (allowed.is_empty() || allowed.iter().any(|name| name == proxy)).then_some(())?;
        let values = |flag: &[String], key: &str| -> Vec<String> {
            let found = self.proxy_list(flag, key).into_iter().flat_map(|name| headers.get_all(name.to_lowercase()));
            found
                .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
                .filter(|text| !text.is_empty())
                .collect()
        };
        let mut user = User {
            username: values(&options.requestheader_username_headers, "username-headers").into_iter().next()?,
            uid: values(&options.requestheader_uid_headers, "uid-headers").into_iter().next().unwrap_or_default(),
            groups: values(&options.requestheader_group_headers, "group-headers"),
            extra: BTreeMap::new(),
        };
        for prefix in self.proxy_list(&options.requestheader_extra_headers_prefix, "extra-headers-prefix") {
            for (name, value) in headers {
                if let Some((key, _)) = name
                    .as_str()
                    .strip_prefix(&prefix.to_lowercase())
                    .and_then(|key| form_urlencoded::parse(key.as_bytes()).next())
                {
                    user.extra.entry(key.into()).or_default().push(String::from_utf8_lossy(value.as_bytes()).into());
                }
            }
        }
        Some(user)
    }

    async fn bearer(&self, client: &Client, token: &str) -> Option<User> {
        if let Some(known) = self.tokens.get(token) {
            return known;
        }
        let review =
            client.post_path("/apis/authentication.k8s.io/v1/tokenreviews", &json!({"spec": {"token": token}})).await;
        let review = review.inspect_err(|error| tracing::warn!(err = %error, "Cannot review a token")).ok()?;
        let valid = review["status"]["authenticated"] == true && !review.text("/status/user/username").is_empty();
        let user = valid.then(|| json::decode(&review["status"]["user"]).ok()).flatten();
        self.tokens.put(token, user.clone(), self.options.token_cache_ttl.0);
        user
    }

    /// `None` means that credentials were given and are bad.
    pub async fn authenticate(&self, peer: &Peer, headers: &HeaderMap) -> Option<User> {
        let (mut user, mut tried) = (None, false);
        if let Some((own, chain)) = peer.0.split_first() {
            let mut subject = |ca: Option<Verifier>| {
                tried |= ca.is_some();
                ca?.verify_client_cert(own, chain, UnixTime::now()).ok().and_then(|_| pki::subject(own))
            };
            user = subject(self.trusted(&self.proxy_ca, "requestheader-client-ca-file"))
                .and_then(|(name, _)| self.proxied(&name, headers));
            if user.is_none() {
                let found = subject(self.trusted(&self.client_ca, "client-ca-file"));
                user = found.map(|(username, groups)| User { username, groups, ..User::default() });
            }
        }
        let credentials = headers.get("authorization").and_then(|value| value.to_str().ok()?.split_once(' '));
        if let (None, Some(client), Some((scheme, token))) = (&user, &self.client, credentials)
            && scheme.eq_ignore_ascii_case("bearer")
        {
            (user, tried) = (self.bearer(client, token.trim()).await, true);
        }
        let anonymous = || User {
            username: "system:anonymous".into(),
            groups: vec!["system:unauthenticated".into()],
            ..User::default()
        };
        let mut user = user.or_else(|| (!tried).then(anonymous))?;
        if !user.groups.iter().any(|group| group == "system:authenticated" || group == "system:unauthenticated") {
            user.groups.push("system:authenticated".into());
        }
        Some(user)
    }
}
