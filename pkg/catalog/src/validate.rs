//! Checks one package, and puts its channels in order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_api::Json;
use serde_json::Value;

use crate::{Bundle, Channel, Package, Range, property};

/// Every document that named one package.
#[derive(Default)]
pub(crate) struct Draft {
    pub packages: Vec<Package>,
    pub channels: Vec<Channel>,
    pub bundles: Vec<Arc<Bundle>>,
    pub deprecations: Vec<Vec<Value>>,
    /// Its fault is already reported.
    pub broken: bool,
}

fn repeated<T: Ord + Clone>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().find(|item| !seen.insert(item.clone()))
}

fn refuse<T>(found: Option<T>, message: impl FnOnce(T) -> String) -> Result<(), String> {
    found.map(message).map_or(Ok(()), Err)
}

pub(crate) fn package(draft: Draft, strict: bool) -> Result<Package, String> {
    let [mut package] = <[Package; 1]>::try_from(draft.packages)
        .map_err(|all| format!("it has {} olm.package documents, not one", all.len()))?;
    (package.channels, package.bundles) = (draft.channels, draft.bundles);
    package.channels.sort_by(|a, b| a.name.cmp(&b.name));
    package.bundles.sort_by(|a, b| a.name.cmp(&b.name));
    package.channels.shrink_to_fit();
    refuse(repeated(package.channels.iter().map(|channel| &channel.name)), |name| {
        format!("channel {name} is defined twice")
    })?;
    refuse(repeated(package.bundles.iter().map(|bundle| &bundle.name)), |name| {
        format!("bundle {name} is defined twice")
    })?;
    if package.channel(&package.default_channel).is_none() {
        return Err(format!("its default channel {:?} does not exist", package.default_channel));
    }
    let listed: BTreeSet<_> =
        package.channels.iter().flat_map(|channel| &channel.entries).map(|entry| &entry.name).collect();
    refuse(listed.iter().find(|name| package.bundle(name).is_none()), |name| {
        format!("channel entry {name} has no bundle")
    })?;
    if strict {
        refuse(package.bundles.iter().find(|bundle| !listed.contains(&bundle.name)), |bundle| {
            format!("bundle {} is in no channel", bundle.name)
        })?;
        file_based_rules(&package)?;
    }
    for channel in &mut package.channels {
        order(channel, strict).map_err(|cause| format!("channel {}: {cause}", channel.name))?;
    }
    if draft.deprecations.len() > 1 {
        return Err("it has several olm.deprecations documents".into());
    }
    draft.deprecations.iter().flatten().try_for_each(|entry| deprecate(&mut package, entry))?;
    Ok(package)
}

fn file_based_rules(package: &Package) -> Result<(), String> {
    let name = &package.name;
    let plain = name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-');
    if !plain || name.is_empty() || name.len() > 63 || name.starts_with('-') || name.ends_with('-') {
        return Err("its name must be a DNS label: lower-case letters, digits and inner dashes".into());
    }
    let release = |bundle: &Bundle| {
        property::values::<Value>(&bundle.properties, property::PACKAGE).next().map(|it| it["release"].to_string())
    };
    let versions = package.bundles.iter().map(|bundle| (&bundle.version, release(bundle)));
    refuse(repeated(versions), |(version, _)| format!("two bundles have version {version}"))?;
    for entry in package.channels.iter().flat_map(|channel| &channel.entries) {
        refuse(entry.skips.iter().find(|skipped| skipped.is_empty()), |_| {
            format!("entry {} skips an empty name", entry.name)
        })?;
        if !entry.skip_range.is_empty() {
            Range::blang(&entry.skip_range).map_err(|cause| format!("skipRange of {}: {cause}", entry.name))?;
        }
    }
    Ok(())
}

fn order(channel: &mut Channel, strict: bool) -> Result<(), String> {
    let entries = std::mem::take(&mut channel.entries);
    refuse(repeated(entries.iter().map(|entry| &entry.name)), |name| format!("entry {name} is listed twice"))?;
    let by_name: BTreeMap<_, _> = entries.iter().map(|entry| (&entry.name, entry)).collect();
    let skipped: BTreeSet<_> = entries.iter().flat_map(|entry| &entry.skips).collect();
    let replaced: BTreeSet<_> = entries.iter().map(|entry| &entry.replaces).collect();
    let heads: Vec<_> = by_name
        .keys()
        .filter(|name| !skipped.contains(*name) && !replaced.contains(*name))
        .map(|name| name.as_str())
        .collect();
    let mut next = match heads.as_slice() {
        [head] => entries.iter().find(|entry| entry.name == *head),
        [] => return Err("it has no head: it is empty, or every entry is replaced or skipped".into()),
        _ => return Err(format!("it has several heads: {}", heads.join(", "))),
    };
    let mut reached = BTreeSet::new();
    while let Some(entry) = next {
        if !reached.insert(&entry.name) {
            return Err(format!("its replaces chain has a cycle at {}", entry.name));
        }
        if !skipped.contains(&entry.name) {
            channel.entries.push(entry.clone());
        }
        next = by_name.get(&entry.replaces).copied().filter(|next| !strict || !skipped.contains(&next.name));
    }
    channel.chain = channel.entries.len();
    let stranded =
        entries.iter().find(|entry| strict && !reached.contains(&entry.name) && !skipped.contains(&entry.name));
    refuse(stranded, |entry| format!("entry {} cannot reach the head", entry.name))?;
    channel.entries.extend(
        entries.iter().filter(|entry| !reached.contains(&entry.name) || skipped.contains(&entry.name)).cloned(),
    );
    channel.entries.shrink_to_fit();
    Ok(())
}

fn deprecate(package: &mut Package, entry: &Value) -> Result<(), String> {
    let (schema, name, message) =
        (entry.text("/reference/schema"), entry.text("/reference/name"), entry.text("/message"));
    let notice = match schema {
        "olm.package" if name.is_empty() => Some(&mut package.deprecation),
        "olm.channel" => package.channels.iter_mut().find(|it| it.name == name).map(|it| &mut it.deprecation),
        "olm.bundle" => {
            package.bundles.iter_mut().find(|it| it.name == name).map(|it| &mut Arc::make_mut(it).deprecation)
        }
        _ => None,
    };
    match notice {
        Some(notice @ None) if !message.is_empty() => *notice = Some(message.into()),
        Some(_) => return Err(format!("the deprecation of {schema} {name} is repeated or has no message")),
        None => return Err(format!("a deprecation refers to {schema} {name:?}, which does not exist")),
    }
    Ok(())
}
