//! The cached ClusterServiceVersions, and which of them replace which.

use std::{ops::Deref, sync::Arc};

use olm_api::{Csv, Key};
use olm_runtime::Store;

use super::index;

/// The store of CSVs, without their copies.
#[derive(Clone)]
pub struct Csvs {
    store: Arc<Store<Csv>>,
}

impl Deref for Csvs {
    type Target = Arc<Store<Csv>>;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

/// A CSV is also found by the name of each CRD and APIService that it owns or requires, and by its status's reason.
pub(super) fn index_keys(csv: &Csv) -> Vec<String> {
    let mut keys = index::common_keys(csv);

    let crds = &csv.spec.customresourcedefinitions;
    for crd in crds.owned.iter().chain(&crds.required) {
        keys.push(crd.name.clone());
    }

    let api_services = &csv.spec.apiservicedefinitions;
    for api_service in api_services.owned.iter().chain(&api_services.required) {
        keys.push(api_service.api_service_name());
    }

    if let Some(reason) = &csv.status.reason {
        keys.push(reason.to_string());
    }
    keys
}

impl Csvs {
    pub(super) fn new(store: Arc<Store<Csv>>) -> Self {
        Self { store }
    }

    /// The CSVs that own or require the CRD or APIService of this name.
    pub fn using_api(&self, name: &str) -> Vec<Arc<Csv>> {
        self.store.indexed(name)
    }

    /// The keys of [`Self::using_api`].
    pub fn keys_using_api(&self, name: &str) -> Vec<Key> {
        self.store.indexed_keys(name)
    }

    /// The keys of the CSVs whose status has this reason.
    pub fn keys_with_reason(&self, reason: impl AsRef<str>) -> Vec<Key> {
        self.store.indexed_keys(reason.as_ref())
    }

    /// The CSVs that run in a namespace. That leaves out a copy which has lost its label.
    pub fn operators(&self, namespace: &str) -> Vec<Arc<Csv>> {
        let mut csvs = self.store.within(namespace);
        csvs.retain(|csv| !csv.is_copy());
        csvs
    }

    /// The CSV that this one replaces.
    pub fn predecessor(&self, csv: &Csv) -> Option<Arc<Csv>> {
        self.operators(&csv.metadata.namespace).into_iter().find(|older| csv.replaces(older))
    }

    /// The CSVs that replace this one, directly or through others. The nearest come first.
    pub fn successors(&self, csv: &Csv) -> Vec<Arc<Csv>> {
        successors_among(csv, self.operators(&csv.metadata.namespace))
    }

    /// Whether the two are the same CSV, or one replaces the other, however many lie between them.
    pub fn in_one_chain(&self, first: &Csv, second: &Csv) -> bool {
        first.metadata.uid == second.metadata.uid || self.precedes(first, second) || self.precedes(second, first)
    }

    fn precedes(&self, older: &Csv, newer: &Csv) -> bool {
        self.successors(older).iter().any(|successor| successor.metadata.uid == newer.metadata.uid)
    }
}

/// Searches breadth first. Each candidate is taken at most once, so CSVs that replace each other end the search.
fn successors_among(csv: &Csv, mut candidates: Vec<Arc<Csv>>) -> Vec<Arc<Csv>> {
    candidates.retain(|candidate| candidate.metadata.name != csv.metadata.name && !candidate.metadata.is_deleting());

    let mut successors: Vec<_> = candidates.extract_if(.., |candidate| candidate.replaces(csv)).collect();
    let mut visited = 0;

    while let Some(replaced) = successors.get(visited).cloned() {
        successors.extend(candidates.extract_if(.., |candidate| candidate.replaces(&replaced)));
        visited += 1;
    }
    successors
}

#[cfg(test)]
mod tests {
    use super::*;

    fn csv(name: &str, replaces: &str) -> Arc<Csv> {
        let object = serde_json::json!({"metadata": {"name": name}, "spec": {"replaces": replaces}});
        Arc::new(serde_json::from_value(object).unwrap())
    }

    fn successors(of: &Arc<Csv>, all: &[Arc<Csv>]) -> Vec<String> {
        successors_among(of, all.to_vec()).iter().map(|csv| csv.metadata.name.clone()).collect()
    }

    #[test]
    fn the_nearest_successor_comes_first() {
        let all = [csv("v3", "v2"), csv("v2", "v1"), csv("v1", "v0"), csv("other", "")];

        assert_eq!(successors(&all[2], &all), ["v2", "v3"]);
        assert!(successors(&all[0], &all).is_empty());
    }

    #[test]
    fn csvs_that_replace_each_other_end_the_search() {
        let all = [csv("v1", "v2"), csv("v2", "v1")];

        assert_eq!(successors(&all[0], &all), ["v2"]);
    }
}
