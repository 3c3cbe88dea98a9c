//! An operator that a namespace could hold: one that is installed, one that serves it, or a bundle that a catalog lists.

use std::sync::Arc;

use olm_api::Key;
use olm_catalog::{Bundle, Channel, Property};

use crate::{Input, Installed, Outsider, Source, predicate::Facts};

#[derive(Clone, Copy)]
pub(crate) enum Candidate<'a> {
    Installed(&'a Installed),
    Serving(&'a Outsider),
    Listed { source: &'a Source, channel: &'a str, bundle: &'a Arc<Bundle> },
}

/// What tells one candidate from another. The channel does not.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Identity<'a> {
    catalog: Option<&'a Key>,
    package: Option<&'a str>,
    name: &'a str,
}

impl<'a> Candidate<'a> {
    /// A bundle of a catalog, unless the catalog or the input bars it from being chosen.
    pub(super) fn listed(
        input: &Input,
        source: &'a Source,
        channel: &'a Channel,
        bundle: &'a Arc<Bundle>,
    ) -> Option<Self> {
        if bundle.is_withdrawn() || !source.can_install(bundle) || input.excluded.contains(&bundle.name) {
            return None;
        }
        Some(Self::Listed { source, channel: &channel.name, bundle })
    }

    pub(super) fn identity(self) -> Identity<'a> {
        let name = match self {
            Self::Installed(operator) => &operator.name,
            Self::Serving(provider) => &provider.operator.name,
            Self::Listed { bundle, .. } => &bundle.name,
        };
        Identity { catalog: self.catalog(), package: self.package(), name }
    }

    pub(super) fn catalog(self) -> Option<&'a Key> {
        match self {
            Self::Installed(_) | Self::Serving(_) => None,
            Self::Listed { source, .. } => Some(&source.key),
        }
    }

    /// `None` if it is unknown, as for a CSV applied by hand.
    pub(super) fn package(self) -> Option<&'a str> {
        match self.facts().package {
            "" => None,
            package => Some(package),
        }
    }

    /// An outsider has none here, as its needs are met where it runs.
    pub(super) fn dependencies(self) -> impl Iterator<Item = &'a Property> {
        let is_outsider = matches!(self, Self::Serving(_));
        let facts = if is_outsider { None } else { Some(self.facts()) };

        facts.into_iter().flat_map(Facts::dependencies)
    }

    pub(super) fn facts(self) -> Facts<'a> {
        match self {
            Self::Installed(operator) => operator.facts(),
            Self::Serving(provider) => provider.operator.facts(),
            Self::Listed { bundle, .. } => {
                Facts { package: &bundle.package, version: Some(&bundle.version), properties: &bundle.properties }
            }
        }
    }
}
