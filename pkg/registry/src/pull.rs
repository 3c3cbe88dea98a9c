//! The distribution protocol for one repository: logging in, manifests and blobs.
//!
//! Crates for this dial what a registry tells them to, so none can honour [`crate::guard`].

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Seek, Write},
};

use base64::prelude::*;
use olm_api::Json;
use parking_lot::Mutex;
use reqwest::{
    Method, Response, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue, RANGE},
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Fault, Reference, Result,
    credentials::Login,
    http::{self, Http},
    store::Store,
};

pub(crate) const MAX_MANIFEST: usize = 4 << 20;
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// The last `Authorization` that worked, by repository and logins.
#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<String, HeaderValue>>);

pub(crate) struct Repository<'a> {
    pub http: &'a Http,
    pub tokens: &'a Tokens,
    pub image: Reference,
    pub scheme: &'static str,
    /// What a token is asked for: `pull`, or `pull,push`.
    pub actions: &'static str,
    pub logins: Vec<&'a Login>,
}

/// A parameter of a `WWW-Authenticate` header.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = challenge.split_once(&format!("{name}="))?;
    rest.strip_prefix('"').map_or(rest.split(',').next(), |quoted| quoted.split('"').next())
}

pub(crate) async fn has_digest(mut file: File, digest: &str) -> Result<bool> {
    let size = crate::work::Size::of_download(file.metadata()?.len());
    let hash = move || {
        let mut hasher = Sha256::new();
        file.rewind().and_then(|()| io::copy(&mut file, &mut hasher)).and_then(|_| file.rewind())?;
        Ok(format!("sha256:{:x}", hasher.finalize()))
    };
    Ok(crate::work::run(size, hash).await? == digest)
}

