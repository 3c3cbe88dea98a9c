//! Keeps the NetworkPolicy of a catalog's pods. It admits anyone to a public catalog, as upstream's does, and only the
//! daemon to one that needed a login.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use olm_api::{
    CatalogSource, Key, Meta,
    builtin::{Pod, Whole},
    kind, labels,
};
use olm_runtime::Failure;
use serde_json::Value;

use super::{Context, name_taken, owned_metadata};
use crate::{
    apply,
    content::{
        CATALOG_LABEL, State,
        network_policy::{self, Callers},
    },
    pod::{self, PRIVATE_CATALOG},
};

/// Keeps everyone but the daemon away from a private catalog's pods. It must succeed before such a pod is made.
pub(super) async fn shield(context: &Context, source: &CatalogSource, state: &State) -> Result<(), Failure> {
    if !needs_shield(context, source, state) {
        return Ok(());
    }

    let wanted = policy(source, Callers::Daemon(context.access.own_address().await?));
    if !keep(context, source, &wanted).await? {
        return Err(name_taken(&kind::NETWORK_POLICY, &policy_key(source)));
    }
    Ok(())
}

/// Opens a public catalog's pod to everyone, or removes a policy that has no pods left. It is called after the pods
/// that are out of date have been deleted.
pub(super) async fn open_or_remove(context: &Context, source: &CatalogSource, state: &State) -> Result<(), Failure> {
    if needs_shield(context, source, state) {
        return Ok(());
    }

    if state.wants_pod {
        // If a user has written a policy of this name, theirs stands.
        keep(context, source, &policy(source, Callers::Anyone)).await?;
        return Ok(());
    }

    // The policy that upstream left under this name has no annotation, and is not ours to delete.
    if let Some(live) = live_policy(context, source)
        && live.metadata.annotations.contains_key(PRIVATE_CATALOG)
    {
        context.client.delete(&kind::NETWORK_POLICY, &live.metadata).await?;
    }
    Ok(())
}

fn needs_shield(context: &Context, source: &CatalogSource, state: &State) -> bool {
    let pods = pods(context, source);
    if state.hides_pods_of(source) {
        return state.wants_pod || !pods.is_empty();
    }

    // The pod of a private image that the catalog had before serves until it is gone.
    pods.iter().any(|pod| pod::is_private(pod))
}

/// Creates or repairs the policy. Returns false if its name belongs to something else.
async fn keep(context: &Context, source: &CatalogSource, wanted: &Value) -> Result<bool, Failure> {
    if live_policy(context, source).is_none() {
        let stored = apply::create_or_find(&context.client, &kind::NETWORK_POLICY, wanted).await?;

        if !Meta::of(&stored).is_owned_by(&source.metadata) {
            return Ok(false);
        }
    }

    apply::ensure(&context.client, &context.network_policies, wanted).await?;
    Ok(true)
}

fn live_policy(context: &Context, source: &CatalogSource) -> Option<Arc<Whole>> {
    context.network_policies.get(&policy_key(source)).filter(|policy| policy.metadata.is_owned_by(&source.metadata))
}

fn pods(context: &Context, source: &CatalogSource) -> Vec<Arc<Pod>> {
    let mut pods = context.catalogs.pods.within(&source.metadata.namespace);
    pods.retain(|pod| pod.metadata.is_owned_by(&source.metadata));
    pods
}

/// Policies add up, and upstream's admits everyone. Ours has its name, and so takes its place.
fn policy_key(source: &CatalogSource) -> Key {
    Key::new(&source.metadata.namespace, &format!("{}-grpc-server", source.metadata.name))
}

fn policy(source: &CatalogSource, callers: Callers) -> Value {
    let name = &source.metadata.name;
    let is_private = matches!(callers, Callers::Daemon(_));

    let mut metadata = owned_metadata(source, &policy_key(source).name);
    metadata.annotations.insert(PRIVATE_CATALOG.into(), is_private.to_string());

    let pods = if is_private { all_pods(name) } else { serving_pod(name) };
    network_policy::admitting(callers, pods, metadata)
}

/// The label is empty on pods that poll or that unpack a bundle, whichever catalog they belong to. A policy that admits
/// everyone must therefore never use this selector.
fn all_pods(catalog: &str) -> LabelSelector {
    let requirement = LabelSelectorRequirement {
        key: CATALOG_LABEL.into(),
        operator: "In".into(),
        values: Some(vec![catalog.into(), String::new()]),
    };
    LabelSelector { match_expressions: Some(vec![requirement]), match_labels: None }
}

fn serving_pod(catalog: &str) -> LabelSelector {
    let mut labels = labels::managed();
    labels.insert(CATALOG_LABEL.into(), catalog.into());

    LabelSelector { match_labels: Some(labels.into_iter().collect()), match_expressions: None }
}
