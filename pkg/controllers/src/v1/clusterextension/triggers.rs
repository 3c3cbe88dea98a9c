//! Which changes in the cluster wake which extensions. Those of an extension's own objects are in [`super::watches`].

use std::sync::Arc;

use olm_api::{
    ClusterCatalog, ClusterExtension, Conditions, Csv, Key, Meta, Resource, Subscription,
    builtin::Crd,
    extension::{ConditionType, Reason},
};
use olm_render::steps;
use olm_resolver::Installed;
use olm_runtime::{Controller, Priority, cache::Change};

use super::{Context, records};
use crate::{
    cluster::{Config, Subscriptions},
    wiring::with_context,
};

pub(super) fn add(controller: Controller, context: &Arc<Context>, subscriptions: &Subscriptions) -> Controller {
    wake_all_for_new_content(context);
    context.extensions.on_change({
        let context = context.clone();
        move |change| wake_neighbours(&context, change)
    });

    controller
        .watches_when(&context.extensions, has_changed_itself, |extension| vec![extension.metadata.key()])
        .watches_when(&context.extensions, has_other_hold, with_context(context, waiting_for_hold))
        .watches_when(&context.revisions.heads, no_update, |chunk| Vec::from_iter(records::extension_of(chunk)))
        .watches_when(&context.cluster_catalogs, may_be_selected_differently, with_context(context, all))
        .watches_when(&context.config, Config::changes_holds, with_context(context, all))
        .watches_when(&context.csvs, has_new_phase, with_context(context, unsettled))
        .watches_when(subscriptions, has_other_csv, with_context(context, unsettled))
        .watches_when(&context.namespaces, no_update, with_context(context, unsettled))
        .watches(&context.conditions, with_context(context, owner))
        .watches(&context.crds, with_context(context, users_of_crd))
}

fn wake_all_for_new_content(context: &Context) {
    let extensions = context.extensions.clone();
    let queue = context.queue.clone();

    context.catalogs.on_change(move |catalog| {
        // The others are CatalogSources.
        if catalog.namespace.is_empty() {
            for extension in extensions.keys() {
                queue.add(extension, Priority::High);
            }
        }
    });
}

/// Wakes the extensions that may be affected when another comes, goes or gets another bundle.
fn wake_neighbours(context: &Context, change: &Change<ClusterExtension>) {
    let keys = match (change.old, change.new) {
        (Some(old), Some(new)) if !has_other_bundle(old, new) => return,
        (old, Some(new)) if only_adds(old, new) => possible_users_and_rivals(context, new),
        _ => context.extensions.keys(),
    };

    for key in keys {
        context.queue.add(key, change.priority());
    }
}

/// Whether an extension gives nothing up and needs nothing of others, as with most first installs. To wake every
/// extension for each of those would make the work grow with the square of their number.
fn only_adds(old: Option<&ClusterExtension>, new: &ClusterExtension) -> bool {
    let had_bundle = old.is_some_and(|old| old.status.install.is_some());
    let has_dependencies = Installed::of_bundle_status(new).is_some_and(|operator| operator.has_dependencies());

    !had_bundle && !has_dependencies
}

fn possible_users_and_rivals(context: &Context, newcomer: &ClusterExtension) -> Vec<Key> {
    let mut keys = context.askers.keys();

    for extension in context.extensions.all() {
        if extension.package() == newcomer.package() {
            keys.push(extension.metadata.key());
        }
    }
    keys
}

/// Only the creation and the deletion of such an object matter.
fn no_update<T>(_old: &T, _new: &T) -> bool {
    false
}

/// An extension's own conditions must not wake it, or an error would be retried with no backoff.
fn has_changed_itself(old: &ClusterExtension, new: &ClusterExtension) -> bool {
    let unversioned = |metadata: &Meta| Meta { resource_version: String::new(), ..metadata.clone() };

    old.spec != new.spec || unversioned(&old.metadata) != unversioned(&new.metadata) || has_other_bundle(old, new)
}

