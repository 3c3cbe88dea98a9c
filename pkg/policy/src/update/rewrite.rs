//! What one install writes over an object on which it has a claim.

use olm_api::{Kind, Meta};
use olm_render::extension::{forget_v0, forget_v1};
use serde_json::Value;

use super::Merge;
use crate::{
    census::{Census, Claimant},
    ownership::{self, Claim},
};

/// Where an operator's object comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Bundle,
    Chart,
    /// The daemon makes it, as it does a certificate or a webhook configuration.
    Daemon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// An install, an upgrade, a rollback or a change of settings. An object that is in the way is an obstacle.
    Install,
    /// Undoes drift in the objects that are the install's alone, and leaves all others.
    Repair,
}

impl Merge {
    pub fn of(origin: Origin, claim: Claim, purpose: Purpose) -> Self {
        match (claim, purpose) {
            (Claim::Replace, _) => Self::Replace,
            _ if origin == Origin::Daemon => Self::Generate,
            (Claim::Share, _) => Self::Share,
            (_, Purpose::Install) => Self::Upgrade,
            (_, Purpose::Repair) => Self::Repair,
        }
    }
}

/// The circumstances of a write over an existing object.
pub struct Rewrite<'a> {
    pub claimant: &'a Claimant,
    pub census: &'a Census,
    pub claim: Claim,
    pub origin: Origin,
    pub purpose: Purpose,
}

impl Rewrite<'_> {
    /// The object to store in the place of `live`, with the marks of those that own it from now on.
    pub fn next(&self, kind: &Kind, live: &Value, mut wanted: Value) -> Value {
        let metadata = Meta::of(live);
        let is_extension = self.claimant.is_extension();
        let mut base = live.clone();

        if self.claim == Claim::Replace || (is_extension && !self.claimant.is_named_by(&metadata)) {
            forget_v0(&mut base);
        }
        if self.claim == Claim::Replace || is_extension || self.census.extension_of(&metadata).is_none() {
            forget_v1(&mut base);
        }
        if self.claim == Claim::Update {
            forget_v0(&mut wanted);
            forget_v1(&mut wanted);
        }

        super::next(kind, &base, &wanted, self.merge(&metadata))
    }

    fn merge(&self, live: &Meta) -> Merge {
        match Merge::of(self.origin, self.claim, self.purpose) {
            Merge::Share if ownership::is_shared_only_with_same_version(self.claimant, live, self.census) => {
                Merge::Upgrade
            }
            merge => merge,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{brought_by, census, csv};

    #[test]
    fn a_shared_object_is_upgraded_once_all_who_share_it_have_one_version() {
        let own = csv("red", "etcd", "2.0.0");
        let cases = [
            (csv("blue", "etcd", "2.0.0"), Origin::Bundle, Merge::Upgrade),
            (csv("blue", "etcd", "1.0.0"), Origin::Bundle, Merge::Share),
            (csv("blue", "vault", "2.0.0"), Origin::Bundle, Merge::Share),
            (csv("blue", "etcd", "2.0.0"), Origin::Daemon, Merge::Generate),
        ];

        for (other, origin, expected) in cases {
            let live = olm_api::json::decode(&brought_by(&[&own, &other])).unwrap();
            let rewrite = Rewrite {
                claimant: &Claimant::of_csv(&own),
                census: &census(&[&own, &other], &[]),
                claim: Claim::Share,
                origin,
                purpose: Purpose::Install,
            };

            assert_eq!(rewrite.merge(&live), expected, "beside {}", other.metadata.name);
        }
    }
}
