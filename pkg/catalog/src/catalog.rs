//! A catalog: names, versions, edges and properties in memory; descriptions, icons and manifests on disk.

mod manifests;
mod mentions;

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::OnceLock,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    Error, Package, Property, Result,
    document::lower_keys,
    property,
    spill::{Span, Spill},
};
pub use manifests::Detail;

#[derive(Debug)]
pub struct Catalog {
    /// No other catalog of this process has the same, not even another reading of the same source.
    pub serial: u64,
    pub packages: BTreeMap<String, Package>,
    /// What was left out, and why.
    pub problems: Vec<Error>,
    pub(crate) format: Format,
    pub(crate) spill: Spill,
    /// Every document as it was read, those of faulty packages and of unknown schemas too.
    pub(crate) stored: Vec<StoredDocument>,
    /// The names of the packages that have each API or label. It is made when a dependency first asks.
    pub(crate) providers: OnceLock<HashMap<Property, Vec<String>>>,
    /// It is made when a CEL constraint first asks.
    pub(crate) mentions: OnceLock<mentions::Mentions>,
}

/// Where a catalog's documents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Their author wrote them, so all the rules of file-based catalogs apply.
    FileBased,
    /// They were made from SQLite, gRPC, package manifests or a bundle, which have fewer rules.
    Converted,
}

/// Selects documents by the exact text of their fields. A field that is absent or empty selects all.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub schema: Option<String>,
    pub package: Option<String>,
    pub name: Option<String>,
}

/// Where a document is on disk, and what a [`Filter`] can ask of it.
#[derive(Debug)]
pub(crate) struct StoredDocument {
    pub span: Span,
    pub schema: FieldHash,
    pub package: FieldHash,
    pub name: FieldHash,
}

/// Stands for the text of a field, so that the index of documents holds no strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldHash(u64);

impl FieldHash {
    pub(crate) fn of(text: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(text))
    }

    /// What one field of a filter asks for, if anything.
    fn wanted_by(field: Option<&str>) -> Option<Self> {
        match field {
            None | Some("") => None,
            Some(text) => Some(Self::of(text)),
        }
    }
}

impl Catalog {
    /// Whether its documents are the author's own, and not converted from an older format.
    pub fn is_file_based(&self) -> bool {
        self.format == Format::FileBased
    }

    /// The fault for which a package was left out, if one is known.
    pub fn why_left_out(&self, package: &str) -> Option<&Error> {
        self.problems.iter().find(|problem| problem.is_in_package(package))
    }

    /// The packages, by name, in which some bundle has an `olm.gvk` or `olm.label` property.
    pub fn providers(&self, wanted: &Property) -> impl Iterator<Item = &Package> + use<'_> {
        let index = self.providers.get_or_init(|| self.index_providers());
        let names = index.get(wanted).map(Vec::as_slice).unwrap_or_default();

        names.iter().filter_map(|name| self.packages.get(name))
    }

    fn index_providers(&self) -> HashMap<Property, Vec<String>> {
        let mut index = HashMap::<Property, Vec<String>>::new();

        for (name, package) in &self.packages {
            for provided in package.bundles.iter().flat_map(|bundle| &bundle.properties) {
                if !provided.is(property::GVK) && !provided.is(property::LABEL) {
                    continue;
                }

                let providers = index.entry(provided.clone()).or_default();
                if providers.last() != Some(name) {
                    providers.push(name.clone());
                }
            }
        }
        index
    }

    /// The positions of the documents that pass a filter, in the order in which they were read.
    pub fn select(&self, filter: &Filter) -> Vec<usize> {
        let schema = FieldHash::wanted_by(filter.schema.as_deref());
        let package = FieldHash::wanted_by(filter.package.as_deref());
        let name = FieldHash::wanted_by(filter.name.as_deref());

        let mut positions = Vec::new();
        for (position, document) in self.stored.iter().enumerate() {
            if schema.is_none_or(|schema| schema == document.schema)
                && package.is_none_or(|package| package == document.package)
                && name.is_none_or(|name| name == document.name)
            {
                positions.push(position);
            }
        }
        positions
    }

    /// The JSON text of a document that [`Self::select`] gave.
    pub fn document(&self, position: usize) -> Result<Vec<u8>> {
        let stored = self.stored.get(position).ok_or_else(|| Error::new("catalog", "no such document"))?;
        self.spill.read(stored.span).map_err(|error| Error::new("store", error))
    }

    /// The JSON text of each document that passes a filter.
    pub fn documents(&self, filter: &Filter) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.select(filter).into_iter().map(|position| self.document(position))
    }

    /// The package's document, with its icon and description. Its keys are in lower case.
    pub fn describe(&self, package: &Package) -> Result<Value> {
        self.parse_document(&package.name, package.document)
    }

    fn parse_document(&self, name: &str, span: Span) -> Result<Value> {
        let bytes = self.spill.read(span).map_err(|error| Error::new(name, error))?;
        let document = serde_json::from_slice(&bytes).map_err(|error| Error::new(name, error))?;

        Ok(lower_keys(document))
    }
}
