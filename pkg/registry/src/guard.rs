//! Keeps a CatalogSource from making the daemon dial its own machine or a cloud's metadata service.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::{Error, Fault, Result};

/// The one well-known metadata address that is not link-local.
const EC2_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
/// A NAT64 gateway sends an address with this prefix on to the IPv4 address in its last four bytes.
const NAT64_PREFIX: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

/// The local addresses that may be dialled all the same.
#[derive(Clone, Debug)]
pub enum Allowed {
    /// Those that the admin lists, as `HOST:PORT`, or as `HOST` for the ports 80 and 443.
    Listed(Vec<String>),
    /// For a program that acts for its own user. No flag of the daemon gives this.
    Any,
}

impl Allowed {
    pub fn has(&self, host: &str, port: u16) -> bool {
        let Self::Listed(entries) = self else {
            return true;
        };
        let is_listed = |name: &str| entries.iter().any(|entry| entry.eq_ignore_ascii_case(name));

        is_listed(&format!("{host}:{port}")) || (matches!(port, 80 | 443) && is_listed(host))
    }
}

/// Whether an address is loopback or link-local, however it is written.
pub fn is_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_local_v4(address),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address == EC2_METADATA || embedded_v4(address).is_some_and(is_local_v4)
        }
    }
}

/// Whether a host, with or without a port, is one of the usual names of this machine.
pub fn is_loopback(host: &str) -> bool {
    ["localhost", "127.0.0.1", "[::1]"]
        .iter()
        .filter_map(|name| host.strip_prefix(name))
        .any(|port| port.is_empty() || port.starts_with(':'))
}

fn is_local_v4(address: Ipv4Addr) -> bool {
    // 0.0.0.0/8 means this host. It also covers `::` and `::1`, whose embedded addresses fall in it.
    let is_this_host = address.octets()[0] == 0;

    address.is_loopback() || address.is_link_local() || is_this_host
}

fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    if address.segments().starts_with(&NAT64_PREFIX) {
        let [.., first, second, third, fourth] = address.octets();
        return Some(Ipv4Addr::new(first, second, third, fourth));
    }
    address.to_ipv4()
}

/// Refuses a host that is a local address written out in numbers.
pub(crate) fn check_literal(host: &str) -> Result<()> {
    if without_brackets(host).parse().is_ok_and(is_local) {
        return Err(refusal(host));
    }
    Ok(())
}

/// The addresses to dial, unless any of them is local.
///
/// The caller must dial these and not the name, which could resolve differently next time.
pub(crate) async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let addresses = resolve_unchecked(host, port).await?;
    if addresses.iter().any(|address| is_local(address.ip())) {
        return Err(refusal(host));
    }
    Ok(addresses)
}

/// For a host that is [`Allowed`].
pub(crate) async fn resolve_unchecked(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    match tokio::net::lookup_host((without_brackets(host), port)).await {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) => Err(Fault::Unreachable.because(format!("cannot resolve {host}: {error}"))),
    }
}

fn without_brackets(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

fn refusal(host: &str) -> Error {
    Fault::Refused.because(format!(
        "{host} is a loopback or link-local address; an admin can allow it with --allow-local-addresses"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_addresses_are_known_in_every_spelling() {
        let addresses = [
            "127.0.0.1",
            "127.9.9.9",
            "0.0.0.0",
            "169.254.1.1",
            "::1",
            "::",
            "fe80::1",
            "::ffff:127.0.0.1",
            "::ffff:169.254.1.1",
            "64:ff9b::7f00:1",
            "fd00:ec2::254",
        ];
        for address in addresses {
            assert!(is_local(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn private_and_public_addresses_are_not_local() {
        for address in ["10.0.0.1", "192.0.2.1", "2001:db8::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::c000:201"] {
            assert!(!is_local(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn allowing_one_port_allows_no_other() {
        let allowed = Allowed::Listed(vec!["localhost:5000".into(), "mirror".into()]);

        assert!(allowed.has("localhost", 5000));
        assert!(allowed.has("mirror", 443));

        assert!(!allowed.has("localhost", 5001));
        assert!(!allowed.has("mirror", 22));
        assert!(!allowed.has("127.0.0.1", 5000));
    }
}
