//! What every bundle that meets a dependency has, in terms that a catalog can look up.
//!
//! A clue only spares the packages that cannot match from being tested. The predicate still decides.

use std::collections::BTreeMap;

use olm_catalog::{Catalog, Package, Property};

use crate::{Budget, Exhausted, Work};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Clue {
    /// Any bundle may match.
    Unknown,
    Package(String),
    /// The bundle has this API or label.
    Provides(Property),
    /// This text is the type of one of the bundle's properties, or a string within its value.
    Mentions(String),
    All(Vec<Clue>),
    Any(Vec<Clue>),
}

enum Suspects<'a> {
    WholeCatalog,
    /// Sorted by name.
    Only(Vec<&'a Package>),
}

impl Clue {
    /// The packages that can hold a match, by name.
    pub(crate) fn packages<'a>(&self, catalog: &'a Catalog, budget: &Budget) -> Result<Vec<&'a Package>, Exhausted> {
        match self.suspects(catalog, budget)? {
            Suspects::WholeCatalog => Ok(catalog.packages.values().collect()),
            Suspects::Only(packages) => Ok(packages),
        }
    }

    fn suspects<'a>(&self, catalog: &'a Catalog, budget: &Budget) -> Result<Suspects<'a>, Exhausted> {
        let packages: Vec<_> = match self {
            Self::Unknown => return Ok(Suspects::WholeCatalog),
            Self::All(parts) => return fewest(parts, catalog, budget),
            Self::Any(parts) => return union(parts, catalog, budget),
            Self::Package(name) => Vec::from_iter(catalog.packages.get(name)),
            Self::Provides(wanted) => catalog.providers(wanted).collect(),
            Self::Mentions(text) => catalog.mentioning(text).collect(),
        };

        budget.spend(Work::Comparisons, 1 + packages.len())?;
        Ok(Suspects::Only(packages))
    }
}

fn fewest<'a>(parts: &[Clue], catalog: &'a Catalog, budget: &Budget) -> Result<Suspects<'a>, Exhausted> {
    let mut fewest: Option<Vec<&Package>> = None;

    for part in parts {
        if let Suspects::Only(packages) = part.suspects(catalog, budget)?
            && fewest.as_ref().is_none_or(|fewest| packages.len() < fewest.len())
        {
            fewest = Some(packages);
        }
    }
    Ok(fewest.map_or(Suspects::WholeCatalog, Suspects::Only))
}

fn union<'a>(parts: &[Clue], catalog: &'a Catalog, budget: &Budget) -> Result<Suspects<'a>, Exhausted> {
    let mut by_name = BTreeMap::new();

    for part in parts {
        match part.suspects(catalog, budget)? {
            Suspects::WholeCatalog => return Ok(Suspects::WholeCatalog),
            Suspects::Only(packages) => by_name.extend(packages.into_iter().map(|package| (&package.name, package))),
        }
    }
    Ok(Suspects::Only(by_name.into_values().collect()))
}
