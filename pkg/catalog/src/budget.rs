//! How much reading one input may cost, over all of its files and documents.
//!
//! Parsed values can be a hundred times larger than their text, and YAML aliases repeat any part of it. So the
//! limits are on what the text turns into, as well as on its length.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::Value;

use crate::interrupt;

/// The most memory that the values of one document may take.
pub const MAX_VALUES: usize = 128 << 20;
/// The same for all documents of a bundle, a ConfigMap or a chart.
pub const MAX_BUNDLE: usize = 256 << 20;
/// The most memory that the bundles of one InstallPlan may take together.
pub const MAX_PLAN: usize = 512 << 20;
/// The most memory that YAML aliases may add to one input.
const MAX_ALIASED: usize = 64 << 20;

// About how many bytes the parts of a value take. An object that is not empty has room for eleven fields.
const VALUE_BYTES: usize = 48;
const OBJECT_BYTES: usize = 640;
/// No JSON text is denser than `{"":{"":…}}`.
const MOST_BYTES_PER_BYTE: usize = (OBJECT_BYTES + 2 * VALUE_BYTES) / 4;

/// About how many bytes a value takes.
pub fn memory(value: &Value) -> usize {
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(memory).sum(),
        Value::Object(fields) if !fields.is_empty() => {
            let contents: usize = fields.iter().map(|(key, field)| VALUE_BYTES + key.len() + memory(field)).sum();
            OBJECT_BYTES + contents
        }
        _ => 0,
    };
    VALUE_BYTES + inner
}

/// About how many bytes JSON text would take once parsed.
pub fn memory_of_json(text: &str) -> usize {
    let mut bytes = VALUE_BYTES + text.len();
    let mut rest = text.as_bytes();

    while let Some((first, after)) = rest.split_first() {
        rest = after;
        match first {
            b'{' if !rest.starts_with(b"}") => bytes += OBJECT_BYTES + VALUE_BYTES,
            b'[' | b',' | b':' => bytes += VALUE_BYTES,
            b'"' => rest = after_string(rest),
            _ => {}
        }
    }
    bytes
}

/// What follows the closing quote of a string.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(position) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[position] == b'"' {
            return &rest[position + 1..];
        }
        // This is a backslash, and the character that it escapes cannot end the string.
        rest = rest.get(position + 2..).unwrap_or_default();
    }
    &[]
}

/// Refuses a JSON document that would take too much memory once parsed.
pub fn check_json(text: &str) -> Result<(), Exceeded> {
    // Nearly every document is too short to reach the limit, and is not scanned.
    let could_be_too_large = text.len() > MAX_VALUES / MOST_BYTES_PER_BYTE;

    if could_be_too_large && memory_of_json(text) > MAX_VALUES {
        return Err(Exceeded::Document);
    }
    Ok(())
}

/// Why the reading was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exceeded {
    #[error("a document would take more than the limit of {} MiB of memory", MAX_VALUES >> 20)]
    Document,
    #[error("the content is past the limit of {} MiB of text", limit >> 20)]
    Text { limit: usize },
    #[error("the content would take more than the limit of {} MiB of memory", limit >> 20)]
    Held { limit: usize },
    #[error("YAML aliases add more than the limit of {} MiB to the content", MAX_ALIASED >> 20)]
    Aliases,
    #[error("nobody waits for the content any more")]
    Interrupted,
}

impl From<Exceeded> for String {
    fn from(exceeded: Exceeded) -> Self {
        exceeded.to_string()
    }
}

/// Clones share one account. Once a limit is passed, every later charge fails for the same reason.
#[derive(Clone)]
pub struct Budget(Arc<Account>);

#[derive(Default)]
struct Limits {
    /// The most bytes that may be read.
    text: usize,
    /// The most bytes of memory that may be in use when the reading ends.
    held: usize,
}

/// The limits, and the bytes that have been charged against them.
#[derive(Default)]
struct Account {
    limits: Limits,
    text: AtomicUsize,
    held: AtomicUsize,
    aliased: AtomicUsize,
    exceeded: OnceLock<Exceeded>,
}

