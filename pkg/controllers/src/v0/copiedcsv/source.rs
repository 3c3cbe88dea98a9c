//! Which CSVs have copies, and where.

use std::sync::Arc;

use olm_api::{
    Csv, Key, OperatorGroup,
    csv::{Phase, Reason},
};
use olm_render::group;

use super::{Context, config};
use crate::cluster::is_admitted;

/// A CSV that may have copies.
pub(super) struct Source {
    pub csv: Arc<Csv>,
    pub group: Arc<OperatorGroup>,
    /// Whether OLMConfig turns its copies off. That holds only for the members of a global group.
    pub copies_are_disabled: bool,
    /// Whether the CSV controller has accepted it into its group. Until then, its copies are left as they are.
    pub is_admitted: bool,
}

impl Source {
    /// `None` if no CSV has this key, or if it should have no copies at all.
    pub(super) fn find(context: &Context, key: &Key) -> Option<Self> {
        let csv = context.csvs.get(key)?;
        if csv.metadata.is_deleting() || csv.is_copy() {
            return None;
        }

        let group = context.groups.of_namespace(&key.namespace).ok()?;
        let has_conflict = csv.status.reason == Some(Reason::InterOperatorGroupOwnerConflict);
        if has_conflict || group::mode_fault(&csv.spec, &group).is_some() {
            return None;
        }

        Some(Self {
            copies_are_disabled: group.is_global() && config::disables_copies(context),
            is_admitted: is_admitted(&csv, &group),
            csv,
            group,
        })
    }

    /// Whether it is on its way to another phase, and nothing needs its copies meanwhile. Unless the group is global, the
    /// operator's rights in a target do.
    pub(super) fn copies_may_wait(&self) -> bool {
        let has_settled = matches!(self.csv.status.phase, Some(Phase::Succeeded | Phase::Failed));

        self.group.is_global() && !has_settled
    }

    pub(super) fn wants_copy_in(&self, context: &Context, namespace: &String) -> bool {
        let is_allowed = !self.copies_are_disabled || context.protected_namespaces.contains(namespace);

        is_allowed && *namespace != self.csv.metadata.namespace && self.group.targets(namespace)
    }

    /// Every namespace in which it wants a copy.
    pub(super) fn namespaces_with_copies(&self, context: &Context) -> Vec<String> {
        let mut namespaces = if self.copies_are_disabled {
            context.protected_namespaces.clone()
        } else if self.group.is_global() {
            context.namespaces.keys().into_iter().map(|namespace| namespace.name).collect()
        } else {
            self.group.status.namespaces.clone()
        };

        namespaces.retain(|namespace| self.wants_copy_in(context, namespace));
        namespaces
    }
}
