//! Logins from Docker config files, matched to an image as the kubelet matches them.

mod current_user;

use std::cmp::Reverse;

use base64::prelude::*;
use olm_api::Json;
use olm_catalog::document;
use serde_json::Value;

use crate::Reference;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("it is not a Docker config file")]
    NotDockerConfig,
    #[error("an auth field is not base64")]
    AuthNotBase64,
}

/// It has no `Debug`, so that no log can show it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
    pub kind: LoginKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoginKind {
    Password,
    /// The password is a token that only a token server takes, as `az acr login` stores it.
    IdentityToken,
    /// A short-lived password from a lender.
    Lent,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    entries: Vec<Entry>,
    /// The names of the programs that were asked for a login, whether or not they gave one.
    lenders: Vec<String>,
}

#[derive(Clone, PartialEq, Eq)]
struct Entry {
    pattern: Pattern,
    login: Login,
}

impl Credentials {
    /// Adds the logins of a `.dockerconfigjson` or `.dockercfg` file.
    pub fn add(&mut self, file: &[u8]) -> Result<(), ParseError> {
        let mut documents = document::all("", file).map_err(|_| ParseError::NotDockerConfig)?;
        let config = documents.pop().ok_or(ParseError::NotDockerConfig)?;

        // A `.dockercfg` file has its registries at the top.
        let registries = config.get("auths").unwrap_or(&config);
        for (key, settings) in registries.as_object().ok_or(ParseError::NotDockerConfig)? {
            let login = parse_login(settings)?;
            if !login.password.is_empty() {
                self.entries.push(Entry { pattern: Pattern::new(key), login });
            }
        }
        Ok(())
    }

    /// Adds a login for one host, which is written with its port if it has one.
    pub fn add_password(&mut self, host: &str, user: &str, password: &str) {
        self.entries.push(Entry { pattern: Pattern::new(host), login: Login::password(user, password) });
    }

    /// Adds what a program such as a cloud's credential provider has lent, which is nothing if it failed.
    ///
    /// Content is cached under the lender's name, so it outlasts both a new password and an outage of the lender.
    pub fn add_lent(&mut self, lender: &str, logins: &[LentLogin]) {
        self.lenders.push(lender.into());

        for LentLogin { images, user, password } in logins.iter().cloned() {
            self.entries.push(Entry { pattern: images, login: Login { user, password, kind: LoginKind::Lent } });
        }
    }

    /// Adds another set's logins, each still for its own images alone.
    pub fn extend(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.lenders.extend(other.lenders);
    }

    pub(crate) fn lenders(&self) -> &[String] {
        &self.lenders
    }

    /// The logins to try, the most specific first.
    pub(crate) fn for_image(&self, image: &Reference) -> Vec<&Login> {
        self.for_path(&image.host, &image.repository)
    }

    /// As [`Self::for_image`], for any path on a host.
    pub(crate) fn for_path(&self, host: &str, path: &str) -> Vec<&Login> {
        let mut matching: Vec<&Entry> = self.entries.iter().filter(|entry| entry.pattern.covers(host, path)).collect();
        matching.sort_by_key(|entry| Reverse(entry.pattern.0.len()));
        matching.into_iter().map(|entry| &entry.login).collect()
    }
}

/// It has no `Debug`, so that no log can show it.
#[derive(Clone)]
pub struct LentLogin {
    pub images: Pattern,
    pub user: String,
    pub password: String,
}

impl Login {
    fn password(user: &str, password: &str) -> Self {
        Self { user: user.into(), password: password.into(), kind: LoginKind::Password }
    }

    fn identity_token(token: &str) -> Self {
        Self { user: String::new(), password: token.into(), kind: LoginKind::IdentityToken }
    }
}

/// The field `identitytoken` outranks `auth`, which is `USER:PASSWORD` in base64, and that `username` and `password`.
fn parse_login(settings: &Value) -> Result<Login, ParseError> {
    let identity_token = settings.text("/identitytoken");
    if !identity_token.is_empty() {
        return Ok(Login::identity_token(identity_token));
    }

    let encoded = settings.text("/auth").trim().trim_end_matches('=');
    let decoded = BASE64_STANDARD_NO_PAD.decode(encoded).map_err(|_| ParseError::AuthNotBase64)?;
    let auth = String::from_utf8(decoded).unwrap_or_default();

    Ok(match auth.trim_end_matches(['\r', '\n']).split_once(':') {
        Some((user, password)) => Login::password(user, password),
        None => Login::password(settings.text("/username"), settings.text("/password")),
    })
}

/// The images that a login is for, as `HOST[:PORT][/PATH]`. Each part of the host may have one `*`.
#[derive(Clone, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    /// A key of a config file may be a whole URL, and may use any of Docker Hub's names.
    pub fn new(key: &str) -> Self {
        let address = key.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        let address = address.strip_suffix("/v1").or(address.strip_suffix("/v2")).unwrap_or(address);
        let address = address.replace("index.docker.io", "docker.io").replace("registry-1.docker.io", "docker.io");
        Self(address.to_lowercase())
    }

    pub fn matches(&self, image: &Reference) -> bool {
        self.covers(&image.host, &image.repository)
    }

    fn covers(&self, host: &str, path: &str) -> bool {
        let (own_host, own_path) = self.0.split_once('/').unwrap_or((&self.0, ""));
        let is_below = own_path.is_empty() || format!("{}/", path.to_lowercase()).starts_with(&format!("{own_path}/"));

        host_matches(own_host, host) && is_below
    }
}

fn host_matches(pattern: &str, host: &str) -> bool {
    let globs: Vec<&str> = pattern.split(['.', ':']).collect();
    let parts: Vec<&str> = host.split(['.', ':']).collect();

    globs.len() == parts.len() && globs.iter().zip(parts).all(|(glob, part)| glob_matches(glob, part))
}

fn glob_matches(glob: &str, text: &str) -> bool {
    match glob.split_once('*') {
        Some((prefix, suffix)) => text.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix)),
        None => glob == text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry_and_path() {
        let file = r#"{"auths": {
            "https://index.docker.io/v1/": {"auth": "aHViOnA="},
            "*.example.com": {"username": "any", "password": "p"},
            "a.example.com/team": {"username": "team", "password": "p"}
        }}"#;
        let mut credentials = Credentials::default();
        credentials.add(format!("\u{feff}{file}").as_bytes()).unwrap();

        let cases: [(&str, &[&str]); 5] = [
            ("busybox", &["hub"]),
            ("a.example.com/team/x", &["team", "any"]),
            ("a.example.com/teammate", &["any"]),
            ("a.example.com.evil.test/team/x", &[]),
            ("a.example.com:444/x", &[]),
        ];
        for (image, expected) in cases {
            let logins = credentials.for_image(&image.parse().unwrap());
            let users: Vec<&str> = logins.iter().map(|login| login.user.as_str()).collect();
            assert_eq!(users, expected, "{image}");
        }
    }

    #[test]
    fn a_malformed_file_is_refused() {
        let mut credentials = Credentials::default();

        assert_eq!(credentials.add(b"nonsense"), Err(ParseError::NotDockerConfig));
        assert_eq!(credentials.add(br#"{"a.test": {"auth": "!"}}"#), Err(ParseError::AuthNotBase64));
    }
}
