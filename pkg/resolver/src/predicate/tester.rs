//! Tests bundles against predicates, and charges a budget for that.

use super::{Facts, Predicate};
use crate::{Budget, Exhausted, Work, cel_rule::Evaluator};

pub(crate) struct Tester {
    budget: Budget,
    evaluator: Evaluator,
}

impl Tester {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), evaluator: Evaluator::new(budget) }
    }

    pub(crate) fn matches(&mut self, predicate: &Predicate, bundle: Facts) -> Result<bool, Exhausted> {
        self.budget.spend(Work::Comparisons, 1 + extra_comparisons(predicate, bundle))?;

        match predicate {
            // Values are written in one canonical form, so equal text is an equal value.
            Predicate::Api { provided: wanted, .. } | Predicate::Label(wanted) => {
                Ok(bundle.properties.contains(wanted))
            }
            Predicate::Package { name, range } => {
                Ok(bundle.package == name && bundle.version.is_some_and(|version| range.contains(version)))
            }
            Predicate::Cel { rule, .. } => self.evaluator.holds(rule, bundle.properties),
            Predicate::All(parts) => self.matches_all(parts, bundle),
            Predicate::Any(parts) => self.matches_any(parts, bundle),
            Predicate::Not(parts) => Ok(!self.matches_any(parts, bundle)?),
        }
    }

    fn matches_all(&mut self, parts: &[Predicate], bundle: Facts) -> Result<bool, Exhausted> {
        for part in parts {
            if !self.matches(part, bundle)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn matches_any(&mut self, parts: &[Predicate], bundle: Facts) -> Result<bool, Exhausted> {
        for part in parts {
            if self.matches(part, bundle)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// What a test costs beyond one comparison. Its parts and its CEL rule charge for themselves.
fn extra_comparisons(predicate: &Predicate, bundle: Facts) -> usize {
    match predicate {
        Predicate::Api { provided: wanted, .. } | Predicate::Label(wanted) => {
            let weight = 1 + wanted.text.len() / 512;
            bundle.properties.len() * weight / 8
        }
        Predicate::Package { range, .. } => range.comparisons() / 4,
        Predicate::Cel { .. } | Predicate::All(_) | Predicate::Any(_) | Predicate::Not(_) => 0,
    }
}
