//! Collects the documents of a catalog. A fault costs only the package that has it.

use crate::model::{Stored, hash};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use olm_api::{Json, json};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    Bundle, Catalog, Channel, Entry, Error, Package, Property, Result,
    budget::{self, Budget},
    document::Document,
    model::lower_keys,
    property,
    spill::Spill,
    validate::{self, Draft},
};

/// The most packages, channel entries and bundles, together. The largest published catalogs have under 50,000.
const MAX_ITEMS: usize = 1_000_000;
/// The most that the index may hold in memory, in bytes of names and properties.
const MAX_INDEX: usize = 256 << 20;
/// The most memory that one package's entries and properties may take as values, which is how they are served.
const MAX_PACKAGE: usize = 256 << 20;
/// The longest name or version. Each is copied into many messages and lists.
const MAX_NAME: usize = 1024;
/// About what the index needs for a package, a problem or a bundle, beside its text.
const ITEM_BYTES: usize = 128;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

pub(crate) const NO_SCHEMA: &str =
    "the document has no schema; list a file that is no part of the catalog in .indexignore";

/// Takes the documents of a package one by one.
pub(crate) type Sink<'a> = dyn FnMut(Value) -> Result<(), String> + 'a;

fn check_length(what: &str, name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME {
        return Err(format!("the {what} {name:.40}… is longer than the limit of {MAX_NAME} bytes"));
    }
    Ok(())
}

pub struct Builder {
    /// For all that is read to make the catalog.
    pub(crate) budget: Budget,
    pub(crate) drafts: BTreeMap<String, Draft>,
    pub(crate) stored: Vec<Stored>,
    /// The documents are only checked, and not kept.
    pub(crate) discards: bool,
    /// The package, schema and name of the last document.
    pub(crate) last: [String; 3],
    problems: Vec<Error>,
    spill: Spill,
    /// The rules that only file-based catalogs have.
    strict: bool,
    items: usize,
    bytes: usize,
    /// A limit or the disk, which fails the whole catalog.
    fatal: Option<Error>,
    /// The packages of the file being read.
    pub(crate) touched: BTreeSet<String>,
    pub(crate) saw_package_manifest: bool,
    pub(crate) saw_csv: bool,
}

#[derive(Deserialize)]
struct RawProperty<'a> {
    #[serde(rename = "type", alias = "Type", alias = "TYPE")]
    kind: String,
    #[serde(borrow, alias = "Value", alias = "VALUE")]
    value: Option<&'a RawValue>,
}

/// A document's fields by lower-case name, still as text.
struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let given: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(|_| NO_SCHEMA)?;
        let (count, lowered) = (given.len(), given.into_iter().map(|(key, value)| (key.to_lowercase(), value)));
        Some(Self(lowered.collect()))
            .filter(|fields| fields.0.len() == count)
            .ok_or("two keys differ only in case".into())
    }

    fn get<T: Deserialize<'a> + Default>(&self, key: &str) -> Result<T, String> {
        let Some(raw) = self.0.get(key) else { return Ok(T::default()) };
        let explain = |error: serde_json::Error| {
            format!("{key}: {}", error.to_string().split(" at line ").next().unwrap_or_default())
        };
        serde_json::from_str::<Option<T>>(raw.get()).map(Option::unwrap_or_default).map_err(explain)
    }
}

impl Builder {
    /// `scratch` is a folder for the part of the catalog that stays on disk.
    pub fn new(scratch: &Path, format: crate::Format) -> Result<Self> {
        Self::within(&Budget::catalog(), scratch, format)
    }

    pub fn within(budget: &Budget, scratch: &Path, format: crate::Format) -> Result<Self> {
        let spill = Spill::new(scratch).map_err(|error| Error::new(scratch.display(), error))?;
        let (drafts, problems, touched, stored, last) = Default::default();
        Ok(Self {
            budget: budget.clone(),
            drafts,
            stored,
            last,
            discards: false,
            problems,
            spill,
            strict: format == crate::Format::FileBased,
            items: 0,
            bytes: 0,
            fatal: None,
            touched,
            saw_package_manifest: false,
            saw_csv: false,
        })
    }

