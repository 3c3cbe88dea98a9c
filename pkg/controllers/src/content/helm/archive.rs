//! Makes the copy of a chart that helm is given.
//!
//! Helm follows the references in a `values.schema.json` wherever they lead, to a URL or to one of the daemon's own
//! files, and no flag turns that off. The copy's schemas have none that leaves the schema. Every entry of the copy is
//! written anew, so helm cannot find in it what was not seen here.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use anyhow::Context as _;
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use serde_json::Value;

use super::Error;

/// Helm's own limits on one file, and on all the files of a chart.
const MAX_FILE: u64 = 5 << 20;
const MAX_UNPACKED: u64 = 100 << 20;
/// How deeply packed subcharts may be within each other.
const MAX_NESTING: usize = 8;

const SCHEMA: &str = "values.schema.json";
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The drafts of JSON Schema that helm has built in. It would fetch any other.
const DRAFTS: [&str; 6] =
    ["schema", "draft-04/schema", "draft-06/schema", "draft-07/schema", "draft/2019-09/schema", "draft/2020-12/schema"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selection {
    All,
    WithoutTemplates,
}

pub(super) struct Contents {
    /// The chart or one of its subcharts has a file in `crds/`.
    pub has_crds: bool,
}

/// Writes the copy to `destination`.
pub(super) fn copy(archive: &[u8], selection: Selection, destination: &Path) -> Result<Contents, Error> {
    let file = File::create(destination).context("cannot copy the chart")?;
    let mut copier = Copier { selection, room: MAX_UNPACKED, has_crds: false };

    copier.copy(archive, file, 0)?;
    Ok(Contents { has_crds: copier.has_crds })
}

/// What a file is to helm.
#[derive(Debug, PartialEq)]
enum Role {
    Template,
    Crd,
    Schema,
    PackedSubchart,
    Other,
}

impl Role {
    /// `path` begins below the chart's own folder.
    fn of(mut path: &[&str]) -> Self {
        while let ["charts", _subchart, rest @ ..] = path
            && !rest.is_empty()
        {
            path = rest;
        }

        match path {
            ["templates", _, ..] => Self::Template,
            ["crds", _, ..] => Self::Crd,
            [SCHEMA] => Self::Schema,
            // Helm passes over a subchart whose name begins like this.
            ["charts", name] if name.ends_with(".tgz") && !name.starts_with(['_', '.']) => Self::PackedSubchart,
            _ => Self::Other,
        }
    }
}

struct Copier {
    selection: Selection,
    /// How many more bytes may be unpacked, those of subcharts included.
    room: u64,
    has_crds: bool,
}

impl Copier {
    fn copy(&mut self, archive: &[u8], destination: impl Write, nesting: usize) -> Result<(), Error> {
        if nesting > MAX_NESTING {
            return Err(Error::Chart(format!("the chart's subcharts are more than {MAX_NESTING} deep")));
        }

        // A long name is read whole before its entry is seen, so the stream itself needs a limit.
        let mut original = tar::Archive::new(MultiGzDecoder::new(archive).take(self.room));
        let mut copy = tar::Builder::new(GzEncoder::new(destination, Compression::fast()));

        for entry in original.entries().map_err(unreadable)? {
            let mut entry = entry.map_err(unreadable)?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            self.charge(&name, entry.size(), entry.header().as_bytes().len() + name.len())?;
            if !entry.header().entry_type().is_file() {
                continue;
            }

            let mut content = Vec::new();
            entry.read_to_end(&mut content).map_err(unreadable)?;

            let path = path_in_chart(&name)?;
            if let Some(content) = self.content_to_copy(&path, content, nesting)? {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len() as u64);
                header.set_mode(0o644);

                let copied = copy.append_data(&mut header, format!("chart/{}", path.join("/")), content.as_slice());
                copied.context("cannot copy the chart")?;
            }
        }

        copy.into_inner().and_then(GzEncoder::finish).context("cannot copy the chart")?;
        Ok(())
    }

    fn charge(&mut self, name: &str, size: u64, header_size: usize) -> Result<(), Error> {
        if size > MAX_FILE {
            return Err(Error::Chart(format!("the chart's file {name:?} is larger than {} MiB", MAX_FILE >> 20)));
        }

        let too_large = || Error::Chart(format!("the chart unpacks to more than {} MiB", MAX_UNPACKED >> 20));
        self.room = self.room.checked_sub(size + header_size as u64).ok_or_else(too_large)?;
        Ok(())
    }

    /// `None` leaves the file out.
    fn content_to_copy(&mut self, path: &[&str], content: Vec<u8>, nesting: usize) -> Result<Option<Vec<u8>>, Error> {
        match Role::of(path) {
            Role::Template | Role::Schema if self.selection == Selection::WithoutTemplates => Ok(None),
            Role::Template | Role::Other => Ok(Some(content)),
            Role::Crd => {
                self.has_crds = true;
                Ok(Some(content))
            }
            Role::Schema => match self_contained(&content) {
                Ok(schema) => Ok(Some(schema)),
                Err(error) => Err(Error::Chart(format!("the chart's {} is not JSON: {error}", path.join("/")))),
            },
            Role::PackedSubchart => {
                let mut subchart = Vec::new();
                self.copy(&content, &mut subchart, nesting + 1)?;
                Ok(Some(subchart))
            }
        }
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::Chart(format!("the chart's archive cannot be read: {error}"))
}

/// The parts of an entry's name below the chart's own folder. An archive that was made on Windows has backslashes.
fn path_in_chart(name: &str) -> Result<Vec<&str>, Error> {
    let parts = name.split(['/', '\\']).skip(1);
    let path: Vec<&str> = parts.filter(|part| !matches!(*part, "" | ".")).collect();

    if path.is_empty() || path.contains(&"..") || name.contains('\0') {
        return Err(Error::Chart(format!("the chart's file {name:?} is outside its folder")));
    }
    Ok(path)
}

/// The schema without its references to other documents. What one of those described may then be anything.
fn self_contained(schema: &[u8]) -> serde_json::Result<Vec<u8>> {
    let text = schema.strip_prefix(BYTE_ORDER_MARK).unwrap_or(schema);
    let mut schema = serde_json::from_slice(text)?;

    remove_outside_references(&mut schema);
    serde_json::to_vec(&schema)
}

/// A reference can make a schema of any part of the document, so no part is passed over.
fn remove_outside_references(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|keyword, field| !field.as_str().is_some_and(|target| leads_outside(keyword, target)));
            fields.values_mut().for_each(remove_outside_references);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_outside_references),
        _ => {}
    }
}

