//! Points a Service without a selector at this process.

use std::net::IpAddr;

use anyhow::Result;
use olm_api::{Meta, kind};
use serde_json::{Value, json};

/// The advertised address, or else the one from which this process reaches the API server.
pub async fn own_address(advertised: &str, server: &str) -> Result<IpAddr> {
    if let Ok(address) = advertised.parse() {
        return Ok(address);
    }
    olm_runtime::serving::address_towards(server).await
}

pub fn slice(service: &Meta, port_name: &str, address: IpAddr, port: u16) -> Value {
    let labels = json!({"kubernetes.io/service-name": service.name, "endpointslice.kubernetes.io/managed-by": "olm-controller-manager"});
    json!({
        "metadata": {"name": service.name, "namespace": service.namespace, "labels": labels, "ownerReferences": [service.as_owner(&kind::SERVICE)]},
        "addressType": if address.is_ipv4() { "IPv4" } else { "IPv6" },
        "endpoints": [{"addresses": [address], "conditions": {"ready": true}}],
        "ports": [{"name": port_name, "port": port, "protocol": "TCP"}],
    })
}
