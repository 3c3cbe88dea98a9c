//! Reads what the index needs of an `olm.bundle` document.

use std::sync::Arc;

use olm_api::Json;
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Builder,
    fields::Fields,
    index::Incoming,
    limits::{PROPERTY_BYTES, check_length},
};
use crate::{Bundle, Property, budget, document::lower_keys, property};

/// A property whose value is still text.
#[derive(Deserialize)]
pub(crate) struct RawProperty<'a> {
    #[serde(rename = "type", alias = "Type", alias = "TYPE")]
    pub kind: String,
    #[serde(borrow, alias = "Value", alias = "VALUE")]
    pub value: Option<&'a RawValue>,
}

/// What a bundle's properties come to.
#[derive(Default)]
struct Properties {
    /// Those that stay in memory.
    indexed: Vec<Property>,
    /// About how many bytes those take as values.
    memory: usize,
    /// The values of the `olm.package` properties, with their keys in lower case. There should be one.
    identities: Vec<Value>,
    has_manifests: bool,
}

impl Builder {
    pub(super) fn index_bundle(&mut self, document: Incoming) -> Result<(), String> {
        let Incoming { package, name, fields, span, .. } = document;

        let properties = self.read_properties(&fields)?;
        let version = stated_version(&package, &name, &properties.identities)?;

        let image: String = fields.get("image")?;
        if image.is_empty() && !properties.has_manifests {
            return Err(format!("bundle {name} has neither an image nor manifests"));
        }

        self.meter.charge_bytes(image.len())?;
        self.charge_package(&package, properties.memory)?;

        let bundle = Bundle {
            name,
            package: package.clone(),
            version,
            image,
            properties: properties.indexed,
            inline: properties.has_manifests,
            deprecation: None,
            document: span,
        };
        self.draft(package).bundles.push(Arc::new(bundle));
        Ok(())
    }

    fn read_properties(&mut self, fields: &Fields) -> Result<Properties, String> {
        let mut properties = Properties::default();

        for RawProperty { kind, value } in fields.get::<Vec<RawProperty>>("properties")? {
            // These two are most of a catalog's bytes. They stay on disk, and are not even parsed.
            if kind == property::OBJECT {
                properties.has_manifests = true;
                continue;
            }
            if kind == property::CSV_METADATA {
                continue;
            }

            let text = value.map_or("null", RawValue::get);
            self.meter.charge_bytes(PROPERTY_BYTES + kind.len() + text.len())?;
            properties.memory += budget::memory_of_json(text) + kind.len();

            let value: Value = serde_json::from_str(text).map_err(|error| format!("property {kind}: {error}"))?;
            let mut property = Property::new(&kind, &value);
            property.kind = self.share(property.kind);

            // No two bundles have the same identity, so there is nothing to share in it.
            if kind == property::PACKAGE {
                properties.identities.push(lower_keys(value));
            } else {
                property.text = self.share(property.text);
            }
            properties.indexed.push(property);
        }

        properties.indexed.shrink_to_fit();
        Ok(properties)
    }

    /// The catalog's one copy of a text.
    fn share(&mut self, text: Arc<str>) -> Arc<str> {
        if let Some(known) = self.shared_texts.get(&text) {
            return known.clone();
        }

        self.shared_texts.insert(text.clone());
        text
    }
}

/// The version in a bundle's `olm.package` property, which must name the same package as the document does.
fn stated_version(package: &str, bundle: &str, identities: &[Value]) -> Result<Version, String> {
    let [identity] = identities else {
        return Err(format!("bundle {bundle} must have exactly one olm.package property"));
    };
    if identity.text("/packagename") != package {
        let stated = &identity["packagename"];
        return Err(format!("bundle {bundle} of package {package} says it is of package {stated}"));
    }

    let version = identity.text("/version");
    check_length("version", version)?;
    version.parse().map_err(|error| format!("bundle {bundle}: version {} is not SemVer: {error}", identity["version"]))
}
