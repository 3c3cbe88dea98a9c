//! The top-level fields of a document, each parsed only if it is asked for.
//!
//! Most of a catalog's bytes are manifests, icons and descriptions, which the index does not need. Leaving those as
//! text is what makes loading quick.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Refusal;
use crate::error::without_position;

/// The keys are in lower case, because Go matches field names whatever their case.
pub(crate) struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, Refusal> {
        let as_written: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(|_| Refusal::no_schema())?;

        let mut fields = BTreeMap::new();
        for (key, value) in as_written {
            if fields.insert(key.to_lowercase(), value).is_some() {
                return Err(String::from("two keys differ only in case").into());
            }
        }
        Ok(Self(fields))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// A field that is absent or null reads as the default, as it does in Go.
    pub(crate) fn get<T: Deserialize<'a> + Default>(&self, key: &str) -> Result<T, String> {
        let Some(raw) = self.0.get(key) else { return Ok(T::default()) };

        match serde_json::from_str::<Option<T>>(raw.get()) {
            Ok(value) => Ok(value.unwrap_or_default()),
            Err(error) => Err(format!("{key}: {}", without_position(&error))),
        }
    }
}
