//! Gathers the logins for one pull, and what went wrong in gathering them.
//!
//! As for a pod, a missing Secret or a failing credential provider does not stop the pull, since the image may be
//! public. They are named only if the registry then refuses.

use std::{collections::BTreeMap, fmt::Display};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use olm_api::{Key, kind};
use olm_registry::{Credentials, Error, Fault, Reference, Result};
use olm_runtime::Client;

use super::providers::Providers;

/// The keys under which a pull secret holds logins: the current format, and the legacy one.
const DOCKER_CONFIG_KEYS: [&str; 2] = [".dockerconfigjson", ".dockercfg"];

type SecretData = BTreeMap<String, ByteString>;

#[derive(Clone, Default)]
pub(super) struct Logins {
    pub credentials: Credentials,
    problems: Vec<String>,
}

impl Logins {
    pub async fn add_secret(&mut self, client: &Client, key: &Key) -> Result<()> {
        match self.read_secret(client, key).await? {
            Some(data) => self.add_docker_configs(key, &data),
            None => Ok(()),
        }
    }

    /// The Secret of a chart's repository is a pull secret, or has a `username` and a `password` for this one host.
    pub async fn add_repository_secret(&mut self, client: &Client, key: &Key, host: &str) -> Result<()> {
        let Some(data) = self.read_secret(client, key).await? else {
            return Ok(());
        };

        // A value that was made from a file or with `echo` ends in a line break.
        let text =
            |name: &str| Some(String::from_utf8_lossy(&data.get(name)?.0).trim_end_matches(['\r', '\n']).to_owned());

        if let Some(password) = text("password") {
            self.credentials.add_password(host, &text("username").unwrap_or_default(), &password);
        } else if !DOCKER_CONFIG_KEYS.iter().any(|name| data.contains_key(*name)) {
            return Err(unusable(key, "it has neither the keys username and password, nor .dockerconfigjson"));
        }
        self.add_docker_configs(key, &data)
    }

    async fn read_secret(&mut self, client: &Client, key: &Key) -> Result<Option<SecretData>> {
        let secret: Option<Secret> = client.get(&kind::SECRET, key).await.map_err(|error| unusable(key, error))?;

        if secret.is_none() {
            self.problems.push(format!("pull secret {key} is not found"));
        }
        Ok(secret.map(|secret| secret.data.unwrap_or_default()))
    }

    fn add_docker_configs(&mut self, key: &Key, data: &SecretData) -> Result<()> {
        for name in DOCKER_CONFIG_KEYS {
            if let Some(file) = data.get(name)
                && !file.0.is_empty()
            {
                self.credentials.add(&file.0).map_err(|cause| unusable(key, cause))?;
            }
        }
        Ok(())
    }

    pub async fn add_from_providers(&mut self, providers: &Providers, client: &Client, image: &Reference) {
        for provider in providers.matching(image) {
            let lent = provider.logins(client, image).await.unwrap_or_else(|cause| {
                self.problems.push(format!("credential provider {} {cause}", provider.name()));
                Vec::new()
            });

            self.credentials.add_lent(provider.name(), &lent);
        }
    }

    /// Adds to a registry's refusal why a login may be missing.
    pub fn explain(&self, error: Error) -> Error {
        if error.fault != Fault::Denied || self.problems.is_empty() {
            return error;
        }
        error.fault.because(format!("{error}; {}", self.problems.join("; ")))
    }
}

fn unusable(secret: &Key, cause: impl Display) -> Error {
    Fault::Invalid.because(format!("cannot use pull secret {secret}: {cause}"))
}
