//! An ordered search over a SAT solver. The order decides what is installed, so it is ours and not the solver's.

use std::collections::{HashMap, HashSet, VecDeque};

use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};

use crate::budget::{Budget, Exhausted, Work};

/// Deciding on a variable takes about as long as visiting this many literals.
const STEPS_PER_VARIABLE: usize = 16;

/// Candidates are numbers.
#[derive(Clone, Debug)]
pub enum Rule {
    /// One of `among`, the first preferred; only if `when` is chosen, where that is given.
    OneOf {
        when: Option<usize>,
        among: Vec<usize>,
    },
    AtMostOne(Vec<usize>),
}

pub enum Answer {
    /// The chosen candidates, each with the rule that chose it.
    Chosen(Vec<(usize, usize)>),
    /// Rules that cannot hold together.
    Conflict(Vec<usize>),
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

struct Sat {
    solver: Solver<Meter>,
    candidates: Vec<Lit>,
    /// Each rule holds only while its guard is assumed.
    guards: Vec<Lit>,
}

impl Sat {
    fn new(count: usize, rules: &[Rule], budget: &Budget) -> Self {
        let mut solver = Solver::new(SolverOpts::default(), Meter { budget: budget.clone(), steps_per_pass: 0 });
        let mut fresh =
            |count: usize| -> Vec<Lit> { (0..count).map(|_| Lit::new(solver.new_var_default(), true)).collect() };
        let (candidates, guards) = (fresh(count), fresh(rules.len()));
        let mut clauses: Vec<Vec<Lit>> = Vec::new();
        for (rule, guard) in rules.iter().zip(&guards) {
            match rule {
                Rule::OneOf { when, among } => {
                    let unless = [!*guard].into_iter().chain(when.map(|when| !candidates[when]));
                    clauses.push(unless.chain(among.iter().map(|candidate| candidates[*candidate])).collect());
                }
                // Linear in size: `taken[i]` says that one of the first i is chosen.
                Rule::AtMostOne(group) => {
                    for (pair, member) in fresh(group.len() + 1).windows(2).zip(group) {
                        let (before, after, member) = (pair[0], pair[1], candidates[*member]);
                        clauses.extend([vec![!member, after], vec![!before, after], vec![!*guard, !before, !member]]);
                    }
                }
            }
        }

        let literals: usize = clauses.iter().map(Vec::len).sum();
        solver.cb_mut().steps_per_pass = literals + STEPS_PER_VARIABLE * solver.num_vars() as usize;
        for mut clause in clauses {
            solver.add_clause_reuse(&mut clause);
        }
        Self { solver, candidates, guards }
    }

    fn holds(&mut self, assumed: &[Lit]) -> Result<bool, Exhausted> {
        let answer = self.solver.solve_limited(assumed);

        self.solver.cb().budget.check()?;
        Ok(answer == lbool::TRUE)
    }

    /// Drops rules until each one left is needed for the conflict.
    fn minimal_core(&mut self) -> Result<Vec<usize>, Exhausted> {
        let blamed: HashSet<_> = self.solver.unsat_core().iter().map(|literal| literal.var()).collect();
        let mut core: Vec<_> =
            (0..self.guards.len()).filter(|rule| blamed.contains(&self.guards[*rule].var())).collect();

        for position in (0..core.len()).rev() {
            let dropped = core.remove(position);
            let others: Vec<_> = core.iter().map(|rule| self.guards[*rule]).collect();
            if self.holds(&others)? {
                core.insert(position, dropped);
            }
        }
        Ok(core)
    }
}

/// Choices are made breadth-first. Each takes its first candidate that leaves the whole problem solvable.
pub fn solve(count: usize, rules: &[Rule], budget: &Budget) -> Result<Answer, Exhausted> {
    let mut sat = Sat::new(count, rules, budget);
    let mut assumed = sat.guards.clone();
    if !sat.holds(&assumed)? {
        return sat.minimal_core().map(Answer::Conflict);
    }

    // The rules that choosing a candidate opens; under `None`, those that are open from the start.
    let mut opened_by = HashMap::<Option<usize>, Vec<(usize, &[usize])>>::new();
    for (number, rule) in rules.iter().enumerate() {
        if let Rule::OneOf { when, among } = rule {
            opened_by.entry(*when).or_default().push((number, among));
        }
    }

    let mut open = VecDeque::from(opened_by.remove(&None).unwrap_or_default());
    let mut is_chosen = vec![false; count];
    let mut chosen = Vec::new();
    while let Some((rule, among)) = open.pop_front() {
        if among.iter().any(|candidate| is_chosen[*candidate]) {
            continue;
        }

        for &candidate in among {
            assumed.push(sat.candidates[candidate]);
            if sat.holds(&assumed)? {
                is_chosen[candidate] = true;
                chosen.push((candidate, rule));
                open.extend(opened_by.remove(&Some(candidate)).unwrap_or_default());
                break;
            }
            assumed.pop();
        }
    }
    Ok(Answer::Chosen(chosen))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, option, prelude::*, sample::subsequence, test_runner::RngSeed};

    const COUNT: usize = 7;

    fn rule() -> impl Strategy<Value = Rule> {
        let group = |least| subsequence((0..COUNT).collect::<Vec<_>>(), least..4).prop_shuffle();
        prop_oneof![
            (option::weighted(0.6, 0..COUNT), group(0)).prop_map(|(when, among)| Rule::OneOf { when, among }),
            group(2).prop_map(Rule::AtMostOne),
        ]
    }

    fn satisfies(set: usize, rule: &Rule) -> bool {
        let has = |candidate: &usize| set >> candidate & 1 == 1;
        match rule {
            Rule::OneOf { when, among } => when.is_some_and(|when| !has(&when)) || among.iter().any(has),
            Rule::AtMostOne(group) => group.iter().filter(|it| has(it)).count() <= 1,
        }
    }

    /// By trying every set, whether one that includes `forced` satisfies all rules.
    fn solvable<'a>(forced: usize, rules: impl Iterator<Item = &'a Rule> + Clone) -> bool {
        (0..1 << COUNT).any(|set| set & forced == forced && rules.clone().all(|rule| satisfies(set, rule)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]
        #[test]
        fn agrees_with_brute_force(rules in vec(rule(), 0..12)) {
            match solve(COUNT, &rules, &Budget::full()).unwrap() {
                Answer::Chosen(chosen) => {
                    let mut set = 0;
                    for (candidate, rule) in chosen {
                        let Rule::OneOf { among, .. } = &rules[rule] else { panic!("chosen by a limit") };
                        prop_assert!(!satisfies(set, &rules[rule]), "{candidate} was not needed");
                        prop_assert_eq!(among.iter().find(|it| solvable(set | 1 << *it, rules.iter())), Some(&candidate));
                        set |= 1 << candidate;
                    }
                    prop_assert!(rules.iter().all(|rule| satisfies(set, rule)));
                }
                Answer::Conflict(core) => {
                    prop_assert!(!solvable(0, core.iter().map(|rule| &rules[*rule])));
                    for dropped in &core {
                        prop_assert!(solvable(0, core.iter().filter(|rule| *rule != dropped).map(|rule| &rules[*rule])));
                    }
                }
            }
        }
    }
}
