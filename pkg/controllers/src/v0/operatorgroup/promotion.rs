//! Gives operators their namespaced rights in their group's targets, as far as [`olm_policy::promotion`] allows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use olm_api::{Csv, Json, Key, Meta, OperatorGroup, Resource, kind, labels, rbac::Rule};
use olm_policy::census::Claimant;
use olm_policy::promotion::{self, Candidate, Decision, Grant, Occupants, PROMOTED_FROM};
use olm_render::roles;
use olm_runtime::Store;
use serde_json::{Map, Value, json};

use crate::{
    cluster::is_admitted,
    cluster::{
        self, Context,
        index::{owned_by, owned_within},
    },
    install::{Installer, Origin},
};

/// The promotions that one pass over a namespace has chosen. Any other is left over.
#[derive(Default)]
struct Chosen {
    roles: BTreeMap<Key, Vec<Rule>>,
    bindings: BTreeSet<Key>,
}

impl Chosen {
    fn has_room_for(&self, Candidate { role, binding, .. }: &Candidate) -> bool {
        let role_fits = self.roles.get(&role.metadata.key()).is_none_or(|rules| rules == role.rules());
        role_fits && !self.bindings.contains(&binding.metadata.key())
    }

    fn add(&mut self, Candidate { role, binding, .. }: &Candidate) {
        self.roles.insert(role.metadata.key(), role.rules().to_vec());
        self.bindings.insert(binding.metadata.key());
    }
}

/// The copies of a CSV beside which its rights are repeated. A global group has the one place `None`: the cluster.
fn places(context: &Context, group: &OperatorGroup, csv: &Csv) -> Vec<Option<Meta>> {
    if group.is_global() {
        return vec![None];
    }

    let copies = context.copies.indexed(&csv.metadata.key().to_string());
    let targeted = copies.iter().filter(|copy| group.targets(&copy.metadata.namespace));
    targeted.map(|copy| Some(copy.metadata.clone())).collect()
}

fn occupants(context: &Context, Candidate { role, binding, .. }: &Candidate) -> Occupants {
    let Meta { namespace, name, .. } = &role.metadata;
    let (roles, bindings, mut bindings_of_role) = if namespace.is_empty() {
        let referring = context.rbac.bindings_of_role(name);
        (&context.cluster_roles, &context.cluster_bindings, referring)
    } else {
        (&context.roles, &context.bindings, context.bindings.within(namespace))
    };
    bindings_of_role.retain(|other| other.role_ref.kind == binding.role_ref.kind && other.role_ref.name == *name);

    Occupants { role: roles.find(namespace, name), binding: bindings.get(&binding.metadata.key()), bindings_of_role }
}

fn has_access(context: &Context, grant: &Grant, copy: Option<&Meta>) -> bool {
    let within = copy.map_or("", |copy| &copy.namespace);
    grant.binding.subjects.iter().all(|account| {
        let mut rights = context.rights(&account.namespace, &account.name, within);
        // A promoted role goes with its own CSV, so it does not count. Upstream's have no mark, but the Role's name.
        rights.roles.retain(|role| {
            role.metadata.annotation(PROMOTED_FROM).is_empty() && role.metadata.name != grant.role.metadata.name
        });
        rights.allow(grant.role.rules())
    })
}

fn choose(context: &Context, csv: &Csv, grant: &Grant, copy: Option<&Meta>, chosen: &Chosen) -> Option<Candidate> {
    let mut options = Vec::new();
    for candidate in promotion::candidates(csv, grant, copy) {
        if chosen.has_room_for(&candidate) {
            let occupants = occupants(context, &candidate);
            options.push((candidate, occupants));
        }
    }

    match promotion::decide(csv, grant, &options, has_access(context, grant, copy)) {
        Decision::Promote(position) => Some(options.swap_remove(position).0),
        Decision::NotNeeded => None,
        Decision::NoFreeName => {
            let place = copy.map_or("across the cluster".into(), |copy| format!("in namespace {}", copy.namespace));
            let message = format!(
                "Role {} cannot be repeated {place}: other roles or bindings use each name that it could have",
                grant.role.metadata.name
            );
            context.recorder.warning(&kind::CSV, &csv.metadata, "NameTaken", &message);
            None
        }
    }
}

