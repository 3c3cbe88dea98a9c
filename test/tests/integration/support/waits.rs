//! Common things to wait for. Each is a use of the harness's [`eventually`].

use olm_api::Kind;
use olm_test::{ControlPlane, eventually};
use serde_json::Value;

/// Waits until something has happened. `what` completes the sentence "waiting until ...".
#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    eventually(|| if has_happened() { Ok(()) } else { Err(format!("it never happened that {what}")) });
}

/// Waits until an object matches a label selector, and returns the last that does.
#[track_caller]
pub fn wait_for_any(cluster: &ControlPlane, kind: &Kind, namespace: &str, selector: &str) -> Value {
    eventually(|| {
        let mut objects = cluster.list(kind, namespace, selector);
        objects.pop().ok_or_else(|| format!("no {} in {namespace:?} matches {selector:?}", kind.kind))
    })
}

/// Runs a `kubectl olm` command until it succeeds, as its user would after a passing failure.
#[track_caller]
pub fn retry_client(cluster: &ControlPlane, arguments: &str) {
    eventually(|| {
        let (code, _, errors) = cluster.olm(arguments);
        if code == 0 { Ok(()) } else { Err(errors) }
    });
}
