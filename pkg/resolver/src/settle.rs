//! Resolves a namespace as far as it can be: Subscriptions that are in the way are set aside, and the others go on.

use std::collections::BTreeMap;

use crate::{Budget, Choice, Exhausted, Failure, Input, Request, resolve_within};

/// When a namespace is past its budget, each Subscription is tried with this part of a second budget.
const TRIAL_SHARE: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Settlement {
    pub choices: Vec<Choice>,
    /// Why each Subscription was set aside, by name.
    pub set_aside: BTreeMap<String, Failure>,
}

impl Input {
    /// Keeps a Subscription where it is. Returns false if that changes nothing.
    pub fn set_aside(&mut self, name: &str) -> bool {
        let Some(index) = self.requests.iter().position(|request| request.name == name && !request.hold) else {
            return false;
        };

        if self.requests[index].installed.is_some() {
            self.requests[index].hold = true;
        } else {
            self.requests.remove(index);
        }
        true
    }
}

/// Of the Subscriptions in a conflict, those that are not installed give way first.
fn yielding(input: &Input, failure: &Failure) -> Vec<String> {
    let is_involved = |request: &&Request| !request.hold && failure.requests.contains(&request.name);
    let mut involved: Vec<_> = input.requests.iter().filter(is_involved).collect();

    if involved.iter().any(|request| request.installed.is_none()) {
        involved.retain(|request| request.installed.is_none());
    }
    involved.into_iter().map(|request| request.name.clone()).collect()
}

/// Resolves again and again, until no conflict is left. All rounds share the budget.
fn set_aside_conflicts(mut input: Input, budget: &Budget) -> Result<Settlement, Exhausted> {
    let mut set_aside = BTreeMap::new();
    loop {
        let failure = match resolve_within(&input, budget) {
            Ok(choices) => return Ok(Settlement { choices, set_aside }),
            Err(failure) => failure,
        };
        budget.check()?;

        let yielding = yielding(&input, &failure);
        if yielding.is_empty() {
            for request in input.requests {
                set_aside.entry(request.name).or_insert_with(|| failure.for_one());
            }
            return Ok(Settlement { choices: Vec::new(), set_aside });
        }

        for name in yielding {
            input.set_aside(&name);
            set_aside.insert(name, failure.for_one());
        }
    }
}

/// Finds the Subscriptions that are too costly, by letting one after another move, the installed ones first.
fn set_aside_costly(input: &Input, spent: &Budget, failure: &Failure) -> Settlement {
    let mut movable: Vec<_> = input.requests.iter().filter(|request| !request.hold).collect();
    movable.sort_by_key(|request| (request.installed.is_none(), &request.name));

    let mut admitted = input.clone();
    for request in &movable {
        admitted.set_aside(&request.name);
    }

    let trials = spent.share(1);
    let mut best = Settlement::default();
    let mut costly = BTreeMap::new();
    for request in &movable {
        if movable.len() == 1 || trials.check().is_err() {
            costly.insert(request.name.clone(), failure.clone());
            continue;
        }

        let mut wider = admitted.clone();
        wider.requests.retain(|other| other.name != request.name);
        wider.requests.push(Request::clone(request));

        let budget = spent.share(TRIAL_SHARE);
        if let Ok(settlement) = set_aside_conflicts(wider.clone(), &budget) {
            best = settlement;
            admitted = wider;
        } else {
            costly.insert(request.name.clone(), failure.clone());
        }
        // The next round sees whether this was the last straw.
        let _ = trials.absorb(&budget);
    }

    best.set_aside.extend(costly);
    best
}

/// Does at most about twice the work of `budget`, which is exhausted afterwards if it was not enough.
pub fn settle(input: &Input, budget: &Budget) -> Settlement {
    match set_aside_conflicts(input.clone(), budget) {
        Ok(settlement) => settlement,
        Err(exhausted) => set_aside_costly(input, budget, &exhausted.into()),
    }
}
