//! Reads the files that describe a chart out of its archive, which is a gzipped tar with one folder at the top.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use flate2::read::MultiGzDecoder;
use semver::Version;
use serde_json::{Value, json};

use super::Metadata;
use crate::{
    Error, Icon, Result,
    budget::Budget,
    document::{self, ChargedReader},
    lenient_version,
};

/// The most bytes that a packed chart may have.
pub const MAX_ARCHIVE: usize = 16 << 20;
/// Helm has the same limit for each file.
const MAX_FILE: u64 = 5 << 20;

const CHART_FILE: &str = "Chart.yaml";
const VALUES_FILE: &str = "values.yaml";
const SCHEMA_FILE: &str = "values.schema.json";
const README_FILES: [&str; 4] = ["README.md", "readme.md", "README.txt", "README"];
const ICON_FILES: [&str; 4] = ["icon.svg", "icon.png", "logo.svg", "logo.png"];

/// What a packed chart says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Chart {
    pub metadata: Metadata,
    pub version: Version,
    /// Its `values.yaml` as it was written, with the comments.
    pub values: String,
    /// Its `values.schema.json`.
    pub schema: Option<Value>,
    pub readme: String,
    /// A picture that the archive itself holds. Most charts have only the URL in [`Metadata::icon`].
    pub icon: Option<Icon>,
}

/// By their names in the chart's own folder.
type Files = BTreeMap<String, Vec<u8>>;

impl Chart {
    pub fn read(archive: &[u8]) -> Result<Self> {
        let budget = Budget::bundle();
        let files = describing_files(archive, &budget)?;
        let document = |name: &str| files.get(name).map(|file| document::first_within(&budget, name, file.as_slice()));

        let chart_file = document(CHART_FILE).ok_or_else(|| Error::new("the chart", "it has no Chart.yaml"))?;
        let metadata = Metadata::read(&chart_file?);
        if metadata.name.is_empty() {
            return Err(Error::new(CHART_FILE, "it has no name"));
        }
        let Some(version) = lenient_version(&metadata.version) else {
            return Err(Error::new(CHART_FILE, format!("its version {:?} is not SemVer", metadata.version)));
        };

        Ok(Self {
            version,
            values: first_text(&files, &[VALUES_FILE])?,
            schema: document(SCHEMA_FILE).transpose()?.filter(Value::is_object),
            readme: first_text(&files, &README_FILES).unwrap_or_default(),
            icon: Icon::of_data_url(&metadata.icon).or_else(|| packed_icon(&files)),
            metadata,
        })
    }

    /// Its `values.yaml`, parsed.
    pub fn default_values(&self) -> Result<Value> {
        match document::first_within(&Budget::bundle(), VALUES_FILE, self.values.as_bytes())? {
            Value::Null => Ok(json!({})),
            values @ Value::Object(_) => Ok(values),
            _ => Err(Error::new(VALUES_FILE, "it is not a map of values")),
        }
    }
}

/// Goes through the whole archive, so that one which unpacks to too much is refused before Helm is given it.
fn describing_files(archive: &[u8], budget: &Budget) -> Result<Files> {
    if archive.len() > MAX_ARCHIVE {
        return Err(Error::new("the chart", format!("it is past the limit of {} MiB", MAX_ARCHIVE >> 20)));
    }
    if !archive.starts_with(&[0x1f, 0x8b]) {
        return Err(Error::new("the chart", "it is not a gzipped archive, such as `helm package` makes"));
    }

    let unreadable = |error: io::Error| Error::new("the chart's archive", error);
    let mut tar = tar::Archive::new(ChargedReader { reader: MultiGzDecoder::new(archive), budget });
    let mut files = Files::new();

    for entry in tar.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let Some(name) = describing_name(&entry.path_bytes()) else {
            continue;
        };
        if entry.size() > MAX_FILE {
            return Err(Error::new(name, format!("it is past the limit of {} MiB", MAX_FILE >> 20)));
        }

        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).map_err(unreadable)?;
        files.insert(name.into(), bytes);
    }
    Ok(files)
}

