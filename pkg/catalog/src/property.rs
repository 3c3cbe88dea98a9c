//! Properties: what a bundle says it is, provides and needs.

use std::sync::Arc;

use olm_api::{Gvk, Json, csv, json};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Range, document::lower_keys};

/// The bundle's package and version. Each bundle has exactly one.
pub const PACKAGE: &str = "olm.package";
/// A package that the bundle needs, and a range of its versions.
pub const PACKAGE_REQUIRED: &str = "olm.package.required";
/// An API that the bundle provides.
pub const GVK: &str = "olm.gvk";
/// An API that the bundle needs.
pub const GVK_REQUIRED: &str = "olm.gvk.required";
/// A label that the bundle has.
pub const LABEL: &str = "olm.label";
/// A label that the bundle needs some operator to have.
pub const LABEL_REQUIRED: &str = "olm.label.required";
/// A dependency that combines others, or is a CEL rule.
pub const CONSTRAINT: &str = "olm.constraint";
/// Bars the bundle from being installed.
pub const DEPRECATED: &str = "olm.deprecated";
/// One of the bundle's manifests, in base64.
pub const OBJECT: &str = "olm.bundle.object";
/// The bundle is a Helm chart, which only a ClusterExtension can install.
pub const CHART: &str = "olm.chart";
/// What a user interface shows of the bundle's CSV.
pub const CSV_METADATA: &str = "olm.csv.metadata";

/// Its strings can be shared, since the versions of a package repeat most of their properties.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Property {
    /// What a catalog calls its `type`.
    pub kind: Arc<str>,
    /// The value as compact JSON text, which is a fraction of the size of a parsed one.
    pub text: Arc<str>,
}

impl Property {
    pub fn new(kind: &str, value: &Value) -> Self {
        Self { kind: kind.into(), text: value.to_string().into() }
    }

    pub fn package(name: &str, version: &str) -> Self {
        Self::new(PACKAGE, &json!({"packageName": name, "version": version}))
    }

    pub fn chart() -> Self {
        Self::new(CHART, &json!({}))
    }

    /// As [`Self::package`], for a bundle that may be one of several releases of its version.
    pub fn package_release(name: &str, version: &str, release: Option<&str>) -> Self {
        match release {
            Some(release) => Self::new(PACKAGE, &json!({"packageName": name, "version": version, "release": release})),
            None => Self::package(name, version),
        }
    }

    /// `kind` is [`GVK`] or [`GVK_REQUIRED`].
    pub fn gvk(kind: &str, gvk: &Gvk) -> Self {
        Self::new(kind, &json::of(gvk))
    }

    /// Reads an object that has a `type` and a `value`.
    pub fn from_json(entry: &Value) -> Self {
        Self::new(entry.text("/type"), &entry["value"])
    }

    pub fn to_json(&self) -> Value {
        json!({"type": self.kind, "value": self.value()})
    }

    pub fn is(&self, kind: &str) -> bool {
        &*self.kind == kind
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// Turns a dependency in the older form of `dependencies.yaml` into the property that means the same.
    pub fn from_dependency(kind: &str, value: &Value) -> Self {
        match kind {
            GVK => Self::new(GVK_REQUIRED, value),
            LABEL => Self::new(LABEL_REQUIRED, value),
            PACKAGE => {
                let range = json::scalar_text(&value["version"]);
                Self::new(PACKAGE_REQUIRED, &json!({"packageName": value["packageName"], "versionRange": range}))
            }
            other => Self::new(other, value),
        }
    }

    /// The older form of a required API or package.
    pub fn as_dependency(&self) -> Option<Self> {
        match &*self.kind {
            GVK_REQUIRED => Some(Self::new(GVK, &self.value())),
            PACKAGE_REQUIRED => {
                let required = self.value();
                let dependency = json!({"packageName": required["packageName"], "version": required["versionRange"]});
                Some(Self::new(PACKAGE, &dependency))
            }
            _ => None,
        }
    }

    /// What is wrong with the shape of a value whose type is known.
    pub fn fault(&self) -> Option<String> {
        let required_keys = match &*self.kind {
            GVK | GVK_REQUIRED => ["kind", "version"],
            PACKAGE_REQUIRED => ["packagename", "versionrange"],
            _ => return None,
        };

        let value = lower_keys(self.value());
        let missing = required_keys.into_iter().find(|key| value[*key].as_str().is_none_or(str::is_empty))?;
        Some(format!("a property {} has no {missing}", self.kind))
    }

    /// What is wrong with the version range of a required package.
    pub fn range_fault(&self) -> Option<String> {
        if !self.is(PACKAGE_REQUIRED) {
            return None;
        }
        Range::blang(self.value().text("/versionRange")).err()
    }
}

/// The values of the properties of one type. Those that do not have the shape of `T` are passed over.
pub fn values<'a, T: DeserializeOwned>(properties: &'a [Property], kind: &'a str) -> impl Iterator<Item = T> + 'a {
    let of_kind = properties.iter().filter(move |property| property.is(kind));
    of_kind.filter_map(|property| serde_json::from_str(&property.text).ok())
}

/// The APIs that a CSV's spec provides and requires.
pub fn of_spec(spec: &csv::Spec) -> Vec<Property> {
    let provided = spec.provided().into_iter().map(|gvk| Property::gvk(GVK, &gvk));
    let required = spec.required().into_iter().map(|gvk| Property::gvk(GVK_REQUIRED, &gvk));

    provided.chain(required).collect()
}

/// Writes the annotation `operatorframework.io/properties`.
pub fn annotation(properties: &[Property]) -> String {
    let entries: Vec<_> = properties.iter().map(Property::to_json).collect();
    json!({"properties": entries}).to_string()
}

/// Reads the annotation `operatorframework.io/properties`. Returns `None` if it is not JSON.
pub fn from_annotation(text: &str) -> Option<Vec<Property>> {
    let annotation: Value = serde_json::from_str(text).ok()?;
    Some(annotation.list("/properties").iter().map(Property::from_json).collect())
}
