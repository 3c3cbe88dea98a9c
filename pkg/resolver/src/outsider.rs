//! Operators that run outside the namespace that is being resolved, and yet matter to it.

use std::{fmt, slice};

use crate::{Budget, Dependencies, Installed};

#[derive(Clone, Debug, Hash)]
pub struct Outsider {
    pub operator: Installed,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// It is a CSV of this namespace.
    Namespace(String),
    /// It is the ClusterExtension of this name.
    Extension(String),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(name) => write!(formatter, "in namespace {name}"),
            Self::Extension(name) => write!(formatter, "of ClusterExtension {name}"),
        }
    }
}

impl fmt::Display for Outsider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.operator.name, self.place)
    }
}

/// What one operator has from another, which the other's upgrades must not take away.
pub struct Reliance {
    dependencies: Dependencies,
    /// How many of the dependencies the provider's present version leaves to other operators.
    unmet_now: usize,
}

impl Reliance {
    /// `None` if the dependant needs nothing of the provider.
    ///
    /// Each has a small budget of its own. Any tenant can write a CSV, so one that is too costly holds nothing back.
    pub fn of(dependant: &Installed, provider: &Installed) -> Option<Self> {
        let mut dependencies = dependant.dependencies(&Budget::small()).ok()?;
        if !dependencies.any_met_by(provider).ok()? {
            return None;
        }

        let unmet_now = dependencies.unmet(slice::from_ref(provider)).ok()?.len();
        Some(Self { dependencies, unmet_now })
    }

    /// Whether the dependant would lose something that it needs if the provider moved to this version.
    pub fn is_broken_by(&mut self, provider: &Installed) -> bool {
        self.dependencies.unmet(slice::from_ref(provider)).is_ok_and(|unmet| unmet.len() > self.unmet_now)
    }
}
