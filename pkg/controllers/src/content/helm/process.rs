//! Runs helm once, within bounds of time, memory and output.

use std::{
    io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context as _, anyhow};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin, Command},
};

use super::{Error, Request};

const DEADLINE: Duration = Duration::from_secs(60);
pub(super) const MAX_MEMORY: u64 = 512 << 20;
const MAX_OUTPUT: u64 = 64 << 20;
/// How much of what helm says about a failure is read.
const MAX_ERRORS: u64 = 1 << 20;

/// The exit code with which helm reports an error. Go's runtime has another for a crash.
const REFUSED: i32 = 1;

/// What helm puts before the cause of an error.
const ERROR_PREFIX: &str = "Error: ";
const VERB_PREFIXES: [&str; 2] = ["INSTALLATION FAILED: ", "UPGRADE FAILED: "];

pub(super) struct Run {
    pub command: Command,
    program: String,
}

impl Run {
    /// A command that runs in `folder`, and sees nothing of the daemon's environment but `PATH`.
    pub fn new(program: &str, folder: &Path) -> anyhow::Result<Self> {
        // A relative path would otherwise be looked for in the folder.
        let path = if program.contains('/') { std::path::absolute(program)? } else { PathBuf::from(program) };

        let mut command = Command::new(path);
        command.current_dir(folder).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        command.env_clear().env("HOME", std::path::absolute(folder)?);
        if let Some(path) = std::env::var_os("PATH") {
            command.env("PATH", path);
        }

        // Go collects its garbage harder as it nears the first, and makes fewer threads with the second.
        command.env("GOMEMLIMIT", (MAX_MEMORY / 2).to_string()).env("GOMAXPROCS", "2");
        // Helm would throttle its discovery, which the proxy answers from memory.
        command.env("HELM_QPS", "10000").env("HELM_BURST_LIMIT", "10000");

        Ok(Self { command, program: program.into() })
    }

    /// Returns what helm printed. `chart` is the path of the packed chart.
    pub async fn finish(mut self, request: &Request<'_>, chart: &str) -> Result<Vec<u8>, Error> {
        // Through standard input, the values stay off the disk and off the command line.
        let values = request.values;
        self.command.arg("--values=-").args(values.large_numbers().iter().map(|setting| format!("--set={setting}")));
        self.command.args(["--", request.release, chart]);

        let child = self.command.spawn().with_context(|| format!("cannot run --helm-binary {}", self.program))?;

        // Helm waits for its values before it opens the chart, so the limits are in time.
        limit(&child).context("cannot limit helm's memory")?;

        match tokio::time::timeout(DEADLINE, converse(child, values.to_yaml())).await {
            Ok(printed) => printed,
            Err(_) => Err(Error::Chart(format!("the chart did not render within {DEADLINE:?}"))),
        }
    }
}

#[cfg(target_os = "linux")]
fn limit(child: &Child) -> io::Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) else {
        return Ok(());
    };
    let limits = [
        // Go reserves far more addresses than it uses, so a limit on those would stop it from starting.
        (Resource::Data, MAX_MEMORY),
        // This ends a helm whose daemon was killed. Its two threads cannot get there before the deadline.
        (Resource::Cpu, 3 * DEADLINE.as_secs()),
        // A core file would hold the values.
        (Resource::Core, 0),
    ];

    for (resource, wanted) in limits {
        let allowed = getrlimit(resource).current.map_or(wanted, |inherited| inherited.min(wanted));
        prlimit(Some(pid), resource, Rlimit { current: Some(allowed), maximum: Some(allowed) })?;
    }
    Ok(())
}

/// Only Linux can set the limits of another process.
#[cfg(not(target_os = "linux"))]
fn limit(_child: &Child) -> io::Result<()> {
    Ok(())
}

async fn converse(mut child: Child, values: String) -> Result<Vec<u8>, Error> {
    let stdin = child.stdin.take().context("helm has no input")?;
    let stdout = child.stdout.take().context("helm has no output")?;
    let stderr = child.stderr.take().context("helm has no output for errors")?;

    let ((), printed, errors) = tokio::try_join!(send(stdin, values), read_output(stdout), read_errors(stderr))?;
    let status = child.wait().await.context("cannot wait for helm")?;

    if status.success() { Ok(printed) } else { Err(failure(status, &errors)) }
}

async fn send(mut stdin: ChildStdin, values: String) -> Result<(), Error> {
    match stdin.write_all(values.as_bytes()).await {
        // A helm that has ended early says why itself.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        sent => Ok(sent.context("cannot give helm the values")?),
    }
}

async fn read_output(stdout: impl AsyncRead + Unpin) -> Result<Vec<u8>, Error> {
    let mut printed = Vec::new();
    stdout.take(MAX_OUTPUT).read_to_end(&mut printed).await.context("cannot read helm's output")?;

    if printed.len() as u64 == MAX_OUTPUT {
        return Err(Error::Chart(format!("the chart renders to more than {} MiB", MAX_OUTPUT >> 20)));
    }
    Ok(printed)
}

async fn read_errors(mut stderr: impl AsyncRead + Unpin) -> Result<String, Error> {
    let mut errors = Vec::new();
    (&mut stderr).take(MAX_ERRORS).read_to_end(&mut errors).await.context("cannot read helm's errors")?;

    // Helm would wait for ever to write the rest.
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.context("cannot read helm's errors")?;
    Ok(String::from_utf8_lossy(&errors).into_owned())
}

fn failure(status: ExitStatus, errors: &str) -> Error {
    match status.code() {
        Some(REFUSED) => Error::Chart(cause(errors).into()),
        Some(_) => {
            let limit = MAX_MEMORY >> 20;
            let headline = errors.lines().find(|line| line.starts_with("fatal error: ") || line.starts_with("panic: "));

            Error::Chart(format!(
                "helm crashed on the chart, which may take at most {limit} MiB to render: {}",
                headline.map_or_else(|| status.to_string(), String::from),
            ))
        }
        None => Error::Other(anyhow!("helm ended by {status}")),
    }
}

/// Helm's error, without the warnings that come before it.
fn cause(errors: &str) -> &str {
    let mut starts = errors.match_indices(ERROR_PREFIX).map(|(start, _)| start);
    let start = starts.find(|start| *start == 0 || errors[..*start].ends_with('\n'));
    let error = start.map_or(errors, |start| &errors[start + ERROR_PREFIX.len()..]);

    VERB_PREFIXES.iter().find_map(|prefix| error.strip_prefix(prefix)).unwrap_or(error).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_a_failure_is_found_among_the_warnings() {
        let errors =
            "level=WARN msg=\"Error: not this\"\nError: UPGRADE FAILED: demo/templates/map.yaml:3:9\n  no size\n";

        assert_eq!(cause(errors), "demo/templates/map.yaml:3:9\n  no size");
        assert_eq!(cause("unknown flag\n"), "unknown flag");
    }
}
