//! The two forms of a log line, which are those of Kubernetes' own components.
//!
//! ```text
//! I0102 15:04:05.000000       1 write.rs:42] "Created" controller="shop-controller" kind="Pod"
//! {"caller":"write.rs:42","controller":"shop-controller","kind":"Pod","msg":"Created","ts":1.0e12,"v":2}
//! ```

use std::fmt;

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    field::RecordFields,
    fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields, format::Writer},
    registry::LookupSpan,
};

use super::{
    fields::Fields,
    verbosity::{Scale, file_name},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Klog,
    Json,
}

/// Writes the fields of a span, once, when the span is made.
impl<'writer> FormatFields<'writer> for Format {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'writer>, fields: R) -> fmt::Result {
        let fields = Fields::of(fields);

        match self {
            Self::Klog => write_klog_pairs(&mut writer, &fields),
            Self::Json => write!(writer, "{}", Value::from_iter(fields.pairs)),
        }
    }
}

pub(super) struct LineFormatter {
    pub format: Format,
    pub scale: Scale,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, Format> for LineFormatter {
    fn format_event(&self, context: &FmtContext<'_, S, Format>, mut writer: Writer<'_>, event: &Event) -> fmt::Result {
        let metadata = event.metadata();
        let fields = Fields::of(event);
        let line = Line {
            time: Timestamp::now(),
            level: *metadata.level(),
            verbosity: fields.verbosity.unwrap_or(self.scale.verbosity(metadata)),
            caller: format!("{}:{}", file_name(metadata), metadata.line().unwrap_or(0)),
            spans: span_fields(context),
            fields,
        };

        match self.format {
            Format::Klog => line.write_klog(&mut writer),
            Format::Json => line.write_json(&mut writer),
        }
    }
}

/// The formatted fields of each span around an event, the outermost first.
fn span_fields<S: Subscriber + for<'a> LookupSpan<'a>>(context: &FmtContext<'_, S, Format>) -> Vec<String> {
    let Some(scope) = context.event_scope() else {
        return Vec::new();
    };

    scope.from_root().filter_map(|span| Some(span.extensions().get::<FormattedFields<Format>>()?.to_string())).collect()
}

struct Line {
    time: Timestamp,
    level: Level,
    verbosity: u64,
    caller: String,
    spans: Vec<String>,
    fields: Fields,
}

impl Line {
    fn write_klog(&self, writer: &mut Writer) -> fmt::Result {
        let severity = match self.level {
            Level::ERROR => 'E',
            Level::WARN => 'W',
            _ => 'I',
        };
        let time = self.time.strftime("%m%d %H:%M:%S%.6f");

        write!(writer, "{severity}{time} {:7} {}] ", std::process::id(), self.caller)?;
        write!(writer, "{:?}{}", self.fields.message, self.spans.concat())?;
        write_klog_pairs(writer, &self.fields)?;
        writeln!(writer)
    }

    fn write_json(self, writer: &mut Writer) -> fmt::Result {
        let mut entry = Map::new();
        entry.insert("ts".into(), (self.time.as_microsecond() as f64 / 1e3).into());
        entry.insert("caller".into(), self.caller.into());
        entry.insert("msg".into(), self.fields.message.into());

        for span in &self.spans {
            entry.extend(serde_json::from_str::<Map<String, Value>>(span).unwrap_or_default());
        }
        for (key, value) in self.fields.pairs {
            entry.insert(key.into(), value);
        }

        // An error is known by having no verbosity.
        if self.level != Level::ERROR {
            entry.insert("v".into(), self.verbosity.into());
        }

        writeln!(writer, "{}", Value::Object(entry))
    }
}

fn write_klog_pairs(writer: &mut Writer, fields: &Fields) -> fmt::Result {
    for (key, value) in &fields.pairs {
        match value {
            Value::String(text) => write!(writer, " {key}={text:?}")?,
            number => write!(writer, " {key}={number}")?,
        }
    }

    Ok(())
}
