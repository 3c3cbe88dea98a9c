//! Helm charts for tests. [`Registry`](crate::Registry) publishes them, as images or in an `index.yaml`.

use olm_oci::{Compression, Layer, Node, Tree};

use crate::registry::Files;

#[derive(Clone)]
pub struct TestChart {
    pub name: String,
    pub version: String,
    /// By their paths in the chart's own folder.
    pub files: Files,
}

impl TestChart {
    /// A chart that has only its `Chart.yaml`.
    pub fn new(name: &str, version: &str) -> Self {
        let chart = Self { name: name.into(), version: version.into(), files: Files::new() };

        chart.with("Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: {version}\n"))
    }

    /// Adds or replaces a file.
    pub fn with(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    /// The archive that `helm package` would make.
    pub fn pack(&self) -> Vec<u8> {
        self.layer().blob.bytes
    }

    pub(crate) fn layer(&self) -> Layer {
        let mut tree = Tree::default();
        for (path, content) in &self.files {
            tree.insert(format!("{}/{path}", self.name), Node::File(content.clone()));
        }
        Layer::gzip(&tree, Compression::fast()).expect("an archive")
    }
}
