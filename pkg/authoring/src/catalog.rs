//! The documents of a catalog, from any of the things that can hold one.

use std::fs::File;
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::*;
use olm_api::{Json, json};
use olm_catalog::{
    Builder, Catalog,
    bundle::{Directory, is_csv},
    document, fbc, property, sqlite,
};
use olm_registry::{Credentials, Images, Pulled, Reference};
use serde_json::{Value, json};

use crate::{
    Mode,
    bundle::is_bundle,
    loose::{self, Loose},
};

/// Reads folders, databases and images.
pub struct Reader<'a> {
    pub images: &'a Images,
    pub credentials: &'a dyn Fn(&Reference) -> Credentials,
    /// Names the image of a bundle's folder, from `{{.Package}}`, `{{.Name}}` and `{{.Version}}`.
    pub image_template: &'a str,
}

#[derive(Default)]
pub struct Documents {
    pub all: Vec<Value>,
    loose: Vec<Loose>,
}

/// A field whose name may be in any case.
pub(crate) fn field<'a>(document: &'a Value, name: &str) -> &'a Value {
    document
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map_or(&Value::Null, |(_, value)| value)
}

pub fn package_of(document: &Value) -> &str {
    field(document, if field(document, "schema") == "olm.package" { "name" } else { "package" }).text("")
}

/// The folders at or below `root` that are bundles. A folder that has any is read as nothing else.
pub fn bundles_below(root: &Path) -> Vec<PathBuf> {
    let annotations = document::visible_files(root)
        .unwrap_or_default()
        .into_iter()
        .filter(|it| it.ends_with("metadata/annotations.yaml"));
    let found: Vec<_> =
        annotations.filter_map(|it| Some(it.parent()?.parent()?.to_owned())).filter(|it| is_bundle(it)).collect();
    if found.is_empty() && is_bundle(root) { vec![root.into()] } else { found }
}

fn bundle_document(Directory { content, package, properties, .. }: &Directory, image: &str) -> Value {
    let manifests = content.manifests();
    let pods = manifests[0].list("/spec/install/spec/deployments").iter().map(|it| &it["spec"]["template"]["spec"]);
    let containers = pods.flat_map(|pod| pod.list("/containers").iter().chain(pod.list("/initContainers")));
    let mut related: Vec<_> =
        manifests[0].list("/spec/relatedImages").iter().map(|it| (it.text("/image"), it.text("/name"))).collect();
    for other in containers.map(|it| it.text("/image")).chain([image]) {
        if !other.is_empty() && related.iter().all(|(known, _)| *known != other) {
            related.push((other, ""));
        }
    }
    related.sort();
    let mut document = fbc::bundle(package, content.name(), image, properties, &manifests);
    document["relatedImages"] = related.iter().map(|(image, name)| json!({"name": name, "image": image})).collect();
    document
}

impl Documents {
    fn add_bundle(&mut self, bundle: &Directory, image: &str) -> Result<()> {
        self.all.push(bundle_document(bundle, image));
        let Directory { content, package, channels, default_channel, .. } = bundle.clone();
        self.loose.push(Loose {
            package,
            version: content.version().parse()?,
            entry: content.entry(),
            channels,
            default_channel,
        });
        Ok(())
    }

    /// Older formats are converted, so whatever could not be is an error and not a silent loss.
    fn add_catalog(&mut self, catalog: &Catalog) -> Result<()> {
        let faults: Vec<_> = catalog.problems.iter().map(ToString::to_string).collect();
        ensure!(faults.is_empty() || catalog.is_file_based(), "{}", faults.join("\n"));
        for text in catalog.documents(&Default::default()) {
            self.all.push(serde_json::from_slice(&text?)?);
        }
        Ok(())
    }

    /// Gives a package and channels to the bundles that have none.
    pub fn link(&mut self, mode: Mode) {
        let known: BTreeSet<_> =
            self.all.iter().filter(|it| field(it, "schema") == "olm.package").map(package_of).collect();
        let added =
            loose::documents(self.loose.iter().filter(|it| !known.contains(it.package.as_str())).collect(), mode);
        self.all.extend(added);
    }

    pub fn load(&self, scratch: &Path) -> Result<Catalog> {
        let mut builder = Builder::new(scratch, olm_catalog::Format::FileBased)?;
        self.all.iter().for_each(|document| builder.add_package(package_of(document), Ok(vec![document.clone()])));
        Ok(builder.finish()?)
    }
}

