//! Shows how each operator of an install is doing: on one live line, or without a terminal on a line for each change.

use std::{collections::BTreeMap, time::Duration};

use olm_api::{Key, field};
use olm_client::{
    installed::{Installed, Status, Tone},
    progress::Rollout,
};

use crate::ui::{self, Board, Colour, Row};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// How long each step of the spinner is shown.
pub(super) const FRAME: Duration = Duration::from_millis(100);

pub(super) struct Lines {
    board: Option<Board>,
    /// What was last shown of each operator.
    shown: BTreeMap<Key, Shown>,
}

#[derive(PartialEq)]
struct Shown {
    status: Status,
    cause: Option<String>,
    /// The time at which it came to this status.
    since: Duration,
}

impl Lines {
    pub fn new() -> Self {
        Self { board: Board::open(), shown: BTreeMap::new() }
    }

    pub fn show(&mut self, rollout: &Rollout, elapsed: Duration) {
        let mut cells = Vec::new();
        let mut changed = Vec::new();

        for install in rollout.members() {
            let (since, is_news) = self.note(install, elapsed);

            // The clock of an operator stops when it is ready.
            let time = if install.status.tone() == Tone::Good { since } else { elapsed };
            let detail = install.cause.as_ref().or(install.activity.as_ref().filter(|_| self.board.is_some()));

            cells.push(vec![
                format!("{} {}", install.package, field::text(&install.version)),
                install.status.to_string(),
                clock(time),
                detail.cloned().unwrap_or_default(),
            ]);
            changed.push(is_news);
        }

        let table = ui::columns(cells);
        let Some(board) = &mut self.board else {
            for (line, _) in table.lines().zip(changed).filter(|(_, is_news)| *is_news) {
                ui::note(format!("  {line}"));
            }
            return;
        };

        let rows = rollout.members().zip(table.lines()).map(|(install, text)| row(install.status, text, elapsed));
        board.draw(&rows.collect::<Vec<_>>());
    }

    /// Makes room for a question below the lines.
    pub fn release(&mut self) {
        if let Some(board) = &mut self.board {
            board.release();
        }
    }

    /// Returns since when an operator has had its status, and whether that or its cause is new.
    fn note(&mut self, install: &Installed, elapsed: Duration) -> (Duration, bool) {
        // An extension has its name before it has a namespace.
        let identity = if install.extension.is_some() { Key::cluster(&install.name) } else { install.key() };

        let before = self.shown.get(&identity);
        let since = before.filter(|before| before.status == install.status).map_or(elapsed, |before| before.since);
        let now = Shown { status: install.status, cause: install.cause.clone(), since };
        let is_news = before != Some(&now);

        self.shown.insert(identity, now);
        (since, is_news)
    }
}

fn row(status: Status, text: &str, elapsed: Duration) -> Row {
    let step = elapsed.as_millis() / FRAME.as_millis() % SPINNER.len() as u128;

    let (mark, colour) = match status.tone() {
        Tone::Good => ('✓', Colour::Green),
        Tone::Busy => (SPINNER[step as usize], Colour::Cyan),
        Tone::Attention => ('•', Colour::Yellow),
        Tone::Bad => ('✗', Colour::Red),
    };
    Row { mark, colour, text: text.into() }
}

/// Such as `7s` or `2m05s`.
fn clock(time: Duration) -> String {
    let seconds = time.as_secs();

    if seconds < 60 { format!("{seconds}s") } else { format!("{}m{:02}s", seconds / 60, seconds % 60) }
}
