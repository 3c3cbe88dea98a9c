//! A catalog: names, versions, edges and properties in memory; descriptions, icons and manifests on disk.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use base64::prelude::*;
use olm_api::Json;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Content, Error, Property, Range, Result,
    budget::{self, Budget},
    bundle::is_csv,
    document, property,
    spill::{Span, Spill},
};

#[derive(Debug)]
pub struct Catalog {
    /// No other catalog of this process has the same, not even another reading of the same source.
    pub serial: u64,
    pub packages: BTreeMap<String, Package>,
    /// What was left out, and why.
    pub problems: Vec<Error>,
    pub(crate) spill: Spill,
    /// Every document as it was read, those of faulty packages and of unknown schemas too.
    pub(crate) stored: Vec<Stored>,
    pub(crate) file_based: bool,
    /// The names of the packages that have each API or label, made when a dependency first asks.
    pub(crate) providers: OnceLock<HashMap<Property, Vec<String>>>,
}

/// Where a catalog's documents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Their author wrote them, so all the rules of file-based catalogs apply.
    FileBased,
    /// They were made from SQLite, gRPC, package manifests or a bundle, which have fewer rules.
    Converted,
}

#[derive(Debug)]
pub(crate) struct Stored {
    pub span: Span,
    /// Of the schema, package and name.
    pub hashes: [u64; 3],
}

pub(crate) fn hash(text: &str) -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(), text)
}

/// Selects documents by the exact text of their fields.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub schema: Option<String>,
    pub package: Option<String>,
    pub name: Option<String>,
}

#[derive(Debug, Default)]
pub struct Package {
    pub name: String,
    pub default_channel: String,
    /// By name.
    pub channels: Vec<Channel>,
    /// By name.
    pub bundles: Vec<Arc<Bundle>>,
    pub deprecation: Option<String>,
    pub(crate) document: Span,
}

#[derive(Debug, Default)]
pub struct Channel {
    pub name: String,
    /// From the head along `replaces`, then the entries that are skipped.
    pub entries: Vec<Entry>,
    /// How many entries are not skipped.
    pub(crate) chain: usize,
    pub deprecation: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replaces: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<String>,
    #[serde(alias = "skiprange", skip_serializing_if = "String::is_empty")]
    pub skip_range: String,
}

#[derive(Clone, Debug)]
pub struct Bundle {
    pub name: String,
    pub package: String,
    pub version: Version,
    pub image: String,
    /// Without manifests and display metadata.
    pub properties: Vec<Property>,
    /// Whether the catalog holds its manifests.
    pub inline: bool,
    pub deprecation: Option<String>,
    pub(crate) document: Span,
}

/// The part of a bundle that is kept on disk.
pub struct Detail {
    pub objects: Vec<Value>,
    /// The real CSV, or one that has only what the catalog shows of it.
    pub csv: Value,
}

impl Entry {
    pub fn replaces_or_skips(&self, other: &str) -> bool {
        self.replaces == other || self.skips.iter().any(|skipped| skipped == other)
    }

    /// Whether an installed version can upgrade straight to this entry.
    pub fn upgrades(&self, name: &str, version: Option<&Version>) -> bool {
        let in_range = |version| {
            !self.skip_range.is_empty() && Range::blang(&self.skip_range).is_ok_and(|range| range.contains(version))
        };
        self.name != name && (self.replaces_or_skips(name) || version.is_some_and(in_range))
    }
}

impl Channel {
    /// The entries that can be chosen, the head first.
    pub fn chain(&self) -> &[Entry] {
        &self.entries[..self.chain]
    }

    pub fn head(&self) -> &str {
        self.entries.first().map_or("", |entry| &entry.name)
    }
}

impl Package {
    pub fn bundle(&self, name: &str) -> Option<&Arc<Bundle>> {
        self.bundles.binary_search_by(|bundle| bundle.name.as_str().cmp(name)).ok().map(|index| &self.bundles[index])
    }

    pub fn channel(&self, name: &str) -> Option<&Channel> {
        let position = self.channels.binary_search_by(|channel| channel.name.as_str().cmp(name)).ok()?;
        self.channels.get(position)
    }

    /// The default channel, then the others by name.
    pub fn preferred_channels(&self) -> impl Iterator<Item = &Channel> {
        let others = self.channels.iter().filter(|channel| channel.name != self.default_channel);
        self.channel(&self.default_channel).into_iter().chain(others)
    }
}

impl Bundle {
    /// Whether it has the property that bars it from being installed.
    pub fn is_withdrawn(&self) -> bool {
        self.properties.iter().any(|property| &*property.kind == property::DEPRECATED)
    }
}

impl Catalog {
    fn read(&self, name: &str, span: Span) -> Result<Value> {
        let bytes = self.spill.read(span).map_err(|error| Error::new(name, error))?;
        serde_json::from_slice(&bytes).map(lower_keys).map_err(|error| Error::new(name, error))
    }

