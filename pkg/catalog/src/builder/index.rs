//! The steps that one document goes through: it is stored, identified, and added to the draft of its package.

use olm_api::{json, kind};
use serde_json::Value;

use super::{
    Builder, Refusal,
    fields::Fields,
    limits::{ITEM_BYTES, MAX_PACKAGE, check_length},
};
use crate::{
    Channel, Entry, Error, Package, budget,
    catalog::{FieldHash, StoredDocument},
    document::lower_keys,
    schema::{DocumentId, Schema},
    spill::Span,
};

/// A document of a known schema, on its way into the index.
pub(super) struct Incoming<'a> {
    pub package: String,
    pub name: String,
    pub text: &'a str,
    pub fields: Fields<'a>,
    pub span: Span,
}

impl Builder {
    pub(super) fn add_json(&mut self, text: &str) -> Result<(), Refusal> {
        self.last_document = DocumentId::default();
        budget::check_json(text)?;

        let fields = Fields::parse(text)?;
        let schema: String = fields.get("schema")?;
        if schema.is_empty() {
            self.note_legacy_signs(&fields);
            return Err(Refusal::no_schema());
        }

        let span = self.store(text, &schema, &fields)?;
        let Some(schema) = Schema::parse(&schema) else { return Ok(()) };

        let document = self.identify(schema, text, fields, span)?;
        self.meter.charge_bytes(ITEM_BYTES + document.name.len() + document.package.len())?;

        match schema {
            Schema::Package => self.index_package(document)?,
            Schema::Channel => self.index_channel(document)?,
            Schema::Bundle => self.index_bundle(document)?,
            Schema::Deprecations => self.index_deprecations(document)?,
        }
        Ok(())
    }

    fn note_legacy_signs(&mut self, fields: &Fields) {
        let is_csv = fields.get::<String>("kind").is_ok_and(|stated| stated == kind::CSV.kind);

        self.legacy_signs.has_package_manifest |= fields.has("packagename");
        self.legacy_signs.has_csv |= is_csv;
    }

    /// Writes a document to disk, and notes what a filter can find it by.
    fn store(&mut self, text: &str, schema: &str, fields: &Fields) -> Result<Span, String> {
        self.meter.charge(1, 0)?;

        let kept = if self.keeps_text { text } else { "" };
        let span = self.spill.append(kept).map_err(|error| self.meter.fail(Error::new("store", error)))?;

        // In a document of an unknown schema, these fields need not be strings.
        let hash = |key| FieldHash::of(&fields.get::<String>(key).unwrap_or_default());
        self.stored.push(StoredDocument {
            span,
            schema: FieldHash::of(schema),
            package: hash("package"),
            name: hash("name"),
        });
        Ok(span)
    }

    /// Reads a document's package and name. Once the package is known, any fault of the document counts against it.
    fn identify<'a>(
        &mut self,
        schema: Schema,
        text: &'a str,
        fields: Fields<'a>,
        span: Span,
    ) -> Result<Incoming<'a>, Refusal> {
        let package_key = if schema == Schema::Package { "name" } else { "package" };
        let package: String = fields.get(package_key)?;
        check_length("package name", &package)?;
        self.uncommitted.insert(package.clone());

        let name = fields.get::<String>("name");
        self.last_document = DocumentId::new(&package, schema, name.as_deref().unwrap_or_default());

        // YAML reads a channel named 4.10 as a number.
        let name = name.map_err(|cause| Refusal { cause, fix: Some("put it in quotes") })?;
        check_length("name", &name)?;
        Ok(Incoming { package, name, text, fields, span })
    }

    fn index_package(&mut self, document: Incoming) -> Result<(), String> {
        let default_channel: String = document.fields.get("defaultchannel")?;
        self.meter.charge_bytes(default_channel.len())?;

        let package = Package { name: document.name, default_channel, document: document.span, ..Package::default() };
        self.draft(document.package).packages.push(package);
        Ok(())
    }

    fn index_channel(&mut self, document: Incoming) -> Result<(), String> {
        self.charge_package(&document.package, budget::memory_of_json(document.text))?;

        let mut entries = Vec::new();
        for entry in document.fields.get::<Vec<Value>>("entries")? {
            let entry: Entry = json::decode(&lower_keys(entry)).map_err(|error| format!("entries: {error}"))?;
            entries.push(entry);
        }

        let items = entries.iter().map(|entry| 1 + entry.skips.len()).sum();
        self.meter.charge(items, document.text.len())?;

        let channel = Channel { name: document.name, entries, ..Channel::default() };
        self.draft(document.package).channels.push(channel);
        Ok(())
    }

    fn index_deprecations(&mut self, document: Incoming) -> Result<(), String> {
        self.meter.charge_bytes(budget::memory_of_json(document.text))?;

        let draft = self.draft(document.package);
        draft.deprecations.push(document.fields.get("entries")?);
        Ok(())
    }

    /// Charges a package for memory that it takes while it is served.
    pub(super) fn charge_package(&mut self, package: &str, memory: usize) -> Result<(), String> {
        let draft = self.draft(package.into());
        draft.memory += memory;

        if draft.memory > MAX_PACKAGE {
            return Err(format!("package {package} would take more than the limit of {} MiB", MAX_PACKAGE >> 20));
        }
        Ok(())
    }
}
