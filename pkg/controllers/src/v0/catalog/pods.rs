//! The pod of a catalog that this process cannot read, and the second pod by which it is polled.
//!
//! Only a kubelet can tell what such a catalog's tag names now. So a poll starts another pod, which takes over if its
//! image has another digest, and is deleted if not.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use olm_api::{
    CatalogSource, Key, Meta,
    builtin::{Partial, Pod},
    catalogsource::{SecurityContextConfig, Status},
    kind, labels, time,
};
use olm_runtime::{Requeue, client::Result};
use serde_json::json;

use super::{Context, Objects, owned_metadata};
use crate::{
    apply,
    content::{CATALOG_LABEL, State, poll_interval, unpacks},
    pod::{self, Template},
};

/// The label that names the catalog on a polling pod. Its [`CATALOG_LABEL`] is empty, so no Service selects it.
const POLLS_FOR: &str = "catalogsource.operators.coreos.com/update";

#[derive(Clone, Copy)]
enum Role {
    Serving,
    Polling,
}

/// The pods that are alive and were made from the present template.
#[derive(Default)]
struct Pods {
    serving: Option<Arc<Pod>>,
    polling: Option<Arc<Pod>>,
}

pub(super) async fn sync(
    context: &Context,
    source: &CatalogSource,
    state: &State,
    status: &mut Status,
) -> Result<Objects> {
    let template = Template::of(source, &context.access.self_image);
    let pods = remove_unwanted(context, source, state, &template).await?;
    let period = poll_interval(source).map(|interval| interval.period);

    let Some(serving) = pods.serving else {
        if state.wants_pod {
            create(context, source, state, template, Role::Serving).await?;
            status.latest_image_registry_poll = if period.is_some() { Some(time::now()) } else { None };
        }
        return Ok(Objects { requeue: Requeue::OnChange, problems: Vec::new() });
    };

    let problems = Vec::from_iter(serving.startup_problem());
    let Some(period) = period else {
        return Ok(Objects { requeue: Requeue::OnChange, problems });
    };

    let time_left = time_until_poll(status, period, Timestamp::now());
    match pods.polling {
        Some(polling) if pod::address(&polling).is_some() => finish_poll(context, source, &serving, &polling).await?,
        // A polling pod that cannot start is given until the next poll.
        Some(polling) if time_left.is_none() && polling.startup_problem().is_some() => {
            context.client.delete(&kind::POD, &polling.metadata).await?;
        }
        None if time_left.is_none() => {
            create(context, source, state, template, Role::Polling).await?;
            status.latest_image_registry_poll = Some(time::now());
        }
        _ => {}
    }

    Ok(Objects { requeue: Requeue::After(time_left.unwrap_or(period)), problems })
}

/// `None` if a poll is due.
fn time_until_poll(status: &Status, period: Duration, now: Timestamp) -> Option<Duration> {
    let since_last_poll = now.duration_since(status.latest_image_registry_poll?).unsigned_abs();
    period.checked_sub(since_last_poll)
}

/// Deletes the catalog's pods that have ended, are out of date or are too many. Returns those that stay.
async fn remove_unwanted(
    context: &Context,
    source: &CatalogSource,
    state: &State,
    template: &Template,
) -> Result<Pods> {
    let mut kept = Pods::default();

    for pod in context.catalogs.pods.within(&source.metadata.namespace) {
        if !pod.metadata.is_owned_by(&source.metadata) || pod.metadata.is_deleting() {
            continue;
        }
        // A pod that unpacks a bundle is left to whoever waits for that bundle.
        if unpacks(&pod) && !pod.has_ended() {
            continue;
        }

        let is_wanted = state.wants_pod && !pod.has_ended() && template.has_made(&pod);
        let slot = if pod.metadata.label(CATALOG_LABEL).is_empty() { &mut kept.polling } else { &mut kept.serving };

        if is_wanted && slot.is_none() {
            *slot = Some(pod);
        } else {
            context.client.delete(&kind::POD, &pod.metadata).await?;
        }
    }
    Ok(kept)
}

/// Lets a polling pod that is ready take over, if it runs another image.
async fn finish_poll(context: &Context, source: &CatalogSource, serving: &Pod, polling: &Pod) -> Result<()> {
    if pod::image_digest(polling) == pod::image_digest(serving) {
        return context.client.delete(&kind::POD, &polling.metadata).await;
    }

    context.client.delete(&kind::POD, &serving.metadata).await?;

    let patch = json!({"metadata": {"labels": {CATALOG_LABEL: source.metadata.name, POLLS_FOR: null}}});
    context.client.patch(&kind::POD, &polling.metadata.key(), &patch).await?;
    Ok(())
}

async fn create(
    context: &Context,
    source: &CatalogSource,
    state: &State,
    template: Template,
    role: Role,
) -> Result<()> {
    let Template { mut server, hash } = template;
    if must_be_restricted(context, source).await? {
        pod::restrict(&mut server.spec, pod::CATALOG_USER);
    }

    // An account that is there already is used as it is.
    let account = olm_render::object(&kind::SERVICE_ACCOUNT, owned_metadata(source, &source.metadata.name), json!({}));
    apply::create_or_get(&context.client, &kind::SERVICE_ACCOUNT, &account).await?;

    let mut metadata = pod_metadata(source, hash, role);
    if state.hides_pods_of(source) {
        metadata.labels.insert(pod::PRIVATE_CATALOG.into(), "true".into());
    }

    let pod = olm_render::object(&kind::POD, metadata, json!({"spec": server.to_json()}));
    context.client.create(&kind::POD, &pod).await?;
    Ok(())
}

/// Whether the pod has to meet the `restricted` Pod Security Standard. Unless the catalog says, its namespace does.
async fn must_be_restricted(context: &Context, source: &CatalogSource) -> Result<bool> {
    if let Some(config) = &source.spec.grpc_pod_config
        && let Some(stated) = &config.security_context_config
    {
        return Ok(*stated == SecurityContextConfig::Restricted);
    }

    let namespace = context.client.get::<Partial>(&kind::NAMESPACE, &Key::cluster(&source.metadata.namespace)).await?;
    Ok(namespace
        .is_some_and(|namespace| namespace.metadata.label("pod-security.kubernetes.io/enforce") == "restricted"))
}

fn pod_metadata(source: &CatalogSource, spec_hash: String, role: Role) -> Meta {
    let name = &source.metadata.name;
    let mut metadata = Meta { generate_name: format!("{name}-"), ..owned_metadata(source, "") };

    metadata.annotations = source.metadata.annotations.clone();
    metadata.annotations.remove(labels::LAST_APPLIED);
    metadata.annotations.insert("cluster-autoscaler.kubernetes.io/safe-to-evict".into(), "true".into());

    metadata.labels.insert(pod::SPEC_HASH.into(), spec_hash);
    match role {
        Role::Serving => {
            metadata.labels.insert(CATALOG_LABEL.into(), name.clone());
        }
        Role::Polling => {
            metadata.labels.insert(CATALOG_LABEL.into(), String::new());
            metadata.labels.insert(POLLS_FOR.into(), name.clone());
        }
    }
    metadata
}
