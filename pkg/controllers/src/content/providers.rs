//! Gets the logins of cloud registries from the kubelet's credential provider plugins.
//!
//! `config` reads the kubelet's file, `plugin` runs a plugin once, and `account` finds the ServiceAccount token that a
//! plugin may ask for. This file keeps the answers for as long as they say.

mod account;
mod config;
mod plugin;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use olm_registry::{
    Reference,
    credentials::{LentLogin, Pattern},
};
use olm_runtime::Client;
use tokio::{sync::Mutex, time::Instant};

use plugin::{CacheKeyType, PluginError, Response};

const PLUGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// A failure is kept this long, so that those who queued behind a hanging plugin do not each wait for it again.
const FAILURE_LIFE: Duration = Duration::from_secs(2);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const MAX_ANSWERS: usize = 256;

#[derive(Default)]
pub(super) struct Providers(Vec<Provider>);

impl Providers {
    /// Takes the values of the two flags. A plugin that is not there yet is no error, as it may be put there later.
    pub fn load(config_path: &str, plugin_folder: &str) -> Result<Self> {
        ensure!(
            config_path.is_empty() == plugin_folder.is_empty(),
            "give both --image-credential-provider-config and --image-credential-provider-bin-dir, or neither"
        );
        if config_path.is_empty() {
            return Ok(Self::default());
        }

        let configs = config::read(config_path.as_ref())
            .with_context(|| format!("cannot use --image-credential-provider-config {config_path}"))?;

        let providers = configs.into_iter().map(|config| Provider {
            program: Path::new(plugin_folder).join(&config.name),
            config,
            answers: Mutex::default(),
        });
        Ok(Self(providers.collect()))
    }

    pub fn matching(&self, image: &Reference) -> Vec<&Provider> {
        let matches = |pattern: &String| Pattern::new(pattern).matches(image);

        self.0.iter().filter(|provider| provider.config.match_images.iter().any(matches)).collect()
    }
}

pub(super) struct Provider {
    config: config::Provider,
    program: PathBuf,
    /// Locked while the plugin runs, so that many pulls at once run it only once.
    answers: Mutex<Answers>,
}

impl Provider {
    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub async fn logins(&self, client: &Client, image: &Reference) -> Outcome {
        let mut answers = self.answers.lock().await;
        if let Some(outcome) = answers.get(image) {
            return outcome;
        }

        let (coverage, life, outcome) = match self.ask(client, image).await {
            Ok(response) => {
                let life = response.cache_duration.unwrap_or(self.config.default_cache_duration).0;
                (response.cache_key_type, life, Ok(response.into_logins()))
            }
            Err(error @ PluginError::TimedOut(_)) => (CacheKeyType::Global, FAILURE_LIFE, Err(error)),
            Err(error) => (CacheKeyType::Image, FAILURE_LIFE, Err(error)),
        };

        answers.keep(image, coverage, life, outcome.clone());
        outcome
    }

    async fn ask(&self, client: &Client, image: &Reference) -> Result<Response, PluginError> {
        let account = match &self.config.token_attributes {
            Some(attributes) => account::own(client, attributes).await,
            None => Ok(None),
        };
        let account = account.map_err(|error| PluginError::NoAccount(format!("{error:#}")))?;

        plugin::run(&self.program, &self.config, image, account, PLUGIN_TIMEOUT).await
    }
}

type Outcome = Result<Vec<LentLogin>, PluginError>;

/// What one plugin has answered, by the images that each answer covers.
#[derive(Default)]
struct Answers(HashMap<String, Answer>);

struct Answer {
    outcome: Outcome,
    expires_at: Instant,
}

impl Answers {
    fn get(&mut self, image: &Reference) -> Option<Outcome> {
        self.0.retain(|_, answer| Instant::now() < answer.expires_at);

        let coverages = [CacheKeyType::Image, CacheKeyType::Registry, CacheKeyType::Global];
        let answer = coverages.into_iter().find_map(|coverage| self.0.get(&cache_key(image, coverage)))?;
        Some(answer.outcome.clone())
    }

    fn keep(&mut self, image: &Reference, coverage: CacheKeyType, life: Duration, outcome: Outcome) {
        if self.0.len() >= MAX_ANSWERS {
            self.0.clear();
        }

        let expires_at = Instant::now() + life.min(LONGEST_LIFE);
        self.0.insert(cache_key(image, coverage), Answer { outcome, expires_at });
    }
}

fn cache_key(image: &Reference, coverage: CacheKeyType) -> String {
    match coverage {
        CacheKeyType::Image => image.name(),
        CacheKeyType::Registry => image.host.clone(),
        CacheKeyType::Global => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_covers_the_images_and_the_time_that_it_states() {
        let images: [Reference; 3] = ["a.test/x:2", "a.test/y", "b.test/x"].map(|name| name.parse().unwrap());
        let minute = Duration::from_secs(60);
        let cases = [
            (CacheKeyType::Image, minute, [true, false, false]),
            (CacheKeyType::Registry, minute, [true, true, false]),
            (CacheKeyType::Global, minute, [true, true, true]),
            (CacheKeyType::Global, Duration::ZERO, [false, false, false]),
        ];

        for (coverage, life, expected) in cases {
            let mut answers = Answers::default();
            answers.keep(&"a.test/x:1".parse().unwrap(), coverage, life, Ok(Vec::new()));
            assert_eq!(images.each_ref().map(|image| answers.get(image).is_some()), expected, "{coverage:?}");

            tokio::time::advance(life).await;
            assert!(answers.get(&images[0]).is_none());
        }
    }

    #[test]
    fn one_flag_alone_is_refused() {
        assert!(Providers::load("", "").is_ok());
        assert!(Providers::load("", "/plugins").is_err());
        assert!(Providers::load("/config.yaml", "").is_err());
    }
}
