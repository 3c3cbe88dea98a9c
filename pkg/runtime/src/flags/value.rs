//! The types that a flag can have, and how each reads its text.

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

pub trait FlagValue {
    const SHAPE: Shape;
}

macro_rules! shapes {
    ($($type:ty => $shape:expr,)*) => {$(
        impl FlagValue for $type {
            const SHAPE: Shape = $shape;
        }
    )*};
}

// `usize` counts workers, of which there must be one.
shapes! {
    bool => Shape::Bool,
    u16 => Shape::Int { min: 0, max: 65535 },
    u32 => Shape::Int { min: 0, max: u32::MAX as u64 },
    usize => Shape::Int { min: 1, max: 1000 },
    f64 => Shape::Float,
    String => Shape::Text,
    GoDuration => Shape::Duration,
    Vec<String> => Shape::List,
    Box<[String]> => Shape::Array,
}

pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

impl Shape {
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
            Self::Int { min, max } => {
                let number = last.parse::<u64>().ok().filter(|number| (min..=max).contains(number));
                number.ok_or_else(|| format!("it must be a whole number between {min} and {max}"))?.into()
            }
            Self::Float => {
                let number = last.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
                number.ok_or("it must be a number, and not negative")?.into()
            }
            Self::Text => last.into(),
            Self::Duration => last.parse::<GoDuration>()?.to_string().into(),
            Self::List => texts.iter().flat_map(|text| split(text)).collect(),
            Self::Array => texts.iter().copied().collect(),
        })
    }

    /// Reads a value of the config file. A mapping given for a list stands for its `key=value` pairs.
    pub(super) fn read(self, value: &Value) -> Result<Value, String> {
        match (value, matches!(self, Self::List | Self::Array)) {
            (Value::Array(items), true) => Ok(items.iter().map(scalar_text).collect()),
            (Value::Object(pairs), true) => Ok(pairs.iter().map(|(k, v)| format!("{k}={}", scalar_text(v))).collect()),
            (Value::Array(_) | Value::Object(_), false) => Err(format!("it must be a single {}", self.name())),
            (scalar, _) => self.parse(&[&scalar_text(scalar)]),
        }
    }
}

/// Splits at commas outside double quotes.
fn split(text: &str) -> Vec<String> {
    let mut quoted = false;
    let items = text.split(|c| {
        quoted ^= c == '"';
        c == ',' && !quoted
    });
    items.map(|item| item.trim().trim_matches('"').to_owned()).filter(|item| !item.is_empty()).collect()
}
