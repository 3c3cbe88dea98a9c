//! The terminal. Data goes to stdout and all else to stderr, and no control character of a catalog's goes to either.
//!
//! `layout` arranges text, `encoding` writes JSON and YAML, `wrapping` fits prose to the terminal, `questions`
//! asks, `proposal` shows a change before it is made, `board` keeps live lines, and `interruption` remembers what a
//! command would leave behind if it stopped now.

mod board;
mod encoding;
mod interruption;
mod layout;
mod proposal;
mod questions;
mod wrapping;

use std::{
    fmt::Display,
    io::{ErrorKind, IsTerminal, Write},
};

use anyhow::Result;
pub use board::{Board, Row};
pub use encoding::{Encoding, encode, manifests, structured};
pub use interruption::{leaves, state, with_state};
pub use layout::{Column, columns, creations, section, table};
pub use olm_client::words::{count, list};
pub use proposal::{Data, Decision, DryRun, Proposal, is_wide, propose, wants_data};
pub use questions::{agrees, ask, confirm};
pub use wrapping::wrap;

/// The ANSI codes of the colours.
#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

/// Begins an item of a list that deserves a second look. A terminal shows it in colour.
pub const MARK: char = '!';

/// Whether a terminal would act on a character: it is a control, or it reorders text.
fn is_unsafe(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (character.is_control() && character != '\n')
}

fn clean(text: impl Display) -> String {
    text.to_string().replace("\r\n", "\n").replace('\t', " ").replace(is_unsafe, "\u{fffd}")
}

/// Text that stays within one line, so that it cannot pass for another.
pub fn line(text: impl Display) -> String {
    clean(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Writes bytes to stdout as they are. A reader that stops early, such as `head`, is no error.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout();

    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes a line to stdout.
pub fn say(text: impl Display) -> Result<()> {
    raw(format!("{}\n", clean(text)).as_bytes())
}

/// Writes sentences to stdout, wrapped to its terminal.
pub fn prose(text: impl Display) -> Result<()> {
    let text = wrap(paint_marked(&clean(text), std::io::stdout()));

    raw(format!("{text}\n").as_bytes())
}

/// Writes sentences to stderr, wrapped to its terminal.
pub fn note(text: impl Display) {
    write_wrapped(&paint_marked(&clean(text), std::io::stderr()));
}

/// If writing to stderr fails, there is nowhere left to say so.
fn write_wrapped(text: &str) {
    let width = wrapping::width_of(std::io::stderr());
    let _ = writeln!(std::io::stderr(), "{}", wrapping::wrap_to(text, width));
}

pub fn done(text: impl Display) {
    labelled(Colour::Green, "Done", text);
}

pub fn warn(text: impl Display) {
    labelled(Colour::Yellow, "Warning", text);
}

pub fn error(text: impl Display) {
    labelled(Colour::Red, "Error", text);
}

fn labelled(colour: Colour, label: &str, text: impl Display) {
    write_wrapped(&format!("{}: {}", paint(colour, label, std::io::stderr()), clean(text)));
}

/// Colours text, if the stream that it is for shows colours.
fn paint(colour: Colour, text: impl Display, stream: impl IsTerminal) -> String {
    let wants_colour = is_capable_terminal(&stream) && std::env::var("NO_COLOR").unwrap_or_default().is_empty();

    if wants_colour { format!("\x1b[1;{}m{text}\x1b[0m", colour as u8) } else { text.to_string() }
}

fn paint_marked(text: &str, stream: impl IsTerminal) -> String {
    let painted = paint(Colour::Yellow, MARK, stream);

    text.replace(&format!("\n  {MARK} "), &format!("\n  {painted} "))
}

fn is_capable_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var("TERM").unwrap_or_default() != "dumb"
}

#[cfg(test)]
mod tests {
    use olm_catalog::document;
    use serde_json::json;

    use super::*;

    #[test]
    fn controls_are_never_printed_and_survive_as_data() {
        let text = "a\x1b[2J\u{9b}1m\u{202e}\x7f\rb\n";

        let row = columns([vec![text.into(), "c".into()]]);
        assert!(!row.contains(is_unsafe) && !row.contains('\n'), "{row:?}");

        for encoding in [Encoding::Json, Encoding::Yaml] {
            let encoded = encode(&json!({"text": text}), encoding).unwrap();

            assert!(!encoded.contains(is_unsafe), "{encoded:?}");
            assert_eq!(document::all("", encoded.as_bytes()).unwrap(), [json!({"text": text})]);
        }
    }
}
