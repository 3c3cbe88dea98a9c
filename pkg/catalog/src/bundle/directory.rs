//! Reads a `registry+v1` bundle: objects in `manifests/`; annotations, dependencies and properties in `metadata/`.

use std::path::Path;

use olm_api::{Json, json};
use serde_json::Value;

use super::{Content, declared_properties};
use crate::{
    Error, Property, Result,
    budget::{self, Budget},
    document, files,
};

/// The key of one of a bundle's annotations, such as `package`.
pub fn annotation_key(name: &str) -> String {
    format!("operators.operatorframework.io.bundle.{name}.v1")
}

/// A `registry+v1` bundle.
#[derive(Clone, Debug)]
pub struct Directory {
    pub content: Content,
    pub package: String,
    pub channels: Vec<String>,
    pub default_channel: String,
    pub properties: Vec<Property>,
}

impl Directory {
    pub fn read(root: &Path) -> Result<Self> {
        let budget = Budget::bundle();
        let content = read_manifests(&budget, root)?;
        let metadata = Metadata(read_folder(&budget, root, "metadata")?);

        let package = metadata.annotation("package");
        if package.is_empty() {
            return Err(Error::new("metadata/annotations.yaml", format!("it must set {}", annotation_key("package"))));
        }

        let mut properties = content.properties(&package);
        for dependency in metadata.section("dependencies").list("") {
            properties.insert(Property::from_dependency(dependency.text("/type"), &dependency["value"]));
        }
        properties.extend(declared_properties(metadata.section("properties")));

        Ok(Self {
            content,
            package,
            channels: metadata.annotation("channels").split(',').map(String::from).collect(),
            default_channel: metadata.annotation("channel.default"),
            properties: properties.into_iter().collect(),
        })
    }
}

/// The documents of `metadata/`. Each is known by its top-level key, whatever its file is called.
struct Metadata(Vec<Value>);

impl Metadata {
    /// What the first document that has a key holds there, or null.
    fn section(&self, key: &str) -> &Value {
        let mut sections = self.0.iter().map(|document| &document[key]);
        sections.find(|section| !section.is_null()).unwrap_or(&Value::Null)
    }

    fn annotation(&self, name: &str) -> String {
        json::scalar_text(&self.section("annotations")[annotation_key(name)])
    }
}

fn read_manifests(budget: &Budget, root: &Path) -> Result<Content> {
    let mut objects = read_folder(budget, root, "manifests")?;
    objects.retain(|object| object["kind"].is_string());

    let in_manifests = |cause| Error::new("manifests/", cause);
    let content = Content::new(objects).map_err(in_manifests)?;
    content.check_owned_crds().map_err(in_manifests)?;
    Ok(content)
}

/// The first document of each file in a folder. A broken manifest is an error; other broken files read as null.
fn read_folder(budget: &Budget, root: &Path, folder: &str) -> Result<Vec<Value>> {
    let folder_path = root.join(folder);
    if !folder_path.is_dir() {
        return Err(Error::new(format!("{folder}/"), "the bundle has no such folder"));
    }

    let mut documents = Vec::new();
    for path in files::directly_in(&folder_path)? {
        let name = files::relative_name(root, &path);
        let outcome = files::open(root, &path).and_then(|file| document::first_within(budget, &name, file));
        let document = match outcome {
            Ok(document) => document,
            Err(error) if is_named_as_manifest(&path) => return Err(error),
            Err(_) => Value::Null,
        };

        budget.hold(budget::memory(&document)).map_err(|exceeded| Error::new(name, exceeded))?;
        documents.push(document);
    }
    Ok(documents)
}

fn is_named_as_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml" || extension == "json")
}
