//! Logs on stderr, in klog's text format or as JSON.
//!
//! `info!` is verbosity 0, `debug!` is 4 and `trace!` is 6, unless the event has a field `v`. Libraries speak at 8.

use std::{fmt, io::Write, path::Path};

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use olm_objects::json::scalar_text;
use serde_json::{Value, json};
use tracing::{Event, Level, Metadata, Subscriber, field::Field};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

use crate::GoDuration;

crate::options! {
    struct Options("logging", "Logs") {
        /// Verbosity: 2 shows each change of state, 4 each reconcile, 6 each request.
        "v" verbosity: u16 = 0,
        /// Verbosity by source file, as pattern=N. A pattern is a file name without .rs, and may hold one *. Text only.
        "vmodule" vmodule: Vec<String> = Vec::new(),
        /// text or json.
        "logging-format" format: String = "text".into(),
        /// The longest time that a line may wait. Lines are written at once, which meets any value.
        "log-flush-frequency" flush_frequency: GoDuration = GoDuration::secs(5),
    }
}

struct Logger {
    json: bool,
    verbosity: u64,
    modules: Vec<(String, u64)>,
}

pub fn init(options: &Options) -> Result<()> {
    let json = match options.format.as_str() {
        "text" => false,
        "json" => true,
        other => bail!("--logging-format {other:?} is neither text nor json"),
    };
    ensure!(!json || options.vmodule.is_empty(), "--vmodule is only supported for the text log format");
    let module = |entry: &String| {
        let parsed = entry.split_once('=').and_then(|(pattern, level)| Some((pattern.to_owned(), level.parse().ok()?)));
        parsed.with_context(|| format!("--vmodule entry {entry:?} is not pattern=N"))
    };
    let modules = options.vmodule.iter().map(module).collect::<Result<_>>()?;
    let logger = Logger { json, verbosity: options.verbosity.into(), modules };
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(logger))?)
}

fn file<'a>(metadata: &Metadata<'a>) -> &'a str {
    metadata.file().and_then(|path| Path::new(path).file_name()?.to_str()).unwrap_or("?")
}

fn level_of(metadata: &Metadata) -> u64 {
    match *metadata.level() {
        _ if !metadata.target().starts_with("olm") => 8,
        Level::TRACE => 6,
        Level::DEBUG => 4,
        _ => 0,
    }
}

impl Logger {
    fn limit(&self, metadata: &Metadata) -> u64 {
        let stem = file(metadata).trim_end_matches(".rs");
        let matches = |pattern: &str| match pattern.split_once('*') {
            Some((head, tail)) => stem.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
            None => pattern == stem,
        };
        self.modules.iter().find(|(pattern, _)| matches(pattern)).map_or(0, |(_, level)| *level).max(self.verbosity)
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    verbosity: Option<u64>,
    pairs: Vec<(&'static str, Value)>,
}

impl tracing::field::Visit for Fields {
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

impl<S: Subscriber> Layer<S> for Logger {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.is_event() && level_of(metadata) <= self.limit(metadata)
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (metadata, now, mut fields) = (event.metadata(), Timestamp::now(), Fields::default());
        event.record(&mut fields);
        let verbosity = fields.verbosity.unwrap_or(level_of(metadata));
        if verbosity > self.limit(metadata) {
            return;
        }
        let caller = format!("{}:{}", file(metadata), metadata.line().unwrap_or(0));
        let line = if self.json {
            let mut entry = json!({"ts": now.as_microsecond() as f64 / 1e3, "caller": caller, "msg": fields.message});
            fields.pairs.extend((*metadata.level() != Level::ERROR).then(|| ("v", verbosity.into())));
            fields.pairs.into_iter().for_each(|(key, value)| entry[key] = value);
            format!("{entry}\n")
        } else {
            let severity = match *metadata.level() {
                Level::ERROR => 'E',
                Level::WARN => 'W',
                _ => 'I',
            };
            let show =
                |value: &Value| if value.is_string() { format!("{:?}", scalar_text(value)) } else { value.to_string() };
            let pairs: String = fields.pairs.iter().map(|(key, value)| format!(" {key}={}", show(value))).collect();
            let time = now.strftime("%m%d %H:%M:%S%.6f");
            format!("{severity}{time} {:7} {caller}] {:?}{pairs}\n", std::process::id(), fields.message)
        };
        // There is nowhere left to report a failed write.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
