//! Writes schema 13, plus the column that servers from before it join on.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::Path};

use olm_api::{Gvk, Json};
use rusqlite::{Connection, params};
use serde_json::Value;

use crate::{Bundle, Catalog, Channel, Detail, Entry, Error, Package, Result, property};

/// The columns by which a row names the bundle that it belongs to.
const BUNDLE_COLUMNS: &str = "operatorbundle_name TEXT, operatorbundle_version TEXT, operatorbundle_path TEXT";

/// Where the APIs that a bundle provides, or those that it requires, come from and go to.
struct ApiTable {
    table: &'static str,
    property: &'static str,
    /// The list in the CSV that describes their CRDs.
    descriptions: &'static str,
}

const API_TABLES: [ApiTable; 2] = [
    ApiTable { table: "api_provider", property: property::GVK, descriptions: "/spec/customresourcedefinitions/owned" },
    ApiTable {
        table: "api_requirer",
        property: property::GVK_REQUIRED,
        descriptions: "/spec/customresourcedefinitions/required",
    },
];

#[derive(Debug, thiserror::Error)]
enum WriteError {
    #[error(transparent)]
    CreateFile(#[from] std::io::Error),
    #[error(transparent)]
    ReadBundle(#[from] Error),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    ReplaceFile(#[from] tempfile::PersistError),
}

/// Writes the whole file, or leaves it as it was.
pub fn save(catalog: &Catalog, file: &Path) -> Result<()> {
    replace_file(catalog, file).map_err(|error| Error::new(file.display(), error))
}

fn replace_file(catalog: &Catalog, file: &Path) -> Result<(), WriteError> {
    let folder = match file.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    let staged = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;

    let mut connection = Connection::open(staged.path())?;
    let transaction = connection.transaction()?;
    create_tables(&transaction)?;
    for package in catalog.packages.values() {
        write_package(&transaction, catalog, package)?;
    }
    transaction.commit()?;

    staged.persist(file)?;
    Ok(())
}

fn create_tables(database: &Connection) -> rusqlite::Result<()> {
    let api_columns = format!("group_name TEXT, version TEXT, kind TEXT, {BUNDLE_COLUMNS}, channel_entry_id INTEGER");

    database.execute_batch(&format!(
        "CREATE TABLE schema_migrations (version bigint NOT NULL, timestamp DATETIME);
        INSERT INTO schema_migrations (version) VALUES (13);
        CREATE TABLE package (name TEXT PRIMARY KEY, default_channel TEXT);
        CREATE TABLE channel (name TEXT, package_name TEXT, head_operatorbundle_name TEXT, PRIMARY KEY (name, package_name));
        CREATE TABLE channel_entry (entry_id INTEGER PRIMARY KEY, channel_name TEXT, package_name TEXT,
            operatorbundle_name TEXT, replaces INTEGER, depth INTEGER);
        CREATE TABLE operatorbundle (name TEXT PRIMARY KEY, csv TEXT, bundle TEXT, bundlepath TEXT, skiprange TEXT,
            version TEXT, replaces TEXT, skips TEXT, substitutesfor TEXT);
        CREATE TABLE api (group_name TEXT, version TEXT, kind TEXT, plural TEXT NOT NULL, PRIMARY KEY (group_name, version, kind));
        CREATE TABLE api_provider ({api_columns});
        CREATE TABLE api_requirer ({api_columns});
        CREATE TABLE related_image (image TEXT, operatorbundle_name TEXT);
        CREATE TABLE dependencies (type TEXT, value TEXT, {BUNDLE_COLUMNS});
        CREATE TABLE properties (type TEXT, value TEXT, {BUNDLE_COLUMNS});
        CREATE TABLE deprecated (operatorbundle_name TEXT PRIMARY KEY);"
    ))?;
    database.execute_batch("CREATE INDEX entry_bundle ON channel_entry (operatorbundle_name)")
}

fn write_package(database: &Connection, catalog: &Catalog, package: &Package) -> Result<(), WriteError> {
    database.execute("INSERT INTO package VALUES (?, ?)", [&package.name, &package.default_channel])?;

    // The channels come first, because a bundle's APIs refer to its channel entries.
    for channel in &package.channels {
        ChannelWriter { database, package, channel }.write()?;
    }
    for bundle in &package.bundles {
        let detail = catalog.detail(bundle)?;
        BundleWriter { database, package, bundle, detail, version: bundle.version.to_string() }.write()?;
    }
    Ok(())
}

struct ChannelWriter<'a> {
    database: &'a Connection,
    package: &'a Package,
    channel: &'a Channel,
}

impl ChannelWriter<'_> {
    fn write(&self) -> rusqlite::Result<()> {
        let values = [&self.channel.name, &self.package.name, self.channel.head()];
        self.database.execute("INSERT INTO channel VALUES (?, ?, ?)", values)?;

        self.write_chain()?;
        self.write_skips()
    }

