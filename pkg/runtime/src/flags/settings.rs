//! Layers the defaults, the config file, the environment and the command line into the values that count.
//!
//! figment reads the file and the variables, and merges the layers. Each value is first read by its flag's
//! [`Shape`](super::Shape), so that it means the same in every layer. figment's own reading of a variable would take
//! `1.10` as a number and `a,b` as one string.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use clap::ArgMatches;
use figment::{
    Figment,
    providers::{Env, Serialized},
};
use olm_objects::{Json, json::Fields};
use serde_json::{Value, json};

use super::{
    FlagSet, Options, Section,
    command::{CONFIG, uses},
};
use crate::suggest;

/// The options of every section, with all layers applied.
pub struct Settings {
    figment: Figment,
    /// The effective configuration, in the shape of the config file.
    pub effective: Value,
}

impl Settings {
    pub fn get<T: Options>(&self) -> Result<T> {
        self.figment.extract_inner(T::KEY).map_err(|error| anyhow!("invalid {} options: {}", T::KEY, error.kind))
    }
}

/// Environment variables, by name.
type Variables = BTreeMap<String, String>;

impl FlagSet {
    /// `matches` are those of a command to which these flags were added.
    pub fn settings(&self, matches: &ArgMatches) -> Result<Settings> {
        self.settings_with(matches, &self.read_environment())
    }

    pub(super) fn settings_with(&self, matches: &ArgMatches, variables: &Variables) -> Result<Settings> {
        let defaults: Value = self.sections.iter().map(|section| (section.key, section.defaults.clone())).collect();

        let figment = Figment::from(Serialized::defaults(defaults))
            .merge(Serialized::defaults(self.file_layer(matches, variables)?))
            .merge(Serialized::defaults(self.environment_layer(variables)?))
            .merge(Serialized::defaults(self.command_line_layer(matches)?));

        Ok(Settings { effective: figment.extract()?, figment })
    }

    fn read_environment(&self) -> Variables {
        let Some(prefix) = self.env_prefix else {
            return Variables::new();
        };

        // `Env::prefixed` would also take the prefix in lower case. `lowercase` comes last, since `filter` resets it.
        let environment = Env::raw().filter(move |name| name.as_str().starts_with(prefix)).lowercase(false);
        let mut variables: Variables = environment.iter().map(|(name, value)| (name.into_string(), value)).collect();

        // For a Service named like the prefix, the kubelet sets `<prefix>PORT` to a URL.
        variables.retain(|_, value| !value.starts_with("tcp://"));
        variables
    }

    fn variable_name(&self, flag_name: &str) -> String {
        format!("{}{}", self.env_prefix.unwrap_or_default(), flag_name.to_uppercase().replace('-', "_"))
    }

    fn file_layer(&self, matches: &ArgMatches, variables: &Variables) -> Result<Value> {
        let from_environment = variables.get(&self.variable_name(CONFIG)).map(String::as_str);
        let path = uses(matches, CONFIG).pop().or(from_environment);

        match (self.open_config, path) {
            (Some(open), Some(path)) => {
                self.read_file(&open(path.as_ref())).with_context(|| format!("--config {path}"))
            }
            _ => Ok(json!({})),
        }
    }

    /// Refuses unknown keys, and reads each value as its flag would.
    fn read_file(&self, file: &Figment) -> Result<Value> {
        let content: Fields = file.extract().map_err(|error| anyhow!("{}", error.kind))?;

        let mut layer = json!({});
        for (key, values) in &content {
            let Some(section) = self.sections.iter().find(|section| section.key == key) else {
                bail!("unknown key {key:?}{}", suggest(key, self.sections.iter().map(|section| section.key)));
            };

            match values {
                Value::Object(values) => layer[key] = section.read_values(values)?,
                Value::Null => {}
                _ => bail!("{key} must be a mapping"),
            }
        }

        Ok(layer)
    }

    fn environment_layer(&self, variables: &Variables) -> Result<Value> {
        let mut layer = json!({});

        for section in &self.sections {
            for flag in &section.flags {
                let name = self.variable_name(flag.name);
                let Some(text) = variables.get(&name) else {
                    continue;
                };

                let invalid = |fault| anyhow!("invalid value {text:?} for {name}: {fault}");
                *layer.slot(&[section.key, &flag.key]) = flag.shape.parse(&[text]).map_err(invalid)?;
            }
        }

        Ok(layer)
    }

    fn command_line_layer(&self, matches: &ArgMatches) -> Result<Value> {
        let mut layer = json!({});

        for section in &self.sections {
            for flag in &section.flags {
                let texts = uses(matches, flag.name);
                let Some(last) = texts.last() else {
                    continue;
                };

                let invalid = |fault| anyhow!("invalid argument {last:?} for \"--{}\" flag: {fault}", flag.name);
                *layer.slot(&[section.key, &flag.key]) = flag.shape.parse(&texts).map_err(invalid)?;
            }
        }

        Ok(layer)
    }
}

impl Section {
    /// Reads this section of a config file. A key with no value is as good as absent.
    fn read_values(&self, values: &Fields) -> Result<Value> {
        let section = self.key;
        let mut checked = json!({});

        for (key, value) in values.iter().filter(|(_, value)| !value.is_null()) {
            let Some(flag) = self.flags.iter().find(|flag| flag.key == *key) else {
                let suggestion = suggest(key, self.flags.iter().map(|flag| flag.key.as_str()));
                bail!("unknown key \"{section}.{key}\"{suggestion}");
            };

            let invalid = |fault| anyhow!("invalid value {value} for {section}.{key}: {fault}");
            checked[key] = flag.shape.read(value).map_err(invalid)?;
        }

        Ok(checked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_read_by_their_exact_names() {
        // A test cannot safely set a variable, so this reads one that is always there.
        let read = |prefix| FlagSet::new(Vec::new()).with_environment(prefix).read_environment();

        assert_eq!(read("PA")["PATH"], std::env::var("PATH").unwrap());
        assert!(!read("pa").contains_key("PATH"));
    }
}
