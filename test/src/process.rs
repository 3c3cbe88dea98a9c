//! Child processes that end with this one, however it ends.

use std::{
    fs::File,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

/// A folder, and a process group whose leader ends the group and deletes the folder when its input closes.
pub struct Group {
    pub folder: PathBuf,
    keeper: Child,
}

impl Group {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("olm-").tempdir().expect("a temporary folder").keep();
        let script = r#"trap '' TERM; cat >/dev/null; kill -s TERM 0; sleep 1; rm -rf "$0"; kill -s KILL 0"#;
        let mut keeper = Command::new("sh");
        keeper
            .args(["-c", script])
            .arg(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self { folder, keeper: keeper.spawn().expect("sh") }
    }

    /// Its output goes to `<name>.log` in the folder.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Child {
        let log = || {
            File::options().create(true).append(true).open(self.folder.join(format!("{name}.log"))).expect("a log file")
        };
        let command = command
            .current_dir(&self.folder)
            .process_group(self.keeper.id() as i32)
            .stdin(Stdio::null())
            .stdout(log())
            .stderr(log());
        command.spawn().unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}. `make test` and `make demo` fetch what they need.", command.get_program())
        })
    }

    pub fn log(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(format!("{name}.log"))).unwrap_or_default()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}

/// Below the ephemeral range, so that no outgoing connection can take it before it is used.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates = std::iter::repeat_with(|| {
        (15_000 + (std::process::id() % 150 * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 15_000) as u16
    });
    candidates.take(15_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free port")
}
