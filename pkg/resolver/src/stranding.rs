//! Keeps an upgrade from taking away what an operator outside the namespace needs.
//!
//! Operators of one namespace are upgraded together, so the solver can move both ends of a dependency at once. An
//! outsider is upgraded by another plan. It is therefore taken as it is, and the versions that it cannot use are ruled out.

use std::{collections::BTreeMap, fmt};

use crate::{
    Input, Installed, Outsider, Reliance, Request,
    problem::{Candidate, offers},
};

/// An upgrade that is not made.
#[derive(Clone, Debug)]
pub struct Stranding {
    pub bundle: String,
    /// The operator that could not use it.
    pub dependant: Outsider,
}

impl fmt::Display for Stranding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bundle, dependant } = self;

        write!(
            formatter,
            "{bundle} is held back, because {dependant} depends on this operator and cannot use that version; \
             upgrade or uninstall {} first",
            dependant.operator.name
        )
    }
}

/// Excludes each upgrade that would strand a dependant. Returns the best of them for each Subscription, by its name.
pub(crate) fn exclude(input: &mut Input) -> BTreeMap<String, Stranding> {
    let mut best = BTreeMap::new();
    let mut bundles = Vec::new();

    for request in input.requests.iter().filter(|request| !request.hold) {
        for stranding in of_request(input, request) {
            bundles.push(stranding.bundle.clone());
            best.entry(request.name.clone()).or_insert(stranding);
        }
    }

    input.excluded.extend(bundles);
    best
}

fn of_request(input: &Input, request: &Request) -> Vec<Stranding> {
    let Some(current) = input.installed.iter().find(|operator| request.has_installed(operator)) else {
        return Vec::new();
    };

    let mut reliances = Vec::new();
    for dependant in &input.dependants {
        if let Some(reliance) = Reliance::of(&dependant.operator, current) {
            reliances.push((dependant, reliance));
        }
    }
    if reliances.is_empty() {
        return Vec::new();
    }

    let mut strandings = Vec::new();
    for offer in offers::find(input, request, Some(current)).unwrap_or_default() {
        let Candidate::Listed { bundle, .. } = offer else { continue };
        let upgraded = Installed::from_bundle(bundle);

        for (dependant, reliance) in &mut reliances {
            if reliance.is_broken_by(&upgraded) {
                strandings.push(Stranding { bundle: bundle.name.clone(), dependant: dependant.clone() });
                break;
            }
        }
    }
    strandings
}
