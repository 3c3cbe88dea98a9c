//! Decides which lines are written, by `-v` and `--vmodule`.

use std::path::Path;

use anyhow::{Context as _, Result};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::{Layer, layer::Context};

use super::fields::stated_verbosity;

const LIBRARY_VERBOSITY: u64 = 8;

/// The name of the source file that logs, without its folders.
pub(super) fn file_name<'a>(metadata: &Metadata<'a>) -> &'a str {
    metadata.file().and_then(|path| Path::new(path).file_name()?.to_str()).unwrap_or("?")
}

/// Maps tracing's levels to klog's verbosities.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub crate_prefix: &'static str,
}

impl Scale {
    fn is_own(self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(self.crate_prefix)
    }

    /// The verbosity of an event that has no field `v`.
    pub fn verbosity(self, metadata: &Metadata) -> u64 {
        if !self.is_own(metadata) {
            return LIBRARY_VERBOSITY;
        }

        match *metadata.level() {
            Level::TRACE => 6,
            Level::DEBUG => 4,
            _ => 0,
        }
    }
}

/// One entry of `--vmodule`.
struct FileRule {
    pattern: String,
    verbosity: u64,
}

impl FileRule {
    fn parse(entry: &str) -> Option<Self> {
        let (pattern, verbosity) = entry.split_once('=')?;
        Some(Self { pattern: pattern.into(), verbosity: verbosity.parse().ok()? })
    }

    fn matches(&self, file_stem: &str) -> bool {
        match self.pattern.split_once('*') {
            Some((start, end)) => file_stem.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => self.pattern == file_stem,
        }
    }
}

pub(super) struct Filter {
    scale: Scale,
    verbosity: u64,
    file_rules: Vec<FileRule>,
}

impl Filter {
    pub fn new(scale: Scale, verbosity: u16, vmodule: &[String]) -> Result<Self> {
        let mut file_rules = Vec::new();
        for entry in vmodule {
            let rule = FileRule::parse(entry).with_context(|| format!("--vmodule entry {entry:?} is not pattern=N"))?;
            file_rules.push(rule);
        }

        Ok(Self { scale, verbosity: verbosity.into(), file_rules })
    }

    /// The highest verbosity that is written for a source file. The first rule that matches can only raise it.
    fn limit(&self, file_name: &str) -> u64 {
        let file_stem = file_name.trim_end_matches(".rs");

        match self.file_rules.iter().find(|rule| rule.matches(file_stem)) {
            Some(rule) => rule.verbosity.max(self.verbosity),
            None => self.verbosity,
        }
    }
}

impl<S: Subscriber> Layer<S> for Filter {
    /// tracing asks this once for each place that logs, and remembers the answer.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        if metadata.is_span() {
            return self.scale.is_own(metadata);
        }

        self.scale.verbosity(metadata) <= self.limit(file_name(metadata))
    }

    /// The value of `v` is only known when the event happens.
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        stated_verbosity(event).is_none_or(|verbosity| verbosity <= self.limit(file_name(event.metadata())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_a_file_raises_its_limit() {
        let vmodule = ["lease=6", "queue=1", "re*st=4", "*=3"].map(String::from);
        let filter = Filter::new(Scale { crate_prefix: "" }, 2, &vmodule).unwrap();

        for (file_name, expected) in [("lease.rs", 6), ("queue.rs", 2), ("request.rs", 4), ("other.rs", 3)] {
            assert_eq!(filter.limit(file_name), expected, "{file_name}");
        }
    }
}
