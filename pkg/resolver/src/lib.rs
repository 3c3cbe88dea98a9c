//! Which bundles to install in a namespace, or why none will do. No I/O, and the same input gives the same answer.
//!
//! `problem` turns Subscriptions, installed operators and catalogs into rules; `solve` picks among them in order of
//! preference; `explain` words the rules that cannot hold together; `settle` sets aside the Subscriptions that
//! are in the way. A catalog can make each of these as costly as it likes, so they all draw on a `budget`.

mod budget;
mod cel_rule;
mod explain;
pub mod extension;
pub mod path;
mod predicate;
mod problem;
mod settle;
mod solve;

use std::{
    collections::BTreeSet,
    hash::{Hash, Hasher},
    sync::Arc,
};

use olm_api::{ClusterExtension, Csv, Key, Subscription, labels};
use olm_catalog::{Bundle, Catalog, Property, Version, lenient_version, property};

pub use budget::{Budget, Exhausted, Work};
pub use explain::{Failure, Reason};
use predicate::{Facts, Predicate, Tester};
pub use settle::{Settlement, settle};

/// A catalog that the namespace can see.
#[derive(Clone)]
pub struct Source {
    pub key: Key,
    pub priority: i64,
    pub catalog: Arc<Catalog>,
}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
        self.priority.hash(state);
        self.catalog.serial.hash(state);
    }
}

/// An operator that is in the namespace already.
#[derive(Clone, Debug, Hash)]
pub struct Installed {
    pub name: String,
    /// Empty if it is unknown, as for a CSV applied by hand.
    pub package: String,
    pub version: Option<Version>,
    pub properties: Vec<Property>,
}

impl Installed {
    /// `package` is that of the Subscription which installed the CSV, if any.
    pub fn of(csv: &Csv, package: Option<&str>) -> Self {
        let annotated = property::from_annotation(csv.metadata.annotation(labels::PROPERTIES));
        let mut properties = annotated.unwrap_or_else(|| property::of_spec(&csv.spec));
        let stated = property::values::<serde_json::Value>(&properties, property::PACKAGE).next();
        let stated = stated.and_then(|value| value["packageName"].as_str().map(String::from));
        properties.extend(package.filter(|_| stated.is_none()).map(|name| Property::package(name, &csv.spec.version)));
        let package = stated.or(package.map(String::from)).unwrap_or_default();
        Self { name: csv.metadata.name.clone(), package, version: lenient_version(&csv.spec.version), properties }
    }
}

/// A Subscription.
#[derive(Clone, Debug, Default, Hash)]
pub struct Request {
    pub name: String,
    pub catalog: Key,
    pub package: String,
    pub channel: String,
    pub starting_csv: String,
    /// The name of its installed CSV.
    pub installed: Option<String>,
    /// Keeps what is installed, whatever the catalog has.
    pub hold: bool,
    /// A range of versions, or nothing.
    pub pin: String,
    /// Versions that are passed over. What upgrades from one of them can follow the installed version.
    pub failed: Vec<String>,
}

impl Request {
    pub fn of(subscription: &Subscription, installed: Option<String>) -> Self {
        let spec = &subscription.spec;
        let (name, package) = (subscription.metadata.name.clone(), spec.name.clone());
        let (channel, starting_csv) = (spec.channel.clone(), spec.starting_csv.clone());
        Self {
            name,
            catalog: spec.catalog(),
            package,
            channel,
            starting_csv,
            installed,
            hold: false,
            pin: spec.version.clone(),
            failed: subscription.rejected().cloned().collect(),
        }
    }
}

#[derive(Clone, Default, Hash)]
pub struct Input {
    pub namespace: String,
    pub requests: Vec<Request>,
    pub installed: Vec<Installed>,
    pub sources: Vec<Source>,
    /// Bundles that must not be chosen, by name.
    pub excluded: BTreeSet<String>,
}

/// A bundle to install.
#[derive(Clone, Debug)]
pub struct Choice {
    pub bundle: Arc<Bundle>,
    pub catalog: Key,
    pub channel: String,
    /// The Subscription that it serves. A new dependency has none.
    pub request: Option<String>,
    /// The installed CSV that it takes over from.
    pub replaces: Option<String>,
}

impl Installed {
    /// A bundle as it would be once installed.
    pub fn from_bundle(bundle: &Bundle) -> Self {
        let Bundle { name, package, version, properties, .. } = bundle.clone();
        Self { name, package, version: Some(version), properties }
    }

    /// What a ClusterExtension has installed.
    pub fn of_bundle_status(extension: &ClusterExtension) -> Option<Self> {
        let install = extension.status.install.as_ref()?;
        let properties = property::from_annotation(&install.properties).unwrap_or_default();
        Some(Self {
            name: install.bundle.name.clone(),
            package: extension.package().into(),
            version: lenient_version(&install.bundle.version),
            properties,
        })
    }

