//! The flags that give a Helm chart its values. Those that Helm has too mean the same here.

use std::io::Read;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::extension::{ValuesKind, ValuesReference};
use olm_client::{
    charts::values::{self, Typing},
    upgrade::ValuesChange,
};
use serde_json::Value;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// For a chart: a YAML file of values, or - for standard input; a later one is merged over an earlier
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    files: Vec<String>,
    /// For a chart: values in Helm's syntax, such as image.tag=v2,hosts={a,b}
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// As --set, but every value is text
    #[arg(long, value_name = "KEY=TEXT")]
    set_string: Vec<String>,
    /// As --set, but every value is JSON
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// As --set, but every value is the text of a file
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// As --set, for one text in which commas and backslashes mean nothing
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
    /// For a chart: values in its namespace, as secret/NAME or configmap/NAME, with :KEY unless that is values.yaml
    #[arg(long, value_name = "KIND/NAME[:KEY]")]
    values_from: Vec<String>,
    /// For a chart: one value in its namespace, such as auth.password=secret/db:password
    #[arg(long, value_name = "KEY=KIND/NAME:KEY")]
    set_from: Vec<String>,
}

impl Flags {
    /// The flags' IDs, for a group of a command's.
    pub const IDS: [&str; 8] =
        ["files", "set", "set_string", "set_json", "set_file", "set_literal", "values_from", "set_from"];

    pub fn are_given(&self) -> bool {
        let Self { files, set, set_string, set_json, set_file, set_literal, values_from, set_from } = self;

        [files, set, set_string, set_json, set_file, set_literal, values_from, set_from]
            .iter()
            .any(|flag| !flag.is_empty())
    }

    /// Merges what the flags give over the values that there are.
    pub fn apply(&self, change: &mut ValuesChange) -> Result<()> {
        for text in &self.values_from {
            let reference = reference(text).context("--values-from")?;

            change.values_from.retain(|present| *present != reference);
            change.values_from.push(reference);
        }
        for text in &self.set_from {
            set_from(change, text).context("--set-from")?;
        }

        self.apply_inline(&mut change.inline)
    }

    /// Helm takes the flags in this order, wherever they are on the command line.
    fn apply_inline(&self, inline: &mut Value) -> Result<()> {
        for path in &self.files {
            let name = if path == "-" { "standard input" } else { path };
            values::merge(inline, values::parse(name, &read(path)?)?);
        }

        let flags = [
            ("--set-json", &self.set_json, Typing::Json),
            ("--set", &self.set, Typing::Guessed),
            ("--set-string", &self.set_string, Typing::Text),
            ("--set-file", &self.set_file, Typing::File(&read_text)),
            ("--set-literal", &self.set_literal, Typing::Literal),
        ];
        for (name, occurrences, typing) in flags {
            for assignments in occurrences {
                values::assign(inline, assignments, typing).context(name)?;
            }
        }
        Ok(())
    }
}

fn read(path: &str) -> Result<Vec<u8>> {
    if path != "-" {
        return std::fs::read(path).with_context(|| format!("cannot read {path}"));
    }

    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes)
}

/// The text is taken byte for byte, as Helm takes it.
fn read_text(path: &str) -> Result<String> {
    String::from_utf8(read(path)?).with_context(|| format!("{path} is not text in UTF-8"))
}

/// Reads `KIND/NAME[:KEY]`.
pub fn reference(text: &str) -> Result<ValuesReference> {
    let (object, key) = text.split_once(':').map_or((text, None), |(object, key)| (object, Some(key.to_owned())));
    let (kind, name) = object.split_once('/').unwrap_or_default();

    let kind = match kind.to_ascii_lowercase().as_str() {
        "secret" | "secrets" => ValuesKind::Secret,
        "configmap" | "configmaps" | "cm" => ValuesKind::ConfigMap,
        // The text is not quoted, since it may be a password that was meant for --set.
        _ => bail!("name the object as secret/NAME or configmap/NAME"),
    };
    ensure!(!name.is_empty() && key.as_deref() != Some(""), "{text:?} lacks a name or a key");

    Ok(ValuesReference { kind, name: name.into(), key, ..ValuesReference::default() })
}

fn set_from(change: &mut ValuesChange, text: &str) -> Result<()> {
    let (path, object) = text.split_once('=').context("write KEY=secret/NAME:KEY")?;
    let reference = ValuesReference { target_path: Some(path.into()), ..reference(object)? };
    ensure!(reference.key.is_some(), "say which key of {object} holds the value, as {object}:KEY");

    // An inline value would win over this one.
    values::unset(&mut change.inline, path)?;

    change.values_from.retain(|present| present.target_path != reference.target_path);
    change.values_from.push(reference);
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        flags: Flags,
    }

    fn applied(present: Value, arguments: &str) -> Result<ValuesChange> {
        let mut change = ValuesChange { inline: present, values_from: Vec::new() };

        Command::parse_from(format!("set {arguments}").split(' ')).flags.apply(&mut change)?;
        Ok(change)
    }

    #[test]
    fn flags_count_in_helms_order_and_not_in_that_of_the_command_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{a: file, b: file, c: file, d: file}").unwrap();

        let arguments = format!("--set-string a=1 --set a=2,b=2 --set-json b=3,c=3 -f {}", file.path().display());
        let change = applied(json!({"d": "present", "e": "present"}), &arguments).unwrap();

        assert_eq!(change.inline, json!({"a": "1", "b": 2, "c": 3, "d": "file", "e": "present"}));
    }

    #[test]
    fn a_value_from_a_secret_takes_the_place_of_the_one_before() {
        let arguments =
            "--set-from auth.password=secret/old:a --set-from auth.password=secret/new:b --values-from cm/site";

        let change = applied(json!({"auth": {"password": "typed", "user": "ada"}}), arguments).unwrap();

        let expected = json!([
            {"kind": "ConfigMap", "name": "site"},
            {"kind": "Secret", "name": "new", "key": "b", "targetPath": "auth.password"},
        ]);
        assert_eq!(json!(change.values_from), expected);
        assert_eq!(change.inline, json!({"auth": {"user": "ada"}}));
    }

    #[test]
    fn a_bad_flag_is_named() {
        let cases = [
            ("--set a", "--set: key \"a\" has no value"),
            ("--values-from site", "--values-from: name the object as secret/NAME"),
            ("--set-from a=secret/db", "--set-from: say which key"),
            ("-f /no/such/file", "cannot read /no/such/file"),
        ];

        for (arguments, expected) in cases {
            let error = format!("{:#}", applied(Value::Null, arguments).err().unwrap());
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
