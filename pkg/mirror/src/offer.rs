//! What a destination's catalog offers after a transfer: what it offered before, and each new bundle that arrived whole.
//!
//! The side that made a transfer cannot see the destination, so the two catalogs are joined here. No upgrade edge is
//! ever invented. Versions that no longer fit in their channel get one of their own, where a pin or a dependency still
//! finds them.

mod channels;
mod reliance;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use olm_api::{Json, json};
use olm_authoring::catalog::{self, field, package_of, precedence_of, text_field};
use olm_catalog::{Entry, fbc};
use serde_json::Value;

use self::channels::Versions;
use crate::{
    documents::{BUNDLE, CHANNEL, DEPRECATIONS, PACKAGE, retain_deprecations, set_field, with_edges},
    inventory::Owner,
};

#[derive(Default)]
pub struct Offer {
    pub documents: Vec<Value>,
    /// The new bundles that are left out, as they did not arrive whole or rely on one that did not.
    pub withheld: Vec<Owner>,
    pub warnings: Vec<String>,
}

/// A bundle that was offered before stays so even if it is `incomplete` now, since its images arrived then.
pub fn join(earlier: Vec<Value>, later: Vec<Value>, incomplete: &BTreeSet<Owner>) -> Offer {
    let incomplete = reliance::with_reliant(&earlier, &later, incomplete);
    let mut earlier = by_package(earlier);
    let mut offer = Offer::default();

    for (name, documents) in by_package(later) {
        let earlier_documents = earlier.remove(&name).unwrap_or_default();
        let (withheld, documents): (Vec<_>, Vec<_>) = documents
            .into_iter()
            .partition(|document| owner_of(document).is_some_and(|owner| incomplete.contains(&owner)));

        if withheld.is_empty() && (earlier_documents.is_empty() || earlier_documents == documents) {
            offer.documents.extend(documents);
            continue;
        }

        let mut package = Package { name, ..Package::default() };
        package.add_missing(documents);
        package.add_missing(earlier_documents);

        let withheld = withheld.iter().filter_map(owner_of);
        offer.withheld.extend(withheld.filter(|owner| !package.versions.contains_key(&owner.bundle)));
        package.finish(&mut offer);
    }

    offer.documents.extend(earlier.into_values().flatten());
    catalog::sort(&mut offer.documents);
    offer
}

/// The bundles among a catalog's documents.
pub fn bundles(documents: &[Value]) -> BTreeSet<Owner> {
    documents.iter().filter_map(owner_of).collect()
}

pub fn owner_of(document: &Value) -> Option<Owner> {
    let is_bundle = text_field(document, "schema") == BUNDLE;
    is_bundle.then(|| Owner { package: package_of(document).into(), bundle: text_field(document, "name").into() })
}

fn by_package(documents: Vec<Value>) -> BTreeMap<String, Vec<Value>> {
    let mut packages: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for document in documents {
        packages.entry(package_of(&document).into()).or_default().push(document);
    }
    packages
}

/// One package, as it is put together from two catalogs.
#[derive(Default)]
struct Package {
    name: String,
    document: Option<Value>,
    channels: BTreeMap<String, Channel>,
    bundles: Vec<Value>,
    versions: Versions,
    /// The entries of its `olm.deprecations` document.
    deprecations: Vec<Value>,
    /// The documents of other schemas.
    others: Vec<Value>,
}

struct Channel {
    document: Value,
    entries: Vec<Entry>,
    /// The entries with all their fields, by their names.
    published: BTreeMap<String, Value>,
}

impl Package {
    /// Adds what the package does not have yet, so the documents that are added first win.
    fn add_missing(&mut self, documents: Vec<Value>) {
        let identity = |document: &Value| ["schema", "name"].map(|name| text_field(document, name).to_owned());
        let known_others: BTreeSet<_> = self.others.iter().map(identity).collect();

        for document in documents {
            match text_field(&document, "schema") {
                PACKAGE => self.document = self.document.take().or(Some(document)),
                CHANNEL => self.add_channel(document),
                BUNDLE => self.add_bundle(document),
                DEPRECATIONS => self.add_deprecations(&document),
                _ if known_others.contains(&identity(&document)) => {}
                _ => self.others.push(document),
            }
        }
    }

