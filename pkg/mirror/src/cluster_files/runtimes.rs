//! Mirrors in the two formats that container runtimes read: `registries.conf`, and containerd's `hosts.toml`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Serialize;

use super::{CA_FILE, Site, Transport};

#[derive(Serialize)]
struct RegistriesConf {
    registry: Vec<Rule>,
}

/// A location takes the place of the original registry, whereas a `[[registry.mirror]]` would fall back to it.
#[derive(Serialize)]
struct Rule {
    prefix: String,
    location: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    insecure: bool,
}

pub(super) fn registries_conf(site: &Site, hosts: &[&str]) -> Result<String> {
    let rule = |prefix, location| Rule { prefix, location, insecure: site.transport.is_insecure() };

    let mut rules = vec![rule(site.registry.to_string(), site.registry.to_string())];
    for host in hosts {
        rules.push(rule(host.to_string(), site.registry.place_host(host)));
    }
    Ok(toml::to_string(&RegistriesConf { registry: rules })?)
}

/// containerd tries each `host`, and then the `server`, which is the original registry unless the file names another.
/// Its version 1.6 refuses a file with no `host`, so the mirror is both.
#[derive(Serialize)]
struct HostsToml {
    server: String,
    #[serde(flatten)]
    server_options: HostOptions,
    host: BTreeMap<String, HostOptions>,
}

#[derive(Clone, Serialize)]
struct HostOptions {
    capabilities: [&'static str; 2],
    /// Whether the URL holds the API's whole root, as it must if the images are below a path.
    override_path: bool,
    /// Relative to the folder of the `hosts.toml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    ca: Option<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    skip_verify: bool,
}

/// A folder for each original registry, and one for the mirror itself.
pub(super) fn containerd_files(site: &Site, hosts: &[&str]) -> Result<BTreeMap<PathBuf, String>> {
    let mut locations = BTreeMap::from([(site.registry.host.as_str(), site.registry.host.clone())]);
    locations.extend(hosts.iter().map(|host| (*host, site.registry.place_host(host))));

    let mut files = BTreeMap::new();
    for (host, location) in locations {
        let folder = Path::new("containerd").join(host);

        files.insert(folder.join("hosts.toml"), hosts_toml(&location, &site.transport)?);
        files.extend(site.transport.ca().map(|pem| (folder.join(CA_FILE), pem.to_owned())));
    }
    Ok(files)
}

fn hosts_toml(location: &str, transport: &Transport) -> Result<String> {
    let scheme = if matches!(transport, Transport::PlainHttp) { "http" } else { "https" };
    let url = match location.split_once('/') {
        Some((host, path)) => format!("{scheme}://{host}/v2/{path}"),
        None => format!("{scheme}://{location}/v2"),
    };

    let options = HostOptions {
        capabilities: ["pull", "resolve"],
        override_path: true,
        ca: transport.ca().map(|_| CA_FILE),
        skip_verify: matches!(transport, Transport::Unverified),
    };
    let file = HostsToml { server: url.clone(), server_options: options.clone(), host: [(url, options)].into() };
    Ok(toml::to_string(&file)?)
}