fn secret(text: String) -> Result<HeaderValue> {
    let mut value =
        HeaderValue::try_from(text).map_err(|_| Fault::Denied.because("the registry's token is malformed"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Repository<'_> {
    /// Names who is asking whom. Whatever is cached under it came from this registry with these logins.
    pub(crate) fn scope(&self) -> String {
        let logins: Vec<_> = self.logins.iter().map(|login| (&login.user, &login.password)).collect();
        crate::digest(format!("{:?}", (&self.image.host, logins)))
    }

    async fn authorize(&self, challenge: &str, login: Option<&Login>) -> Result<Option<HeaderValue>> {
        let basic = login
            .map(|it| secret(format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", it.user, it.password)))))
            .transpose()?;
        if !challenge.to_lowercase().starts_with("bearer") {
            return Ok(basic);
        }
        let realm = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok());
        let realm = realm.filter(|realm| realm.scheme() == "https" || realm.scheme() == self.scheme);
        let mut realm = realm.ok_or_else(|| Fault::Denied.because("the registry names no HTTPS token server"))?;
        let scope = format!("repository:{}:{}", self.image.repository, self.actions);
        realm
            .query_pairs_mut()
            .extend_pairs(parameter(challenge, "service").map(|it| ("service", it)))
            .append_pair("scope", &scope);
        let response = self
            .http
            .send(Method::GET, realm, basic.map(|basic| (AUTHORIZATION, basic)).into_iter().collect(), &[])
            .await?;
        let answer: Value = crate::small_json(&http::body(response, 1 << 20).await?).unwrap_or_default();
        let token = [answer.text("/token"), answer.text("/access_token")].into_iter().find(|token| !token.is_empty());
        token.map(|token| secret(format!("Bearer {token}"))).transpose()
    }

    async fn request(&self, method: Method, path: &str, headers: HeaderMap) -> Result<Response> {
        self.exchange(method, path, headers, &[]).await
    }

    /// `path` is relative to the repository, or a whole URL. Another host is sent no login.
    pub(crate) async fn exchange(
        &self,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        body: &[u8],
    ) -> Result<Response> {
        let Reference { host, repository, .. } = &self.image;
        let server = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let home = Url::parse(&format!("{}://{server}/v2/{repository}/", self.scheme))
            .map_err(|error| Fault::Invalid.because(error))?;
        let url = home.join(path).map_err(|error| Fault::Invalid.because(error))?;
        let id = format!("{}/{repository}", self.scope());
        headers.extend(
            self.tokens
                .0
                .lock()
                .get(&id)
                .filter(|_| url.origin() == home.origin())
                .map(|token| (AUTHORIZATION, token.clone())),
        );
        let mut response = self.http.send(method.clone(), url.clone(), headers.clone(), body).await?;
        // A host that a redirect led to must not be able to ask for the login.
        if response.status() == 401 && response.url().origin() == home.origin() {
            let challenge = http::header(&response, "www-authenticate").to_owned();
            for login in self.logins.iter().copied().map(Some).chain([None]) {
                let Some(token) = self.authorize(&challenge, login).await? else { continue };
                headers.insert(AUTHORIZATION, token.clone());
                response = self.http.send(method.clone(), url.clone(), headers.clone(), body).await?;
                if response.status().is_success() {
                    let mut tokens = self.tokens.0.lock();
                    if tokens.len() >= 256 {
                        tokens.clear();
                    }
                    tokens.insert(id, token);
                    break;
                }
            }
        }
        let (fault, hint) = match response.status().as_u16() {
            200..=299 => return Ok(response),
            401 | 403 if self.http.allowed.has("", 0) => {
                (Fault::Denied, "; check the name, and log in with docker or podman")
            }
            401 | 403 => (Fault::Denied, "; check the name, and the CatalogSource's spec.secrets"),
            404 => (Fault::Denied, "; check the name and tag"),
            // How a TLS server answers plain HTTP.
            400 => (Fault::Unreachable, ""),
            _ => (Fault::Denied, ""),
        };
        Err(fault.because(format!("{host} answered {}{hint}", response.status())))
    }

    fn accept() -> HeaderMap {
        [(ACCEPT, HeaderValue::from_static(MANIFESTS))].into_iter().collect()
    }

    /// What the tag points at now, if the registry says so without a download.
    pub(crate) async fn head(&self) -> Result<String> {
        let response = self.request(Method::HEAD, &format!("manifests/{}", self.image.target), Self::accept()).await?;
        Ok(http::header(&response, "docker-content-digest").into())
    }

    pub(crate) async fn manifest(&self, target: &str) -> Result<Vec<u8>> {
        http::body(self.request(Method::GET, &format!("manifests/{target}"), Self::accept()).await?, MAX_MANIFEST).await
    }

    /// Appends what is missing of a blob to `file`.
    async fn continue_blob(&self, digest: &str, size: u64, file: &mut File) -> Result<()> {
        let mut have = file.metadata()?.len();
        let range = HeaderValue::try_from(format!("bytes={have}-")).ok().filter(|_| have > 0);
        let mut response = self
            .request(Method::GET, &format!("blobs/{digest}"), range.map(|it| (RANGE, it)).into_iter().collect())
            .await?;
        if response.status() != 206 {
            have = 0;
            file.set_len(0)?;
        }
        while let Some(chunk) = response.chunk().await.map_err(http::failure)? {
            have += chunk.len() as u64;
            if have > size {
                return Err(Fault::Invalid.because(format!("blob {digest} is larger than its manifest says")));
            }
            file.write_all(&chunk)?;
        }
        Ok(())
    }

    /// Downloads a blob into the store under `key`, resuming after a broken connection, and checks its digest.
    pub(crate) async fn blob(&self, store: &Store, key: &str, digest: &str, size: u64) -> Result<File> {
        let mut file = File::options().create(true).append(true).read(true).open(store.partial(key))?;
        while file.metadata()?.len() < size {
            let before = file.metadata()?.len();
            let outcome = self.continue_blob(digest, size, &mut file).await;
            if file.metadata()?.len() <= before
                || outcome.as_ref().is_err_and(|error| error.fault != Fault::Unreachable)
            {
                outcome?;
                break;
            }
        }
        if !has_digest(file, digest).await? {
            fs::remove_file(store.partial(key))?;
            return Err(Fault::Invalid.because(format!("blob {digest} does not match its digest")));
        }
        let complete = store.complete(key)?;
        store.grew(size);
        Ok(complete)
    }
}
