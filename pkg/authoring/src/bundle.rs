//! Makes the folder of a `registry+v1` bundle from a project's manifests.

use std::path::Path;

use anyhow::{Result, ensure};
use olm_api::{Json, StringMap, json};
use olm_catalog::{
    bundle::{annotation_key, is_csv},
    document,
};
use serde_json::{Value, json};

use crate::{
    csv::{self, Generated},
    files::{self, Draft, Output},
};

pub(crate) const ANNOTATIONS_FILE: &str = "metadata/annotations.yaml";

pub fn is_bundle(path: &Path) -> bool {
    path.join("manifests").is_dir() && path.join("metadata").is_dir()
}

/// The annotations of a bundle's folder, which its image repeats as labels.
pub fn annotations(root: &Path) -> Result<StringMap> {
    let file = files::existing(&root.join(ANNOTATIONS_FILE))?;
    let Some(annotations) = file["annotations"].as_object() else {
        return Ok(StringMap::default());
    };
    Ok(annotations.iter().map(|(key, value)| (key.clone(), json::scalar_text(value))).collect())
}

/// What the author says of a bundle, apart from its manifests.
pub struct Recipe<'a> {
    pub package: &'a str,
    /// Needed unless the manifests hold a CSV.
    pub version: Option<&'a str>,
    /// With none, the bundle keeps the channels that it has.
    pub channels: &'a [String],
    pub default_channel: Option<&'a str>,
    pub replaces: Option<&'a str>,
}

impl Recipe<'_> {
    /// The files of the bundle at `root`.
    pub fn draft(&self, objects: &[Value], root: &Path) -> Result<Draft> {
        let manifests = root.join("manifests");
        let csv_path = manifests.join(format!("{}.clusterserviceversion.yaml", self.package));
        let Generated { csv, others, mut warnings } = self.generate_csv(objects, &csv_path)?;

        let mut files = Output::default();
        files.add_yaml(csv_path, &csv)?;
        for object in &others {
            files.add_yaml(manifests.join(csv::file_name(object)), object)?;
        }

        for path in document::visible_files(&manifests).unwrap_or_default() {
            if files.get(&path).is_none() {
                warnings.push(format!("{} is not from these manifests; delete it if it is stale", path.display()));
            }
        }

        let annotations = self.annotate(annotations(root)?);
        files.add_yaml(root.join(ANNOTATIONS_FILE), &json!({"annotations": annotations}))?;
        Ok(Draft { files, warnings })
    }

    /// The base is a CSV among the manifests, or else the one that the last run wrote.
    fn generate_csv(&self, objects: &[Value], csv_path: &Path) -> Result<Generated> {
        let in_manifests = objects.iter().find(|object| is_csv(object));
        let base = match in_manifests {
            Some(csv) => csv.clone(),
            None => files::existing(csv_path)?,
        };
        let base_name = base.text("/metadata/name").to_owned();

        let version = match self.version {
            Some(version) => version.to_owned(),
            None => json::scalar_text(&base["spec"]["version"]),
        };
        ensure!(!version.is_empty(), "give --version, since the manifests hold no ClusterServiceVersion");

        let mut generated = csv::generate(self.package, &version, objects, base)?;
        if let Some(replaces) = self.replaces {
            *generated.csv.slot(&["spec", "replaces"]) = replaces.into();
            return Ok(generated);
        }

        let inherited = generated.csv.text("/spec/replaces");
        let is_new_version = in_manifests.is_none() && base_name != generated.csv.text("/metadata/name");
        if is_new_version && !inherited.is_empty() {
            generated.warnings.push(format!(
                "it still replaces {inherited}; give --replaces {base_name} to upgrade from the last version"
            ));
        }
        Ok(generated)
    }

    /// Sets the annotations that OLM reads, and keeps the author's own.
    fn annotate(&self, mut annotations: StringMap) -> StringMap {
        let channels = if self.channels.is_empty() {
            annotations.get(&annotation_key("channels")).cloned().unwrap_or_else(|| "alpha".into())
        } else {
            self.channels.join(",")
        };

        annotations.insert(annotation_key("mediatype"), "registry+v1".into());
        annotations.insert(annotation_key("manifests"), "manifests/".into());
        annotations.insert(annotation_key("metadata"), "metadata/".into());
        annotations.insert(annotation_key("package"), self.package.into());
        annotations.insert(annotation_key("channels"), channels);
        if let Some(default_channel) = self.default_channel {
            annotations.insert(annotation_key("channel.default"), default_channel.into());
        }
        annotations
    }
}
