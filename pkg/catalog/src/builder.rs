//! Collects the documents of a catalog. A fault costs only the package that has it.
//!
//! Each document goes to disk as it is. What the index needs of it is added to the [`Draft`] of its package, since a
//! package's documents can come in any order and from any file. [`Builder::finish`] then checks each draft as a whole.

pub(crate) mod bundle;
pub(crate) mod fields;
mod index;
mod limits;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use serde_json::Value;

use crate::{
    Catalog, Error, Format, Result,
    budget::{Budget, Exceeded},
    catalog::{FieldHash, StoredDocument},
    document::Document,
    schema::DocumentId,
    spill::Spill,
    validate::{self, Draft},
};
use limits::{ITEM_BYTES, IndexMeter};

/// A number that no other catalog of this process has.
pub(crate) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);

    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Takes the documents of a package one by one.
pub(crate) type Sink<'a> = dyn FnMut(Value) -> Result<(), String> + 'a;

/// Why a document was not added.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub cause: String,
    /// What to do about it, where the cause does not make that obvious.
    pub fix: Option<&'static str>,
}

impl Refusal {
    pub(crate) fn no_schema() -> Self {
        let fix = "list a file that is no part of the catalog in .indexignore";
        Self { cause: "the document has no schema".into(), fix: Some(fix) }
    }
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self { cause, fix: None }
    }
}

impl From<Exceeded> for Refusal {
    fn from(exceeded: Exceeded) -> Self {
        exceeded.to_string().into()
    }
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        match refusal.fix {
            Some(fix) => format!("{}; {fix}", refusal.cause),
            None => refusal.cause,
        }
    }
}

/// What the documents without a schema were. They tell a folder of package manifests from a broken catalog.
#[derive(Clone, Copy, Default)]
pub(crate) struct LegacySigns {
    pub has_package_manifest: bool,
    pub has_csv: bool,
}

pub struct Builder {
    format: Format,
    /// For all that is read to make the catalog.
    pub(crate) budget: Budget,
    meter: IndexMeter,

    spill: Spill,
    stored: Vec<StoredDocument>,
    /// False if the documents are only to be checked.
    keeps_text: bool,

    /// By the name of the package.
    pub(crate) drafts: BTreeMap<String, Draft>,
    /// The packages that have had documents since the last [`Self::commit`] or [`Self::reject`].
    uncommitted: BTreeSet<String>,
    problems: Vec<Error>,
    /// The types and values of the properties so far.
    shared_texts: HashSet<Arc<str>>,

    /// The last document that was added or refused, as far as it could be identified.
    pub(crate) last_document: DocumentId,
    pub(crate) legacy_signs: LegacySigns,
}

impl Builder {
    /// `scratch` is a folder for the part of the catalog that stays on disk.
    pub fn new(scratch: &Path, format: Format) -> Result<Self> {
        Self::within(&Budget::catalog(), scratch, format)
    }

    pub fn within(budget: &Budget, scratch: &Path, format: Format) -> Result<Self> {
        Ok(Self {
            format,
            budget: budget.clone(),
            meter: IndexMeter::default(),
            spill: Spill::new(scratch).map_err(|error| Error::new(scratch.display(), error))?,
            stored: Vec::new(),
            keeps_text: true,
            drafts: BTreeMap::new(),
            uncommitted: BTreeSet::new(),
            problems: Vec::new(),
            shared_texts: HashSet::new(),
            last_document: DocumentId::default(),
            legacy_signs: LegacySigns::default(),
        })
    }

    /// A builder for a file-based catalog that is checked and never served, so nothing is written to disk.
    pub(crate) fn for_checking(scratch: &Path) -> Result<Self> {
        let mut builder = Self::new(scratch, Format::FileBased)?;
        builder.keeps_text = false;
        Ok(builder)
    }

    pub fn add(&mut self, document: Document) -> Result<(), String> {
        self.add_document(document).map_err(String::from)
    }

    pub(crate) fn add_document(&mut self, document: Document) -> Result<(), Refusal> {
        match document {
            Document::Json(text) => self.add_json(text),
            Document::Yaml(value) => self.add_json(&value.to_string()),
        }
    }

    /// Adds one package's documents, or reports why it has none.
    pub fn add_package(&mut self, name: &str, documents: Result<Vec<Value>, String>) {
        self.add_converted(name, |sink| {
            for document in documents? {
                sink(document)?;
            }
            Ok(())
        });
    }

    /// Adds a package that `convert` makes from another format, so that it is never in memory as a whole.
    pub(crate) fn add_converted(&mut self, name: &str, convert: impl FnOnce(&mut Sink) -> Result<(), String>) {
        let outcome = convert(&mut |document| {
            let text = document.to_string();
            self.budget.read(text.len())?;
            self.add_json(&text).map_err(String::from)
        });

        match outcome {
            Ok(()) => self.commit(),
            Err(cause) => self.reject(Error::in_package(name, cause)),
        }
    }

    /// Marks the end of a file or a package that was read without a fault.
    pub(crate) fn commit(&mut self) {
        self.uncommitted.clear();
    }

    /// Reports a fault, and leaves out the packages read since the last commit, which may be incomplete.
    pub(crate) fn reject(&mut self, problem: Error) {
        for package in std::mem::take(&mut self.uncommitted) {
            self.draft(package).is_rejected = true;
        }

        let bytes = ITEM_BYTES + problem.place.len() + problem.cause.len();
        if self.meter.charge(1, bytes).is_ok() {
            self.problems.push(problem);
        }
    }

    /// Fails once a limit or the disk has ended the whole catalog, so that reading on is of no use.
    pub(crate) fn check(&self) -> Result<()> {
        self.budget.check().map_err(|exceeded| Error::new("catalog", exceeded))?;
        self.meter.check()
    }

    pub(crate) fn has_schema(&self, schema: &str) -> bool {
        let wanted = FieldHash::of(schema);
        self.stored.iter().any(|document| document.schema == wanted)
    }

    fn draft(&mut self, package: String) -> &mut Draft {
        self.drafts.entry(package).or_default()
    }

    /// The catalog, unless it has faults and nothing else.
    pub fn finish(mut self) -> Result<Catalog> {
        self.check()?;

        let mut packages = BTreeMap::new();
        for (name, draft) in self.drafts {
            if draft.is_rejected {
                continue;
            }
            match validate::package(draft, self.format) {
                Ok(package) => {
                    packages.insert(name, package);
                }
                Err(faults) => {
                    if let Some(first) = faults.first() {
                        self.problems.push(Error::in_package(&name, first));
                    }
                }
            }
        }

        if packages.is_empty()
            && let Some(first) = self.problems.first()
        {
            return Err(first.clone());
        }

        self.stored.shrink_to_fit();
        Ok(Catalog {
            serial: next_serial(),
            packages,
            problems: self.problems,
            format: self.format,
            spill: self.spill,
            stored: self.stored,
            providers: OnceLock::new(),
            mentions: OnceLock::new(),
        })
    }
}
