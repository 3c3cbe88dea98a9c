//! Flags that become typed options.
//!
//! [`options!`](crate::options) declares a struct and its flags at once, as one [`Section`]. A [`FlagSet`] holds the
//! sections of one command, and adds them to a clap command. [`cobra::parse`] reads a command line as Kubernetes'
//! components do. [`FlagSet::settings`] then takes each value from the last of: its default, the `--config` file, the
//! environment, the command line.

pub mod cobra;
mod command;
mod reference;
mod settings;
mod value;

use std::path::Path;

pub use command::{VersionRequest, version_request};
use figment::Figment;
use olm_objects::json::{self, scalar_text};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
pub use settings::Settings;
pub use value::{FlagValue, Shape, parse_bool};

/// Declares options: the struct's key in the config file and title in the help, then `"flag" field: Type = default`.
/// A field's doc comment is its flag's help.
#[macro_export]
macro_rules! options {
    ($(
        $(#[$attribute:meta])*
        struct $name:ident($key:literal, $title:literal) {
            $($(#[doc = $help:literal])+ $flag:literal $field:ident: $type:ty = $default:expr,)*
        }
    )*) => {$(
        $(#[$attribute])*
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
            const KEY: &'static str = $key;
            const TITLE: &'static str = $title;

            fn flags() -> Vec<$crate::flags::Flag> {
                vec![$($crate::flags::Flag::new::<$type>($flag, stringify!($field), concat!($($help),+)),)*]
            }
        }
    )*};
}

/// A struct that [`options!`](crate::options) has declared.
pub trait Options: Default + Serialize + DeserializeOwned {
    /// Its key in the config file.
    const KEY: &'static str;
    /// Its heading in the help.
    const TITLE: &'static str;

    fn flags() -> Vec<Flag>;

    fn section() -> Section {
        Self::default().section_with_these_defaults()
    }

    fn section_with_these_defaults(&self) -> Section {
        Section { key: Self::KEY, title: Self::TITLE, flags: Self::flags(), defaults: json::of(self) }
    }
}

/// The flags of one options struct.
pub struct Section {
    key: &'static str,
    title: &'static str,
    flags: Vec<Flag>,
    /// By the flags' keys.
    defaults: Value,
}

impl Section {
    /// A flag's default as it would be typed, unless that is empty.
    fn default_text(&self, flag: &Flag) -> Option<String> {
        let text = match &self.defaults[&flag.key] {
            Value::Array(items) => items.iter().map(scalar_text).collect::<Vec<_>>().join(","),
            scalar => scalar_text(scalar),
        };

        if text.is_empty() { None } else { Some(text) }
    }
}

pub struct Flag {
    name: &'static str,
    /// Its key within its section of the config file.
    key: String,
    help: String,
    shape: Shape,
}

impl Flag {
    pub fn new<T: FlagValue>(name: &'static str, field: &str, help: &str) -> Self {
        Self { name, key: camel_case(field), help: help.trim().into(), shape: T::SHAPE }
    }
}

/// The name that serde gives a field.
fn camel_case(field: &str) -> String {
    let mut words = field.split('_');
    let mut key = words.next().unwrap_or_default().to_owned();

    for word in words {
        let mut letters = word.chars();
        key.extend(letters.next().map(|initial| initial.to_ascii_uppercase()));
        key.extend(letters);
    }

    key
}

/// The flags of one command, and where else their values may come from.
pub struct FlagSet {
    sections: Vec<Section>,
    env_prefix: Option<&'static str>,
    open_config: Option<fn(&Path) -> Figment>,
}

impl FlagSet {
    /// Flags that can only be given on the command line.
    pub fn new(sections: Vec<Section>) -> Self {
        Self { sections, env_prefix: None, open_config: None }
    }

    /// Lets flag `--a-b` also be given as the variable `<prefix>A_B`.
    pub fn with_environment(self, prefix: &'static str) -> Self {
        Self { env_prefix: Some(prefix), ..self }
    }

    /// Adds the flag `--config`. `open` gives the provider of the file that it names.
    pub fn with_config_file(self, open: fn(&Path) -> Figment) -> Self {
        Self { open_config: Some(open), ..self }
    }

    /// Adds to a flag's help what is only known at run time.
    pub fn with_more_help(mut self, flag_name: &str, more: &str) -> Self {
        for flag in self.sections.iter_mut().flat_map(|section| &mut section.flags) {
            if flag.name == flag_name {
                flag.help = format!("{}\n{more}", flag.help);
            }
        }

        self
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Result;
    use figment::providers::Serialized;

    use super::*;
    use crate::GoDuration;

    crate::options! {
        struct Sample("sample", "Sample") {
            /// A boolean.
            "leader-elect" leader_elect: bool = true,
            /// A list.
            "controllers" controllers: Vec<String> = vec!["*".into()],
            /// A duration.
            "period" period: GoDuration = GoDuration::secs(2),
            /// A number with a short flag.
            "v" verbosity: u16 = 0,
        }
    }

    /// Takes the path itself as the file's JSON content.
    fn inline_config(path: &Path) -> Figment {
        let content: Value = serde_json::from_str(path.to_str().unwrap()).unwrap();
        Figment::from(Serialized::defaults(content))
    }

    fn parse_with(line: &str, variables: &[(&str, &str)]) -> Result<Sample> {
        let flags = FlagSet::new(vec![Sample::section()]).with_environment("T_").with_config_file(inline_config);
        let args: Vec<String> = line.split_whitespace().map(String::from).collect();
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();

        let cobra::Parsed::Run(matches) = cobra::parse(flags.add_to(clap::Command::new("test")), &args, |_| None)?
        else {
            panic!("{line} asks for help");
        };
        flags.settings_with(&matches, &variables)?.get()
    }

    fn parse(line: &str) -> Result<Sample> {
        parse_with(line, &[])
    }

    #[test]
    fn takes_the_syntax_of_cobra() {
        let sample = parse("--leader_elect=F --controllers -foo --controllers=a,b --period 1s --period=3s").unwrap();

        assert!(!sample.leader_elect);
        assert_eq!(sample.controllers, ["-foo", "a", "b"]);
        assert_eq!(sample.period, GoDuration::secs(3));
    }

    #[test]
    fn verbosity_has_every_spelling() {
        for line in ["-v4", "-v=4", "-v 4 --leader-elect", "--v=4", "--v 4"] {
            assert_eq!(parse(line).unwrap().verbosity, 4, "{line}");
        }
    }

    #[test]
    fn later_layers_win() {
        let line = r#"--config {"sample":{"verbosity":1,"period":"5s","controllers":["x"]}} -v3"#;

        let sample = parse_with(line, &[("T_V", "2"), ("T_PERIOD", "6s")]).unwrap();

        assert_eq!(sample.controllers, ["x"]);
        assert_eq!(sample.period, GoDuration::secs(6));
        assert_eq!(sample.verbosity, 3);
    }

    #[test]
    fn errors_name_the_value_and_the_nearest_right_one() {
        let cases = [
            ("--leader-elect false", "got \"false\""),
            ("--leader", "unknown flag: --leader (did you mean \"leader-elect\"?)"),
            ("--period=5", "invalid argument \"5\" for \"--period\""),
            ("--v=70000", "between 0 and 65535"),
            ("--period", "needs an argument"),
            (r#"--config {"sample":{"perod":1}}"#, "unknown key \"sample.perod\" (did you mean \"period\"?)"),
            (r#"--config {"sample":{"period":[1]}}"#, "invalid value [1] for sample.period"),
        ];

        for (line, expected) in cases {
            let error = format!("{:#}", parse(line).unwrap_err());
            assert!(error.contains(expected), "{line}: {error}");
        }
    }
}
