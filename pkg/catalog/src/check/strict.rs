//! The faults for which `opm` refuses a catalog, though we can load and serve it.
//!
//! Only an author is told of them. A cluster goes on using a catalog that has one.

use std::collections::BTreeMap;

use base64::prelude::*;
use olm_api::{Json, json};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{
    Release, Version,
    builder::{bundle::RawProperty, fields::Fields},
    document::lower_keys,
    error::without_position,
    property,
    schema::{DocumentId, Schema},
};

/// Says what is wrong with an image reference, if anything is.
pub type ImageCheck = fn(&str) -> Option<String>;

pub(super) struct Flaw {
    pub cause: String,
    pub fix: String,
}

impl Flaw {
    fn new(cause: impl ToString, fix: impl ToString) -> Self {
        Self { cause: cause.to_string(), fix: fix.to_string() }
    }

    fn malformed(cause: String) -> Self {
        Self::new(cause, "correct that field")
    }
}

// Most fields of these four are only there to have their types checked.

#[derive(Default, Deserialize)]
struct Icon {
    base64data: Option<String>,
    #[serde(rename = "mediatype")]
    _media_type: Option<String>,
}

#[derive(Deserialize)]
struct RelatedImage {
    #[serde(rename = "name")]
    _name: Option<String>,
    #[serde(alias = "Image")]
    image: Option<String>,
}

#[derive(Deserialize)]
struct Manifest {
    data: Option<String>,
}

#[derive(Deserialize)]
struct CsvMetadata {
    #[serde(rename = "annotations")]
    _annotations: Option<BTreeMap<String, Option<String>>>,
    #[serde(rename = "labels")]
    _labels: Option<BTreeMap<String, Option<String>>>,
    #[serde(rename = "keywords")]
    _keywords: Option<Vec<Option<String>>>,
}

/// The flaws of a document that the builder has taken.
pub(super) fn flaws(id: &DocumentId, text: &str, image_fault: ImageCheck) -> Vec<Flaw> {
    let Ok(fields) = Fields::parse(text) else { return Vec::new() };

    let outcomes = match id.schema {
        Some(Schema::Package) => vec![check_description(&fields), check_icon(&fields)],
        Some(Schema::Channel) => vec![check_name(id)],
        Some(Schema::Bundle) => check_bundle(id, &fields, image_fault),
        Some(Schema::Deprecations) | None => Vec::new(),
    };
    outcomes.into_iter().filter_map(Result::err).collect()
}

fn check_name(id: &DocumentId) -> Result<(), Flaw> {
    if id.name.is_empty() { Err(Flaw::new("it has no name", "give it one")) } else { Ok(()) }
}

fn check_description(package: &Fields) -> Result<(), Flaw> {
    package.get::<String>("description").map_err(Flaw::malformed)?;
    Ok(())
}

fn check_icon(package: &Fields) -> Result<(), Flaw> {
    let icon: Icon = package.get("icon").map_err(Flaw::malformed)?;
    check_base64("its icon", &icon.base64data.unwrap_or_default())
}

/// Go's decoder passes over line breaks, and over no other space.
fn check_base64(subject: &str, text: &str) -> Result<(), Flaw> {
    match BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")) {
        Ok(_) | Err(base64::DecodeError::InvalidLastSymbol(..)) => Ok(()),
        Err(_) => Err(Flaw::new(format!("{subject} is not base64"), "encode it again")),
    }
}

fn check_bundle(id: &DocumentId, bundle: &Fields, image_fault: ImageCheck) -> Vec<Result<(), Flaw>> {
    let mut outcomes = vec![check_name(id)];

    for stated in bundle.get::<Vec<RawProperty>>("properties").unwrap_or_default() {
        outcomes.push(check_property(id, &stated));
    }

    match bundle.get::<Vec<RelatedImage>>("relatedimages") {
        Ok(images) => outcomes.extend(images.iter().map(|related| check_related_image(related, image_fault))),
        Err(cause) => outcomes.push(Err(Flaw::malformed(cause))),
    }
    outcomes
}

/// Published catalogs have related images that are empty, so `opm` allows those.
fn check_related_image(related: &RelatedImage, image_fault: ImageCheck) -> Result<(), Flaw> {
    match related.image.as_deref().filter(|image| !image.is_empty()).and_then(image_fault) {
        Some(cause) => Err(Flaw::new(format!("relatedImages: {cause}"), "write it like registry.example.com/name:tag")),
        None => Ok(()),
    }
}

fn check_property(id: &DocumentId, stated: &RawProperty) -> Result<(), Flaw> {
    let kind = stated.kind.as_str();
    let Some(value) = stated.value else { return Ok(()) };

    match kind {
        property::PACKAGE => check_release(id, &lower_keys(decode(kind, value)?)),
        property::OBJECT => check_base64("a manifest", &decode::<Manifest>(kind, value)?.data.unwrap_or_default()),
        property::CSV_METADATA => decode::<CsvMetadata>(kind, value).map(drop),
        _ => Ok(()),
    }
}

fn decode<T: DeserializeOwned>(kind: &str, value: &RawValue) -> Result<T, Flaw> {
    serde_json::from_str(value.get())
        .map_err(|error| Flaw::malformed(format!("property {kind}: {}", without_position(&error))))
}

/// `identity` is the value of an `olm.package` property, with its keys in lower case.
fn check_release(id: &DocumentId, identity: &Value) -> Result<(), Flaw> {
    let stated: Option<String> =
        json::decode(&identity["release"]).map_err(|_| Flaw::new("its release is no string", "put it in quotes"))?;
    let Some(stated) = stated.filter(|stated| !stated.is_empty()) else { return Ok(()) };

    let fix = "use at most 20 letters, digits, dashes and dots, and start no number with a zero";
    let release: Release = stated.parse().map_err(|invalid| Flaw::new(invalid, fix))?;

    // The builder has refused a version that cannot be read.
    let Ok(version) = identity.text("/version").parse::<Version>() else { return Ok(()) };
    if !version.build.is_empty() {
        return Err(Flaw::new("it has both a release and build metadata", "remove the version's + and what follows"));
    }

    let fixed_name = release.bundle_name(&id.package, &version);
    if id.name != fixed_name {
        return Err(Flaw::new("a bundle with a release has a fixed name", format!("name it {fixed_name}")));
    }
    Ok(())
}