    pub fn add(&mut self, document: Document) -> Result<(), String> {
        match document {
            Document::Json(text) => self.add_text(text),
            Document::Yaml(value) => self.add_text(&value.to_string()),
        }
    }

    /// Adds one package's documents, or reports why it has none.
    pub fn add_package(&mut self, name: &str, documents: Result<Vec<Value>, String>) {
        self.add_converted(name, |sink| documents?.into_iter().try_for_each(sink));
    }

    /// The same for a package that `convert` makes from another format, so that it is never in memory as a whole.
    pub(crate) fn add_converted(&mut self, name: &str, convert: impl FnOnce(&mut Sink) -> Result<(), String>) {
        let added = convert(&mut |document| {
            let text = document.to_string();
            self.budget.read(text.len())?;
            self.add_text(&text)
        });

        match added {
            Ok(()) => self.touched.clear(),
            Err(cause) => self.reject(Error::new(format!("package {name}"), cause)),
        }
    }

    /// Reports a fault, and leaves out the packages read since the last good file, which may be incomplete.
    pub(crate) fn reject(&mut self, problem: Error) {
        for name in std::mem::take(&mut self.touched) {
            self.drafts.entry(name).or_default().broken = true;
        }
        if self.spend(1, ITEM_BYTES + problem.place.len() + problem.cause.len()).is_ok() {
            self.problems.push(problem);
        }
    }

    fn spend(&mut self, items: usize, bytes: usize) -> Result<(), String> {
        (self.items, self.bytes) = (self.items + items, self.bytes + bytes);
        if self.items > MAX_ITEMS || self.bytes > MAX_INDEX {
            let cause = format!("it is past the limit of {MAX_ITEMS} entries or {} MiB of index", MAX_INDEX >> 20);
            self.fatal = Some(Error::new("catalog", cause));
        }
        self.fatal.as_ref().map_or(Ok(()), |fatal| Err(fatal.cause.clone()))
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.budget.check().map_err(|exceeded| Error::new("catalog", exceeded))?;
        self.fatal.clone().map_or(Ok(()), Err)
    }

    fn spend_on_package(&mut self, package: &str, memory: usize) -> Result<(), String> {
        let draft = self.drafts.entry(package.into()).or_default();
        draft.memory += memory;

        if draft.memory > MAX_PACKAGE {
            return Err(format!("package {package} would take more than the limit of {} MiB", MAX_PACKAGE >> 20));
        }
        Ok(())
    }

    fn keep(&mut self, text: &str, identity: [&str; 3]) -> Result<crate::spill::Span, String> {
        let span = self.spill.append(if self.discards { "" } else { text });
        let span = span.map_err(|error| self.fatal.insert(Error::new("store", error)).cause.clone())?;
        self.stored.push(Stored { span, hashes: identity.map(hash) });
        Ok(span)
    }

