//! Reads a bundle's manifests back from the part of a catalog that is on disk.
//!
//! Most catalogs hold only some metadata of each CSV, and leave the manifests in the bundle's image. For those, a
//! stand-in CSV is made from the metadata, so that whoever shows a package needs to know only one shape.

use base64::prelude::*;
use olm_api::{Json, json, kind};
use serde_json::{Value, json};

use crate::{
    Bundle, Catalog, Content, Error, Result,
    budget::{self, Budget},
    bundle::is_csv,
    document::{self, lower_keys},
    property,
};

/// The part of a bundle that is kept on disk.
pub struct Detail {
    pub objects: Vec<Value>,
    /// The real CSV, or one that has only what the catalog shows of it.
    pub csv: Value,
}

impl Catalog {
    pub fn detail(&self, bundle: &Bundle) -> Result<Detail> {
        let budget = Budget::bundle();
        let mut reader = ManifestReader::open(self, bundle, &budget)?;

        let mut objects = Vec::new();
        while let Some(object) = reader.next_manifest()? {
            budget.hold(budget::memory(&object)).map_err(|exceeded| Error::new(&bundle.name, exceeded))?;
            objects.push(object);
        }

        let csv = match objects.iter().find(|object| is_csv(object)) {
            Some(csv) => csv.clone(),
            None => reader.into_stand_in()?,
        };
        Ok(Detail { objects, csv })
    }

    /// Only the CSV of [`Self::detail`], for a caller that holds many within one budget.
    pub fn csv(&self, bundle: &Bundle, budget: &Budget) -> Result<Value> {
        let csv = ManifestReader::open(self, bundle, budget)?.into_csv()?;

        budget.hold(budget::memory(&csv)).map_err(|exceeded| Error::new(&bundle.name, exceeded))?;
        Ok(csv)
    }

    /// The manifests of a bundle that the catalog holds itself.
    pub fn content(&self, bundle: &Bundle) -> Result<Content> {
        let objects = self.detail(bundle)?.objects;
        Content::new(objects).map_err(|cause| Error::new(&bundle.name, cause))
    }
}

/// Goes through the properties of a bundle's document, and decodes one manifest at a time.
struct ManifestReader<'a> {
    catalog: &'a Catalog,
    bundle: &'a Bundle,
    budget: &'a Budget,
    unread_properties: std::vec::IntoIter<Value>,
    /// The value of the last `olm.csv.metadata` property that has been read.
    csv_metadata: Value,
    related_images: Value,
}

impl<'a> ManifestReader<'a> {
    fn open(catalog: &'a Catalog, bundle: &'a Bundle, budget: &'a Budget) -> Result<Self> {
        budget.read(bundle.document.length()).map_err(|exceeded| Error::new(&bundle.name, exceeded))?;
        let mut document = catalog.parse_document(&bundle.name, bundle.document)?;
        let properties = std::mem::take(document.slot(&["properties"]).items());

        Ok(Self {
            catalog,
            bundle,
            budget,
            unread_properties: properties.into_iter(),
            csv_metadata: Value::Null,
            related_images: document.unset("relatedimages").unwrap_or_default(),
        })
    }

    fn next_manifest(&mut self) -> Result<Option<Value>> {
        while let Some(entry) = self.unread_properties.next() {
            let mut entry = lower_keys(entry);

            match entry.text("/type") {
                property::CSV_METADATA => self.csv_metadata = entry.unset("value").unwrap_or_default(),
                property::OBJECT => {
                    let manifest = self.decode(entry.text("/value/data"))?;
                    if !manifest.is_null() {
                        return Ok(Some(manifest));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn decode(&self, encoded: &str) -> Result<Value> {
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|error| Error::new(&self.bundle.name, error))?;
        document::first_within(self.budget, &self.bundle.name, bytes.as_slice())
    }

    /// Reads no further than the CSV.
    fn into_csv(mut self) -> Result<Value> {
        while let Some(manifest) = self.next_manifest()? {
            if is_csv(&manifest) {
                return Ok(manifest);
            }
        }
        self.into_stand_in()
    }

    /// Makes up a CSV, once all properties have been read and none held a real one.
    fn into_stand_in(self) -> Result<Value> {
        let package = self.catalog.packages.get(&self.bundle.package);
        let package_length = package.map_or(0, |package| package.document.length());
        self.budget.read(package_length).map_err(|exceeded| Error::new(&self.bundle.name, exceeded))?;

        let package_document = match package {
            Some(package) => self.catalog.describe(package)?,
            None => Value::Null,
        };
        Ok(stand_in_csv(self.bundle, self.csv_metadata, &self.related_images, &package_document))
    }
}

/// `spec` starts as the `olm.csv.metadata` property, most of whose fields have the names that they have in a CSV.
fn stand_in_csv(bundle: &Bundle, mut spec: Value, related_images: &Value, package_document: &Value) -> Value {
    let metadata = json!({
        "name": bundle.name,
        "annotations": spec.unset("annotations"),
        "labels": spec.unset("labels"),
    });

    let icon = package_document.get("icon").filter(|icon| icon.is_object());
    let other_fields = json!({
        "customresourcedefinitions": spec.unset("crdDescriptions"),
        "apiservicedefinitions": spec.unset("apiServiceDefinitions"),
        "description": spec.get("description").unwrap_or(&package_document["description"]),
        "version": bundle.version,
        "icon": icon.map_or(spec["icon"].clone(), |icon| json!([icon])),
        "relatedImages": related_images,
        "install": {"strategy": "deployment"},
    });
    json::merge(&mut spec, &other_fields);

    let mut csv = json!({
        "apiVersion": kind::CSV.api_version,
        "kind": kind::CSV.kind,
        "metadata": metadata,
        "spec": spec,
    });
    json::drop_nulls(&mut csv);
    csv
}
