//! Writes a finished plan as the documents of file-based catalogs.
//!
//! Each document starts as the publisher's own, so that the fields and schemas that OLM does not know stay as they were.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_api::{Json, json, meta::is_dns_label};
use olm_authoring::catalog::{field, package_of, sort, text_field};
use olm_catalog::{Catalog, Entry, Filter, fbc};
use serde_json::{Value, json};

use super::{
    Error, Kept, Selection, Smaller, Source,
    cut::Need,
    offering::{Offered, Offering},
    plan::{PackageId, PackagePlan, Plan},
};
use crate::documents::{BUNDLE, CHANNEL, DEPRECATIONS, PACKAGE, retain_deprecations, set_field, with_edges};

/// The entries of each channel of a package, from the head down, by the channel's name.
type Channels = BTreeMap<String, Vec<Entry>>;

impl Plan<'_> {
    pub(super) fn into_selection(mut self) -> Result<Selection, Error> {
        let sources = &self.request.sources;
        let mut catalogs: Vec<Smaller> = sources.iter().map(|_| Smaller::default()).collect();

        for (id, package) in std::mem::take(&mut self.packages) {
            if package.reasons.is_empty() {
                continue;
            }
            if !is_dns_label(&id.name) {
                self.fail(
                    &id.name,
                    "it is left out, as a file-based catalog cannot have a package of that name".into(),
                );
                continue;
            }

            let smaller = &mut catalogs[id.source];
            smaller.documents.extend(self.package_documents(&id, &package)?);
            smaller.bundles.extend(kept_bundles(&package));
        }

        for (smaller, source) in catalogs.iter_mut().zip(sources).filter(|(smaller, _)| !smaller.bundles.is_empty()) {
            smaller.documents.extend(unknown_documents(source, &smaller.bundles)?);
            sort(&mut smaller.documents);
        }

        Ok(Selection {
            catalogs,
            upgrades: Vec::from_iter(self.upgrades),
            failures: Vec::from_iter(self.failures),
            notes: Vec::from_iter(self.notes),
        })
    }

    fn package_documents(&mut self, id: &PackageId, package: &PackagePlan) -> Result<Vec<Value>, Error> {
        let offering = &package.offering;
        let channels = self.channels(package);
        let default_channel = self.default_channel(id, package, &channels)?;

        let published = find(&offering.catalogs, PACKAGE, "", &id.name)?;
        let mut package_document = published.unwrap_or_else(|| fbc::package(&id.name, ""));
        set_field(&mut package_document, "defaultChannel", default_channel.into());
        let mut documents = vec![package_document];

        for (name, entries) in &channels {
            documents.push(channel_document(offering, name, entries)?);
        }
        for name in package.reasons.keys() {
            documents.extend(find(std::slice::from_ref(&offering.bundles[name].catalog), BUNDLE, &id.name, name)?);
        }
        documents.extend(deprecations(package, &channels)?);
        Ok(documents)
    }

    fn channels(&mut self, package: &PackagePlan) -> Channels {
        let mut channels = Channels::new();
        let mut listed = BTreeSet::new();
        let mut in_chain = BTreeSet::new();

        for (graph, cut) in package.cuts() {
            listed.extend(cut.entries.keys().map(|&position| &graph.nodes[position].entry.name));
            in_chain.extend(cut.chain.iter().map(|&position| &graph.nodes[position].entry.name));
            channels.insert(graph.channel.clone(), cut.entries.into_values().collect());
        }

        // To list such a bundle in its channel would take an edge that the publisher did not make.
        for name in package.reasons.keys() {
            let mut needs = package.offering.graphs.iter().filter_map(|graph| package.need(graph, name));
            let placed = if needs.any(|need| need == Need::InChain) { &in_chain } else { &listed };

            if !placed.contains(name) && !channels.contains_key(name) {
                channels.insert(name.clone(), vec![Entry { name: name.clone(), ..Entry::default() }]);
                self.notes.insert(format!("{name} is in a channel of its own, as no upgrade joins it to the others"));
            }
        }
        channels
    }

    fn default_channel(&mut self, id: &PackageId, package: &PackagePlan, channels: &Channels) -> Result<String, Error> {
        let offering = &package.offering;

        if let Some(channel) = &package.default_channel {
            if !channels.contains_key(channel) {
                return Err(Error::EmptyDefaultChannel { package: id.name.clone(), channel: channel.clone() });
            }
            return Ok(channel.clone());
        }
        if channels.contains_key(&offering.default_channel) {
            return Ok(offering.default_channel.clone());
        }

        let rank = |(name, entries): &(&String, &Vec<Entry>)| {
            let head = entries.first().map(|head| offering.bundles[&head.name].bundle.precedence());
            (offering.graph(name).is_some(), head)
        };
        let newest = channels.iter().max_by_key(rank).map(|(name, _)| name.clone()).unwrap_or_default();

        self.notes.insert(format!(
            "the default channel of {} becomes {newest}, as nothing of {} is mirrored",
            id.name, offering.default_channel
        ));
        Ok(newest)
    }
}

