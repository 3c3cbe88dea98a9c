//! Which of an operator's namespaced rights are repeated in its target namespaces, and under which names.
//!
//! The Roles and RoleBindings to promote are found by their `olm.owner*` labels, and anyone who may write Roles beside
//! the operator can set those. So the labels only nominate an object. What is granted, and to whom, is limited by the
//! CSV's `permissions`, and a name is used only if that takes nothing from anyone and gives nothing to anyone else.

use std::{collections::BTreeSet, sync::Arc};

use olm_api::{
    Csv, Key, Meta, kind, labels,
    rbac::{Binding, Role, Rule, Subject},
};
use olm_render::{crd::installed_alongside, hash, permissions, roles};

/// Marks a role or binding that repeats one of a CSV's own. Its value is that CSV's namespace.
pub const PROMOTED_FROM: &str = "olm.operatorframework.io/promoted-from";

/// A Role and its binding in the operator's namespace, cut down to what the CSV declares.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub role: Role,
    pub binding: Binding,
    /// Whether both have the name that OLM derives from the CSV.
    is_generated: bool,
}

/// A grant as it would be written in one place, under one pair of names.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub role: Role,
    pub binding: Binding,
    /// False for names that a tenant may have chosen. A promotion that has them already keeps them.
    may_be_new: bool,
}

/// What the cluster holds under a candidate's names.
#[derive(Default)]
pub struct Occupants {
    pub role: Option<Arc<Role>>,
    pub binding: Option<Arc<Binding>>,
    /// Every binding that refers to the role's name, whether or not the role exists.
    pub bindings_of_role: Vec<Arc<Binding>>,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Write the candidate at this position.
    Promote(usize),
    /// The accounts have these rights there already.
    NotNeeded,
    NoFreeName,
}

#[derive(Debug, PartialEq)]
enum Standing {
    Promoted,
    Free,
    Unusable,
}

fn grants_all(held: &[&Rule], wanted: &[Rule]) -> bool {
    wanted.iter().all(|rule| rule.is_granted_by(held))
}

/// The rules that the CSV's `permissions` give a subject. None unless it is one of their ServiceAccounts.
fn declared_rules<'a>(csv: &'a Csv, subject: &Subject) -> Option<Vec<&'a Rule>> {
    if subject.kind != kind::SERVICE_ACCOUNT.kind || subject.namespace != csv.metadata.namespace {
        return None;
    }

    let all = &csv.spec.install.spec.permissions;
    let own: Vec<_> = all.iter().filter(|permission| permissions::account(permission) == subject.name).collect();
    if own.is_empty() {
        return None;
    }
    Some(own.into_iter().flat_map(|permission| &permission.rules).collect())
}

fn is_declared(csv: &Csv, subject: &Subject, rules: &[Rule]) -> bool {
    declared_rules(csv, subject).is_some_and(|declared| grants_all(&declared, rules))
}

/// A binding's subjects, with the namespace that a ServiceAccount may leave out.
fn subjects_of(binding: &Binding) -> Vec<Subject> {
    let mut subjects = binding.subjects.clone();
    for subject in &mut subjects {
        if subject.kind == kind::SERVICE_ACCOUNT.kind && subject.namespace.is_empty() {
            subject.namespace.clone_from(&binding.metadata.namespace);
        }
    }
    subjects
}

/// The role's rules that are declared, followed by the declared rules that its wider ones include.
fn overlap(role: &Role, declared: &[&Rule]) -> Vec<Rule> {
    let held: Vec<_> = role.rules().iter().collect();
    let mut rules: Vec<_> = role.rules().iter().filter(|rule| rule.is_granted_by(declared)).cloned().collect();

    for rule in declared {
        let kept: Vec<_> = rules.iter().collect();
        if rule.is_granted_by(&held) && !rule.is_granted_by(&kept) {
            rules.push((*rule).clone());
        }
    }
    rules
}

