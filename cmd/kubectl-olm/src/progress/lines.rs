//! Shows how each operator of an install is doing: on one live line, or without a terminal on a line for each change.

use std::time::Duration;

use olm_api::field;
use olm_client::{
    installed::{Status, Tone},
    progress::Rollout,
};

use crate::ui::{self, Board, Colour, Row};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// How long each step of the spinner is shown.
pub(super) const FRAME: Duration = Duration::from_millis(100);

pub(super) struct Lines {
    board: Option<Board>,
    operators: Vec<Line>,
}

/// What is shown of one operator.
struct Line {
    package: String,
    version: String,
    status: Status,
    /// The time at which it came to this status.
    since: Duration,
    cause: Option<String>,
    activity: Option<String>,
}

impl Line {
    fn cells(&self, elapsed: Duration, detail: Option<&String>) -> Vec<String> {
        // The clock of an operator stops when it is ready.
        let time = if self.status.tone() == Tone::Good { self.since } else { elapsed };

        vec![
            format!("{} {}", self.package, self.version),
            self.status.to_string(),
            clock(time),
            detail.cloned().unwrap_or_default(),
        ]
    }
}

impl Lines {
    pub fn new() -> Self {
        Self { board: Board::open(), operators: Vec::new() }
    }

    pub fn update(&mut self, rollout: &Rollout, elapsed: Duration) {
        let earlier = std::mem::take(&mut self.operators);

        for install in rollout.members() {
            let unchanged =
                earlier.iter().find(|line| line.package == install.package && line.status == install.status);
            let line = Line {
                package: install.package.clone(),
                version: field::text(&install.version).into(),
                status: install.status,
                since: unchanged.map_or(elapsed, |line| line.since),
                cause: install.cause.clone(),
                activity: install.activity.clone(),
            };

            if self.board.is_none() && unchanged.is_none_or(|before| before.cause != line.cause) {
                ui::note(format!("  {}", ui::columns([line.cells(elapsed, line.cause.as_ref())])));
            }
            self.operators.push(line);
        }
        self.redraw(elapsed);
    }

    pub fn redraw(&mut self, elapsed: Duration) {
        let Some(board) = &mut self.board else { return };

        let cells =
            self.operators.iter().map(|line| line.cells(elapsed, line.cause.as_ref().or(line.activity.as_ref())));
        let table = ui::columns(cells);

        let rows = self.operators.iter().zip(table.lines()).map(|(line, text)| row(line.status, text, elapsed));
        board.draw(&rows.collect::<Vec<_>>());
    }

    /// Makes room for a question below the lines. They start afresh after it.
    pub fn release(&mut self) {
        if let Some(board) = &mut self.board {
            board.release();
            self.operators.clear();
        }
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
