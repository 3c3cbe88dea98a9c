//! Reads a request: which packages it is about, and in what format it wants them.

use std::collections::HashMap;

use axum::http::{HeaderMap, header};
use olm_api::{StringMap, json, selector::Selector};
use serde::Deserialize;
use serde_json::Value;
use tokio::task::block_in_place;

use super::{listing::Listing, table};

/// The only field that a field selector may name.
const NAME_FIELD: &str = "metadata.name";

/// The parameters of a path or of a query. Of one that is repeated, the last counts.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Parameters(HashMap<String, String>);

impl Parameters {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// A parameter for which absent and empty mean the same.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// The access check and the handler both ask this, so that they agree on the verb.
    pub fn is_watch(&self) -> bool {
        !matches!(self.get("watch"), None | Some("false" | "0"))
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Manifest,
    /// The columns that `kubectl get` prints.
    Table,
}

impl Format {
    pub fn accepted_by(headers: &HeaderMap) -> Self {
        let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();

        if accept.contains("as=Table") { Self::Table } else { Self::Manifest }
    }

    /// One manifest as an answer of its own.
    pub fn single(self, manifest: Value) -> Value {
        match self {
            Self::Manifest => manifest,
            Self::Table => table::of_one(&manifest),
        }
    }

    /// One manifest as an element of a list.
    pub fn element(self, manifest: Value) -> Value {
        match self {
            Self::Manifest => manifest,
            Self::Table => table::row(&manifest),
        }
    }
}

/// The packages that a `list` or a `watch` is about.
#[derive(Clone)]
pub struct Selection {
    /// Empty for all namespaces.
    pub namespace: String,
    labels: Selector,
    fields: Selector,
}

impl Selection {
    /// The error is a message for the client.
    pub fn new(namespace: &str, query: &Parameters) -> Result<Self, String> {
        let labels = Selector::parse(query.text("labelSelector"))?;
        let fields = Selector::parse(query.text("fieldSelector"))?;

        if let Some(unsupported) = fields.match_expressions.iter().find(|expression| expression.key != NAME_FIELD) {
            return Err(format!("field label not supported: {}", unsupported.key));
        }
        Ok(Self { namespace: namespace.into(), labels, fields })
    }

    /// The selected manifests. Each is read from disk only when its turn comes.
    pub fn manifests(&self, listings: Vec<Listing>) -> impl Iterator<Item = Value> + use<> {
        let selection = self.clone();
        listings.into_iter().flat_map(move |listing| selection.clone().manifests_of(listing))
    }

    fn manifests_of(self, listing: Listing) -> impl Iterator<Item = Value> {
        let names = listing.catalog.packages.keys();
        let selected: Vec<String> = names.filter(|name| self.selects_name(name)).cloned().collect();

        selected.into_iter().filter_map(move |name| self.manifest_if_selected(&listing, &name))
    }

    fn selects_name(&self, name: &str) -> bool {
        self.fields.matches(&StringMap::from([(NAME_FIELD.into(), name.into())]))
    }

    /// Some labels come from the package's CSV, so the manifest has to be built before they can be matched.
    fn manifest_if_selected(&self, listing: &Listing, name: &str) -> Option<Value> {
        let package = listing.catalog.packages.get(name)?;
        let manifest = block_in_place(|| super::manifest::of_package(listing, package, &self.namespace))?;
        let labels = json::decode(&manifest["metadata"]["labels"]).ok()?;

        if self.labels.matches(&labels) { Some(manifest) } else { None }
    }
}
