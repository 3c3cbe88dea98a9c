//! Resolves a namespace as far as it can be: Subscriptions that are in the way are set aside, and the others go on.

use std::collections::BTreeMap;

use crate::{Budget, Choice, Exhausted, Failure, Input, Request, Stranding, resolve_within, stranding};

/// When a namespace is past its budget, each Subscription is tried with a second budget divided by this.
const TRIAL_DIVISOR: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Settlement {
    pub choices: Vec<Choice>,
    /// Why each Subscription was set aside, by name.
    pub set_aside: BTreeMap<String, Failure>,
    /// The upgrade that each Subscription is denied for the sake of an operator elsewhere, by name.
    pub held_back: BTreeMap<String, Stranding>,
}

/// Does at most about twice the work of `budget`, which is exhausted afterwards if it was not enough.
pub fn settle(input: &Input, budget: &Budget) -> Settlement {
    let mut input = input.clone();
    let held_back = stranding::exclude(&mut input);

    let settlement = match set_aside_conflicts(input.clone(), budget) {
        Ok(settlement) => settlement,
        Err(exhausted) => set_aside_costly(&input, budget, &exhausted.into()),
    };
    Settlement { held_back, ..settlement }
}

/// Resolves again and again, until no conflict is left. All rounds share the budget.
fn set_aside_conflicts(mut input: Input, budget: &Budget) -> Result<Settlement, Exhausted> {
    let mut set_aside = BTreeMap::new();

    loop {
        let failure = match resolve_within(&input, budget) {
            Ok(choices) => return Ok(Settlement { choices, set_aside, ..Settlement::default() }),
            Err(failure) => failure,
        };
        budget.check()?;

        let names = giving_way(&input, &failure);
        if names.is_empty() {
            // What is installed conflicts with itself, so no Subscription can move.
            for request in input.requests {
                set_aside.entry(request.name).or_insert_with(|| failure.without_requests());
            }
            return Ok(Settlement { set_aside, ..Settlement::default() });
        }

        for name in names {
            input.set_aside(&name);
            set_aside.insert(name, failure.without_requests());
        }
    }
}

/// The Subscriptions to set aside for a conflict. Those that are not installed give way first.
fn giving_way(input: &Input, failure: &Failure) -> Vec<String> {
    let mut involved = movable(input);
    involved.retain(|request| failure.requests.contains(&request.name));

    if involved.iter().any(|request| request.installed.is_none()) {
        involved.retain(|request| request.installed.is_none());
    }
    involved.into_iter().map(|request| request.name.clone()).collect()
}

fn movable(input: &Input) -> Vec<&Request> {
    input.requests.iter().filter(|request| !request.hold).collect()
}

/// Finds the Subscriptions that are too costly, by letting one after another move, the installed ones first.
fn set_aside_costly(input: &Input, spent_budget: &Budget, over_budget: &Failure) -> Settlement {
    let mut requests = movable(input);
    requests.sort_by_key(|request| (request.installed.is_none(), &request.name));

    // At first, no Subscription may move.
    let mut admitted = input.clone();
    for request in &requests {
        admitted.set_aside(&request.name);
    }

    let budget_for_all_trials = spent_budget.fresh_share(1);
    let is_only_suspect = requests.len() == 1;
    let mut settlement = Settlement::default();
    let mut too_costly = BTreeMap::new();

    for request in requests {
        if is_only_suspect || budget_for_all_trials.check().is_err() {
            too_costly.insert(request.name.clone(), over_budget.clone());
            continue;
        }

        let trial = with_request(&admitted, request);
        let trial_budget = spent_budget.fresh_share(TRIAL_DIVISOR);
        if let Ok(wider) = set_aside_conflicts(trial.clone(), &trial_budget) {
            settlement = wider;
            admitted = trial;
        } else {
            too_costly.insert(request.name.clone(), over_budget.clone());
        }

        // If this exhausts the budget, the check of the next round sees that.
        let _ = budget_for_all_trials.absorb(&trial_budget);
    }

    settlement.set_aside.extend(too_costly);
    settlement
}

/// A copy of the input in which a Subscription that was set aside may move again.
fn with_request(input: &Input, request: &Request) -> Input {
    let mut input = input.clone();

    input.requests.retain(|other| other.name != request.name);
    input.requests.push(request.clone());
    input
}
