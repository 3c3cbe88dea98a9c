//! The types that a flag can have, and how each reads its text.
//!
//! An error here says only what is wrong with a value. The caller adds where that value was given.

use olm_objects::json::scalar_text;
use serde_json::Value;

use crate::GoDuration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Bool,
    Int {
        min: u64,
        max: u64,
    },
    Float,
    Text,
    Duration,
    /// Comma-separated, and repeatable.
    List,
    /// Repeatable, with commas kept.
    Array,
}

/// A type that a field of [`options!`](crate::options) can have.
pub trait FlagValue {
    const SHAPE: Shape;
}

impl FlagValue for bool {
    const SHAPE: Shape = Shape::Bool;
}

impl FlagValue for u16 {
    const SHAPE: Shape = Shape::Int { min: 0, max: u16::MAX as u64 };
}

impl FlagValue for u32 {
    const SHAPE: Shape = Shape::Int { min: 0, max: u32::MAX as u64 };
}

/// A `usize` counts workers, of which there must be at least one.
impl FlagValue for usize {
    const SHAPE: Shape = Shape::Int { min: 1, max: 1000 };
}

impl FlagValue for f64 {
    const SHAPE: Shape = Shape::Float;
}

impl FlagValue for String {
    const SHAPE: Shape = Shape::Text;
}

impl FlagValue for GoDuration {
    const SHAPE: Shape = Shape::Duration;
}

impl FlagValue for Vec<String> {
    const SHAPE: Shape = Shape::List;
}

impl FlagValue for Box<[String]> {
    const SHAPE: Shape = Shape::Array;
}

impl Shape {
    /// The type as the help shows it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::Int { .. } => "int",
            Self::Float => "float",
            Self::Text | Self::Array => "string",
            Self::Duration => "duration",
            Self::List => "strings",
        }
    }

    /// Reads every use of a flag. Lists add up; otherwise the last wins.
    pub(super) fn parse(self, texts: &[&str]) -> Result<Value, String> {
        let last = texts.last().copied().unwrap_or_default();

        Ok(match self {
            Self::Bool => parse_bool(last)?.into(),
            Self::Int { min, max } => parse_int(last, min, max)?.into(),
            Self::Float => parse_float(last)?.into(),
            Self::Text => last.into(),
            Self::Duration => last.parse::<GoDuration>()?.to_string().into(),
            Self::List => texts.iter().flat_map(|text| split_list(text)).collect(),
            Self::Array => texts.iter().copied().collect(),
        })
    }

    /// Reads a value of the config file. A mapping given for a list stands for its `key=value` pairs.
    pub(super) fn read(self, value: &Value) -> Result<Value, String> {
        let takes_many = matches!(self, Self::List | Self::Array);

        match value {
            Value::Array(items) if takes_many => Ok(items.iter().map(scalar_text).collect()),
            Value::Object(pairs) if takes_many => {
                Ok(pairs.iter().map(|(key, value)| format!("{key}={}", scalar_text(value))).collect())
            }
            Value::Array(_) | Value::Object(_) => Err(format!("it must be a single {}", self.name())),
            scalar => self.parse(&[&scalar_text(scalar)]),
        }
    }
}

/// Takes the spellings that Go does.
pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

fn parse_int(text: &str, min: u64, max: u64) -> Result<u64, String> {
    match text.parse() {
        Ok(number) if (min..=max).contains(&number) => Ok(number),
        _ => Err(format!("it must be a whole number between {min} and {max}")),
    }
}

fn parse_float(text: &str) -> Result<f64, String> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Ok(number),
        _ => Err("it must be a number, and not negative".into()),
    }
}

/// Splits at commas outside double quotes, and leaves out empty items.
fn split_list(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let items = text.split(|character| {
        if character == '"' {
            is_quoted = !is_quoted;
        }
        character == ',' && !is_quoted
    });

    items.map(|item| item.trim().trim_matches('"').to_owned()).filter(|item| !item.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_quoted_commas() {
        assert_eq!(split_list(r#"one, "two,three",,four"#), ["one", "two,three", "four"]);
    }
}
