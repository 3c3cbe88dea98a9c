//! Whether an install may write an object whose name is already in use.
//!
//! An object is an operator's only if it carries a mark that OLM put there: an owner reference, an owner label, an
//! `installed-alongside` annotation, or the label `olm.managed`. Whoever can forge a mark can write the object anyway.

#[cfg(test)]
mod tests;

use std::fmt;

use olm_api::{Json, Key, Kind, Meta, csv, extension::OWNER_NAME, kind, labels};
use serde_json::Value;

use crate::{
    Obstacle,
    census::{Api, Census, Claimant, named_csvs},
    crd, removal,
    update::{self, writers},
};

/// Who has an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Csv(Key),
    Extension(String),
    /// No operator has it: a user or another tool made it.
    Nobody,
}

impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Csv(key) => write!(formatter, "ClusterServiceVersion {key}"),
            Self::Extension(name) => write!(formatter, "ClusterExtension {name}"),
            Self::Nobody => formatter.write_str("something else"),
        }
    }
}

/// What an install may do with an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It is the install's, to update and to remove.
    Own,
    /// Another operator ships it too. Each may update it, and it goes with the last of them.
    Share,
    /// OLM installed it without saying for whom. It is updated, and stays after an uninstall.
    Update,
    /// Its annotation gives it away. It is replaced whole, and is the install's from then on.
    Replace,
    /// It is neither written nor removed.
    UseAsIs,
}

/// The installs that an object's marks name.
struct Holders {
    includes_claimant: bool,
    /// Those that still exist.
    others: Vec<Holder>,
}

fn holders(claimant: &Claimant, kind: &Kind, object: &Meta, census: &Census) -> Holders {
    let mut csvs = named_csvs(object);

    // A CSV that was applied by hand has left no mark on its CRD, yet no extension may provide that API beside it.
    if *kind == kind::CRD && claimant.is_extension() {
        let providers = census.csvs.iter().filter(|csv| csv.spec.owns_crd(&object.name));
        let keys = providers.map(|csv| csv.metadata.key());
        csvs.extend(keys.filter(|key| !census.is_same_install(claimant, key)));
    }

    let mut holders = Holders { includes_claimant: claimant.is_named_by(object), others: Vec::new() };

    for key in csvs {
        if census.is_same_install(claimant, &key) {
            holders.includes_claimant = true;
        } else if let Some(csv) = census.csv(&key) {
            let is_retiring = matches!(csv.status.phase, Some(csv::Phase::Replacing) | Some(csv::Phase::Deleting));

            if *kind == kind::API_SERVICE && is_retiring {
                holders.includes_claimant = true;
            } else {
                holders.others.push(Holder::Csv(key));
            }
        }
    }

    if let Some(extension) = census.extension_of(object) {
        if census.is_same_extension(claimant, extension) {
            holders.includes_claimant = true;
        } else {
            holders.others.insert(0, Holder::Extension(extension.metadata.name.clone()));
        }
    }
    holders
}

/// Whether every other install that holds an object has, or is upgrading to, the claimant's own bundle. What that bundle
/// does not ship is then shipped by none of them.
pub fn is_shared_only_with_same_version(claimant: &Claimant, object: &Meta, census: &Census) -> bool {
    let named = named_csvs(object);
    let csvs = named.iter().filter(|key| !census.is_same_install(claimant, key)).filter_map(|key| census.csv(key));
    let others: Vec<_> = csvs.map(|csv| Claimant::of_csv(csv)).collect();

    let has_this_version = |namespace: &str| {
        let versions = others.iter().filter(|other| other.namespace == namespace).map(|other| &other.version);
        versions.max() == Some(&claimant.version)
    };

    !claimant.package.is_empty()
        && census.extension_of(object).is_none()
        && others.iter().all(|other| other.package == claimant.package && has_this_version(&other.namespace))
}

/// Kinds that only one operator can have, since each points at that operator's pods.
fn is_exclusive(kind: &Kind) -> bool {
    *kind == kind::DEPLOYMENT || *kind == kind::API_SERVICE
}

/// Kinds that admins make ready for an operator, and which it can use whatever they hold.
fn is_prepared_by_admins(kind: &Kind) -> bool {
    *kind == kind::SERVICE_ACCOUNT || *kind == kind::NAMESPACE
}

/// Whether the object's marks name an install, whether or not that still exists.
pub(crate) fn names_an_install(object: &Meta) -> bool {
    // A restore drops owner references, which leaves only the label of the operator's Operator.
    let is_component = object.label(labels::MANAGED) == "true" && !labels::components(object).is_empty();

    is_component || object.labels.contains_key(OWNER_NAME) || !named_csvs(object).is_empty()
}

