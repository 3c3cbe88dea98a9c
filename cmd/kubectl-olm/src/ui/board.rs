//! Lines that are drawn again in place, for progress on a terminal.

use std::io::Write;

use textwrap::core::display_width;

use super::{Colour, is_capable_terminal, line, paint, wrapping::width_of};

/// One line: a coloured mark, and text.
pub struct Row {
    pub mark: char,
    pub colour: Colour,
    pub text: String,
}

#[derive(Default)]
pub struct Board {
    /// How many lines above the cursor are the board's.
    drawn: usize,
}

impl Board {
    /// `None` unless stderr is a terminal that can move its cursor.
    pub fn open() -> Option<Self> {
        let stderr = std::io::stderr();

        (is_capable_terminal(&stderr) && width_of(&stderr).is_some()).then(Self::default)
    }

    pub fn draw(&mut self, rows: &[Row]) {
        let width = width_of(std::io::stderr()).unwrap_or(usize::MAX);

        // If writing to stderr fails, there is nowhere left to say so.
        let _ = std::io::stderr().write_all(self.frame(rows, width).as_bytes());
    }

    /// Leaves the lines where they are, so that something else can be written below them.
    pub fn release(&mut self) {
        self.drawn = 0;
    }

    fn frame(&mut self, rows: &[Row], width: usize) -> String {
        let mut frame = if self.drawn > 0 { format!("\x1b[{}A", self.drawn) } else { String::new() };

        // A line that wrapped would throw the count off, so each is cut to leave the last column free.
        for Row { mark, colour, text } in rows {
            let mark = paint(*colour, mark, std::io::stderr());
            frame += &format!("\r{mark} {}\x1b[K\n", cut(text, width - 3));
        }
        if rows.len() < self.drawn {
            frame += "\x1b[J";
        }

        self.drawn = rows.len();
        frame
    }
}

/// The text on one line of at most this many columns. Runs of spaces stay, since they align columns.
fn cut(text: &str, width: usize) -> String {
    let mut text: String = text.split(' ').map(line).collect::<Vec<_>>().join(" ");
    if display_width(&text) <= width {
        return text;
    }

    text = text.chars().take(width).collect();
    while display_width(&text) >= width {
        text.pop();
    }
    text + "…"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(text: &str) -> Row {
        Row { mark: '*', colour: Colour::Green, text: text.into() }
    }

    #[test]
    fn a_frame_overwrites_the_one_before_and_never_wraps() {
        let mut board = Board::default();

        let first = board.frame(&[row("a   short"), row("a line that is\nfar too long")], 20);
        assert!(!first.contains("\x1b[2A"), "{first:?}");
        assert!(first.contains(" a   short\x1b[K\n"), "{first:?}");
        assert!(first.ends_with(" a line that is f…\x1b[K\n"), "{first:?}");

        let second = board.frame(&[row("one")], 20);
        assert!(second.starts_with("\x1b[2A") && second.ends_with("\x1b[J"), "{second:?}");

        board.release();
        assert!(board.frame(&[row("one")], 20).starts_with('\r'));
    }
}