impl Reader<'_> {
    /// `source` is a path, `-` for standard input, or else an image.
    pub async fn read(&self, source: &str, into: &mut Documents) -> Result<()> {
        let (path, scratch) = (Path::new(source), self.images.store.scratch());
        let is_database = || {
            let mut head = [0; 15];
            File::open(path).and_then(|mut it| std::io::Read::read_exact(&mut it, &mut head)).is_ok()
                && &head == b"SQLite format 3"
        };
        if source == "-" || (path.exists() && !path.is_file() && !path.is_dir()) {
            let budget = olm_catalog::budget::Budget::edited_catalog();
            into.all.extend(if source == "-" {
                document::all_within(&budget, "standard input", std::io::stdin().lock())?
            } else {
                document::all_within(&budget, source, File::open(path)?)?
            });
            return Ok(());
        }
        if path.is_file() && is_database() {
            return into.add_catalog(&sqlite::load(path, scratch)?);
        }
        if !path.exists() {
            let missing = || format!("{source} is neither a path that exists nor an image that can be read");
            let image: Reference = source
                .parse()
                .ok()
                .filter(|_| source.contains([':', '/']) && !source.starts_with(['.', '/']))
                .with_context(missing)?;
            return match self
                .images
                .catalog_or_bundle(&image, &(self.credentials)(&image))
                .await
                .with_context(missing)?
            {
                Pulled::Bundle(bundle) => into.add_bundle(&bundle, source),
                Pulled::Catalog(catalog) => into.add_catalog(&catalog),
            };
        }
        let bundles = bundles_below(path);
        for root in &bundles {
            let bundle = Directory::read(root).with_context(|| root.display().to_string())?;
            let image = self
                .image_template
                .replace("{{.Package}}", &bundle.package)
                .replace("{{.Name}}", bundle.content.name());
            into.add_bundle(&bundle, &image.replace("{{.Version}}", &bundle.content.version().replace('+', "_")))?;
        }
        if bundles.is_empty() {
            match fbc::documents(path)? {
                Some(documents) => into.all.extend(documents),
                None => into.add_catalog(&olm_catalog::legacy::load_directory(path, scratch)?)?,
            }
        }
        Ok(())
    }
}

/// The order of `opm render`: by package, then package, channels, bundles, other schemas, deprecations.
pub fn sort(documents: &mut [Value]) {
    documents.sort_by_cached_key(|it| {
        let schema = field(it, "schema").text("");
        let rank = ["olm.package", "olm.channel", "olm.bundle", "", "olm.deprecations"]
            .iter()
            .position(|known| *known == schema)
            .unwrap_or(3);
        let name = if rank == 3 { schema } else { field(it, "name").text("") };
        (package_of(it).is_empty(), package_of(it).to_owned(), rank, name.to_owned())
    });
}

/// Replaces the manifests of a bundle that has an image by what a catalog shows of its CSV.
pub fn keep_only_csv_metadata(bundle: &mut Value) {
    let decode = |it: &Value| {
        document::all("", BASE64_STANDARD.decode(it.text("/value/data")).ok()?.as_slice()).ok()?.into_iter().next()
    };
    let objects = bundle.list("/properties").iter().filter(|it| it["type"] == property::OBJECT);
    let Some(csv) = objects.filter_map(decode).find(is_csv).filter(|_| !bundle.text("/image").is_empty()) else {
        return;
    };
    let shown = [
        "description",
        "displayName",
        "installModes",
        "keywords",
        "links",
        "maintainers",
        "maturity",
        "minKubeVersion",
        "nativeAPIs",
        "provider",
    ];
    let mut value: Value = shown.into_iter().map(|key| (key, csv["spec"][key].clone())).collect();
    let moved = json!({"annotations": csv["metadata"]["annotations"], "labels": csv["metadata"]["labels"],
        "crdDescriptions": csv["spec"]["customresourcedefinitions"], "apiServiceDefinitions": csv["spec"]["apiservicedefinitions"]});
    json::merge(&mut value, &moved);
    json::drop_nulls(&mut value);
    let properties = bundle.slot(&["properties"]).items();
    properties.retain(|it| it["type"] != property::OBJECT && it["type"] != property::CSV_METADATA);
    properties.push(json!({"type": property::CSV_METADATA, "value": value}));
}

/// A package's document. The icon's type is found from its bytes.
pub fn init(name: &str, default_channel: &str, description: Option<String>, icon: Option<Vec<u8>>) -> Result<Value> {
    ensure!(
        olm_api::meta::is_dns_label(name),
        "{name:?} is no package name; use lower-case letters, digits and inner dashes"
    );
    let describe = |bytes: Vec<u8>| {
        let kind = match bytes.as_slice() {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, ..] => "image/jpeg",
            [b'G', b'I', b'F', ..] => "image/gif",
            text if text.windows(4).any(|it| it == b"<svg") => "image/svg+xml",
            _ => bail!("the icon is not a PNG, JPEG, GIF or SVG picture"),
        };
        Ok(json!({"base64data": BASE64_STANDARD.encode(bytes), "mediatype": kind}))
    };
    let mut package = fbc::package(name, default_channel);
    json::merge(&mut package, &json!({"description": description, "icon": icon.map(describe).transpose()?}));
    Ok(package)
}
