//! Finds the chosen upgrades that gain a right or a webhook, for the Subscriptions that hold those for approval.

use olm_api::{Csv, Json, Key, Subscription, installplan::Change, json};
use olm_policy::{
    holds::rights::{self, Home},
    plans::Namespace,
};
use olm_resolver::{Installed, linked_sets};
use serde::Serialize;
use serde_json::Value;

use super::{Context, fetch::Bundle, holds::Restraints, plan};

/// An upgrade that needs approval for what it gains.
pub(super) struct Gain {
    pub subscription: String,
    pub csv: String,
    pub changes: Vec<Change>,
}

pub(super) fn gains(
    context: &Context,
    namespace: &Namespace,
    restraints: &Restraints,
    bundles: &[Bundle],
) -> Vec<Gain> {
    let mut gains = Vec::new();

    for subscription in &namespace.subscriptions {
        if restraints.holds_new_rights(subscription) && !subscription.spec.is_manual() {
            gains.extend(gain_of(context, namespace, subscription, bundles));
        }
    }
    gains
}

fn gain_of(context: &Context, namespace: &Namespace, subscription: &Subscription, bundles: &[Bundle]) -> Option<Gain> {
    let bundle = bundles.iter().find(|bundle| plan::is_for(&bundle.choice, subscription))?;
    let installed = namespace.installed_csv(subscription)?;

    let is_global = namespace.group.as_ref().is_some_and(|group| group.is_global());
    let home = Home { namespace: &namespace.name, is_global };

    // A plan puts every object into its own namespace, whichever the bundle names.
    let mut manifests = bundle.content.manifests();
    for manifest in &mut manifests {
        manifest.slot(&["metadata"]).unset("namespace");
    }

    let mut changes = rights::gained(&present(context, installed, &manifests), &manifests, home);

    // All the rights of an operator that the upgrade brings with it are new.
    for dependency in new_dependencies(bundle, bundles) {
        changes.extend(rights::gained(&[], &dependency.content.manifests(), home));
    }

    if changes.is_empty() {
        return None;
    }
    Some(Gain { subscription: subscription.metadata.name.clone(), csv: bundle.choice.bundle.name.clone(), changes })
}

/// What the operator has now: its CSV, and the live versions of the roles and bindings that the new bundle ships. The
/// installed bundle itself may have left the catalog long ago.
fn present(context: &Context, installed: &Csv, manifests: &[Value]) -> Vec<Value> {
    let rbac = &context.rbac;
    let mut objects = vec![with_kind("ClusterServiceVersion", installed)];

    for manifest in manifests {
        let kind = manifest.text("/kind");
        let name = manifest.text("/metadata/name");
        let in_namespace = Key::new(&installed.metadata.namespace, name);

        objects.extend(match kind {
            "Role" => rbac.roles.get(&in_namespace).map(|role| with_kind(kind, &*role)),
            "RoleBinding" => rbac.bindings.get(&in_namespace).map(|binding| with_kind(kind, &*binding)),
            "ClusterRole" => rbac.cluster_roles.find("", name).map(|role| with_kind(kind, &*role)),
            "ClusterRoleBinding" => rbac.cluster_bindings.find("", name).map(|binding| with_kind(kind, &*binding)),
            _ => None,
        });
    }
    objects
}

fn with_kind(kind: &str, view: &impl Serialize) -> Value {
    let mut object = json::of(view);

    *object.slot(&["kind"]) = kind.into();
    object
}

/// The bundles that no Subscription asks for, and that dependencies link to this one.
fn new_dependencies<'a>(dependent: &Bundle, bundles: &'a [Bundle]) -> Vec<&'a Bundle> {
    let mut unsubscribed: Vec<_> = bundles.iter().filter(|bundle| bundle.choice.request.is_none()).collect();

    let mut operators = vec![Installed::from_bundle(&dependent.choice.bundle)];
    operators.extend(unsubscribed.iter().map(|bundle| Installed::from_bundle(&bundle.choice.bundle)));

    let has = |set: &[&Installed], bundle: &Bundle| set.iter().any(|member| member.name == bundle.choice.bundle.name);
    let linked = linked_sets(&operators).into_iter().find(|set| has(set, dependent)).unwrap_or_default();

    unsubscribed.retain(|bundle| has(&linked, bundle));
    unsubscribed
}
