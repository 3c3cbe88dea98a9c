//! Gives each CSV an OperatorCondition, through which its operator can say whether it may be upgraded.
//!
//! A condition has the namespace and name of its CSV, and so do the Role and RoleBinding that let the operator write
//! it. The operator writes `spec.conditions`, and this controller mirrors those into the status.

use std::sync::Arc;

use olm_api::{
    Csv, Key, Meta, OperatorCondition,
    builtin::Partial,
    json, kind, labels,
    meta::OwnerRef,
    rbac::{Binding, Role, Rule},
};
use olm_policy::census::Claimant;
use olm_render::permissions;
use olm_runtime::{Client, Controller, Failure, Reason, Requeue, Store, manager::Setup};
use serde_json::json;

use crate::{
    Shared,
    apply::{self, Precondition},
    cluster::Csvs,
    install::{Installers, Origin},
    wiring::Wiring,
};

olm_runtime::options! {
    struct Options("operatorConditionController", "OperatorCondition controller") {
        /// How many OperatorConditions are reconciled at once.
        "concurrent-operatorcondition-syncs" concurrent_syncs: usize = 2,
    }
}

const NAME_TAKEN: Reason = Reason::new("NameTaken");

/// All that a reconcile can read or write with.
struct Context {
    client: Client,
    installers: Installers,
    csvs: Csvs,
    conditions: Arc<Store<OperatorCondition>>,
    namespaces: Arc<Store<Partial>>,
    roles: Arc<Store<Role>>,
    bindings: Arc<Store<Binding>>,
}

pub fn build(shared: &Shared, setup: Setup) -> anyhow::Result<Controller> {
    let options: Options = setup.settings.get()?;

    let wiring = Wiring::new(shared, &setup);
    let stores = wiring.stores();
    let rbac = stores.rbac();
    let context = Arc::new(Context {
        client: wiring.client(),
        installers: wiring.installers(),
        csvs: stores.csvs(),
        conditions: stores.conditions(),
        namespaces: stores.namespaces(),
        roles: rbac.roles,
        bindings: rbac.bindings,
    });

    let controller = wiring
        .controller(options.concurrent_syncs, context.clone(), reconcile)
        .watches_when(&context.csvs, affects_condition, |csv| vec![csv.metadata.key()])
        .reconciles(&context.conditions)
        .watches(&context.roles, |role| role.metadata.owners(&kind::OPERATOR_CONDITION))
        .watches(&context.bindings, |binding| binding.metadata.owners(&kind::OPERATOR_CONDITION));
    Ok(controller)
}

