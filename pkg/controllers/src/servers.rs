//! The HTTPS APIs that the daemon serves, and what lets the cluster reach them.
//!
//! | Module | What it does |
//! |---|---|
//! | [`packageserver`] | The PackageManifest API, and the controller that registers it. |
//! | `attribution` | The admission webhook that notes who approves a bundle. It is a path of that API. |
//! | `catalogapi` | The HTTP API that serves the content of ClusterCatalogs. |
//! | [`metricscertificate`] | A controller that keeps the certificate of the metrics port. |
//! | `front` | The certificate and the Service in front of one of the daemon's ports. |
//! | `endpoint` | Points a Service that has no selector at this process. |

pub(crate) mod attribution;
pub(crate) mod catalogapi;
pub(crate) mod endpoint;
pub(crate) mod front;
pub mod metricscertificate;
pub mod packageserver;

/// The name of the Service in front of the PackageManifest API.
pub(crate) const PACKAGE_SERVER_SERVICE: &str = "olm-packageserver";
