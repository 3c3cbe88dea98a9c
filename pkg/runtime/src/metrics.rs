//! Prometheus metrics.
//!
//! A [`Series`] is a static that registers itself on first use. Gauges that mirror objects are made anew at each
//! scrape instead ([`on_scrape`]), so that they cannot outlive those objects.

mod standard;

use std::{
    sync::{LazyLock, OnceLock, atomic::AtomicU64},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{counter, family::Family, gauge, histogram},
    registry::{Metric, Registry},
};
pub(crate) use standard::*;

type Labels = Vec<(&'static str, String)>;
type FloatGauge = gauge::Gauge<f64, AtomicU64>;
type Collector = Box<dyn Fn(&mut Scrape) + Send>;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
static COLLECTORS: Mutex<Vec<Collector>> = Mutex::new(Vec::new());

/// A metric with labels. Its methods take the labels' values in the order of their names.
pub struct Series<M> {
    name: &'static str,
    help: &'static str,
    label_names: &'static [&'static str],
    family: OnceLock<Family<Labels, M>>,
}

/// Its name gains the suffix `_total`.
pub type Counter = Series<counter::Counter>;
pub type Gauge = Series<FloatGauge>;
pub type Histogram = Series<histogram::Histogram>;

impl<M: Clone> Series<M>
where
    Family<Labels, M>: Metric,
{
    pub const fn new(name: &'static str, help: &'static str, label_names: &'static [&'static str]) -> Self {
        Self { name, help, label_names, family: OnceLock::new() }
    }

    fn metric(&self, label_values: &[&str], new_metric: fn() -> M) -> M {
        let family = self.family.get_or_init(|| {
            let family = Family::new_with_constructor(new_metric);
            REGISTRY.lock().register(self.name, self.help, family.clone());
            family
        });

        family.get_or_create(&labels(self.label_names, label_values)).clone()
    }

    pub fn remove(&self, label_values: &[&str]) {
        if let Some(family) = self.family.get() {
            family.remove(&labels(self.label_names, label_values));
        }
    }
}

impl Counter {
    pub fn add(&self, label_values: &[&str], count: u64) {
        self.metric(label_values, Default::default).inc_by(count);
    }
}

impl Gauge {
    pub fn set(&self, label_values: &[&str], value: f64) {
        self.metric(label_values, Default::default).set(value);
    }

    pub fn add(&self, label_values: &[&str], value: f64) {
        self.metric(label_values, Default::default).inc_by(value);
    }
}

impl Histogram {
    /// The buckets reach from a millisecond to about three minutes.
    pub fn observe(&self, label_values: &[&str], elapsed: Duration) {
        let new_histogram = || histogram::Histogram::new(histogram::exponential_buckets(0.001, 3.0, 12));
        self.metric(label_values, new_histogram).observe(elapsed.as_secs_f64());
    }
}

fn labels(names: &[&'static str], values: &[&str]) -> Labels {
    names.iter().zip(values).map(|(name, value)| (*name, escape(value))).collect()
}

/// The encoder writes a label's value as it is.
fn escape(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

/// What collectors add to one scrape.
#[derive(Default)]
pub struct Scrape {
    gauges: Registry,
    raw_text: String,
}

impl Scrape {
    /// Adds text in the exposition format, for a type of metric that the library lacks.
    pub fn line(&mut self, text: String) {
        self.raw_text.push_str(&text);
        self.raw_text.push('\n');
    }

    /// Registers a gauge, and returns the function that sets its series.
    pub fn gauge(
        &mut self,
        name: &str,
        help: &str,
        label_names: &'static [&'static str],
    ) -> impl Fn(&[&str], f64) + use<> {
        let family = Family::<Labels, FloatGauge>::default();
        self.gauges.register(name, help, family.clone());

        move |label_values, value| {
            family.get_or_create(&labels(label_names, label_values)).set(value);
        }
    }
}

/// Calls `collector` at the start of every scrape.
pub fn on_scrape(collector: impl Fn(&mut Scrape) + Send + 'static) {
    COLLECTORS.lock().push(Box::new(collector));
}

/// Every metric, in the text exposition format.
pub fn render() -> Result<String, std::fmt::Error> {
    let mut scrape = Scrape::default();
    for collector in COLLECTORS.lock().iter() {
        collector(&mut scrape);
    }

    let mut text = String::new();
    encode(&mut text, &REGISTRY.lock())?;
    encode(&mut text, &scrape.gauges)?;
    text.push_str(&scrape.raw_text);

    Ok(text)
}
