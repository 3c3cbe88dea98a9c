//! etcd, kube-apiserver and kube-controller-manager on loopback, with the quickstart's objects applied.

mod credentials;
mod polling;
mod programs;

use std::path::{Path, PathBuf};

use olm_api::{Json, Key, kind};
use olm_runtime::client;
use olm_runtime::connect::Connector;
use parking_lot::Mutex;
use serde_json::json;

pub(crate) use self::credentials::Server;
use self::polling::PolledCatalog;
use self::programs::Program;
use crate::process::Group;
use crate::{Api, Registry, block_on, eventually, free_port, node};

/// This checkout's quickstart files, in the order in which they are applied.
pub const QUICKSTART: [&str; 2] =
    [include_str!("../../deploy/quickstart/crds.yaml"), include_str!("../../deploy/quickstart/olm.yaml")];

const TOKEN_SECONDS: u32 = 7 * 24 * 60 * 60;

/// A running cluster. It dereferences to its [`Api`], and dropping it ends its processes and deletes their files.
pub struct ControlPlane {
    pub api: Api,
    pub registry: Registry,
    /// An admin's kubeconfig.
    pub kubeconfig: PathBuf,
    pub(crate) group: Group,
    pub(crate) server: Server,
    etcd: Mutex<Program>,
    api_server: Mutex<Program>,
    polled: Mutex<Vec<PolledCatalog>>,
}

impl std::ops::Deref for ControlPlane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl ControlPlane {
    pub fn start() -> Self {
        Self::start_with(&QUICKSTART)
    }

    /// Starts with other manifests in the place of the quickstart's.
    pub fn start_with(manifests: &[&str]) -> Self {
        Self::start_with_flags(manifests, &[])
    }

    /// As [`Self::start_with`], with more flags for the API server.
    pub fn start_with_flags(manifests: &[&str], api_server_flags: &[&str]) -> Self {
        let group = Group::new();
        let registry = Registry::start();

        let port = free_port();
        let (server, admin) = credentials::issue(&group.folder, port).expect("keys");
        let kubeconfig = server.write_kubeconfig(&group.folder, "admin", admin);

        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let etcd = Program::etcd(&group, &etcd_url);
        let api_server = Program::api_server(&group, &etcd_url, port, api_server_flags);

        let api = connect(&kubeconfig);
        wait_ready(&api, &group);
        for text in manifests {
            api.apply_file(text);
        }

        // It starts after the CRDs exist, so that its garbage collector knows their kinds at once.
        Program::controller_manager(&group, &kubeconfig);
        block_on(async { node::start(api.0.clone()) });
        api.wait(&kind::SERVICE_ACCOUNT, "default/default", "/metadata/name", "default");

        Self {
            api,
            registry,
            kubeconfig,
            group,
            server,
            etcd: etcd.into(),
            api_server: api_server.into(),
            polled: Mutex::default(),
        }
    }

    /// Kills etcd and the API server, and starts them again on the same data.
    pub fn restart(&self) {
        let mut etcd = self.etcd.lock();
        let mut api_server = self.api_server.lock();

        etcd.kill();
        api_server.kill();

        etcd.start_again(&self.group);
        api_server.start_again(&self.group);
        wait_ready(&self.api, &self.group);
    }

    /// A new token of a ServiceAccount.
    pub fn token(&self, account: &Key) -> String {
        let path = format!("{}/token", client::path(&kind::SERVICE_ACCOUNT, account));
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let reply = block_on(self.api.0.post_path(&path, &request)).expect("a token");

        reply.text("/status/token").into()
    }

    /// Writes a new kubeconfig that logs in as a ServiceAccount.
    pub fn kubeconfig_of(&self, account: &Key) -> PathBuf {
        // The port number only makes the name unique, so that no file is rewritten while another program reads it.
        let name = format!("{}-{}", account.name, free_port());
        let user = json!({"token": self.token(account)});

        self.server.write_kubeconfig(&self.group.folder, &name, user)
    }
}

fn connect(kubeconfig: &Path) -> Api {
    let path = kubeconfig.to_string_lossy();
    let client = block_on(async { Connector::from_kubeconfig(&path, olm_api::FIELD_MANAGER).await?.client() });

    Api(client.expect("a client").with_known_kinds(kind::SERVED))
}

fn wait_ready(api: &Api, group: &Group) {
    eventually(|| {
        api.probe("/readyz")
            .map_err(|error| format!("{error}\n{}\n{}", group.log_tail("etcd"), group.log_tail("kube-apiserver")))
    });
}