    /// Starts with the oldest entry, since each row needs the ID of the one that it replaces.
    fn write_chain(&self) -> rusqlite::Result<()> {
        let chain = self.follow_replaces();
        let mut replaced_id = None;

        // The oldest entry may replace a version that the catalog no longer has.
        if let Some(oldest) = chain.last()
            && !oldest.replaces.is_empty()
        {
            replaced_id = Some(self.insert_entry(&oldest.replaces, None, chain.len())?);
        }

        for (depth, entry) in chain.iter().enumerate().rev() {
            replaced_id = Some(self.insert_entry(&entry.name, replaced_id, depth)?);
        }
        Ok(())
    }

    /// The entries from the head along `replaces`, skipped ones too. Those may form a cycle, so the length is limited.
    fn follow_replaces(&self) -> Vec<&Entry> {
        let entries = &self.channel.entries;
        let chain =
            std::iter::successors(entries.first(), |newer| entries.iter().find(|older| older.name == newer.replaces));

        chain.take(entries.len()).collect()
    }

    fn write_skips(&self) -> rusqlite::Result<()> {
        for (depth, entry) in self.channel.entries.iter().enumerate() {
            for skipped in &entry.skips {
                let skipped_id = self.insert_entry(skipped, None, depth + 1)?;
                self.insert_entry(&entry.name, Some(skipped_id), depth + 1)?;
            }
        }
        Ok(())
    }

    /// Returns the ID of the new row.
    fn insert_entry(&self, bundle: &str, replaced_id: Option<i64>, depth: usize) -> rusqlite::Result<i64> {
        let values = params![self.channel.name, self.package.name, bundle, replaced_id, depth as i64];

        self.database.execute("INSERT INTO channel_entry VALUES (NULL, ?, ?, ?, ?, ?)", values)?;
        Ok(self.database.last_insert_rowid())
    }
}

struct BundleWriter<'a> {
    database: &'a Connection,
    package: &'a Package,
    bundle: &'a Bundle,
    detail: Detail,
    version: String,
}

impl BundleWriter<'_> {
    fn write(&self) -> rusqlite::Result<()> {
        self.write_bundle()?;
        self.write_related_images()?;
        self.write_properties()?;

        for table in &API_TABLES {
            self.write_apis(table)?;
        }
        Ok(())
    }

    fn write_bundle(&self) -> rusqlite::Result<()> {
        let Bundle { name, image, inline, .. } = self.bundle;

        // A bundle's row has room for one set of edges, so the first channel's counts.
        let entry = self.package.entries().find(|entry| entry.name == *name).cloned().unwrap_or_default();
        let skips = entry.skips.join(",");

        let mut csv = None;
        let mut manifests = None;
        if *inline {
            csv = Some(self.detail.csv.to_string());
            manifests = Some(self.detail.objects.iter().map(Value::to_string).collect::<String>());
        }

        let values = params![name, csv, manifests, image, entry.skip_range, self.version, entry.replaces, skips];
        self.database.execute("INSERT INTO operatorbundle VALUES (?, ?, ?, ?, ?, ?, ?, ?, '')", values)?;
        Ok(())
    }

    fn write_related_images(&self) -> rusqlite::Result<()> {
        for related in self.detail.csv.list("/spec/relatedImages") {
            let values = [related.text("/image"), &self.bundle.name];
            self.database.execute("INSERT INTO related_image VALUES (?, ?)", values)?;
        }
        Ok(())
    }

    fn write_properties(&self) -> rusqlite::Result<()> {
        for property in &self.bundle.properties {
            let dependency = property.as_dependency();
            let table = if dependency.is_some() { "dependencies" } else { "properties" };
            let row = dependency.as_ref().unwrap_or(property);

            let values = [&*row.kind, &*row.text, &self.bundle.name, &self.version, &self.bundle.image];
            self.database.execute(&format!("INSERT INTO {table} VALUES (?, ?, ?, ?, ?)"), values)?;
        }
        Ok(())
    }

    /// Each API gets a row for each of the bundle's channel entries.
    fn write_apis(&self, apis: &ApiTable) -> rusqlite::Result<()> {
        let insert_for_each_entry = format!(
            "INSERT INTO {} SELECT ?1, ?2, ?3, ?4, ?5, ?6, entry_id FROM channel_entry WHERE operatorbundle_name = ?4",
            apis.table
        );
        let descriptions = self.detail.csv.list(apis.descriptions);

        for Gvk { group, version, kind } in property::values(&self.bundle.properties, apis.property) {
            let plural = plural_of(&kind, descriptions).unwrap_or_default();
            self.database
                .execute("INSERT OR IGNORE INTO api VALUES (?, ?, ?, ?)", [&group, &version, &kind, plural])?;

            let values = [&group, &version, &kind, &self.bundle.name, &self.version, &self.bundle.image];
            self.database.execute(&insert_for_each_entry, values)?;
        }
        Ok(())
    }
}

/// A property does not say what the plural of a kind is, but the name of its CRD starts with that.
fn plural_of<'a>(kind: &str, crd_descriptions: &'a [Value]) -> Option<&'a str> {
    let description = crd_descriptions.iter().find(|description| description["kind"] == *kind)?;
    description.text("/name").split('.').next()
}
