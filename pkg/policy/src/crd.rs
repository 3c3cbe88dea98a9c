//! Whether a CRD may be replaced. A CRD is shared by the whole cluster, and decides which of its users' values are kept.

pub mod conversion;
mod coverage;
pub mod resources;
pub mod strict;
#[cfg(test)]
mod tests;

use olm_api::{Json, Key, builtin::Crd, csv, json, kind};
use olm_catalog::bundle::crd_versions;
use olm_render::crd::installed_alongside;
use serde_json::Value;

use self::coverage::served_versions;
use crate::{
    Obstacle,
    census::{Census, Claimant},
};

/// The rights with which an install's CRD would be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// The install has the daemon's rights, or its account may update this CRD.
    Full,
    /// The install's account may not update this CRD. The daemon lends its own rights, for the install's own CRDs only.
    Lent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The shipped CRD takes the place of the live one, if the existing [resources] allow that.
    Replace,
    /// The operator runs on the live CRD, which only comes to name it as one of its users.
    Join,
    /// The operator runs on the live CRD, which is not written at all.
    Leave,
}

pub fn has_conversion_webhook(crd: &Value) -> bool {
    conversion::is_by_webhook(&crd["spec"]["conversion"])
}

/// Whether an operator that ships `wanted` can run on `live` as it is.
pub fn can_stand_in(live: &Value, wanted: &Value) -> bool {
    let service = |crd: &Value| {
        let service = &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
        Key::new(service.text("/namespace"), service.text("/name"))
    };
    let converts_alike = !has_conversion_webhook(wanted) || service(live) == service(wanted);

    converts_alike && coverage::covers(live, wanted)
}

/// Whether a bundle of the namespace brought the CRD, and no other install uses it.
pub fn is_solely_of(claimant: &Claimant, crd: &Crd, census: &Census) -> bool {
    let is_local = |csv: &Key| csv.namespace == claimant.namespace;
    let was_brought_here = installed_alongside(&crd.metadata.annotations).iter().any(is_local);

    let is_used_elsewhere = census.other_users(claimant, crd).iter().any(|user| match user {
        crate::ownership::Holder::Csv(csv) => !is_local(csv),
        _ => true,
    });

    was_brought_here && !is_used_elsewhere
}

/// The install, if there is one, for which replacing `live` by `wanted` would be a move back.
fn user_of_newer(claimant: &Claimant, live: &Value, wanted: &Value, crd: &Crd, census: &Census) -> Option<String> {
    let takes_away = !coverage::covers(wanted, live);

    // An extension never asks for its own CRD to be moved back.
    let mut is_ahead_of_some = claimant.is_named_by(&crd.metadata);

    // Only the annotations count here, as they show whose bundle really wrote the CRD.
    for key in installed_alongside(&crd.metadata.annotations) {
        let Some(other) = census.csv(&key).map(|csv| Claimant::of_csv(csv)) else {
            continue;
        };
        if other.package != claimant.package || other.package.is_empty() {
            continue;
        }

        let is_newer = other.version > claimant.version || (other.version == claimant.version && takes_away);
        if is_newer && !census.is_same_install(claimant, &key) {
            return Some(key.to_string());
        }
        is_ahead_of_some |= other.version < claimant.version;
    }

    // Versions of different packages cannot be compared. A CRD that only has less is the older one.
    let only_takes_away = takes_away && coverage::covers(live, wanted);
    let user = census.other_users(claimant, crd).into_iter().next()?;

    (only_takes_away && !is_ahead_of_some).then(|| user.to_string())
}

pub(crate) fn check_stored_versions(live: &Value, wanted: &Value) -> Result<(), Obstacle> {
    let kept = crd_versions(wanted);
    let mut stored = live.list("/status/storedVersions").iter().filter_map(Value::as_str);

    match stored.find(|version| !kept.contains(version)) {
        Some(lost) => Err(Obstacle::StoredVersionRemoved { crd: Key::of(wanted).name, version: lost.into() }),
        None => Ok(()),
    }
}

/// An operator in the same namespace is upgraded by the same plan, so only those elsewhere count.
fn check_required_versions(claimant: &Claimant, crd: &Crd, wanted: &Value, census: &Census) -> Result<(), Obstacle> {
    let still_served = served_versions(wanted);

    for other in &census.csvs {
        if other.metadata.namespace == claimant.namespace || other.status.phase != Some(csv::Phase::Succeeded) {
            continue;
        }

        for required in &other.spec.customresourcedefinitions.required {
            let is_met_now = required.name == crd.metadata.name && crd.serves(&required.version);

            if is_met_now && !still_served.contains(&required.version.as_str()) {
                return Err(Obstacle::RequiredVersionRemoved {
                    crd: required.name.clone(),
                    version: required.version.clone(),
                    user: other.metadata.key(),
                });
            }
        }
    }
    Ok(())
}

/// No bundle may ship a CRD in one of OLM's own groups.
pub fn check_group(wanted: &Value) -> Result<(), Obstacle> {
    if kind::is_olm_group(wanted.text("/spec/group")) {
        return Err(Obstacle::CrdIsOlms { crd: Key::of(wanted).name });
    }
    Ok(())
}

/// Decides what becomes of a CRD that exists, and on which the claimant has a [claim](crate::ownership::claim).
pub fn change(
    claimant: &Claimant,
    authority: Authority,
    live: &Value,
    wanted: &Value,
    census: &Census,
) -> Result<Change, Obstacle> {
    let crd: Crd = json::decode(live).unwrap_or_default();
    let name = crd.metadata.name.clone();

    // A tenant must not get its name onto another's CRD, since that is how its own are known.
    let is_named = installed_alongside(&crd.metadata.annotations).iter().any(|csv| csv.namespace == claimant.namespace);
    let unchanged = if authority == Authority::Full || is_named { Change::Join } else { Change::Leave };

    if let Some(user) = user_of_newer(claimant, live, wanted, &crd, census) {
        return match served_versions(wanted).into_iter().find(|version| !crd.serves(version)) {
            Some(version) => Err(Obstacle::CrdIsNewer { crd: name, version: version.into(), user }),
            None => Ok(unchanged),
        };
    }

    if authority == Authority::Lent && !is_solely_of(claimant, &crd, census) {
        return if can_stand_in(live, wanted) { Ok(unchanged) } else { Err(Obstacle::CrdIsShared { crd: name }) };
    }

    check_stored_versions(live, wanted)?;
    check_required_versions(claimant, &crd, wanted, census)?;
    Ok(Change::Replace)
}
