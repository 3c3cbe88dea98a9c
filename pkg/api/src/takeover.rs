//! The names that the daemon and the client agree on when they take over from upstream OLM.

/// The APIService of PackageManifests, which passes from upstream's package server to the daemon.
pub const API_SERVICE: &str = "v1.packages.operators.coreos.com";
/// A ConfigMap whose key `packageserver` holds upstream's CSV of that name, to go back with.
pub const RECORD: &str = "olm-takeover";

/// Where upstream's OLM v1 runs.
pub const V1_NAMESPACE: &str = "olmv1-system";
