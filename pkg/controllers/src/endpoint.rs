//! Points a Service without a selector at this process.

use std::net::IpAddr;

use anyhow::{Context, Result};
use olm_api::{Meta, kind};
use serde_json::{Value, json};
use tokio::net::{UdpSocket, lookup_host};

/// The advertised address, or else the one from which this process reaches the API server.
pub async fn own_address(advertised: &str, server: &str) -> Result<IpAddr> {
    if let Ok(address) = advertised.parse() {
        return Ok(address);
    }
    let found = match lookup_host(server).await {
        Ok(found) => found.collect::<Vec<_>>(),
        Err(_) => lookup_host((server, 443)).await?.collect(),
    };
    let server = found.first().context("the API server has no address")?;
    // Connecting a UDP socket sends nothing; it only picks a route.
    let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    socket.connect(server).await?;
    Ok(socket.local_addr()?.ip())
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