/// A condition follows from its CSV's spec, and refers to the CSV by UID. The CSV's status does not matter.
fn affects_condition(old: &Csv, new: &Csv) -> bool {
    old.spec != new.spec || old.metadata.uid != new.metadata.uid
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue, Failure> {
    // Nothing can be created in a namespace that is being deleted.
    let namespace = context.namespaces.find("", &key.namespace);
    if namespace.is_some_and(|namespace| namespace.metadata.is_deleting()) {
        return Ok(Requeue::OnChange);
    }

    if let Some(csv) = context.csvs.get(&key)
        && needs_condition(&csv)
    {
        ensure_condition(&context, &csv).await?;
    }

    // The answer to a write enters the cache at once, so this finds a condition that was created just now.
    if let Some(condition) = context.conditions.get(&key)
        && !condition.metadata.is_deleting()
    {
        let status = olm_policy::conditions::status(&condition);
        context.client.set_status(&kind::OPERATOR_CONDITION, &condition, &status).await?;

        grant_access(&context, &condition).await?;
    }
    Ok(Requeue::OnChange)
}

/// A copy runs no operator, and an adopted CSV's operator belongs to a ClusterExtension.
fn needs_condition(csv: &Csv) -> bool {
    !csv.is_copy() && !csv.is_adopted() && !csv.metadata.is_deleting()
}

/// Creates a CSV's condition, or brings its owner and its lists of Deployments and ServiceAccounts up to date.
async fn ensure_condition(context: &Context, csv: &Csv) -> Result<(), Failure> {
    let key = csv.metadata.key();
    let spec = permissions::condition_spec(csv);
    let owner_references = vec![csv.metadata.as_controller(&kind::CSV)];

    let Some(live) = context.conditions.get(&key) else {
        let labels = labels::components(&csv.metadata);
        let metadata = Meta { owner_references, labels, ..olm_render::beside(csv, &key.name) };
        let condition = olm_render::object(&kind::OPERATOR_CONDITION, metadata, json!({"spec": spec}));

        context.client.create(&kind::OPERATOR_CONDITION, &condition).await?;
        return Ok(());
    };

    let is_current = live.metadata.is_owned_by(&csv.metadata) && json::covers(&json::of(&live.spec), &spec);
    if !is_current {
        // A merge patch keeps the conditions that the operator wrote, and an admin's overrides.
        let patch = json!({"metadata": {"ownerReferences": owner_references}, "spec": spec});
        apply::amend(&context.client, &kind::OPERATOR_CONDITION, &live.metadata, patch, Precondition::None).await?;
    }
    Ok(())
}

/// Lets the operator's ServiceAccounts read and write this one condition.
async fn grant_access(context: &Context, condition: &OperatorCondition) -> Result<(), Failure> {
    let key = condition.metadata.key();
    let live_role = context.roles.get(&key);
    let live_binding = context.bindings.get(&key);

    let role_is_taken = live_role.as_ref().is_some_and(|role| is_foreign(&role.metadata));
    let binding_is_taken = live_binding.is_some_and(|binding| is_foreign(&binding.metadata));
    if role_is_taken || binding_is_taken {
        let message =
            format!("Role or RoleBinding {key} belongs to something else, so the operator cannot write its conditions");
        return Err(Failure::retry(NAME_TAKEN, message).about(&kind::OPERATOR_CONDITION, &condition.metadata));
    }

    let owner_references = vec![owner_reference(&condition.metadata, live_role.as_deref())];
    let metadata = Meta { owner_references, ..olm_render::meta(key.clone(), labels::managed()) };

    let verbs = ["get", "update", "patch"];
    let rule = Rule::new(kind::OPERATOR_CONDITION.group(), &kind::OPERATOR_CONDITION.plural, &verbs).named(&key.name);
    let role = olm_render::object(&kind::ROLE, metadata.clone(), json!({"rules": [rule]}));

    let accounts: Vec<_> = condition.spec.service_accounts.iter().map(|name| Key::new("", name)).collect();
    let binding = permissions::binding(metadata, &kind::ROLE, &key.name, &accounts);

    // The condition's key is that of the CSV, which is the install that these objects belong to.
    let installer = context.installers.with_daemon_rights(Claimant::of_csv_key(&key));
    installer.ensure(&context.roles, &role, Origin::Daemon).await?;
    installer.ensure(&context.bindings, &binding, Origin::Daemon).await?;
    Ok(())
}

/// Whether a Role or RoleBinding was made neither for a condition nor by OLM.
fn is_foreign(object: &Meta) -> bool {
    object.owners(&kind::OPERATOR_CONDITION).is_empty() && object.label(labels::MANAGED) != "true"
}

/// The reference by which a condition owns its Role and RoleBinding.
///
/// Only one owner of an object may be its controller, and the Role may still name an earlier condition of this name
/// that has yet to be collected.
fn owner_reference(condition: &Meta, live_role: Option<&Role>) -> OwnerRef {
    let is_sole_owner =
        live_role.is_none_or(|role| role.metadata.owner_references.iter().all(|owner| owner.uid == condition.uid));

    OwnerRef { controller: Some(is_sole_owner), ..condition.as_owner(&kind::OPERATOR_CONDITION) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn condition(uid: &str) -> Meta {
        Meta { name: "etcd.v1".into(), uid: uid.into(), ..Meta::default() }
    }

    fn owned_by(owner: &Meta) -> Meta {
        Meta { owner_references: vec![owner.as_owner(&kind::OPERATOR_CONDITION)], ..Meta::default() }
    }

    #[test]
    fn a_role_is_foreign_unless_a_condition_owns_it_or_olm_manages_it() {
        assert!(is_foreign(&Meta::default()));
        assert!(!is_foreign(&owned_by(&condition("1"))));
        assert!(!is_foreign(&Meta { labels: labels::managed(), ..Meta::default() }));
    }

    #[test]
    fn a_condition_controls_its_role_unless_an_earlier_one_still_owns_it() {
        let current = condition("2");
        let cases = [(None, true), (Some(condition("2")), true), (Some(condition("1")), false)];

        for (owner, controls) in cases {
            let role = owner.map(|owner| Role { metadata: owned_by(&owner), ..Role::default() });
            assert_eq!(owner_reference(&current, role.as_ref()).controller, Some(controls));
        }
    }
}
