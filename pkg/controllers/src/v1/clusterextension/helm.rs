//! Renders a chart with the real `helm template`. That reaches no cluster, so `lookup` finds nothing. Hooks are left out.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::*;
use olm_api::{ClusterExtension, Json, kind};
use olm_policy::extension::state::Record;
use serde_json::Value;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use super::{Context, invalid_configuration};
use crate::content::CHART;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 64 << 20;

// The files in helm's folder.
const CHART_FILE: &str = "./chart.tgz";
const VALUES_FILE: &str = "values.json";
const ERRORS_FILE: &str = "errors";

pub(super) struct Helm {
    /// A path, or a name to look for on `PATH`.
    pub program: String,
    /// Each run gets a folder of its own under this one.
    pub scratch: PathBuf,
}

/// What `.Release.IsInstall` and `.Release.IsUpgrade` tell the chart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Install,
    Upgrade,
}

/// The manifest that holds the packed chart, if the record is of a chart.
pub(super) fn chart_in(record: &Record) -> Option<&Value> {
    record.manifests.iter().find(|manifest| manifest["kind"] == CHART)
}

impl Helm {
    /// `archive` is the packed chart, in base64.
    pub async fn render(
        &self,
        context: &Context,
        extension: &ClusterExtension,
        archive: &str,
        operation: Operation,
    ) -> Result<Vec<Value>> {
        let folder = tempfile::tempdir_in(&self.scratch)?;
        fs::write(folder.path().join(CHART_FILE), BASE64_STANDARD.decode(archive)?)?;
        fs::write(folder.path().join(VALUES_FILE), values(extension))?;

        let mut command = self.command(folder.path())?;
        command
            .args(["template", &extension.metadata.name, CHART_FILE])
            .args(["--include-crds", "--no-hooks", "--skip-tests"])
            .arg(format!("--values={VALUES_FILE}"))
            .arg(format!("--namespace={}", extension.spec.namespace))
            .arg(format!("--kube-version={}", context.client.server_version().await?))
            .arg(format!("--is-upgrade={}", operation == Operation::Upgrade))
            .args(custom_apis(context).iter().map(|api| format!("--api-versions={api}")));

        let child = command.spawn().with_context(|| format!("cannot run --helm-binary {}", self.program))?;
        let Ok(output) = tokio::time::timeout(DEADLINE, collect_output(child)).await else {
            bail!("helm did not finish within {DEADLINE:?}");
        };
        let output = output?;

        check_exit(output.status, folder.path())?;
        tokio::task::block_in_place(|| parse(&output.text))
    }

    /// A command that runs in `folder`, and sees nothing of the daemon's environment but `PATH`.
    fn command(&self, folder: &Path) -> Result<Command> {
        // A relative path would otherwise be looked for in the folder.
        let is_path = self.program.contains('/');
        let program = if is_path { std::path::absolute(&self.program)? } else { PathBuf::from(&self.program) };

        let mut command = Command::new(program);
        command.current_dir(folder).env_clear().env("HOME", folder).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(folder.join(ERRORS_FILE))?);

        if let Some(path) = std::env::var_os("PATH") {
            command.env("PATH", path);
        }
        Ok(command)
    }
}

fn values(extension: &ClusterExtension) -> String {
    let values = extension.inline_config();

    if values.is_object() { values.to_string() } else { "{}".into() }
}

/// What `.Capabilities.APIVersions` has beside Kubernetes' own.
fn custom_apis(context: &Context) -> BTreeSet<String> {
    let mut apis = BTreeSet::new();

    for crd in context.crds.all() {
        for version in crd.spec.versions.iter().filter(|version| version.served) {
            let api_version = kind::api_version(&crd.spec.group, &version.name);

            apis.insert(format!("{api_version}/{}", crd.spec.names.kind));
            apis.insert(api_version);
        }
    }
    apis
}

struct Output {
    status: ExitStatus,
    text: Vec<u8>,
}

async fn collect_output(mut child: Child) -> Result<Output> {
    let stdout = child.stdout.take().context("helm has no output")?;

    let mut text = Vec::new();
    stdout.take(MAX_OUTPUT).read_to_end(&mut text).await?;
    ensure!((text.len() as u64) < MAX_OUTPUT, "the chart renders to more than {} MiB", MAX_OUTPUT >> 20);

    Ok(Output { status: child.wait().await?, text })
}

/// The same chart and values fail in the same way each time, so a failure is retried only if helm was killed.
fn check_exit(status: ExitStatus, folder: &Path) -> Result<()> {
    if status.success() {
        return Ok(());
    }
    ensure!(status.code().is_some(), "helm ended by {status}");

    let errors = fs::read(folder.join(ERRORS_FILE))?;
    let errors = String::from_utf8_lossy(&errors);
    let cause = errors.trim().trim_start_matches("Error: ");

    bail!(invalid_configuration(format!("{cause:.2000}")))
}

/// The objects in helm's output, with lists taken apart, and without the fields that are the API server's to set.
fn parse(text: &[u8]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();

    for mut document in olm_catalog::document::all("the rendered chart", text)? {
        if document.text("/kind").ends_with("List") && document["items"].is_array() {
            objects.append(document["items"].items());
        } else {
            objects.push(document);
        }
    }
    objects.retain(Value::is_object);

    for object in &mut objects {
        object.unset("status");
        object.slot(&["metadata"]).unset("creationTimestamp");
    }
    Ok(objects)
}
