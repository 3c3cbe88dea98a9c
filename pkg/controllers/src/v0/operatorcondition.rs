//! Gives each CSV an OperatorCondition that its operator may write, and mirrors what it writes into the status.

use std::sync::Arc;

use anyhow::{Result, bail};
use olm_api::{Key, Meta, OperatorCondition, json, kind, labels, rbac::Rule};
use olm_policy::census::Claimant;
use olm_render::{beside, meta, object, permissions};
use olm_runtime::{Controller, Requeue, manager::Setup};
use serde_json::json;

use crate::{
    Shared,
    cluster::Context,
    install::{Installer, Origin},
};

olm_runtime::options! {
    struct Options("operatorConditionController", "OperatorCondition controller") {
        /// How many OperatorConditions are reconciled at once.
        "concurrent-operatorcondition-syncs" concurrent_syncs: usize = 2,
    }
}

pub fn build(shared: &Shared, setup: Setup) -> Result<Controller> {
    let (workers, it) = (setup.settings.get::<Options>()?.concurrent_syncs, shared.cluster());
    Ok(Context::controller(shared, setup, workers, (), reconcile)
        .watches_when(
            &it.csvs,
            |old, new| old.spec != new.spec || old.metadata.uid != new.metadata.uid,
            |it| vec![it.metadata.key()],
        )
        .reconciles(&it.conditions)
        .watches(&it.roles, |role| role.metadata.owners(&kind::OPERATOR_CONDITION))
        .watches(&it.bindings, |binding| binding.metadata.owners(&kind::OPERATOR_CONDITION)))
}

async fn follow_csv(context: &Context, key: &Key) -> Result<()> {
    let Some(csv) =
        context.csvs.get(key).filter(|csv| !csv.is_copy() && !csv.is_adopted() && !csv.metadata.is_deleting())
    else {
        return Ok(());
    };
    let spec = permissions::condition_spec(&csv);
    let owner_references = vec![csv.metadata.as_controller(&kind::CSV)];
    match context.conditions.get(key) {
        None => {
            let metadata =
                Meta { owner_references, labels: labels::components(&csv.metadata), ..beside(&csv, &key.name) };
            context
                .client
                .create(&kind::OPERATOR_CONDITION, &object(&kind::OPERATOR_CONDITION, metadata, json!({"spec": spec})))
                .await?;
        }
        Some(live) if !live.metadata.is_owned_by(&csv.metadata) || !json::covers(&json::of(&live.spec), &spec) => {
            let patch = json!({"metadata": {"ownerReferences": owner_references}, "spec": spec});
            context.client.patch(&kind::OPERATOR_CONDITION, key, &patch).await?;
        }
        Some(_) => {}
    }
    Ok(())
}

async fn grant(context: &Context, condition: &OperatorCondition) -> Result<()> {
    let (kind, key) = (kind::OPERATOR_CONDITION, condition.metadata.key());
    let taken = [
        context.roles.get(&key).map(|it| it.metadata.clone()),
        context.bindings.get(&key).map(|it| it.metadata.clone()),
    ];
    if taken.iter().flatten().any(|it| it.owners(&kind).is_empty() && it.label(labels::MANAGED) != "true") {
        let message =
            format!("Role or RoleBinding {key} belongs to something else, so the operator cannot write its conditions");
        context.recorder.warning(&kind, &condition.metadata, "NameTaken", &message);
        bail!(message);
    }
    // Only one owner may control, and an earlier condition of this name may not have been collected yet.
    let mut earlier = context.roles.get(&key).into_iter().flat_map(|role| role.metadata.owner_references.clone());
    let controller = Some(earlier.all(|owner| owner.uid == condition.metadata.uid));
    let owner = olm_api::meta::OwnerRef { controller, ..condition.metadata.as_owner(&kind) };
    let metadata = Meta { owner_references: vec![owner], ..meta(key.clone(), labels::managed()) };
    let rule = Rule::new(kind.group(), &kind.plural, &["get", "update", "patch"]).named(&key.name);
    let accounts: Vec<_> = condition.spec.service_accounts.iter().map(|name| Key::new("", name)).collect();
    let role = object(&kind::ROLE, metadata.clone(), json!({"rules": [rule]}));
    let binding = permissions::binding(metadata, &kind::ROLE, &key.name, &accounts);

    // A condition has the name of its operator's bundle.
    let installer = Installer::new(context, Claimant::of_csv_key(&key), "");
    installer.ensure(&context.roles, &role, Origin::Daemon).await?;
    installer.ensure(&context.bindings, &binding, Origin::Daemon).await
}

async fn reconcile(context: Arc<Context>, key: Key) -> Result<Requeue> {
    if context.namespaces.find("", &key.namespace).is_some_and(|it| it.metadata.is_deleting()) {
        return Ok(Requeue::OnChange);
    }
    follow_csv(&context, &key).await?;
    if let Some(condition) = context.conditions.get(&key).filter(|it| !it.metadata.is_deleting()) {
        let status = olm_policy::conditions::status(&condition);
        context.client.set_status(&kind::OPERATOR_CONDITION, &condition, &status).await?;
        grant(&context, &condition).await?;
    }
    Ok(Requeue::OnChange)
}
