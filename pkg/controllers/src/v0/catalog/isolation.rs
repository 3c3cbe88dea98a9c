//! Keeps everyone but the daemon away from the pods of a catalog that needed a login.
//!
//! Such a pod runs the image's own gRPC server, which asks no caller who it is.

use std::net::IpAddr;

use k8s_openapi::{
    api::networking::v1::{
        IPBlock, NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
        util::intstr::IntOrString,
    },
};
use olm_api::{CatalogSource, Key, Meta, json, kind};
use olm_registry::grpc;
use olm_runtime::Failure;
use serde_json::Value;

use super::{Context, name_taken, owned_metadata};
use crate::{
    apply,
    content::{CATALOG_LABEL, State},
};

/// Tells our policy from the one that upstream left under the same name.
const PRIVATE_CATALOG: &str = "olm.operatorframework.io/private-catalog";

/// Keeps the catalog's NetworkPolicy while it is private and has pods, or is about to.
pub(super) async fn sync(context: &Context, source: &CatalogSource, state: &State) -> Result<(), Failure> {
    let key = policy_key(source);
    let live = context.network_policies.get(&key).filter(|policy| policy.metadata.is_owned_by(&source.metadata));

    let is_needed = state.hides_pods_of(source) && (state.wants_pod || has_pods(context, source));
    if !is_needed {
        if let Some(live) = live
            && live.metadata.annotations.contains_key(PRIVATE_CATALOG)
        {
            context.client.delete(&kind::NETWORK_POLICY, &live.metadata).await?;
        }
        return Ok(());
    }

    let wanted = policy(source, context.own_address().await?);
    if live.is_none() {
        let stored = apply::create_or_find(&context.client, &kind::NETWORK_POLICY, &wanted).await?;

        if !Meta::of(&stored).is_owned_by(&source.metadata) {
            return Err(name_taken(&kind::NETWORK_POLICY, &key));
        }
    }

    apply::ensure(&context.client, &context.network_policies, &wanted).await?;
    Ok(())
}

fn has_pods(context: &Context, source: &CatalogSource) -> bool {
    let pods = context.catalogs.pods.within(&source.metadata.namespace);
    pods.iter().any(|pod| pod.metadata.is_owned_by(&source.metadata))
}

/// Policies add up, and upstream's admits everyone. Ours has its name, and so takes its place.
fn policy_key(source: &CatalogSource) -> Key {
    Key::new(&source.metadata.namespace, &format!("{}-grpc-server", source.metadata.name))
}

fn policy(source: &CatalogSource, own_address: IpAddr) -> Value {
    let mut metadata = owned_metadata(source, &policy_key(source).name);
    metadata.annotations.insert(PRIVATE_CATALOG.into(), "true".into());

    // The label is empty on pods that poll or that unpack a bundle. Only the daemon ever reads those.
    let catalog_pods = LabelSelectorRequirement {
        key: CATALOG_LABEL.into(),
        operator: "In".into(),
        values: Some(vec![source.metadata.name.clone(), String::new()]),
    };
    let port = NetworkPolicyPort {
        protocol: Some("TCP".into()),
        port: Some(IntOrString::Int(grpc::PORT.into())),
        end_port: None,
    };

    let spec = NetworkPolicySpec {
        pod_selector: LabelSelector { match_expressions: Some(vec![catalog_pods]), match_labels: None }.into(),
        policy_types: Some(vec!["Ingress".into()]),
        ingress: Some(vec![NetworkPolicyIngressRule { from: Some(daemon(own_address)), ports: Some(vec![port]) }]),
        egress: None,
    };

    let policy = NetworkPolicy { spec: Some(spec), ..NetworkPolicy::default() };
    olm_render::object(&kind::NETWORK_POLICY, metadata, json::of(&policy))
}

/// Every replica of the daemon.
fn daemon(own_address: IpAddr) -> Vec<NetworkPolicyPeer> {
    let replicas = NetworkPolicyPeer {
        namespace_selector: Some(with_label("kubernetes.io/metadata.name", "olm")),
        pod_selector: Some(with_label("app.kubernetes.io/name", "olm-controller-manager")),
        ip_block: None,
    };

    // No selector finds a daemon that runs on a node's network or outside the cluster.
    let prefix_length = if own_address.is_ipv4() { 32 } else { 128 };
    let ip_block = IPBlock { cidr: format!("{own_address}/{prefix_length}"), except: None };
    let leader = NetworkPolicyPeer { ip_block: Some(ip_block), ..NetworkPolicyPeer::default() };

    vec![replicas, leader]
}

fn with_label(label: &str, value: &str) -> LabelSelector {
    LabelSelector { match_labels: Some([(label.into(), value.into())].into()), match_expressions: None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_policy_admits_only_the_daemon() {
        let source = json::decode(&json!({"metadata": {"namespace": "db", "name": "private"}})).unwrap();

        let replicas = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "olm"}},
            "podSelector": {"matchLabels": {"app.kubernetes.io/name": "olm-controller-manager"}},
        });
        let pods = json!({"key": "olm.catalogSource", "operator": "In", "values": ["private", ""]});

        for (address, cidr) in [("192.0.2.1", "192.0.2.1/32"), ("2001:db8::1", "2001:db8::1/128")] {
            let policy = policy(&source, address.parse().unwrap());

            let from = json!([replicas, {"ipBlock": {"cidr": cidr}}]);
            let expected = json!({
                "podSelector": {"matchExpressions": [pods]},
                "policyTypes": ["Ingress"],
                "ingress": [{"from": from, "ports": [{"protocol": "TCP", "port": 50051}]}],
            });
            assert_eq!(policy["spec"], expected);
            assert_eq!(Key::of(&policy), Key::new("db", "private-grpc-server"));
        }
    }
}