    /// The same as a provider for a namespace, if it serves that one. What it needs itself is no concern there.
    pub fn of_extension(extension: &ClusterExtension, namespace: &str) -> Option<Self> {
        let watched = extension.watched();
        let serves = watched.is_empty() || watched.contains(&namespace) || extension.spec.namespace == namespace;
        Self::of_bundle_status(extension).filter(|_| serves).map(Self::without_needs)
    }

    pub fn without_needs(mut self) -> Self {
        self.properties.retain(|property| !predicate::is_dependency(property));
        self
    }

    pub fn has_dependencies(&self) -> bool {
        self.properties.iter().any(predicate::is_dependency)
    }

    fn facts(&self) -> Facts<'_> {
        Facts { package: &self.package, version: self.version.as_ref(), properties: &self.properties }
    }

    /// This operator's dependencies, ready to be tested against others.
    pub fn dependencies(&self, budget: &Budget) -> Result<Dependencies, Exhausted> {
        let mut predicates = Vec::new();
        for property in self.properties.iter().filter(|property| predicate::is_dependency(property)) {
            predicates.push(Predicate::read(property, budget)?);
        }

        Ok(Dependencies { owner: self.clone(), predicates, tester: Tester::new(budget) })
    }

    /// Whether `other` meets one of this operator's dependencies. Past the small budget, it is assumed to.
    pub fn needs(&self, other: &Self) -> bool {
        self.dependencies(&Budget::small()).and_then(|mut dependencies| dependencies.any_met_by(other)).unwrap_or(true)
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
    /// An error says what is wrong with a dependency, which nothing can then meet.
    predicates: Vec<Result<Predicate, String>>,
    tester: Tester,
}

impl Dependencies {
    /// Whether `other` meets one of them.
    pub fn any_met_by(&mut self, other: &Installed) -> Result<bool, Exhausted> {
        if self.owner.package == other.package {
            return Ok(false);
        }

        for predicate in self.predicates.iter().flatten() {
            if self.tester.matches(predicate, other.facts())? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Those that none of `others` meets, each completing "requires an operator …".
    pub fn unmet(&mut self, others: &[Installed]) -> Result<Vec<String>, Exhausted> {
        let mut unmet = Vec::new();
        for predicate in &self.predicates {
            match predicate {
                Ok(predicate) => {
                    let providers = others.iter().chain([&self.owner]).map(Installed::facts);
                    if !self.tester.matches_any(predicate, providers)? {
                        unmet.push(predicate.to_string());
                    }
                }
                Err(fault) => unmet.push(fault.clone()),
            }
        }
        Ok(unmet)
    }
}

/// Sorts operators into sets that dependencies link. The versions of one package are in one set.
///
/// If it is too costly to tell which are linked, they are all in one set, which is always safe.
pub fn linked_sets(all: &[Installed]) -> Vec<Vec<&Installed>> {
    linked_sets_within(all, &Budget::small()).unwrap_or_else(|_| vec![all.iter().collect()])
}

fn linked_sets_within<'a>(all: &'a [Installed], budget: &Budget) -> Result<Vec<Vec<&'a Installed>>, Exhausted> {
    let mut dependencies = all.iter().map(|operator| operator.dependencies(budget)).collect::<Result<Vec<_>, _>>()?;
    let mut are_linked = |one: usize, other: usize| {
        budget.spend(Work::Comparisons, 1)?;
        let is_same_package = !all[one].package.is_empty() && all[one].package == all[other].package;
        Ok(is_same_package
            || dependencies[one].any_met_by(&all[other])?
            || dependencies[other].any_met_by(&all[one])?)
    };

    let mut unsorted: Vec<usize> = (0..all.len()).collect();
    let mut sets = Vec::new();
    while let Some(first) = unsorted.pop() {
        let mut set = vec![first];
        let mut visited = 0;
        while let Some(member) = set.get(visited).copied() {
            for other in std::mem::take(&mut unsorted) {
                if are_linked(member, other)? { set.push(other) } else { unsorted.push(other) }
            }
            visited += 1;
        }
        sets.push(set.into_iter().map(|member| &all[member]).collect());
    }
    Ok(sets)
}

/// Resolves within the full budget.
pub fn resolve(input: &Input) -> Result<Vec<Choice>, Failure> {
    resolve_within(input, &Budget::full())
}

pub fn resolve_within(input: &Input, budget: &Budget) -> Result<Vec<Choice>, Failure> {
    budget.free_memory();
    let problem = problem::Problem::new(input, budget)?;
    let rules: Vec<_> = problem.rules.iter().map(|(rule, _)| rule.clone()).collect();

    match solve::solve(problem.candidates.len(), &rules, budget)? {
        solve::Answer::Chosen(chosen) => {
            Ok(chosen.into_iter().filter_map(|(candidate, rule)| problem.choice(candidate, rule)).collect())
        }
        solve::Answer::Conflict(core) => Err(explain::explain(&problem, &core)),
    }
}

#[cfg(test)]
mod tests;
