//! The cached OLMConfig.

use std::{ops::Deref, sync::Arc};

use olm_api::{Key, OlmConfig, olmconfig};
use olm_runtime::Store;

/// A store of the one OLMConfig that counts.
#[derive(Clone)]
pub struct Config(pub(super) Arc<Store<OlmConfig>>);

impl Config {
    pub fn key() -> Key {
        Key::cluster(olmconfig::NAME)
    }

    pub fn current(&self) -> Option<Arc<OlmConfig>> {
        self.0.get(&Self::key())
    }

    /// Whether an edit may hold or free an upgrade.
    pub fn changes_holds(old: &OlmConfig, new: &OlmConfig) -> bool {
        old.spec.suspend != new.spec.suspend || old.spec.upgrades != new.spec.upgrades
    }
}

impl Deref for Config {
    type Target = Arc<Store<OlmConfig>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
