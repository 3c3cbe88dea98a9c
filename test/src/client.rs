//! Runs `kubectl-olm` as the cluster's admin, through pipes or on a terminal.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::pty::{self, OpenptFlags};

use crate::ControlPlane;
use crate::process::chosen_program;
use crate::waiting::patience;

/// How the client's questions end.
const PROMPTS: [&str; 2] = ["[y/N] ", "Which one? "];

impl ControlPlane {
    /// A command of the client that was built beside this program, or of `OLM_CLIENT`. `words` is split at spaces.
    pub fn client(&self, words: &str) -> Command {
        self.client_from(&chosen_program("OLM_CLIENT", "kubectl-olm"), words)
    }

    /// As [`Self::client`], with another build of the client.
    pub fn client_from(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split(' '));
        if !words.contains("--timeout") {
            command.arg(format!("--timeout={}s", patience().as_secs()));
        }

        command.env_clear().env("KUBECONFIG", &self.kubeconfig).env("HOME", &self.group.folder);
        command.stdin(Stdio::null());
        command
    }

    /// Runs a command, and returns its exit code, its output and its errors.
    pub fn olm(&self, words: &str) -> (i32, String, String) {
        let output = self.client(words).output().expect("kubectl-olm");
        let code = output.status.code().unwrap_or(-1);
        let stdout = String::from_utf8(output.stdout).expect("text");
        let stderr = String::from_utf8(output.stderr).expect("text");

        (code, stdout, stderr)
    }

    /// Runs a command that must succeed, and returns its output.
    #[track_caller]
    pub fn olm_ok(&self, words: &str) -> String {
        let (code, stdout, stderr) = self.olm(words);
        assert_eq!(code, 0, "kubectl olm {words}: {stderr}");

        stdout
    }

    /// Runs a command on a terminal, gives this answer to each question, and returns what the terminal shows.
    pub fn on_terminal(&self, words: &str, answer: &str) -> String {
        self.on_terminal_with(words, || answer)
    }

    /// As [`Self::on_terminal`], with a function that runs while each question is open, and returns its answer.
    pub fn on_terminal_with<'a>(&self, words: &str, mut answer: impl FnMut() -> &'a str) -> String {
        let (mut terminal, mut child) = spawn_on_terminal(self.client(words));
        let mut screen = Vec::new();
        let mut buffer = [0; 4096];

        // Reading fails once the client has closed its side.
        while let Ok(count @ 1..) = terminal.read(&mut buffer) {
            screen.extend(&buffer[..count]);
            if PROMPTS.iter().any(|prompt| screen.ends_with(prompt.as_bytes())) {
                writeln!(terminal, "{}", answer()).expect("an answer");
            }
        }

        let code = child.wait().expect("the client's end").code().unwrap_or(-1);
        let screen = String::from_utf8_lossy(&screen).replace("\r\n", "\n");
        format!("$ kubectl olm {words}\n{screen}[exit {code}]\n")
    }
}

/// Starts a command on a new pseudo-terminal. Returns the user's side of the terminal, and the process.
///
/// The command is dropped here, as it holds the program's side open, and the user's side would never see the end.
fn spawn_on_terminal(mut command: Command) -> (File, std::process::Child) {
    let user_side = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).expect("a terminal");
    pty::unlockpt(&user_side).expect("an unlocked terminal");

    let name = pty::ptsname(&user_side, Vec::new()).expect("the terminal's name");
    let path = OsStr::from_bytes(name.as_bytes());
    let program_side = || File::options().read(true).write(true).open(path).expect("the terminal's other side");
    let child = command.stdin(program_side()).stdout(program_side()).stderr(program_side()).spawn();

    (File::from(user_side), child.expect("kubectl-olm"))
}
