//! Logins from Docker config files, matched to an image as the kubelet matches them.

use std::cmp::Reverse;

use base64::prelude::*;
use docker_credential::DockerCredential;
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
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    entries: Vec<Entry>,
}

#[derive(Clone, PartialEq, Eq)]
struct Entry {
    pattern: Pattern,
    login: Login,
}

impl Credentials {
    /// The logins that Docker and Podman have for an image's registry.
    pub fn of_current_user(image: &Reference) -> Self {
        let docker_key = if image.host == "docker.io" { "https://index.docker.io/v1/" } else { &image.host };
        let from_docker = docker_credential::get_credential(docker_key);
        let from_podman = docker_credential::get_podman_credential(&image.host);

        let mut entries = Vec::new();
        for credential in [from_docker, from_podman] {
            if let Ok(DockerCredential::UsernamePassword(user, password)) = credential {
                entries.push(Entry { pattern: Pattern::new(&image.host), login: Login { user, password } });
            }
        }
        Self { entries }
    }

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

    /// The logins to try, the most specific first.
    pub(crate) fn for_image(&self, image: &Reference) -> Vec<&Login> {
        let mut matching: Vec<&Entry> = self.entries.iter().filter(|entry| entry.pattern.matches(image)).collect();
        matching.sort_by_key(|entry| Reverse(entry.pattern.0.len()));
        matching.into_iter().map(|entry| &entry.login).collect()
    }
}

/// The field `auth`, which is `USER:PASSWORD` in base64, outranks `username` and `password`.
fn parse_login(settings: &Value) -> Result<Login, ParseError> {
    let encoded = settings.text("/auth").trim().trim_end_matches('=');
    let decoded = BASE64_STANDARD_NO_PAD.decode(encoded).map_err(|_| ParseError::AuthNotBase64)?;
    let auth = String::from_utf8(decoded).unwrap_or_default();

    Ok(match auth.trim_end_matches(['\r', '\n']).split_once(':') {
        Some((user, password)) => Login { user: user.into(), password: password.into() },
        None => Login { user: settings.text("/username").into(), password: settings.text("/password").into() },
    })
}

/// The images that a login is for, as `HOST[:PORT][/PATH]`. Each part of the host may have one `*`.
#[derive(Clone, PartialEq, Eq)]
struct Pattern(String);

impl Pattern {
    /// A key of a config file may be a whole URL, and may use any of Docker Hub's names.
    fn new(key: &str) -> Self {
        let address = key.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        let address = address.strip_suffix("/v1").or(address.strip_suffix("/v2")).unwrap_or(address);
        let address = address.replace("index.docker.io", "docker.io").replace("registry-1.docker.io", "docker.io");
        Self(address.to_lowercase())
    }

    fn matches(&self, image: &Reference) -> bool {
        let (host, path) = self.0.split_once('/').unwrap_or((&self.0, ""));
        let is_below_path = path.is_empty() || format!("{}/", image.repository).starts_with(&format!("{path}/"));

        host_matches(host, &image.host) && is_below_path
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
