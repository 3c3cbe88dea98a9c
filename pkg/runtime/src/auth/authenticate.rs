//! Who sent a request: front-proxy headers, then a client certificate, then a bearer token.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use http::{HeaderMap, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use rustls::{
    RootCertStore,
    pki_types::UnixTime,
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use super::{
    front_proxy::FrontProxy,
    lookup::{self, Lookup},
    review_cache::ReviewCache,
};
use crate::{Client, GoDuration, pki, reload::Reloading, serving::Peer};

const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";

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
        "requestheader-extra-headers-prefix" requestheader_extra_headers_prefix: Vec<String> =
            vec!["x-remote-extra-".into()],
    }
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub name: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    fn anonymous() -> Self {
        Self { name: "system:anonymous".into(), groups: vec![UNAUTHENTICATED.into()], ..Self::default() }
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// Adds the group that every known user is in. A proxy may also speak for an anonymous one.
    fn authenticated(mut self) -> Self {
        if !self.is_in(AUTHENTICATED) && !self.is_in(UNAUTHENTICATED) {
            self.groups.push(AUTHENTICATED.into());
        }
        self
    }
}

/// The result of one way to authenticate.
enum Attempt {
    /// The request has no such credentials, or there is nothing to check them against.
    NotTried,
    Rejected,
    Accepted(User),
}

impl From<Option<User>> for Attempt {
    fn from(user: Option<User>) -> Self {
        user.map_or(Self::Rejected, Self::Accepted)
    }
}

type Verifier = Arc<dyn ClientCertVerifier>;

pub(super) struct Authenticator {
    options: Authentication,
    client: Option<Client>,
    client_ca_file: Option<Reloading<Verifier>>,
    proxy_ca_file: Option<Reloading<Verifier>>,
    /// Supplies the CAs that no flag names.
    lookup: Option<Lookup>,
    token_reviews: ReviewCache<Option<User>>,
}

impl Authenticator {
    pub async fn new(options: Authentication, client: Option<Client>) -> Result<Self> {
        let client_ca_file = load_ca_file(&options.client_ca_file)?;
        let proxy_ca_file = load_ca_file(&options.requestheader_client_ca_file)?;
        let lacks_a_ca = client_ca_file.is_none() || proxy_ca_file.is_none();

        let mut lookup = None;
        if let Some(client) = &client
            && lacks_a_ca
            && !options.skip_lookup
        {
            if let Err(refusal) = lookup::probe(client).await
                && !options.tolerate_lookup_failure
            {
                return Err(refusal);
            }
            lookup = Some(Lookup::watch(client));
        }

        Ok(Self { options, client, client_ca_file, proxy_ca_file, lookup, token_reviews: ReviewCache::new() })
    }

    /// `None` means that credentials were given and are bad. A request with none is from the anonymous user.
    pub async fn authenticate(&self, peer: &Peer, headers: &HeaderMap) -> Option<User> {
        let by_proxy = self.by_front_proxy(peer, headers);
        if let Attempt::Accepted(user) = by_proxy {
            return Some(user.authenticated());
        }

        let by_certificate = self.by_certificate(peer);
        if let Attempt::Accepted(user) = by_certificate {
            return Some(user.authenticated());
        }

        match (by_proxy, by_certificate, self.by_token(headers).await) {
            (_, _, Attempt::Accepted(user)) => Some(user.authenticated()),
            (Attempt::NotTried, Attempt::NotTried, Attempt::NotTried) => Some(User::anonymous()),
            _ => None,
        }
    }

    fn by_front_proxy(&self, peer: &Peer, headers: &HeaderMap) -> Attempt {
        let proxy = match self.verify(peer, self.proxy_ca_file.as_ref(), "requestheader-client-ca-file") {
            Attempt::Accepted(proxy) => proxy,
            other => return other,
        };

        // The settings come from where the CA came.
        let settings = match (&self.proxy_ca_file, &self.lookup) {
            (None, Some(lookup)) => FrontProxy::from_cluster(lookup),
            _ => FrontProxy::from_flags(&self.options),
        };
        settings.user(&proxy.name, headers).into()
    }