impl Budget {
    fn new(limits: Limits) -> Self {
        Self(Arc::new(Account { limits, ..Account::default() }))
    }

    /// For what is in memory as a whole: a bundle, a ConfigMap, or a rendered chart.
    pub fn bundle() -> Self {
        Self::new(Limits { text: 128 << 20, held: MAX_BUNDLE })
    }

    /// For a catalog that is read a document at a time.
    pub fn catalog() -> Self {
        Self::new(Limits { text: 4 << 30, held: 512 << 20 })
    }

    /// For the index of a chart repository, of which only the versions of one chart are held.
    pub(crate) fn chart_index() -> Self {
        Self::new(Limits { text: crate::chart::index::MAX_BYTES, held: 4 << 20 })
    }

    /// For the channel heads of one package, of which only the CSVs are held.
    pub fn package() -> Self {
        Self::new(Limits { text: 1 << 30, held: MAX_VALUES })
    }

    /// For an InstallPlan that is carried out. It holds its bundles, and a copy of the object of each step.
    pub fn plan() -> Self {
        Self::new(Limits { text: 128 << 20, held: 2 * MAX_PLAN })
    }

    /// For a catalog that its author edits, all of which is in memory.
    pub fn edited_catalog() -> Self {
        Self::new(Limits { text: 4 << 30, held: 4 << 30 })
    }

    /// Fails if a limit has been passed, or nobody waits for the content any more.
    pub fn check(&self) -> Result<(), Exceeded> {
        if interrupt::is_raised() {
            return Err(self.exceed(Exceeded::Interrupted));
        }

        match self.0.exceeded.get() {
            Some(reason) => Err(*reason),
            None => Ok(()),
        }
    }

    /// Records why the budget is spent, unless it already is. Returns the first reason.
    fn exceed(&self, reason: Exceeded) -> Exceeded {
        *self.0.exceeded.get_or_init(|| reason)
    }

    fn charge(&self, counter: &AtomicUsize, bytes: usize, limit: usize, reason: Exceeded) -> Result<(), Exceeded> {
        self.check()?;

        let total = counter.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if total > limit {
            return Err(self.exceed(reason));
        }
        Ok(())
    }

    /// Charges for text that is read, or that is made from what was read.
    pub fn read(&self, bytes: usize) -> Result<(), Exceeded> {
        let limit = self.0.limits.text;
        self.charge(&self.0.text, bytes, limit, Exceeded::Text { limit })
    }

    /// Charges for memory that stays in use until the input has been read.
    pub fn hold(&self, bytes: usize) -> Result<(), Exceeded> {
        let limit = self.0.limits.held;
        self.charge(&self.0.held, bytes, limit, Exceeded::Held { limit })
    }

    /// Charges for the time that it takes to copy a value.
    pub(crate) fn copy(&self, value: &Value) -> Result<(), Exceeded> {
        self.read(memory(value) / 8)
    }

    /// Charges for memory that YAML aliases have added.
    pub(crate) fn expand_aliases(&self, bytes: usize) -> Result<(), Exceeded> {
        self.charge(&self.0.aliased, bytes, MAX_ALIASED, Exceeded::Aliases)
    }

    /// Parses JSON that is to be held. Text that is not JSON gives null.
    pub fn json(&self, text: &str) -> Result<Value, Exceeded> {
        check_json(text)?;
        self.hold(memory_of_json(text))?;
        Ok(serde_json::from_str(text).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_tells_about_how_much_memory_its_value_takes() {
        let ordinary = r#"{"a":{"b":[1,2,{}]},"c":"d"}"#;
        let punctuation_in_strings = r#"["{[,:\"{{{{{{{{", "\\", {"a":1}]"#;
        let densest = r#"{"":{"":{"":0}}}"#;

        for text in [ordinary, punctuation_in_strings, densest] {
            let actual = memory(&serde_json::from_str(text).unwrap());
            let estimate = memory_of_json(text);

            assert!((actual..=actual + text.len()).contains(&estimate), "{text}: {estimate} for {actual}");
            assert!(estimate <= text.len() * MOST_BYTES_PER_BYTE, "{text}");
        }
    }
}
