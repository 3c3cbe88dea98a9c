//! The daemon under test, running as its own ServiceAccount with the RBAC that ships.

use std::{
    path::PathBuf,
    process::{Child, Command},
    sync::Arc,
};

use olm_api::Key;
use rustix::process::{Pid, Signal, kill_process};

use crate::{ControlPlane, block_on, eventually, free_port};

/// A program that was built beside this one.
pub fn beside(name: &str) -> PathBuf {
    let own = std::env::current_exe().expect("own path");
    let found = own.ancestors().skip(1).take(2).map(|it| it.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; use `make test`"))
}

/// The daemon that was built beside this program, or `OLM_DAEMON`, run by `OLM_DAEMON_RUNNER` if that is set.
pub fn program() -> Command {
    let daemon = std::env::var_os("OLM_DAEMON").map_or_else(|| beside("olm-controller-manager"), PathBuf::from);
    let mut command = Command::new(std::env::var_os("OLM_DAEMON_RUNNER").unwrap_or(daemon.clone().into()));
    command.args(std::env::var_os("OLM_DAEMON_RUNNER").map(|_| daemon)).env_clear();
    command
}

pub struct Daemon {
    child: Child,
    log: PathBuf,
    pub port: u16,
    pub catalog_port: u16,
    certificate: Arc<PathBuf>,
}

impl ControlPlane {
    /// Starts a daemon, and returns once it serves. Later flags win, and `NAME=value` sets a variable.
    pub fn daemon(&self, flags: &[&str]) -> Daemon {
        self.daemon_from(program(), flags)
    }

    /// As [`Self::daemon`], with another build of the daemon.
    pub fn daemon_from(&self, program: Command, flags: &[&str]) -> Daemon {
        let daemon = self.spawn_daemon(program, flags);
        eventually(|| daemon.try_get("/healthz", None).map_err(|error| format!("{error}\n{}", daemon.log())));
        daemon
    }

    pub(crate) fn spawn_daemon(&self, mut program: Command, flags: &[&str]) -> Daemon {
        let catalog_port = free_port();
        let (kubeconfig, port) = (self.kubeconfig_of(&Key::new("olm", "olm-controller-manager")), free_port());
        let (name, kubeconfig) = (format!("daemon-{port}"), kubeconfig.display());
        let usual = format!(
            "--kubeconfig={kubeconfig} --authentication-kubeconfig={kubeconfig} --authorization-kubeconfig={kubeconfig} \
            --bind-address=127.0.0.1 --secure-port={port} --cert-dir={name} --store-dir=store --insecure-registries={} \
            --package-server-bind-address=127.0.0.1 --package-server-port={} \
             --catalog-server-bind-address=127.0.0.1 --catalog-server-port={catalog_port} --webhook-bind-address=127.0.0.1 \
             --webhook-port={} --webhook-cert-dir=none --use-service-account-credentials -v=2",
            self.registry.host,
            free_port(),
            free_port()
        );
        let (flags, variables): (Vec<&str>, Vec<&str>) = flags.iter().partition(|it| it.starts_with('-'));
        let variables = variables.iter().filter_map(|it| it.split_once('='));
        let child = self.group.spawn(&name, program.args(usual.split_whitespace()).args(flags).envs(variables));
        let certificate = self.group.folder.join(&name).join("olm-controller-manager.crt").into();
        Daemon { child, log: self.group.folder.join(format!("{name}.log")), port, catalog_port, certificate }
    }
}

impl Daemon {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_log(&self, words: &str) {
        eventually(|| {
            self.log().contains(words).then_some(()).ok_or_else(|| format!("no {words:?} in: {}", self.log()))
        });
    }

    fn try_get(&self, path: &str, token: Option<&str>) -> anyhow::Result<(u16, String)> {
        let client = crate::https(&std::fs::read_to_string(&*self.certificate)?);
        let request =
            token.into_iter().fold(client.get(format!("https://127.0.0.1:{}{path}", self.port)), |request, token| {
                request.bearer_auth(token)
            });
        block_on(async {
            let response = request.send().await?;
            Ok((response.status().as_u16(), response.text().await?))
        })
    }

    /// The status and body of a request to the secure port.
    pub fn get(&self, path: &str, token: Option<&str>) -> (u16, String) {
        self.try_get(path, token).expect("an answer")
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().ok().flatten().ok_or("the daemon still runs".into())).code()
    }

    pub fn terminate(&mut self) -> Option<i32> {
        kill_process(self.pid(), Signal::TERM).expect("a signal");
        self.exit_code()
    }
}

/// Dropping it is SIGKILL.
impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.log());
        }
    }
}
