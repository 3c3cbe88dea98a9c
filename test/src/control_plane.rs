//! etcd, kube-apiserver and kube-controller-manager, with the quickstart's objects applied.

use parking_lot::Mutex;
use std::{path::PathBuf, process::Command};

use base64::prelude::*;
use olm_api::{Json, Key, kind};
use olm_runtime::{connect::Connector, pki};
use serde_json::{Value, json};

use crate::{Api, Registry, block_on, eventually, free_port, node, process::Group};

const CONTROLLERS: &str = "deployment,replicaset,garbagecollector,namespace,serviceaccount,clusterrole-aggregation";

/// This checkout's quickstart files, in the order in which they are applied.
pub const QUICKSTART: [&str; 2] =
    [include_str!("../../deploy/quickstart/crds.yaml"), include_str!("../../deploy/quickstart/olm.yaml")];

pub struct ControlPlane {
    pub api: Api,
    pub registry: Registry,
    /// An admin's.
    pub kubeconfig: PathBuf,
    pub(crate) group: Group,
    cluster: Value,
    /// The name, flags and process of each program.
    programs: Mutex<Vec<(&'static str, String, std::process::Child)>>,
}

impl std::ops::Deref for ControlPlane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

fn write_kubeconfig(group: &Group, name: &str, cluster: &Value, user: Value) -> PathBuf {
    let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "local", "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": name, "user": user}], "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}]});
    let path = group.folder.join(format!("{name}.kubeconfig"));
    std::fs::write(&path, config.to_string()).expect("a kubeconfig");
    path
}

/// Returns the cluster and the admin of a kubeconfig.
fn write_keys(group: &Group, port: u16) -> anyhow::Result<(Value, Value)> {
    let (server, (ca, ca_key), (proxy_ca, proxy_key)) = (
        pki::issue_server(&["127.0.0.1".into()], 30)?,
        pki::new_authority("clients", 30)?,
        pki::new_authority("proxy", 30)?,
    );
    let admin = pki::issue_client(&ca, &ca_key, "admin", Some("system:masters"), 30)?;
    let proxy = pki::issue_client(&proxy_ca, &proxy_key, "aggregator", None, 30)?;
    let files = [
        ("server.crt", &server.certificate),
        ("server.key", &server.key),
        ("ca.crt", &ca),
        ("proxy-ca.crt", &proxy_ca),
    ];
    for (name, text) in files.into_iter().chain([("proxy.crt", &proxy.certificate), ("proxy.key", &proxy.key)]) {
        std::fs::write(group.folder.join(name), text)?;
    }
    let [ca, certificate, key] = [server.ca, admin.certificate, admin.key].map(|pem| BASE64_STANDARD.encode(pem));
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": ca});
    Ok((cluster, json!({"client-certificate-data": certificate, "client-key-data": key})))
}

impl ControlPlane {
    pub fn start() -> Self {
        Self::start_with(&QUICKSTART)
    }

    /// Starts with other manifests in the place of the quickstart's.
    pub fn start_with(manifests: &[&str]) -> Self {
        let (group, registry, [etcd, peer, port]) = (Group::new(), Registry::start(), [(); 3].map(|()| free_port()));
        let (cluster, admin) = write_keys(&group, port).expect("keys");
        let kubeconfig = write_kubeconfig(&group, "admin", &cluster, admin);
        let mut programs = Vec::new();
        let mut run = |name: &'static str, flags: String| {
            let child = group.spawn(name, Command::new(name).args(flags.split_whitespace()));
            programs.push((name, flags, child));
        };
        let [etcd, peer] = [etcd, peer].map(|port| format!("http://127.0.0.1:{port}"));
        run(
            "etcd",
            format!(
                "--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} --unsafe-no-fsync"
            ),
        );
        // Service addresses are on loopback too, so that a call to a webhook stays on this machine.
        run(
            "kube-apiserver",
            format!(
                "--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port} --advertise-address=127.0.0.1 \
                --endpoint-reconciler-type=none --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt \
                --authorization-mode=RBAC --service-cluster-ip-range=127.96.0.0/16 --service-account-issuer=https://local \
                --service-account-key-file=server.crt --service-account-signing-key-file=server.key --allow-privileged \
                --requestheader-client-ca-file=proxy-ca.crt --requestheader-username-headers=X-Remote-User \
                --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra- \
                --proxy-client-cert-file=proxy.crt --proxy-client-key-file=proxy.key"
            ),
        );
        let client = block_on(async {
            Connector::from_kubeconfig(&kubeconfig.to_string_lossy(), olm_api::FIELD_MANAGER).await?.client()
        })
        .expect("a client")
        .with_known_kinds(olm_api::kind::SERVED);
        let tail = |name: &str| group.log(name).lines().rev().take(5).collect::<Vec<_>>().join("\n");
        eventually(|| {
            block_on(client.send("GET", "/readyz", None))
                .map_err(|error| format!("{error}\n{}\n{}", tail("etcd"), tail("kube-apiserver")))
        });

        let api = Api(client.clone());
        for text in manifests {
            api.apply_file(text);
        }
        // Started last, so that its garbage collector knows the new kinds at once.
        let flags = "--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=500";
        run("kube-controller-manager", format!("{flags} --controllers={CONTROLLERS}"));
        block_on(async { node::start(client) });
        api.wait(&kind::SERVICE_ACCOUNT, "default/default", "/metadata/name", "default");
        Self { api, registry, kubeconfig, group, cluster, programs: programs.into() }
    }

    /// Kills etcd and the API server, and starts them again on the same data.
    pub fn restart(&self) {
        let mut programs = self.programs.lock();
        programs[..2].iter_mut().for_each(|(.., child)| drop(child.kill().and_then(|()| child.wait())));
        for (name, flags, child) in &mut programs[..2] {
            *child = self.group.spawn(name, Command::new(*name).args(flags.split_whitespace()));
        }
        eventually(|| block_on(self.api.0.send("GET", "/readyz", None)).map_err(|error| error.message));
    }

    /// The API server's URL, and its CA.
    pub(crate) fn server(&self) -> (String, String) {
        let ca = BASE64_STANDARD.decode(self.cluster.text("/certificate-authority-data")).expect("a CA");
        (self.cluster.text("/server").into(), String::from_utf8_lossy(&ca).into())
    }

    pub fn token(&self, account: &Key) -> String {
        let path = format!("{}/token", olm_runtime::client::path(&kind::SERVICE_ACCOUNT, account));
        block_on(self.api.0.post_path(&path, &json!({"spec": {"expirationSeconds": 7 * 86_400}})))
            .expect("a token")
            .text("/status/token")
            .into()
    }

    pub fn kubeconfig_of(&self, account: &Key) -> PathBuf {
        write_kubeconfig(
            &self.group,
            &format!("{}-{}", account.name, free_port()),
            &self.cluster,
            json!({"token": self.token(account)}),
        )
    }
}
