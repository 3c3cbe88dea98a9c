//! What goes with an operator, and what stays.

mod order;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt};

use olm_api::{
    ClusterExtension, Csv, Key, Meta,
    builtin::{Crd, Deployment},
    extension::ADOPTS_RELEASE,
    labels,
};
use olm_render::{
    chart::{RELEASE_NAME, RELEASE_NAMESPACE},
    crd::installed_alongside,
};
pub use order::waves;

use crate::{
    census::{Census, Claimant, named_csvs},
    extension::hooks,
    ownership::Holder,
};

/// What becomes of an object when an install no longer wants it.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Delete,
    /// Another CSV ships it too, and becomes its owner.
    HandTo(Key),
    /// It stays, without the marks of the install that leaves.
    Disown,
    /// It is not the install's.
    Leave,
}

/// Whether an object asks, as Helm's do, to outlive its release.
pub fn asks_to_be_kept(object: &Meta) -> bool {
    object.annotation("helm.sh/resource-policy").trim().eq_ignore_ascii_case("keep")
}

/// The fate of anything but a CRD.
pub fn fate(leaving: &Claimant, object: &Meta, census: &Census) -> Fate {
    let own_csv = Key::new(&leaving.namespace, &leaving.bundle);
    let stays = |key: &Key| census.csv(key).is_some_and(|csv| !csv.metadata.is_deleting());

    if leaving.is_extension() {
        if !leaving.is_named_by(object) {
            return Fate::Leave;
        }
        let has_heir = named_csvs(object).iter().any(stays);
        return if has_heir || asks_to_be_kept(object) { Fate::Disown } else { Fate::Delete };
    }

    if !named_csvs(object).contains(&own_csv) {
        return Fate::Leave;
    }
    if let Some(heir) = installed_alongside(&object.annotations).into_iter().find(|key| *key != own_csv && stays(key)) {
        return Fate::HandTo(heir);
    }
    if census.extension_of(object).is_some() { Fate::Disown } else { Fate::Delete }
}

/// The namespaces that an operator watches.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    AllNamespaces,
    Namespaces(BTreeSet<String>),
}

impl Scope {
    /// From the value of the annotation `olm.targetNamespaces`.
    fn of_targets(targets: &str) -> Self {
        match targets {
            "" => Self::AllNamespaces,
            listed => Self::Namespaces(listed.split(',').map(String::from).collect()),
        }
    }

    pub fn of_csv(csv: &Csv) -> Self {
        match csv.metadata.annotations.get(labels::TARGETS) {
            Some(targets) => Self::of_targets(targets),
            None => Self::Namespaces(BTreeSet::new()),
        }
    }

    /// The default depends on the bundle's install modes, so it is read from what one of the extension's Deployments
    /// was told. A chart's is told nothing, and is taken to watch all namespaces.
    pub fn of_extension(extension: &ClusterExtension, deployment: Option<&Deployment>) -> Self {
        if let Some(deployment) = deployment {
            let targets = &deployment.spec["template"]["metadata"]["annotations"][labels::TARGETS];
            return Self::of_targets(targets.as_str().unwrap_or_default());
        }

        let mut watched: BTreeSet<_> = extension.watched_namespaces().into_iter().map(String::from).collect();
        if watched.is_empty() {
            watched.insert(extension.spec.namespace.clone());
        }
        Self::Namespaces(watched)
    }

    /// A cluster-scoped resource is within every scope.
    fn contains(&self, resource: &Meta) -> bool {
        match self {
            Self::AllNamespaces => true,
            Self::Namespaces(watched) => resource.namespace.is_empty() || watched.contains(&resource.namespace),
        }
    }
}

/// How much of an operator's data is to go with it.
#[derive(Clone, Debug)]
pub enum Depth {
    KeepResources,
    Purge(Scope),
}

