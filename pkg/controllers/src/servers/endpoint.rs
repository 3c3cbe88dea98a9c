//! Points a Service without a selector at this process.

use std::net::IpAddr;

use anyhow::Result;
use k8s_openapi::api::{
    core::v1::{self as core, EndpointAddress, EndpointSubset, Endpoints},
    discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice},
};
use olm_api::{Key, Meta, StringMap, json, kind};
use serde_json::Value;

/// The advertised address, or else the one from which this process reaches the API server.
pub async fn own_address(advertised: &str, server: &str) -> Result<IpAddr> {
    if let Ok(address) = advertised.parse() {
        return Ok(address);
    }
    olm_runtime::serving::address_towards(server).await
}

/// The EndpointSlice that leads a Service to one address. It is deleted with the Service.
pub fn slice(service: &Meta, port_name: &str, address: IpAddr, port: u16) -> Value {
    let labels = StringMap::from([
        ("kubernetes.io/service-name".into(), service.name.clone()),
        ("endpointslice.kubernetes.io/managed-by".into(), "olm-controller-manager".into()),
    ]);
    let owner_references = vec![service.as_owner(&kind::SERVICE)];
    let metadata = Meta { owner_references, ..olm_render::meta(service.key(), labels) };

    let endpoint = Endpoint {
        addresses: vec![address.to_string()],
        conditions: Some(EndpointConditions { ready: Some(true), ..Default::default() }),
        ..Endpoint::default()
    };
    let port = EndpointPort {
        name: Some(port_name.into()),
        port: Some(port.into()),
        protocol: Some("TCP".into()),
        ..EndpointPort::default()
    };
    let slice = EndpointSlice {
        address_type: if address.is_ipv4() { "IPv4".into() } else { "IPv6".into() },
        endpoints: vec![endpoint],
        ports: Some(vec![port]),
        ..EndpointSlice::default()
    };

    olm_render::object(&kind::ENDPOINT_SLICE, metadata, json::of(&slice))
}

/// The Endpoints that say the same as [`slice`]. API servers before 1.34 look only at those.
pub fn legacy_endpoints(service: &Key, port_name: &str, address: IpAddr, port: u16) -> Value {
    // Without this label, Kubernetes would mirror them into a second EndpointSlice.
    let labels = StringMap::from([("endpointslice.kubernetes.io/skip-mirror".into(), "true".into())]);

    let port = core::EndpointPort { name: Some(port_name.into()), port: port.into(), ..Default::default() };
    let subset = EndpointSubset {
        addresses: Some(vec![EndpointAddress { ip: address.to_string(), ..Default::default() }]),
        ports: Some(vec![port]),
        ..EndpointSubset::default()
    };
    let endpoints = Endpoints { subsets: Some(vec![subset]), ..Endpoints::default() };

    olm_render::object(&kind::ENDPOINTS, olm_render::meta(service.clone(), labels), json::of(&endpoints))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_kinds_lead_to_the_address() {
        let service = Meta { namespace: "olm".into(), name: "api".into(), ..Meta::default() };
        let address = "2001:db8::1".parse().unwrap();

        let slice = slice(&service, "https", address, 5443);
        assert_eq!(slice["addressType"], "IPv6");
        assert_eq!(slice["endpoints"], json!([{"addresses": ["2001:db8::1"], "conditions": {"ready": true}}]));
        assert_eq!(slice["ports"], json!([{"name": "https", "port": 5443, "protocol": "TCP"}]));

        let endpoints = legacy_endpoints(&service.key(), "https", address, 5443);
        let subset = json!({"addresses": [{"ip": "2001:db8::1"}], "ports": [{"name": "https", "port": 5443}]});
        assert_eq!(endpoints["subsets"], json!([subset]));
    }
}
