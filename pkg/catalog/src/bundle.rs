//! The manifests of one bundle, and the `registry+v1` folder that holds them.

use std::{collections::BTreeSet, path::Path};

use olm_api::{Csv, Gvk, Json, json, kind, labels};
use serde_json::Value;

use crate::{
    Entry, Error, Property, Result,
    budget::{self, Budget},
    document, lenient_version, property,
};

const ANNOTATION_PREFIX: &str = "operators.operatorframework.io.bundle.";

#[derive(Clone, Debug)]
pub struct Content {
    pub csv: Csv,
    /// Everything but the CSV.
    pub objects: Vec<Value>,
}

/// The key of one of a bundle's annotations, such as `package`.
pub fn annotation_key(name: &str) -> String {
    format!("{ANNOTATION_PREFIX}{name}.v1")
}

/// Labels and annotations are strings, whatever YAML made of them.
fn stringify_metadata(object: &mut Value) {
    for pointer in ["/metadata/annotations", "/metadata/labels"] {
        for value in
            object.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut())
        {
            *value = json::scalar_text(value).into();
        }
    }
}

/// The versions that a CRD of either API version defines.
pub fn crd_versions(crd: &Value) -> Vec<&str> {
    let listed: Vec<_> = crd.list("/spec/versions").iter().map(|version| version.text("/name")).collect();
    if listed.is_empty() { vec![crd.text("/spec/version")] } else { listed }
}

pub fn is_crd(object: &Value) -> bool {
    object["kind"] == *kind::CRD.kind
}

pub fn is_csv(object: &Value) -> bool {
    object["kind"] == *kind::CSV.kind
}

impl Content {
    /// The first CSV counts; any other is dropped.
    pub fn new(mut objects: Vec<Value>) -> Result<Self, String> {
        objects.iter_mut().for_each(stringify_metadata);
        let mut csv = objects
            .extract_if(.., |object| is_csv(object))
            .collect::<Vec<_>>()
            .into_iter()
            .next()
            .ok_or("it has no ClusterServiceVersion")?;
        csv.unset("status");
        json::drop_nulls(&mut csv);
        for version in ["/spec/version", "/spec/minKubeVersion"] {
            csv.pointer_mut(version).into_iter().for_each(|value| *value = json::scalar_text(value).into());
        }
        let name = csv.text("/metadata/name");
        Ok(Self { csv: json::decode(&csv).map_err(|error| format!("ClusterServiceVersion {name}: {error}"))?, objects })
    }

    pub fn name(&self) -> &str {
        &self.csv.metadata.name
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        budget::memory(&json::of(&self.csv)) + self.objects.iter().map(budget::memory).sum::<usize>()
    }

    /// All manifests, the CSV first.
    pub fn manifests(&self) -> Vec<Value> {
        let mut csv = json::of(&self.csv);
        json::merge(&mut csv, &serde_json::json!({"apiVersion": kind::CSV.api_version, "kind": kind::CSV.kind}));
        [csv].into_iter().chain(self.objects.iter().cloned()).collect()
    }

    /// The edges that the CSV declares.
    pub fn entry(&self) -> Entry {
        let Csv { metadata, spec, .. } = &self.csv;
        let skip_range = metadata.annotation(labels::SKIP_RANGE).into();
        Entry { name: metadata.name.clone(), replaces: spec.replaces.clone(), skips: spec.skips.clone(), skip_range }
    }

    pub fn version(&self) -> String {
        lenient_version(&self.csv.spec.version).map_or("0.0.0".into(), |version| version.to_string())
    }

    pub fn check_owned_crds(&self) -> Result<(), String> {
        let crds = self.objects.iter().filter(|object| is_crd(object));
        let present: BTreeSet<_> = crds.map(|crd| crd.text("/metadata/name")).collect();

        match self.csv.spec.customresourcedefinitions.owned.iter().find(|owned| !present.contains(&*owned.name)) {
            Some(missing) => {
                Err(format!("{} owns CRD {}, which is not among its manifests", self.name(), missing.name))
            }
            None => Ok(()),
        }
    }

    /// What follows from the manifests alone.
    pub fn properties(&self, package: &str) -> BTreeSet<Property> {
        let mut all = BTreeSet::from_iter(property::of_spec(&self.csv.spec));
        all.insert(Property::package(package, &self.version()));
        for crd in self.objects.iter().filter(|object| is_crd(object)) {
            // No real name is cut short. A long one would be copied for each version.
            let [group, kind] = ["/spec/group", "/spec/names/kind"].map(|name| format!("{:.253}", crd.text(name)));
            let gvk = |version| Gvk::new(&group, version, &kind);
            all.extend(crd_versions(crd).into_iter().map(|version| Property::gvk(property::GVK, &gvk(version))));
        }
        let declared = Budget::bundle().json(self.csv.metadata.annotation("olm.properties")).unwrap_or_default();
        all.extend(declared.list("").iter().map(Property::from_json).filter(|it| &*it.kind != property::PACKAGE));
        all
    }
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

/// The first document of each file in a folder. A broken manifest is an error; other files are passed over.
fn documents(budget: &Budget, root: &Path, folder: &str) -> Result<Vec<Value>> {
    if !root.join(folder).is_dir() {
        return Err(Error::new(format!("{folder}/"), "the bundle has no such folder"));
    }
    let files = document::files(&root.join(folder), |walk| {
        walk.hidden(true).max_depth(Some(1));
    })?;

    let mut documents = Vec::new();
    for path in &files {
        let name = document::shown(root, path);
        let is_manifest =
            path.extension().is_some_and(|suffix| suffix == "yaml" || suffix == "yml" || suffix == "json");
        let value = match document::open(root, path).and_then(|file| document::first_within(budget, &name, file)) {
            Ok(value) => value,
            Err(error) if is_manifest => return Err(error),
            Err(_) => Value::Null,
        };

        budget.hold(budget::memory(&value)).map_err(|exceeded| Error::new(name, exceeded))?;
        documents.push(value);
    }
    Ok(documents)
}

impl Directory {
    pub fn read(root: &Path) -> Result<Self> {
        let budget = Budget::bundle();
        let objects =
            documents(&budget, root, "manifests")?.into_iter().filter(|object| object["kind"].is_string()).collect();
        let content = Content::new(objects)
            .and_then(|it| it.check_owned_crds().map(|()| it))
            .map_err(|cause| Error::new("manifests/", cause))?;
        let metadata = documents(&budget, root, "metadata")?;
        let part =
            |key: &str| metadata.iter().map(|file| &file[key]).find(|part| !part.is_null()).unwrap_or(&Value::Null);
        let annotation = |key: &str| json::scalar_text(&part("annotations")[annotation_key(key)]);
        let package = annotation("package");
        if package.is_empty() {
            return Err(Error::new("metadata/annotations.yaml", format!("it must set {ANNOTATION_PREFIX}package.v1")));
        }
        let mut properties = content.properties(&package);
        properties.extend(
            part("dependencies").list("").iter().map(|it| Property::from_dependency(it.text("/type"), &it["value"])),
        );
        properties.extend(
            part("properties").list("").iter().map(Property::from_json).filter(|it| &*it.kind != property::PACKAGE),
        );
        let channels = annotation("channels").split(',').map(String::from).collect();
        Ok(Self {
            content,
            package,
            channels,
            default_channel: annotation("channel.default"),
            properties: properties.into_iter().collect(),
        })
    }
}
