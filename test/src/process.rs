//! Finding programs and ports, and running child processes that end with this one, however it ends.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

/// The script of a group's leader. Its input is a pipe from this process, which closes even if this process is killed.
const KEEPER_SCRIPT: &str = r#"
    trap '' TERM
    cat >/dev/null
    kill -s TERM 0
    sleep 1
    rm -rf "$0"
    kill -s KILL 0
"#;

/// These ports are below the ephemeral range, so no outgoing connection can take one before it is used.
const FIRST_PORT: u32 = 15_000;
const PORT_COUNT: u32 = 15_000;

/// A process group with a temporary folder. Both are removed when this is dropped, or when this process ends.
pub struct Group {
    pub folder: PathBuf,
    keeper: Child,
}

impl Group {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("olm-").tempdir().expect("a temporary folder").keep();
        let keeper = Command::new("sh")
            .args(["-c", KEEPER_SCRIPT])
            .arg(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh");

        Self { folder, keeper }
    }

    /// Starts a command in the group and in its folder. The output goes to the log of this name.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Child {
        let output = File::options().create(true).append(true).open(self.log_path(name)).expect("a log file");
        let errors = output.try_clone().expect("a log file");

        command
            .current_dir(&self.folder)
            .process_group(self.keeper.id() as i32)
            .stdin(Stdio::null())
            .stdout(output)
            .stderr(errors);

        command.spawn().unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}. `make test` and `make demo` fetch what they need.", command.get_program())
        })
    }

    pub fn log_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }

    /// The last lines of a log, newest first.
    pub fn log_tail(&self, name: &str) -> String {
        let log = std::fs::read_to_string(self.log_path(name)).unwrap_or_default();
        let lines: Vec<&str> = log.lines().rev().take(5).collect();

        lines.join("\n")
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the keeper's input first, which makes it clean up.
        let _ = self.keeper.wait();
    }
}

/// Sends SIGKILL, and waits for the process to end. It may have ended already.
pub fn kill(child: &mut Child) {
    if child.kill().is_ok() {
        let _ = child.wait();
    }
}

/// A program that was built beside this one. Cargo puts a test's own program one folder further down.
pub fn beside(name: &str) -> PathBuf {
    let own_path = std::env::current_exe().expect("own path");

    for folder in own_path.ancestors().skip(1).take(2) {
        let candidate = folder.join(name);
        if candidate.is_file() {
            return candidate;
        }
    }

    panic!("{name} is not built; use `make test`")
}

/// The program that an environment variable names, or else the one that was built beside this one.
pub fn chosen_program(variable: &str, name: &str) -> PathBuf {
    match std::env::var_os(variable) {
        Some(path) => path.into(),
        None => beside(name),
    }
}

/// A loopback port that nothing listens on, and that this process has not been given before.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);

    // Processes start from different places in the range, so that two test runs rarely choose the same port.
    let start = std::process::id() % 150 * 100;

    for _ in 0..PORT_COUNT {
        let offset = (start + TRIED.fetch_add(1, Ordering::Relaxed)) % PORT_COUNT;
        let port = (FIRST_PORT + offset) as u16;
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }

    panic!("no port is free")
}
