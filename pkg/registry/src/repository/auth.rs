//! Sends a request as someone whom the registry accepts: with a login itself, or with a token that it is traded for.

use base64::prelude::*;
use olm_api::Json;
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};

use super::{Access, Repository, rejection::Rejection, tokens::Authorization};
use crate::{
    Fault, Result,
    credentials::{Login, LoginKind},
    http::{self, Request},
};

const MAX_TOKEN_ANSWER: usize = 1 << 20;
const FORM: &str = "application/x-www-form-urlencoded";

/// What a server that was reached has said.
pub(super) type Answer = Result<Response, Rejection>;

/// What came of answering a challenge with one login.
enum Grant {
    Given(Authorization),
    Refused(Rejection),
    /// The token server is out of order, which is no verdict on the login.
    Unavailable(Rejection),
    /// The login is of the wrong kind, or the token server gave neither a token nor a reason.
    Nothing,
}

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
    /// Sends a request, and logs in if the registry asks for that. Any answer but a success is an error.
    pub(super) async fn send(&self, request: Request<'_>) -> Result<Response> {
        self.answer(request).await?.map_err(|rejection| self.error_for(&rejection))
    }

    /// As [`Self::send`], for a caller that tries again if the registry is out of order.
    pub(super) async fn expect(&self, request: Request<'_>) -> Result<Response> {
        self.answer(request).await?.map_err(|rejection| self.failure_for(&rejection))
    }

    /// As [`Self::expect`], but "not found" is `None`.
    pub(super) async fn find(&self, request: Request<'_>) -> Result<Option<Response>> {
        match self.answer(request).await? {
            Ok(response) => Ok(Some(response)),
            Err(rejection) if rejection.status == StatusCode::NOT_FOUND => Ok(None),
            Err(rejection) if self.may_not_exist_yet(&rejection) => Ok(None),
            Err(rejection) => Err(self.failure_for(&rejection)),
        }
    }

    /// Registries with tokens refuse even a good login a pull from a repository that does not exist. A bad login is
    /// refused earlier, by the token server.
    fn may_not_exist_yet(&self, rejection: &Rejection) -> bool {
        let is_by_token = rejection.challenge.is_empty() || Challenge(rejection.challenge.clone()).wants_token();
        let had_token = !self.logins.is_empty() && is_by_token && rejection.server == self.image.host;

        matches!(self.access, Access::Preview) && rejection.is_of_login() && had_token
    }

    pub(super) async fn answer(&self, request: Request<'_>) -> Result<Answer> {
        self.check_not_on_node()?;

        if self.is_to_registry(&request)? { self.ask_registry(request).await } else { self.ask(request, None).await }
    }

    /// The authorization for a request that cannot be sent twice, and so cannot wait to be asked for one.
    /// It is that of the request just before, which was accepted.
    pub(super) fn authorization_for(&self, request: &Request<'_>) -> Result<Option<HeaderValue>> {
        if !self.is_to_registry(request)? {
            return Ok(None);
        }
        Ok(self.tokens.last_accepted(&self.token_key()))
    }

    pub(super) fn forget_authorization(&self) {
        self.tokens.forget(&self.token_key());
    }

    /// Another host, which an upload may be sent to, gets no login.
    fn is_to_registry(&self, request: &Request<'_>) -> Result<bool> {
        Ok(request.url.origin() == self.base_url()?.origin())
    }

    async fn ask(&self, mut request: Request<'_>, authorization: Option<HeaderValue>) -> Result<Answer> {
        if let Some(authorization) = authorization {
            request.headers.insert(AUTHORIZATION, authorization);
        }

        let response = self.http.send(request.clone()).await?;
        if response.status().is_success() {
            return Ok(Ok(response));
        }
        Ok(Err(self.rejection(&request, response).await))
    }

    async fn ask_registry(&self, request: Request<'_>) -> Result<Answer> {
        // A mount needs a token for two repositories, and some registries ignore it rather than ask for one.
        let remembered = if mounted_from(&request).is_some() { None } else { self.tokens.get(&self.token_key()) };
        let mut answer = self.ask(request.clone(), remembered.clone()).await?;

        // Some registries answer an expired token with 400, or with no challenge. They give one to a stranger.
        if remembered.is_some()
            && let Err(rejection) = &answer
            && (rejection.is_of_login() || rejection.status == StatusCode::BAD_REQUEST)
        {
            self.tokens.forget(&self.token_key());

            if rejection.status != StatusCode::UNAUTHORIZED || rejection.challenge.is_empty() {
                answer = self.ask(request.clone(), None).await?;
            }
        }

        match answer {
            // A host that the registry redirects to cannot ask for the registry's login.
            Err(rejection) if rejection.status == StatusCode::UNAUTHORIZED && rejection.is_first_hand => {
                self.ask_with_logins(request, rejection).await
            }
            answer => Ok(answer),
        }
    }

    /// Repeats a request with each login, until one succeeds. If none does, the most telling answer is returned.
    async fn ask_with_logins(&self, request: Request<'_>, unauthorized: Rejection) -> Result<Answer> {
        let challenge = Challenge(unauthorized.challenge.clone());
        let scopes = self.token_scopes(&request);
        let mut rejections = Vec::new();

        // The last attempt is anonymous, since a public image may need a token too.
        let mut attempts: Vec<Option<&Login>> = self.logins.iter().map(Some).collect();
        attempts.push(None);

        for login in attempts {
            let is_any_accepted = rejections.iter().any(|rejection: &Rejection| !rejection.is_of_login());
            if login.is_none() && is_any_accepted {
                break;
            }

            let authorization = match self.grant(&challenge, &scopes, login).await? {
                Grant::Given(authorization) => authorization,
                Grant::Refused(rejection) => {
                    rejections.push(rejection);
                    continue;
                }
                Grant::Unavailable(rejection) => return Ok(Err(rejection)),
                Grant::Nothing => continue,
            };

            match self.ask(request.clone(), Some(authorization.header.clone())).await? {
                Ok(response) => {
                    self.tokens.remember(self.token_key(), authorization);
                    return Ok(Ok(response));
                }
                Err(rejection) => {
                    // A copy asks for much that is not there, and must not need a new token each time.
                    if rejection.status == StatusCode::NOT_FOUND && self.logins.len() <= 1 {
                        self.tokens.remember(self.token_key(), authorization);
                    }
                    rejections.push(rejection);
                }
            }
        }

        // "Not found" for one login tells more than "unauthorized" for another.
        Ok(Err(rejections.into_iter().min_by_key(Rejection::is_of_login).unwrap_or(unauthorized)))
    }

    async fn grant(&self, challenge: &Challenge, scopes: &[String], login: Option<&Login>) -> Result<Grant> {
        if challenge.wants_token() {
            return self.token(challenge, scopes, login).await;
        }

        match login {
            Some(login) if login.kind != LoginKind::IdentityToken => {
                Ok(Grant::Given(Authorization::basic(basic_authorization(login)?)))
            }
            _ => Ok(Grant::Nothing),
        }
    }

    /// Trades a login for a token.
    async fn token(&self, challenge: &Challenge, scopes: &[String], login: Option<&Login>) -> Result<Grant> {
        let realm = self.realm(challenge)?;
        let server = format!("the token server {}", http::server(&realm));

        let mut rejection = match self.ask_token_server(realm, challenge, scopes, login).await? {
            Ok(response) => return self.read_token(response).await,
            Err(rejection) => rejection,
        };
        rejection.server = server;

        if rejection.status.is_server_error() || rejection.status == StatusCode::TOO_MANY_REQUESTS {
            return Ok(Grant::Unavailable(rejection));
        }
        Ok(if rejection.is_of_login() { Grant::Refused(rejection) } else { Grant::Nothing })
    }

    async fn read_token(&self, response: Response) -> Result<Grant> {
        let answer = http::small_json(&self.http.body(response, MAX_TOKEN_ANSWER).await?).unwrap_or_default();

        for field in ["/token", "/access_token"] {
            let token = answer.text(field);
            if !token.is_empty() {
                let header = secret_header(format!("Bearer {token}"))?;
                return Ok(Grant::Given(Authorization::token(header, answer["expires_in"].as_u64())));
            }
        }
        Ok(Grant::Nothing)
    }

    async fn ask_token_server(
        &self,
        mut realm: Url,
        challenge: &Challenge,
        scopes: &[String],
        login: Option<&Login>,
    ) -> Result<Answer> {
        let mut fields = Vec::from_iter(challenge.parameter("service").map(|service| ("service", service)));

        // An identity token is OAuth's refresh token, which is posted in a form.
        if let Some(login) = login
            && login.kind == LoginKind::IdentityToken
        {
            let scope = scopes.join(" ");
            fields.push(("scope", &scope));
            fields.push(("grant_type", "refresh_token"));
            fields.push(("refresh_token", &login.password));
            fields.push(("client_id", "olm-controller-manager"));
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();

            let mut request = Request::new(Method::POST, realm, self.trust);
            request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(FORM));
            request.body = form.as_bytes();
            request.has_login_in_body = true;
            return self.ask(request, None).await;
        }

        fields.extend(scopes.iter().map(|scope| ("scope", scope.as_str())));
        realm.query_pairs_mut().extend_pairs(fields);
        let authorization = login.map(basic_authorization).transpose()?;
        self.ask(Request::new(Method::GET, realm, self.trust), authorization).await
    }

    /// A login goes to a token server by plain HTTP only if the registry itself is reached that way.
    fn realm(&self, challenge: &Challenge) -> Result<Url> {
        challenge
            .parameter("realm")
            .and_then(|realm| Url::parse(realm).ok())
            .filter(|realm| realm.scheme() == "https" || realm.scheme() == self.scheme.as_str())
            .ok_or_else(|| Fault::Denied.because("the registry names no HTTPS token server"))
    }

    fn token_scopes(&self, request: &Request<'_>) -> Vec<String> {
        let actions = match self.access {
            Access::Pull | Access::PullChart | Access::Preview => "pull",
            Access::Push => "pull,push",
        };

        let mut scopes = vec![format!("repository:{}:{actions}", self.image.repository)];
        scopes.extend(mounted_from(request).map(|holder| format!("repository:{holder}:pull")));
        scopes
    }

    /// Unlike [`Self::scope`], this covers lent logins too, so that nobody else is given what they unlocked.
    fn token_key(&self) -> String {
        let logins: Vec<_> = self.logins.iter().map(|login| (&login.user, &login.password)).collect();
        crate::digest(format!("{:?}", (self.image.name(), logins)))
    }
}

/// The repository that a request asks the registry to take a blob from.
fn mounted_from(request: &Request<'_>) -> Option<String> {
    let (_, holder) = request.url.query_pairs().find(|(name, _)| name == "from")?;
    (request.method == Method::POST).then(|| holder.into_owned())
}

pub(crate) fn basic_authorization(login: &Login) -> Result<HeaderValue> {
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
