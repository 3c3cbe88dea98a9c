//! Turns flags into clap's arguments, and reads back what clap matched.
//!
//! clap collects every use of a flag as text. The flag's [`Shape`] reads that text, as it does a variable's.

use anyhow::{Result, anyhow};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::{Flag, FlagSet, Section, Shape, parse_bool};

pub(super) const CONFIG: &str = "config";
const VERSION: &str = "version";
const HELP_WIDTH: usize = 110;

impl FlagSet {
    /// Adds these flags to a command, with `--version` and, if there is a config file, `--config`.
    pub fn add_to(&self, mut command: Command) -> Command {
        if self.open_config.is_some() {
            let help = "A YAML file of options. The environment and flags win over it.";
            command = command.arg(repeatable(CONFIG).value_name("file").help(help));
        }

        let help = "Print the version, or with =raw every build field.";
        command = command.arg(with_optional_value(repeatable(VERSION)).value_name("raw").help(help));

        for section in &self.sections {
            command = command.args(section.flags.iter().map(|flag| argument(section, flag)));
        }

        command.max_term_width(HELP_WIDTH).next_line_help(true)
    }
}

fn argument(section: &Section, flag: &Flag) -> Arg {
    let help = match section.default_text(flag) {
        Some(default) => format!("{} (default {default})", flag.help),
        None => flag.help.clone(),
    };
    let mut argument =
        repeatable(flag.name).value_name(flag.shape.name()).help(help).help_heading(format!("{} flags", section.title));

    // klog's verbosity is the only flag with a short form.
    if flag.name == "v" {
        argument = argument.short('v');
    }

    if flag.shape == Shape::Bool { with_optional_value(argument) } else { argument.allow_hyphen_values(true) }
}

fn repeatable(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::Append)
}

/// `--flag` means `--flag=true`, and the next argument is never its value.
fn with_optional_value(argument: Arg) -> Arg {
    argument.num_args(0..=1).require_equals(true).default_missing_value("true")
}

/// The value of each use of a flag, in order. There are none if the command has no such flag.
pub(super) fn uses<'a>(matches: &'a ArgMatches, name: &str) -> Vec<&'a str> {
    match matches.try_get_many::<String>(name) {
        Ok(Some(values)) => values.map(String::as_str).collect(),
        Ok(None) | Err(_) => Vec::new(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VersionRequest {
    /// `--version`
    Short,
    /// `--version=raw`
    Raw,
}

pub fn version_request(matches: &ArgMatches) -> Result<Option<VersionRequest>> {
    let Some(value) = uses(matches, VERSION).pop() else {
        return Ok(None);
    };
    if value == "raw" {
        return Ok(Some(VersionRequest::Raw));
    }

    match parse_bool(value) {
        Ok(true) => Ok(Some(VersionRequest::Short)),
        Ok(false) => Ok(None),
        Err(fault) => Err(anyhow!("invalid --version: {fault}")),
    }
}
