//! What the build stamped into the binary. A plain `cargo build` stamps nothing.

use olm_runtime::flags::VersionRequest;
use serde_json::{Value, json};

use crate::NAME;

pub const VERSION: &str = match option_env!("OLM_GIT_VERSION") {
    Some(stamped) => stamped,
    None => concat!("v", env!("CARGO_PKG_VERSION")),
};

pub fn text(request: VersionRequest) -> String {
    match request {
        VersionRequest::Short => format!("{NAME} {VERSION}\n"),
        VersionRequest::Raw => format!("{:#}\n", build_fields()),
    }
}

/// They have the names that Kubernetes' components use.
fn build_fields() -> Value {
    json!({
        "gitVersion": VERSION,
        "major": option_env!("OLM_GIT_MAJOR").unwrap_or(env!("CARGO_PKG_VERSION_MAJOR")),
        "minor": option_env!("OLM_GIT_MINOR").unwrap_or(env!("CARGO_PKG_VERSION_MINOR")),
        "gitCommit": option_env!("OLM_GIT_COMMIT").unwrap_or_default(),
        "gitTreeState": option_env!("OLM_GIT_TREE_STATE").unwrap_or_default(),
        "buildDate": option_env!("OLM_BUILD_DATE").unwrap_or_default(),
        "platform": format!("{}/{}", operating_system(), olm_registry::host_architecture()),
    })
}

/// As Go names it.
fn operating_system() -> &'static str {
    if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS }
}
