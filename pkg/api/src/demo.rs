//! Demo: the worked example. Its spec and status are OpenShift's OperatorSpec and OperatorStatus.

use serde_json::Value;

use crate::{Condition, Object};

pub type Demo = Object<Spec, Status>;

model! {
    /// Runs a small web server that answers with its own configuration.
    struct Spec {
        /// `Managed`, `Unmanaged` (do nothing), `Removed` (delete the operand) or `Force` (ignore prerequisites).
        management_state: String,
        /// How much the operand logs.
        log_level: String,
        /// How much the controller logs about this Demo.
        operator_log_level: String,
        /// Laid over the default configuration.
        observed_config: Value,
        /// Laid over `observedConfig`.
        unsupported_config_overrides: Value,
    }

    struct Status {
        observed_generation: i64,
        version: String,
        latest_available_revision: i32,
        conditions: Vec<Condition>,
        generations: Vec<Generation>,
        @always
        ready_replicas: i32,
    }

    /// The generation of an operand's object when the controller last wrote it.
    struct Generation {
        last_generation: i64,
        hash: String,
        @always
        group: String,
        resource: String,
        namespace: String,
        name: String,
    }
}

/// The `-v` level that a log level stands for.
pub fn verbosity(level: &str) -> u8 {
    match level {
        "Debug" => 4,
        "Trace" => 6,
        "TraceAll" => 8,
        _ => 2,
    }
}
