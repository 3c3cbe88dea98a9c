//! The documents of a file-based catalog, as an author assembles and edits them.

mod chart;
mod reader;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::*;
use olm_api::{Json, json, meta::is_dns_label};
use olm_catalog::{
    Builder, Catalog, Filter, Format, Icon, Precedence,
    bundle::{Directory, is_csv},
    document, fbc, property,
};
pub use reader::{Reader, bundles_below, is_chart_folder};
use serde_json::{Value, json};

use crate::{
    Mode,
    loose::{self, LooseBundle},
};

#[derive(Default)]
pub struct Documents {
    pub all: Vec<Value>,
    /// What was left out without harm to the catalog.
    pub warnings: Vec<String>,
    loose_bundles: Vec<LooseBundle>,
    /// The icons of charts that have been asked for, by their URLs.
    icons: BTreeMap<String, Option<Icon>>,
}

impl Documents {
    /// Puts each loose bundle in its channels, and makes the packages and channels that are missing.
    pub fn link(&mut self, mode: Mode) -> Result<()> {
        let declared: BTreeSet<&str> =
            self.all.iter().filter(|document| is_package(document)).map(package_of).collect();
        let (mut of_declared, of_new): (Vec<_>, Vec<_>) =
            self.loose_bundles.iter().partition(|bundle| declared.contains(bundle.package.as_str()));

        of_declared.sort_by_key(|bundle| bundle.precedence());
        for bundle in of_declared {
            loose::join(&mut self.all, bundle, mode)?;
        }

        self.all.extend(loose::documents(of_new, mode));
        Ok(())
    }

    pub fn load(&self, scratch: &Path) -> Result<Catalog> {
        let mut builder = Builder::new(scratch, Format::FileBased)?;
        for document in &self.all {
            builder.add_package(package_of(document), Ok(vec![document.clone()]));
        }
        Ok(builder.finish()?)
    }

    fn add_bundle(&mut self, bundle: &Directory, image: &str) -> Result<()> {
        let manifests = bundle.content.manifests();
        let mut document = fbc::bundle(&bundle.package, bundle.content.name(), image, &bundle.properties, &manifests);
        // A bundle's CSV is its first manifest.
        document["relatedImages"] = related_images(&manifests[0], image);
        self.all.push(document);

        self.loose_bundles.push(LooseBundle {
            package: bundle.package.clone(),
            version: bundle.content.version().parse()?,
            entry: bundle.content.entry(),
            channels: bundle.channels.clone(),
            default_channel: bundle.default_channel.clone(),
            icon: Icon::of_csv(&manifests[0]),
        });
        Ok(())
    }

    /// Older formats are converted, so whatever could not be is an error and not a silent loss.
    fn add_catalog(&mut self, catalog: &Catalog) -> Result<()> {
        let problems: Vec<String> = catalog.problems.iter().map(ToString::to_string).collect();
        ensure!(problems.is_empty() || catalog.is_file_based(), "{}", problems.join("\n"));

        for text in catalog.documents(&Filter::default()) {
            self.all.push(serde_json::from_slice(&text?)?);
        }
        Ok(())
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct RelatedImage<'a> {
    image: &'a str,
    name: &'a str,
}

/// All that a mirror of a bundle needs: the images that its CSV lists, those that it runs, and its own.
fn related_images(csv: &Value, bundle_image: &str) -> Value {
    let mut related = Vec::new();
    for listed in csv.list("/spec/relatedImages") {
        related.push(RelatedImage { image: without_scheme(listed.text("/image")), name: listed.text("/name") });
    }

    let mut unnamed = vec![bundle_image];
    for deployment in csv.list("/spec/install/spec/deployments") {
        let pod = &deployment["spec"]["template"]["spec"];
        for container in pod.list("/containers").iter().chain(pod.list("/initContainers")) {
            unnamed.push(container.text("/image"));
        }
    }
    for image in unnamed {
        if !image.is_empty() && related.iter().all(|known| known.image != image) {
            related.push(RelatedImage { image, name: "" });
        }
    }

    related.sort();
    json::of(&related)
}

/// Some operators take an image as a URL, and their CSVs list it that way. `opm` refuses a catalog that does.
pub fn without_scheme(image: &str) -> &str {
    image.strip_prefix("oci://").or_else(|| image.strip_prefix("docker://")).unwrap_or(image)
}

/// A field whose name may be in any case, as Go reads JSON. It is null if it is absent.
pub fn field<'a>(document: &'a Value, name: &str) -> &'a Value {
    let Some(fields) = document.as_object() else {
        return &Value::Null;
    };
    fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

/// The text of a [`field`], which is empty if it is absent or is no string.
pub fn text_field<'a>(document: &'a Value, name: &str) -> &'a str {
    field(document, name).as_str().unwrap_or_default()
}

