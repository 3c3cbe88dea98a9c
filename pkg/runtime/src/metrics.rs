//! Prometheus metrics. Series are statics, registered on first use; those that mirror objects are made at each scrape.

use std::sync::{LazyLock, OnceLock, atomic::AtomicU64};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{counter, family::Family, gauge, histogram},
    registry::{Metric, Registry},
};

type Labels = Vec<(&'static str, String)>;
type FloatGauge = gauge::Gauge<f64, AtomicU64>;
type Collector = Box<dyn Fn(&mut Scrape) + Send>;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
static COLLECTORS: Mutex<Vec<Collector>> = Mutex::new(Vec::new());

pub struct Series<M> {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
    family: OnceLock<Family<Labels, M>>,
}

/// Its name gains the suffix `_total`.
pub type Counter = Series<counter::Counter>;
pub type Gauge = Series<FloatGauge>;
pub type Histogram = Series<histogram::Histogram>;

fn label_set(names: &[&'static str], values: &[&str]) -> Labels {
    let escape = |value: &&str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    names.iter().copied().zip(values.iter().map(escape)).collect()
}

impl<M: Clone> Series<M>
where
    Family<Labels, M>: Metric,
{
    pub const fn new(name: &'static str, help: &'static str, labels: &'static [&'static str]) -> Self {
        Self { name, help, labels, family: OnceLock::new() }
    }

    fn with(&self, values: &[&str], new: fn() -> M) -> M {
        let family = self.family.get_or_init(|| {
            let family = Family::new_with_constructor(new);
            REGISTRY.lock().register(self.name, self.help, family.clone());
            family
        });
        family.get_or_create(&label_set(self.labels, values)).clone()
    }

    pub fn remove(&self, values: &[&str]) {
        self.family.get().map(|family| family.remove(&label_set(self.labels, values)));
    }
}

impl Counter {
    pub fn add(&self, values: &[&str], count: u64) {
        self.with(values, Default::default).inc_by(count);
    }
}

impl Gauge {
    pub fn set(&self, values: &[&str], value: f64) {
        self.with(values, Default::default).set(value);
    }

    pub fn add(&self, values: &[&str], value: f64) {
        self.with(values, Default::default).inc_by(value);
    }
}

impl Histogram {
    pub fn observe(&self, values: &[&str], elapsed: std::time::Duration) {
        let new = || histogram::Histogram::new(histogram::exponential_buckets(0.001, 3.0, 12));
        self.with(values, new).observe(elapsed.as_secs_f64());
    }
}

/// The gauges of one scrape.
#[derive(Default)]
pub struct Scrape(Registry, String);

impl Scrape {
    /// Adds text in the exposition format.
    pub fn line(&mut self, text: String) {
        self.1 += &(text + "\n");
    }

    /// Registers a gauge, and returns the function that sets its series.
    pub fn gauge(&mut self, name: &str, help: &str, labels: &'static [&'static str]) -> impl Fn(&[&str], f64) + use<> {
        let family = Family::<Labels, FloatGauge>::default();
        self.0.register(name, help, family.clone());
        move |values, value| {
            family.get_or_create(&label_set(labels, values)).set(value);
        }
    }
}

pub fn on_scrape(collector: impl Fn(&mut Scrape) + Send + 'static) {
    COLLECTORS.lock().push(Box::new(collector));
}

pub fn render() -> Result<String, std::fmt::Error> {
    let (mut text, mut scrape) = (String::new(), Scrape::default());
    COLLECTORS.lock().iter().for_each(|collect| collect(&mut scrape));
    encode(&mut text, &REGISTRY.lock())?;
    encode(&mut text, &scrape.0)?;
    Ok(text + &scrape.1)
}

macro_rules! series {
    ($($constant:ident: $type:ident $name:literal [$($label:literal),*] $help:literal;)*) => {
        $(pub(crate) static $constant: $type = $type::new($name, $help, &[$($label),*]);)*
    };
}

series! {
    QUEUE_DEPTH: Gauge "workqueue_depth" ["name"] "Keys that wait for a worker";
    QUEUE_ADDS: Counter "workqueue_adds" ["name"] "Keys added";
    QUEUE_RETRIES: Counter "workqueue_retries" ["name"] "Keys added again after a failure";
    QUEUE_WAIT: Histogram "workqueue_queue_duration_seconds" ["name"] "How long a key waited for a worker";
    QUEUE_WORK: Histogram "workqueue_work_duration_seconds" ["name"] "How long a worker held a key";
    QUEUE_UNFINISHED: Gauge "workqueue_unfinished_work_seconds" ["name"] "Time spent on the keys now held";
    QUEUE_LONGEST: Gauge "workqueue_longest_running_processor_seconds" ["name"] "Time spent on the key held longest";
    REQUESTS: Counter "rest_client_requests" ["code", "method", "host"] "Requests to the API server";
    REQUEST_TIME: Histogram "rest_client_request_duration_seconds" ["verb", "host"] "Latency of requests";
    LIMITER_TIME: Histogram "rest_client_rate_limiter_duration_seconds" ["verb", "host"] "Waits for --kube-api-qps";
    LEADING: Gauge "leader_election_master_status" ["name"] "1 while this process holds the Lease";
    FEATURES: Gauge "kubernetes_feature_enabled" ["name", "stage"] "1 for a feature gate that is on";
    RUNNING: Gauge "running_managed_controllers" ["name", "manager"] "1 for a controller that runs here";
    RECONCILES: Counter "controller_runtime_reconcile" ["controller", "result"] "Reconciles by result";
    ERRORS: Counter "controller_runtime_reconcile_errors" ["controller"] "Reconciles that failed";
    TERMINAL_ERRORS: Counter "controller_runtime_terminal_reconcile_errors" ["controller"] "Failures that are not retried";
    PANICS: Counter "controller_runtime_reconcile_panics" ["controller"] "Reconciles that panicked";
    RECONCILE_TIME: Histogram "controller_runtime_reconcile_time_seconds" ["controller"] "Length of a reconcile";
    ACTIVE_WORKERS: Gauge "controller_runtime_active_workers" ["controller"] "Workers that are reconciling";
    WORKERS: Gauge "controller_runtime_max_concurrent_reconciles" ["controller"] "Workers in all";
}
