//! The cached OperatorGroups, which are found by their namespace, their targets and their APIs.

use std::{collections::BTreeSet, ops::Deref, sync::Arc};

use olm_api::{Csv, OperatorGroup, builtin::Crd, csv};
use olm_policy::user_roles;
use olm_render::group;
use olm_runtime::Store;

/// The index key of the groups that have a label selector.
const HAS_SELECTOR: &str = "selector";
/// What a global group has in `status.namespaces`.
const ALL_NAMESPACES: &str = "";

/// The store of OperatorGroups.
#[derive(Clone)]
pub struct Groups {
    store: Arc<Store<OperatorGroup>>,
}

impl Deref for Groups {
    type Target = Arc<Store<OperatorGroup>>;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

/// Why a namespace has no OperatorGroup that its operators can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoUsableGroup {
    #[error("no operator group found that is managing this namespace")]
    Missing,
    #[error("more than one operator group(s) are managing this namespace count={count}")]
    TooMany { count: usize },
}

impl NoUsableGroup {
    pub fn reason(self) -> csv::Reason {
        match self {
            Self::Missing => csv::Reason::NoOperatorGroup,
            Self::TooMany { .. } => csv::Reason::TooManyOperatorGroups,
        }
    }
}

fn target_key(namespace: &str) -> String {
    format!("target:{namespace}")
}

fn api_key(api: &str) -> String {
    format!("api:{api}")
}

pub(super) fn index_keys(group: &OperatorGroup) -> Vec<String> {
    let mut keys = Vec::new();

    for namespace in &group.status.namespaces {
        keys.push(target_key(namespace));
    }
    for api in group.provided_apis() {
        keys.push(api_key(&api));
    }
    if group.spec.selector.is_some() {
        keys.push(HAS_SELECTOR.into());
    }
    keys
}

impl Groups {
    pub(super) fn new(store: Arc<Store<OperatorGroup>>) -> Self {
        Self { store }
    }

    /// The one group that a namespace must have for operators to run in it.
    pub fn of_namespace(&self, namespace: &str) -> Result<Arc<OperatorGroup>, NoUsableGroup> {
        match self.store.within(namespace).as_slice() {
            [] => Err(NoUsableGroup::Missing),
            [group] => Ok(group.clone()),
            groups => Err(NoUsableGroup::TooMany { count: groups.len() }),
        }
    }

    /// The groups that serve a namespace, with the global ones last. The empty name finds only the global ones.
    pub fn targeting(&self, namespace: &str) -> Vec<Arc<OperatorGroup>> {
        let mut groups = Vec::new();

        if namespace != ALL_NAMESPACES {
            groups.extend(self.store.indexed(&target_key(namespace)));
        }
        groups.extend(self.store.indexed(&target_key(ALL_NAMESPACES)));
        groups
    }

    /// The groups that list any of these APIs as provided. A group comes once for each of them that it lists.
    pub fn providing(&self, apis: &BTreeSet<String>) -> Vec<Arc<OperatorGroup>> {
        apis.iter().flat_map(|api| self.store.indexed(&api_key(api))).collect()
    }

    pub fn with_selectors(&self) -> Vec<Arc<OperatorGroup>> {
        self.store.indexed(HAS_SELECTOR)
    }

    /// Whether a CRD that a CSV lists as owned counts as that CSV's. A tenant could list any CRD.
    pub fn may_claim_crd(&self, csv: &Csv, crd: &Crd) -> bool {
        let namespace = &csv.metadata.namespace;
        let groups = self.store.within(namespace);
        let is_scoped = groups.iter().any(|group| group.spec.service_account_name.is_some());

        user_roles::may_claim_crd(namespace, is_scoped, &crd.metadata)
    }
}

/// Whether the CSV controller has accepted a CSV as a member of its group.
pub fn is_admitted(csv: &Csv, group: &OperatorGroup) -> bool {
    let has_phase = csv.status.phase.is_some();
    let is_annotated =
        group::annotations(group).iter().all(|(key, value)| csv.metadata.annotations.get(key) == Some(value));
    let is_refused = csv.status.reason == Some(group::CONFLICT) || csv.status.reason == Some(group::STATIC);

    has_phase && is_annotated && !is_refused && group::mode_fault(&csv.spec, group).is_none()
}
