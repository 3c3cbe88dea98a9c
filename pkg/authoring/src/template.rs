//! Catalog templates, which name bundles by their images. One is expanded once those bundles have been rendered.

mod semver;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use olm_api::Json;
use serde_json::Value;

use crate::catalog::{field, text_field};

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
            "olm.template.basic" => {
                let entries = field(document, "entries").list("");
                check_bundles_are_bare(entries)?;
                Ok(Some(Self::Basic(entries.to_vec())))
            }
            "olm.semver" => {
                semver::check_fields(document)?;
                Ok(Some(Self::Semver(document.clone())))
            }
            "olm.template.substitutes" => bail!("substitutes templates are not supported; use a basic template"),
            _ => Ok(None),
        }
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
