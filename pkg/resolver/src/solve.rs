//! An ordered search over a SAT solver. The order decides what is installed, so it is ours and not the solver's.

use std::collections::VecDeque;

use batsat::{BasicSolver, Lit, SolverInterface, lbool};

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

struct Sat {
    solver: BasicSolver,
    candidates: Vec<Lit>,
    /// Each rule holds only while its guard is assumed.
    guards: Vec<Lit>,
}

impl Sat {
    fn new(count: usize, rules: &[Rule]) -> Self {
        let mut solver = BasicSolver::default();
        let mut fresh =
            |count: usize| -> Vec<Lit> { (0..count).map(|_| Lit::new(solver.new_var_default(), true)).collect() };
        let (candidates, guards) = (fresh(count), fresh(rules.len()));
        let mut clauses = Vec::new();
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
        for mut clause in clauses {
            solver.add_clause_reuse(&mut clause);
        }
        Self { solver, candidates, guards }
    }

    fn holds(&mut self, assumed: &[Lit]) -> bool {
        self.solver.solve_limited(assumed) == lbool::TRUE
    }

    /// Drops rules until each one left is needed for the conflict.
    fn minimal_core(&mut self) -> Vec<usize> {
        let blamed = self.solver.unsat_core().iter().map(|lit| lit.var()).collect::<Vec<_>>();
        let mut core: Vec<_> =
            (0..self.guards.len()).filter(|rule| blamed.contains(&self.guards[*rule].var())).collect();
        for position in (0..core.len()).rev() {
            let rule = core.remove(position);
            if self.holds(&core.iter().map(|rule| self.guards[*rule]).collect::<Vec<_>>()) {
                core.insert(position, rule);
            }
        }
        core
    }
}

/// The chosen candidates, each with the rule that chose it; or rules that cannot hold together.
///
/// Choices are made breadth-first. Each takes its first candidate that leaves the whole problem solvable.
pub fn solve(count: usize, rules: &[Rule]) -> Result<Vec<(usize, usize)>, Vec<usize>> {
    let mut sat = Sat::new(count, rules);
    let mut assumed = sat.guards.clone();
    if !sat.holds(&assumed) {
        return Err(sat.minimal_core());
    }
    let opened_by = |cause: Option<usize>| {
        rules.iter().enumerate().filter_map(move |(index, rule)| match rule {
            Rule::OneOf { when, among } if *when == cause => Some((index, among)),
            _ => None,
        })
    };
    let (mut open, mut chosen) = (VecDeque::from_iter(opened_by(None)), Vec::<(usize, usize)>::new());
    while let Some((rule, among)) = open.pop_front() {
        if chosen.iter().any(|(candidate, _)| among.contains(candidate)) {
            continue;
        }
        for candidate in among {
            assumed.push(sat.candidates[*candidate]);
            if sat.holds(&assumed) {
                chosen.push((*candidate, rule));
                open.extend(opened_by(Some(*candidate)));
                break;
            }
            assumed.pop();
        }
    }
    Ok(chosen)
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
            match solve(COUNT, &rules) {
                Ok(chosen) => {
                    let mut set = 0;
                    for (candidate, rule) in chosen {
                        let Rule::OneOf { among, .. } = &rules[rule] else { panic!("chosen by a limit") };
                        prop_assert!(!satisfies(set, &rules[rule]), "{candidate} was not needed");
                        prop_assert_eq!(among.iter().find(|it| solvable(set | 1 << *it, rules.iter())), Some(&candidate));
                        set |= 1 << candidate;
                    }
                    prop_assert!(rules.iter().all(|rule| satisfies(set, rule)));
                }
                Err(core) => {
                    prop_assert!(!solvable(0, core.iter().map(|rule| &rules[*rule])));
                    for dropped in &core {
                        prop_assert!(solvable(0, core.iter().filter(|rule| *rule != dropped).map(|rule| &rules[*rule])));
                    }
                }
            }
        }
    }
}