/// As much of a role as the CSV declares for one of the subjects.
fn declared_part(csv: &Csv, role: &Role, subjects: &[Subject]) -> Option<Vec<Rule>> {
    if subjects.iter().any(|subject| is_declared(csv, subject, role.rules())) {
        return Some(role.rules().to_vec());
    }

    let declarations = subjects.iter().filter_map(|subject| declared_rules(csv, subject));
    declarations.map(|declared| overlap(role, &declared)).find(|rules| !rules.is_empty())
}

/// An object's name with only the labels that OLM gives. Any other could make the role aggregate into someone else's.
fn plain_metadata(csv: &Csv, original: &Meta) -> Meta {
    let own = olm_render::owned_labels(&csv.metadata);
    let mut labels = original.labels.clone();
    labels.retain(|label, _| own.contains_key(label) || label == labels::PERMISSIONS_HASH);
    labels.extend(labels::managed());
    olm_render::meta(original.key(), labels)
}

/// The keys of the roles and bindings that OLM generates for a CSV's `permissions` and `clusterPermissions`.
fn generated_keys(csv: &Csv) -> BTreeSet<Key> {
    let objects = permissions::render(csv, &csv.metadata.namespace);
    objects.iter().filter(|object| object["kind"] != *kind::SERVICE_ACCOUNT.kind).map(Key::of).collect()
}

impl Grant {
    fn is_implied_by(&self, others: &[Self]) -> bool {
        self.binding.subjects.iter().all(|subject| {
            let bound = others.iter().filter(|other| other.binding.subjects.contains(subject));
            let held: Vec<_> = bound.flat_map(|other| other.role.rules()).collect();
            grants_all(&held, self.role.rules())
        })
    }
}

/// What to promote, given the Roles and RoleBindings whose labels name the CSV as their owner.
pub fn grants(csv: &Csv, roles: &[Arc<Role>], bindings: &[Arc<Binding>]) -> Vec<Grant> {
    let namespace = &csv.metadata.namespace;
    let generated = generated_keys(csv);

    let mut nominated = Vec::new();
    for binding in bindings {
        if binding.metadata.namespace != *namespace || binding.role_ref.kind != kind::ROLE.kind {
            continue;
        }
        let role_key = Key::new(namespace, &binding.role_ref.name);
        let Some(role) = roles.iter().find(|role| role.metadata.key() == role_key) else { continue };

        let mut subjects = subjects_of(binding);
        let Some(rules) = declared_part(csv, role, &subjects) else { continue };
        subjects.retain(|subject| is_declared(csv, subject, &rules));

        nominated.push(Grant {
            role: Role { metadata: plain_metadata(csv, &role.metadata), rules: Some(rules), ..Role::default() },
            binding: Binding {
                metadata: plain_metadata(csv, &binding.metadata),
                role_ref: binding.role_ref.clone(),
                subjects,
            },
            is_generated: generated.contains(&role_key) && binding.metadata.name == role_key.name,
        });
    }

    // A pair that someone made by hand counts only for what OLM's own do not give.
    nominated.sort_by_key(|grant| (!grant.is_generated, grant.binding.metadata.name.clone()));
    let mut accepted = Vec::new();
    for grant in nominated {
        if grant.is_generated || !grant.is_implied_by(&accepted) {
            accepted.push(grant);
        }
    }
    accepted
}

/// The ways to write a grant beside a copy of the CSV, or with no copy across the cluster. The preferred one is first.
pub fn candidates(csv: &Csv, grant: &Grant, copy: Option<&Meta>) -> Vec<Candidate> {
    let namespace = &csv.metadata.namespace;
    let named = |rename: &dyn Fn(&str) -> String, may_be_new: bool| {
        let (mut role, mut binding) = roles::promote(&grant.role, &grant.binding, copy);
        for metadata in [&mut role.metadata, &mut binding.metadata] {
            metadata.name = rename(&metadata.name);
            metadata.annotations.insert(PROMOTED_FROM.into(), namespace.clone());
        }
        binding.role_ref.name.clone_from(&role.metadata.name);
        Candidate { role, binding, may_be_new }
    };

    // Whoever applies a CSV by hand also makes its Roles by hand. For a Subscription's, OLM makes them.
    let is_applied_by_hand = labels::components(&csv.metadata).is_empty();
    let names_are_trusted = grant.is_generated || is_applied_by_hand;

    vec![
        named(&|name| name.into(), names_are_trusted),
        // The same operator may be installed in two namespaces, and the names of its roles do not say which.
        named(&|name| format!("{name}-{namespace}"), names_are_trusted),
        named(&|name| hash::name(&csv.metadata.name, &hash::of_json(&[namespace.as_str(), name]), 63), true),
    ]
}

