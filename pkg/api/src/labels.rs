//! The labels, annotations and finalizer by which OLM's objects are found.
//!
//! A key is that of an annotation unless its comment says otherwise.

use crate::{Key, Kind, Meta, StringMap};

/// A label, `true` on each object that OLM made. The caches of common kinds hold only such objects.
pub const MANAGED: &str = "olm.managed";
/// With [`OWNER_KIND`] and [`OWNER_NAMESPACE`], a label that names an object's owner.
pub const OWNER: &str = "olm.owner";
pub const OWNER_KIND: &str = "olm.owner.kind";
pub const OWNER_NAMESPACE: &str = "olm.owner.namespace";
/// A label on a copied CSV: the namespace in which the operator runs.
pub const COPIED_FROM: &str = "olm.copiedFrom";
/// Followed by an Operator's name, a label on each of its components.
pub const COMPONENT_PREFIX: &str = "operators.coreos.com/";
/// Followed by an OperatorGroup's UID, a label on each of its target namespaces.
pub const GROUP_UID_PREFIX: &str = "olm.operatorgroup.uid/";
/// A label on a CSV's Deployment: a hash of its spec.
pub const DEPLOYMENT_HASH: &str = "olm.deployment-spec-hash";
/// A label on a CSV's role or binding: a hash of what it grants.
pub const PERMISSIONS_HASH: &str = "olm.permissions.hash";
/// A label on a webhook configuration: the `generateName` of its description in the CSV.
pub const WEBHOOK_NAME: &str = "olm.webhook-description-generate-name";
/// A label on a webhook configuration: a hash of that description.
pub const WEBHOOK_HASH: &str = "olm.webhook-description-hash";

/// On a CSV: the name of its OperatorGroup.
pub const GROUP: &str = "olm.operatorGroup";
/// On a CSV: the namespace of its OperatorGroup.
pub const GROUP_NAMESPACE: &str = "olm.operatorNamespace";
/// On a CSV and its pods: the namespaces that the operator serves, with commas. Empty means all.
pub const TARGETS: &str = "olm.targetNamespaces";
/// On an OperatorGroup: the APIs that its operators provide, with commas.
pub const PROVIDED_APIS: &str = "olm.providedAPIs";
/// On a CSV: the properties of its bundle, as JSON.
pub const PROPERTIES: &str = "operatorframework.io/properties";
/// On a CSV: the range of versions that can upgrade straight to it.
pub const SKIP_RANGE: &str = "olm.skipRange";
/// A hash of the CA that signed an operator's certificate. On a pod template, a new one restarts the pods.
pub const CA_HASH: &str = "olmcahash";
/// On a Subscription or ClusterExtension that was made for a dependency: the plan or extension that made it.
pub const GENERATED_BY: &str = "olm.generated-by";
/// Followed by a hash, on a CRD: a CSV that it was installed with.
pub const ALONGSIDE_PREFIX: &str = "operatorframework.io/installed-alongside-";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// A digest of what an object was last rendered from, so that an unchanged input causes no write.
pub const FINGERPRINT: &str = "olm.operatorframework.io/fingerprint";

