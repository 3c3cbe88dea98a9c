//! The pod of a catalog that this process cannot read, and the second pod by which it is polled.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use olm_api::{
    CatalogSource, Key, Meta,
    builtin::{Partial, Pod},
    catalogsource::Status,
    field, kind, labels,
    time::now,
};
use olm_render::{hash, object};
use olm_runtime::Requeue;
use serde_json::json;

use super::{Context, beside};
use crate::{
    apply,
    content::{CATALOG_LABEL, poll_interval, unpacks},
    pod,
};

const SPEC_HASH: &str = "olm.pod-spec-hash";
const UPDATE: &str = "catalogsource.operators.coreos.com/update";

fn spec(context: &Context, source: &CatalogSource) -> pod::Server {
    let mut server = pod::Server::new(source, field::text(&source.spec.image));
    server.spec.service_account_name = Some(source.metadata.name.clone());
    if let Some(extract) = source.spec.grpc_pod_config.as_ref().and_then(|config| config.extract_content.as_ref()) {
        server.serve_as_data(&context.common.self_image, &format!("--catalog={}", extract.catalog_dir));
    }
    server
}

async fn create(
    context: &Context,
    source: &CatalogSource,
    mut server: pod::Server,
    spec_hash: &str,
    polling: bool,
) -> Result<()> {
    let Key { namespace, name } = source.metadata.key();
    let restricted =
        match source.spec.grpc_pod_config.as_ref().map_or("", |config| field::text(&config.security_context_config)) {
            "" => {
                let home = context
                    .client
                    .get::<Partial>(&kind::NAMESPACE, &Key::cluster(&namespace))
                    .await?
                    .unwrap_or_default();
                home.metadata.label("pod-security.kubernetes.io/enforce") == "restricted"
            }
            stated => stated == "restricted",
        };
    if restricted {
        pod::restrict(&mut server.spec, pod::CATALOG_USER);
    }
    // An account that is there already is used as it is.
    apply::create_or_get(
        &context.client,
        &kind::SERVICE_ACCOUNT,
        &object(&kind::SERVICE_ACCOUNT, beside(source, &name), json!({})),
    )
    .await?;
    let mut metadata = Meta {
        generate_name: format!("{name}-"),
        annotations: source.metadata.annotations.clone(),
        ..beside(source, "")
    };
    metadata.annotations.remove(labels::LAST_APPLIED);
    metadata.annotations.insert("cluster-autoscaler.kubernetes.io/safe-to-evict".into(), "true".into());
    metadata.labels.extend([
        (SPEC_HASH.into(), spec_hash.into()),
        (CATALOG_LABEL.into(), if polling { String::new() } else { name.clone() }),
    ]);
    metadata.labels.extend(polling.then(|| (UPDATE.into(), name)));
    context.client.create(&kind::POD, &object(&kind::POD, metadata, json!({"spec": server.to_json()}))).await?;
    Ok(())
}

/// Returns when to look again, and what is wrong with the pod.
pub(super) async fn sync(
    context: &Context,
    source: &CatalogSource,
    wanted: bool,
    status: &mut Status,
) -> Result<(Requeue, Option<String>)> {
    let (client, spec) = (&context.client, spec(context, source));
    let spec_hash = hash::of_json(&(
        spec.to_json(),
        source.spec.grpc_pod_config.as_ref().map(|config| field::text(&config.security_context_config)),
    ));
    let (mut serving, mut polling) = (None::<Arc<Pod>>, None::<Arc<Pod>>);
    for pod in context.catalogs.pods.within(&source.metadata.namespace) {
        if pod.metadata.is_owned_by(&source.metadata) && !pod.metadata.is_deleting() {
            let place = if pod.metadata.label(CATALOG_LABEL).is_empty() { &mut polling } else { &mut serving };
            let alive = !pod.has_ended();
            if alive && unpacks(&pod) {
                continue;
            }
            if wanted && alive && place.is_none() && pod.metadata.label(SPEC_HASH) == spec_hash {
                *place = Some(pod);
            } else {
                client.delete(&kind::POD, &pod.metadata).await?;
            }
        }
    }
    let Some(serving) = serving else {
        if wanted {
            create(context, source, spec, &spec_hash, false).await?;
            status.latest_image_registry_poll = poll_interval(source).map(|_| now());
        }
        return Ok((Requeue::OnChange, None));
    };
    let Some(interval) = poll_interval(source).map(|poll| poll.period) else {
        return Ok((Requeue::OnChange, serving.startup_problem()));
    };
    let since = status.latest_image_registry_poll.map(|last| Timestamp::now().duration_since(last).unsigned_abs());
    let left = since.and_then(|since| interval.checked_sub(since));
    match polling {
        Some(fresh) if pod::address(&fresh).is_some() && pod::image_digest(&fresh) != pod::image_digest(&serving) => {
            client.delete(&kind::POD, &serving.metadata).await?;
            let labels = json!({CATALOG_LABEL: source.metadata.name, UPDATE: null});
            client.patch(&kind::POD, &fresh.metadata.key(), &json!({"metadata": {"labels": labels}})).await?;
        }
        Some(same) if pod::address(&same).is_some() || (left.is_none() && same.startup_problem().is_some()) => {
            client.delete(&kind::POD, &same.metadata).await?
        }
        None if left.is_none() => {
            create(context, source, spec, &spec_hash, true).await?;
            status.latest_image_registry_poll = Some(now());
        }
        _ => {}
    }
    Ok((Requeue::After(left.unwrap_or(interval)), serving.startup_problem()))
}
