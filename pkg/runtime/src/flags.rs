//! Flags with Cobra's syntax that become typed options.
//!
//! [`options!`](crate::options) declares a struct and its flags at once. A value comes from the last of: its default,
//! the `--config` file, the environment, the command line.

mod value;

use std::{fmt::Write, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction, Command};
use figment::{Figment, providers::Serialized};
use olm_objects::{Json, json::scalar_text};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use value::{FlagValue, Shape, parse_bool};

use crate::suggest;

/// Declares options: the struct's key in the config file and title in the help, then `"flag" field: Type = default`.
#[macro_export]
macro_rules! options {
    ($(
        $(#[$attr:meta])*
        struct $name:ident($key:literal, $title:literal) {
            $($(#[doc = $help:literal])+ $flag:literal $field:ident: $type:ty = $default:expr,)*
        }
    )*) => {$(
        $(#[$attr])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[doc = $help])+ pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $crate::flags::Options for $name {
            fn section() -> $crate::flags::Section {
                let flags = vec![$($crate::flags::Flag::new::<$type>($flag, stringify!($field), concat!($($help),+)),)*];
                let defaults = $crate::__json_of(&Self::default());
                $crate::flags::Section { key: $key, title: $title, flags, defaults }
            }
        }
    )*};
}

pub trait Options: DeserializeOwned {
    fn section() -> Section;
}

pub struct Section {
    pub key: &'static str,
    pub title: &'static str,
    pub flags: Vec<Flag>,
    pub defaults: Value,
}

pub struct Flag {
    name: &'static str,
    key: String,
    help: String,
    shape: Shape,
}

impl Flag {
    pub fn new<T: FlagValue>(name: &'static str, field: &str, help: &str) -> Self {
        let mut words = field.split('_');
        let first = words.next().unwrap_or_default().to_owned();
        let key = words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..]);
        Self { name, key, help: help.trim().into(), shape: T::SHAPE }
    }
}

/// The options of every section, with all layers applied.
pub struct Settings {
    figment: Figment,
    /// The effective configuration, in the shape of the config file.
    pub effective: Value,
}

impl Settings {
    pub fn get<T: Options>(&self) -> Result<T> {
        let key = T::section().key;
        self.figment.extract_inner(key).map_err(|error| anyhow!("invalid {key} options: {}", error.kind))
    }
}

pub enum Parsed {
    Run(Box<Settings>),
    Help(String),
    Version { raw: bool },
}

pub struct Parser {
    pub name: &'static str,
    pub about: String,
    pub sections: Vec<Section>,
    /// Flag `--a-b` can also be given as the variable `<prefix>A_B`.
    pub env_prefix: &'static str,
    /// Reads the file that `--config` names. Without it there is no such flag.
    pub read_config: Option<fn(&Path) -> Result<Value>>,
    /// Says why a flag that another program has is not taken here.
    pub refusal: fn(&str) -> Option<&'static str>,
}

impl Parser {
    fn flags(&self) -> impl Iterator<Item = (&Section, &Flag)> {
        self.sections.iter().flat_map(|section| section.flags.iter().map(move |flag| (section, flag)))
    }

    /// Adds to a flag's help what is only known at run time.
    pub fn extend_help(&mut self, name: &str, more: &str) {
        let flags = self.sections.iter_mut().flat_map(|section| &mut section.flags);
        flags.filter(|flag| flag.name == name).for_each(|flag| flag.help = format!("{}\n{more}", flag.help));
    }

    fn env_name(&self, flag: &Flag) -> String {
        format!("{}{}", self.env_prefix, flag.name.to_uppercase().replace('-', "_"))
    }

    fn command(&self) -> Command {
        let args = self.flags().map(|(section, flag)| {
            let default = default_text(section, flag);
            let help =
                if default.is_empty() { flag.help.clone() } else { format!("{} (default {default})", flag.help) };
            let arg = Arg::new(flag.name).long(flag.name).short((flag.name == "v").then_some('v')).help(help);
            let arg = arg.help_heading(format!("{} flags", section.title)).action(ArgAction::Append);
            let arg = arg.value_name(flag.shape.name());
            if flag.shape == Shape::Bool { bare(arg) } else { arg.allow_hyphen_values(true) }
        });
        let config = self.read_config.map(|_| {
            let help = "A YAML file of options. The environment and flags win over it.";
            Arg::new("config").long("config").value_name("file").help(help).action(ArgAction::Append)
        });
        let version = bare(Arg::new("version").long("version").value_name("raw"));
        let command = Command::new(self.name).about(self.about.clone()).no_binary_name(true).max_term_width(110);
        command
            .next_line_help(true)
            .args(config)
            .arg(version.help("Print the version, or with =raw every build field."))
            .args(args)
    }

    /// Spells `_` as `-` in flag names, and explains an unknown flag or a stray argument.
    fn normalize(&self, args: &[String]) -> Result<Vec<String>> {
        let mut out = Vec::new();
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let Some(body) = arg.strip_prefix("--") else {
                if !arg.starts_with('-') {
                    bail!(
                        "{:?} does not take any arguments, got {arg:?}; a boolean is written --flag=false",
                        self.name
                    );
                }
                out.push(arg.clone());
                out.extend((arg == "-v").then(|| args.next().cloned()).flatten());
                continue;
            };
            let (name, value) = body.split_at(body.find('=').unwrap_or(body.len()));
            let name = name.replace('_', "-");
            let takes_value = match self.flags().find(|(_, flag)| flag.name == name) {
                Some((_, flag)) => flag.shape != Shape::Bool,
                None if name == "config" && self.read_config.is_some() => true,
                None if name == "help" || name == "version" => false,
                None => match (self.refusal)(&name) {
                    Some(why) => bail!("flag --{name} {why}"),
                    None => bail!("unknown flag: --{name}{}", suggest(&name, self.flags().map(|(_, flag)| flag.name))),
                },
            };
            if takes_value && value.is_empty() {
                out.push(format!(
                    "--{name}={}",
                    args.next().with_context(|| format!("flag needs an argument: --{name}"))?
                ));
            } else {
                out.push(format!("--{name}{value}"));
            }
        }
        Ok(out)
    }

    pub fn parse(&self, args: &[String], env: &dyn Fn(&str) -> Option<String>) -> Result<Parsed> {
        let matches = match self.command().try_get_matches_from(self.normalize(args)?) {
            Ok(matches) => matches,
            Err(error) if error.kind() == clap::error::ErrorKind::DisplayHelp => {
                return Ok(Parsed::Help(error.to_string()));
            }
            Err(error) => {
                bail!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
            }
        };
        let given = |name: &str| -> Vec<&str> {
            matches.try_get_many::<String>(name).ok().flatten().into_iter().flatten().map(String::as_str).collect()
        };
        if let Some(version) = given("version").pop()
            && (version == "raw" || parse_bool(version).map_err(|why| anyhow!("invalid --version: {why}"))?)
        {
            return Ok(Parsed::Version { raw: version == "raw" });
        }
        let defaults: Value = self.sections.iter().map(|section| (section.key, section.defaults.clone())).collect();
        let path = given("config").pop().map(String::from).or_else(|| env(&format!("{}CONFIG", self.env_prefix)));
        let file = match (self.read_config, path) {
            (Some(read), Some(path)) => read(path.as_ref())
                .and_then(|file| self.check_config(&file))
                .with_context(|| format!("--config {path}"))?,
            _ => json!({}),
        };
        let (mut environment, mut flags) = (json!({}), json!({}));
        for (section, flag) in self.flags() {
            let (variable, path) = (self.env_name(flag), [section.key, flag.key.as_str()]);
            if let Some(text) = env(&variable) {
                let value = flag
                    .shape
                    .parse(&[&text])
                    .map_err(|why| anyhow!("invalid value {text:?} for {variable}: {why}"))?;
                *environment.slot(&path) = value;
            }
            if let texts @ [.., last] = given(flag.name).as_slice() {
                let invalid = |why| anyhow!("invalid argument {last:?} for \"--{}\" flag: {why}", flag.name);
                *flags.slot(&path) = flag.shape.parse(texts).map_err(invalid)?;
            }
        }
        let layers = [defaults, file, environment, flags].into_iter();
        let figment = layers.fold(Figment::new(), |figment, layer| figment.merge(Serialized::defaults(layer)));
        Ok(Parsed::Run(Settings { effective: figment.extract()?, figment }.into()))
    }

    /// Refuses unknown keys, and reads each value as its flag would.
    fn check_config(&self, file: &Value) -> Result<Value> {
        let mut checked = json!({});
        let entries = |value: &Value, what: &str| match value {
            Value::Null => Ok(Default::default()),
            other => other.as_object().cloned().with_context(|| format!("{what} must be a mapping")),
        };
        for (key, values) in entries(file, "the file")? {
            let Some(section) = self.sections.iter().find(|section| section.key == key) else {
                bail!("unknown key {key:?}{}", suggest(&key, self.sections.iter().map(|section| section.key)));
            };
            for (name, value) in entries(&values, &key)?.iter().filter(|(_, value)| !value.is_null()) {
                let Some(flag) = section.flags.iter().find(|flag| flag.key == *name) else {
                    bail!(
                        "unknown key \"{key}.{name}\"{}",
                        suggest(name, section.flags.iter().map(|flag| flag.key.as_str()))
                    );
                };
                let invalid = |why| anyhow!("invalid value {value} for {key}.{name}: {why}");
                *checked.slot(&[&key, name]) = flag.shape.read(value).map_err(invalid)?;
            }
        }
        Ok(checked)
    }

    /// A Markdown table of each section's flags.
    pub fn reference(&self) -> String {
        let mut out = String::new();
        for section in &self.sections {
            let _ = write!(
                out,
                "\n## {}\n\n| Flag | Key under `{}` | Default | Meaning |\n|---|---|---|---|\n",
                section.title, section.key
            );
            for flag in &section.flags {
                let default = Some(default_text(section, flag)).filter(|text| !text.is_empty());
                let default = default.map(|text| format!("`{text}`")).unwrap_or_default();
                let help = flag.help.replace('|', "\\|").replace('\n', "<br>");
                let _ = writeln!(out, "| `--{}` | `{}` | {default} | {help} |", flag.name, flag.key);
            }
        }
        out
    }
}

