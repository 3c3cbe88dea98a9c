//! Answers a registry's challenge, with a login itself or with a token that the login is traded for.

use std::collections::HashMap;

use base64::prelude::*;
use olm_api::Json;
use parking_lot::Mutex;
use reqwest::{
    Method, Response, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};

use super::{Access, Repository};
use crate::{
    Fault, Result,
    credentials::Login,
    http::{self, Request},
};

const MAX_TOKENS: usize = 256;
const MAX_TOKEN_ANSWER: usize = 1 << 20;

/// The last `Authorization` that worked, for each repository and set of logins.
#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<String, HeaderValue>>);

/// A `WWW-Authenticate` header.
struct Challenge(String);

impl Challenge {
    fn wants_token(&self) -> bool {
        self.0.to_lowercase().starts_with("bearer")
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.split_once(&format!("{name}="))?;
        match value.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split(',').next(),
        }
    }
}

impl Repository<'_> {
    fn token_key(&self) -> String {
        format!("{}/{}", self.scope(), self.image.repository)
    }

    pub(super) fn remembered_authorization(&self) -> Option<HeaderValue> {
        let key = self.token_key();
        self.tokens.0.lock().get(&key).cloned()
    }

    fn remember(&self, authorization: HeaderValue) {
        let key = self.token_key();

        let mut tokens = self.tokens.0.lock();
        if tokens.len() >= MAX_TOKENS {
            tokens.clear();
        }
        tokens.insert(key, authorization);
    }

    /// Repeats a request that got the answer "unauthorized", until one attempt succeeds. Returns the last answer.
    pub(super) async fn retry_with_logins(&self, mut request: Request<'_>, mut response: Response) -> Result<Response> {
        let challenge = Challenge(http::header(&response, WWW_AUTHENTICATE.as_str()).into());

        // The last attempt is anonymous, since a public image may need a token too.
        let mut attempts: Vec<Option<&Login>> = self.logins.iter().copied().map(Some).collect();
        attempts.push(None);

        for login in attempts {
            let Some(authorization) = self.authorization(&challenge, login).await? else {
                continue;
            };

            request.headers.insert(AUTHORIZATION, authorization.clone());
            response = self.http.send(request.clone()).await?;
            if response.status().is_success() {
                self.remember(authorization);
                break;
            }
        }
        Ok(response)
    }

    /// The header that answers a challenge, if this login can get one.
    async fn authorization(&self, challenge: &Challenge, login: Option<&Login>) -> Result<Option<HeaderValue>> {
        let basic = login.map(basic_authorization).transpose()?;
        if !challenge.wants_token() {
            return Ok(basic);
        }

        let mut headers = HeaderMap::new();
        if let Some(basic) = basic {
            headers.insert(AUTHORIZATION, basic);
        }
        let request = Request { method: Method::GET, url: self.token_url(challenge)?, headers, body: &[] };
        let response = self.http.send(request).await?;
        let answer = http::small_json(&http::body(response, MAX_TOKEN_ANSWER).await?).unwrap_or_default();

        for field in ["/token", "/access_token"] {
            let token = answer.text(field);
            if !token.is_empty() {
                return secret_header(format!("Bearer {token}")).map(Some);
            }
        }
        Ok(None)
    }

    /// A login goes to a token server by plain HTTP only if the registry itself is reached that way.
    fn token_url(&self, challenge: &Challenge) -> Result<Url> {
        let mut url = challenge
            .parameter("realm")
            .and_then(|realm| Url::parse(realm).ok())
            .filter(|realm| realm.scheme() == "https" || realm.scheme() == self.scheme.as_str())
            .ok_or_else(|| Fault::Denied.because("the registry names no HTTPS token server"))?;

        if let Some(service) = challenge.parameter("service") {
            url.query_pairs_mut().append_pair("service", service);
        }

        let actions = match self.access {
            Access::Pull => "pull",
            Access::Push => "pull,push",
        };
        url.query_pairs_mut().append_pair("scope", &format!("repository:{}:{actions}", self.image.repository));
        Ok(url)
    }
}

fn basic_authorization(login: &Login) -> Result<HeaderValue> {
    let encoded = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password));
    secret_header(format!("Basic {encoded}"))
}

fn secret_header(text: String) -> Result<HeaderValue> {
    let mut value =
        HeaderValue::try_from(text).map_err(|_| Fault::Denied.because("the registry's token is malformed"))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_read_with_or_without_quotes() {
        let challenge = Challenge(r#"Bearer realm="https://a.test/token?x=1,2",service=hub,scope="s""#.into());

        assert!(challenge.wants_token());
        assert_eq!(challenge.parameter("realm"), Some("https://a.test/token?x=1,2"));
        assert_eq!(challenge.parameter("service"), Some("hub"));
        assert_eq!(challenge.parameter("error"), None);
    }
}
