//! An installed operator as the resolver sees it, whether it came from a CSV, a ClusterExtension or a bundle.

use olm_api::{ClusterExtension, Csv, field, labels};
use olm_catalog::{Bundle, Property, Version, lenient_version, property};
use serde_json::Value;

use crate::predicate::{Facts, is_dependency};

/// An operator that is in the namespace already.
#[derive(Clone, Debug, Hash)]
pub struct Installed {
    pub name: String,
    /// Empty if it is unknown, as for a CSV applied by hand.
    pub package: String,
    pub version: Option<Version>,
    pub properties: Vec<Property>,
}

impl Installed {
    /// `subscribed_package` is that of the Subscription which installed the CSV. It counts if the CSV names none.
    pub fn of(csv: &Csv, subscribed_package: Option<&str>) -> Self {
        let annotated = property::from_annotation(csv.metadata.annotation(labels::PROPERTIES));
        let mut properties = annotated.unwrap_or_else(|| property::of_spec(&csv.spec));

        let mut package = stated_package(&properties);
        if package.is_none()
            && let Some(subscribed) = subscribed_package
        {
            properties.push(Property::package(subscribed, field::text(&csv.spec.version)));
            package = Some(subscribed.into());
        }

        Self {
            name: csv.metadata.name.clone(),
            package: package.unwrap_or_default(),
            version: lenient_version(field::text(&csv.spec.version)),
            properties,
        }
    }

    /// A bundle as it would be once installed.
    pub fn from_bundle(bundle: &Bundle) -> Self {
        Self {
            name: bundle.name.clone(),
            package: bundle.package.clone(),
            version: Some(bundle.version.clone()),
            properties: bundle.properties.clone(),
        }
    }

    /// What a ClusterExtension has installed, according to its status.
    pub fn of_bundle_status(extension: &ClusterExtension) -> Option<Self> {
        let install = extension.status.install.as_ref()?;

        Some(Self {
            name: install.bundle.name.clone(),
            package: extension.package().into(),
            version: lenient_version(&install.bundle.version),
            properties: property::from_annotation(&install.properties).unwrap_or_default(),
        })
    }

    /// The same operator, with no dependencies.
    pub fn without_needs(mut self) -> Self {
        self.properties.retain(|property| !is_dependency(property));
        self
    }

    pub fn has_dependencies(&self) -> bool {
        self.properties.iter().any(is_dependency)
    }

    pub(crate) fn facts(&self) -> Facts<'_> {
        Facts { package: &self.package, version: self.version.as_ref(), properties: &self.properties }
    }
}

fn stated_package(properties: &[Property]) -> Option<String> {
    let identity: Value = property::values(properties, property::PACKAGE).next()?;
    identity["packageName"].as_str().map(String::from)
}
