//! Tests of reading policies, and of what they accept.

mod reading;
mod verdicts;

use serde_json::{Value, json};

use super::*;

fn name(text: &str) -> ImageName {
    text.parse().unwrap()
}

/// Each of `files` is a path and its contents.
fn parse(text: &str, files: &[(&str, String)]) -> Result<Policy, PolicyError> {
    Policy::parse(text.as_bytes(), |path| {
        let file = files.iter().find(|(known, _)| Path::new(known) == path);
        file.map(|(_, contents)| contents.clone().into_bytes()).ok_or_else(|| io::ErrorKind::NotFound.into())
    })
}

/// A policy that rejects all but one scope.
fn scoped(scope: &str, requirements: Value) -> String {
    json!({"default": [{"type": "reject"}], "transports": {"docker": {scope: requirements}}}).to_string()
}
