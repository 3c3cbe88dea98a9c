//! Writes schema 13, plus the column that servers from before it join on.

use std::path::Path;

use olm_api::{Gvk, Json};
use rusqlite::{Connection, params};
use serde_json::Value;

use crate::{Bundle, Catalog, Channel, Error, Package, Result, property};

const OWNER: &str = "operatorbundle_name TEXT, operatorbundle_version TEXT, operatorbundle_path TEXT";

type Written<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn create(db: &Connection) -> rusqlite::Result<()> {
    let api = format!("group_name TEXT, version TEXT, kind TEXT, {OWNER}, channel_entry_id INTEGER");
    db.execute_batch(&format!(
        "CREATE TABLE schema_migrations (version bigint NOT NULL, timestamp DATETIME);
        INSERT INTO schema_migrations (version) VALUES (13);
        CREATE TABLE package (name TEXT PRIMARY KEY, default_channel TEXT);
        CREATE TABLE channel (name TEXT, package_name TEXT, head_operatorbundle_name TEXT, PRIMARY KEY (name, package_name));
        CREATE TABLE channel_entry (entry_id INTEGER PRIMARY KEY, channel_name TEXT, package_name TEXT,
            operatorbundle_name TEXT, replaces INTEGER, depth INTEGER);
        CREATE TABLE operatorbundle (name TEXT PRIMARY KEY, csv TEXT, bundle TEXT, bundlepath TEXT, skiprange TEXT,
            version TEXT, replaces TEXT, skips TEXT, substitutesfor TEXT);
        CREATE TABLE api (group_name TEXT, version TEXT, kind TEXT, plural TEXT NOT NULL, PRIMARY KEY (group_name, version, kind));
        CREATE TABLE api_provider ({api});
        CREATE TABLE api_requirer ({api});
        CREATE TABLE related_image (image TEXT, operatorbundle_name TEXT);
        CREATE TABLE dependencies (type TEXT, value TEXT, {OWNER});
        CREATE TABLE properties (type TEXT, value TEXT, {OWNER});
        CREATE TABLE deprecated (operatorbundle_name TEXT PRIMARY KEY);"
    ))
}

fn write_channel(db: &Connection, package: &Package, channel: &Channel) -> Written {
    db.execute("INSERT INTO channel VALUES (?, ?, ?)", [&channel.name, &package.name, channel.head()])?;
    let row = |name: &str, replaces: Option<i64>, depth: usize| {
        let values = params![channel.name, package.name, name, replaces, depth as i64];
        db.execute("INSERT INTO channel_entry VALUES (NULL, ?, ?, ?, ?, ?)", values).map(|_| db.last_insert_rowid())
    };
    let listed = |name: &str| channel.entries.iter().find(|entry| entry.name == name);
    let chain: Vec<_> = std::iter::successors(channel.entries.first(), |entry| listed(&entry.replaces))
        .take(channel.entries.len())
        .collect();
    // The oldest entry may replace a version that the catalog no longer has.
    let beyond = chain.last().filter(|oldest| !oldest.replaces.is_empty());
    let mut below = beyond.map(|oldest| row(&oldest.replaces, None, chain.len())).transpose()?;
    for (depth, entry) in chain.iter().enumerate().rev() {
        below = Some(row(&entry.name, below, depth)?);
    }
    for (depth, entry) in channel.entries.iter().enumerate() {
        for skipped in &entry.skips {
            row(&entry.name, Some(row(skipped, None, depth + 1)?), depth + 1)?;
        }
    }
    Ok(())
}

fn write_bundle(db: &Connection, catalog: &Catalog, package: &Package, bundle: &Bundle) -> Written {
    let (detail, name, version, path) =
        (catalog.detail(bundle)?, &bundle.name, bundle.version.to_string(), &bundle.image);
    let entry =
        package.channels.iter().flat_map(|it| &it.entries).find(|it| it.name == *name).cloned().unwrap_or_default();
    let csv = bundle.inline.then(|| detail.csv.to_string());
    let objects = bundle.inline.then(|| detail.objects.iter().map(Value::to_string).collect::<String>());
    let values = params![name, csv, objects, path, entry.skip_range, version, entry.replaces, entry.skips.join(",")];
    db.execute("INSERT INTO operatorbundle VALUES (?, ?, ?, ?, ?, ?, ?, ?, '')", values)?;
    for image in detail.csv.list("/spec/relatedImages") {
        db.execute("INSERT INTO related_image VALUES (?, ?)", [image.text("/image"), name])?;
    }
    for own in &bundle.properties {
        let (table, it) =
            own.as_dependency().map_or(("properties", own.clone()), |dependency| ("dependencies", dependency));
        db.execute(
            &format!("INSERT INTO {table} VALUES (?, ?, ?, ?, ?)"),
            [&*it.kind, &*it.text, name, &version, path],
        )?;
    }
    for (table, kind, side) in
        [("api_provider", property::GVK, "owned"), ("api_requirer", property::GVK_REQUIRED, "required")]
    {
        for gvk in property::values::<Gvk>(&bundle.properties, kind) {
            let described = detail
                .csv
                .list(&format!("/spec/customresourcedefinitions/{side}"))
                .iter()
                .find(|it| it["kind"] == *gvk.kind);
            let plural = described.and_then(|it| it.text("/name").split('.').next()).unwrap_or_default();
            db.execute("INSERT OR IGNORE INTO api VALUES (?, ?, ?, ?)", [&gvk.group, &gvk.version, &gvk.kind, plural])?;
            let sql = format!(
                "INSERT INTO {table} SELECT ?1, ?2, ?3, ?4, ?5, ?6, entry_id FROM channel_entry WHERE operatorbundle_name = ?4"
            );
            db.execute(&sql, [&gvk.group, &gvk.version, &gvk.kind, name, &version, path])?;
        }
    }
    Ok(())
}

/// Writes the whole file, or leaves it as it was.
pub fn save(catalog: &Catalog, file: &Path) -> Result<()> {
    let write = || -> Written {
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let staged = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .tempfile_in(folder)?;
        let mut connection = Connection::open(staged.path())?;
        let db = connection.transaction()?;
        create(&db)?;
        db.execute_batch("CREATE INDEX entry_bundle ON channel_entry (operatorbundle_name)")?;
        for package in catalog.packages.values() {
            db.execute("INSERT INTO package VALUES (?, ?)", [&package.name, &package.default_channel])?;
            package.channels.iter().try_for_each(|channel| write_channel(&db, package, channel))?;
            package.bundles.iter().try_for_each(|bundle| write_bundle(&db, catalog, package, bundle))?;
        }
        db.commit()?;
        Ok(staged.persist(file).map(drop)?)
    };
    write().map_err(|error| Error::new(file.display(), error))
}