fn is_package(document: &Value) -> bool {
    text_field(document, "schema") == "olm.package"
}

pub fn package_of(document: &Value) -> &str {
    if is_package(document) { text_field(document, "name") } else { text_field(document, "package") }
}

/// `None` if the document of a bundle has no version that can be read.
pub fn precedence_of(bundle: &Value) -> Option<Precedence> {
    let identity = field(bundle, "properties").list("").iter().find(|stated| stated["type"] == property::PACKAGE)?;
    Precedence::parse(text_field(bundle, "name"), identity.text("/value/version"))
}

/// The documents that go in one file of a catalog's folder.
pub struct PackageFile<'a> {
    /// Relative to the catalog's folder, and with no extension.
    pub stem: PathBuf,
    pub documents: &'a [Value],
}

/// One file for each package. `documents` are in the order of [`sort`].
pub fn package_files(documents: &[Value]) -> Result<Vec<PackageFile<'_>>> {
    let mut files = Vec::new();
    for of_package in documents.chunk_by(|left, right| package_of(left) == package_of(right)) {
        let package = package_of(&of_package[0]);
        ensure!(package.is_empty() || is_dns_label(package), "{package:?} is no package name");

        files.push(PackageFile { stem: Path::new(package).join("catalog"), documents: of_package });
    }
    Ok(files)
}

pub(crate) fn check_package_name(name: &str) -> Result<()> {
    ensure!(is_dns_label(name), "{name:?} is no package name; use lower-case letters, digits and inner dashes");
    Ok(())
}

/// A document's place among those of its package.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    Package { name: String },
    Channel { name: String },
    Bundle { name: String },
    Other { schema: String },
    Deprecations { name: String },
}

/// Puts documents in the order of `opm render`. Those of no package come last.
pub fn sort(documents: &mut [Value]) {
    documents.sort_by_cached_key(|document| {
        let name = text_field(document, "name").to_owned();
        let position = match text_field(document, "schema") {
            "olm.package" => Position::Package { name },
            "olm.channel" => Position::Channel { name },
            "olm.bundle" => Position::Bundle { name },
            "olm.deprecations" => Position::Deprecations { name },
            schema => Position::Other { schema: schema.into() },
        };

        let package = package_of(document);
        (package.is_empty(), package.to_owned(), position)
    });
}

/// Replaces the manifests of a bundle that has an image by what a catalog shows of its CSV.
pub fn keep_only_csv_metadata(bundle: &mut Value) {
    if bundle.text("/image").is_empty() {
        return;
    }
    let Some(csv) = inline_csv(bundle) else {
        return;
    };

    let properties = bundle.slot(&["properties"]).items();
    properties.retain(|existing| existing["type"] != property::OBJECT && existing["type"] != property::CSV_METADATA);
    properties.push(json!({"type": property::CSV_METADATA, "value": csv_metadata(&csv)}));
}

fn inline_csv(bundle: &Value) -> Option<Value> {
    let decode = |object: &Value| {
        let bytes = BASE64_STANDARD.decode(object.text("/value/data")).ok()?;
        document::all("", bytes.as_slice()).ok()?.into_iter().next()
    };

    let objects = bundle.list("/properties").iter().filter(|stated| stated["type"] == property::OBJECT);
    objects.filter_map(decode).find(is_csv)
}

fn csv_metadata(csv: &Value) -> Value {
    let spec = &csv["spec"];
    let mut metadata = json!({
        "annotations": csv["metadata"]["annotations"],
        "apiServiceDefinitions": spec["apiservicedefinitions"],
        "crdDescriptions": spec["customresourcedefinitions"],
        "description": spec["description"],
        "displayName": spec["displayName"],
        "installModes": spec["installModes"],
        "keywords": spec["keywords"],
        "labels": csv["metadata"]["labels"],
        "links": spec["links"],
        "maintainers": spec["maintainers"],
        "maturity": spec["maturity"],
        "minKubeVersion": spec["minKubeVersion"],
        "nativeAPIs": spec["nativeAPIs"],
        "provider": spec["provider"],
    });
    json::drop_nulls(&mut metadata);
    metadata
}

/// The document of a new package.
pub fn init(name: &str, default_channel: &str, description: Option<String>, icon: Option<Vec<u8>>) -> Result<Value> {
    check_package_name(name)?;

    let mut package = fbc::package(name, default_channel);
    if let Some(description) = description {
        package["description"] = description.into();
    }
    if let Some(icon) = icon {
        package["icon"] = Icon::of_file(icon).context("the icon is not a PNG, JPEG, GIF or SVG picture")?.to_json();
    }
    Ok(package)
}
