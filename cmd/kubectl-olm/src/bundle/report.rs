//! Prints the problems that were found in a bundle or a catalog.

use anyhow::{Result, ensure};
use olm_authoring::lint::Report;
use serde_json::{Value, json};

use crate::{cli::Global, ui};

/// Prints a report in the form that `--output` asks for, and fails if it has errors.
pub fn conclude(global: &Global, report: &Report) -> Result<()> {
    let was_printed = ui::structured(global, &to_json(report))?;
    if was_printed { ensure_passed(report) } else { conclude_in_text(report) }
}

/// Prints a line for each problem on standard error, and fails if any of them is an error.
pub fn conclude_in_text(report: &Report) -> Result<()> {
    for warning in &report.warnings {
        ui::warn(ui::line(warning));
    }
    for error in &report.errors {
        ui::note(ui::line(error));
    }
    ensure_passed(report)
}

fn ensure_passed(report: &Report) -> Result<()> {
    ensure!(report.errors.is_empty(), "{} found", ui::count(report.errors.len(), "problem"));
    Ok(())
}

/// A report in the shape of `opm validate`'s, with the problems one by one too.
pub fn to_json(report: &Report) -> Value {
    let passed = report.errors.is_empty();
    let mut document = json!({"passed": passed, "errors": report.errors, "warnings": report.warnings});

    if !passed {
        let lines: Vec<String> = report.errors.iter().map(ToString::to_string).collect();
        document["error"] = json!({"message": lines.join("\n")});
    }
    document
}
