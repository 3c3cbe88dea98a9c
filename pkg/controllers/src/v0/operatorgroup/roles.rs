//! The ClusterRoles that give users the APIs of a group's operators.

use olm_api::{Csv, Gvk, Key, Meta, csv::Phase, field, kind, labels, meta::OwnerRef};
use olm_policy::{drift::FieldPath, user_roles};
use olm_render::roles;
use olm_runtime::client::Result;
use serde_json::{Value, json};

use super::{Context, NAME_TAKEN};
use crate::{
    apply::{self, Goal},
    cluster::index::owned_within,
};

/// Brings the user roles of a namespace's groups and running operators up to date. One failed write stops no other.
pub(super) async fn sync(context: &Context, namespace: &str) -> Result<()> {
    let mut outcome = Ok(());

    for role in wanted_roles(context, namespace) {
        let written = write(context, namespace, &role).await;
        outcome = outcome.and(written);
    }

    remove_orphans(context, namespace).await?;
    outcome
}

fn wanted_roles(context: &Context, namespace: &str) -> Vec<Value> {
    let mut wanted = Vec::new();

    for group in context.groups.within(namespace) {
        wanted.extend(roles::for_group(&group));
    }
    for csv in context.csvs.operators(namespace) {
        if csv.status.phase == Some(Phase::Succeeded) && !csv.metadata.is_deleting() {
            wanted.extend(roles_for_crds(context, &csv));
            wanted.extend(roles_for_api_services(context, &csv));
        }
    }
    wanted
}

fn roles_for_crds(context: &Context, csv: &Csv) -> Vec<Value> {
    let mut wanted = Vec::new();

    for api in &csv.spec.customresourcedefinitions.owned {
        let Some(crd) = context.crds.find("", &api.name) else {
            continue;
        };

        // Rights on OLM's or Kubernetes' own kinds would let a tenant lift the limits of its group.
        let is_reserved = kind::is_reserved_group(&crd.spec.group);
        if is_reserved || crd.metadata.is_deleting() || !context.groups.may_claim_crd(csv, &crd) {
            continue;
        }

        let gvk = Gvk { group: crd.spec.group.clone(), ..api.gvk() };
        let owner = OwnerRef { kind: kind::CRD.kind.to_lowercase(), ..crd.metadata.as_owner(&kind::CRD) };
        wanted.extend(roles::for_api(&gvk, &api.name, &owner));
    }
    wanted
}

fn roles_for_api_services(context: &Context, csv: &Csv) -> Vec<Value> {
    let mut wanted = Vec::new();

    for api in &csv.spec.apiservicedefinitions.owned {
        let Some(api_service) = context.api_services.find("", &api.api_service_name()) else {
            continue;
        };

        let is_own = labels::owner(&api_service.metadata, &kind::CSV) == Some(csv.metadata.key());
        if is_own && !kind::is_reserved_group(field::text(&api.group)) {
            let owner = api_service.metadata.as_owner(&kind::API_SERVICE);
            wanted.extend(roles::for_api(&api.gvk(), &api.name, &owner));
        }
    }
    wanted
}

async fn write(context: &Context, namespace: &str, role: &Value) -> Result<()> {
    let Some(live) = context.rbac.cluster_roles.get(&Key::of(role)) else {
        context.client.create(&kind::CLUSTER_ROLE, role).await?;
        return Ok(());
    };

    if !user_roles::may_overwrite(&live.metadata, &Meta::of(role)) {
        let message = format!("left as it is, though OLM wants this name for a user role of namespace {namespace}");
        context.recorder.warning(&kind::CLUSTER_ROLE, &live.metadata, NAME_TAKEN, &message);
        return Ok(());
    }

    // Each install changes the aggregation rules of its group's roles. A patch does that in one request, where `ensure`
    // would also read the role and make a dry run.
    if let Some(rule) = role.get("aggregationRule")
        && *rule != live.aggregation_rule
        && !apply::needs_no_request(&*live, role)
    {
        // This is the goal of `ensure` too, so that a group which gains and loses APIs in turn is seen as no contest.
        let goal = Goal::of_object(&live.metadata, role);
        let fields = [FieldPath::of(&["aggregationRule"])];
        let key = live.metadata.key();
        let read_role =
            async { context.client.get(&kind::CLUSTER_ROLE, &key).await.ok().flatten().unwrap_or_default() };

        if !goal.may_write(&kind::CLUSTER_ROLE, &live.metadata, &fields, read_role).await {
            return Ok(());
        }
        context.client.patch_seen(&kind::CLUSTER_ROLE, &live.metadata, json!({"aggregationRule": rule})).await?;
        goal.note_written(&fields);
    }
    apply::ensure(&context.client, &context.rbac.cluster_roles, role).await
}

/// Removes the roles of groups that are gone. A ClusterRole cannot have a namespaced owner to be collected with.
async fn remove_orphans(context: &Context, namespace: &str) -> Result<()> {
    let of_groups = owned_within(&kind::OPERATOR_GROUP, namespace);
    let is_orphaned = |role: &Meta| {
        labels::owner(role, &kind::OPERATOR_GROUP).is_some_and(|group| context.groups.get(&group).is_none())
    };

    apply::delete_where(&context.client, &context.rbac.cluster_roles, &of_groups, is_orphaned).await
}
