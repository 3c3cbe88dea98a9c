//! The commands that report on what is installed: `export`, `images` and `check`.

mod check;
mod export;
mod images;

use olm_api::kind::CATALOG_SOURCE;
use olm_test::ControlPlane;
use serde_json::Value;

/// Runs a command with `-o json`, and returns its exit code and its output.
#[track_caller]
fn olm_json(cluster: &ControlPlane, words: &str) -> (i32, Value) {
    let (code, output, errors) = cluster.olm(&format!("{words} -o json"));

    (code, serde_json::from_str(&output).unwrap_or_else(|_| panic!("kubectl olm {words}: {errors}")))
}

/// Waits until a namespace's catalog shows a version of the package of the same name.
fn wait_offered(cluster: &ControlPlane, package: &str, version: &str) {
    cluster.wait_condition(&CATALOG_SOURCE, &format!("{package}/catalog"), "Ready", "");

    crate::support::waits::wait_until("the version is on offer", || {
        let (_, shown, _) = cluster.olm(&format!("info {package} -n {package} -o json"));
        shown.contains(&format!("{package}.v{version}"))
    });
}
