//! All that a resolution depends on. It can be hashed, so that a caller can remember an answer until the input changes.

use std::{
    collections::BTreeSet,
    hash::{Hash, Hasher},
    sync::Arc,
};

use olm_api::{Key, Subscription, field};
use olm_catalog::{Bundle, Catalog};

use crate::{Installed, Outsider};

#[derive(Clone, Default, Hash)]
pub struct Input {
    pub namespace: String,
    pub requests: Vec<Request>,
    pub installed: Vec<Installed>,
    /// The operators that run elsewhere and serve this namespace. They meet dependencies, and are never moved.
    pub providers: Vec<Outsider>,
    /// The operators elsewhere that this namespace's operators serve. Only [`settle`](crate::settle) heeds them.
    pub dependants: Vec<Outsider>,
    pub sources: Vec<Source>,
    /// Bundles that must not be chosen, by name.
    pub excluded: BTreeSet<String>,
}

impl Input {
    /// Keeps a Subscription where it is: at its installed version, or not installed.
    ///
    /// Returns false if that changes nothing.
    pub fn set_aside(&mut self, name: &str) -> bool {
        let Some(position) = self.requests.iter().position(|request| request.name == name && !request.hold) else {
            return false;
        };

        if self.requests[position].installed.is_some() {
            self.requests[position].hold = true;
        } else {
            self.requests.remove(position);
        }
        true
    }

    pub(crate) fn source(&self, key: &Key) -> Option<&Source> {
        self.sources.iter().find(|source| source.key == *key)
    }
}

/// A catalog that the namespace can see.
#[derive(Clone)]
pub struct Source {
    pub key: Key,
    pub priority: i64,
    pub catalog: Arc<Catalog>,
}

impl Source {
    /// Only a ClusterExtension can install a chart, and its catalogs are those that have no namespace.
    pub(crate) fn can_install(&self, bundle: &Bundle) -> bool {
        self.key.namespace.is_empty() || !bundle.is_chart()
    }
}

/// A catalog never changes once it is loaded, so its serial number stands for its content.
impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
        self.priority.hash(state);
        self.catalog.serial.hash(state);
    }
}

/// What a Subscription asks for.
#[derive(Clone, Debug, Default, Hash)]
pub struct Request {
    pub name: String,
    pub catalog: Key,
    pub package: String,
    /// If this is empty, every channel counts, and the default one comes first.
    pub channel: String,
    /// The bundle to install first. If this is empty, the best one is.
    pub starting_csv: String,
    /// The name of its installed CSV.
    pub installed: Option<String>,
    /// Keeps what is installed, whatever the catalog has.
    pub hold: bool,
    /// A range of versions. A blank one allows any.
    pub pin: String,
    /// Bundles that are passed over. What upgrades from one of them can follow the installed version.
    pub failed: Vec<String>,
}

impl Request {
    pub fn of(subscription: &Subscription, installed: Option<String>) -> Self {
        let spec = &subscription.spec;

        Self {
            name: subscription.metadata.name.clone(),
            catalog: spec.catalog(),
            package: spec.name.clone(),
            channel: field::text(&spec.channel).to_owned(),
            starting_csv: field::text(&spec.starting_csv).to_owned(),
            installed,
            hold: false,
            pin: field::text(&spec.version).to_owned(),
            failed: subscription.rejected_csvs().cloned().collect(),
        }
    }

    pub(crate) fn has_installed(&self, operator: &Installed) -> bool {
        self.installed.as_ref() == Some(&operator.name)
    }
}
