//! Which bundles to install in a namespace, or why none will do. No I/O, and the same input gives the same answer.
//!
//! `problem` turns Subscriptions, installed operators and catalogs into rules; `solve` picks among them in order of
//! preference; `explain` words the rules that cannot hold together.

mod explain;
mod predicate;
mod problem;
mod solve;

use std::{collections::BTreeSet, sync::Arc};

pub use explain::Failure;
use olm_api::{Csv, Key, Subscription, labels};
use olm_catalog::{Bundle, Catalog, Property, Version, lenient_version, property};

/// A catalog that the namespace can see.
#[derive(Clone)]
pub struct Source {
    pub key: Key,
    pub priority: i64,
    pub catalog: Arc<Catalog>,
}

/// An operator that is in the namespace already.
#[derive(Clone, Debug)]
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
#[derive(Clone, Debug, Default)]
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
}

impl Request {
    pub fn of(subscription: &Subscription, installed: Option<String>) -> Self {
        let spec = &subscription.spec;
        let (name, package) = (subscription.metadata.name.clone(), spec.name.clone());
        let (channel, starting_csv) = (spec.channel.clone(), spec.starting_csv.clone());
        Self { name, catalog: spec.catalog(), package, channel, starting_csv, installed, hold: false }
    }
}

#[derive(Clone, Default)]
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

pub fn resolve(input: &Input) -> Result<Vec<Choice>, Failure> {
    let problem = problem::Problem::new(input);
    let rules: Vec<_> = problem.rules.iter().map(|(rule, _)| rule.clone()).collect();
    match solve::solve(problem.candidates.len(), &rules) {
        Ok(chosen) => Ok(chosen.into_iter().filter_map(|(candidate, rule)| problem.choice(candidate, rule)).collect()),
        Err(core) => Err(explain::explain(&problem, &core)),
    }
}

#[cfg(test)]
mod tests;
