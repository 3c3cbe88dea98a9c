//! The operators that run beside an extension, and which of them depend on it.

use std::{cell::RefCell, sync::Arc};

use olm_api::{ClusterExtension, csv::Phase, labels};
use olm_catalog::{Bundle, lenient_version, property};
use olm_policy::extension::state::State;
use olm_resolver::{Installed, Reliance};

use super::Context;

/// An operator of another package, installed through either API.
pub(super) struct Neighbour {
    pub operator: Installed,
    /// Whether it is an extension that the daemon made, to meet another's dependency.
    pub is_generated: bool,
}

pub(super) fn neighbours(context: &Context, extension: &ClusterExtension) -> Vec<Neighbour> {
    let mut neighbours = Vec::new();

    for other in context.extensions.all() {
        if other.metadata.name != extension.metadata.name
            && !other.metadata.is_deleting()
            && let Some(operator) = Installed::of_bundle_status(&other)
        {
            neighbours.push(Neighbour { operator, is_generated: is_generated(&other) });
        }
    }

    for csv in context.csvs.all() {
        if csv.status.phase == Some(Phase::Succeeded) && !csv.is_copy() {
            neighbours.push(Neighbour { operator: Installed::of(&csv, None), is_generated: false });
        }
    }

    neighbours.retain(|neighbour| neighbour.operator.package != extension.package());
    neighbours
}

pub(super) fn is_generated(extension: &ClusterExtension) -> bool {
    extension.metadata.annotations.contains_key(labels::GENERATED_BY)
}

/// The extension for whose sake this one was made, or had its pin raised.
pub(super) fn requester(context: &Context, extension: &ClusterExtension) -> Option<Arc<ClusterExtension>> {
    context.extensions.find("", extension.metadata.annotation(labels::GENERATED_BY))
}

/// The operators that have something that they need from an extension's installed bundle.
#[derive(Default)]
pub(super) struct Dependents(RefCell<Vec<Dependent>>);

impl Dependents {
    pub fn of(context: &Context, extension: &ClusterExtension, state: &State) -> Self {
        let Some(installed) = &state.installed else {
            return Self::default();
        };
        let provider = Installed {
            name: installed.name.clone(),
            package: extension.package().into(),
            version: lenient_version(&installed.version),
            properties: property::from_annotation(&installed.properties).unwrap_or_default(),
        };

        let requester = requester(context, extension);
        let mut dependents = Vec::new();

        for Neighbour { operator, .. } in neighbours(context, extension) {
            // A pin that a dependent raised is followed, though that dependent's installed version may want the old one.
            let is_requester = requester.as_ref().is_some_and(|requester| requester.package() == operator.package);

            if !is_requester && let Some(reliance) = Reliance::of(&operator, &provider) {
                dependents.push(Dependent { name: operator.name, reliance });
            }
        }
        Self(RefCell::new(dependents))
    }

    /// Names an operator that would no longer have what it needs if the extension moved to this bundle.
    pub fn stranded_by(&self, bundle: &Bundle) -> Option<String> {
        let provider = Installed::from_bundle(bundle);

        for dependent in self.0.borrow_mut().iter_mut() {
            if dependent.reliance.is_broken_by(&provider) {
                return Some(dependent.name.clone());
            }
        }
        None
    }
}

struct Dependent {
    name: String,
    reliance: Reliance,
}
