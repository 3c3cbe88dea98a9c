//! A chart's `Chart.yaml`.

use olm_api::{Json, StringMap, json::scalar_text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A text that the chart leaves out is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    /// As it was written, perhaps with a `v`.
    pub version: String,
    pub app_version: String,
    /// The range of Kubernetes versions that it runs on.
    pub kube_version: String,
    pub description: String,
    pub home: String,
    /// The URL of a picture.
    pub icon: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub deprecated: bool,
    pub keywords: Vec<String>,
    pub sources: Vec<String>,
    pub maintainers: Vec<Maintainer>,
    pub annotations: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintainer {
    pub name: String,
    pub email: String,
    pub url: String,
}

impl Metadata {
    /// Takes a number or a boolean for text, as Helm does.
    pub(super) fn read(document: &Value) -> Self {
        let text = |field: &str| scalar_text(&document[field]);
        let texts = |pointer: &str| document.list(pointer).iter().map(scalar_text).collect();
        let annotations = document["annotations"].as_object().into_iter().flatten();

        Self {
            name: text("name"),
            version: text("version"),
            app_version: text("appVersion"),
            kube_version: text("kubeVersion"),
            description: text("description"),
            home: text("home"),
            icon: text("icon"),
            type_: text("type"),
            deprecated: document["deprecated"] == true,
            keywords: texts("/keywords"),
            sources: texts("/sources"),
            maintainers: document.list("/maintainers").iter().map(Maintainer::read).collect(),
            annotations: annotations.map(|(key, value)| (key.clone(), scalar_text(value))).collect(),
        }
    }

    /// A library has templates for other charts, and cannot be installed.
    pub fn is_library(&self) -> bool {
        self.type_ == "library"
    }
}

impl Maintainer {
    fn read(entry: &Value) -> Self {
        let text = |field: &str| scalar_text(&entry[field]);

        Self { name: text("name"), email: text("email"), url: text("url") }
    }
}
