//! Has clap read a command line as Go's cobra does, so that flags written for Kubernetes' components work unchanged.
//!
//! Each flag is rewritten as `--name=value` before clap sees it. That lets `_` stand for `-` in a name, and lets a
//! value begin with `-`. Unknown flags and commands are reported here, in cobra's words.

use anyhow::{Context, Result, anyhow, bail};
use clap::{ArgMatches, Command, error::ErrorKind};

use crate::suggest;

/// Says why a flag that another program has is not taken by this one.
pub type Refusal = fn(&str) -> Option<&'static str>;

pub enum Parsed {
    Run(ArgMatches),
    Help(String),
}

/// Parses the arguments that follow the program's name. A subcommand must be the first of them.
pub fn parse(command: Command, args: &[String], refusal: Refusal) -> Result<Parsed> {
    let command = command.disable_help_subcommand(true).args_conflicts_with_subcommands(true);
    let program = command.get_name().to_owned();
    let mut line = vec![program.clone()];

    match args.split_first() {
        Some((name, rest)) if !name.starts_with('-') => {
            let subcommand = find_subcommand(&command, name)?;
            line.push(name.clone());

            // A command that takes words and not flags has clap's own syntax, and its longer errors.
            if subcommand.has_subcommands() || subcommand.get_positionals().next().is_some() {
                line.extend_from_slice(rest);
                return run_clap(command, line).map_err(|error| anyhow!("{}", message_of(&error)));
            }
            line.extend(Flags { program: &program, command: subcommand, refusal: |_| None }.normalize(rest)?);
        }
        _ => line.extend(Flags { program: &program, command: &command, refusal }.normalize(args)?),
    }

    run_clap(command, line).map_err(|error| anyhow!("{}", message_of(&error).lines().next().unwrap_or_default()))
}

fn find_subcommand<'a>(command: &'a Command, name: &str) -> Result<&'a Command> {
    command.find_subcommand(name).with_context(|| {
        format!("unknown command {name:?}{}", suggest(name, command.get_subcommands().map(Command::get_name)))
    })
}

fn run_clap(command: Command, line: Vec<String>) -> Result<Parsed, clap::Error> {
    match command.try_get_matches_from(line) {
        Ok(matches) => Ok(Parsed::Run(matches)),
        Err(error) if error.kind() == ErrorKind::DisplayHelp => Ok(Parsed::Help(error.to_string())),
        Err(error) => Err(error),
    }
}

fn message_of(error: &clap::Error) -> String {
    error.to_string().trim_start_matches("error: ").trim_end().to_owned()
}

/// The flags of the command that was chosen.
struct Flags<'a> {
    program: &'a str,
    command: &'a Command,
    refusal: Refusal,
}

impl Flags<'_> {
    fn normalize(&self, args: &[String]) -> Result<Vec<String>> {
        let mut normalized = Vec::new();
        let mut args = args.iter();

        while let Some(arg) = args.next() {
            if let Some(flag) = arg.strip_prefix("--") {
                normalized.push(self.normalize_long(flag, &mut args)?);
            } else if arg.starts_with('-') {
                normalized.push(arg.clone());
                if arg == "-v" {
                    normalized.extend(args.next().cloned());
                }
            } else {
                let program = self.program;
                bail!("{program:?} does not take any arguments, got {arg:?}; a boolean is written --flag=false");
            }
        }

        Ok(normalized)
    }

    /// Takes the flag's value from `following` if it needs one and has none.
    fn normalize_long<'a>(&self, flag: &str, following: &mut impl Iterator<Item = &'a String>) -> Result<String> {
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (flag, None),
        };
        let name = name.replace('_', "-");
        let needs_value = self.needs_value(&name)?;

        match value {
            Some(value) => Ok(format!("--{name}={value}")),
            None if needs_value => {
                let value = following.next().with_context(|| format!("flag needs an argument: --{name}"))?;
                Ok(format!("--{name}={value}"))
            }
            None => Ok(format!("--{name}")),
        }
    }

    /// It fails for a flag that the command does not have.
    fn needs_value(&self, name: &str) -> Result<bool> {
        // clap adds this one by itself, later.
        if name == "help" {
            return Ok(false);
        }
        if let Some(argument) = self.command.get_arguments().find(|argument| argument.get_long() == Some(name)) {
            return Ok(!argument.is_require_equals_set());
        }
        if let Some(reason) = (self.refusal)(name) {
            bail!("flag --{name} {reason}");
        }

        let in_sections = self.command.get_arguments().filter(|argument| argument.get_help_heading().is_some());
        bail!("unknown flag: --{name}{}", suggest(name, in_sections.filter_map(|argument| argument.get_long())))
    }
}
