//! Which packages have a given text in their bundles' properties. This narrows the search for a CEL constraint.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Catalog, FieldHash};
use crate::Package;

/// It holds hashes in the place of texts, so it is small whatever the properties hold.
#[derive(Debug)]
pub(crate) struct Mentions {
    package_names: Vec<String>,
    /// Sorted.
    mentions: Vec<Mention>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    text: u64,
    /// A position in `package_names`.
    package: usize,
}

impl Catalog {
    /// The packages, by name, in which `text` is the type of some bundle's property, or a string within its value.
    ///
    /// If two texts have the same hash, the packages of both are returned.
    pub fn mentioning(&self, text: &str) -> impl Iterator<Item = &Package> + use<'_> {
        let index = self.mentions.get_or_init(|| Mentions::of(&self.packages));
        index.packages_with(hash(text)).filter_map(|name| self.packages.get(name))
    }
}

impl Mentions {
    fn of(packages: &BTreeMap<String, Package>) -> Self {
        let mut mentions = Vec::new();

        for (position, package) in packages.values().enumerate() {
            let texts = texts_of(package);
            mentions.extend(texts.into_iter().map(|text| Mention { text, package: position }));
        }
        mentions.sort_unstable();
        mentions.shrink_to_fit();

        Self { package_names: packages.keys().cloned().collect(), mentions }
    }

    fn packages_with(&self, text: u64) -> impl Iterator<Item = &String> {
        let first = self.mentions.partition_point(|mention| mention.text < text);
        let matching = self.mentions[first..].iter().take_while(move |mention| mention.text == text);

        matching.map(|mention| &self.package_names[mention.package])
    }
}

fn texts_of(package: &Package) -> BTreeSet<u64> {
    let mut texts = BTreeSet::new();

    for property in package.bundles.iter().flat_map(|bundle| bundle.properties.iter()) {
        texts.insert(hash(&property.kind));
        add_strings(&property.value(), &mut texts);
    }
    texts
}

fn add_strings(value: &Value, texts: &mut BTreeSet<u64>) {
    match value {
        Value::String(text) => {
            texts.insert(hash(text));
        }
        Value::Array(items) => items.iter().for_each(|item| add_strings(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| add_strings(field, texts)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn hash(text: &str) -> u64 {
    FieldHash::of(text).0
}
