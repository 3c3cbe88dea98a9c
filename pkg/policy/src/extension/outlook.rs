//! The bundles that are newer than an extension's, and what keeps it from the next of them.

use std::slice;

use olm_api::{
    ClusterExtension,
    extension::{BundleName, Reason, Waiting},
};
use olm_catalog::Bundle;
use olm_resolver::{Source, extension::Query};

use super::{
    choice::{self, StrandedBy},
    state::State,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    /// The newest bundle in the extension's channels that is above the installed one and is not rejected.
    pub available: Option<BundleName>,
    /// The upgrade that its pin, a rejection or a dependent rules out.
    pub ruled_out: Option<Waiting>,
}

/// The outlook in the catalog that the extension follows.
pub fn of(extension: &ClusterExtension, state: &State, source: &Source, stranded_by: StrandedBy) -> Outlook {
    let Some(installed_version) = state.installed_version() else {
        return Outlook::default();
    };
    let sources = slice::from_ref(source);
    let is_newer = |bundle: &Bundle| Some(bundle.precedence()) > state.installed_precedence();
    let may_run = |bundle: &Bundle| is_newer(bundle) && !state.rejects(extension, &bundle.name);

    let query = choice::query(extension, state, Some(&installed_version));
    let unpinned = Query { version: "", ..query };
    let anywhere = Query { installed: None, ..unpinned };

    let mut outlook = Outlook::default();
    if let Ok(newest) = anywhere.choose(sources, &may_run) {
        outlook.available = Some(choice::name_of(newest.bundle));
    }

    if let Ok(next) = query.choose(sources, &is_newer) {
        let setback = choice::objection(extension, state, next.bundle, stranded_by);
        outlook.ruled_out = setback.map(|setback| waiting(next.bundle, setback.reason, setback.message));
    } else if let Ok(next) = unpinned.choose(sources, &may_run) {
        let field = extension.source_field();
        let message = format!("{} is outside spec.source.{field}.version {:?}", next.bundle.name, query.version);
        outlook.ruled_out = Some(waiting(next.bundle, Reason::Pinned, message));
    }
    outlook
}

fn waiting(bundle: &Bundle, reason: Reason, message: String) -> Waiting {
    Waiting { bundle: choice::name_of(bundle), reason, message, summary: Vec::new() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::extension::samples::{catalog, extension, installed};

    /// The available version, and the one that is ruled out with its reason. `-` is none.
    fn shown(extension: &ClusterExtension, state: &State, stranded_by: StrandedBy) -> String {
        let outlook = of(extension, state, &catalog(&["1.0.0", "2.0.0", "3.0.0"], &[]), stranded_by);

        let available = outlook.available.map_or("-".into(), |bundle| bundle.version);
        let ruled_out = outlook.ruled_out.map_or("-".into(), |next| format!("{} {}", next.bundle.version, next.reason));
        format!("{available}, {ruled_out}")
    }

    #[test]
    fn a_newer_version_is_available_unless_it_is_rejected() {
        let cases = [
            (extension(json!({}), &[]), State::default(), "-, -"),
            (extension(json!({}), &[]), installed("3.0.0"), "-, -"),
            (extension(json!({}), &[]), installed("1.0.0"), "3.0.0, -"),
            (extension(json!({"version": "1.x"}), &[]), installed("1.0.0"), "3.0.0, 2.0.0 Pinned"),
            (extension(json!({}), &["3.0.0"]), installed("2.0.0"), "-, 3.0.0 VersionRejected"),
            (extension(json!({"version": "2.x"}), &["3.0.0"]), installed("2.0.0"), "-, -"),
            (extension(json!({"channels": ["other"]}), &[]), installed("1.0.0"), "-, -"),
        ];

        for (row, (extension, state, expected)) in cases.into_iter().enumerate() {
            assert_eq!(shown(&extension, &state, &|_| None), expected, "row {row}");
        }
    }

    #[test]
    fn an_upgrade_that_would_strand_a_dependent_is_ruled_out() {
        let shown = shown(&extension(json!({}), &[]), &installed("1.0.0"), &|_| Some("backup.v1".into()));

        assert_eq!(shown, "3.0.0, 2.0.0 NeededByDependent");
    }
}
