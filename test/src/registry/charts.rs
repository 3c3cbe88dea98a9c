//! Publishes Helm charts: as images, or below `/helm/` in repositories that have an `index.yaml`.

use olm_catalog::document;
use olm_oci::{Blob, Image, ImageConfig, digest, media_type};
use serde_json::{Value, json};

use super::{HELM_CHART, Registry};
use crate::chart::TestChart;

const HELM_CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";

impl Registry {
    /// Does what `helm push` does. Returns the repository, as `oci://HOST/FOLDER`.
    pub fn push_chart(&self, folder: &str, chart: &TestChart) -> String {
        let mut layer = chart.layer();
        layer.blob.media_type = HELM_CHART.into();
        let mut image = Image::new(&ImageConfig::default(), vec![layer]);

        let metadata = json!({"apiVersion": "v2", "name": chart.name, "version": chart.version});
        let config = Blob::new(HELM_CONFIG, metadata.to_string().into_bytes());
        let mut manifest: Value = serde_json::from_slice(&image.manifest.bytes).expect("a manifest");
        manifest["config"] = json!({"mediaType": HELM_CONFIG, "digest": config.digest(), "size": config.bytes.len()});
        image.manifest = Blob::new(media_type::MANIFEST, manifest.to_string().into_bytes());
        image.blobs.push(config);

        self.storage.lock().add(&format!("{folder}/{}", chart.name), &chart.version.replace('+', "_"), image);
        format!("oci://{}/{folder}", self.host)
    }

    /// Serves a chart's archive, and lists it in the folder's index by a relative URL. Returns the repository's URL.
    pub fn index_chart(&self, folder: &str, chart: &TestChart) -> String {
        let file = format!("{}-{}.tgz", chart.name, chart.version);
        self.storage.lock().contents.insert(format!("/helm/{folder}/{file}"), chart.pack());

        self.index_chart_at(folder, chart, &file)
    }

    /// Lists a chart in the folder's index as being at some URL. Returns the repository's URL.
    pub fn index_chart_at(&self, folder: &str, chart: &TestChart, url: &str) -> String {
        let digest = digest(chart.pack()).replace("sha256:", "");
        let entry =
            json!({"apiVersion": "v2", "name": chart.name, "version": chart.version, "urls": [url], "digest": digest});

        let mut storage = self.storage.lock();
        let text = storage.contents.entry(format!("/helm/{folder}/index.yaml")).or_default();
        let mut index = document::all("index.yaml", text.as_slice()).expect("an index").pop().unwrap_or_default();

        index["apiVersion"] = "v1".into();
        match &mut index["entries"][&chart.name] {
            Value::Array(entries) => entries.push(entry),
            none => *none = json!([entry]),
        }
        *text = document::to_yaml(&index).expect("YAML").into_bytes();

        format!("http://{}/helm/{folder}", self.host)
    }
}
