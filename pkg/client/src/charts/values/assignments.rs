//! The syntax of Helm's `--set` and its relatives, such as `image.tag=v2,ports[0]=80,hosts={a,b}`.
//!
//! A backslash makes the next character plain text, as in `labels.example\.com/team=shop`.

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::Json;
use serde_json::Value;

/// Helm has the same two limits.
const MAX_INDEX: usize = 65_536;
const MAX_DEPTH: usize = 30;

/// What the text after an equals sign stands for.
#[derive(Clone, Copy)]
pub enum Typing<'a> {
    /// A boolean, a whole number or `null` if it looks like one, and otherwise text.
    Guessed,
    Text,
    /// Text up to the end, in which commas and backslashes mean nothing.
    Literal,
    Json,
    /// The path of a file, whose text this function gives.
    File(&'a dyn Fn(&str) -> Result<String>),
}

/// One part of the path to a value.
enum Step {
    Key(String),
    Index(usize),
}

/// Carries out the assignments of one flag.
pub fn assign(values: &mut Value, assignments: &str, typing: Typing) -> Result<()> {
    if matches!(typing, Typing::Json) && assignments.trim_start().starts_with('{') {
        super::merge(values, serde_json::from_str(assignments).context("it is not JSON")?);
        return Ok(());
    }

    let mut parser = Parser { rest: assignments };
    while !parser.rest.is_empty() {
        let start = parser.rest;
        let path = parser.path()?;
        let name = start.strip_suffix(parser.rest).unwrap_or(start);

        ensure!(parser.skip('='), "key {name:?} has no value; write KEY=VALUE, and a comma within a value as \\,");
        *place(values, &path) = parser.value(typing).with_context(|| format!("the value of {name}"))?;
    }
    Ok(())
}

/// Removes the value at a path, and the maps that are empty without it. Returns whether there was one.
pub fn unset(values: &mut Value, path: &str) -> Result<bool> {
    let mut parser = Parser { rest: path };
    let steps = parser.path()?;
    ensure!(parser.rest.is_empty(), "{path:?} is not the path of one value, such as image.tag");

    Ok(remove(values, &steps))
}

/// The value at a path, for which the maps and lists on the way are made.
fn place<'a>(mut value: &'a mut Value, path: &[Step]) -> &'a mut Value {
    for step in path {
        value = match step {
            Step::Key(key) => value.slot(&[key]),
            Step::Index(index) => {
                let items = value.items();
                items.resize(items.len().max(index + 1), Value::Null);
                &mut items[*index]
            }
        };
    }
    value
}

fn remove(value: &mut Value, path: &[Step]) -> bool {
    match (path, value) {
        ([Step::Key(key)], Value::Object(fields)) => fields.remove(key).is_some(),
        ([Step::Index(index)], Value::Array(items)) if *index < items.len() => {
            items.remove(*index);
            true
        }
        ([Step::Key(key), rest @ ..], Value::Object(fields)) => {
            let Some(inner) = fields.get_mut(key) else { return false };
            let is_removed = remove(inner, rest);

            if is_removed && inner.as_object().is_some_and(|inner| inner.is_empty()) {
                fields.remove(key);
            }
            is_removed
        }
        ([Step::Index(index), rest @ ..], Value::Array(items)) => {
            items.get_mut(*index).is_some_and(|item| remove(item, rest))
        }
        _ => false,
    }
}

fn scalar(text: String, typing: Typing) -> Result<Value> {
    Ok(match typing {
        Typing::Guessed => guess(text),
        Typing::File(read) => read(&text)?.into(),
        Typing::Text | Typing::Literal | Typing::Json => text.into(),
    })
}

