//! Finds every problem of a file-based catalog in one pass, each with its place and its fix.

mod strict;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
};

use serde::Serialize;
pub use strict::ImageCheck;

use crate::{
    Builder, Bundle, Format, Property, Result,
    document::{self, Document},
    fbc, files,
    schema::{DocumentId, Schema},
    validate::{self, Draft, Fault},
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
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}; fix: {}", self.place, self.cause, self.fix)
    }
}

/// Applies the rules by which a catalog is loaded, and `opm`'s further ones. It goes on past each fault, and remembers
/// where it was.
pub struct Checker {
    builder: Builder,
    image_fault: ImageCheck,
    places: BTreeMap<DocumentId, String>,
    /// The names of the documents that were refused, by package.
    refused: BTreeMap<String, BTreeSet<String>>,
    problems: Vec<Problem>,
}

impl Checker {
    pub fn new(scratch: &Path, image_fault: ImageCheck) -> Result<Self> {
        let builder = Builder::for_checking(scratch)?;
        Ok(Self { builder, image_fault, places: BTreeMap::new(), refused: BTreeMap::new(), problems: Vec::new() })
    }

    pub fn add(&mut self, document: Document, place: String) {
        let text = match document {
            Document::Json(text) => Cow::Borrowed(text),
            Document::Yaml(value) => Cow::Owned(value.to_string()),
        };
        let outcome = self.builder.add_document(Document::Json(&text));
        let id = std::mem::take(&mut self.builder.last_document);

        if let Err(refusal) = outcome {
            self.problems.push(Problem::new(&place, refusal.cause, refusal.fix.unwrap_or("correct that field")));
            self.refused.entry(id.package.clone()).or_default().insert(id.name.clone());
        } else {
            for flaw in strict::flaws(&id, &text, self.image_fault) {
                self.problems.push(Problem::new(&place, format!("{}: {}", subject(&id), flaw.cause), &flaw.fix));
            }
        }
        self.places.insert(id, place);
    }

    /// Returns false if the folder holds something else: package manifests, templates, or nothing.
    pub fn add_folder(&mut self, root: &Path) -> Result<bool> {
        for path in files::of_catalog(root)? {
            self.add_file(root, &path)?;
        }
        Ok(self.holds_a_catalog())
    }

    fn add_file(&mut self, root: &Path, path: &Path) -> Result<()> {
        let name = path.display().to_string();
        let file = files::open(root, path)?;
        let budget = self.builder.budget.clone();

        let outcome = document::each_within(&budget, &name, file, &mut |document, line| {
            self.add(document, format!("{name}:{line}"));
            self.builder.check().map_err(|limit| limit.cause)
        });

        // A limit ends the whole check, and is no fault of this file's syntax.
        self.builder.check()?;
        if let Err(error) = outcome {
            let fix = "mend the syntax there, or list the file in .indexignore";
            self.problems.push(Problem::new(error.place, error.cause, fix));
        }
        Ok(())
    }

    fn holds_a_catalog(&self) -> bool {
        if fbc::TEMPLATES.iter().any(|schema| self.builder.has_schema(schema)) {
            return false;
        }

        let has_packages = !self.builder.drafts.is_empty();
        let is_broken_catalog = !self.problems.is_empty() && !self.builder.legacy_signs.has_package_manifest;
        has_packages || is_broken_catalog
    }

    pub fn finish(mut self) -> Vec<Problem> {
        for (package, draft) in std::mem::take(&mut self.builder.drafts) {
            for bundle in &draft.bundles {
                self.check_bundle(bundle);
            }
            self.check_package(&package, draft);
        }
        self.problems
    }

    /// Finds faults that do not keep a catalog from loading, but would show when the bundle is installed.
    fn check_bundle(&mut self, bundle: &Bundle) {
        let mut causes: Vec<_> = bundle.properties.iter().filter_map(Property::fault).collect();
        if !bundle.image.is_empty()
            && let Some(cause) = (self.image_fault)(&bundle.image)
        {
            causes.push(cause);
        }

        for cause in causes {
            let place = self.place(&DocumentId::new(&bundle.package, Schema::Bundle, &bundle.name));
            let cause = format!("bundle {}: {cause}", bundle.name);
            self.problems.push(Problem::new(place, cause, "render the bundle again"));
        }
    }

    fn check_package(&mut self, package: &str, draft: Draft) {
        let Err(faults) = validate::package(draft, Format::FileBased) else { return };

        for fault in faults {
            if !self.follows_from_refusal(package, &fault) {
                let place = self.place(&fault.document(package));
                self.problems.push(Problem::new(place, format!("package {package}: {fault}"), fault.fix()));
            }
        }
    }

    /// A bundle that was refused is missing from its channels too, which is no second problem.
    fn follows_from_refusal(&self, package: &str, fault: &Fault) -> bool {
        let Fault::EntryWithoutBundle { entry, .. } = fault else { return false };
        self.refused.get(package).is_some_and(|names| names.contains(entry))
    }

