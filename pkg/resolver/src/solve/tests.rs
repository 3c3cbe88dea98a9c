//! Compares the search with trying every set of a few candidates.

use proptest::{collection::vec, option, prelude::*, sample::subsequence, test_runner::RngSeed};

use super::*;

const CANDIDATES: usize = 7;

/// A set of candidates, with a bit for each.
#[derive(Clone, Copy, Default)]
struct Set(usize);

impl Set {
    fn has(self, candidate: CandidateId) -> bool {
        self.0 & (1 << candidate) != 0
    }

    fn with(self, candidate: CandidateId) -> Self {
        Self(self.0 | (1 << candidate))
    }

    fn satisfies(self, rule: &Rule) -> bool {
        let count = |group: &[CandidateId]| group.iter().filter(|candidate| self.has(**candidate)).count();

        match rule {
            Rule::OneOf { when: Some(when), .. } if !self.has(*when) => true,
            Rule::OneOf { among, .. } => count(among) >= 1,
            Rule::AtMostOne(group) => count(group) <= 1,
        }
    }

    /// Whether some set that includes this one satisfies all rules.
    fn can_be_completed(self, rules: &[Rule]) -> bool {
        let mut supersets = (0..1 << CANDIDATES).map(|others| Self(self.0 | others));
        supersets.any(|set| rules.iter().all(|rule| set.satisfies(rule)))
    }
}

fn any_rule() -> impl Strategy<Value = Rule> {
    let group = |least| subsequence(Vec::from_iter(0..CANDIDATES), least..4).prop_shuffle();
    let when = option::weighted(0.6, 0..CANDIDATES);

    prop_oneof![
        (when, group(0)).prop_map(|(when, among)| Rule::OneOf { when, among }),
        group(2).prop_map(Rule::AtMostOne),
    ]
}

fn assert_picks_are_needed_and_preferred(rules: &[Rule], picks: &[Pick]) {
    let mut picked = Set::default();

    for &Pick { candidate, rule } in picks {
        let rule = &rules[rule];
        let Rule::OneOf { among, .. } = rule else { panic!("{candidate} was picked for {rule:?}") };
        assert!(!picked.satisfies(rule), "{candidate} was not needed");

        let first_possible = among.iter().copied().find(|option| picked.with(*option).can_be_completed(rules));
        assert_eq!(first_possible, Some(candidate));
        picked = picked.with(candidate);
    }

    assert!(rules.iter().all(|rule| picked.satisfies(rule)));
}

fn assert_conflict_is_minimal(rules: &[Rule], conflict: &[RuleId]) {
    let conflict: Vec<Rule> = conflict.iter().map(|rule| rules[*rule].clone()).collect();
    assert!(!Set::default().can_be_completed(&conflict));

    for position in 0..conflict.len() {
        let mut others = conflict.clone();
        let dropped = others.remove(position);
        assert!(Set::default().can_be_completed(&others), "{dropped:?} is no part of the conflict");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn agrees_with_brute_force(rules in vec(any_rule(), 0..12)) {
        match solve(CANDIDATES, &rules, &Budget::full()).unwrap() {
            Answer::Picked(picks) => assert_picks_are_needed_and_preferred(&rules, &picks),
            Answer::Conflict(conflict) => assert_conflict_is_minimal(&rules, &conflict),
        }
    }
}
