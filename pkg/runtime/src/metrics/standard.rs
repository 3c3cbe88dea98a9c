//! The series that the runtime itself reports. They have the names of their Go counterparts, so that existing
//! dashboards and alerts work.

use super::{Counter, Gauge, Histogram};

// Work queues, named as in client-go.

pub(crate) static QUEUE_DEPTH: Gauge = Gauge::new("workqueue_depth", "Keys that wait for a worker", &["name"]);
pub(crate) static QUEUE_ADDS: Counter = Counter::new("workqueue_adds", "Keys added", &["name"]);
pub(crate) static QUEUE_RETRIES: Counter =
    Counter::new("workqueue_retries", "Keys added again after a failure", &["name"]);
pub(crate) static QUEUE_WAIT: Histogram =
    Histogram::new("workqueue_queue_duration_seconds", "How long a key waited for a worker", &["name"]);
pub(crate) static QUEUE_WORK: Histogram =
    Histogram::new("workqueue_work_duration_seconds", "How long a worker held a key", &["name"]);
pub(crate) static QUEUE_UNFINISHED: Gauge =
    Gauge::new("workqueue_unfinished_work_seconds", "Time spent on the keys now held", &["name"]);
pub(crate) static QUEUE_LONGEST: Gauge =
    Gauge::new("workqueue_longest_running_processor_seconds", "Time spent on the key held longest", &["name"]);

// Requests to the API server, named as in client-go.

pub(crate) static REQUESTS: Counter =
    Counter::new("rest_client_requests", "Requests to the API server", &["code", "method", "host"]);
pub(crate) static REQUEST_TIME: Histogram =
    Histogram::new("rest_client_request_duration_seconds", "Latency of requests", &["verb", "host"]);
pub(crate) static LIMITER_TIME: Histogram =
    Histogram::new("rest_client_rate_limiter_duration_seconds", "Waits for --kube-api-qps", &["verb", "host"]);

// The process, named as in kube-controller-manager.

pub(crate) static LEADING: Gauge =
    Gauge::new("leader_election_master_status", "1 while this process holds the Lease", &["name"]);
pub(crate) static FEATURES: Gauge =
    Gauge::new("kubernetes_feature_enabled", "1 for a feature gate that is on", &["name", "stage"]);
pub(crate) static RUNNING: Gauge =
    Gauge::new("running_managed_controllers", "1 for a controller that runs here", &["name", "manager"]);

// Reconciles, named as in controller-runtime.

pub(crate) static RECONCILES: Counter =
    Counter::new("controller_runtime_reconcile", "Reconciles by result", &["controller", "result"]);
pub(crate) static ERRORS: Counter =
    Counter::new("controller_runtime_reconcile_errors", "Reconciles that failed", &["controller"]);
pub(crate) static TERMINAL_ERRORS: Counter =
    Counter::new("controller_runtime_terminal_reconcile_errors", "Failures that are not retried", &["controller"]);
pub(crate) static PANICS: Counter =
    Counter::new("controller_runtime_reconcile_panics", "Reconciles that panicked", &["controller"]);
pub(crate) static RECONCILE_TIME: Histogram =
    Histogram::new("controller_runtime_reconcile_time_seconds", "Length of a reconcile", &["controller"]);
pub(crate) static ACTIVE_WORKERS: Gauge =
    Gauge::new("controller_runtime_active_workers", "Workers that are reconciling", &["controller"]);
pub(crate) static WORKERS: Gauge =
    Gauge::new("controller_runtime_max_concurrent_reconciles", "Workers in all", &["controller"]);
