//! Every problem of a file-based catalog in one pass, each with its place and its fix.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
};

use serde::Serialize;

use crate::{
    Builder, Property, Result,
    document::{self, Document},
    validate,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// A file and line, where there is one.
    pub place: String,
    pub cause: String,
    pub fix: String,
}

impl Problem {
    pub fn new(place: impl ToString, cause: impl ToString, fix: &str) -> Self {
        Self { place: place.to_string(), cause: cause.to_string(), fix: fix.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; fix: {}", self.place, self.cause, self.fix)
    }
}

pub struct Checker {
    builder: Builder,
    /// By package, schema and name.
    places: BTreeMap<[String; 3], String>,
    /// Bundles that were refused, so that their absence is no second problem.
    refused: BTreeSet<[String; 3]>,
    problems: Vec<Problem>,
}

impl Checker {
    pub fn new(scratch: &Path) -> Result<Self> {
        let mut builder = Builder::new(scratch, crate::Format::FileBased)?;
        builder.discards = true;
        Ok(Self { builder, places: BTreeMap::new(), refused: BTreeSet::new(), problems: Vec::new() })
    }

    pub fn add(&mut self, document: Document, place: String) {
        let outcome = self.builder.add(document);
        let id = std::mem::take(&mut self.builder.last);
        if let Err(cause) = outcome {
            let (cause, fix) = cause.split_once("; ").unwrap_or((&cause, "correct that field"));
            self.problems.push(Problem::new(&place, cause, fix));
            self.refused.insert(id.clone());
        }
        self.places.insert(id, place);
    }

    /// Returns false if the folder holds something else: package manifests, templates, or nothing.
    pub fn add_folder(&mut self, root: &Path) -> Result<bool> {
        let budget = self.builder.budget.clone();
        for path in crate::fbc::files(root)? {
            let name = path.display().to_string();
            let outcome = document::each_within(&budget, &name, document::open(root, &path)?, &mut |found, line| {
                self.add(found, format!("{name}:{line}"));
                self.builder.check().map_err(|limit| limit.cause)
            });
            self.builder.check()?;
            let fix = "mend the syntax there, or list the file in .indexignore";
            self.problems.extend(outcome.err().map(|error| Problem::new(error.place, error.cause, fix)));
        }
        let is_template =
            |schema: &str| self.builder.stored.iter().any(|it| it.hashes[0] == crate::model::hash(schema));
        let is_catalog =
            !self.builder.drafts.is_empty() || (!self.builder.saw_package_manifest && !self.problems.is_empty());
        Ok(is_catalog && !crate::fbc::TEMPLATES.into_iter().any(is_template))
    }

    /// `image_fault` says what is wrong with an image reference.
    pub fn finish(mut self, image_fault: impl Fn(&str) -> Option<String>) -> Vec<Problem> {
        for (package, draft) in std::mem::take(&mut self.builder.drafts) {
            let id = |schema: &str, name: &str| [package.clone(), schema.into(), name.into()];
            let any = self.places.range(id("", "")..).next().map(|(_, place)| place);
            let place =
                |schema: &str, name: &str| self.places.get(&id(schema, name)).or(any).cloned().unwrap_or_default();
            for bundle in &draft.bundles {
                let of_image = Some(bundle.image.as_str()).filter(|it| !it.is_empty()).and_then(&image_fault);
                for cause in bundle.properties.iter().filter_map(Property::fault).chain(of_image) {
                    self.problems.push(Problem::new(
                        place("olm.bundle", &bundle.name),
                        format!("bundle {}: {cause}", bundle.name),
                        "render the bundle again",
                    ));
                }
            }
            let follows = |cause: &str| {
                self.refused
                    .iter()
                    .any(|[of, _, name]| *of == package && cause == format!("channel entry {name} has no bundle"))
            };
            for fault in validate::package(draft, true).err().into_iter().flatten().filter(|it| !follows(&it.cause)) {
                self.problems.push(Problem::new(
                    place(fault.schema, &fault.name),
                    format!("package {package}: {}", fault.cause),
                    fault.fix,
                ));
            }
        }
        self.problems
    }
}
