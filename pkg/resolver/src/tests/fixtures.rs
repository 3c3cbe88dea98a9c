//! Made-up catalogs and namespaces.

use olm_api::{Gvk, Key};
use olm_catalog::{Builder, Entry, Format, Property, Version, fbc, property};
use serde_json::{Value, json};

use crate::{Input, Installed, Request, Source, resolve};

pub fn provides_api(kind: &str) -> Property {
    Property::gvk(property::GVK, &Gvk::new("example.com", "v1", kind))
}

pub fn requires_api(kind: &str) -> Property {
    Property::gvk(property::GVK_REQUIRED, &Gvk::new("example.com", "v1", kind))
}

pub fn requires_package(name: &str, range: &str) -> Property {
    Property::new(property::PACKAGE_REQUIRED, &json!({"packageName": name, "versionRange": range}))
}

pub fn constraint(value: Value) -> Property {
    Property::new(property::CONSTRAINT, &value)
}

/// A package with one channel, `stable`, in which each bundle replaces the one before.
#[derive(Clone)]
pub struct PackageSpec {
    name: String,
    entries: Vec<Entry>,
    bundles: Vec<Value>,
}

impl PackageSpec {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), entries: Vec::new(), bundles: Vec::new() }
    }

    /// Adds the next major version. The first is 1.0.0, and is named `<package>.v1`.
    pub fn add_version(&mut self, properties: Vec<Property>) {
        let major = self.entries.len() as u64 + 1;
        let entry = Entry { name: format!("{}.v{major}", self.name), ..Entry::default() };

        self.add_bundle(entry, &Version::new(major, 0, 0), properties);
    }

    pub fn add_bundle(&mut self, mut entry: Entry, version: &Version, mut properties: Vec<Property>) {
        if let Some(previous) = self.entries.last() {
            entry.replaces = previous.name.clone();
        }
        properties.push(Property::package(&self.name, &version.to_string()));

        self.bundles.push(fbc::bundle(&self.name, &entry.name, "example.com/image", &properties, &[]));
        self.entries.push(entry);
    }

    fn documents(&self) -> Vec<Value> {
        let mut documents = vec![fbc::package(&self.name, "stable"), fbc::channel(&self.name, "stable", &self.entries)];
        documents.extend_from_slice(&self.bundles);
        documents
    }
}

/// A package with versions 1.0.0 to 3.0.0, all with the same properties.
pub fn package(name: &str, properties: Vec<Property>) -> PackageSpec {
    let mut package = PackageSpec::new(name);
    for _ in 1..=3 {
        package.add_version(properties.clone());
    }
    package
}

pub fn source(key: Key, priority: i64, packages: &[PackageSpec]) -> Source {
    let mut builder = Builder::new(&std::env::temp_dir(), Format::FileBased).unwrap();
    for package in packages {
        builder.add_package(&package.name, Ok(package.documents()));
    }

    Source { key, priority, catalog: builder.finish().unwrap().into() }
}

pub fn main_catalog() -> Key {
    Key::new("olm", "main")
}

/// The namespace `ns`, with a Subscription to each of `subscribed`, and `packages` in the main catalog.
pub fn input(subscribed: &[&str], packages: &[PackageSpec]) -> Input {
    let request =
        |name: &str| Request { name: name.into(), package: name.into(), catalog: main_catalog(), ..Request::default() };

    Input {
        namespace: "ns".into(),
        requests: subscribed.iter().copied().map(request).collect(),
        sources: vec![source(main_catalog(), 0, packages)],
        ..Input::default()
    }
}

pub fn installed(package: &str, major: u64, properties: Vec<Property>) -> Installed {
    Installed {
        name: format!("{package}.v{major}"),
        package: package.into(),
        version: Some(Version::new(major, 0, 0)),
        properties,
    }
}

/// Each choice as `<catalog>/<bundle>`, or the failure's message.
pub fn outcome(input: &Input) -> String {
    let choices = match resolve(input) {
        Ok(choices) => choices,
        Err(failure) => return failure.message,
    };

    let names: Vec<_> =
        choices.iter().map(|choice| format!("{}/{}", choice.catalog.name, choice.bundle.name)).collect();
    names.join(" ")
}
