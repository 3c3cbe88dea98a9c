//! Gives operators their namespaced rights in their group's targets, as far as [`olm_policy::promotion`] allows.
//!
//! To *promote* a Role is to repeat it, with its binding, in a target namespace or across the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use olm_api::{
    Csv, Key, Meta, OperatorGroup, Resource, kind, labels,
    rbac::{Role, Rule},
};
use olm_policy::{
    census::Claimant,
    promotion::{self, Candidate, Decision, Grant, Occupants, PROMOTED_FROM},
};
use olm_render::roles;
use olm_runtime::Store;
use serde_json::{Map, Value, json};

use super::{Context, NAME_TAKEN};
use crate::{
    apply::{self, Precondition},
    cluster::{
        Copy,
        index::{copied_from, owned_by, owned_within},
        is_admitted,
    },
    install::{Installer, Origin},
};

/// Where a CSV's rights are repeated.
enum Target {
    Cluster,
    /// A target namespace. What is promoted there is owned by the CSV's copy, and goes with it.
    Namespace(Arc<Copy>),
}

impl Target {
    fn copy(&self) -> Option<&Meta> {
        match self {
            Self::Cluster => None,
            Self::Namespace(copy) => Some(&copy.metadata),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Cluster => "across the cluster".into(),
            Self::Namespace(copy) => format!("in namespace {}", copy.metadata.namespace),
        }
    }
}

/// The promotions that one pass over a namespace has chosen. Any other is left over.
#[derive(Default)]
struct Chosen {
    roles: BTreeMap<Key, Vec<Rule>>,
    bindings: BTreeSet<Key>,
}

impl Chosen {
    /// Two promotions may share a role that has the same rules, but never a binding.
    fn has_room_for(&self, Candidate { role, binding, .. }: &Candidate) -> bool {
        let role_fits = self.roles.get(&role.metadata.key()).is_none_or(|rules| rules == role.rules());
        role_fits && !self.bindings.contains(&binding.metadata.key())
    }

    fn add(&mut self, Candidate { role, binding, .. }: &Candidate) {
        self.roles.insert(role.metadata.key(), role.rules().to_vec());
        self.bindings.insert(binding.metadata.key());
    }
}

/// Brings the promotions of a namespace's operators up to date. One failed write stops no other.
pub(super) async fn sync(context: &Context, namespace: &str) -> Result<()> {
    let mut chosen = Chosen::default();
    let Ok(group) = context.groups.of_namespace(namespace) else {
        return remove_leftovers(context, namespace, &[], &chosen).await;
    };

    let mut members = context.csvs.operators(namespace);
    members.retain(|csv| !csv.metadata.is_deleting() && is_admitted(csv, &group));

    let mut outcome = Ok(());
    for csv in &members {
        let promoted = promote(context, csv, &group, &mut chosen).await;
        outcome = outcome.and(promoted);
    }

    remove_leftovers(context, namespace, &members, &chosen).await?;
    outcome
}

async fn promote(context: &Context, csv: &Csv, group: &OperatorGroup, chosen: &mut Chosen) -> Result<()> {
    // A scoped group promotes with its own account's rights, so that it can gain nothing this way.
    let installer = context.installers.for_group(Claimant::of_csv(csv), group);

    let owner = owned_by(&kind::CSV, &csv.metadata.key());
    let grants = promotion::grants(csv, &context.rbac.roles.indexed(&owner), &context.rbac.bindings.indexed(&owner));

    let mut outcome = Ok(());
    for target in targets(context, group, csv) {
        for grant in &grants {
            if let Some(candidate) = choose(context, csv, grant, &target, chosen) {
                chosen.add(&candidate);

                let written = write(context, &installer, &candidate).await;
                outcome = outcome.and(written);
            }
        }
    }
    outcome
}

/// A namespace counts only once the CSV has its copy there.
fn targets(context: &Context, group: &OperatorGroup, csv: &Csv) -> Vec<Target> {
    if group.is_global() {
        return vec![Target::Cluster];
    }

    let copies = context.copies.indexed(&csv.metadata.key().to_string());
    copies.into_iter().filter(|copy| group.targets(&copy.metadata.namespace)).map(Target::Namespace).collect()
}

/// The role and binding to write for a grant. `None` if none is needed, or if none can be had, which an Event then says.
fn choose(context: &Context, csv: &Csv, grant: &Grant, target: &Target, chosen: &Chosen) -> Option<Candidate> {
    let mut options = Vec::new();

    for candidate in promotion::candidates(csv, grant, target.copy()) {
        if chosen.has_room_for(&candidate) {
            let occupants = occupants(context, &candidate);
            options.push((candidate, occupants));
        }
    }

    match promotion::decide(csv, grant, &options, has_access(context, grant, target)) {
        Decision::Promote(position) => {
            let (candidate, _) = options.swap_remove(position);
            Some(candidate)
        }
        Decision::NotNeeded => None,
        Decision::NoFreeName => {
            let message = format!(
                "Role {} cannot be repeated {}: other roles or bindings use each name that it could have",
                grant.role.metadata.name,
                target.describe()
            );
            context.recorder.warning(&kind::CSV, &csv.metadata, NAME_TAKEN, &message);
            None
        }
    }
}