    fn by_certificate(&self, peer: &Peer) -> Attempt {
        self.verify(peer, self.client_ca_file.as_ref(), "client-ca-file")
    }

    /// Checks the peer's certificate against the CAs of a flag's file, or else those of an entry of the lookup.
    fn verify(&self, peer: &Peer, ca_file: Option<&Reloading<Verifier>>, lookup_entry: &str) -> Attempt {
        let Some((certificate, intermediates)) = peer.0.split_first() else {
            return Attempt::NotTried;
        };
        let Some(verifier) = self.verifier(ca_file, lookup_entry) else {
            return Attempt::NotTried;
        };

        if verifier.verify_client_cert(certificate, intermediates, UnixTime::now()).is_err() {
            return Attempt::Rejected;
        }

        let Some(subject) = pki::subject(certificate) else {
            return Attempt::Rejected;
        };
        Attempt::Accepted(User { name: subject.common_name, groups: subject.organizations, ..User::default() })
    }

    fn verifier(&self, ca_file: Option<&Reloading<Verifier>>, lookup_entry: &str) -> Option<Verifier> {
        match ca_file {
            Some(file) => Some(Verifier::clone(&file.get())),
            None => verifier_of(&self.lookup.as_ref()?.text(lookup_entry)?).ok(),
        }
    }

    async fn by_token(&self, headers: &HeaderMap) -> Attempt {
        let (Some(client), Some(token)) = (&self.client, bearer_token(headers)) else {
            return Attempt::NotTried;
        };
        if let Some(remembered) = self.token_reviews.get(token) {
            return remembered.into();
        }

        let spec = TokenReviewSpec { token: Some(token.into()), audiences: None };
        match client.review(&TokenReview { spec, ..TokenReview::default() }).await {
            Ok(review) => {
                let user = reviewed_user(review);
                self.token_reviews.insert(token, user.clone(), self.options.token_cache_ttl.0);
                user.into()
            }
            Err(error) => {
                tracing::warn!(err = %error, "Cannot review a token");
                Attempt::Rejected
            }
        }
    }
}

fn load_ca_file(path: &str) -> Result<Option<Reloading<Verifier>>> {
    if path.is_empty() {
        return Ok(None);
    }

    Reloading::new(&[path], |texts| verifier_of(&texts[0])).map(Some)
}

fn verifier_of(ca_pem: &str) -> Result<Verifier> {
    let mut roots = RootCertStore::empty();
    for certificate in pki::certificates(ca_pem)? {
        roots.add(certificate)?;
    }

    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), pki::provider().into()).build()?)
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

fn reviewed_user(review: TokenReview) -> Option<User> {
    let status = review.status?;
    if status.authenticated != Some(true) {
        return None;
    }

    let user = status.user?;
    Some(User {
        name: user.username.filter(|name| !name.is_empty())?,
        uid: user.uid,
        groups: user.groups.unwrap_or_default(),
        extra: user.extra.unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::Authority;

    fn peer(authority: &Authority) -> Peer {
        let issued = pki::issue_client(&authority.certificate, &authority.key, "ada", Some("staff"), 1).unwrap();
        Peer(pki::certificates(&issued.certificate).unwrap().into())
    }

    #[tokio::test]
    async fn a_certificate_names_a_user_only_if_its_ca_is_trusted() {
        let trusted = pki::new_authority("trusted", 1).unwrap();
        let unknown = pki::new_authority("unknown", 1).unwrap();
        let ca_file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&ca_file, &trusted.certificate).unwrap();

        let options = Authentication { client_ca_file: ca_file.path().display().to_string(), ..Default::default() };
        let authenticator = Authenticator::new(options, None).await.unwrap();
        let authenticate = async |peer| authenticator.authenticate(&peer, &HeaderMap::new()).await;

        let user = authenticate(peer(&trusted)).await.unwrap();
        assert_eq!(user.name, "ada");
        assert_eq!(user.groups, ["staff", AUTHENTICATED]);

        assert!(authenticate(peer(&unknown)).await.is_none());
        assert_eq!(authenticate(Peer::default()).await.unwrap().name, "system:anonymous");
    }
}
