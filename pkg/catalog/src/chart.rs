//! Helm charts: what a packed one says of itself, the versions that a repository has, and a chart as a bundle.
//!
//! Nothing here renders a chart. To the rest of OLM a chart is a bundle with an empty CSV and one object, of the kind
//! [`KIND`], which holds the archive.

mod archive;
pub mod index;
mod metadata;
mod versions;

use base64::prelude::*;
use olm_api::Json;
use semver::Version;
use serde_json::{Value, json};

pub use self::{
    archive::{Chart, MAX_ARCHIVE},
    metadata::{Maintainer, Metadata},
    versions::{Published, catalog, choose, exact_version, newest_first},
};
use crate::{Content, Error, Result};

/// The kind of the one object of a chart's content, whose `archive` is the chart in base64.
pub const KIND: &str = "HelmChart";
/// `true` on the CSV that a catalog shows for a chart.
pub const ANNOTATION: &str = "olm.operatorframework.io/chart";

/// What a Subscription to a chart is told.
pub const NEEDS_EXTENSION: &str = "it is a Helm chart, which a Subscription cannot install; delete the Subscription, \
    serve the catalog as a ClusterCatalog, and install the package with a ClusterExtension";

/// The name of the bundle that one version of a chart is.
pub fn bundle_name(chart: &str, version: &Version) -> String {
    format!("{chart}.v{version}")
}

/// A packed chart as the content of a bundle.
pub fn content(archive: &[u8]) -> Content {
    let chart = json!({"kind": KIND, "archive": BASE64_STANDARD.encode(archive)});

    Content { csv: Default::default(), objects: vec![chart] }
}

/// Whether these are the manifests of a chart's [`content`].
pub fn is_chart(manifests: &[Value]) -> bool {
    holder_in(manifests).is_some()
}

/// The packed chart among the manifests of a [`content`]. `None` for those of any other bundle.
pub fn archive_in(manifests: &[Value]) -> Option<Result<Vec<u8>>> {
    let encoded = holder_in(manifests)?.text("/archive");

    Some(BASE64_STANDARD.decode(encoded).map_err(|error| Error::new("the chart's archive", error)))
}

/// Flux and k3s have kinds of the same name, which a bundle may ship. Those have an `apiVersion`.
fn holder_in(manifests: &[Value]) -> Option<&Value> {
    manifests.iter().find(|manifest| manifest["kind"] == KIND && manifest.get("apiVersion").is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_comes_back_from_its_content_and_a_resource_of_that_kind_is_none() {
        assert_eq!(archive_in(&content(b"packed").manifests()), Some(Ok(b"packed".to_vec())));
        assert!(!is_chart(&[json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart"})]));
    }
}