fn kept_bundles(package: &PackagePlan) -> Vec<Kept> {
    let mut kept = Vec::new();
    for (name, reason) in &package.reasons {
        let Offered { bundle, catalog } = &package.offering.bundles[name];
        kept.push(Kept { bundle: bundle.clone(), reason: reason.clone(), catalog: catalog.clone() });
    }

    kept.sort_by_cached_key(|kept| kept.bundle.precedence());
    kept
}

/// The entries stay in the publisher's order. Those that the publisher no longer lists come first.
fn channel_document(offering: &Offering, name: &str, entries: &[Entry]) -> Result<Value, Error> {
    let published = find(&offering.catalogs, CHANNEL, &offering.package, name)?;
    let mut document = published.unwrap_or_else(|| fbc::channel(&offering.package, name, &[]));
    let mut unwritten: BTreeMap<&str, &Entry> = entries.iter().map(|entry| (entry.name.as_str(), entry)).collect();

    let mut written = Vec::new();
    for published in field(&document, "entries").list("") {
        let Some(entry) = unwritten.remove(text_field(published, "name")) else { continue };
        written.push(with_edges(published, entry));
    }

    let all = unwritten.values().map(json::of).chain(written).collect();
    set_field(&mut document, "entries", all);
    Ok(document)
}

fn deprecations(package: &PackagePlan, channels: &Channels) -> Result<Option<Value>, Error> {
    let offering = &package.offering;
    let own_catalog = &offering.catalogs[..1];
    let published = find(own_catalog, DEPRECATIONS, &offering.package, "")?;
    let mut document = published.unwrap_or_else(|| json!({"schema": DEPRECATIONS, "package": offering.package}));

    let mut entries = field(&document, "entries").list("").to_vec();
    retain_deprecations(&mut entries, |name| channels.contains_key(name), |name| package.reasons.contains_key(name));

    // A bundle that has left the source is as deprecated as it was.
    for Offered { bundle, catalog } in package.reasons.keys().map(|name| &offering.bundles[name]) {
        if let Some(message) = bundle.deprecation.as_ref().filter(|_| !Arc::ptr_eq(catalog, &own_catalog[0])) {
            entries.push(json!({"reference": {"schema": BUNDLE, "name": bundle.name}, "message": message}));
        }
    }

    if entries.is_empty() {
        return Ok(None);
    }
    set_field(&mut document, "entries", entries.into());
    Ok(Some(document))
}

/// The documents of unknown schemas that belong to a kept package, or to none.
fn unknown_documents(source: &Source, bundles: &[Kept]) -> Result<Vec<Value>, Error> {
    let kept: BTreeSet<&str> = bundles.iter().map(|kept| kept.bundle.package.as_str()).collect();

    let mut documents = of_unknown_schemas(&source.catalog)?;
    documents.retain(|document| {
        let package = package_of(document);
        package.is_empty() || (kept.contains(package) && source.catalog.packages.contains_key(package))
    });

    if let Some(earlier) = &source.earlier {
        let has_left = |package: &str| kept.contains(package) && !source.catalog.packages.contains_key(package);
        documents.extend(of_unknown_schemas(earlier)?.into_iter().filter(|document| has_left(package_of(document))));
    }
    Ok(documents)
}

fn of_unknown_schemas(catalog: &Catalog) -> Result<Vec<Value>, Error> {
    let of_schema = |schema: &str| catalog.select(&Filter { schema: Some(schema.into()), ..Filter::default() });
    let known: BTreeSet<usize> = [PACKAGE, CHANNEL, BUNDLE, DEPRECATIONS].into_iter().flat_map(of_schema).collect();

    let unknown = catalog.select(&Filter::default()).into_iter().filter(|position| !known.contains(position));
    unknown.map(|position| read(catalog, position)).collect()
}

/// A document of the first catalog that has one like it. An empty package or name matches any.
fn find(catalogs: &[Arc<Catalog>], schema: &str, package: &str, name: &str) -> Result<Option<Value>, Error> {
    let filter = Filter { schema: Some(schema.into()), package: Some(package.into()), name: Some(name.into()) };

    for catalog in catalogs {
        if let Some(&position) = catalog.select(&filter).first() {
            return read(catalog, position).map(Some);
        }
    }
    Ok(None)
}

fn read(catalog: &Catalog, position: usize) -> Result<Value, Error> {
    let text = catalog.document(position)?;
    Ok(serde_json::from_slice(&text).map_err(|error| olm_catalog::Error::new("catalog", error))?)
}
