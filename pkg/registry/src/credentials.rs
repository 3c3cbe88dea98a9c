//! Logins from Docker config files, matched to an image as the kubelet matches them.

use base64::prelude::*;
use olm_api::Json;
use serde_json::Value;

use crate::Reference;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials(Vec<(String, Login)>);

fn pattern(key: &str) -> String {
    let bare = key.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
    let bare = bare.strip_suffix("/v1").or(bare.strip_suffix("/v2")).unwrap_or(bare);
    bare.replace("index.docker.io", "docker.io").replace("registry-1.docker.io", "docker.io").to_lowercase()
}

fn matches(pattern: &str, image: &Reference) -> bool {
    let (host, path) = pattern.split_once('/').unwrap_or((pattern, ""));
    let part = |(wanted, given): (&str, &str)| match wanted.split_once('*') {
        Some((head, tail)) => given.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
        None => wanted == given,
    };
    let (wanted, given) = (host.split(['.', ':']), image.host.split(['.', ':']));
    wanted.clone().count() == given.clone().count()
        && wanted.zip(given).all(part)
        && (path.is_empty() || format!("{}/", image.repository).starts_with(&format!("{path}/")))
}

impl Credentials {
    /// Adds the logins of a `.dockerconfigjson` or `.dockercfg` file.
    pub fn add(&mut self, file: &[u8]) -> Result<(), &'static str> {
        let config = olm_catalog::document::all("", file).ok().and_then(|mut all| all.pop()).unwrap_or(Value::Null);
        for (key, entry) in
            config.get("auths").unwrap_or(&config).as_object().ok_or("it is not a Docker config file")?
        {
            let joined = BASE64_STANDARD_NO_PAD.decode(entry.text("/auth").trim().trim_end_matches('='));
            let joined = String::from_utf8(joined.map_err(|_| "an auth field is not base64")?).unwrap_or_default();
            let (user, password) = joined
                .trim_end_matches(['\r', '\n'])
                .split_once(':')
                .unwrap_or((entry.text("/username"), entry.text("/password")));
            self.0.extend(
                (!password.is_empty()).then(|| (pattern(key), Login { user: user.into(), password: password.into() })),
            );
        }
        Ok(())
    }

    /// The logins that Docker and Podman have for an image's registry.
    pub fn of_current_user(image: &Reference) -> Self {
        let docker_key = if image.host == "docker.io" { "https://index.docker.io/v1/" } else { &image.host };
        let mut credentials = Self::default();
        for found in
            [docker_credential::get_credential(docker_key), docker_credential::get_podman_credential(&image.host)]
        {
            if let Ok(docker_credential::DockerCredential::UsernamePassword(user, password)) = found {
                credentials.0.push((pattern(&image.host), Login { user, password }));
            }
        }
        credentials
    }

    /// The logins to try, the most specific first.
    pub(crate) fn for_image(&self, image: &Reference) -> Vec<&Login> {
        let mut fitting: Vec<_> = self.0.iter().filter(|(pattern, _)| matches(pattern, image)).collect();
        fitting.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.len()));
        fitting.into_iter().map(|(_, login)| login).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry_and_path() {
        let mut all = Credentials::default();
        let file = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "aHViOnA="}, "*.example.com": {"username": "any", "password": "p"},
            "a.example.com/team": {"username": "team", "password": "p"}}}"#;
        all.add(format!("\u{feff}{file}").as_bytes()).unwrap();
        let users =
            |image: &str| all.for_image(&image.parse().unwrap()).iter().map(|it| it.user.clone()).collect::<Vec<_>>();
        assert_eq!(users("busybox"), ["hub"]);
        assert_eq!(users("a.example.com/team/x"), ["team", "any"]);
        assert_eq!(users("a.example.com/teammate"), ["any"]);
        assert!(users("a.example.com.evil.test/team/x").is_empty() && users("a.example.com:444/x").is_empty());
        assert!(all.add(b"nonsense").is_err());
    }
}
