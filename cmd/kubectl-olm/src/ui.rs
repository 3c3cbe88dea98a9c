//! The terminal. Data goes to stdout and all else to stderr, and no control character of a catalog's goes to either.

use std::{
    fmt::Display,
    io::{IsTerminal, Write},
};

use anyhow::{Result, bail};
use olm_api::{Json, Key, installplan::Change, json};
use olm_catalog::document;
use olm_client::Failure;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::{Format, Global};

pub const RED: u8 = 31;
pub const GREEN: u8 = 32;
const YELLOW: u8 = 33;

/// Controls, and the characters that reorder text.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn clean(text: impl Display) -> String {
    text.to_string()
        .replace("\r\n", "\n")
        .chars()
        .map(|c| {
            if c == '\t' {
                ' '
            } else if is_unsafe(c) {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// Text that stays within one line, so that it cannot pass for another.
pub fn line(text: impl Display) -> String {
    clean(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A reader that stops early, such as `head`, is no error.
pub fn raw(bytes: &[u8]) -> Result<()> {
    match std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn say(text: impl Display) -> Result<()> {
    raw(format!("{}\n", clean(text)).as_bytes())
}

pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", clean(text));
}

pub fn labelled(colour: u8, label: &str, text: impl Display) {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let plain = !std::io::stderr().is_terminal() || !variable("NO_COLOR").is_empty() || variable("TERM") == "dumb";
    let label = if plain { label.into() } else { format!("\x1b[1;{colour}m{label}\x1b[0m") };
    let _ = writeln!(std::io::stderr(), "{label}: {}", clean(text));
}

pub fn warn(text: impl Display) {
    labelled(YELLOW, "Warning", text);
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Encoding {
    Json,
    Yaml,
}

/// As JSON or a YAML document. What a terminal would act on is escaped, so it reads back the same.
pub fn encode(value: &impl Serialize, encoding: Encoding) -> Result<String> {
    let escaped = |text: String| {
        text.chars().fold(String::with_capacity(text.len()), |mut out, c| {
            if is_unsafe(c) {
                out += &format!("\\u{:04x}", u32::from(c))
            } else {
                out.push(c)
            }
            out
        })
    };
    let mut json = Vec::new();
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut json,
        serde_json::ser::PrettyFormatter::with_indent(b"    "),
    ))?;
    let yaml = (encoding == Encoding::Yaml).then(|| document::to_yaml(&json::of(value))).transpose()?;
    Ok(match yaml {
        Some(yaml) if !yaml.contains(|c| c != '\t' && is_unsafe(c)) => format!("---\n{yaml}"),
        // JSON is YAML too.
        other => format!("{}{}\n", other.map_or("", |_| "---\n"), escaped(String::from_utf8(json)?)),
    })
}

/// Prints a value if JSON or YAML was asked for, and returns whether it did.
pub fn structured(global: &Global, value: &impl Serialize) -> Result<bool> {
    let Some(format @ (Format::Json | Format::Yaml)) = global.output else { return Ok(false) };
    let encoding = if format == Format::Yaml { Encoding::Yaml } else { Encoding::Json };
    raw(encode(value, encoding)?.trim_start_matches("---\n").as_bytes()).map(|()| true)
}

/// Objects as `kubectl apply` reads them.
pub fn manifests(global: &Global, all: &[Value]) -> Result<()> {
    match global.output {
        Some(Format::Json) => structured(global, &json!({"apiVersion": "v1", "kind": "List", "items": all})).map(drop),
        Some(Format::Name) => {
            all.iter().try_for_each(|it| say(format!("{}/{}", it.text("/kind").to_lowercase(), Key::of(it).name)))
        }
        _ => all.iter().try_for_each(|it| raw(encode(it, Encoding::Yaml)?.as_bytes())),
    }
}

pub fn columns(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut writer = tabwriter::TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        let _ = writeln!(writer, "{}", row.iter().map(line).collect::<Vec<_>>().join("\t"));
    }
    let text = String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default();
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

/// A heading that starts with `+` is shown only in wide output, and the one that starts with `*` has the names.
pub fn table<T: Serialize, const N: usize>(
    global: &Global,
    items: &[T],
    headings: [&str; N],
    cells: impl Fn(&T) -> [String; N],
) -> Result<()> {
    if structured(global, &items)? || items.is_empty() {
        return Ok(());
    }
    let is_shown = |heading: &str| match global.output {
        Some(Format::Name) => heading.starts_with('*'),
        other => other.is_some() || !heading.starts_with('+'),
    };
    let titles =
        (global.output != Some(Format::Name)).then(|| headings.map(|it| it.trim_start_matches(['+', '*']).to_owned()));
    let shown = |row: [String; N]| {
        row.into_iter().zip(headings).filter(|(_, heading)| is_shown(heading)).map(|(cell, _)| cell).collect()
    };
    say(columns(titles.into_iter().chain(items.iter().map(cells)).map(shown)))
}

/// A title, then an indented line for each item. Nothing if there are none.
pub fn section(title: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let lines: String = items.into_iter().map(|it| format!("  {}\n", line(it))).collect();
    if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
}

pub fn changes(all: &[Change]) -> String {
    all.chunk_by(|a, b| a.topic == b.topic)
        .map(|own| section(&line(&own[0].topic), own.iter().map(|it| &it.text)))
        .collect()
}

/// The answer to a question, or `None` where nobody is there to ask.
pub async fn ask(question: &str) -> Result<Option<String>> {
    if !std::io::stdin().is_terminal() {
        return Ok(None);
    }
    write!(std::io::stderr(), "{} ", clean(question))?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    Ok(Some(answer.unwrap_or_default().trim().to_lowercase()))
}

pub async fn agrees(question: &str) -> Result<Option<bool>> {
    Ok(ask(&format!("{question} [y/N]")).await?.map(|it| it == "y" || it == "yes"))
}

pub async fn confirm(global: &Global, question: &str) -> Result<()> {
    match if global.yes { Some(true) } else { agrees(question).await? } {
        Some(true) => Ok(()),
        Some(false) => bail!(Failure::Undecided("declined".into())),
        None => bail!(Failure::Undecided("there is no terminal to ask on; give --yes to go ahead".into())),
    }
}

static STATE: std::sync::Mutex<String> = std::sync::Mutex::new(String::new());

/// Sets what an interruption from now on leaves behind.
pub fn leaves(state: impl Into<String>) {
    if let Ok(mut it) = STATE.lock() {
        *it = state.into();
    }
}

pub fn state() -> String {
    STATE.lock().map(|it| it.clone()).ok().filter(|it| !it.is_empty()).unwrap_or("Nothing was changed.".into())
}

/// An error, followed by what it leaves behind. Its exit code is kept.
pub fn with_state(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}\n{}", state());
    if matches!(error.downcast_ref(), Some(Failure::NotReady(_))) {
        Failure::NotReady(text).into()
    } else {
        anyhow::anyhow!(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_never_printed_and_survive_as_data() {
        let text = "a\x1b[2J\u{9b}1m\u{202e}\x7f\rb\n";
        assert!(!columns([vec![text.into(), "c".into()]]).contains(|c: char| is_unsafe(c) || c == '\n'));
        for encoding in [Encoding::Json, Encoding::Yaml] {
            let encoded = encode(&json!({"text": text}), encoding).unwrap();
            assert!(!encoded.contains(is_unsafe), "{encoded:?}");
            assert_eq!(document::all("", encoded.as_bytes()).unwrap(), [json!({"text": text})]);
        }
    }
}