    fn add_text(&mut self, text: &str) -> Result<(), String> {
        self.last = Default::default();
        budget::check_json(text)?;
        let fields = Fields::parse(text)?;
        let schema: String = fields.get("schema")?;
        if schema.is_empty() {
            self.saw_package_manifest |= fields.0.contains_key("packagename");
            self.saw_csv |= fields.get::<String>("kind").is_ok_and(|kind| kind == olm_api::kind::CSV.kind);
            return Err(NO_SCHEMA.into());
        }
        let [stated, named] = ["package", "name"].map(|key| fields.get::<String>(key).unwrap_or_default());
        self.spend(1, 0)?;
        let document = self.keep(text, [&schema, &stated, &named])?;
        if !matches!(schema.as_str(), "olm.package" | "olm.channel" | "olm.bundle" | "olm.deprecations") {
            return Ok(());
        }
        let package: String = fields.get(if schema == "olm.package" { "name" } else { "package" })?;
        check_length("package name", &package)?;
        self.touched.insert(package.clone());
        self.last = [package.clone(), schema.clone(), named];
        let name: String = fields.get("name").map_err(|cause| format!("{cause}; put it in quotes"))?;
        check_length("name", &name)?;
        self.spend(0, ITEM_BYTES + name.len() + package.len())?;
        match schema.as_str() {
            "olm.package" => {
                let default_channel: String = fields.get("defaultchannel")?;
                self.spend(0, default_channel.len())?;
                let read = Package { name, default_channel, document, ..Package::default() };
                self.drafts.entry(package).or_default().packages.push(read);
            }
            "olm.channel" => {
                self.spend_on_package(&package, budget::memory_of_json(text))?;
                let entry =
                    |entry| json::decode::<Entry>(&lower_keys(entry)).map_err(|error| format!("entries: {error}"));
                let entries =
                    fields.get::<Vec<Value>>("entries")?.into_iter().map(entry).collect::<Result<Vec<_>, _>>()?;
                self.spend(entries.iter().map(|entry| 1 + entry.skips.len()).sum(), text.len())?;
                self.drafts.entry(package).or_default().channels.push(Channel { name, entries, ..Channel::default() });
            }
            "olm.bundle" => {
                let bundle = self.bundle(name, package.clone(), &fields, document)?;
                self.drafts.entry(package).or_default().bundles.push(Arc::new(bundle));
            }
            _ => {
                self.spend(0, budget::memory_of_json(text))?;
                self.drafts.entry(package).or_default().deprecations.push(fields.get("entries")?);
            }
        }
        Ok(())
    }

    fn bundle(
        &mut self,
        name: String,
        package: String,
        fields: &Fields,
        document: crate::spill::Span,
    ) -> Result<Bundle, String> {
        let (mut properties, mut inline, mut identities) = (Vec::new(), false, Vec::new());
        let mut memory = 0;
        for RawProperty { kind, value } in fields.get::<Vec<RawProperty>>("properties")? {
            inline |= kind == property::OBJECT;
            if kind != property::OBJECT && kind != property::CSV_METADATA {
                let text = value.map_or("null", RawValue::get);
                self.spend(0, 64 + kind.len() + text.len())?;
                memory += budget::memory_of_json(text) + kind.len();
                let value: Value = serde_json::from_str(text).map_err(|error| format!("property {kind}: {error}"))?;
                properties.push(Property::new(&kind, &value));
                identities.extend((kind == property::PACKAGE).then(|| lower_keys(value)));
            }
        }
        properties.shrink_to_fit();
        let [identity] = identities.as_slice() else {
            return Err(format!("bundle {name} must have exactly one olm.package property"));
        };
        if identity.text("/packagename") != package {
            return Err(format!(
                "bundle {name} of package {package} says it is of package {}",
                identity["packagename"]
            ));
        }
        check_length("version", identity.text("/version"))?;
        let version = identity.text("/version").parse();
        let version = version
            .map_err(|error| format!("bundle {name}: version {} is not SemVer: {error}", identity["version"]))?;
        let image: String = fields.get("image")?;
        if image.is_empty() && !inline {
            return Err(format!("bundle {name} has neither an image nor manifests"));
        }
        self.spend(0, image.len())?;
        self.spend_on_package(&package, memory)?;
        Ok(Bundle { name, package, version, image, properties, inline, deprecation: None, document })
    }

    /// The catalog, unless it has faults and nothing else.
    pub fn finish(mut self) -> Result<Catalog> {
        self.check()?;
        let mut packages = BTreeMap::new();
        for (name, draft) in self.drafts.into_iter().filter(|(_, draft)| !draft.broken) {
            match validate::package(draft, self.strict) {
                Ok(package) => drop(packages.insert(name, package)),
                Err(faults) => self
                    .problems
                    .extend(faults.into_iter().take(1).map(|it| Error::new(format!("package {name}"), it.cause))),
            }
        }
        match self.problems.first() {
            Some(problem) if packages.is_empty() => Err(problem.clone()),
            _ => Ok(Catalog {
                serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
                packages,
                problems: self.problems,
                spill: self.spill,
                stored: self.stored,
                file_based: self.strict,
                providers: Default::default(),
            }),
        }
    }
}