/// On a plan: a JSON map from the UID of each Subscription that it moves to the new CSV.
pub const SUBSCRIPTIONS: &str = "olm.operatorframework.io/subscriptions";
/// On a plan, a Subscription or an extension: who approved or rejected which bundle, under the daemon's seal.
pub const ATTRIBUTIONS: &str = "olm.operatorframework.io/attributions";
/// On a plan: the CSV that it takes back.
pub const ROLLS_BACK: &str = "olm.operatorframework.io/rolls-back";
/// On a plan: a JSON list of the failed or held CSVs that it takes a newer version in place of.
pub const PASSES_OVER: &str = "olm.operatorframework.io/passes-over";
/// On a Subscription: a copy of `status.rejectedCSVs`, which outlasts a restore without statuses.
pub const REJECTED: &str = "olm.operatorframework.io/rejected";
/// A label on a CSV that is giving way to the one that it replaced.
pub const ROLLED_BACK: &str = "olm.operatorframework.io/rolled-back";
/// On a Subscription: any new value lets rejected versions be tried again.
pub const RETRY: &str = "olm.operatorframework.io/retry";
/// On a Subscription or ClusterExtension: a version, up to which upgrades pass every hold but the cluster's freeze.
pub const UPGRADE_NOW: &str = "olm.operatorframework.io/upgrade-now";
/// On a Subscription or ClusterExtension that has a minimum age: when each newer bundle was first seen, as JSON.
pub const FIRST_SEEN: &str = "olm.operatorframework.io/first-seen";
/// On a plan: a JSON list of the CSVs for whose new rights it needs approval.
pub const NEW_RIGHTS: &str = "olm.operatorframework.io/new-rights";
/// On a webhook configuration or CRD that is pointed at a developer's machine: what it was before.
pub const REDIRECTED: &str = "olm.operatorframework.io/redirected";

/// On an object that is not an operator's: `true` lets an install replace it, and so take it over.
pub const REPLACEABLE: &str = "olm.operatorframework.io/replaceable";
/// On an operator's object: the labels, annotations and values that its bundle last shipped.
pub const SHIPPED: &str = "olm.operatorframework.io/shipped";
/// On a Subscription, InstallPlan or ClusterExtension: the bundle whose CRDs may drop values that resources have.
pub const ACCEPT_DATA_LOSS: &str = "olm.operatorframework.io/accept-data-loss";

/// On a ClusterCatalog, whose spec has no such field: the name that people see.
pub const DISPLAY_NAME: &str = "olm.operatorframework.io/display-name";

pub const CSV_FINALIZER: &str = "operators.coreos.com/csv-cleanup";

/// Only the label [`MANAGED`].
pub fn managed() -> StringMap {
    [(MANAGED.into(), "true".into())].into()
}

/// The managed label and the three that name an owner. Unlike an owner reference, they work across namespaces.
pub fn owned_by(kind: &Kind, owner: &Key) -> StringMap {
    let mut labels = managed();
    labels.insert(OWNER.into(), owner.name.clone());
    labels.insert(OWNER_NAMESPACE.into(), owner.namespace.clone());
    labels.insert(OWNER_KIND.into(), kind.kind.to_string());
    labels
}

/// The owner that an object's labels name, if it is of this kind.
pub fn owner(meta: &Meta, kind: &Kind) -> Option<Key> {
    if meta.label(OWNER_KIND) != kind.kind {
        return None;
    }
    Some(Key::new(meta.label(OWNER_NAMESPACE), meta.label(OWNER)))
}

/// The label on the components of the Operator for a package in a namespace.
pub fn component(package: &str, namespace: &str) -> String {
    component_of(&format!("{package}.{namespace}"))
}

/// The label on the components of the Operator of this name.
pub fn component_of(operator: &str) -> String {
    format!("{COMPONENT_PREFIX}{}", shortened(operator))
}

/// As much of a name as fits a label's name or value, which has at most 63 characters and ends in a letter or a digit.
pub fn shortened(name: &str) -> String {
    format!("{name:.63}").trim_end_matches(['.', '_', '-']).to_owned()
}

/// The component labels that an object has.
pub fn components(meta: &Meta) -> StringMap {
    let keys = meta.labels.keys().filter(|key| key.starts_with(COMPONENT_PREFIX));
    keys.map(|key| (key.clone(), String::new())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_to_end_in_a_letter_or_a_digit() {
        let start = "a".repeat(61);

        assert_eq!(shortened("short.name"), "short.name");
        assert_eq!(shortened(&format!("{start}bcd")), format!("{start}bc"));
        assert_eq!(shortened(&format!("{start}-.d")), start);
    }
}
