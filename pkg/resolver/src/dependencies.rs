//! Which installed operators depend on which. These questions need no catalog and no search.

use crate::{
    Budget, Exhausted, Installed, Work,
    predicate::{Dependency, Predicate, Tester},
};

impl Installed {
    /// This operator's dependencies, ready to be tested against others.
    pub fn dependencies(&self, budget: &Budget) -> Result<Dependencies, Exhausted> {
        let mut all = Vec::new();
        for property in self.facts().dependencies() {
            all.push(Dependency::read(property, budget)?);
        }

        Ok(Dependencies { owner: self.clone(), all, tester: Tester::new(budget) })
    }

    /// Whether `other` meets one of this operator's dependencies. Past the small budget, it is assumed to.
    pub fn needs(&self, other: &Self) -> bool {
        let answer = self.dependencies(&Budget::small()).and_then(|mut dependencies| dependencies.any_met_by(other));
        answer.unwrap_or(true)
    }

    /// The dependencies that none of `others` meets, each completing "requires an operator …".
    pub fn unmet(&self, others: &[Self]) -> Vec<String> {
        let unmet = self.dependencies(&Budget::full()).and_then(|mut dependencies| dependencies.unmet(others));
        unmet.unwrap_or_else(|exhausted| vec![format!("that cannot be named, as {exhausted}")])
    }
}

/// What one operator needs. Every test draws on the budget that this was made with.
pub struct Dependencies {
    owner: Installed,
    all: Vec<Dependency>,
    tester: Tester,
}

impl Dependencies {
    /// Whether `other` meets one of them. Another version of the same package never does.
    pub fn any_met_by(&mut self, other: &Installed) -> Result<bool, Exhausted> {
        if self.owner.package == other.package {
            return Ok(false);
        }

        for dependency in &self.all {
            if let Dependency::Valid(predicate) = dependency
                && self.tester.matches(predicate, other.facts())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Those that neither the operator itself nor one of `others` meets, each completing "requires an operator …".
    pub fn unmet(&mut self, others: &[Installed]) -> Result<Vec<String>, Exhausted> {
        let mut providers: Vec<&Installed> = others.iter().collect();
        providers.push(&self.owner);

        let mut unmet = Vec::new();
        for dependency in &self.all {
            match dependency {
                Dependency::Valid(predicate) => {
                    if !is_met(&mut self.tester, predicate, &providers)? {
                        unmet.push(predicate.to_string());
                    }
                }
                Dependency::Malformed(fault) => unmet.push(fault.clone()),
            }
        }
        Ok(unmet)
    }
}

fn is_met(tester: &mut Tester, predicate: &Predicate, providers: &[&Installed]) -> Result<bool, Exhausted> {
    for provider in providers {
        if tester.matches(predicate, provider.facts())? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Sorts operators into sets that dependencies link. The versions of one package are in one set.
///
/// If it is too costly to tell which are linked, they are all in one set, which is always safe.
pub fn linked_sets(operators: &[Installed]) -> Vec<Vec<&Installed>> {
    match Links::new(operators, Budget::small()).and_then(Links::into_sets) {
        Ok(sets) => sets,
        Err(_) => vec![operators.iter().collect()],
    }
}

/// Tells which operators are linked. They are known by their positions.
struct Links<'a> {
    operators: &'a [Installed],
    dependencies: Vec<Dependencies>,
    budget: Budget,
}

impl<'a> Links<'a> {
    fn new(operators: &'a [Installed], budget: Budget) -> Result<Self, Exhausted> {
        let dependencies = operators.iter().map(|operator| operator.dependencies(&budget)).collect::<Result<_, _>>()?;
        Ok(Self { operators, dependencies, budget })
    }

    fn into_sets(mut self) -> Result<Vec<Vec<&'a Installed>>, Exhausted> {
        let mut unsorted: Vec<usize> = (0..self.operators.len()).collect();

        let mut sets = Vec::new();
        while let Some(first) = unsorted.pop() {
            let members = self.take_set(first, &mut unsorted)?;
            sets.push(members.into_iter().map(|member| &self.operators[member]).collect());
        }
        Ok(sets)
    }

    /// Returns `first` and all that links lead to from there, and removes those from `unsorted`.
    fn take_set(&mut self, first: usize, unsorted: &mut Vec<usize>) -> Result<Vec<usize>, Exhausted> {
        let mut members = vec![first];

        let mut visited = 0;
        while let Some(&member) = members.get(visited) {
            for other in std::mem::take(unsorted) {
                if self.are_linked(member, other)? {
                    members.push(other);
                } else {
                    unsorted.push(other);
                }
            }
            visited += 1;
        }
        Ok(members)
    }

    fn are_linked(&mut self, one: usize, other: usize) -> Result<bool, Exhausted> {
        self.budget.spend(Work::Comparisons, 1)?;

        let package = &self.operators[one].package;
        if !package.is_empty() && *package == self.operators[other].package {
            return Ok(true);
        }
        Ok(self.needs(one, other)? || self.needs(other, one)?)
    }

    fn needs(&mut self, dependent: usize, provider: usize) -> Result<bool, Exhausted> {
        self.dependencies[dependent].any_met_by(&self.operators[provider])
    }
}
