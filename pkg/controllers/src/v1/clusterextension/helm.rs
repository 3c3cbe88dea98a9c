//! Renders a chart with the real `helm template`, which reaches no cluster: `lookup` finds nothing, and hooks are left out.

use super::{Context, invalid};
use anyhow::Context as _;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::ensure;
use base64::prelude::*;
use olm_api::ClusterExtension;
use olm_api::Json;
use olm_api::builtin::Crd;
use olm_api::kind;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 64 << 20;

pub(super) struct Helm {
    pub program: String,
    pub scratch: PathBuf,
}

/// What `.Capabilities.APIVersions` has beside Kubernetes' own.
fn api_versions(context: &Context) -> Vec<String> {
    let of = |crd: &Arc<Crd>| {
        let served =
            crd.spec.versions.iter().filter(|it| it.served).map(|it| kind::api_version(&crd.spec.group, &it.name));
        served.flat_map(|it| [format!("{it}/{}", crd.spec.names.kind), it]).collect::<Vec<_>>()
    };
    BTreeSet::from_iter(context.crds.all().iter().flat_map(of))
        .into_iter()
        .map(|it| format!("--api-versions={it}"))
        .collect()
}

impl Helm {
    /// `archive` is the packed chart, in base64.
    pub async fn render(
        &self,
        context: &Context,
        it: &ClusterExtension,
        archive: &str,
        is_upgrade: bool,
    ) -> Result<Vec<Value>> {
        let folder = tempfile::tempdir_in(&self.scratch)?;
        std::fs::write(folder.path().join("chart.tgz"), BASE64_STANDARD.decode(archive)?)?;
        std::fs::write(
            folder.path().join("values.json"),
            it.inline_config().as_object().map_or("{}".into(), |_| it.inline_config().to_string()),
        )?;
        let program =
            if self.program.contains('/') { std::path::absolute(&self.program)? } else { self.program.as_str().into() };
        let mut child = tokio::process::Command::new(program)
            .args([
                "template",
                &it.metadata.name,
                "./chart.tgz",
                "--values=values.json",
                "--include-crds",
                "--no-hooks",
                "--skip-tests",
            ])
            .args([
                format!("--namespace={}", it.spec.namespace),
                format!("--kube-version={}", context.client.server_version().await?),
                format!("--is-upgrade={is_upgrade}"),
            ])
            .args(api_versions(context))
            .current_dir(folder.path())
            .env_clear()
            .env("HOME", folder.path())
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(folder.path().join("errors"))?)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot run --helm-binary {}", self.program))?;
        let mut text = Vec::new();
        let run = async {
            child.stdout.take().context("helm has no output")?.take(MAX_OUTPUT).read_to_end(&mut text).await?;
            ensure!((text.len() as u64) < MAX_OUTPUT, "the chart renders to more than {} MiB", MAX_OUTPUT >> 20);
            Ok(child.wait().await?)
        };
        let status = tokio::time::timeout(DEADLINE, run)
            .await
            .map_err(|_| anyhow!("helm did not finish within {DEADLINE:?}"))??;
        let errors = String::from_utf8_lossy(&std::fs::read(folder.path().join("errors"))?).into_owned();
        // The same chart and values fail the same way, unless helm was killed.
        ensure!(status.code().is_some(), "helm ended by {status}");
        ensure!(status.success(), invalid(format!("{:.2000}", errors.trim().trim_start_matches("Error: "))));
        let flatten = |mut it: Value| {
            if it.text("/kind").ends_with("List") && it["items"].is_array() {
                std::mem::take(it["items"].items())
            } else {
                vec![it]
            }
        };
        let mut all: Vec<_> =
            tokio::task::block_in_place(|| olm_catalog::document::all("the rendered chart", text.as_slice()))?
                .into_iter()
                .flat_map(flatten)
                .filter(Value::is_object)
                .collect();
        all.iter_mut().for_each(|it| {
            it.unset("status");
            it.slot(&["metadata"]).unset("creationTimestamp");
        });
        Ok(all)
    }
}
