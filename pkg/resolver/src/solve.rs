//! An ordered search over a SAT solver. The order decides what is installed, so it is ours and not the solver's.
//!
//! The solver is only ever asked whether the rules can still hold, given what has been picked so far.

mod sat;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

use crate::{Budget, Exhausted};
use sat::Sat;

/// The position of a candidate in its problem.
pub(crate) type CandidateId = usize;
/// The position of a rule in its problem.
pub(crate) type RuleId = usize;

#[derive(Clone, Debug)]
pub(crate) enum Rule {
    /// One of `among` must be picked, and earlier ones are preferred. With `when`, this holds only if that is picked.
    OneOf {
        when: Option<CandidateId>,
        among: Vec<CandidateId>,
    },
    AtMostOne(Vec<CandidateId>),
}

pub(crate) enum Answer {
    Picked(Vec<Pick>),
    /// Rules that cannot hold together, though they could without any one of them.
    Conflict(Vec<RuleId>),
}

/// A candidate, and the rule for which it was picked.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub candidate: CandidateId,
    pub rule: RuleId,
}

/// A [`Rule::OneOf`] for which a candidate has to be picked.
struct Demand<'a> {
    rule: RuleId,
    among: &'a [CandidateId],
}

/// Meets demands breadth-first. Each takes its first candidate that leaves the whole problem solvable.
pub(crate) fn solve(candidate_count: usize, rules: &[Rule], budget: &Budget) -> Result<Answer, Exhausted> {
    let mut sat = Sat::new(candidate_count, rules, budget);
    if !sat.is_solvable()? {
        return sat.minimal_conflict().map(Answer::Conflict);
    }

    let mut open = VecDeque::new();
    let mut opened_by = HashMap::<CandidateId, Vec<Demand>>::new();
    for (id, rule) in rules.iter().enumerate() {
        let Rule::OneOf { when, among } = rule else { continue };
        let demand = Demand { rule: id, among };

        match when {
            None => open.push_back(demand),
            Some(candidate) => opened_by.entry(*candidate).or_default().push(demand),
        }
    }

    let mut is_picked = vec![false; candidate_count];
    let mut picks = Vec::new();
    while let Some(demand) = open.pop_front() {
        let is_met = demand.among.iter().any(|candidate| is_picked[*candidate]);
        if is_met {
            continue;
        }

        if let Some(candidate) = sat.pick_first_possible(demand.among)? {
            is_picked[candidate] = true;
            picks.push(Pick { candidate, rule: demand.rule });
            open.extend(opened_by.remove(&candidate).unwrap_or_default());
        }
    }
    Ok(Answer::Picked(picks))
}
