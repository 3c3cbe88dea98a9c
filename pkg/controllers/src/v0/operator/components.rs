//! The kinds of object that can be an Operator's components, and how a change to one wakes its Operator.

use std::{sync::Arc, time::Duration};

use olm_api::{Condition, Csv, Key, Kind, Meta, Resource, field, labels, operator::Component};
use olm_runtime::{Queue, Store};

use crate::cluster::{Csvs, Stores, owning_csvs};

/// An install changes a score of components within this time, which then cost one write.
const SETTLE_TIME: Duration = Duration::from_secs(1);

/// What an Operator needs to know of an object of any kind.
pub(super) struct Object {
    pub metadata: Meta,
    conditions: Vec<Condition>,
}

/// Finds the objects under an index key. It hides the type of the store.
type Find = Box<dyn Fn(&str) -> Vec<Object> + Send + Sync>;

pub(super) struct ComponentKind {
    pub kind: Kind,
    find: Find,
}

impl ComponentKind {
    pub(super) fn find(&self, index_key: &str) -> Vec<Object> {
        (self.find)(index_key)
    }

    /// The objects that have an Operator's label, as its status lists them.
    pub(super) fn components(&self, label: &str) -> Vec<Component> {
        let component = |object: Object| Component {
            kind: self.kind.kind.to_string(),
            api_version: self.kind.api_version.to_string(),
            namespace: object.metadata.namespace,
            name: object.metadata.name,
            conditions: object.conditions,
            ..Component::default()
        };
        self.find(label).into_iter().map(component).collect()
    }
}

/// Returns every kind of component. From now on, a change to an object of one queues its Operators.
pub(super) fn watch_all_kinds(stores: &Stores, queue: Arc<Queue>) -> Vec<ComponentKind> {
    let waker = Waker { queue, csvs: stores.csvs() };
    let rbac = stores.rbac();

    vec![
        waker.watch(&stores.csvs(), phase_as_conditions),
        waker.watch(&stores.subscriptions(), |subscription| subscription.status.conditions.clone()),
        waker.watch(&stores.plans(), |plan| plan.status.conditions.clone()),
        waker.watch(&stores.conditions(), |condition| condition.status.conditions.clone()),
        waker.watch(&stores.deployments(), |deployment| deployment.status.conditions.clone()),
        waker.watch(&stores.api_services(), |api_service| api_service.status.conditions.clone()),
        waker.watch(&stores.crds(), |crd| crd.status.conditions.clone().unwrap_or_default()),
        waker.watch(&stores.services(), no_conditions),
        waker.watch(&stores.secrets(), no_conditions),
        waker.watch(&stores.config_maps(), no_conditions),
        waker.watch(&stores.accounts(), no_conditions),
        waker.watch(&stores.namespaces(), no_conditions),
        waker.watch(&rbac.roles, no_conditions),
        waker.watch(&rbac.bindings, no_conditions),
        waker.watch(&rbac.cluster_roles, no_conditions),
        waker.watch(&rbac.cluster_bindings, no_conditions),
    ]
}

fn no_conditions<T>(_: &T) -> Vec<Condition> {
    Vec::new()
}

/// A CSV's own conditions are a history, so its phase is shown in their place.
fn phase_as_conditions(csv: &Csv) -> Vec<Condition> {
    let status = &csv.status;
    let Some(phase) = &status.phase else {
        return Vec::new();
    };

    vec![Condition {
        last_transition_time: status.last_transition_time.map(Into::into),
        last_update_time: status.last_update_time.map(Into::into),
        ..Condition::new(phase, true, field::text(&status.reason), &status.message)
    }]
}

/// The key of the Operator whose components have this label.
pub(super) fn operator_with_label(label: &str) -> Key {
    Key::cluster(label.strip_prefix(labels::COMPONENT_PREFIX).unwrap_or(label))
}

#[derive(Clone)]
struct Waker {
    queue: Arc<Queue>,
    csvs: Csvs,
}

impl Waker {
    fn watch<T: Resource>(&self, store: &Arc<Store<T>>, conditions_of: fn(&T) -> Vec<Condition>) -> ComponentKind {
        let waker = self.clone();
        store.on_change(move |change| {
            for object in change.objects() {
                waker.wake(object.meta());
            }
        });

        let kind = store.kind.clone();
        let store = store.clone();
        let describe = move |object: &T| Object { metadata: object.meta().clone(), conditions: conditions_of(object) };
        let find = move |index_key: &str| store.indexed(index_key).iter().map(|object| describe(object)).collect();

        ComponentKind { kind, find: Box::new(find) }
    }

    /// Wakes the Operators whose label an object has, and those whose label it may need: that of a CSV which owns it,
    /// or which lists it as an API.
    fn wake(&self, object: &Meta) {
        self.wake_labelled(object);

        let mut csvs = owning_csvs(object);
        csvs.extend(self.csvs.keys_using_api(&object.name));

        for key in csvs {
            if let Some(csv) = self.csvs.get(&key) {
                self.wake_labelled(&csv.metadata);
            }
        }
    }

    fn wake_labelled(&self, object: &Meta) {
        for label in labels::components(object).keys() {
            self.queue.add_after(operator_with_label(label), SETTLE_TIME);
        }
    }
}