/// Whether OLM installed the object for some operator.
fn is_installed_by_olm(kind: &Kind, live: &Value, object: &Meta) -> bool {
    // Upstream also labels a catalog's ConfigMap and a group's roles, which are no operator's.
    let serves_olm_itself =
        !object.owners(&kind::CATALOG_SOURCE).is_empty() || labels::owner(object, &kind::OPERATOR_GROUP).is_some();
    if serves_olm_itself {
        return false;
    }

    // Older releases of upstream put no mark at all on the RBAC that a bundle ships.
    let is_rbac = kind.group() == kind::ROLE.group();
    let mut managers = live.list("/metadata/managedFields").iter().map(|entry| entry.text("/manager"));
    let is_from_upstream = is_rbac && managers.any(|manager| manager == writers::UPSTREAM_PLANS);

    is_from_upstream || object.label(labels::MANAGED) == "true"
}

fn is_as_shipped(kind: &Kind, live: &Value, wanted: &Value) -> bool {
    if *kind == kind::CRD {
        return crd::can_stand_in(live, wanted);
    }
    !is_exclusive(kind) && update::has_same_content(live, wanted)
}

/// The claim on an object that other installs hold.
fn beside_others(claimant: &Claimant, kind: &Kind, holders: &Holders, is_as_shipped: bool) -> Option<Claim> {
    let involves_extension =
        claimant.is_extension() || holders.others.iter().any(|holder| matches!(holder, Holder::Extension(_)));

    if is_exclusive(kind) {
        return holders.includes_claimant.then_some(Claim::Own);
    }
    if !involves_extension {
        return Some(Claim::Share);
    }
    if *kind == kind::CRD {
        return None;
    }

    match &claimant.api {
        Api::V0 { .. } if holders.includes_claimant || is_as_shipped => Some(Claim::Share),
        // What the operator shared with another CSV before its migration stays with that CSV.
        Api::V1 { adopts, .. } if adopts.is_some() || is_as_shipped => Some(Claim::UseAsIs),
        _ => is_prepared_by_admins(kind).then_some(Claim::UseAsIs),
    }
}

/// The claim on an object that no existing install holds.
fn when_unheld(kind: &Kind, live: &Value, object: &Meta) -> Option<Claim> {
    // The daemon deletes an APIService whose CSV has gone. Any other one is in use.
    if *kind == kind::API_SERVICE {
        return None;
    }
    if names_an_install(object) {
        return Some(Claim::Own);
    }
    if is_prepared_by_admins(kind) {
        return Some(Claim::UseAsIs);
    }
    if !is_installed_by_olm(kind, live, object) {
        return None;
    }

    let can_be_taken = kind.namespaced || *kind == kind::CRD || removal::asks_to_be_kept(object);
    Some(if can_be_taken { Claim::Own } else { Claim::Update })
}

/// Decides what `claimant`, which would write `wanted`, may do with the `live` object of that name.
pub fn claim(
    claimant: &Claimant,
    kind: &Kind,
    live: &Value,
    wanted: &Value,
    census: &Census,
) -> Result<Claim, Obstacle> {
    let object = Meta::of(live);
    let holders = holders(claimant, kind, &object, census);
    let conflict = |holder: Holder| Obstacle::Conflict { kind: kind.kind.to_string(), key: object.key(), holder };

    if claimant.is_named_by(&object) || (holders.includes_claimant && holders.others.is_empty()) {
        return Ok(Claim::Own);
    }
    if object.annotation(labels::REPLACEABLE) == "true" {
        return Ok(Claim::Replace);
    }

    if let Some(other) = holders.others.first() {
        let claim = beside_others(claimant, kind, &holders, is_as_shipped(kind, live, wanted));
        return claim.ok_or_else(|| conflict(other.clone()));
    }
    if let Some(claim) = when_unheld(kind, live, &object) {
        return Ok(claim);
    }

    // A migration changes nothing about an object that the running operator only uses.
    let is_migrating = matches!(&claimant.api, Api::V1 { adopts: Some(csv), .. } if census.csv(csv).is_some());

    if is_as_shipped(kind, live, wanted) || (is_migrating && !is_exclusive(kind) && *kind != kind::SECRET) {
        return Ok(Claim::UseAsIs);
    }
    Err(conflict(Holder::Nobody))
}
