//! Gathers the logins for one pull, and what went wrong in gathering them.
//!
//! As for a pod, a missing Secret or a failing credential provider does not stop the pull, since the image may be
//! public. They are named only if the registry then refuses.

use std::fmt::Display;

use k8s_openapi::api::core::v1::Secret;
use olm_api::{Key, kind};
use olm_registry::{Credentials, Error, Fault, Reference, Result};
use olm_runtime::Client;

use super::providers::Providers;

/// The keys under which a pull secret holds logins: the current format, and the legacy one.
const DOCKER_CONFIG_KEYS: [&str; 2] = [".dockerconfigjson", ".dockercfg"];

#[derive(Default)]
pub(super) struct Logins {
    pub credentials: Credentials,
    problems: Vec<String>,
}

impl Logins {
    pub async fn add_secret(&mut self, client: &Client, key: &Key) -> Result<()> {
        let unusable = |cause: &dyn Display| Fault::Invalid.because(format!("cannot use pull secret {key}: {cause}"));

        let secret: Option<Secret> = client.get(&kind::SECRET, key).await.map_err(|error| unusable(&error))?;
        let Some(secret) = secret else {
            self.problems.push(format!("pull secret {key} is not found"));
            return Ok(());
        };

        let data = secret.data.unwrap_or_default();
        for name in DOCKER_CONFIG_KEYS {
            if let Some(file) = data.get(name)
                && !file.0.is_empty()
            {
                self.credentials.add(&file.0).map_err(|cause| unusable(&cause))?;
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
