//! Adds a loose bundle to the channels of a package that a catalog has already. The catalog's own edges stay.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use olm_api::{Json, json};
use olm_catalog::{Entry, Precedence, fbc};
use serde_json::Value;

use super::{LooseBundle, Mode, is_same_minor};
use crate::catalog::{field, package_of, precedence_of, text_field};

/// The bundles of one package, by name.
type Known = BTreeMap<String, Precedence>;

/// A bundle that a channel lists already is left where its author put it.
pub(crate) fn join(documents: &mut Vec<Value>, bundle: &LooseBundle, mode: Mode) -> Result<()> {
    let is_a = |schema: &str, document: &Value| {
        text_field(document, "schema") == schema && package_of(document) == bundle.package
    };

    let channels = documents.iter().filter(|document| is_a("olm.channel", document));
    let mut listed = channels.flat_map(|channel| field(channel, "entries").list(""));
    if listed.any(|entry| text_field(entry, "name") == bundle.entry.name) {
        return Ok(());
    }

    let bundles = documents.iter().filter(|document| is_a("olm.bundle", document));
    let known: Known =
        bundles.filter_map(|other| Some((text_field(other, "name").to_owned(), precedence_of(other)?))).collect();

    for name in &bundle.channels {
        let is_wanted = |document: &&mut Value| is_a("olm.channel", document) && text_field(document, "name") == name;
        let Some(channel) = documents.iter_mut().find(is_wanted) else {
            documents.push(fbc::channel(&bundle.package, name, std::slice::from_ref(&bundle.entry)));
            continue;
        };

        let mut entries: Vec<Entry> =
            json::decode(field(channel, "entries")).with_context(|| format!("the entries of channel {name}"))?;
        insert(&mut entries, bundle, &known, mode);
        channel["entries"] = json::of(&entries);
    }

    let is_newest = known.values().all(|other| *other <= bundle.precedence());
    let has_default =
        |document: &Value| is_a("olm.channel", document) && text_field(document, "name") == bundle.default_channel;
    if is_newest
        && documents.iter().any(has_default)
        && let Some(package) = documents.iter_mut().find(|document| is_a("olm.package", document))
    {
        package["defaultChannel"] = bundle.default_channel.as_str().into();
    }
    Ok(())
}

fn insert(entries: &mut Vec<Entry>, bundle: &LooseBundle, known: &Known, mode: Mode) {
    let has_own_edges = entries.iter().any(|entry| bundle.entry.replaces_or_skips(&entry.name));
    if mode == Mode::Replaces && has_own_edges {
        return entries.push(bundle.entry.clone());
    }

    let precedence = bundle.precedence();
    let rank = |entry: &Entry| known.get(&entry.name);
    let skips_patches = |entry: &Entry| {
        mode == Mode::SemverSkipPatch && rank(entry).is_some_and(|other| is_same_minor(&other.version, &bundle.version))
    };
    let mut added = Entry { replaces: String::new(), skips: Vec::new(), ..bundle.entry.clone() };

    // The newest patch of its minor version skips it, so it needs no edges of its own.
    let newest_patch = entries.iter_mut().filter(|entry| skips_patches(entry)).max_by_key(|entry| rank(entry));
    if let Some(newest_patch) = newest_patch.filter(|entry| rank(entry) > Some(&precedence)) {
        newest_patch.skips.push(added.name.clone());
        return entries.push(added);
    }

    let lower = entries.iter().filter(|entry| rank(entry) < Some(&precedence)).max_by_key(|entry| rank(entry));
    let lower_name = lower.map(|lower| lower.name.clone()).unwrap_or_default();
    match lower {
        Some(lower) if skips_patches(lower) => {
            added.replaces = lower.replaces.clone();
            added.skips = [lower.skips.as_slice(), std::slice::from_ref(&lower.name)].concat();
        }
        _ => added.replaces = lower_name.clone(),
    }

    // The chain now passes through the new bundle.
    let higher = entries.iter_mut().filter(|entry| rank(entry) > Some(&precedence) && entry.replaces == lower_name);
    if let Some(higher) = higher.max_by_key(|entry| rank(entry)) {
        higher.replaces = added.name.clone();
    }
    entries.push(added);
}
