//! Runs `kubectl-olm`, through pipes or on a terminal.

use crate::{ControlPlane, beside};
use rustix::pty::{self, OpenptFlags};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::process::Stdio;

impl ControlPlane {
    pub fn client(&self, words: &str) -> Command {
        self.client_from(&beside("kubectl-olm"), words)
    }

    /// As [`Self::client`], with another build of the client.
    pub fn client_from(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        let timeout = format!("--timeout={}s", crate::patience().as_secs());
        command.args(words.split(' ')).args((!words.contains("--timeout")).then_some(timeout));
        command.env_clear().env("KUBECONFIG", &self.kubeconfig).env("HOME", &self.group.folder).stdin(Stdio::null());
        command
    }

    /// The exit code, the output and the errors.
    pub fn olm(&self, words: &str) -> (i32, String, String) {
        let output = self.client(words).output().expect("kubectl-olm");
        let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).expect("text"));
        (output.status.code().unwrap_or(-1), out, errors)
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn olm_ok(&self, words: &str) -> String {
        let (code, out, errors) = self.olm(words);
        assert_eq!(code, 0, "kubectl olm {words}: {errors}");
        out
    }

    /// What a terminal shows of a command, each of whose questions gets this answer.
    pub fn on_terminal(&self, words: &str, answer: &str) -> String {
        self.on_terminal_with(words, || answer)
    }

    /// The same, with a function that runs while each question is open, and returns its answer.
    pub fn on_terminal_with<'a>(&self, words: &str, mut answer: impl FnMut() -> &'a str) -> String {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).expect("a terminal");
        let name = pty::unlockpt(&master).and_then(|()| pty::ptsname(&master, Vec::new())).expect("its name");
        let side = || {
            File::options()
                .read(true)
                .write(true)
                .open(std::ffi::OsStr::from_bytes(name.as_bytes()))
                .expect("its other side")
        };
        let mut child = self.client(words).stdin(side()).stdout(side()).stderr(side()).spawn().expect("kubectl-olm");
        let (mut master, mut shown, mut buffer) = (File::from(master), Vec::new(), [0; 4096]);
        while let Ok(count @ 1..) = master.read(&mut buffer) {
            shown.extend(&buffer[..count]);
            if shown.ends_with(b"[y/N] ") || shown.ends_with(b"Which one? ") {
                writeln!(master, "{}", answer()).expect("an answer");
            }
        }
        let code = child.wait().expect("its end").code().unwrap_or(-1);
        format!("$ kubectl olm {words}\n{}[exit {code}]\n", String::from_utf8_lossy(&shown).replace("\r\n", "\n"))
    }
}
