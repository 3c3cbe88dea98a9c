//! Runs a credential provider plugin once. It reads a request in JSON, and prints a response.
//!
//! Whatever a plugin prints may hold a login, so none of it is put into an error.

use std::{
    collections::BTreeMap,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use olm_registry::{
    Reference,
    credentials::{LentLogin, Pattern},
};
use olm_runtime::GoDuration;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

use super::{account::Account, config::Provider};

const RESPONSE_KIND: &str = "CredentialProviderResponse";
const MAX_RESPONSE: u64 = 1 << 20;

/// Each message follows the provider's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::content) enum PluginError {
    #[error("cannot be run: {0}")]
    NotRun(String),
    #[error("needs a ServiceAccount's token: {0}")]
    NoAccount(String),
    #[error("gave no answer within {0:?}")]
    TimedOut(Duration),
    #[error("failed with {0}")]
    Failed(ExitStatus),
    #[error("did not print a {RESPONSE_KIND} of its apiVersion")]
    Malformed,
}

/// Which images an answer is good for.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) enum CacheKeyType {
    Image,
    Registry,
    Global,
}

/// It has no `Debug`, so that no log can show it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Response {
    api_version: String,
    kind: String,
    pub cache_key_type: CacheKeyType,
    pub cache_duration: Option<GoDuration>,
    /// By the pattern of the images that each is for.
    auth: Option<BTreeMap<String, Auth>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Auth {
    username: String,
    password: String,
}

impl Response {
    pub fn into_logins(self) -> Vec<LentLogin> {
        let mut logins = Vec::new();

        for (pattern, Auth { username, password }) in self.auth.unwrap_or_default() {
            if !password.is_empty() {
                logins.push(LentLogin { images: Pattern::new(&pattern), user: username, password });
            }
        }
        logins
    }
}

pub(super) async fn run(
    program: &Path,
    provider: &Provider,
    image: &Reference,
    account: Option<Account>,
    timeout: Duration,
) -> Result<Response, PluginError> {
    let mut request =
        json!({"apiVersion": provider.api_version, "kind": "CredentialProviderRequest", "image": image.name()});
    if let Some(Account { token, annotations }) = account {
        request["serviceAccountToken"] = token.into();
        request["serviceAccountAnnotations"] = json!(annotations);
    }

    let not_run = |error: io::Error| PluginError::NotRun(format!("{}: {error}", program.display()));
    let mut plugin = Plugin::start(program, provider).map_err(not_run)?;

    let Ok(exchange) = tokio::time::timeout(timeout, plugin.exchange(&request.to_string())).await else {
        return Err(PluginError::TimedOut(timeout));
    };
    let (status, output) = exchange.map_err(not_run)?;
    if !status.success() {
        return Err(PluginError::Failed(status));
    }

    match serde_json::from_slice::<Response>(&output) {
        Ok(response) if response.kind == RESPONSE_KIND && response.api_version == provider.api_version => Ok(response),
        _ => Err(PluginError::Malformed),
    }
}

/// A running plugin. If it is dropped before it has ended, it is killed with all that it started.
struct Plugin(Child);

impl Plugin {
    /// A plugin has the daemon's environment, where a cloud puts a pod's identity.
    fn start(program: &Path, provider: &Provider) -> io::Result<Self> {
        Command::new(program)
            .args(provider.args.iter().flatten())
            .envs(provider.env.iter().flatten().map(|variable| (&variable.name, &variable.value)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
    }

    async fn exchange(&mut self, request: &str) -> io::Result<(ExitStatus, Vec<u8>)> {
        if let Some(mut input) = self.0.stdin.take() {
            // A plugin need not read its request. Its exit status says how it went.
            let _ = input.write_all(request.as_bytes()).await;
        }

        let mut output = Vec::new();
        if let Some(printed) = self.0.stdout.take() {
            printed.take(MAX_RESPONSE).read_to_end(&mut output).await?;
        }
        Ok((self.0.wait().await?, output))
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        // A child has an ID only until it has been waited for, so this cannot be the ID of another process.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn error_of(program: &str, script: &str, timeout: Duration) -> String {
        let provider = Provider { args: Some(vec!["-c".into(), script.into()]), ..Provider::default() };
        let image = "a.test/x".parse().unwrap();

        run(program.as_ref(), &provider, &image, None, timeout).await.err().unwrap().to_string()
    }

    #[tokio::test]
    async fn a_failure_is_named_and_nothing_that_the_plugin_printed_is() {
        let malformed = "did not print a CredentialProviderResponse of its apiVersion";
        let cases = [
            ("/bin/sh", "echo hunter2; echo hunter2 >&2; exit 3", "failed with exit status: 3"),
            ("/bin/sh", r#"echo '{"cacheKeyType": "hunter2"}'"#, malformed),
            ("/bin/sh", r#"echo '{"apiVersion": "", "kind": "Other", "cacheKeyType": "Image"}'"#, malformed),
            ("/no/plugin", "", "cannot be run: /no/plugin: No such file or directory (os error 2)"),
        ];

        for (program, script, expected) in cases {
            assert_eq!(error_of(program, script, Duration::from_secs(60)).await, expected);
        }
    }

    #[tokio::test]
    async fn a_plugin_that_hangs_is_given_up() {
        let error = error_of("/bin/sh", "sleep 600; true", Duration::from_millis(50)).await;

        assert_eq!(error, "gave no answer within 50ms");
    }
}
