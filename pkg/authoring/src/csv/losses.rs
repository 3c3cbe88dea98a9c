//! What a project's manifests say and a bundle cannot. All of it is collected, so that one run reports it.

use anyhow::{Result, ensure};

#[derive(Default)]
pub(super) struct Losses {
    errors: Vec<String>,
    warnings: Vec<String>,
}

impl Losses {
    /// Records a loss that would change how the operator behaves.
    pub(super) fn refuse(&mut self, cause: String, fix: &str) {
        let error = format!("{cause}; fix: {fix}");
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The warnings, if nothing was refused.
    pub(super) fn conclude(self) -> Result<Vec<String>> {
        ensure!(self.errors.is_empty(), "{}", self.errors.join("\n"));
        Ok(self.warnings)
    }
}
