//! The ClusterRoles that give users the APIs of a group's operators.

use anyhow::Result;
use olm_api::{Csv, Gvk, Key, Meta, builtin::Crd, csv::Phase, field, kind, labels, meta::OwnerRef, rbac::Role};
use olm_policy::user_roles;
use olm_render::{crd::installed_alongside, roles};
use serde_json::Value;

use crate::{
    apply,
    cluster::{Cluster, Context, index::owned_within},
};

/// The namespaces of the operators whose API a user role is for.
pub(super) fn providers(cluster: &Cluster, role: &Role) -> Vec<Key> {
    let csvs = role.metadata.owner_references.iter().flat_map(|owner| cluster.csvs.indexed_keys(&owner.name));
    csvs.map(|csv| Key::new(&csv.namespace, "")).collect()
}

/// The namespaces of the operators that brought a CRD.
pub(super) fn installers(crd: &Crd) -> Vec<Key> {
    installed_alongside(&crd.metadata.annotations).iter().map(|csv| Key::new(&csv.namespace, "")).collect()
}

fn of_crds(context: &Context, csv: &Csv) -> Vec<Value> {
    let mut wanted = Vec::new();
    for api in &csv.spec.customresourcedefinitions.owned {
        let Some(crd) = context.crds.find("", &api.name) else { continue };

        // Rights on OLM's or Kubernetes' own kinds would let a tenant lift the limits of its group.
        if kind::is_reserved_group(&crd.spec.group)
            || crd.metadata.is_deleting()
            || !context.groups.may_claim_crd(csv, &crd)
        {
            continue;
        }

        let owner = OwnerRef { kind: kind::CRD.kind.to_lowercase(), ..crd.metadata.as_owner(&kind::CRD) };
        wanted.extend(roles::for_api(&Gvk { group: crd.spec.group.clone(), ..api.gvk() }, &api.name, &owner));
    }
    wanted
}

fn of_api_services(context: &Context, csv: &Csv) -> Vec<Value> {
    let mut wanted = Vec::new();
    for api in &csv.spec.apiservicedefinitions.owned {
        let Some(service) = context.api_services.find("", &api.api_service_name()) else { continue };

        let is_own = labels::owner(&service.metadata, &kind::CSV) == Some(csv.metadata.key());
        if is_own && !kind::is_reserved_group(field::text(&api.group)) {
            wanted.extend(roles::for_api(&api.gvk(), &api.name, &service.metadata.as_owner(&kind::API_SERVICE)));
        }
    }
    wanted
}

/// Brings the user roles of a namespace's groups and running operators up to date. One failed write stops no other.
pub(super) async fn sync(context: &Context, namespace: &str) -> Result<()> {
    let mut wanted = Vec::new();
    for group in context.groups.within(namespace) {
        wanted.extend(roles::for_group(&group));
    }
    for csv in context.operators(namespace) {
        if csv.status.phase == Some(Phase::Succeeded) && !csv.metadata.is_deleting() {
            wanted.extend(of_crds(context, &csv));
            wanted.extend(of_api_services(context, &csv));
        }
    }

    let mut outcome = Ok(());
    for role in &wanted {
        let written = match context.cluster_roles.get(&Key::of(role)) {
            None => context.client.create(&kind::CLUSTER_ROLE, role).await.map(drop),
            Some(live) if user_roles::may_overwrite(&live.metadata, &Meta::of(role)) => {
                apply::ensure(&context.client, &context.cluster_roles, role).await
            }
            Some(live) => {
                let message =
                    format!("left as it is, though OLM wants this name for a user role of namespace {namespace}");
                context.recorder.warning(&kind::CLUSTER_ROLE, &live.metadata, "NameTaken", &message);
                Ok(())
            }
        };
        outcome = outcome.and(written);
    }

    let is_orphaned = |role: &Meta| {
        labels::owner(role, &kind::OPERATOR_GROUP).is_some_and(|group| context.groups.get(&group).is_none())
    };
    let of_groups = owned_within(&kind::OPERATOR_GROUP, namespace);
    apply::delete_where(&context.client, &context.cluster_roles, &of_groups, is_orphaned).await?;
    Ok(outcome?)
}
