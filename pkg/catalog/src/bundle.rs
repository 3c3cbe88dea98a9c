//! The manifests of one bundle, and what follows from them: its version, its edges and its properties.

mod directory;

use std::collections::BTreeSet;

use olm_api::{Csv, Gvk, Json, field, json, kind, labels};
use serde_json::{Value, json};

use crate::{
    Entry, Property,
    budget::{self, Budget},
    lenient_version, property,
};
pub use directory::{Directory, annotation_key};

/// The annotation in which a CSV's author can state more properties, as a JSON list.
const PROPERTIES_ANNOTATION: &str = "olm.properties";
/// The longest name that Kubernetes allows.
const MAX_NAME: usize = 253;

#[derive(Clone, Debug)]
pub struct Content {
    pub csv: Csv,
    /// Everything but the CSV.
    pub objects: Vec<Value>,
}

impl Content {
    /// The first CSV counts; any other is dropped.
    pub fn new(mut objects: Vec<Value>) -> Result<Self, String> {
        for object in &mut objects {
            stringify_metadata(object);
        }

        let position = objects.iter().position(is_csv).ok_or("it has no ClusterServiceVersion")?;
        let csv = decode_csv(objects.remove(position))?;
        objects.retain(|object| !is_csv(object));

        Ok(Self { csv, objects })
    }

    pub fn name(&self) -> &str {
        &self.csv.metadata.name
    }

    /// The CSV's version as SemVer, or 0.0.0 if it cannot be read.
    pub fn version(&self) -> String {
        match lenient_version(field::text(&self.csv.spec.version)) {
            Some(version) => version.to_string(),
            None => "0.0.0".into(),
        }
    }

    /// The CSV's `spec.release`, as it was written.
    pub fn release(&self) -> Option<&str> {
        self.csv.spec.rest.get("release")?.as_str().filter(|release| !release.is_empty())
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        let objects: usize = self.objects.iter().map(budget::memory).sum();
        objects + budget::memory(&json::of(&self.csv))
    }

    /// All manifests, the CSV first.
    pub fn manifests(&self) -> Vec<Value> {
        let mut csv = json::of(&self.csv);
        json::merge(&mut csv, &json!({"apiVersion": kind::CSV.api_version, "kind": kind::CSV.kind}));

        let mut manifests = vec![csv];
        manifests.extend_from_slice(&self.objects);
        manifests
    }

    /// The edges that the CSV declares.
    pub fn entry(&self) -> Entry {
        let Csv { metadata, spec, .. } = &self.csv;

        Entry {
            name: metadata.name.clone(),
            replaces: field::text(&spec.replaces).to_owned(),
            skips: spec.skips.clone(),
            skip_range: metadata.annotation(labels::SKIP_RANGE).into(),
        }
    }

    /// Fails if the CSV owns a CRD that the bundle does not ship.
    pub fn check_owned_crds(&self) -> Result<(), String> {
        let shipped: BTreeSet<_> = self.crds().map(|crd| crd.text("/metadata/name")).collect();

        for owned in &self.csv.spec.customresourcedefinitions.owned {
            if !shipped.contains(owned.name.as_str()) {
                return Err(format!("{} owns CRD {}, which is not among its manifests", self.name(), owned.name));
            }
        }
        Ok(())
    }

    /// The properties that follow from the manifests alone.
    pub fn properties(&self, package: &str) -> BTreeSet<Property> {
        let mut properties = BTreeSet::from_iter(property::of_spec(&self.csv.spec));
        properties.insert(Property::package_release(package, &self.version(), self.release()));

        for crd in self.crds() {
            // No real name is cut short. A long one would be copied for each version.
            let group = format!("{:.MAX_NAME$}", crd.text("/spec/group"));
            let kind = format!("{:.MAX_NAME$}", crd.text("/spec/names/kind"));

            for version in crd_versions(crd) {
                properties.insert(Property::gvk(property::GVK, &Gvk::new(&group, version, &kind)));
            }
        }

        let annotation = self.csv.metadata.annotation(PROPERTIES_ANNOTATION);
        let declared = Budget::bundle().json(annotation).unwrap_or_default();
        properties.extend(declared_properties(&declared));
        properties
    }

    fn crds(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| is_crd(object))
    }
}

/// Reads a list of properties that a bundle's author wrote. It cannot change the bundle's package or version.
fn declared_properties(list: &Value) -> impl Iterator<Item = Property> {
    let properties = list.list("").iter().map(Property::from_json);
    properties.filter(|declared| !declared.is(property::PACKAGE))
}

fn decode_csv(mut csv: Value) -> Result<Csv, String> {
    csv.unset("status");
    json::drop_nulls(&mut csv);

    // YAML reads a version such as 1.16 as a number.
    for pointer in ["/spec/version", "/spec/release", "/spec/minKubeVersion"] {
        if let Some(version) = csv.pointer_mut(pointer) {
            stringify(version);
        }
    }

    json::decode(&csv).map_err(|error| format!("ClusterServiceVersion {}: {error}", csv.text("/metadata/name")))
}

/// Labels and annotations are strings, whatever YAML made of them.
fn stringify_metadata(object: &mut Value) {
    for pointer in ["/metadata/annotations", "/metadata/labels"] {
        let Some(Value::Object(entries)) = object.pointer_mut(pointer) else { continue };

        for value in entries.values_mut() {
            stringify(value);
        }
    }
}

fn stringify(value: &mut Value) {
    *value = json::scalar_text(value).into();
}

/// The versions that a CRD defines. One of `apiextensions.k8s.io/v1beta1` may have a single `spec.version`.
pub fn crd_versions(crd: &Value) -> Vec<&str> {
    match crd.list("/spec/versions") {
        [] => vec![crd.text("/spec/version")],
        versions => versions.iter().map(|version| version.text("/name")).collect(),
    }
}

pub fn is_crd(object: &Value) -> bool {
    object["kind"] == *kind::CRD.kind
}

pub fn is_csv(object: &Value) -> bool {
    object["kind"] == *kind::CSV.kind
}

/// The first CSV among some manifests, if it can be read.
pub fn csv_among(manifests: &[Value]) -> Option<Csv> {
    json::decode(manifests.iter().find(|manifest| is_csv(manifest))?).ok()
}
