//! Wraps prose at words, to the width of the terminal. Text that goes to a pipe or a file is left as it is.

use std::{fmt::Display, os::fd::AsFd};

use textwrap::{Options, WordSeparator, WordSplitter};

/// In a narrower terminal than this, wrapping at words would help nobody.
const NARROWEST: usize = 20;

/// The number of columns of the terminal that a stream writes to, if it writes to one.
pub(super) fn width_of(stream: impl AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(stream).ok()?;
    let columns = usize::from(size.ws_col);

    if columns >= NARROWEST { Some(columns) } else { None }
}

/// Wraps text that is meant for stdout.
pub fn wrap(text: impl Display) -> String {
    wrap_to(&text.to_string(), width_of(std::io::stdout()))
}

pub(super) fn wrap_to(text: &str, width: Option<usize>) -> String {
    let Some(width) = width else { return text.into() };

    let lines: Vec<String> = text.split('\n').map(|line| wrap_line(line, width)).collect();
    lines.join("\n")
}

/// An indented line is an item of a list, so its continuation is indented further, and cannot pass for the next item.
fn wrap_line(line: &str, width: usize) -> String {
    let indent = line.len() - line.trim_start_matches(' ').len();
    let continuation = if indent == 0 { String::new() } else { " ".repeat(indent + 2) };

    // Names, flags and images must stay whole, so that they can be copied.
    let options = Options::new(width)
        .subsequent_indent(&continuation)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(line, options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_words_and_never_inside_a_name() {
        let cases = [
            ("install the cert-manager package", Some(20), "install the\ncert-manager package"),
            ("Rights:\n  get, list on secrets (core)\n", Some(20), "Rights:\n  get, list on\n    secrets (core)\n"),
            ("registry.example.com/team/image:v1", Some(20), "registry.example.com/team/image:v1"),
            ("a line of a pipe is never wrapped", None, "a line of a pipe is never wrapped"),
        ];

        for (text, width, expected) in cases {
            assert_eq!(wrap_to(text, width), expected);
        }
    }
}
