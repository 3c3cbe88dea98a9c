//! What `info` prints of a Helm chart.

use anyhow::Result;
use olm_api::Json;
use olm_client::charts::ChartInfo;

use super::{labelled, signature};
use crate::{
    cli::{Format, Global},
    ui,
};

/// How many versions are named without `-o wide`.
const NEWEST_VERSIONS: usize = 10;

pub fn print(global: &Global, info: &ChartInfo, only_values: bool) -> Result<()> {
    let ChartInfo { chart, repository, versions } = info;
    let metadata = &chart.metadata;

    if only_values {
        return ui::say(chart.default_values.trim_end());
    }
    if ui::structured(global, info)? {
        return Ok(());
    }
    if global.output == Some(Format::Name) {
        return ui::say(ui::line(metadata.text("/name")));
    }

    let shown = if ui::is_wide(global) { versions.len() } else { versions.len().min(NEWEST_VERSIONS) };
    let mut named = versions[..shown].join(", ");
    if shown < versions.len() {
        named += &format!(", and {} older", versions.len() - shown);
    }

    let mut text = labelled([
        ("Name", metadata.text("/name")),
        ("Version", &chart.version),
        ("App version", metadata.text("/appVersion")),
        ("Repository", repository),
        ("Signature", &signature(chart.verification.as_ref())),
        ("Summary", metadata.text("/description")),
        ("Home", metadata.text("/home")),
        ("Kubernetes", metadata.text("/kubeVersion")),
        ("Deprecated", if metadata["deprecated"] == true { "yes" } else { "" }),
        ("Versions", &named),
    ]);

    if ui::is_wide(global) {
        text += &format!("\n{}", chart.readme);
    }
    ui::prose(text.trim_end())
}