/// Whether a live object is an earlier promotion for this CSV, and so may be written again.
fn is_promotion(csv: &Csv, live: &Meta, wanted: &Meta, has_wanted_content: bool) -> bool {
    if labels::owner(live, &kind::CSV) != labels::owner(wanted, &kind::CSV) {
        return false;
    }
    if !live.namespace.is_empty() {
        return live.label(labels::COPIED_FROM) == csv.metadata.namespace;
    }
    if live.annotation(PROMOTED_FROM) == csv.metadata.namespace {
        return true;
    }

    // Upstream does not mark its promotions, and the CSV's other cluster-scoped objects have the same labels.
    let is_shipped = !installed_alongside(&live.annotations).is_empty();
    has_wanted_content && !is_shipped && !generated_keys(csv).contains(&live.key())
}

fn standing(csv: &Csv, grant: &Grant, candidate: &Candidate, occupants: &Occupants) -> Standing {
    let Candidate { role, binding, may_be_new } = candidate;

    if let Some(live) = &occupants.role
        && !is_promotion(csv, &live.metadata, &role.metadata, live.rules() == role.rules())
    {
        return Standing::Unusable;
    }
    if let Some(live) = &occupants.binding {
        let has_wanted_content = live.role_ref.name == binding.role_ref.name && live.subjects == binding.subjects;
        if !is_promotion(csv, &live.metadata, &binding.metadata, has_wanted_content) {
            return Standing::Unusable;
        }
    }

    // A binding can outlive its role. Whoever it names would gain each rule that is written under that name.
    let present: Vec<_> = occupants.role.iter().flat_map(|live| live.rules()).collect();
    let adds_rights = !grants_all(&present, role.rules());
    let mut bound = occupants.bindings_of_role.iter().flat_map(|other| subjects_of(other));
    if adds_rights && bound.any(|subject| !is_declared(csv, &subject, grant.role.rules())) {
        return Standing::Unusable;
    }

    let is_whole = occupants.role.is_some() && occupants.binding.is_some();
    if !is_whole && !may_be_new {
        Standing::Unusable
    } else if occupants.role.is_some() {
        Standing::Promoted
    } else {
        Standing::Free
    }
}

/// Chooses among a grant's candidates. `has_access` says whether its accounts have the rights without any promotion.
pub fn decide(csv: &Csv, grant: &Grant, options: &[(Candidate, Occupants)], has_access: bool) -> Decision {
    let standings: Vec<_> =
        options.iter().map(|(candidate, occupants)| standing(csv, grant, candidate, occupants)).collect();
    let first = |wanted: Standing| standings.iter().position(|standing| *standing == wanted);

    if let Some(position) = first(Standing::Promoted) {
        return Decision::Promote(position);
    }
    if has_access {
        return Decision::NotNeeded;
    }
    first(Standing::Free).map_or(Decision::NoFreeName, Decision::Promote)
}

/// The labels to take off a promoted ClusterRole, because they would hand its rules to the users of another role.
pub fn aggregating_labels(live: &Meta, wanted: &Meta, is_selected: impl Fn(&str) -> bool) -> Vec<String> {
    let extra = live.labels.keys().filter(|label| !wanted.labels.contains_key(*label));
    extra.filter(|label| label.contains("aggregate-to") || is_selected(label)).cloned().collect()
}

#[cfg(test)]
mod tests;
