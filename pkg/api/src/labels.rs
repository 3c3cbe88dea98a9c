//! The labels, annotations and finalizer by which OLM's objects are found.

use crate::{Key, Kind, Meta, StringMap};

pub const MANAGED: &str = "olm.managed";
pub const OWNER: &str = "olm.owner";
pub const OWNER_KIND: &str = "olm.owner.kind";
pub const OWNER_NAMESPACE: &str = "olm.owner.namespace";
pub const COPIED_FROM: &str = "olm.copiedFrom";
pub const COMPONENT_PREFIX: &str = "operators.coreos.com/";
pub const GROUP_UID_PREFIX: &str = "olm.operatorgroup.uid/";
pub const DEPLOYMENT_HASH: &str = "olm.deployment-spec-hash";
pub const PERMISSIONS_HASH: &str = "olm.permissions.hash";
pub const WEBHOOK_NAME: &str = "olm.webhook-description-generate-name";
pub const WEBHOOK_HASH: &str = "olm.webhook-description-hash";

pub const GROUP: &str = "olm.operatorGroup";
pub const GROUP_NAMESPACE: &str = "olm.operatorNamespace";
pub const TARGETS: &str = "olm.targetNamespaces";
pub const PROVIDED_APIS: &str = "olm.providedAPIs";
pub const PROPERTIES: &str = "operatorframework.io/properties";
pub const SKIP_RANGE: &str = "olm.skipRange";
pub const CA_HASH: &str = "olmcahash";
pub const GENERATED_BY: &str = "olm.generated-by";
pub const ALONGSIDE_PREFIX: &str = "operatorframework.io/installed-alongside-";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// A digest of what an object was last rendered from, so that an unchanged input causes no write.
pub const FINGERPRINT: &str = "olm.operatorframework.io/fingerprint";

/// On a plan: a JSON map from the UID of each Subscription that it moves to the new CSV.
pub const MADE_FOR: &str = "olm.operatorframework.io/subscriptions";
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
/// On a webhook configuration or CRD that is pointed at a developer's machine: what it was before.
pub const REDIRECTED: &str = "olm.operatorframework.io/redirected";

/// On an object that is not an operator's: `true` lets an install replace it, and so take it over.
pub const REPLACEABLE: &str = "olm.operatorframework.io/replaceable";
/// On an operator's object: the labels, annotations and values that its bundle last shipped.
pub const SHIPPED: &str = "olm.operatorframework.io/shipped";
/// On a Subscription, InstallPlan or ClusterExtension: the bundle whose CRDs may drop values that resources have.
pub const ACCEPT_DATA_LOSS: &str = "olm.operatorframework.io/accept-data-loss";

pub const CSV_FINALIZER: &str = "operators.coreos.com/csv-cleanup";

pub fn managed() -> StringMap {
    [(MANAGED.into(), "true".into())].into()
}

/// The managed label and the three that name an owner, which work across scopes as references do not.
pub fn owned_by(kind: &Kind, owner: &Key) -> StringMap {
    let pairs =
        [(MANAGED, "true"), (OWNER, &owner.name), (OWNER_NAMESPACE, &owner.namespace), (OWNER_KIND, &kind.kind)];
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// The owner of a kind that an object's labels name.
pub fn owner(meta: &Meta, kind: &Kind) -> Option<Key> {
    (meta.label(OWNER_KIND) == kind.kind).then(|| Key::new(meta.label(OWNER_NAMESPACE), meta.label(OWNER)))
}

/// The label on the components of the Operator for a package in a namespace.
pub fn component(package: &str, namespace: &str) -> String {
    component_of(&format!("{package}.{namespace}"))
}

pub fn component_of(operator: &str) -> String {
    let cut: String = operator.chars().take(63).collect();
    format!("{COMPONENT_PREFIX}{}", cut.trim_end_matches(['.', '_', '-']))
}

/// The component labels that an object has.
pub fn components(meta: &Meta) -> StringMap {
    let own = meta.labels.keys().filter(|key| key.starts_with(COMPONENT_PREFIX));
    own.map(|key| (key.clone(), String::new())).collect()
}