    fn add_channel(&mut self, document: Value) {
        let listed = field(&document, "entries").list("").to_vec();
        let name = text_field(&document, "name").to_owned();
        let empty = Channel { document, entries: Vec::new(), published: BTreeMap::new() };
        let channel = self.channels.entry(name).or_insert(empty);

        for published in listed {
            if let Ok(entry) = json::decode::<Entry>(&published)
                && !channel.published.contains_key(&entry.name)
            {
                channel.published.insert(entry.name.clone(), published);
                channel.entries.push(entry);
            }
        }
    }

    fn add_bundle(&mut self, document: Value) {
        let name = text_field(&document, "name").to_owned();
        let Some(version) = precedence_of(&document) else {
            return;
        };

        // A catalog is not valid if two of its bundles have one version.
        if !self.versions.contains_key(&name) && self.versions.values().all(|known| *known != version) {
            self.versions.insert(name, version);
            self.bundles.push(document);
        }
    }

    fn add_deprecations(&mut self, document: &Value) {
        for entry in field(document, "entries").list("") {
            if self.deprecations.iter().all(|known| known["reference"] != entry["reference"]) {
                self.deprecations.push(entry.clone());
            }
        }
    }

    /// Adds the package to the offer, unless none of its bundles is left.
    fn finish(mut self, offer: &mut Offer) {
        offer.documents.append(&mut self.others);
        self.repair_channels(&mut offer.warnings);

        let (Some(mut document), Some(first_channel)) = (self.document.take(), self.channels.keys().next()) else {
            return;
        };
        if !self.channels.contains_key(text_field(&document, "defaultChannel")) {
            set_field(&mut document, "defaultChannel", first_channel.as_str().into());
        }

        offer.documents.push(document);
        offer.documents.extend(self.deprecations_document());
        offer.documents.append(&mut self.bundles);
        for Channel { mut document, mut entries, published } in self.channels.into_values() {
            entries.sort_by_key(|entry| self.versions.get(&entry.name));
            let written = entries.iter().filter_map(|entry| Some(with_edges(published.get(&entry.name)?, entry)));

            set_field(&mut document, "entries", written.collect());
            offer.documents.push(document);
        }
    }

    /// Leaves each channel with one head, which all of its entries can reach.
    fn repair_channels(&mut self, warnings: &mut Vec<String>) {
        let mut detached = Vec::new();
        for (name, channel) in &mut self.channels {
            let repaired = channels::repair(std::mem::take(&mut channel.entries), &self.versions);

            channel.entries = repaired.entries;
            detached.extend(repaired.detached.into_iter().map(|line| (name.clone(), line)));
        }
        self.channels.retain(|_, channel| !channel.entries.is_empty());

        for (origin, entries) in detached {
            if !entries.iter().all(|entry| self.is_in_a_channel(&entry.name)) {
                warnings.extend(self.add_side_channel(&origin, entries));
            }
        }
    }

    fn is_in_a_channel(&self, bundle: &str) -> bool {
        self.channels.values().flat_map(|channel| &channel.entries).any(|entry| entry.name == bundle)
    }

    /// Returns a warning if a cluster that runs the new channel's head cannot upgrade in the channel that it came from.
    fn add_side_channel(&mut self, origin: &str, entries: Vec<Entry>) -> Option<String> {
        let head = entries.first()?.name.clone();
        let version = self.versions.get(&head)?.version.clone();

        let name = format!("{origin}-{version}");
        self.add_channel(fbc::channel(&self.name, &name, &entries));

        let can_upgrade = self.channels.get(origin)?.entries.iter().any(|entry| entry.upgrades(&head, Some(&version)));
        (!can_upgrade).then(|| {
            format!(
                "{head} has no upgrade in channel {origin} of the mirror, and is now offered in channel {name}; if a \
                cluster runs it, mirror again with --installed"
            )
        })
    }

    fn deprecations_document(&self) -> Option<Value> {
        let mut entries = self.deprecations.clone();
        retain_deprecations(
            &mut entries,
            |name| self.channels.contains_key(name),
            |name| self.versions.contains_key(name),
        );

        (!entries.is_empty())
            .then(|| serde_json::json!({"schema": DEPRECATIONS, "package": self.name, "entries": entries}))
    }
}
