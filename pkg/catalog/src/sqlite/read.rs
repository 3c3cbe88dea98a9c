//! Reads whatever columns a database has, and takes the rest from each bundle's CSV.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use olm_api::Gvk;
use serde_json::Value;

use super::database::{Database, Row};
use crate::{
    Builder, Catalog, Content, Entry, Error, Format, Property, Result,
    budget::{self, Budget},
    builder::Sink,
    document, fbc, lenient_version, property,
};

/// The tables that every schema version has.
const REQUIRED_TABLES: [&str; 4] = ["package", "channel", "channel_entry", "operatorbundle"];
/// The column by which a row of any table names its bundle.
const BUNDLE_COLUMN: &str = "operatorbundle_name";

pub fn load(file: &Path, scratch: &Path) -> Result<Catalog> {
    let mut builder = Builder::new(scratch, Format::Converted)?;
    let name = file.file_name().unwrap_or_default().display();

    add_packages(file, &mut builder).map_err(|cause| Error::new(name, cause))?;
    builder.finish()
}

fn add_packages(file: &Path, builder: &mut Builder) -> Result<(), String> {
    let database = Database::open(file, &builder.budget)?;
    if let Some(missing) = REQUIRED_TABLES.into_iter().find(|table| !database.has(table)) {
        return Err(format!("it has no table {missing}"));
    }

    let packages = database.table("package")?;
    let mut converter = Converter::new(database, &builder.budget)?;

    for package in packages {
        let name = package.get("name");
        builder.add_converted(name, |sink| converter.convert_package(name, package.get("default_channel"), sink));
        builder.check().map_err(|error| error.cause)?;
    }
    Ok(())
}

/// Turns rows into the documents of a file-based catalog.
struct Converter {
    budget: Budget,
    database: Database,
    /// The rows of `channel`, by package.
    channels: BTreeMap<String, Vec<Row>>,
    /// The rows of `channel_entry`, by package.
    entries: BTreeMap<String, Vec<Row>>,
    /// The properties that the tables hold, by bundle.
    properties: BTreeMap<String, BTreeSet<Property>>,
}

struct ConvertedBundle {
    document: Value,
    /// A database has it on the bundle, and a file-based catalog on each of the bundle's channel entries.
    skip_range: String,
}

impl Converter {
    fn new(database: Database, budget: &Budget) -> Result<Self, String> {
        let channels = group_by(database.table("channel")?, "package_name");
        let entries = group_by(database.table("channel_entry")?, "package_name");
        let properties = read_properties(&database)?;

        Ok(Self { budget: budget.clone(), database, channels, entries, properties })
    }

    /// Each row is used up, so a package or a channel that is listed again costs nothing more.
    fn convert_package(&mut self, package: &str, default_channel: &str, sink: &mut Sink) -> Result<(), String> {
        sink(fbc::package(package, default_channel))?;

        let entry_rows = self.entries.remove(package).unwrap_or_default();
        let skip_ranges = self.convert_bundles(package, &entry_rows, sink)?;

        let mut rows_by_channel = group_by(entry_rows, "channel_name");
        for channel in self.channels.remove(package).unwrap_or_default() {
            let name = channel.get("name");
            let rows = rows_by_channel.remove(name).unwrap_or_default();

            // A version that is replaced or skipped has a row even if the database has no such bundle.
            let mut entries = Vec::new();
            for entry in read_entries(&self.budget, &rows, channel.get("head_operatorbundle_name"))? {
                if let Some(skip_range) = skip_ranges.get(&entry.name) {
                    entries.push(Entry { skip_range: skip_range.clone(), ..entry });
                }
            }
            sink(fbc::channel(package, name, &entries))?;
        }
        Ok(())
    }

    /// Gives the sink each bundle that the rows name and the database has. Returns their `skipRange`s by name.
    fn convert_bundles(
        &self,
        package: &str,
        entry_rows: &[Row],
        sink: &mut Sink,
    ) -> Result<BTreeMap<String, String>, String> {
        let names: BTreeSet<_> = entry_rows.iter().map(|row| row.get(BUNDLE_COLUMN)).collect();

        let mut skip_ranges = BTreeMap::new();
        for name in names {
            let Some(bundle) = self.convert_bundle(package, name)? else { continue };

            sink(bundle.document)?;
            self.budget.hold(bundle.skip_range.len())?;
            skip_ranges.insert(name.to_owned(), bundle.skip_range);
        }
        Ok(skip_ranges)
    }

    fn convert_bundle(&self, package: &str, name: &str) -> Result<Option<ConvertedBundle>, String> {
        let Some(row) = self.database.bundle(name)? else { return Ok(None) };

        // Only one bundle is in memory at a time, so what it holds is not charged to the catalog.
        let bundle_budget = Budget::bundle();
        let content = self.read_content(name, &row, &bundle_budget)?;

        let mut properties = self.stated_properties(name, &bundle_budget)?;
        if let Some(content) = &content {
            properties.extend(content.properties(package));
        }
        properties.retain(|stated| !stated.is(property::PACKAGE));
        let release = content.as_ref().and_then(Content::release);
        properties.insert(Property::package_release(package, &version(&row, content.as_ref()), release));

        let properties = Vec::from_iter(properties);
        let manifests = content.as_ref().map(Content::manifests).unwrap_or_default();
        Ok(Some(ConvertedBundle {
            document: fbc::bundle(package, name, row.get("bundlepath"), &properties, &manifests),
            skip_range: skip_range(&row, content.as_ref()),
        }))
    }

