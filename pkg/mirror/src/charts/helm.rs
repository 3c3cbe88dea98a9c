//! Renders a chart with the user's `helm`, since only its templates tell which images it runs.

use std::{fs, io::ErrorKind, process::Stdio, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

const TIME_LIMIT: Duration = Duration::from_secs(120);
const CHART_FILE: &str = "chart.tgz";
const VALUES_FILE: &str = "values.json";

/// The objects and hooks of an install. Tests are left out, as the daemon never runs them.
pub async fn render(archive: &[u8], values: &Value) -> Result<Vec<Value>> {
    let folder = tempfile::tempdir()?;
    let values = if values.is_null() { &json!({}) } else { values };
    fs::write(folder.path().join(CHART_FILE), archive)?;
    fs::write(folder.path().join(VALUES_FILE), values.to_string())?;

    // A chart's schema may refer to any URL, which Helm would fetch.
    let mut helm = Command::new("helm");
    helm.args(["template", "release", CHART_FILE, "--values", VALUES_FILE, "--skip-tests", "--skip-schema-validation"]);
    helm.current_dir(folder.path()).env("KUBECONFIG", "none").stdin(Stdio::null()).kill_on_drop(true);

    let output = match tokio::time::timeout(TIME_LIMIT, helm.output()).await {
        Err(_) => bail!("helm did not render it in {} seconds", TIME_LIMIT.as_secs()),
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
            bail!("its images are found by rendering it; install helm 3.16 or later")
        }
        Ok(output) => output.context("cannot run helm")?,
    };

    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.trim().trim_start_matches("Error: ").split("\n\n").next().unwrap_or_default();
    ensure!(output.status.success(), "helm cannot render it: {complaint:.1000}; give it values with -f or --set");

    olm_render::chart::objects("what helm rendered", &output.stdout).map_err(anyhow::Error::msg)
}