/// Another bundle may meet, or need, another extension.
fn has_other_bundle(old: &ClusterExtension, new: &ClusterExtension) -> bool {
    old.status.install != new.status.install
}

fn has_other_hold(old: &ClusterExtension, new: &ClusterExtension) -> bool {
    old.status.held != new.status.held
}

/// The extensions whose upgrade waits for a dependency's hold, as they have none of their own.
fn waiting_for_hold(context: &Context, _: &ClusterExtension) -> Vec<Key> {
    let mut waiting = context.extensions.all();
    waiting.retain(|extension| extension.status.held.is_none() && waits_because(extension, &Reason::UpgradeHeld));

    waiting.iter().map(|extension| extension.metadata.key()).collect()
}

fn may_be_selected_differently(old: &ClusterCatalog, new: &ClusterCatalog) -> bool {
    old.spec != new.spec || old.metadata.labels != new.metadata.labels
}

fn has_new_phase(old: &Csv, new: &Csv) -> bool {
    old.status.phase != new.status.phase
}

fn has_other_csv(old: &Subscription, new: &Subscription) -> bool {
    old.status.current_csv != new.status.current_csv
}

fn all<T>(context: &Context, _: &T) -> Vec<Key> {
    context.extensions.keys()
}

/// The extensions that may be waiting for something outside themselves.
fn unsettled<T>(context: &Context, _: &T) -> Vec<Key> {
    let mut keys = Vec::new();

    for extension in context.extensions.all() {
        let progress = extension.status.conditions.find(ConditionType::Progressing);
        let is_settled = progress.is_some_and(|progress| progress.reason == Reason::Succeeded);

        if !is_settled || waits_because(&extension, &Reason::NeededByDependent) {
            keys.push(extension.metadata.key());
        }
    }
    keys
}

fn waits_because(extension: &ClusterExtension, reason: &Reason) -> bool {
    extension.status.waiting.as_ref().is_some_and(|waiting| waiting.reason == *reason)
}

fn owner<T: Resource>(context: &Context, object: &T) -> Vec<Key> {
    let owner = context.extensions.owner_of(object.meta());

    Vec::from_iter(owner.map(|extension| extension.metadata.key()))
}

/// Any bundle may ship an object, such as a ServiceMonitor, that has been waiting for its CRD.
fn users_of_crd(context: &Context, crd: &Crd) -> Vec<Key> {
    let bundles_may_ship_it = steps::allowed(&crd.spec.names.kind).is_some();

    if bundles_may_ship_it {
        return all(context, crd);
    }

    let mut keys = owner(context, crd);
    if keys.is_empty() {
        // The check of schemas is not polled, and the CRD that fails it need not be the extension's yet.
        let extensions = context.extensions.all();
        let held = extensions.iter().filter(|extension| waits_because(extension, &Reason::UnsafeCrdChange));
        keys.extend(held.map(|extension| extension.metadata.key()));
    }
    keys
}

#[cfg(test)]
mod tests {
    use olm_api::json;
    use serde_json::{Value, json};

    use super::*;

    fn with_properties(properties: Value) -> ClusterExtension {
        let annotation = json!({"properties": properties}).to_string();
        let install = json!({"bundle": {"name": "db.v1", "version": "1.0.0"}, "properties": annotation});

        json::decode(&json!({"status": {"install": install}})).unwrap()
    }

    #[test]
    fn only_a_first_bundle_without_dependencies_leaves_other_extensions_asleep() {
        let empty = ClusterExtension::default();
        let independent = with_properties(json!([]));
        let need = json!({"type": "olm.package.required", "value": {"packageName": "disk", "versionRange": ">1.0.0"}});
        let dependent = with_properties(json!([need]));

        assert!(only_adds(None, &empty));
        assert!(only_adds(Some(&empty), &independent));
        assert!(!only_adds(Some(&empty), &dependent));
        assert!(!only_adds(Some(&dependent), &independent));
    }
}
