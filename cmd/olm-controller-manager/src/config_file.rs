//! The provider of the `--config` file.
//!
//! The file is read as all YAML here is, and as Go's components read theirs. serde-saphyr's own provider is stricter:
//! it refuses a key that is repeated, for example.

use std::{fs::File, io::Read, path::Path};

use figment::{Figment, providers::Format};
use olm_catalog::document;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Error, json};

pub fn open(path: &Path) -> Figment {
    Figment::from(GoYaml::file_exact(path))
}

struct GoYaml;

impl Format for GoYaml {
    type Error = Error;

    const NAME: &'static str = "YAML";

    fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
        read_mapping(Self::NAME, text.as_bytes())
    }

    fn from_path<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
        read_mapping(&path.display().to_string(), File::open(path).map_err(Error::custom)?)
    }
}

/// Reads a file's one document. An empty file is an empty mapping. `name` is for errors.
fn read_mapping<T: DeserializeOwned>(name: &str, reader: impl Read) -> Result<T, Error> {
    let mut documents = document::all(name, reader).map_err(Error::custom)?;
    if documents.len() > 1 {
        return Err(Error::custom(format!("it holds {} documents, and must hold one", documents.len())));
    }

    let mapping = documents.pop().filter(|document| !document.is_null()).unwrap_or(json!({}));
    if !mapping.is_object() {
        return Err(Error::custom("the file must be a mapping"));
    }

    serde_json::from_value(mapping)
}