/// The name of a file that describes the chart itself, and not a subchart. Helm also takes Windows' separators.
fn describing_name(path: &[u8]) -> Option<&'static str> {
    let (_folder, name) = str::from_utf8(path).ok()?.trim_start_matches("./").split_once(['/', '\\'])?;
    let mut wanted = [CHART_FILE, VALUES_FILE, SCHEMA_FILE].into_iter().chain(README_FILES).chain(ICON_FILES);

    wanted.find(|wanted| *wanted == name)
}

/// The text of the first of these files that the chart has. It is empty if there is none.
fn first_text(files: &Files, names: &[&str]) -> Result<String> {
    let Some((name, file)) = names.iter().find_map(|name| files.get_key_value(*name)) else {
        return Ok(String::new());
    };
    io::read_to_string(document::as_utf8(file.as_slice())).map_err(|error| Error::new(name, error))
}

fn packed_icon(files: &Files) -> Option<Icon> {
    ICON_FILES.iter().find_map(|name| Icon::of_file(files.get(*name)?.clone()))
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    const CHART: (&str, &str) = ("db/Chart.yaml", "name: db\nversion: v1.2.3\nappVersion: 7\nkeywords: [sql]");

    fn pack(files: &[(&str, &str)]) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            tar.append_data(&mut header, path, text.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn a_chart_is_described_by_its_own_files_and_not_by_a_subcharts() {
        let chart = Chart::read(&pack(&[
            CHART,
            ("db/values.yaml", "\u{feff}# How many.\nreplicas: 2\n"),
            ("db/values.schema.json", r#"{"type": "object"}"#),
            ("db/README.md", "# DB"),
            ("db/icon.svg", "<svg/>"),
            ("db/charts/cache/Chart.yaml", "name: cache\nversion: 9.0.0"),
            ("db/charts/cache/values.yaml", "size: 1"),
        ]))
        .unwrap();

        assert_eq!(chart.metadata.name, "db");
        assert_eq!(chart.metadata.app_version, "7");
        assert_eq!(chart.metadata.keywords, ["sql"]);
        assert_eq!(chart.version, Version::new(1, 2, 3));
        assert_eq!(chart.values, "# How many.\nreplicas: 2\n");
        assert_eq!(chart.default_values().unwrap(), json!({"replicas": 2}));
        assert_eq!(chart.schema, Some(json!({"type": "object"})));
        assert_eq!(chart.readme, "# DB");
        assert_eq!(chart.icon.unwrap().media_type, "image/svg+xml");
    }

    #[test]
    fn only_the_chart_file_is_needed() {
        let chart = Chart::read(&pack(&[CHART])).unwrap();

        assert_eq!(chart.default_values().unwrap(), json!({}));
        assert_eq!(chart.schema, None);
    }

    #[test]
    fn a_broken_archive_is_refused_with_its_cause() {
        let whole = pack(&[CHART]);
        let huge = " ".repeat(MAX_FILE as usize + 1);
        let cases = [
            (b"<html>".to_vec(), "the chart: it is not a gzipped archive"),
            (whole[..whole.len() / 2].to_vec(), "the chart's archive: "),
            (pack(&[("db/values.yaml", "")]), "the chart: it has no Chart.yaml"),
            (pack(&[("db/Chart.yaml", "version: 1.0.0")]), "Chart.yaml: it has no name"),
            (pack(&[("db/Chart.yaml", "name: db\nversion: new")]), "Chart.yaml: its version \"new\" is not SemVer"),
            (pack(&[CHART, ("db/values.schema.json", "{\"a\": [}")]), "values.schema.json:1: "),
            (pack(&[CHART, ("db/values.yaml", &huge)]), "values.yaml: it is past the limit of 5 MiB"),
        ];

        for (archive, expected) in cases {
            let message = Chart::read(&archive).unwrap_err().to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
