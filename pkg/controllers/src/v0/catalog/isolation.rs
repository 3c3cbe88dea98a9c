//! Keeps everyone but the daemon away from the pods of a catalog that needed a login.
//!
//! Such a pod runs the image's own gRPC server, which asks no caller who it is.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use olm_api::{CatalogSource, Key, kind};
use olm_registry::grpc;
use olm_render::object;
use serde_json::{Value, json};

use super::{Context, beside};
use crate::{apply, content::CATALOG_LABEL, servers::endpoint};

/// Tells our policy from the one that upstream left under the same name.
const MARK: &str = "olm.operatorframework.io/private-catalog";

/// Policies add up, and upstream's admits everyone. Ours has its name, and so takes its place.
fn key(source: &CatalogSource) -> Key {
    Key::new(&source.metadata.namespace, &format!("{}-grpc-server", source.metadata.name))
}

fn policy(source: &CatalogSource, own_address: IpAddr) -> Value {
    let mut metadata = beside(source, &key(source).name);
    metadata.annotations.insert(MARK.into(), "true".into());

    // The label is empty on pods that poll or that unpack a bundle. Only the daemon ever reads those.
    let pods = json!({"key": CATALOG_LABEL, "operator": "In", "values": [source.metadata.name, ""]});
    let replicas = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "olm"}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "olm-controller-manager"}},
    });
    // No selector finds a daemon that runs on a node's network or outside the cluster.
    let prefix = if own_address.is_ipv4() { 32 } else { 128 };
    let leader = json!({"ipBlock": {"cidr": format!("{own_address}/{prefix}")}});

    let spec = json!({
        "podSelector": {"matchExpressions": [pods]},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [replicas, leader], "ports": [{"protocol": "TCP", "port": grpc::PORT}]}],
    });
    object(&kind::NETWORK_POLICY, metadata, json!({"spec": spec}))
}

/// Keeps the catalog's NetworkPolicy while it is private and has pods, or is about to.
pub(super) async fn sync(context: &Context, source: &CatalogSource, is_private: bool, wants_pod: bool) -> Result<()> {
    let key = key(source);
    let live = context.policies.get(&key).filter(|policy| policy.metadata.is_owned_by(&source.metadata));
    let pods = context.catalogs.pods.within(&key.namespace);
    let has_pods = wants_pod || pods.iter().any(|pod| pod.metadata.is_owned_by(&source.metadata));

    if !(is_private && has_pods) {
        if let Some(ours) = live.filter(|policy| policy.metadata.annotations.contains_key(MARK)) {
            context.client.delete(&kind::NETWORK_POLICY, &ours.metadata).await?;
        }
        return Ok(());
    }

    let own_address = endpoint::own_address(&context.common.advertise_address, &context.server).await?;
    let wanted = policy(source, own_address);
    if live.is_none() {
        let stored = apply::create_or_find(&context.client, &kind::NETWORK_POLICY, &wanted).await?;
        ensure!(
            olm_api::Meta::of(&stored).is_owned_by(&source.metadata),
            "NetworkPolicy {key} belongs to something else"
        );
    }
    Ok(apply::ensure(&context.client, &context.policies, &wanted).await?)
}
