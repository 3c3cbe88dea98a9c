//! Reads whatever columns a database has, and takes the rest from each bundle's CSV.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use olm_api::Gvk;
use serde_json::Value;

use super::database::{Database, Row};
use crate::{
    Builder, Catalog, Content, Entry, Error, Property, Result,
    budget::{self, Budget},
    builder::Sink,
    document, fbc, lenient_version, property,
};

type Grouped = BTreeMap<String, Vec<Row>>;

/// A table's rows, grouped by one column.
fn grouped(database: &Database, table: &str, column: &str) -> Result<Grouped, String> {
    Ok(group(database.table(table)?, column))
}

fn group(rows: Vec<Row>, column: &str) -> Grouped {
    let mut groups = Grouped::new();
    for row in rows {
        groups.entry(row.get(column).into()).or_default().push(row);
    }
    groups
}

/// The properties that the tables hold for each bundle.
fn declared(database: &Database) -> Result<BTreeMap<String, BTreeSet<Property>>, String> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for table in ["properties", "dependencies", "api_provider", "api_requirer"] {
        for row in database.table(table)? {
            budget::check_json(row.get("value"))?;
            let value: Value = serde_json::from_str(row.get("value")).unwrap_or_default();
            let gvk = Gvk::new(row.get("group_name"), row.get("version"), row.get("kind"));

            let property = match table {
                "properties" => Property::new(row.get("type"), &value),
                "dependencies" => Property::from_dependency(row.get("type"), &value),
                "api_provider" => Property::gvk(property::GVK, &gvk),
                _ => Property::gvk(property::GVK_REQUIRED, &gvk),
            };
            all.entry(row.get("operatorbundle_name").to_owned()).or_default().insert(property);
        }
    }
    Ok(all)
}

/// The chain from the head gives `replaces`; every other edge is a skip.
fn edges(budget: &Budget, rows: &[Row], head: &str) -> Result<BTreeMap<String, Entry>, String> {
    let by_id: BTreeMap<_, _> = rows.iter().map(|row| (row.get("entry_id"), row)).collect();
    let name = |row: &Row| row.get("operatorbundle_name").to_owned();
    let mut entries: BTreeMap<_, _> =
        rows.iter().map(|row| (name(row), Entry { name: name(row), ..Entry::default() })).collect();
    let depth = |row: &&Row| row.get("depth").parse::<i64>().unwrap_or(i64::MAX);
    let (mut chain, mut next) = (BTreeSet::new(), rows.iter().filter(|row| name(row) == head).min_by_key(depth));
    while let Some(row) = next.filter(|row| chain.insert(row.get("entry_id"))) {
        next = by_id.get(row.get("replaces")).copied();
    }

    let mut skips = BTreeSet::new();
    for row in rows {
        let source = row.get("operatorbundle_name");
        let (Some(entry), Some(target)) = (entries.get_mut(source), by_id.get(row.get("replaces"))) else { continue };
        let target = target.get("operatorbundle_name");

        budget.hold(target.len())?;
        if chain.contains(row.get("entry_id")) {
            entry.replaces = target.into();
        } else if skips.insert((source, target)) {
            entry.skips.push(target.into());
        }
    }
    Ok(entries)
}

struct Reader {
    budget: Budget,
    database: Database,
    channels: Grouped,
    entries: Grouped,
    declared: BTreeMap<String, BTreeSet<Property>>,
}

impl Reader {
    /// A bundle's document and `skipRange`.
    fn bundle(&self, package: &str, name: &str) -> Result<Option<(Value, String)>, String> {
        let Some(row) = self.database.bundle(name)? else { return Ok(None) };
        let text = if row.get("bundle").is_empty() { row.get("csv") } else { row.get("bundle") };
        let held = Budget::bundle();
        let mut objects = Vec::new();
        let read = document::each_within(&self.budget, name, text.as_bytes(), &mut |document, _| {
            let object = document.into_value()?;
            held.hold(budget::memory(&object))?;
            objects.push(object);
            Ok(())
        });
        read.map_err(|error| error.to_string())?;

        let content = (!objects.is_empty()).then(|| Content::new(objects)).transpose()?;
        let mut properties = self.declared.get(name).cloned().unwrap_or_default();
        for property in &properties {
            self.budget.read(property.text.len())?;
            held.hold(budget::memory_of_json(&property.text))?;
        }
        properties.extend(content.iter().flat_map(|content| content.properties(package)));
        properties.retain(|it| &*it.kind != property::PACKAGE);
        let version =
            lenient_version(row.get("version")).map(|it| it.to_string()).or(content.as_ref().map(Content::version));
        properties.insert(Property::package(package, version.as_deref().unwrap_or("0.0.0")));
        let stated = Some(row.get("skiprange").to_owned()).filter(|range| !range.is_empty());
        let range = stated.or(content.as_ref().map(|content| content.entry().skip_range)).unwrap_or_default();
        let manifests = content.as_ref().map(Content::manifests).unwrap_or_default();
        Ok(Some((fbc::bundle(package, name, row.get("bundlepath"), &Vec::from_iter(properties), &manifests), range)))
    }

    /// Each row is used once, so a package or a channel that is listed again costs nothing more.
    fn package(&mut self, name: &str, default_channel: &str, sink: &mut Sink) -> Result<(), String> {
        sink(fbc::package(name, default_channel))?;
        let entries = self.entries.remove(name).unwrap_or_default();

        let mut ranges = BTreeMap::new();
        for bundle in entries.iter().map(|row| row.get("operatorbundle_name")).collect::<BTreeSet<_>>() {
            if let Some((document, range)) = self.bundle(name, bundle)? {
                sink(document)?;
                self.budget.hold(range.len())?;
                ranges.insert(bundle.to_owned(), range);
            }
        }

        let mut entries = group(entries, "channel_name");
        for channel in self.channels.remove(name).unwrap_or_default() {
            let rows = entries.remove(channel.get("name")).unwrap_or_default();
            let edges = edges(&self.budget, &rows, channel.get("head_operatorbundle_name"))?.into_values();
            let listed =
                edges.filter_map(|entry| Some(Entry { skip_range: ranges.get(&entry.name)?.clone(), ..entry }));
            sink(fbc::channel(name, channel.get("name"), &listed.collect::<Vec<_>>()))?;
        }
        Ok(())
    }
}

fn read(file: &Path, builder: &mut Builder) -> Result<(), String> {
    let budget = builder.budget.clone();
    let database = Database::open(file, &budget)?;
    let required = ["package", "channel", "channel_entry", "operatorbundle"];
    if let Some(missing) = required.into_iter().find(|table| !database.has(table)) {
        return Err(format!("it has no table {missing}"));
    }

    let packages = database.table("package")?;
    let mut reader = Reader {
        budget,
        channels: grouped(&database, "channel", "package_name")?,
        entries: grouped(&database, "channel_entry", "package_name")?,
        declared: declared(&database)?,
        database,
    };
    for package in packages {
        let name = package.get("name");
        builder.add_converted(name, |sink| reader.package(name, package.get("default_channel"), sink));
        builder.check().map_err(|error| error.cause)?;
    }
    Ok(())
}

pub fn load(file: &Path, scratch: &Path) -> Result<Catalog> {
    let mut builder = Builder::new(scratch, crate::Format::Converted)?;

    read(file, &mut builder).map_err(|cause| Error::new(file.file_name().unwrap_or_default().display(), cause))?;
    builder.finish()
}
