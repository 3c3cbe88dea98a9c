//! The NetworkPolicies of the pods that serve a catalog or a bundle.
//!
//! They open the gRPC port in a namespace that denies all traffic by default, and close everything else in one that
//! does not. Such a pod needs no connection of its own, since its node pulls the image.

use std::net::IpAddr;

use k8s_openapi::{
    api::networking::v1::{
        IPBlock, NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use olm_api::{Meta, json, kind};
use olm_registry::grpc;
use serde_json::Value;

/// Who may connect to a pod. Its server asks no caller who it is.
#[derive(Clone, Copy)]
pub enum Callers {
    Anyone,
    /// Every replica of the daemon. The address is that of this one.
    Daemon(IpAddr),
}

pub fn admitting(callers: Callers, pods: LabelSelector, metadata: Meta) -> Value {
    let from = match callers {
        Callers::Anyone => None,
        Callers::Daemon(own_address) => Some(daemon(own_address)),
    };
    let port = NetworkPolicyPort {
        protocol: Some("TCP".into()),
        port: Some(IntOrString::Int(grpc::PORT.into())),
        end_port: None,
    };

    let spec = NetworkPolicySpec {
        pod_selector: pods.into(),
        policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
        ingress: Some(vec![NetworkPolicyIngressRule { from, ports: Some(vec![port]) }]),
        egress: None,
    };

    let policy = NetworkPolicy { spec: Some(spec), ..NetworkPolicy::default() };
    olm_render::object(&kind::NETWORK_POLICY, metadata, json::of(&policy))
}

fn daemon(own_address: IpAddr) -> Vec<NetworkPolicyPeer> {
    let replicas = NetworkPolicyPeer {
        namespace_selector: Some(with_label("kubernetes.io/metadata.name", "olm")),
        pod_selector: Some(with_label("app.kubernetes.io/name", "olm-controller-manager")),
        ip_block: None,
    };

    // No selector finds a daemon that runs on a node's network or outside the cluster.
    let prefix_length = if own_address.is_ipv4() { 32 } else { 128 };
    let ip_block = IPBlock { cidr: format!("{own_address}/{prefix_length}"), except: None };
    let this_replica = NetworkPolicyPeer { ip_block: Some(ip_block), ..NetworkPolicyPeer::default() };

    vec![replicas, this_replica]
}

pub fn with_label(label: &str, value: &str) -> LabelSelector {
    LabelSelector { match_labels: Some([(label.into(), value.into())].into()), match_expressions: None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_grpc_port_is_open_and_only_to_the_callers() {
        let ports = json!([{"protocol": "TCP", "port": 50051}]);
        let replicas = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "olm"}},
            "podSelector": {"matchLabels": {"app.kubernetes.io/name": "olm-controller-manager"}},
        });
        let from_daemon = |cidr: &str| json!({"from": [replicas, {"ipBlock": {"cidr": cidr}}], "ports": ports});

        let cases = [
            (Callers::Anyone, json!({"ports": ports})),
            (Callers::Daemon("192.0.2.1".parse().unwrap()), from_daemon("192.0.2.1/32")),
            (Callers::Daemon("2001:db8::1".parse().unwrap()), from_daemon("2001:db8::1/128")),
        ];

        for (callers, rule) in cases {
            let policy = admitting(callers, with_label("app", "catalog"), Meta::default());

            let expected = json!({
                "podSelector": {"matchLabels": {"app": "catalog"}},
                "policyTypes": ["Ingress", "Egress"],
                "ingress": [rule],
            });
            assert_eq!(policy["spec"], expected);
        }
    }
}
