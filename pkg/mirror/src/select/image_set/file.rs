//! An ImageSetConfiguration as it is written.
//!
//! An unknown key is refused, as oc-mirror refuses it. A mistyped `packages` would otherwise mirror a whole catalog.
//! The fields that are plain `Value`s are those that are known, and are not acted on.

use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct File {
    pub api_version: String,
    pub kind: String,
    pub mirror: Mirror,
    #[serde(rename = "metadata")]
    pub _metadata: Value,
    pub archive_size: Value,
    pub storage_config: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Mirror {
    pub operators: Vec<Operator>,
    pub additional_images: Vec<Image>,
    pub blocked_images: Vec<Image>,
    pub helm: Helm,
    pub platform: Value,
    pub samples: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Operator {
    pub catalog: String,
    pub packages: Vec<Package>,
    pub full: bool,
    pub target_catalog: Text,
    pub target_tag: Text,
    pub target_name: Value,
    pub target_catalog_source_template: Value,
    pub skip_dependencies: Value,
    pub original_ref: Value,
    pub platforms: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Package {
    pub name: String,
    pub channels: Vec<Channel>,
    pub default_channel: Text,
    pub min_version: Text,
    pub max_version: Text,
    pub min_bundle: Value,
    pub bundles: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Channel {
    pub name: Text,
    pub min_version: Text,
    pub max_version: Text,
    pub min_bundle: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Image {
    pub name: String,
    pub target_repo: Value,
    pub target_tag: Value,
    pub platforms: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Helm {
    pub repositories: Vec<Repository>,
    pub local: Vec<Chart>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Repository {
    #[serde(rename = "name")]
    pub _name: Value,
    pub url: String,
    pub charts: Vec<Chart>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Chart {
    pub name: String,
    pub version: Text,
    pub path: String,
    pub image_paths: Value,
    pub values: Value,
    pub values_files: Value,
}

/// A string that YAML may have read as a number. An empty one is the same as none.
#[derive(Default)]
pub(super) struct Text(pub Option<String>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(olm_api::field::optional(text.trim().to_owned()))),
            // Once read, 4.10 cannot be told from 4.1.
            Value::Number(number) => {
                Err(D::Error::custom(format!("it reads as the number {number}; put it in quotes")))
            }
            _ => Err(D::Error::custom("it must be a string")),
        }
    }
}
