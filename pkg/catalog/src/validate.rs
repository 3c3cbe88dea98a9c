//! Checks one package, and puts its channels in order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use olm_api::Json;
use serde_json::Value;

use crate::{Bundle, Channel, Entry, Package, Range, property};

/// Each fault quotes names, so a package's faults could otherwise take far more memory than its text.
const MAX_FAULTS: usize = 1000;
/// The part of a deprecation's message that is kept, in bytes. A bundle's is shown in each of its channels.
const MAX_NOTICE: usize = 4096;

/// Every document that named one package.
#[derive(Default)]
pub(crate) struct Draft {
    pub packages: Vec<Package>,
    pub channels: Vec<Channel>,
    pub bundles: Vec<Arc<Bundle>>,
    pub deprecations: Vec<Vec<Value>>,
    /// About how many bytes its entries and properties take as values.
    pub memory: usize,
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

/// What is wrong with a package, and the schema and name of the document in which to mend it.
pub(crate) struct Fault {
    pub schema: &'static str,
    pub name: String,
    pub cause: String,
    pub fix: &'static str,
}

#[derive(Default)]
struct Faults(Vec<Fault>);

impl Faults {
    fn add(&mut self, schema: &'static str, name: &str, cause: String, fix: &'static str) {
        if self.0.len() < MAX_FAULTS {
            self.0.push(Fault { schema, name: name.into(), cause, fix });
        }
    }
}

pub(crate) fn package(mut draft: Draft, strict: bool) -> Result<Package, Vec<Fault>> {
    draft.packages.retain(|it| !strict || !it.name.is_empty());
    let (mut faults, count) = (Faults::default(), draft.packages.len());
    let mut package = draft.packages.pop().unwrap_or_default();
    if count != 1 {
        faults.add(
            "olm.package",
            &package.name,
            format!("it has {count} olm.package documents, not one"),
            "keep exactly one; `kubectl olm catalog init` writes it",
        );
    }
    (package.channels, package.bundles) = (draft.channels, draft.bundles);
    package.channels.sort_by(|a, b| a.name.cmp(&b.name));
    package.bundles.sort_by(|a, b| a.name.cmp(&b.name));
    package.channels.shrink_to_fit();
    for name in package.channels.windows(2).filter(|it| it[0].name == it[1].name).map(|it| &it[0].name) {
        faults.add("olm.channel", name, format!("channel {name} is defined twice"), "merge the two");
    }
    for name in package.bundles.windows(2).filter(|it| it[0].name == it[1].name).map(|it| &it[0].name) {
        faults.add("olm.bundle", name, format!("bundle {name} is defined twice"), "remove one");
    }
    if count > 0 && package.channel(&package.default_channel).is_none() {
        let cause = format!("its default channel {:?} does not exist", package.default_channel);
        faults.add("olm.package", &package.name, cause, "set defaultChannel to one of its channels");
    }
    for channel in &package.channels {
        for Entry { name, .. } in channel.entries.iter().filter(|it| package.bundle(&it.name).is_none()) {
            faults.add(
                "olm.channel",
                &channel.name,
                format!("channel entry {name} has no bundle"),
                "add the bundle, or remove the entry",
            );
        }
    }
    if strict {
        file_based_rules(&package, &mut faults);
    }
    for channel in &mut package.channels {
        if let Err(cause) = order(channel, strict) {
            let fix = "list each entry once, and link all to one newest entry by replaces or skips";
            faults.add("olm.channel", &channel.name, format!("channel {}: {cause}", channel.name), fix);
        }
    }
    if draft.deprecations.len() > 1 {
        faults.add("olm.deprecations", "", "it has several olm.deprecations documents".into(), "merge them");
    }
    for cause in draft.deprecations.iter().flatten().filter_map(|entry| deprecate(&mut package, entry).err()) {
        faults.add("olm.deprecations", "", cause, "refer once to something that exists, with a message");
    }
    if faults.0.is_empty() { Ok(package) } else { Err(faults.0) }
}

fn file_based_rules(package: &Package, faults: &mut Faults) {
    let listed: BTreeSet<_> =
        package.channels.iter().flat_map(|channel| &channel.entries).map(|entry| &entry.name).collect();
    for name in package.bundles.iter().map(|it| &it.name).filter(|name| !listed.contains(name)) {
        faults.add("olm.bundle", name, format!("bundle {name} is in no channel"), "add it to a channel's entries");
    }
    if !package.name.is_empty() && !olm_api::meta::is_dns_label(&package.name) {
        faults.add(
            "olm.package",
            &package.name,
            "its name must be a DNS label: lower-case letters, digits and inner dashes".into(),
            "rename it",
        );
    }
    let release = |bundle: &Bundle| {
        property::values::<Value>(&bundle.properties, property::PACKAGE).next().map(|it| it["release"].to_string())
    };
    let mut seen = BTreeSet::new();
    for bundle in package.bundles.iter().filter(|bundle| !seen.insert((&bundle.version, release(bundle)))) {
        faults.add(
            "olm.bundle",
            &bundle.name,
            format!("two bundles have version {}", bundle.version),
            "change one's version",
        );
    }
    for (channel, entry) in
        package.channels.iter().flat_map(|channel| channel.entries.iter().map(move |it| (&channel.name, it)))
    {
        if entry.skips.iter().any(String::is_empty) {
            faults.add(
                "olm.channel",
                channel,
                format!("entry {} skips an empty name", entry.name),
                "remove the empty item",
            );
        }
        if let Some(cause) = Some(&entry.skip_range).filter(|it| !it.is_empty()).and_then(|it| Range::blang(it).err()) {
            faults.add(
                "olm.channel",
                channel,
                format!("skipRange of {}: {cause}", entry.name),
                "use full versions, with spaces between the terms",
            );
        }
    }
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
        "olm.channel" => {
            let position = package.channels.binary_search_by(|channel| channel.name.as_str().cmp(name));
            position.ok().map(|position| &mut package.channels[position].deprecation)
        }
        "olm.bundle" => {
            let position = package.bundles.binary_search_by(|bundle| bundle.name.as_str().cmp(name));
            position.ok().map(|position| &mut Arc::make_mut(&mut package.bundles[position]).deprecation)
        }
        _ => None,
    };
    match notice {
        Some(notice @ None) if !message.is_empty() => {
            *notice = Some(message[..message.floor_char_boundary(MAX_NOTICE)].into())
        }
        Some(_) => return Err(format!("the deprecation of {schema} {name} is repeated or has no message")),
        None => return Err(format!("a deprecation refers to {schema} {name:?}, which does not exist")),
    }
    Ok(())
}
