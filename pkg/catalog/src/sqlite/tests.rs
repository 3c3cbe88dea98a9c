//! Databases that we write read back the same, and those that would cost too much are refused.

use std::path::Path;

use rusqlite::Connection;
use serde_json::{Value, json};

use super::{load, save};
use crate::{Catalog, Error, legacy};

/// Why a database is refused that has the required tables, after `sql` has changed it.
fn refusal_after(sql: &str) -> Error {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("index.db");

    let connection = Connection::open(&file).unwrap();
    for table in ["package", "channel", "channel_entry", "operatorbundle"] {
        connection.execute_batch(&format!("CREATE TABLE {table} (name)")).unwrap();
    }
    connection.execute_batch(sql).unwrap();

    load(&file, folder.path()).unwrap_err()
}

#[test]
fn a_computed_column_is_refused() {
    let error = refusal_after("ALTER TABLE package ADD COLUMN huge AS (zeroblob(1000000000))");

    assert_eq!(error.cause, "table package has a computed or hidden column");
}

#[test]
fn a_column_name_that_is_not_text_is_refused() {
    let error = refusal_after(
        "PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = 'CREATE TABLE package (n' || CAST(x'ff' AS TEXT) || ')' WHERE name = 'package'",
    );

    assert_eq!(error.cause, "table package has a column whose name is not ASCII");
}

#[test]
fn a_long_default_is_charged_for_each_row() {
    let long = "x".repeat(60_000);
    let error = refusal_after(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000)
        INSERT INTO channel SELECT i FROM n;
        ALTER TABLE channel ADD COLUMN long DEFAULT '{long}'"
    ));

    assert_eq!(error.cause, "the content would take more than the limit of 512 MiB of memory");
}

/// A CSV that is named after its version, and requires one API.
fn csv(version: &str) -> Value {
    let required = json!({"name": "as.b.c", "version": "v1", "kind": "A"});

    json!({
        "metadata": {"name": version},
        "spec": {"version": version, "customresourcedefinitions": {"required": [required]}},
    })
}

/// A package `p` with two channels, whose newest CSV has each kind of edge.
fn sample_catalog(scratch: &Path) -> Catalog {
    let mut newest = csv("2.0.0");
    newest["metadata"]["annotations"] = json!({"olm.skipRange": "<1.0.0"});
    newest["spec"]["replaces"] = json!("1.0.0");
    newest["spec"]["skips"] = json!(["1.1.0", "gone"]);
    let csvs = json!([csv("1.0.0"), csv("1.1.0"), newest]);

    let packages = "
        - packageName: p
          defaultChannel: 4.10
          channels: [{name: 4.10, currentCSV: 2.0.0}, {name: old, currentCSV: 1.0.0}]";

    let data = [("clusterServiceVersions".into(), csvs.to_string()), ("packages".into(), packages.into())];
    legacy::load_config_map(&data.into(), scratch).unwrap()
}

/// All that a database should keep of the package `p`.
fn summary(catalog: &Catalog) -> Vec<String> {
    let package = &catalog.packages["p"];

    let mut lines = vec![package.default_channel.clone(), format!("{:?}", package.channels)];
    for bundle in &package.bundles {
        let manifests = catalog.content(bundle).unwrap().manifests();
        lines.push(format!("{} {:?} {manifests:?}", bundle.version, bundle.properties));
    }
    lines
}

#[test]
fn a_database_reads_back_in_the_newest_and_the_oldest_schema() {
    const TO_OLDEST_SCHEMA: &str = "
        DROP TABLE properties;
        DROP TABLE dependencies;
        DROP TABLE schema_migrations;
        DROP TABLE api_requirer;
        CREATE TABLE narrow AS SELECT name, CAST(csv AS BLOB) AS csv, bundle FROM operatorbundle;
        DROP TABLE operatorbundle;
        ALTER TABLE narrow RENAME TO operatorbundle";

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("bundles.db");
    let original = sample_catalog(folder.path());
    // YAML reads 4.10 as a number, here as upstream.
    assert_eq!(original.packages["p"].default_channel, "4.1");

    save(&original, &file).unwrap();
    assert_eq!(summary(&load(&file, folder.path()).unwrap()), summary(&original));

    Connection::open(&file).unwrap().execute_batch(TO_OLDEST_SCHEMA).unwrap();
    assert_eq!(summary(&load(&file, folder.path()).unwrap()), summary(&original));
}
