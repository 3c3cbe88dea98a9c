//! Catalog templates, which name bundles by their images. One is expanded once those bundles have been rendered.

mod semver;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use olm_api::Json;
use serde_json::{Value, json};

use crate::catalog::{field, text_field};

const BASIC: &str = "olm.template.basic";

pub enum Template {
    /// The documents of a catalog, in which each bundle has nothing but an image.
    Basic(Vec<Value>),
    /// Lists of bundles, from whose versions the channels follow.
    Semver(Value),
}

impl Template {
    /// `None` for a document that is no template.
    pub fn of(document: &Value) -> Result<Option<Self>> {
        match text_field(document, "schema") {
            BASIC => Self::basic(field(document, "entries").list("").to_vec()).map(Some),
            "olm.semver" => {
                semver::check_fields(document)?;
                Ok(Some(Self::Semver(document.clone())))
            }
            "olm.template.substitutes" => bail!("substitutes templates are not supported; use a basic template"),
            _ => Ok(None),
        }
    }

    pub fn basic(entries: Vec<Value>) -> Result<Self> {
        check_bundles_are_bare(&entries)?;
        Ok(Self::Basic(entries))
    }

    pub fn images(&self) -> BTreeSet<&str> {
        match self {
            Self::Basic(entries) => {
                entries.iter().filter(|entry| is_bundle(entry)).map(|bundle| bundle.text("/image")).collect()
            }
            Self::Semver(template) => semver::images(template),
        }
    }

    /// `rendered` has the document of each of [`Self::images`].
    pub fn expand(&self, rendered: &BTreeMap<String, Value>) -> Result<Vec<Value>> {
        match self {
            Self::Basic(entries) => {
                let others = entries.iter().filter(|entry| !is_bundle(entry));
                Ok(others.chain(rendered.values()).cloned().collect())
            }
            Self::Semver(template) => semver::expand(template, rendered),
        }
    }
}

/// The basic template that expands to these documents of a catalog.
pub fn of_catalog(mut documents: Vec<Value>) -> Result<Value> {
    for document in &mut documents {
        if text_field(document, "schema") == "olm.bundle" {
            let image = text_field(document, "image");
            let name = text_field(document, "name");
            ensure!(!image.is_empty(), "bundle {name} has no image, which is all that a template keeps of a bundle");

            *document = json!({"schema": "olm.bundle", "image": image});
        }
    }
    Ok(json!({"schema": BASIC, "entries": documents}))
}

fn is_bundle(entry: &Value) -> bool {
    entry["schema"] == "olm.bundle"
}

/// Rendering would silently overwrite these fields.
fn check_bundles_are_bare(entries: &[Value]) -> Result<()> {
    for entry in entries {
        let has_rendered_field = ["package", "properties", "relatedImages"].iter().any(|key| entry.get(key).is_some());
        if is_bundle(entry) && has_rendered_field {
            bail!("the bundle of image {} has more than an image; remove the rest", entry["image"]);
        }
    }
    Ok(())
}
