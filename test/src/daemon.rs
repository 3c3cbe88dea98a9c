//! The daemon under test, which runs as its own ServiceAccount with the RBAC that ships.

use std::path::PathBuf;
use std::process::{Child, Command};

use olm_api::Key;
use rustix::process::{Pid, Signal, kill_process};

use crate::process::{self, chosen_program};
use crate::{ControlPlane, block_on, eventually, free_port, https};

/// A command of the daemon that was built beside this program, or of `OLM_DAEMON`, with an empty environment.
///
/// `OLM_DAEMON_RUNNER` names a program that runs it, such as an emulator of another architecture.
pub fn program() -> Command {
    let daemon = chosen_program("OLM_DAEMON", "olm-controller-manager");

    let mut command = match std::env::var_os("OLM_DAEMON_RUNNER") {
        Some(runner) => {
            let mut command = Command::new(runner);
            command.arg(daemon);
            command
        }
        None => Command::new(daemon),
    };

    command.env_clear();
    command
}

/// A running daemon. Dropping it sends SIGKILL.
pub struct Daemon {
    /// The secure port, which serves health and metrics.
    pub port: u16,
    pub catalog_port: u16,
    child: Child,
    log_path: PathBuf,
    /// The certificate that the daemon writes for its secure port.
    certificate_path: PathBuf,
}

impl ControlPlane {
    /// Starts a daemon, and returns once it serves.
    ///
    /// These flags win over the usual ones. An item of the form `NAME=value` sets an environment variable instead.
    pub fn daemon(&self, flags: &[&str]) -> Daemon {
        self.daemon_from(program(), flags)
    }

    /// As [`Self::daemon`], with another build of the daemon.
    pub fn daemon_from(&self, program: Command, flags: &[&str]) -> Daemon {
        let daemon = self.spawn_daemon(program, flags);
        eventually(|| daemon.try_get("/healthz", None).map_err(|error| format!("{error}\n{}", daemon.log())));

        daemon
    }

    /// Starts a daemon, and does not wait for it.
    pub(crate) fn spawn_daemon(&self, mut program: Command, flags: &[&str]) -> Daemon {
        let port = free_port();
        let catalog_port = free_port();
        let name = format!("daemon-{port}");
        let kubeconfig = self.kubeconfig_of(&Key::new("olm", "olm-controller-manager"));

        program.args([
            &format!("--kubeconfig={}", kubeconfig.display()),
            &format!("--authentication-kubeconfig={}", kubeconfig.display()),
            &format!("--authorization-kubeconfig={}", kubeconfig.display()),
            "--use-service-account-credentials",
            "--bind-address=127.0.0.1",
            &format!("--secure-port={port}"),
            &format!("--cert-dir={name}"),
            "--package-server-bind-address=127.0.0.1",
            &format!("--package-server-port={}", free_port()),
            "--catalog-server-bind-address=127.0.0.1",
            &format!("--catalog-server-port={catalog_port}"),
            "--webhook-bind-address=127.0.0.1",
            &format!("--webhook-port={}", free_port()),
            "--webhook-cert-dir=none",
            "--store-dir=store",
            &format!("--insecure-registries={}", self.registry.host),
            "-v=2",
        ]);

        // The daemon looks for helm there.
        program.env("PATH", std::env::var_os("PATH").unwrap_or_default());

        for flag in flags {
            if flag.starts_with('-') {
                program.arg(flag);
            } else if let Some((variable, value)) = flag.split_once('=') {
                program.env(variable, value);
            }
        }

        Daemon {
            port,
            catalog_port,
            child: self.group.spawn(&name, &mut program),
            log_path: self.group.log_path(&name),
            certificate_path: self.group.folder.join(&name).join("olm-controller-manager.crt"),
        }
    }
}

impl Daemon {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log_path).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_log(&self, words: &str) {
        eventually(|| {
            let log = self.log();
            if log.contains(words) { Ok(()) } else { Err(format!("no {words:?} in: {log}")) }
        });
    }

    /// Sends a request to the secure port, and returns the status and the body of the response.
    pub fn get(&self, path: &str, token: Option<&str>) -> (u16, String) {
        self.try_get(path, token).expect("an answer")
    }

    fn try_get(&self, path: &str, token: Option<&str>) -> anyhow::Result<(u16, String)> {
        let certificate = std::fs::read_to_string(&self.certificate_path)?;
        let mut request = https(&certificate).get(format!("https://127.0.0.1:{}{path}", self.port));
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }

        block_on(async {
            let response = request.send().await?;
            Ok((response.status().as_u16(), response.text().await?))
        })
    }

    /// Waits for the daemon to end. There is no exit code if a signal ended it.
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = eventually(|| match self.child.try_wait() {
            Ok(Some(status)) => Ok(status),
            _ => Err("the daemon still runs".into()),
        });

        status.code()
    }

    /// Sends SIGTERM, and returns the exit code.
    pub fn terminate(&mut self) -> Option<i32> {
        kill_process(self.pid(), Signal::TERM).expect("a signal");
        self.exit_code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        process::kill(&mut self.child);

        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.log());
        }
    }
}
