//! SQLite index databases: every schema version is read, and the last is written.

mod database;
mod read;
mod write;

pub use read::load;
pub use write::save;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Catalog, legacy};
    use serde_json::json;

    fn summary(catalog: &Catalog) -> String {
        let package = &catalog.packages["p"];
        let bundles =
            package.bundles.iter().map(|it| (&it.version, &it.properties, catalog.content(it).unwrap().manifests()));
        format!("{} {:?} {:?}", package.default_channel, package.channels, bundles.collect::<Vec<_>>())
    }

    #[test]
    fn a_hostile_schema_is_refused() {
        let rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000)";
        let long = "x".repeat(60_000);

        for (sql, cause) in [
            ("ALTER TABLE package ADD COLUMN huge AS (zeroblob(1000000000))".to_owned(), "computed"),
            (
                "PRAGMA writable_schema = ON; UPDATE sqlite_master \
                SET sql = 'CREATE TABLE package (n' || CAST(x'ff' AS TEXT) || ')' WHERE name = 'package'"
                    .to_owned(),
                "not ASCII",
            ),
            (
                format!(
                    "{rows} INSERT INTO channel SELECT i FROM n; ALTER TABLE channel ADD COLUMN long DEFAULT '{long}'"
                ),
                "limit of 512 MiB of memory",
            ),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let file = folder.path().join("index.db");
            let database = rusqlite::Connection::open(&file).unwrap();
            for table in ["package", "channel", "channel_entry", "operatorbundle"] {
                database.execute_batch(&format!("CREATE TABLE {table} (name)")).unwrap();
            }
            database.execute_batch(&sql).unwrap();

            let error = load(&file, folder.path()).unwrap_err();
            assert!(error.cause.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_database_reads_back_in_the_newest_and_the_oldest_schema() {
        let csv = |name: &str, replaces: &str, skips: &[&str]| {
            json!({"metadata": {"name": name, "annotations": {"olm.skipRange": if replaces.is_empty() { "" } else { "<1.0.0" }}},
                "spec": {"version": name, "replaces": replaces, "skips": skips,
                "customresourcedefinitions": {"required": [{"name": "as.b.c", "version": "v1", "kind": "A"}]}}})
        };
        let csvs = json!([csv("1.0.0", "", &[]), csv("1.1.0", "", &[]), csv("2.0.0", "1.0.0", &["1.1.0", "gone"])]);
        let packages = "- {packageName: p, defaultChannel: 4.10, channels: [{name: 4.10, currentCSV: 2.0.0}, {name: old, currentCSV: 1.0.0}]}";
        let data = [("clusterServiceVersions".into(), csvs.to_string()), ("packages".into(), packages.into())].into();
        let folder = tempfile::tempdir().unwrap();
        let (original, file) =
            (legacy::load_config_map(&data, folder.path()).unwrap(), folder.path().join("bundles.db"));
        assert_eq!(original.packages["p"].default_channel, "4.1");
        save(&original, &file).unwrap();
        assert_eq!(summary(&load(&file, folder.path()).unwrap()), summary(&original));

        let oldest =
            "DROP TABLE properties; DROP TABLE dependencies; DROP TABLE schema_migrations; DROP TABLE api_requirer;
            CREATE TABLE b AS SELECT name, CAST(csv AS BLOB) AS csv, bundle FROM operatorbundle;
            DROP TABLE operatorbundle; ALTER TABLE b RENAME TO operatorbundle";
        rusqlite::Connection::open(&file).unwrap().execute_batch(oldest).unwrap();
        assert_eq!(summary(&load(&file, folder.path()).unwrap()), summary(&original));
    }
}