fn leads_outside(keyword: &str, target: &str) -> bool {
    match keyword {
        "$ref" | "$dynamicRef" | "$recursiveRef" => !target.starts_with('#'),
        "$schema" => !is_built_in_draft(target),
        _ => false,
    }
}

fn is_built_in_draft(url: &str) -> bool {
    let url = url.strip_suffix('#').unwrap_or(url);
    let draft = url.strip_prefix("https://json-schema.org/").or_else(|| url.strip_prefix("http://json-schema.org/"));

    draft.is_some_and(|draft| DRAFTS.contains(&draft))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_has_the_role_that_helm_gives_it() {
        let cases = [
            ("demo/values.schema.json", Role::Schema),
            ("demo/./values.schema.json/", Role::Schema),
            (r"demo\charts\inner\values.schema.json", Role::Schema),
            ("demo/files/values.schema.json", Role::Other),
            ("demo/charts/inner/charts/deep-1.0.0.tgz", Role::PackedSubchart),
            ("demo/files/data.tgz", Role::Other),
            ("demo/charts/inner/crds/widget.yaml", Role::Crd),
            ("demo/templates/crds/widget.yaml", Role::Template),
        ];

        for (name, role) in cases {
            assert_eq!(Role::of(&path_in_chart(name).unwrap()), role, "{name}");
        }
        assert!(path_in_chart("demo/files/../values.schema.json").is_err());
    }

    #[test]
    fn a_schema_keeps_only_the_references_that_stay_within_it() {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": {
                "near": {"$ref": "#/definitions/near"},
                "far": {"$ref": "https://example.com/far.json", "type": "object"},
                "$ref": {"allOf": [{"$dynamicRef": "other.json"}, {"$schema": "file:///draft.json"}]},
            },
        });

        let kept: Value = serde_json::from_slice(&self_contained(schema.to_string().as_bytes()).unwrap()).unwrap();

        let properties =
            json!({"near": {"$ref": "#/definitions/near"}, "far": {"type": "object"}, "$ref": {"allOf": [{}, {}]}});
        assert_eq!(kept, json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties}));
    }
}
