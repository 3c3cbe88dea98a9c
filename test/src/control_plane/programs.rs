//! The control plane's three programs, and their flags. Each runs in the group's folder, where its files are.

use std::path::Path;
use std::process::{Child, Command};

use crate::free_port;
use crate::process::{self, Group};

/// The Kubernetes controllers that the tests need. There is no scheduler, as the simulated node takes every pod.
const CONTROLLERS: &str = "deployment,replicaset,garbagecollector,namespace,serviceaccount,clusterrole-aggregation";

/// A running program. It ends with its group.
pub struct Program {
    name: &'static str,
    command: Command,
    process: Child,
}

impl Program {
    pub fn etcd(group: &Group, url: &str) -> Self {
        let flags = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={url}"),
            &format!("--advertise-client-urls={url}"),
            &format!("--listen-peer-urls=http://127.0.0.1:{}", free_port()),
        ];

        Self::start(group, "etcd", &flags)
    }

    pub fn api_server(group: &Group, etcd_url: &str, port: u16, more_flags: &[&str]) -> Self {
        let flags = [
            &format!("--etcd-servers={etcd_url}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // Service addresses are on loopback too, so that a call to a webhook stays on this machine.
            "--service-cluster-ip-range=127.96.0.0/16",
            "--allow-privileged",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://local",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            // The rest is for aggregated APIs.
            "--requestheader-client-ca-file=proxy-ca.crt",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            "--proxy-client-cert-file=proxy.crt",
            "--proxy-client-key-file=proxy.key",
        ];

        Self::start(group, "kube-apiserver", &[&flags, more_flags].concat())
    }

    pub fn controller_manager(group: &Group, kubeconfig: &Path) -> Self {
        let flags = [
            &format!("--kubeconfig={}", kubeconfig.display()),
            &format!("--controllers={CONTROLLERS}"),
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ];

        Self::start(group, "kube-controller-manager", &flags)
    }

    fn start(group: &Group, name: &'static str, flags: &[&str]) -> Self {
        let mut command = Command::new(name);
        command.args(flags);
        let process = group.spawn(name, &mut command);

        Self { name, command, process }
    }

    pub fn kill(&mut self) {
        process::kill(&mut self.process);
    }

    /// Starts a program that was killed, with the same flags.
    pub fn start_again(&mut self, group: &Group) {
        self.process = group.spawn(self.name, &mut self.command);
    }
}