fn bare(arg: Arg) -> Arg {
    arg.num_args(0..=1).require_equals(true).default_missing_value("true").action(ArgAction::Append)
}

fn default_text(section: &Section, flag: &Flag) -> String {
    match &section.defaults[&flag.key] {
        Value::Array(items) => items.iter().map(scalar_text).collect::<Vec<_>>().join(","),
        other => scalar_text(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GoDuration;

    crate::options! {
        struct Sample("sample", "Sample") {
            /// A.
            "leader-elect" leader_elect: bool = true,
            /// B.
            "controllers" controllers: Vec<String> = vec!["*".into()],
            /// C.
            "period" period: GoDuration = GoDuration::secs(2),
            /// D.
            "v" verbosity: u16 = 0,
        }
    }

    fn parse(line: &str, env: &[(&str, &str)]) -> Result<Sample> {
        let parser = Parser {
            name: "test",
            about: String::new(),
            sections: vec![Sample::section()],
            env_prefix: "T_",
            read_config: Some(|path| Ok(serde_json::from_str(path.to_str().unwrap())?)),
            refusal: |_| None,
        };
        let args: Vec<_> = line.split_whitespace().map(String::from).collect();
        match parser
            .parse(&args, &|name| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))?
        {
            Parsed::Run(settings) => settings.get(),
            _ => bail!("not a run"),
        }
    }

    #[test]
    fn takes_the_syntax_of_cobra() {
        let got =
            parse("--leader_elect=F --controllers -foo --controllers=a,b -v2 --period 1s --period=3s", &[]).unwrap();
        assert_eq!((got.leader_elect, got.verbosity, got.period), (false, 2, GoDuration::secs(3)));
        assert_eq!(got.controllers, ["-foo", "a", "b"]);
        assert_eq!(parse("-v 4 --leader-elect", &[]).unwrap().verbosity, 4);
        assert_eq!(parse("-v=5", &[]).unwrap().verbosity, 5);
    }

    #[test]
    fn later_layers_win() {
        let line = r#"--config {"sample":{"verbosity":1,"period":"5s","controllers":["x"]}} -v3"#;
        let got = parse(line, &[("T_V", "2"), ("T_PERIOD", "6s")]).unwrap();
        assert_eq!((got.verbosity, got.period, got.controllers), (3, GoDuration::secs(6), vec!["x".into()]));
    }

    #[test]
    fn errors_name_the_value_and_the_nearest_right_one() {
        for (line, expected) in [
            ("--leader-elect false", "got \"false\""),
            ("--leader", "unknown flag: --leader (did you mean \"leader-elect\"?)"),
            ("--period=5", "invalid argument \"5\" for \"--period\""),
            ("--v=70000", "between 0 and 65535"),
            ("--period", "needs an argument"),
            (r#"--config {"sample":{"perod":1}}"#, "unknown key \"sample.perod\" (did you mean \"period\"?)"),
            (r#"--config {"sample":{"period":[1]}}"#, "invalid value [1] for sample.period"),
        ] {
            let error = format!("{:#}", parse(line, &[]).unwrap_err());
            assert!(error.contains(expected), "{line}: {error}");
        }
    }
}
