//! A bundle's annotations, and the Dockerfile that repeats them as labels.

use std::{fs, path::Path};

use anyhow::Result;
use olm_api::StringMap;
use olm_catalog::{bundle::annotation_key, document};
use serde_json::json;

use super::{ANNOTATIONS_FILE, SCORECARD_FILE, annotations};
use crate::files::Draft;

const DOCKERFILE: &str = "bundle.Dockerfile";
const OWN_PREFIX: &str = "operators.operatorframework.io.";
/// operator-sdk counts its users by annotations that start like this. They would not be true of this program.
const METRICS_PREFIX: &str = "operators.operatorframework.io.metrics.";

pub struct Metadata<'a> {
    pub package: &'a str,
    /// With none, the bundle keeps the channels that it has.
    pub channels: &'a [String],
    pub default_channel: Option<&'a str>,
}

impl Metadata<'_> {
    /// Sets the annotations that OLM reads, and keeps the author's own.
    pub fn update(&self, root: &Path, draft: &mut Draft) -> Result<()> {
        let annotated = self.annotate(annotations(root)?, has_scorecard(root, draft));
        write_annotations(root, &annotated, draft)
    }

    /// Writes the annotations anew, and `bundle.Dockerfile` in the current folder.
    ///
    /// Makefiles for operator-sdk append their own annotations afterwards, so any that were kept would be there twice.
    pub fn overwrite(&self, root: &Path, draft: &mut Draft) -> Result<()> {
        let has_scorecard = has_scorecard(root, draft);
        let annotated = self.annotate(StringMap::default(), has_scorecard);

        for key in annotations(root)?.keys().filter(|key| !key.starts_with(OWN_PREFIX)) {
            let file = root.join(ANNOTATIONS_FILE);
            draft.warnings.push(format!("{} loses {key}; --overwrite=false keeps the file", file.display()));
        }
        write_annotations(root, &annotated, draft)?;

        let wanted = dockerfile(root, &annotated, has_scorecard);
        let before = document::text(Path::new(DOCKERFILE)).unwrap_or_default();
        let text = if instructions(&before) == instructions(&wanted) { before } else { wanted };
        draft.files.add(DOCKERFILE.into(), text);
        Ok(())
    }

    fn annotate(&self, mut annotations: StringMap, has_scorecard: bool) -> StringMap {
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

        if has_scorecard {
            annotations.insert(format!("{OWN_PREFIX}test.mediatype.v1"), "scorecard+v1".into());
            annotations.insert(format!("{OWN_PREFIX}test.config.v1"), "tests/scorecard/".into());
        }
        annotations
    }
}

pub fn exists(root: &Path) -> bool {
    root.join(ANNOTATIONS_FILE).exists()
}

fn has_scorecard(root: &Path, draft: &Draft) -> bool {
    let path = root.join(SCORECARD_FILE);
    path.exists() || draft.files.get(&path).is_some()
}

/// A file that already says the same keeps its bytes.
fn write_annotations(root: &Path, wanted: &StringMap, draft: &mut Draft) -> Result<()> {
    let path = root.join(ANNOTATIONS_FILE);
    let is_telling = |(key, _): &(&String, &String)| !key.starts_with(METRICS_PREFIX);

    if annotations(root)?.iter().filter(is_telling).eq(wanted.iter().filter(is_telling)) {
        let bytes = fs::read(&path)?;
        draft.files.add(path, bytes);
        return Ok(());
    }
    draft.files.add_yaml(path, &json!({"annotations": wanted}))
}

fn dockerfile(root: &Path, labels: &StringMap, has_scorecard: bool) -> String {
    let mut text = String::from("FROM scratch\n\n");
    for (key, value) in labels.iter() {
        let value = if is_plain(value) { value.clone() } else { json!(value).to_string().replace('$', "\\$") };
        text += &format!("LABEL {key}={value}\n");
    }
    text += "\n";

    let mut folders = vec!["manifests", "metadata"];
    if has_scorecard {
        folders.push("tests/scorecard");
    }
    for folder in folders {
        let source = root.join(folder).display().to_string();
        let target = format!("/{folder}/");
        let paths = if is_plain(&source) { format!("{source} {target}") } else { json!([source, target]).to_string() };
        text += &format!("COPY {paths}\n");
    }
    text
}

/// Whether a Dockerfile can have this text with no quotes.
fn is_plain(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || "+,-./_".contains(character))
}

/// The lines of a Dockerfile that decide its image, in no particular order.
fn instructions(dockerfile: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = dockerfile.lines().map(str::trim).collect();
    lines.retain(|line| !line.is_empty() && !line.starts_with('#') && !line.contains(METRICS_PREFIX));
    lines.sort_unstable();
    lines
}
