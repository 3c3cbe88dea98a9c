//! Whether an extension must wait for a catalog whose content is not known.
//!
//! Such a catalog might have the package, and might outrank the others. An extension waits only if going on could take
//! its bundle from the wrong catalog. One that merely stays with the catalog that it follows never does that.

use std::cmp::Ordering;

use olm_api::extension::{Reason, SourceType};
use olm_resolver::{Source, extension::Offer};

use super::{attempt::Setback, state::State};

/// The catalogs that an extension selects.
#[derive(Default)]
pub struct Selected {
    pub sources: Vec<Source>,
    pub unread: Vec<Unread>,
    /// Why a chart's repository cannot be read. What was known of it before is among the sources.
    pub outage: Option<Setback>,
}

/// A catalog of which it is not known what it offers.
#[derive(Debug, PartialEq)]
pub struct Unread {
    pub name: String,
    pub source_type: SourceType,
    pub priority: i64,
    /// `None` while its first reading is under way.
    pub failure: Option<String>,
}

impl Unread {
    /// Says that its first reading is under way.
    pub fn describe_reading(&self) -> String {
        let noun = if self.source_type == SourceType::Chart { "repository" } else { "catalog" };

        format!("{noun} {:?} is being read", self.name)
    }

    /// `None` for a catalog that only needs time.
    pub fn setback(&self) -> Option<Setback> {
        let failure = self.failure.as_ref()?;
        let message = format!(
            "catalog {:?} is not being served: {failure:.2000}; mend it, or leave it out with spec.source.catalog.selector",
            self.name
        );

        Some(Setback::new(Reason::CatalogUnavailable, message))
    }
}

impl Selected {
    /// Adds a catalog that has been read. If it left the package out for a fault, it is as good as unread.
    pub fn add(&mut self, source: Source, package: &str) {
        if !source.catalog.packages.contains_key(package)
            && let Some(fault) = source.catalog.why_left_out(package)
        {
            let failure = Some(format!("its package {package:?} is left out: {fault}"));
            let name = source.key.name.clone();
            self.unread.push(Unread { name, source_type: SourceType::Catalog, priority: source.priority, failure });
        }
        self.sources.push(source);
    }

    /// The catalog to wait for, given what the others offer. The one that the extension follows is named first.
    pub fn needed(&self, state: &State, offer: Option<Offer>) -> Option<&Unread> {
        let is_followed = |unread: &Unread| state.catalog.as_ref() == Some(&unread.name);
        let needed = self.unread.iter().filter(|unread| match offer {
            Some(offer) => may_outrank(unread, offer, state),
            None => is_followed(unread) || unread.failure.is_none() || !self.has_followed_catalog(state),
        });

        needed.max_by_key(|unread| (is_followed(unread), unread.failure.is_none(), unread.priority))
    }

    /// The catalog to wait for before a dependency is taken from `catalog`.
    pub fn needed_for_dependency(&self, catalog: &str) -> Option<&Unread> {
        let chosen = self.source(catalog)?;

        self.unread.iter().find(|unread| unread.priority > chosen.priority && self.source(&unread.name).is_none())
    }

    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.key.name == name)
    }

    fn has_followed_catalog(&self, state: &State) -> bool {
        let Some(followed) = &state.catalog else {
            return false;
        };

        self.source(followed).is_some() && !self.unread.iter().any(|unread| unread.name == *followed)
    }
}

