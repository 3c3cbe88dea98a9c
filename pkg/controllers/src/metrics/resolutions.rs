//! The summary of how long resolutions take. The metrics crate has no summaries, so this writes the text itself.

use std::{collections::VecDeque, time::Duration};

use olm_runtime::metrics::Scrape;
use parking_lot::Mutex;

const NAME: &str = "olm_resolution_duration_seconds";
const QUANTILES: [f64; 3] = [0.9, 0.95, 0.99];
/// The quantiles are of this many of the latest resolutions.
const WINDOW: usize = 500;

static FAILED: Mutex<Summary> = Mutex::new(Summary::new());
static SUCCEEDED: Mutex<Summary> = Mutex::new(Summary::new());

#[derive(Clone, Copy)]
pub enum Resolution {
    /// At least one Subscription was set aside.
    Failed,
    Succeeded,
}

/// Notes how long the resolution of a namespace took.
pub fn resolved(outcome: Resolution, elapsed: Duration) {
    let summary = match outcome {
        Resolution::Failed => &FAILED,
        Resolution::Succeeded => &SUCCEEDED,
    };
    summary.lock().observe(elapsed.as_secs_f64());
}

pub(super) fn report(scrape: &mut Scrape) {
    scrape.line(format!("# HELP {NAME} Time to resolve a namespace"));
    scrape.line(format!("# TYPE {NAME} summary"));

    for (outcome, summary) in [("failed", &FAILED), ("succeeded", &SUCCEEDED)] {
        for line in summary.lock().lines(outcome) {
            scrape.line(line);
        }
    }
}

struct Summary {
    /// In seconds, with the latest first.
    recent: VecDeque<f64>,
    sum: f64,
    count: u64,
}

impl Summary {
    const fn new() -> Self {
        Self { recent: VecDeque::new(), sum: 0.0, count: 0 }
    }

    fn observe(&mut self, seconds: f64) {
        self.recent.push_front(seconds);
        self.recent.truncate(WINDOW);
        self.sum += seconds;
        self.count += 1;
    }

    /// The series, in Prometheus's text format.
    fn lines(&self, outcome: &str) -> Vec<String> {
        let mut sorted = Vec::from(self.recent.clone());
        sorted.sort_by(f64::total_cmp);

        let mut lines = Vec::new();
        for quantile in QUANTILES {
            let rank = (sorted.len() as f64 * quantile) as usize;
            let value = sorted.get(rank).unwrap_or(&f64::NAN);
            lines.push(format!(r#"{NAME}{{outcome="{outcome}",quantile="{quantile}"}} {value}"#));
        }

        lines.push(format!(r#"{NAME}_sum{{outcome="{outcome}"}} {}"#, self.sum));
        lines.push(format!(r#"{NAME}_count{{outcome="{outcome}"}} {}"#, self.count));
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quantiles_are_of_the_latest_resolutions_and_the_totals_of_all() {
        let mut summary = Summary::new();
        for seconds in (1..=600).rev() {
            summary.observe(f64::from(seconds));
        }

        assert_eq!(
            summary.lines("failed"),
            [
                r#"olm_resolution_duration_seconds{outcome="failed",quantile="0.9"} 451"#,
                r#"olm_resolution_duration_seconds{outcome="failed",quantile="0.95"} 476"#,
                r#"olm_resolution_duration_seconds{outcome="failed",quantile="0.99"} 496"#,
                r#"olm_resolution_duration_seconds_sum{outcome="failed"} 180300"#,
                r#"olm_resolution_duration_seconds_count{outcome="failed"} 600"#,
            ]
        );
    }
}
