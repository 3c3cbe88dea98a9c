//! Logs on stderr, in klog's text format or as JSON.
//!
//! `info!` is verbosity 0, `debug!` is 4 and `trace!` is 6, unless the event has a field `v`. Libraries speak at 8.
//! Each line shows the fields of the spans around it, such as the controller and object of a reconcile.

#[cfg(test)]
pub(crate) mod capture;
mod fields;
mod format;
mod verbosity;

use anyhow::{Result, bail, ensure};
use format::{Format, LineFormatter};
use tracing::Subscriber;
use tracing_subscriber::{fmt::MakeWriter, prelude::*};
use verbosity::{Filter, Scale};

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

/// Starts logging. The names of the program's own crates begin with `crate_prefix`, and all others are libraries.
pub fn init(options: &Options, crate_prefix: &'static str) -> Result<()> {
    let subscriber = subscriber(options, crate_prefix, std::io::stderr)?;
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

fn subscriber<W>(options: &Options, crate_prefix: &'static str, writer: W) -> Result<impl Subscriber + use<W>>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let format = match options.format.as_str() {
        "text" => Format::Klog,
        "json" => Format::Json,
        other => bail!("--logging-format {other:?} is neither text nor json"),
    };
    ensure!(
        format == Format::Klog || options.vmodule.is_empty(),
        "--vmodule is only supported for the text log format"
    );

    let scale = Scale { crate_prefix };
    let filter = Filter::new(scale, options.verbosity, &options.vmodule)?;

    // There is nowhere left to report a failed write.
    let lines = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .with_writer(writer)
        .fmt_fields(format)
        .event_format(LineFormatter { format, scale });

    Ok(tracing_subscriber::registry().with(lines).with(filter))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::capture::Capture;

    fn log_in_a_reconcile() {
        let _span = tracing::info_span!("reconcile", controller = "shop", object = %"shop/web").entered();

        tracing::warn!(err = "a \"quoted\"\nword", attempts = 3, "Failed");
        tracing::info!(v = 2, "Changed");
        tracing::debug!("Reconciled");
        tracing::error!(target: "hyper", "From a library");
    }

    #[test]
    fn a_text_line_shows_the_fields_of_its_span_first() {
        let log = Capture::start("text", 2);
        log_in_a_reconcile();

        assert!(log.text().starts_with('W'));
        assert_eq!(
            log.without_headers(),
            [
                r#""Failed" controller="shop" object="shop/web" err="a \"quoted\"\nword" attempts=3"#,
                r#""Changed" controller="shop" object="shop/web""#,
            ]
        );
    }

    #[test]
    fn each_verbosity_shows_more() {
        for (verbosity, expected_lines) in [(0, 1), (2, 2), (4, 3), (8, 4)] {
            let log = Capture::start("text", verbosity);
            log_in_a_reconcile();

            assert_eq!(log.text().lines().count(), expected_lines, "-v={verbosity}");
        }
    }

    #[test]
    fn a_json_line_has_the_fields_of_its_span() {
        let log = Capture::start("json", 2);
        log_in_a_reconcile();

        let mut line: Value = serde_json::from_str(log.text().lines().last().unwrap()).unwrap();
        let fields = line.as_object_mut().unwrap();
        assert!(fields.remove("ts").unwrap().is_f64());
        assert!(fields.remove("caller").unwrap().as_str().unwrap().starts_with("logging.rs:"));
        assert_eq!(line, json!({"msg": "Changed", "v": 2, "controller": "shop", "object": "shop/web"}));
    }
}
