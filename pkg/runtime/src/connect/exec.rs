//! Runs a kubeconfig's credential plugin, such as `aws eks get-token`, by client-go's protocol.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::credentials::{Grant, bearer};
use crate::pki;

#[derive(Deserialize)]
struct ExecCredential {
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<Timestamp>,
}

pub(super) struct Plugin {
    program: String,
    config: ExecConfig,
}

impl Plugin {
    pub fn new(config: ExecConfig) -> Result<Self> {
        let program = config.command.clone().context("the credential plugin has no command")?;
        Ok(Self { program, config })
    }

    /// Errors name only the program, since its arguments and its output may hold secrets.
    pub async fn run(&self) -> Result<Grant> {
        let plugin = format!("the credential plugin {}", self.program);

        // `Command::output` would capture stderr, where a plugin asks its questions and explains its failures.
        let child = match self.command()?.spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => match &self.config.install_hint {
                Some(hint) => bail!("{plugin} is not installed. {}", hint.trim()),
                None => bail!("{plugin} is not installed"),
            },
            spawned => spawned.with_context(|| format!("cannot run {plugin}"))?,
        };
        let output = child.wait_with_output().await?;
        ensure!(output.status.success(), "{plugin} failed ({})", output.status);

        // YAML includes JSON, and client-go takes both.
        let Ok(ExecCredential { status }) = serde_saphyr::from_slice(&output.stdout) else {
            bail!("{plugin} printed no ExecCredential");
        };
        let status = status.unwrap_or_default();

        let mut grant = Grant { expires_at: status.expiration_timestamp, ..Grant::default() };
        if !status.token.is_empty() {
            grant.authorization = Some(bearer(&status.token)?);
        }
        if !status.client_certificate_data.is_empty() {
            let certificate = pki::client_key(&status.client_certificate_data, &status.client_key_data);
            grant.certificate = Some(certificate.with_context(|| format!("{plugin} gave a bad certificate"))?);
        }

        let has_credential = grant.authorization.is_some() || grant.certificate.is_some();
        ensure!(has_credential, "{plugin} gave neither a token nor a certificate");
        Ok(grant)
    }

    fn command(&self) -> Result<Command> {
        let is_interactive = self.is_interactive()?;
        let mut request = json!({
            "apiVersion": self.config.api_version,
            "kind": "ExecCredential",
            "spec": {"interactive": is_interactive},
        });
        if let Some(cluster) = &self.config.cluster {
            request["spec"]["cluster"] = json!(cluster);
        }

        let mut command = Command::new(&self.program);
        command.args(self.config.args.iter().flatten());
        for variable in self.config.env.iter().flatten() {
            if let Some(name) = variable.get("name") {
                command.env(name, variable.get("value").map_or("", String::as_str));
            }
        }

        command.env("KUBERNETES_EXEC_INFO", request.to_string());
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        command.stdout(Stdio::piped());
        Ok(command)
    }

    /// Whether the plugin may read from the terminal.
    fn is_interactive(&self) -> Result<bool> {
        let has_terminal = io::stdin().is_terminal();

        match self.config.interactive_mode {
            Some(ExecInteractiveMode::Never) => Ok(false),
            Some(ExecInteractiveMode::Always) if !has_terminal => {
                bail!("the credential plugin {} needs a terminal", self.program)
            }
            _ => Ok(has_terminal),
        }
    }
}