/// A number with a leading zero or a decimal point stays text, as it is likely to be an ID or a version.
fn guess(text: String) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        "0" => 0.into(),
        _ if text.starts_with('0') => text.into(),
        _ => text.parse::<i64>().map_or_else(|_| text.into(), Value::from),
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    /// Passes over a character if it comes next.
    fn skip(&mut self, expected: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(expected) else { return false };

        self.rest = rest;
        true
    }

    /// The text before the next of these characters, or else before the end.
    fn text_until(&mut self, stops: &[char]) -> String {
        let mut text = String::new();

        while !self.rest.is_empty() && !self.rest.starts_with(stops) {
            self.skip('\\');

            let mut characters = self.rest.chars();
            text.extend(characters.next());
            self.rest = characters.as_str();
        }
        text
    }

    fn path(&mut self) -> Result<Vec<Step>> {
        let mut path = Vec::new();

        loop {
            let key = self.text_until(&['=', '[', ',', '.']);
            ensure!(!key.is_empty(), "a key is empty; write a dot within a key as \\.");
            path.push(Step::Key(key));

            while self.skip('[') {
                path.push(Step::Index(self.index()?));
            }
            ensure!(path.len() <= MAX_DEPTH, "a path has more than {MAX_DEPTH} parts");

            if !self.skip('.') {
                return Ok(path);
            }
        }
    }

    fn index(&mut self) -> Result<usize> {
        let text = self.text_until(&[']']);
        ensure!(self.skip(']'), "an index must end with ]");

        match text.parse() {
            Ok(index) if index <= MAX_INDEX => Ok(index),
            _ => bail!("the index {text:?} is not a number from 0 to {MAX_INDEX}"),
        }
    }

    /// Reads a value, and the comma after it.
    fn value(&mut self, typing: Typing) -> Result<Value> {
        let value = match typing {
            Typing::Literal => std::mem::take(&mut self.rest).into(),
            Typing::Json => self.json()?,
            _ if self.skip('{') => self.list(typing)?,
            _ => scalar(self.text_until(&[',']), typing)?,
        };

        self.skip(',');
        Ok(value)
    }

    fn list(&mut self, typing: Typing) -> Result<Value> {
        let mut items = Vec::new();

        loop {
            items.push(scalar(self.text_until(&[',', '}']), typing)?);

            if self.skip('}') {
                return Ok(items.into());
            }
            ensure!(self.skip(','), "a list must end with }}");
        }
    }

    /// A value that is left out is `null`.
    fn json(&mut self) -> Result<Value> {
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(',') {
            return Ok(Value::Null);
        }

        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter::<Value>();
        let value = stream.next().transpose().context("it is not JSON")?;

        self.rest = self.rest[stream.byte_offset()..].trim_start();
        Ok(value.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assigned(assignments: &str, typing: Typing) -> Result<Value> {
        let mut values = json!({});

        assign(&mut values, assignments, typing)?;
        Ok(values)
    }

    #[test]
    fn assignments_mean_what_they_mean_to_helm() {
        let cases = [
            ("a=b,c.d=e,c.f=g", json!({"a": "b", "c": {"d": "e", "f": "g"}})),
            ("a=1,b=-2,c=0,d=007,e=1.10,f=1e3", json!({"a": 1, "b": -2, "c": 0, "d": "007", "e": "1.10", "f": "1e3"})),
            ("a=TRUE,b=false,c=yes,d=null", json!({"a": true, "b": false, "c": "yes", "d": null})),
            ("a=99999999999999999999", json!({"a": "99999999999999999999"})),
            ("a=,b=x=y,c=", json!({"a": "", "b": "x=y", "c": ""})),
            (r"a=x\,y,example\.com/team=größe", json!({"a": "x,y", "example.com/team": "größe"})),
            ("a={x,2},b=c,", json!({"a": ["x", 2], "b": "c"})),
            ("a[1].b=c,a[1].d[0][1]=e", json!({"a": [null, {"b": "c", "d": [[null, "e"]]}]})),
            ("", json!({})),
        ];

        for (assignments, expected) in cases {
            assert_eq!(assigned(assignments, Typing::Guessed).unwrap(), expected, "{assignments}");
        }
    }

    #[test]
    fn each_flag_types_its_values_in_its_own_way() {
        let read = |path: &str| Ok(format!("the text of {path}"));
        let cases = [
            (Typing::Text, "a=1,b={true,null}", json!({"a": "1", "b": ["true", "null"]})),
            (Typing::Literal, r"a.b={x,y}\z", json!({"a": {"b": r"{x,y}\z"}})),
            (Typing::Json, r#"a=[1, {"b": "c,d"}] ,e=1.5,f="#, json!({"a": [1, {"b": "c,d"}], "e": 1.5, "f": null})),
            (Typing::Json, r#"{"a": {"b": []}}"#, json!({"a": {"b": []}})),
            (Typing::File(&read), "a=ca.pem", json!({"a": "the text of ca.pem"})),
        ];

        for (typing, assignments, expected) in cases {
            assert_eq!(assigned(assignments, typing).unwrap(), expected, "{assignments}");
        }
    }

    #[test]
    fn a_malformed_assignment_is_refused_with_its_fault() {
        let cases = [
            (Typing::Guessed, "a=b,c", r#"key "c" has no value"#),
            (Typing::Guessed, "a..b=c", "a key is empty"),
            (Typing::Guessed, "a[-1]=b", r#"the index "-1" is not a number"#),
            (Typing::Guessed, "a[65537]=b", "from 0 to 65536"),
            (Typing::Guessed, "a[0=b", "must end with ]"),
            (Typing::Guessed, "a={b,c", "the value of a: a list must end with }"),
            (Typing::Guessed, &format!("{}a=b", "a.".repeat(30)), "more than 30 parts"),
            (Typing::Json, "a=text", "the value of a: it is not JSON"),
        ];

        for (typing, assignments, expected) in cases {
            let error = format!("{:#}", assigned(assignments, typing).unwrap_err());
            assert!(error.contains(expected), "{assignments}: {error}");
        }
    }

    #[test]
    fn unsetting_takes_the_maps_that_it_empties() {
        let values = json!({"a": {"b": {"c": 1}}, "list": [1, 2]});
        let cases = [
            ("a.b.c", true, json!({"list": [1, 2]})),
            ("list[0]", true, json!({"a": {"b": {"c": 1}}, "list": [2]})),
            ("a.b.c.d", false, values.clone()),
            ("list[2]", false, values.clone()),
        ];

        for (path, was_set, expected) in cases {
            let mut values = values.clone();

            assert_eq!(unset(&mut values, path).unwrap(), was_set, "{path}");
            assert_eq!(values, expected, "{path}");
        }
    }
}
