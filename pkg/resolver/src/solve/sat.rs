//! Puts rules into a SAT solver's terms, and charges a budget for the solver's work.
//!
//! Each candidate is a variable, which is true if it is picked. Each rule has a variable too, its guard, and holds
//! only while that is assumed. This lets the solver say which rules are to blame, and try again without some of them.

use std::collections::HashSet;

use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};

use super::{CandidateId, Rule, RuleId};
use crate::{Budget, Exhausted, Work};

/// Deciding on a variable takes about as long as visiting this many literals.
const STEPS_PER_VARIABLE: usize = 16;

/// At least one of its literals must be true.
type Clause = Vec<Lit>;

pub(super) struct Sat {
    solver: Solver<Meter>,
    candidates: Vec<Lit>,
    guards: Vec<Lit>,
    /// All guards, and the candidates that have been picked.
    assumed: Vec<Lit>,
}

impl Sat {
    pub(super) fn new(candidate_count: usize, rules: &[Rule], budget: &Budget) -> Self {
        let meter = Meter { budget: budget.clone(), steps_per_pass: 0 };
        let mut solver = Solver::new(SolverOpts::default(), meter);
        let candidates = new_variables(&mut solver, candidate_count);
        let guards = new_variables(&mut solver, rules.len());
        let mut sat = Self { solver, candidates, assumed: guards.clone(), guards };

        let mut clauses = Vec::new();
        for (id, rule) in rules.iter().enumerate() {
            let guard = sat.guards[id];
            match rule {
                Rule::OneOf { when, among } => clauses.push(sat.one_of(guard, *when, among)),
                Rule::AtMostOne(group) => clauses.extend(sat.at_most_one(guard, group)),
            }
        }

        let literals: usize = clauses.iter().map(Vec::len).sum();
        let variables = sat.solver.num_vars() as usize;
        sat.solver.cb_mut().steps_per_pass = literals + STEPS_PER_VARIABLE * variables;

        for mut clause in clauses {
            sat.solver.add_clause_reuse(&mut clause);
        }
        sat
    }

    /// The rule is off, or `when` is not picked, or one of `among` is.
    fn one_of(&self, guard: Lit, when: Option<CandidateId>, among: &[CandidateId]) -> Clause {
        let mut clause = vec![!guard];

        if let Some(when) = when {
            clause.push(!self.candidates[when]);
        }
        clause.extend(among.iter().map(|candidate| self.candidates[*candidate]));
        clause
    }

    /// A clause for each pair would be too many. So `taken[i]` says that one of the first `i` members is picked.
    fn at_most_one(&mut self, guard: Lit, group: &[CandidateId]) -> Vec<Clause> {
        let taken = new_variables(&mut self.solver, group.len() + 1);

        let mut clauses = Vec::new();
        for (position, candidate) in group.iter().enumerate() {
            let member = self.candidates[*candidate];
            let taken_before = taken[position];
            let taken_after = taken[position + 1];

            // Picking a member takes the group's one place, and it stays taken.
            clauses.push(vec![!member, taken_after]);
            clauses.push(vec![!taken_before, taken_after]);
            // No member is picked once the place is taken.
            clauses.push(vec![!guard, !taken_before, !member]);
        }
        clauses
    }

    /// Whether all rules can hold, with the candidates that have been picked.
    pub(super) fn is_solvable(&mut self) -> Result<bool, Exhausted> {
        can_hold(&mut self.solver, &self.assumed)
    }

    /// Picks the first candidate with which the problem stays solvable.
    pub(super) fn pick_first_possible(&mut self, among: &[CandidateId]) -> Result<Option<CandidateId>, Exhausted> {
        for &candidate in among {
            self.assumed.push(self.candidates[candidate]);
            if self.is_solvable()? {
                return Ok(Some(candidate));
            }
            self.assumed.pop();
        }
        Ok(None)
    }

    /// Starts with the rules that the solver last blamed, and drops each that the conflict can do without.
    pub(super) fn minimal_conflict(&mut self) -> Result<Vec<RuleId>, Exhausted> {
        let blamed: HashSet<_> = self.solver.unsat_core().iter().map(|literal| literal.var()).collect();
        let mut conflict: Vec<RuleId> = (0..self.guards.len()).collect();
        conflict.retain(|rule| blamed.contains(&self.guards[*rule].var()));

        for position in (0..conflict.len()).rev() {
            let dropped = conflict.remove(position);
            let other_guards: Vec<_> = conflict.iter().map(|rule| self.guards[*rule]).collect();

            if can_hold(&mut self.solver, &other_guards)? {
                conflict.insert(position, dropped);
            }
        }
        Ok(conflict)
    }
}

fn new_variables(solver: &mut Solver<Meter>, count: usize) -> Vec<Lit> {
    (0..count).map(|_| Lit::new(solver.new_var_default(), true)).collect()
}

fn can_hold(solver: &mut Solver<Meter>, assumed: &[Lit]) -> Result<bool, Exhausted> {
    let answer = solver.solve_limited(assumed);

    // A solver that was stopped has no answer, which must not be taken for a no.
    solver.cb().budget.check()?;
    Ok(answer == lbool::TRUE)
}

/// Charges for the solver's work, and stops it when the budget is spent.
struct Meter {
    budget: Budget,
    /// The most that one pass through the problem can cost.
    steps_per_pass: usize,
}

// A charge that fails is remembered by the budget, which `stop` asks.
impl Callbacks for Meter {
    fn on_start(&mut self) {
        let _ = self.budget.spend(Work::Search, self.steps_per_pass);
    }

    /// The solver learns a clause at each dead end.
    fn on_new_clause(&mut self, clause: &[Lit], kind: ClauseKind) {
        if matches!(kind, ClauseKind::Learnt) {
            let _ = self.budget.spend(Work::Conflicts, 1);
            let _ = self.budget.spend(Work::Search, self.steps_per_pass);
            let _ = self.budget.spend(Work::Memory, size_of_val(clause));
        }
    }

    fn stop(&self) -> bool {
        self.budget.check().is_err()
    }
}