async fn stop_aggregating(context: &Context, wanted: &Meta) -> Result<()> {
    let Some(live) = context.cluster_roles.get(&wanted.key()) else { return Ok(()) };

    let is_selected = |label: &str| {
        let selects = |selector: &Value| {
            selector["matchLabels"].get(label).is_some()
                || selector.list("/matchExpressions").iter().any(|expression| expression["key"] == label)
        };
        context.cluster_roles.any(|role| role.aggregation_rule.list("/clusterRoleSelectors").iter().any(selects))
    };
    let unwanted = promotion::aggregating_labels(&live.metadata, wanted, is_selected);
    if unwanted.is_empty() {
        return Ok(());
    }

    let removals: Map<_, _> = unwanted.into_iter().map(|label| (label, Value::Null)).collect();
    context.client.patch_seen(&kind::CLUSTER_ROLE, &live.metadata, json!({"metadata": {"labels": removals}})).await?;
    Ok(())
}

async fn write(context: &Context, installer: &Installer, Candidate { role, binding, .. }: &Candidate) -> Result<()> {
    let role_object = roles::role_object(role);
    let binding_object = roles::binding_object(binding);

    if role.metadata.namespace.is_empty() {
        stop_aggregating(context, &role.metadata).await?;
        installer.ensure(&context.cluster_roles, &role_object, Origin::Daemon).await?;
        installer.ensure(&context.cluster_bindings, &binding_object, Origin::Daemon).await
    } else {
        installer.ensure(&context.roles, &role_object, Origin::Daemon).await?;
        installer.ensure(&context.bindings, &binding_object, Origin::Daemon).await
    }
}

/// Removes the promotions under an index term that pass a test, each on behalf of the CSV or the copy that it names.
async fn remove_where<T: Resource>(
    context: &Context,
    store: &Store<T>,
    term: &str,
    is_left: impl Fn(&Meta) -> bool,
) -> Result<()> {
    for object in store.indexed(term) {
        if let Some(owner) = labels::owner(object.meta(), &kind::CSV).filter(|_| is_left(object.meta())) {
            context
                .installers
                .with_daemon_rights(Claimant::of_csv_key(&owner))
                .remove(&store.kind, object.meta())
                .await?;
        }
    }
    Ok(())
}

async fn remove_leftovers(context: &Context, namespace: &str, admitted: &[Arc<Csv>], chosen: &Chosen) -> Result<()> {
    let is_promoted = |object: &Meta| object.annotation(PROMOTED_FROM) == namespace;
    let is_left_binding = |binding: &Meta| is_promoted(binding) && !chosen.bindings.contains(&binding.key());
    let is_left_role = |role: &Meta| is_promoted(role) && !chosen.roles.contains_key(&role.key());

    let cluster_wide = owned_within(&kind::CSV, namespace);
    remove_where(context, &context.cluster_bindings, &cluster_wide, is_left_binding).await?;
    remove_where(context, &context.cluster_roles, &cluster_wide, is_left_role).await?;

    // In target namespaces, those of any other CSV go with the copy that owns them.
    let in_targets = cluster::index::copied_from(namespace);
    let is_judged = |object: &Meta| admitted.iter().any(|csv| csv.metadata.name == object.label(labels::OWNER));
    remove_where(context, &context.bindings, &in_targets, |binding| is_judged(binding) && is_left_binding(binding))
        .await?;
    remove_where(context, &context.roles, &in_targets, |role| is_judged(role) && is_left_role(role)).await?;
    Ok(())
}

/// Brings the promotions of a namespace's operators up to date. One failed write stops no other.
pub(super) async fn sync(context: &Context, namespace: &str) -> Result<()> {
    let mut chosen = Chosen::default();
    let Ok(group) = context.group(namespace) else {
        return remove_leftovers(context, namespace, &[], &chosen).await;
    };

    let mut admitted = context.operators(namespace);
    admitted.retain(|csv| !csv.metadata.is_deleting() && is_admitted(csv, &group));

    let mut outcome = Ok(());
    for csv in &admitted {
        // A scoped group promotes with its own account's rights, so that it can gain nothing this way.
        let installer = context.installers.for_group(Claimant::of_csv(csv), &group);
        let owner = owned_by(&kind::CSV, &csv.metadata.key());
        let grants = promotion::grants(csv, &context.roles.indexed(&owner), &context.bindings.indexed(&owner));

        for copy in places(context, &group, csv) {
            for grant in &grants {
                let Some(candidate) = choose(context, csv, grant, copy.as_ref(), &chosen) else { continue };
                chosen.add(&candidate);
                outcome = outcome.and(write(context, &installer, &candidate).await);
            }
        }
    }

    remove_leftovers(context, namespace, &admitted, &chosen).await?;
    outcome
}