    /// The packages, by name, in which some bundle has an `olm.gvk` or `olm.label` property.
    pub fn providers(&self, wanted: &Property) -> impl Iterator<Item = &Package> + use<'_> {
        let index = self.providers.get_or_init(|| {
            let mut index = HashMap::<Property, Vec<String>>::new();
            for (name, package) in &self.packages {
                let all = package.bundles.iter().flat_map(|it| &it.properties);
                for property in all.filter(|it| [property::GVK, property::LABEL].contains(&&*it.kind)) {
                    let names = index.entry(property.clone()).or_default();
                    names.extend((names.last() != Some(name)).then(|| name.clone()));
                }
            }
            index
        });
        index.get(wanted).into_iter().flatten().filter_map(|name| self.packages.get(name))
    }

    /// Whether its documents are the author's own, and not converted from an older format.
    pub fn is_file_based(&self) -> bool {
        self.file_based
    }

    /// The positions of the documents that pass a filter, in the order in which they were read.
    pub fn select(&self, filter: &Filter) -> Vec<usize> {
        let wanted = [&filter.schema, &filter.package, &filter.name]
            .map(|it| it.as_deref().filter(|it| !it.is_empty()).map(hash));
        let passes = |index: &usize| {
            wanted.iter().zip(self.stored[*index].hashes).all(|(wanted, has)| wanted.is_none_or(|it| it == has))
        };
        (0..self.stored.len()).filter(passes).collect()
    }

    /// The JSON text of a document that [`Self::select`] gave.
    pub fn document(&self, position: usize) -> Result<Vec<u8>> {
        let stored = self.stored.get(position).ok_or_else(|| Error::new("catalog", "no such document"))?;
        self.spill.read(stored.span).map_err(|error| Error::new("store", error))
    }

    pub fn documents(&self, filter: &Filter) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.select(filter).into_iter().map(|position| self.document(position))
    }

    /// The package's document, with its icon and description.
    pub fn describe(&self, package: &Package) -> Result<Value> {
        self.read(&package.name, package.document)
    }

    /// Reads a bundle's manifests one by one, until `wants_more` says no. Returns a stand-in for its CSV if it has none.
    fn read_objects(
        &self,
        bundle: &Bundle,
        budget: &Budget,
        mut wants_more: impl FnMut(Value) -> Result<bool, budget::Exceeded>,
    ) -> Result<Option<Value>> {
        let failed = |cause: &dyn std::fmt::Display| Error::new(&bundle.name, cause);
        budget.read(bundle.document.length).map_err(|exceeded| failed(&exceeded))?;
        let mut document = self.read(&bundle.name, bundle.document)?;

        let mut metadata = Value::Null;
        let mut has_csv = false;
        for mut entry in std::mem::take(document.slot(&["properties"]).items()).into_iter().map(lower_keys) {
            match entry.text("/type") {
                property::CSV_METADATA => metadata = entry.slot(&["value"]).take(),
                property::OBJECT => {
                    let bytes = BASE64_STANDARD.decode(entry.text("/value/data")).map_err(|error| failed(&error))?;
                    let object = document::first_within(budget, &bundle.name, bytes.as_slice())?;
                    has_csv |= is_csv(&object);
                    if !object.is_null() && !wants_more(object).map_err(|exceeded| failed(&exceeded))? {
                        return Ok(None);
                    }
                }
                _ => {}
            }
        }

        if has_csv {
            return Ok(None);
        }
        let package = self.packages.get(&bundle.package);
        budget.read(package.map_or(0, |package| package.document.length)).map_err(|exceeded| failed(&exceeded))?;
        self.stand_in(bundle, metadata, &document["relatedimages"]).map(Some)
    }

    pub fn detail(&self, bundle: &Bundle) -> Result<Detail> {
        let budget = Budget::bundle();
        let mut objects = Vec::new();
        let stand_in = self.read_objects(bundle, &budget, |object| {
            budget.hold(budget::memory(&object))?;
            objects.push(object);
            Ok(true)
        })?;

        let csv = stand_in.or_else(|| objects.iter().find(|object| is_csv(object)).cloned()).unwrap_or_default();
        Ok(Detail { objects, csv })
    }

    /// Only the CSV of [`Self::detail`], for a caller that holds many within one budget.
    pub fn csv(&self, bundle: &Bundle, budget: &Budget) -> Result<Value> {
        let mut real = None;
        let stand_in = self.read_objects(bundle, budget, |object| {
            real = Some(object).filter(is_csv);
            Ok(real.is_none())
        })?;

        let csv = real.or(stand_in).unwrap_or_default();
        budget.hold(budget::memory(&csv)).map_err(|exceeded| Error::new(&bundle.name, exceeded))?;
        Ok(csv)
    }

    fn stand_in(&self, bundle: &Bundle, mut spec: Value, images: &Value) -> Result<Value> {
        let package =
            self.packages.get(&bundle.package).map(|package| self.describe(package)).transpose()?.unwrap_or_default();
        let metadata =
            json!({"name": bundle.name, "annotations": spec.unset("annotations"), "labels": spec.unset("labels")});
        let rest = json!({
            "customresourcedefinitions": spec.unset("crdDescriptions"), "apiservicedefinitions": spec.unset("apiServiceDefinitions"),
            "description": spec.get("description").unwrap_or(&package["description"]), "version": bundle.version,
            "icon": package.get("icon").filter(|icon| icon.is_object()).map(|icon| [icon]), "relatedImages": images,
            "install": {"strategy": "deployment"},
        });
        olm_api::json::merge(&mut spec, &rest);
        let mut csv = json!({"apiVersion": olm_api::kind::CSV.api_version, "kind": "ClusterServiceVersion", "metadata": metadata, "spec": spec});
        olm_api::json::drop_nulls(&mut csv);
        Ok(csv)
    }

    /// The manifests of a bundle that the catalog holds itself.
    pub fn content(&self, bundle: &Bundle) -> Result<Content> {
        Content::new(self.detail(bundle)?.objects).map_err(|cause| Error::new(&bundle.name, cause))
    }
}

/// Field names of a catalog match whatever their case.
pub(crate) fn lower_keys(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect(),
        other => other,
    }
}