fn may_outrank(unread: &Unread, offer: Offer, state: &State) -> bool {
    let is_loading = unread.failure.is_none();
    let stays_with_its_catalog = state.catalog.as_ref() == Some(&offer.source.key.name);
    if stays_with_its_catalog && !is_loading {
        return false;
    }

    // A supported bundle of any catalog comes before a deprecated one.
    if offer.bundle.deprecation.is_some() {
        return true;
    }

    // A state of an earlier release does not say which catalog it follows.
    let may_be_followed = match &state.catalog {
        Some(followed) => *followed == unread.name,
        None => !state.is_empty(),
    };

    match unread.priority.cmp(&offer.source.priority) {
        Ordering::Greater => true,
        // A tie is an error and never another choice, so it is only worth a moment's wait to find one.
        Ordering::Equal => may_be_followed || (is_loading && !stays_with_its_catalog),
        Ordering::Less => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::extension::samples::{catalog, installed};

    const FAILED: Option<&str> = Some("no such image");
    const LOADING: Option<&str> = None;

    /// The readable catalog is `catalog`, with priority 0. The other is `other`.
    fn beside(source: Source, priority: i64, failure: Option<&str>) -> Selected {
        let unread = Unread {
            name: "other".into(),
            source_type: SourceType::Catalog,
            priority,
            failure: failure.map(String::from),
        };

        Selected { sources: vec![source], unread: vec![unread], outage: None }
    }

    fn following(catalog: &str) -> State {
        State { catalog: Some(catalog.into()), ..installed("1.0.0") }
    }

    fn offer(selected: &Selected) -> Offer<'_> {
        let source = &selected.sources[0];

        Offer { source, bundle: &source.catalog.packages["demo"].bundles[0] }
    }

    #[test]
    fn an_offer_waits_only_for_a_catalog_that_could_change_the_choice() {
        let cases = [
            ("a first install, below", State::default(), -1, FAILED, false),
            ("a first install, level", State::default(), 0, FAILED, false),
            ("a first install, above", State::default(), 1, FAILED, true),
            ("a first install, level and loading", State::default(), 0, LOADING, true),
            ("a first install, below and loading", State::default(), -1, LOADING, false),
            ("it follows the readable one", following("catalog"), 1, FAILED, false),
            ("it follows the readable one, and a higher is loading", following("catalog"), 1, LOADING, true),
            ("it follows the readable one, and a level is loading", following("catalog"), 0, LOADING, false),
            ("it follows the unread one, above", following("other"), 1, FAILED, true),
            ("it follows the unread one, level", following("other"), 0, FAILED, true),
            ("it follows the unread one, below", following("other"), -1, FAILED, false),
            ("it is not known which it follows", installed("1.0.0"), 0, FAILED, true),
        ];

        for (case, state, priority, failure, waits) in cases {
            let selected = beside(catalog(&["1.0.0"], &[]), priority, failure);

            assert_eq!(selected.needed(&state, Some(offer(&selected))).is_some(), waits, "{case}");
        }
    }

    #[test]
    fn a_deprecated_offer_waits_even_for_a_lower_catalog() {
        let notice = json!({"reference": {"schema": "olm.bundle", "name": "1.0.0"}, "message": "too old"});
        let deprecations = json!({"schema": "olm.deprecations", "package": "demo", "entries": [notice]});
        let selected = beside(catalog(&["1.0.0"], &[deprecations]), -1, FAILED);

        assert!(selected.needed(&State::default(), Some(offer(&selected))).is_some());
    }

    #[test]
    fn the_lack_of_an_offer_is_not_blamed_on_a_catalog_that_the_extension_does_not_use() {
        let selected = beside(catalog(&["1.0.0"], &[]), 0, FAILED);

        assert!(selected.needed(&State::default(), None).is_some());
        assert!(selected.needed(&following("other"), None).is_some());
        assert!(selected.needed(&following("catalog"), None).is_none());
    }

    #[test]
    fn a_catalog_whose_package_is_faulty_counts_as_unread() {
        let dangling = olm_catalog::Entry { name: "missing".into(), ..Default::default() };
        let faulty = catalog(&["1.0.0"], &[olm_catalog::fbc::channel("demo", "fast", &[dangling])]);
        let mut selected = Selected::default();

        selected.add(faulty, "demo");

        let setback = selected.needed(&following("catalog"), None).unwrap().setback().unwrap();
        assert!(setback.message.contains(r#"its package "demo" is left out"#), "{setback}");
    }

    #[test]
    fn a_dependency_waits_only_for_a_higher_catalog() {
        for (priority, waits) in [(0, false), (1, true)] {
            let selected = beside(catalog(&["1.0.0"], &[]), priority, FAILED);

            assert_eq!(selected.needed_for_dependency("catalog").is_some(), waits, "{priority}");
        }
    }
}