/// Why a CRD stays.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// Only a purge deletes it.
    NotPurged,
    /// The operator did not install it, or another tool manages it too.
    NotTheOperators,
    AsksToBeKept,
    UsedBy(Holder),
    /// It has resources in namespaces that the operator does not watch.
    HasOthersResources,
    ResourcesUnknown,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotPurged => formatter.write_str("as only a purge deletes it"),
            Self::NotTheOperators => formatter.write_str("as it is not the operator's"),
            Self::AsksToBeKept => formatter.write_str("as it has the annotation helm.sh/resource-policy: keep"),
            Self::UsedBy(user) => write!(formatter, "which {user} uses too"),
            Self::HasOthersResources => formatter.write_str("in namespaces that the operator does not watch"),
            Self::ResourcesUnknown => formatter.write_str("which cannot be listed"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CrdRemoval {
    /// The resources to delete.
    pub purged: Vec<Meta>,
    /// `None` if the CRD is deleted.
    pub kept_because: Option<Reason>,
}

/// Whether Helm's marks name a release, other than that of the extension which has the object.
fn is_of_other_release(object: &Meta, census: &Census) -> bool {
    let Some(release) = object.annotations.get(RELEASE_NAME) else {
        return false;
    };
    let namespace = object.annotation(RELEASE_NAMESPACE);

    let owner = census.extension_of(object);
    !owner.is_some_and(|extension| extension.release_name() == release && extension.spec.namespace == namespace)
}

/// Helm does not mark the CRDs of `crds/`, so other releases may use those that an adopted one had.
fn may_serve_other_releases(crd: &Crd, census: &Census) -> bool {
    let owner = census.extension_of(&crd.metadata);

    owner.is_some_and(|extension| extension.metadata.annotations.contains_key(ADOPTS_RELEASE))
        && !crd.metadata.annotations.contains_key(RELEASE_NAME)
}

fn is_the_operators(leaving: &Claimant, crd: &Meta, census: &Census) -> bool {
    let is_managed_elsewhere = is_of_other_release(crd, census) || crd.annotations.contains_key(labels::LAST_APPLIED);

    // An earlier version that shipped it may be gone by now, but it was in the same namespace.
    let was_brought = |csv: &Key| {
        census.is_same_install(leaving, csv) || (csv.namespace == leaving.namespace && census.csv(csv).is_none())
    };
    let is_marked = if leaving.is_extension() {
        leaving.is_named_by(crd)
    } else {
        installed_alongside(&crd.annotations).iter().any(was_brought)
    };

    is_marked && !is_managed_elsewhere && !hooks::is_hook(crd)
}

/// What goes of a CRD and of its `resources`, which are `None` if they could not be listed.
pub fn of_crd(leaving: &Claimant, crd: &Crd, resources: Option<&[Meta]>, depth: &Depth, census: &Census) -> CrdRemoval {
    let keep_all = |reason| CrdRemoval { purged: Vec::new(), kept_because: Some(reason) };

    if let Some(user) = census.other_users(leaving, crd).into_iter().next() {
        return keep_all(Reason::UsedBy(user));
    }
    if !is_the_operators(leaving, &crd.metadata, census) {
        return keep_all(Reason::NotTheOperators);
    }
    if asks_to_be_kept(&crd.metadata) {
        return keep_all(Reason::AsksToBeKept);
    }
    let Some(resources) = resources else {
        return keep_all(Reason::ResourcesUnknown);
    };

    match depth {
        Depth::KeepResources
            if leaving.is_extension() && resources.is_empty() && !may_serve_other_releases(crd, census) =>
        {
            CrdRemoval { purged: Vec::new(), kept_because: None }
        }
        Depth::KeepResources => keep_all(Reason::NotPurged),
        Depth::Purge(scope) => {
            let purged: Vec<_> = resources.iter().filter(|resource| scope.contains(resource)).cloned().collect();
            let kept_because = (purged.len() < resources.len()).then_some(Reason::HasOthersResources);

            CrdRemoval { purged, kept_because }
        }
    }
}
