//! Shows how far a run has come: as a bar on a terminal, and otherwise as a line now and then.

use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use olm_mirror::transfer::{Progress, Snapshot};

use crate::ui;

const FRAME: Duration = Duration::from_millis(200);
const TIME_BETWEEN_LINES: Duration = Duration::from_secs(10);
const PREPARING: &str = "{spinner} {wide_msg}";
const COPYING: &str = "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left, {msg}";

pub async fn show_during<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    // The bar hides itself unless stderr is a terminal.
    let bar = ProgressBar::no_length();
    let mut frames = tokio::time::interval(FRAME);
    let mut last_line = Instant::now();

    tokio::pin!(work);
    loop {
        tokio::select! {
            outcome = &mut work => {
                bar.finish_and_clear();
                return outcome;
            }
            _ = frames.tick() => {}
        }

        if !bar.is_hidden() {
            draw(&bar, &progress.snapshot());
        } else if last_line.elapsed() >= TIME_BETWEEN_LINES {
            ui::note(sentence(&progress.snapshot()));
            last_line = Instant::now();
        }
    }
}

fn draw(bar: &ProgressBar, snapshot: &Snapshot) {
    let is_copying = snapshot.moved_bytes > 0;
    if let Ok(style) = ProgressStyle::with_template(if is_copying { COPYING } else { PREPARING }) {
        bar.set_style(style);
    }

    if is_copying {
        let is_first_frame = bar.length().is_none();
        bar.set_length(snapshot.total_bytes);
        bar.set_position(snapshot.moved_bytes);

        // What an interrupted run left behind says nothing of the speed.
        if is_first_frame {
            bar.reset_eta();
        }
        bar.set_message(format!("{} of {} images", snapshot.done_images, snapshot.total_images));
    } else {
        bar.set_message(sentence(snapshot));
    }
}

fn sentence(snapshot: &Snapshot) -> String {
    let Snapshot { checked_bytes, moved_bytes, total_bytes, read_images, done_images, total_images } = *snapshot;

    if moved_bytes > 0 {
        let (moved, total) = (HumanBytes(moved_bytes), HumanBytes(total_bytes));
        format!("Copied {moved} of {total}, and {done_images} of {total_images} images")
    } else if checked_bytes > 0 {
        format!("Checked {} of the folder", HumanBytes(checked_bytes))
    } else if total_images > 0 {
        format!("Looked up {read_images} of {total_images} images")
    } else {
        "Reading catalogs, bundles and charts".into()
    }
}
