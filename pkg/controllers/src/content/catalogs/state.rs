//! What is known of one catalog's content.

use jiff::Timestamp;
use olm_api::{CatalogSource, Meta};
use olm_registry::{Error, Loaded};

/// How many of a catalog's problems a status names.
const PROBLEMS_SHOWN: usize = 3;

/// The outcome of a catalog's latest reading. With neither content nor a failure, the first is still under way.
#[derive(Clone, Default)]
pub struct State {
    /// The content. If there is also a failure, this is the last good copy.
    pub loaded: Option<Loaded>,
    pub failure: Option<Error>,
    /// When the content was last read from its origin.
    pub read_at: Option<Timestamp>,
    /// Whether the catalog controller should run a pod of the catalog's image.
    pub wants_pod: bool,
    /// Whether the content took a login to get, so that not everyone may be given it.
    pub needs_login: bool,
    /// The UID of the pod that the content came from.
    pub pod: Option<String>,
    /// The ConfigMap that was last read.
    pub config_map: Option<Meta>,
    /// Whether this process knew the catalog with another spec, so that its stored status is out of date.
    pub respecified: bool,
}

impl State {
    pub fn is_loading(&self) -> bool {
        self.loaded.is_none() && self.failure.is_none()
    }

    /// Whether the pods of this state's catalog are for the daemon alone. A pod is given the catalog's secrets, and
    /// nothing tells whether it used them.
    pub fn hides_pods_of(&self, source: &CatalogSource) -> bool {
        self.needs_login || !source.spec.secrets.is_empty()
    }

    pub fn digest(&self) -> Option<&str> {
        self.loaded.as_ref().map(|loaded| loaded.digest.as_str())
    }
}

/// Says which parts of a catalog could not be used, if there are any.
pub fn left_out(loaded: &Loaded) -> Option<String> {
    let problems = &loaded.catalog.problems;
    if problems.is_empty() {
        return None;
    }

    let shown: Vec<_> =
        problems.iter().take(PROBLEMS_SHOWN).map(|problem| format!("{:.500}", problem.to_string())).collect();
    let parts = match problems.len() {
        1 => "1 part of the catalog is".to_owned(),
        count => format!("{count} parts of the catalog are"),
    };
    Some(format!("{parts} left out: {}", shown.join("; ")))
}
