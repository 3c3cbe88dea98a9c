//! With whose rights, and by which request, the installer reads and writes an object.
//!
//! The installer asks here before each request. [`Needs`] asks the same questions about every object that an install
//! will write, and so finds the rights that the install's ServiceAccount must have.

mod needs;
mod roles;
#[cfg(test)]
mod tests;
pub mod writes;

use olm_api::{Kind, kind};

pub use self::{
    needs::{Needs, Span},
    roles::manifests,
};
use crate::{
    census::Claimant,
    update::{Origin, values},
};

/// What carries out an install.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Plan,
    Extension,
}

/// Whose rights a request has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Daemon,
    /// The install's ServiceAccount, if it has one.
    Account,
}

/// How an object is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// It is created with a POST, and changed with a PUT.
    Replace,
    /// It is created and changed by a server-side apply.
    Apply,
}

impl Via {
    pub fn of(claimant: &Claimant) -> Self {
        if claimant.is_extension() { Self::Extension } else { Self::Plan }
    }

    /// A tenant's install reads with its own rights, or a conflict would tell it whether it had guessed a Secret's value.
    /// Only an admin can make an extension.
    pub fn reader(self, kind: &Kind) -> Actor {
        if self == Self::Extension || *kind == kind::CRD { Actor::Daemon } else { Actor::Account }
    }

    /// OLM v0 writes CRDs with the daemon's rights. [`crate::crd::change`] decides how far those are lent.
    pub fn writer(self, kind: &Kind) -> Actor {
        if self == Self::Plan && *kind == kind::CRD { Actor::Daemon } else { Actor::Account }
    }
}

impl Method {
    /// A chart may hold any kind, such as a volume claim, whose fields other controllers fill in. Those are applied
    /// server-side, which keeps what others set. The kinds whose additions matter are replaced as a bundle's are.
    pub fn of(kind: &Kind, origin: Origin) -> Self {
        let is_replaced = values::has_values(kind)
            || kind.group() == kind::ROLE.group()
            || *kind == kind::DEPLOYMENT
            || kind.kind == "NetworkPolicy";

        if origin == Origin::Chart && !is_replaced { Self::Apply } else { Self::Replace }
    }
}
