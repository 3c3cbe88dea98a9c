//! Finds and merges kubeconfig files by kubectl's rules, where kube's own differ.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow};
use kube::config::{Cluster, Kubeconfig};

/// The merged content of some files.
pub(super) struct Files {
    paths: Vec<PathBuf>,
    merged: Kubeconfig,
}

/// One context of a kubeconfig.
pub(super) struct Chosen {
    pub context: String,
    pub config: kube::Config,
    pub origin: Origin,
}

/// Where a user's entry came from, so that renewed tokens can be written back.
#[derive(Clone, Default)]
pub(super) struct Origin {
    /// The first of these that has the user counts.
    pub paths: Vec<PathBuf>,
    pub user: String,
}

impl Files {
    pub fn named(path: &str) -> Result<Self> {
        Self::read(vec![path.into()])
    }

    /// The files that `KUBECONFIG` lists, or else the one in the home folder. Those that do not exist are left out.
    pub fn of_user() -> Result<Option<Self>> {
        let mut paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG") {
            Some(list) if !list.is_empty() => std::env::split_paths(&list).collect(),
            _ => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        paths.retain(|path| path.exists());

        if paths.is_empty() { Ok(None) } else { Self::read(paths).map(Some) }
    }

    fn read(paths: Vec<PathBuf>) -> Result<Self> {
        let mut merged = Kubeconfig::default();
        for path in &paths {
            merged = merged.merge(read_file(path)?)?;
        }

        Ok(Self { paths, merged })
    }

    /// Takes a context, or the current one. `server` replaces the address of its cluster.
    pub fn choose(self, context: Option<String>, server: Option<&str>) -> Result<Chosen> {
        let Self { paths, mut merged } = self;
        let name = context.filter(|name| !name.is_empty()).or(merged.current_context.take());
        let name = name.context("it has no current context")?;

        let named = merged.contexts.iter().find(|named| named.name == name);
        let context = named.and_then(|named| named.context.clone());
        let context = context.with_context(|| format!("it has no context {name:?}"))?;

        let named = merged.clusters.iter_mut().find(|named| named.name == context.cluster);
        let cluster = named.and_then(|named| named.cluster.as_mut());
        let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
        if let Some(server) = server {
            cluster.server = Some(server.into());
        }
        normalize(cluster);
        let stated_proxy = cluster.proxy_url.clone().filter(|url| !url.is_empty());

        merged.current_context = Some(name.clone());
        let mut config = kube::Config::try_from(merged).map_err(|error| anyhow!("{error}"))?;
        if config.default_namespace.is_empty() {
            config.default_namespace = "default".into();
        }

        // `NO_PROXY` does not apply to a stated proxy, and the environment's proxy is never used for this machine.
        if let Some(url) = stated_proxy {
            config.proxy_url = Some(url.parse().context("its proxy-url is not a URL")?);
        } else if is_loopback(&config.cluster_url) {
            config.proxy_url = None;
        }

        Ok(Chosen { context: name, config, origin: Origin { paths, user: context.user.unwrap_or_default() } })
    }
}

fn read_file(path: &Path) -> Result<Kubeconfig> {
    let mut kubeconfig = Kubeconfig::read_from(path).map_err(|error| {
        // The lines after the first quote the file, which holds credentials.
        anyhow!("{}: {}", path.display(), error.to_string().lines().next().unwrap_or_default())
    })?;

    // kubectl writes an empty name where there is no current context, and then takes that of the next file.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

/// Rewrites what Go reads and kube does not: a server with no scheme, and base64 that is broken into lines.
fn normalize(cluster: &mut Cluster) {
    if let Some(data) = &mut cluster.certificate_authority_data {
        data.retain(|character| !character.is_whitespace());
    }

    let has_ca = cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
    let uses_tls = has_ca || cluster.insecure_skip_tls_verify == Some(true);
    if let Some(server) = &mut cluster.server
        && !server.contains("://")
    {
        server.insert_str(0, if uses_tls { "https://" } else { "http://" });
    }
}

fn is_loopback(server: &http::Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHOP: &str = r#"
current-context: shop
contexts: [{name: shop, context: {cluster: shop, user: clerk, namespace: ""}}]
clusters: [{name: shop, cluster: {server: "127.0.0.1:6443", insecure-skip-tls-verify: true}}]
"#;

    fn read(texts: &[&str]) -> Result<Files> {
        let folder = tempfile::tempdir().unwrap();
        let mut paths = Vec::new();
        for (number, text) in texts.iter().enumerate() {
            let path = folder.path().join(number.to_string());
            std::fs::write(&path, text).unwrap();
            paths.push(path);
        }

        Files::read(paths)
    }

    #[test]
    fn what_is_empty_or_left_out_gets_kubectls_default() {
        let chosen = read(&[r#"current-context: """#, SHOP]).unwrap().choose(None, None).unwrap();

        assert_eq!(chosen.context, "shop");
        assert_eq!(chosen.config.cluster_url, "https://127.0.0.1:6443");
        assert_eq!(chosen.config.default_namespace, "default");
        assert_eq!(chosen.origin.user, "clerk");
    }

    #[test]
    fn a_missing_context_is_named() {
        let error = read(&[SHOP]).unwrap().choose(Some("depot".into()), None).err().unwrap();

        assert_eq!(error.to_string(), r#"it has no context "depot""#);
    }

    #[test]
    fn a_syntax_error_does_not_quote_the_credentials() {
        let error = read(&["users:\n- name: clerk\n  user:\n    token: hunter2\n   as: [\n"]).err().unwrap();

        assert!(error.to_string().contains("line 5"), "{error}");
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}
