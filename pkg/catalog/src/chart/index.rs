//! Reads the versions of one chart from a repository's `index.yaml`.
//!
//! An index can have tens of megabytes, so it is read as a stream, and what it says of other charts is passed over.

use std::{
    fmt,
    io::{BufRead, BufReader, Read},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use super::{Published, newest_first};
use crate::{
    Error, Result,
    budget::Budget,
    document::{self, ChargedReader, MAX_DEPTH},
    lenient_version,
};

pub const FILE: &str = "index.yaml";
/// The largest public indexes have about a quarter of this.
pub const MAX_BYTES: usize = 128 << 20;
const MAX_NODES: usize = 20_000_000;
/// About how many bytes a version takes, beside its texts.
const ENTRY_BYTES: usize = 128;

/// The chart's versions, the newest first. Their locations are as the index has them, and may be relative.
///
/// As in Helm, an entry with no URL or no valid version is passed over.
pub fn versions(index: impl Read, chart: &str) -> Result<Vec<Published>> {
    let budget = Budget::chart_index();
    let mut reader = BufReader::new(ChargedReader { reader: document::as_utf8(index), budget: &budget });
    let seed = Field { name: "entries", inner: Field { name: chart, inner: Versions(&budget) } };

    // The YAML parser reads JSON too, but holds all of it at once.
    let start = reader.fill_buf().map_err(|error| Error::new(FILE, error))?;
    let outcome = if start.trim_ascii_start().starts_with(b"{") {
        seed.deserialize(&mut serde_json::Deserializer::from_reader(reader)).map_err(|error| error.line())
    } else {
        serde_saphyr::with_deserializer_from_reader_with_options(reader, options(), |yaml| seed.deserialize(yaml))
            .map_err(|error| error.location().map_or(1, |location| location.line() as usize))
    };
    budget.check().map_err(|exceeded| Error::new(FILE, exceeded))?;

    // A parser's message may quote the text, which could be the answer of any server that the daemon can reach.
    match outcome {
        Ok(Some(versions)) => Ok(newest_first(versions.unwrap_or_default())),
        Ok(None) => Err(Error::new(FILE, "it has no entries, so it is not the index of a chart repository")),
        Err(line) => Err(Error::at_line(FILE, line, "it is malformed, or is not the index of a chart repository")),
    }
}

fn options() -> Options {
    serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::FirstWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Reads one field of a map with `inner`, and skips the others.
#[derive(Clone, Copy)]
struct Field<'a, S> {
    name: &'a str,
    inner: S,
}

impl<'de, S: DeserializeSeed<'de> + Copy> DeserializeSeed<'de> for Field<'_, S> {
    type Value = Option<S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, S: DeserializeSeed<'de> + Copy> Visitor<'de> for Field<'_, S> {
    type Value = Option<S::Value>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = None;

        while let Some(key) = map.next_key::<String>()? {
            if key == self.name {
                found = Some(map.next_value_seed(self.inner)?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

/// Reads a chart's list of entries, and charges the budget for each that it keeps.
#[derive(Clone, Copy)]
struct Versions<'a>(&'a Budget);

impl<'de> DeserializeSeed<'de> for Versions<'_> {
    type Value = Vec<Published>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Versions<'_> {
    type Value = Vec<Published>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of versions")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut versions = Vec::new();

        while let Some(entry) = entries.next_element::<Option<Entry>>()? {
            let Some(entry) = entry else { continue };

            self.0.hold(entry.memory()).map_err(de::Error::custom)?;
            versions.extend(entry.into_published());
        }
        Ok(versions)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
    deprecated: Option<bool>,
    removed: Option<bool>,
}

impl Entry {
    fn memory(&self) -> usize {
        let texts = self.version.iter().chain(&self.digest).chain(self.urls.iter().flatten());

        ENTRY_BYTES + texts.map(String::len).sum::<usize>()
    }

    fn into_published(self) -> Option<Published> {
        if self.removed == Some(true) {
            return None;
        }
        let digest = self.digest.filter(|digest| !digest.is_empty());

        Some(Published {
            version: lenient_version(&self.version?)?,
            location: self.urls?.into_iter().next()?,
            digest: digest.map(|digest| format!("sha256:{}", digest.trim_start_matches("sha256:").to_lowercase())),
            deprecated: self.deprecated == Some(true),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INDEX: &str = "
apiVersion: v1
entries:
  cache:
  - {version: 9.0.0, urls: [cache.tgz], annotations: {size: .inf}}
  db:
  - version: 1.10
    urls: [db-1.10.tgz, second.tgz]
    digest: AB12
  - {version: v2.0.0, urls: ['https://files.test/db.tgz'], deprecated: true}
  - {version: nightly, urls: [nightly.tgz]}
  - {version: 3.0.0}
  - {version: 4.0.0, urls: [gone.tgz], removed: true}
  - null
generated: 2026-01-01T00:00:00Z
";

    fn summary(index: &str, chart: &str) -> Vec<String> {
        let line =
            |found: Published| format!("{} {} {:?} {}", found.version, found.location, found.digest, found.deprecated);

        versions(index.as_bytes(), chart).unwrap().into_iter().map(line).collect()
    }

    #[test]
    fn only_the_usable_entries_of_one_chart_are_kept() {
        let expected = ["2.0.0 https://files.test/db.tgz None true", r#"1.10.0 db-1.10.tgz Some("sha256:ab12") false"#];

        assert_eq!(summary(INDEX, "db"), expected);
        assert_eq!(summary(&format!("\u{feff}---{}", INDEX.replace('\n', "\r\n")), "db"), expected);
        assert!(summary(INDEX, "other").is_empty());
    }

    #[test]
    fn an_index_may_be_json() {
        let index = r#" {"entries": {"db": [{"version": "1.0.0", "urls": ["db.tgz"]}]}}"#;

        assert_eq!(summary(index, "db"), ["1.0.0 db.tgz None false"]);
    }

    #[test]
    fn what_is_no_index_is_refused_and_never_quoted() {
        for text in ["", "<html>private</html>", "private: true", r#"{"entries": "private"}"#, "entries: [private"] {
            let message = versions(text.as_bytes(), "db").unwrap_err().to_string();

            assert!(message.contains("not the index of a chart repository"), "{message}");
            assert!(!message.contains("private"), "{message}");
        }
    }

    #[test]
    fn the_versions_of_one_chart_are_bounded() {
        let entry = format!(r#"{{"version": "1.0.0", "urls": ["{}"]}},"#, "x".repeat(1 << 20));
        let index = format!(r#"{{"entries": {{"db": [{} null]}}}}"#, entry.repeat(5));

        assert!(versions(index.as_bytes(), "db").unwrap_err().cause.contains("limit of 4 MiB"));
    }
}