    /// A row has all of a bundle's manifests, or only its CSV, or none.
    fn read_content(&self, name: &str, row: &Row, bundle_budget: &Budget) -> Result<Option<Content>, String> {
        let text = match row.get("bundle") {
            "" => row.get("csv"),
            manifests => manifests,
        };

        let mut objects = Vec::new();
        let outcome = document::each_within(&self.budget, name, text.as_bytes(), &mut |document, _line| {
            let object = document.into_value()?;
            bundle_budget.hold(budget::memory(&object))?;
            objects.push(object);
            Ok(())
        });
        outcome.map_err(|error| error.to_string())?;

        if objects.is_empty() {
            return Ok(None);
        }
        Content::new(objects).map(Some)
    }

    /// Any number of packages can list one bundle, so each copy of its properties is charged.
    fn stated_properties(&self, bundle: &str, bundle_budget: &Budget) -> Result<BTreeSet<Property>, String> {
        let properties = self.properties.get(bundle).cloned().unwrap_or_default();

        for property in &properties {
            self.budget.read(property.text.len())?;
            bundle_budget.hold(budget::memory_of_json(&property.text))?;
        }
        Ok(properties)
    }
}

fn version(row: &Row, content: Option<&Content>) -> String {
    if let Some(version) = lenient_version(row.get("version")) {
        return version.to_string();
    }
    content.map_or_else(|| "0.0.0".into(), Content::version)
}

fn skip_range(row: &Row, content: Option<&Content>) -> String {
    match row.get("skiprange") {
        "" => content.map(|content| content.entry().skip_range).unwrap_or_default(),
        stated => stated.into(),
    }
}

fn group_by(rows: Vec<Row>, column: &str) -> BTreeMap<String, Vec<Row>> {
    let mut groups = BTreeMap::<String, Vec<Row>>::new();

    for row in rows {
        groups.entry(row.get(column).into()).or_default().push(row);
    }
    groups
}

/// The properties that the tables hold, by bundle.
fn read_properties(database: &Database) -> Result<BTreeMap<String, BTreeSet<Property>>, String> {
    let mut by_bundle = BTreeMap::<String, BTreeSet<Property>>::new();
    let mut read_table = |table: &str, to_property: fn(&Row) -> Property| -> Result<(), String> {
        for row in database.table(table)? {
            budget::check_json(row.get("value"))?;
            by_bundle.entry(row.get(BUNDLE_COLUMN).into()).or_default().insert(to_property(&row));
        }
        Ok(())
    };

    read_table("properties", |row| Property::new(row.get("type"), &json_value(row)))?;
    read_table("dependencies", |row| Property::from_dependency(row.get("type"), &json_value(row)))?;
    read_table("api_provider", |row| Property::gvk(property::GVK, &gvk(row)))?;
    read_table("api_requirer", |row| Property::gvk(property::GVK_REQUIRED, &gvk(row)))?;
    Ok(by_bundle)
}

fn json_value(row: &Row) -> Value {
    serde_json::from_str(row.get("value")).unwrap_or_default()
}

fn gvk(row: &Row) -> Gvk {
    Gvk::new(row.get("group_name"), row.get("version"), row.get("kind"))
}

/// The entries of one channel, sorted by name. The chain from the head gives `replaces`; every other edge is a skip.
fn read_entries(budget: &Budget, rows: &[Row], head: &str) -> Result<Vec<Entry>, String> {
    let rows_by_id: BTreeMap<_, _> = rows.iter().map(|row| (row.get("entry_id"), row)).collect();
    let chain = chain_ids(rows, &rows_by_id, head);

    let mut entries = BTreeMap::new();
    let mut known_skips = BTreeSet::new();
    for row in rows {
        let newer = row.get(BUNDLE_COLUMN);
        let entry = entries.entry(newer).or_insert_with(|| Entry::without_edges(newer));

        let Some(older_row) = rows_by_id.get(row.get("replaces")) else { continue };
        let older = older_row.get(BUNDLE_COLUMN);
        budget.hold(older.len())?;

        if chain.contains(row.get("entry_id")) {
            entry.replaces = older.into();
        } else if known_skips.insert((newer, older)) {
            entry.skips.push(older.into());
        }
    }
    Ok(entries.into_values().collect())
}

/// The IDs of the rows that `replaces` leads to from the head.
fn chain_ids<'a>(rows: &'a [Row], rows_by_id: &BTreeMap<&str, &'a Row>, head: &str) -> BTreeSet<&'a str> {
    // The head has a row for each of its skips too, and those are deeper.
    let head_rows = rows.iter().filter(|row| row.get(BUNDLE_COLUMN) == head);
    let mut next = head_rows.min_by_key(|row| row.get("depth").parse().unwrap_or(i64::MAX));

    let mut chain = BTreeSet::new();
    while let Some(row) = next {
        let is_cycle = !chain.insert(row.get("entry_id"));
        if is_cycle {
            break;
        }
        next = rows_by_id.get(row.get("replaces")).copied();
    }
    chain
}
