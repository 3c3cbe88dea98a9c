//! The one way in which a command that changes the cluster treats `--dry-run`, `--output` and `--yes`.

use anyhow::Result;
use olm_api::{Json, json};
use serde::Serialize;
use serde_json::Value;

use super::{confirm, line, manifests, note, prose, say, structured};
use crate::cli::{Format, Global};

/// The flag `--dry-run`, for a command to flatten into its own.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct DryRun {
    /// Show what would change and write nothing, as -o json, yaml and name do too
    #[arg(long)]
    dry_run: bool,
}

impl DryRun {
    /// Whether the command will write nothing, whatever the user answers.
    pub fn only_shows(self, global: &Global) -> bool {
        self.dry_run || wants_data(global)
    }
}

/// A change that a command is about to make.
pub struct Proposal<'a> {
    /// What would change, for people.
    pub summary: String,
    /// Such as `Install?`.
    pub question: &'a str,
    pub data: Data,
}

/// What would change, for programs.
pub enum Data {
    /// The objects as they would be written.
    Manifests(Vec<Value>),
    /// A description of the change. `-o name` prints its field `name`, or else the summary.
    Report(Value),
}

impl Data {
    pub fn report(report: &impl Serialize) -> Self {
        Self::Report(json::of(report))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Decision {
    GoAhead,
    /// The user only wanted to see the change, so the command must write nothing.
    OnlyShown,
}

pub fn is_wide(global: &Global) -> bool {
    global.output == Some(Format::Wide)
}

/// Whether `--output` asks for a form that programs read.
pub fn wants_data(global: &Global) -> bool {
    matches!(global.output, Some(Format::Json | Format::Yaml | Format::Name))
}

/// Shows a change, and asks whether to make it. It fails if the user declines, or cannot be asked.
pub async fn propose(global: &Global, dry_run: DryRun, proposal: Proposal<'_>) -> Result<Decision> {
    let summary = proposal.summary.trim_end();

    if wants_data(global) {
        print_data(global, &proposal.data, summary)?;
        return Ok(Decision::OnlyShown);
    }
    if dry_run.dry_run {
        prose(summary)?;
        return Ok(Decision::OnlyShown);
    }

    // A summary of several paragraphs is set off from what follows it.
    if summary.contains("\n\n") {
        note(format!("{summary}\n"));
    } else if !summary.is_empty() {
        note(summary);
    }
    confirm(global, proposal.question).await?;
    Ok(Decision::GoAhead)
}

fn print_data(global: &Global, data: &Data, summary: &str) -> Result<()> {
    let report = match data {
        Data::Manifests(objects) => return manifests(global, objects),
        Data::Report(report) => report,
    };
    if structured(global, report)? {
        return Ok(());
    }

    match report.text("/name") {
        "" => prose(summary),
        name => say(line(name)),
    }
}
