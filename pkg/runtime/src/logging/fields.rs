//! Reads the fields of an event or a span.

use std::fmt;

use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing_subscriber::field::RecordFields;

#[derive(Default)]
pub(super) struct Fields {
    pub message: String,
    /// The field `v`.
    pub verbosity: Option<u64>,
    /// All other fields, in order. Each is a string or a number.
    pub pairs: Vec<(&'static str, Value)>,
}

impl Fields {
    pub fn of(source: impl RecordFields) -> Self {
        let mut fields = Self::default();
        source.record(&mut fields);
        fields
    }
}

impl Visit for Fields {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_u64(field, value.unsigned_abs());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            "v" => self.verbosity = Some(value),
            name => self.pairs.push((name, value.into())),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.pairs.push((name, value.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// The field `v` alone. Most events are not written, so their other fields are not worth formatting.
pub(super) fn stated_verbosity(source: impl RecordFields) -> Option<u64> {
    let mut verbosity = StatedVerbosity(None);
    source.record(&mut verbosity);
    verbosity.0
}

struct StatedVerbosity(Option<u64>);

impl Visit for StatedVerbosity {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_u64(field, value.unsigned_abs());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        if field.name() == "v" {
            self.0 = Some(value);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}