    /// Where a document is. For one that is missing, this is where another of its package is.
    fn place(&self, id: &DocumentId) -> String {
        if let Some(place) = self.places.get(id) {
            return place.clone();
        }

        let start_of_package = DocumentId { package: id.package.clone(), ..DocumentId::default() };
        let first_of_package = self.places.range(start_of_package..).next();
        first_of_package.map(|(_, place)| place.clone()).unwrap_or_default()
    }
}

/// How a problem names its document.
fn subject(id: &DocumentId) -> String {
    match id.schema {
        Some(Schema::Bundle) if !id.name.is_empty() => format!("bundle {}", id.name),
        Some(Schema::Bundle) => format!("a bundle of package {}", id.package),
        Some(Schema::Channel) => format!("a channel of package {}", id.package),
        _ => format!("package {}", id.package),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Entry;

    fn image_fault(image: &str) -> Option<String> {
        image.contains("://").then(|| format!("{image} is no image"))
    }

    /// Each document's place is its number, from 1.
    fn problems(documents: Vec<Value>) -> Vec<String> {
        let mut checker = Checker::new(&std::env::temp_dir(), image_fault).unwrap();
        for (number, document) in (1..).zip(documents) {
            checker.add(Document::Yaml(document), format!("#{number}"));
        }
        checker.finish().iter().map(Problem::to_string).collect()
    }

    #[test]
    fn each_problem_has_its_place_and_its_fix() {
        let documents = vec![
            json!({"kind": "ConfigMap"}),
            json!({"schema": "olm.channel", "package": "p", "name": 4.1}),
            fbc::package("p", "stable"),
        ];

        assert_eq!(
            problems(documents),
            [
                "#1: the document has no schema; fix: list a file that is no part of the catalog in .indexignore",
                "#2: name: invalid type: floating point `4.1`, expected a string; fix: put it in quotes",
                r#"#3: package p: its default channel "stable" does not exist; fix: set defaultChannel to one of its channels"#,
            ]
        );
    }

    /// A package whose one bundle has this name, version and release.
    fn released(name: &str, version: &str, release: Value) -> Vec<Value> {
        let identity = json!({"packageName": "p", "version": version, "release": release});
        vec![
            fbc::package("p", "stable"),
            fbc::channel("p", "stable", &[Entry::without_edges(name)]),
            fbc::bundle("p", name, "image", &[Property::new("olm.package", &identity)], &[]),
        ]
    }

    #[test]
    fn what_only_opm_refuses_is_reported_and_still_loads() {
        let valid = || released("p-v1.0.0-2", "1.0.0", json!("2"));
        let edited = |index: usize, fields: Value| {
            let mut documents = valid();
            olm_api::json::merge(&mut documents[index], &fields);
            documents
        };
        let with_property = |kind: &str, value: Value| {
            let mut documents = valid();
            documents[2]["properties"].as_array_mut().unwrap().push(json!({"type": kind, "value": value}));
            documents
        };
        let nameless_channel = fbc::channel("p", "", &[Entry::without_edges("p-v1.0.0-2")]);

        let cases = [
            (released("a", "1.0.0", json!("!!!")), r#"bundle a: "!!!" is no release"#),
            (released("a", "1.0.0", json!(2)), "its release is no string"),
            (released("a", "1.0.0", json!("2")), "name it p-v1.0.0-2"),
            (released("p-v1.0.0+b-2", "1.0.0+b", json!("2")), "both a release and build metadata"),
            ([valid(), vec![nameless_channel]].concat(), "a channel of package p: it has no name"),
            (edited(0, json!({"icon": {"base64data": "no!"}})), "package p: its icon is not base64"),
            (edited(0, json!({"description": ["text"]})), "description: invalid type"),
            (edited(2, json!({"relatedImages": [{"image": ""}, {"image": "oci://a"}]})), "oci://a is no image"),
            (edited(2, json!({"relatedImages": ["a"]})), "relatedimages: invalid type"),
            (with_property("olm.bundle.object", json!({"data": "{}"})), "a manifest is not base64"),
            (with_property("olm.csv.metadata", json!({"labels": {"a": true}})), "olm.csv.metadata: invalid type"),
        ];

        assert_eq!(problems(valid()), [""; 0]);
        for (documents, expected) in cases {
            let found = problems(documents.clone());
            assert!(matches!(&found[..], [only] if only.contains(expected)), "{expected}: {found:?}");

            let mut builder = Builder::new(&std::env::temp_dir(), Format::FileBased).unwrap();
            builder.add_package("p", Ok(documents));
            assert!(builder.finish().unwrap().problems.is_empty(), "{expected}");
        }
    }

    #[test]
    fn a_refused_bundle_is_not_also_reported_as_missing() {
        let documents = vec![
            fbc::package("p", "stable"),
            fbc::channel("p", "stable", &[Entry::without_edges("a")]),
            fbc::bundle("p", "a", "", &[Property::package("p", "1.0.0")], &[]),
        ];

        assert_eq!(problems(documents), ["#3: bundle a has neither an image nor manifests; fix: correct that field"]);
    }
}