/// What has a candidate's names now, and what refers to its role's name.
fn occupants(context: &Context, Candidate { role, binding, .. }: &Candidate) -> Occupants {
    let rbac = &context.rbac;
    let role_key = role.metadata.key();
    let binding_key = binding.metadata.key();

    let mut occupants = if role_key.namespace.is_empty() {
        Occupants {
            role: rbac.cluster_roles.get(&role_key),
            binding: rbac.cluster_bindings.get(&binding_key),
            bindings_of_role: rbac.bindings_of_role(&role_key.name),
        }
    } else {
        Occupants {
            role: rbac.roles.get(&role_key),
            binding: rbac.bindings.get(&binding_key),
            bindings_of_role: rbac.bindings.within(&role_key.namespace),
        }
    };

    let role_kind = &binding.role_ref.kind;
    occupants
        .bindings_of_role
        .retain(|other| other.role_ref.kind == *role_kind && other.role_ref.name == role_key.name);
    occupants
}

/// Whether a grant's accounts have its rights in the target without any promotion.
fn has_access(context: &Context, grant: &Grant, target: &Target) -> bool {
    let within = target.copy().map_or("", |copy| &copy.namespace);

    // A promoted role goes with its own CSV, so it does not count. Upstream's have no mark, but the Role's name.
    let is_promoted = |role: &Role| {
        !role.metadata.annotation(PROMOTED_FROM).is_empty() || role.metadata.name == grant.role.metadata.name
    };

    grant.binding.subjects.iter().all(|account| {
        let mut rights = context.rbac.rights(&account.namespace, &account.name, within);
        rights.roles.retain(|role| !is_promoted(role));
        rights.allow(grant.role.rules())
    })
}

async fn write(context: &Context, installer: &Installer, Candidate { role, binding, .. }: &Candidate) -> Result<()> {
    let rbac = &context.rbac;
    let role_object = roles::role_object(role);
    let binding_object = roles::binding_object(binding);

    if role.metadata.namespace.is_empty() {
        stop_aggregating(context, &role.metadata).await?;
        installer.ensure(&rbac.cluster_roles, &role_object, Origin::Daemon).await?;
        installer.ensure(&rbac.cluster_bindings, &binding_object, Origin::Daemon).await
    } else {
        installer.ensure(&rbac.roles, &role_object, Origin::Daemon).await?;
        installer.ensure(&rbac.bindings, &binding_object, Origin::Daemon).await
    }
}

/// Takes off a promoted ClusterRole the labels by which other roles would gather its rules.
async fn stop_aggregating(context: &Context, wanted: &Meta) -> Result<()> {
    let Some(live) = context.rbac.cluster_roles.get(&wanted.key()) else {
        return Ok(());
    };

    let is_selected = |label: &str| context.rbac.is_aggregated_by(label);
    let unwanted = promotion::aggregating_labels(&live.metadata, wanted, is_selected);
    if unwanted.is_empty() {
        return Ok(());
    }

    let removals: Map<_, _> = unwanted.into_iter().map(|label| (label, Value::Null)).collect();
    let patch = json!({"metadata": {"labels": removals}});
    apply::amend(&context.client, &kind::CLUSTER_ROLE, &live.metadata, patch, Precondition::Unchanged).await?;
    Ok(())
}

async fn remove_leftovers(context: &Context, namespace: &str, members: &[Arc<Csv>], chosen: &Chosen) -> Result<()> {
    let rbac = &context.rbac;

    let is_promoted = |object: &Meta| object.annotation(PROMOTED_FROM) == namespace;
    let is_left_binding = |binding: &Meta| is_promoted(binding) && !chosen.bindings.contains(&binding.key());
    let is_left_role = |role: &Meta| is_promoted(role) && !chosen.roles.contains_key(&role.key());

    let cluster_wide = owned_within(&kind::CSV, namespace);
    remove_where(context, &rbac.cluster_bindings, &cluster_wide, is_left_binding).await?;
    remove_where(context, &rbac.cluster_roles, &cluster_wide, is_left_role).await?;

    // In target namespaces, those of any other CSV go with the copy that owns them.
    let in_targets = copied_from(namespace);
    let is_members = |object: &Meta| members.iter().any(|csv| csv.metadata.name == object.label(labels::OWNER));
    remove_where(context, &rbac.bindings, &in_targets, |binding| is_members(binding) && is_left_binding(binding))
        .await?;
    remove_where(context, &rbac.roles, &in_targets, |role| is_members(role) && is_left_role(role)).await
}

/// Removes the leftovers under an index key, each on behalf of the CSV or the copy that its labels name.
async fn remove_where<T: Resource>(
    context: &Context,
    store: &Store<T>,
    index_key: &str,
    is_left_over: impl Fn(&Meta) -> bool,
) -> Result<()> {
    for object in store.indexed(index_key) {
        if let Some(owner) = labels::owner(object.meta(), &kind::CSV)
            && is_left_over(object.meta())
        {
            let installer = context.installers.with_daemon_rights(Claimant::of_csv_key(&owner));
            installer.remove(&store.kind, object.meta()).await?;
        }
    }
    Ok(())
}
