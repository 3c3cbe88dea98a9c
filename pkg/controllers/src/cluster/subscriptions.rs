//! The cached Subscriptions, and what each installs.

use std::{ops::Deref, sync::Arc};

use olm_api::{ClusterExtension, Csv, Subscription, extension::FINALIZER, labels};
use olm_runtime::Store;

use super::index;

/// The store of Subscriptions.
#[derive(Clone)]
pub struct Subscriptions {
    store: Arc<Store<Subscription>>,
}

impl Deref for Subscriptions {
    type Target = Arc<Store<Subscription>>;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

/// The label of the Operator that a Subscription installs.
fn operator_label(subscription: &Subscription) -> String {
    labels::component(&subscription.spec.name, &subscription.metadata.namespace)
}

fn operator_key(label: &str) -> String {
    format!("installs:{label}")
}

/// A Subscription is also found by the Operator that it installs.
pub(super) fn index_keys(subscription: &Subscription) -> Vec<String> {
    let mut keys = index::common_keys(subscription);
    keys.push(operator_key(&operator_label(subscription)));
    keys
}

impl Subscriptions {
    pub(super) fn new(store: Arc<Store<Subscription>>) -> Self {
        Self { store }
    }

    /// The Subscriptions of the Operator with this label, whether or not they have the label yet.
    pub fn of_operator(&self, label: &str) -> Vec<Arc<Subscription>> {
        self.store.indexed(&operator_key(label))
    }

    /// The Subscription that installs a CSV.
    pub fn of_csv(&self, csv: &Csv) -> Option<Arc<Subscription>> {
        // A CSV has its Operator's label from the start, before any Subscription's status names it.
        self.store.within(&csv.metadata.namespace).into_iter().find(|subscription| {
            subscription.status.installed_csv.as_ref() == Some(&csv.metadata.name)
                || csv.metadata.labels.contains_key(&operator_label(subscription))
        })
    }
}

/// Whether a Subscription must leave its package to a ClusterExtension.
///
/// The one that has begun to install keeps the package. If both have, or neither has, the older keeps it.
pub fn yields(subscription: &Subscription, extension: &ClusterExtension) -> bool {
    if extension.package() != subscription.spec.name || extension.hands_over() {
        return false;
    }

    let extension_has_begun = extension.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER);
    let subscription_has_begun = subscription.status.current_csv.is_some();

    if extension_has_begun != subscription_has_begun {
        return extension_has_begun;
    }
    extension.metadata.creation_timestamp < subscription.metadata.creation_timestamp
}
